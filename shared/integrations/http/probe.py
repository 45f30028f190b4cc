"""`watchgate doctor` for an HTTP connection. It sends the endpoint nothing, since that might act on any request."""

import socket

from shared.errors import UserError
from shared.integrations.http.config import HttpConnection
from shared.interfaces.connection import Access, url_origin
from shared.tls import shared_ssl_context


def probe(connection: HttpConnection, access: Access, timeout: int) -> str:
    connection.headers_for(access)
    scheme, host, port = url_origin(connection.url)
    try:
        with socket.create_connection((host, port), timeout) as sock:
            if scheme == "https":
                shared_ssl_context().wrap_socket(sock, server_hostname=host).close()
    except OSError as error:
        if cause := getattr(error, "verify_message", None):
            advice = "For a private authority, set SSL_CERT_FILE."
            raise UserError(f"Its certificate is refused: {cause}. {advice}") from None
        raise UserError(f"Cannot connect to {host}:{port} ({error.strerror or error}). Check its url.") from None
    if tokens := connection.oauth_tokens(access):
        tokens.get(timeout)
        return f"{host}:{port} accepts connections, and an access token was issued"
    return f"{host}:{port} accepts connections; no request was sent"
