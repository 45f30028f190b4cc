"""Connecting and signing in to an IMAP server, and making sense of its failures."""

import imaplib
import re
import socket
from contextlib import suppress
from functools import partial

from imapclient import IMAPClient  # type: ignore[import-untyped]

from shared.connections.mail import Access, MailConnection, MailServer
from shared.errors import UserError
from worker.clients.mail.credentials import Credential, sign_in
from worker.clients.mail.failures import MailConfigError, ServerBusyError, SignInError, quote_server_text
from worker.clients.mail.sockets import SocketDeadline, tls_context

IMAP_ERRORS = (imaplib.IMAP4.error, OSError, ValueError)  # the last is the library's, for an answer that is not IMAP

_BUSY_RESPONSE = re.compile(r"\[(?:LIMIT|THROTTLED|OVERQUOTA)]|too many|maximum number|throttl|exceeded", re.I)
_TRANSIENT_RESPONSE = re.compile(
    r"\[(?:INUSE|SERVERBUG)]|unavailable|temporar|try again|(?:internal|system|server) error", re.I
)
_NOT_CONNECTED_RESPONSE = "authenticated but not connected"  # Exchange's answer, to the sign-in or to what follows it

imaplib._MAXLINE = 20_000_000  # type: ignore[attr-defined]  # a search's UIDs are one line, and a megabyte is too few


class _ImapSession(IMAPClient):  # type: ignore[misc]
    """On a socket of the deadline's, from before the server's first word."""

    def __init__(self, connection: MailConnection, deadline: SocketDeadline) -> None:
        self.connection, self.deadline, self.server = connection, deadline, connection.server("imap")
        super().__init__(self.server.host, self.server.port, ssl=not self.server.starttls)
        self.normalise_times = False
        self._imap.debug = 0  # or the mails would be in the log

    def start_session(self, access: Access) -> None:
        if self.server.starttls:
            if not self.has_capability("STARTTLS"):
                raise MailConfigError(f"The mail server {self.server} offers no STARTTLS, so no credential was sent.")
            self.starttls(tls_context(self.connection.ca_file))
        sign_in(self.connection, access, self.deadline, self._authenticate)
        if self.has_capability("ID"):  # NetEase opens no folder for a client that has not given its name
            self._send_client_id()

    def end_session(self) -> None:
        with suppress(*IMAP_ERRORS):
            self.socket().sendall(b"z LOGOUT\r\n")  # its answer is not worth a wait
        with suppress(*IMAP_ERRORS):
            self.shutdown()

    def _send_client_id(self) -> None:
        try:
            self.id_({"name": "Watchgate"})
        except imaplib.IMAP4.abort:
            raise
        except (imaplib.IMAP4.error, ValueError):
            pass  # other servers work without it

    def _authenticate(self, credential: Credential) -> None:
        answers = iter(
            [credential.sasl_response]
        )  # XOAUTH2 tells of a refusal in a challenge, which takes an empty answer
        try:
            if credential.is_bearer or self.has_capability("AUTH=PLAIN"):
                self.sasl_login("XOAUTH2" if credential.is_bearer else "PLAIN", lambda _: next(answers, b""))
            elif credential.sasl_response.isascii():
                self.login(credential.user, credential.secret)
            else:
                raise SignInError(f"The mail server {self.server} offers no AUTH=PLAIN, which this password needs.")
        except imaplib.IMAP4.error as error:
            cause = error.__context__ or error  # the library calls even a lost connection a LoginError
            if isinstance(cause, imaplib.IMAP4.abort):
                raise cause from None
            words = quote_server_text(cause.args[0], credential.secret)
            if _BUSY_RESPONSE.search(words) or _NOT_CONNECTED_RESPONSE in words:
                raise _error_for_response(self.server, words) from None
            if _TRANSIENT_RESPONSE.search(words) and "[AUTHENTICATIONFAILED]" not in words:
                raise UserError(f"The mail server cannot sign anybody in just now: {words}.") from None
            exchange = b"Microsoft Exchange" in self.welcome and not credential.is_bearer
            advice = " Microsoft 365 and Outlook.com take no password, only OAuth2." * exchange
            raise SignInError(f"The mail server refused the sign-in of {credential.user}: {words}.{advice}") from None

    def _set_read_timeout(self) -> None:
        """The socket has its own."""

    def _create_IMAP4(self) -> imaplib.IMAP4:  # noqa: N802 - the library's name
        connect = partial(self.deadline.connect, self.server, tls_context(self.connection.ca_file))

        class Imap(imaplib.IMAP4):
            def _create_socket(self, timeout: float | None) -> socket.socket:
                return connect()

        return Imap(self.host, self.port)


def _translate_imap_error(error: Exception, server: MailServer, deadline: SocketDeadline) -> UserError:
    if isinstance(error, OSError) or not deadline.seconds_left or "socket error" in str(error):
        return deadline.translate_error(error, server)
    return _error_for_response(server, quote_server_text(error.args[0] if error.args else ""))


def _error_for_response(server: MailServer, words: str) -> UserError:
    if _BUSY_RESPONSE.search(words):
        return ServerBusyError(f"The mail server {server} asks for fewer requests: {words}.")
    advice = " If that lasts, IMAP is turned off for this mailbox, or the token is another user's."
    return UserError(f"The mail server {server} answered {words}.{advice * (_NOT_CONNECTED_RESPONSE in words)}")


def is_transient(error: Exception) -> bool:
    """Whether the server says that the fault is its own and will pass."""
    answered = type(error) in (imaplib.IMAP4.error, imaplib.IMAP4.abort)  # other errors may quote a mail
    return answered and bool(_BUSY_RESPONSE.search(str(error)) or "[UNAVAILABLE]" in str(error))
