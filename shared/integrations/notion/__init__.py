"""Notion's ids, boards, pages and cells as types. No I/O."""
