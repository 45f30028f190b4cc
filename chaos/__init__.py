"""Watchgate under faults, judged from outside. docs/contributing/testing.md has the method."""
