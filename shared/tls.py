"""SSL contexts for outgoing connections."""

from functools import cache
from ssl import SSLContext

import httpx


def new_ssl_context() -> SSLContext:
    """Trusts certifi's roots and the system's, of which python.org's build for macOS finds none."""
    context = httpx.create_ssl_context()
    context.load_default_certs()
    return context


@cache
def shared_ssl_context() -> SSLContext:
    """The shared context, since loading the roots is slow. Add no roots to it."""
    return new_ssl_context()
