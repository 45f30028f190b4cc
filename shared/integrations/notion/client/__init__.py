"""Notion's API. Only `api` and `reading` load its library."""
