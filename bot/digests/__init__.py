"""Digests: scheduled summaries of a channel's watches and tasks.

`schedules` decides when a digest is due, and `builder` runs the rest: `report` collects the content with `entries` and
`coverage`, `views` renders it as pages, and `delivery` posts them.
"""
