"""Mail's words as types. No I/O."""
