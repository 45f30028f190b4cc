"""Tools: the named operations of an HTTP or MCP connection. This package does no I/O.

`definitions` has their settings, and `connection` the base class of the connections that list them. A read tool is
watched as one of the `sources`, and any other is proposed as an `action`. `arguments` checks what is passed to a tool,
and `answers` judges what comes back.
"""
