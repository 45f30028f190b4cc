"""Fetching from the web.

`client` makes plain HTTP requests and `browser` renders pages in Chromium. Both connect through the address guard in
`guard`, and share the memory budget in `memory`.
"""
