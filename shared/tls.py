"""SSL contexts for outgoing connections."""

from functools import cache
from ssl import SSLContext

import httpx


def new_ssl_context() -> SSLContext:
    """Return a context that trusts the system's roots and certifi's, since python.org's macOS build finds none."""
    context = httpx.create_ssl_context()
    context.load_default_certs()
    return context


@cache
def shared_ssl_context() -> SSLContext:
    """Return one cached context, since loading the roots is slow. Callers must not add roots to it."""
    return new_ssl_context()
