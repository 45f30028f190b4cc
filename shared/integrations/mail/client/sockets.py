"""Sockets for IMAP and SMTP, with verified TLS and a total deadline."""

import socket
import ssl
import threading
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Self

from shared.errors import UserError
from shared.integrations.mail.client.errors import MailConfigError
from shared.integrations.mail.config import MailServer
from shared.tls import new_ssl_context

CONNECT_TIMEOUT = 8  # seconds
READ_TIMEOUT = 15  # seconds


class SocketDeadline:
    """Opens sockets, and shuts them down when the deadline passes.

    A socket's own timeout is not enough, because it restarts with each byte that a slow server sends.
    """

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._end = time.monotonic() + seconds
        self._sockets: list[socket.socket] = []
        self._lock = threading.Lock()
        self._timer = threading.Timer(seconds, self._shut_down_sockets)
        self._timer.daemon = True

    def __enter__(self) -> Self:
        self._timer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()
        self._shut_down_sockets()

    @property
    def seconds_left(self) -> float:
        return max(self._end - time.monotonic(), 0)

    def connect(self, server: MailServer, context: ssl.SSLContext) -> socket.socket:
        """Connect to the server. The socket uses TLS at once unless the server uses STARTTLS."""
        failure: OSError = TimeoutError()
        for family, kind, _, _, address in socket.getaddrinfo(server.host, server.port, type=socket.SOCK_STREAM):
            try:
                sock = self._open(socket.socket(family, kind), address)
            except OSError as error:
                failure = error
            else:
                return sock if server.starttls else context.wrap_socket(sock, server_hostname=server.host)
        raise failure

    def translate_error(self, error: Exception, server: MailServer) -> UserError:
        """Return a UserError that explains a network or TLS failure."""
        if isinstance(error, ssl.SSLCertVerificationError):
            cause = error.verify_message.rstrip(".")
            return MailConfigError(f"The certificate of {server} was not accepted: {cause}. No credential was sent.")
        if not self.seconds_left:
            return UserError(f"The mail server {server} took longer than {self.seconds:g} seconds.")
        if isinstance(error, ssl.SSLError) and error.reason in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"):
            return MailConfigError(
                f"The mail server {server} does not use implicit TLS on this port. It may need STARTTLS."
            )
        if isinstance(error, socket.gaierror):
            return UserError(f"The mail server's name {server.host} was not found.")
        if isinstance(error, ConnectionRefusedError):
            return UserError(f"No connection could be made to the mail server {server}.")
        return UserError(f"The mail server {server} stopped responding.")

    def _open(self, sock: socket.socket, address: tuple[object, ...]) -> socket.socket:
        try:
            sock.settimeout(min(CONNECT_TIMEOUT, self.seconds_left))
            sock.connect(address)
            sock.settimeout(READ_TIMEOUT)
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with self._lock:
                if not self.seconds_left:
                    raise TimeoutError
                self._sockets.append(sock.dup())  # keep a duplicate, because TLS detaches the original socket
        except OSError:
            sock.close()
            raise
        return sock

    def _shut_down_sockets(self) -> None:
        with self._lock:
            while self._sockets:
                with self._sockets.pop() as handle, suppress(OSError):
                    handle.shutdown(socket.SHUT_RDWR)


@cache
def tls_context(ca_file: Path | None) -> ssl.SSLContext:
    context = new_ssl_context()
    if ca_file:
        try:
            context.load_verify_locations(ca_file.expanduser())
        except OSError:
            raise MailConfigError(
                f"The connection's ca_file, {ca_file}, is missing or holds no PEM certificate."
            ) from None
    return context
