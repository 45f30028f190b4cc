"""Talk to an MCP server through the official SDK, in bounded time and memory.

`session` is the entry point. It reaches the server through `local` or `remote`, and `logins` holds OAuth tokens.
"""

import logging

# The SDK logs what a server sends, which may be a secret, and once for each message of a flood.
for _logger in ("mcp", "client"):
    logging.getLogger(_logger).setLevel(logging.CRITICAL)
