"""Handing one mail to the server, once, and knowing at each step whether it may have gone."""

import re
import smtplib
import socket
from base64 import b64encode
from contextlib import suppress

from shared.claims import ActionResult
from shared.connections.mail import MailConnection
from shared.errors import UserError
from shared.text import shorten
from worker.clients.mail.credentials import Credential, sign_in
from worker.clients.mail.failures import SignInError, quote_server_text
from worker.clients.mail.sockets import SocketDeadline, tls_context


def _send_by_smtp(
    connection: MailConnection, recipients: list[str], message: bytes, deadline: SocketDeadline
) -> ActionResult:
    session = _SmtpSession(connection, deadline)
    try:
        session.send_envelope(recipients)
    except (UserError, OSError) as error:  # the library's errors are OSErrors
        problem = error if isinstance(error, UserError) else deadline.translate_error(error, session.server)
        return ActionResult(outcome="not done", cause=shorten(str(problem), 500))
    else:
        return session.send_body(message)
    finally:
        session.end_session()


def check_smtp_sign_in(connection: MailConnection, deadline: SocketDeadline) -> None:
    session = _SmtpSession(connection, deadline)
    try:
        session.start_session()
    except OSError as error:
        raise deadline.translate_error(error, session.server) from None
    finally:
        session.end_session()


class _SmtpSession(smtplib.SMTP):
    def __init__(self, connection: MailConnection, deadline: SocketDeadline) -> None:
        super().__init__(local_hostname=connection.address.rpartition("@")[2])
        self.connection, self.deadline, self.server = connection, deadline, connection.server("smtp")
        self._host = self.server.host  # the name that STARTTLS verifies

    def start_session(self) -> None:
        self._expect("the connection", self.connect(self.server.host, self.server.port), 220)
        self._expect("the greeting", self.ehlo(), 250)
        if self.server.starttls:
            if not self.has_extn("starttls"):
                raise UserError(f"The mail server {self.server} offers no STARTTLS, so no credential was sent.")
            self.starttls(context=tls_context(self.connection.ca_file))
            self._expect("the greeting", self.ehlo(), 250)
        sign_in(self.connection, "write", self.deadline, self._authenticate)

    def send_envelope(self, recipients: list[str]) -> None:
        """All up to the body. If one recipient is refused nobody gets the mail, as the card named them all."""
        self.start_session()
        self._expect("the sender", self.docmd("MAIL", f"FROM:<{self.connection.address}>"), 250)
        for address in recipients:
            self._expect(address, self.docmd("RCPT", f"TO:<{address}>"), 250, 251)
        self._expect("the mail", self.docmd("DATA"), 354)

    def send_body(self, message: bytes) -> ActionResult:
        try:
            if self.sock:
                self.sock.settimeout(None)  # a server may take its time over this answer; the deadline still holds
            self.send(re.sub(rb"(?m)^\.", b"..", message) + b".\r\n")
            code, words = self.getreply()
        except OSError:
            code, words = 0, b""
        if 200 <= code < 300:
            return ActionResult(outcome="done")
        # A relay that has lost the server behind it says 421, or gives a status of the network class (RFC 3463).
        relay_lost = code == 421 or re.match(rb"4\.4\.[0-9]", words)
        if 400 <= code < 600 and not relay_lost:
            return ActionResult(
                outcome="not done", cause=f"The mail server refused the mail: {code} {quote_server_text(words)}."
            )
        return ActionResult(outcome="unknown", cause="The mail was handed over, but the server never confirmed it.")

    def end_session(self) -> None:
        with suppress(OSError):
            self.putcmd("QUIT")  # its answer is not worth a wait
        self.close()

    def _get_socket(self, host: str, port: int, timeout: float) -> socket.socket:
        return self.deadline.connect(self.server, tls_context(self.connection.ca_file))

    def _authenticate(self, credential: Credential) -> None:
        """Not by the library's `login`, which takes only ASCII."""
        offered = self.esmtp_features.get("auth", "").upper().split()
        if credential.is_bearer or "PLAIN" in offered:
            lines = [
                f"AUTH {'XOAUTH2' if credential.is_bearer else 'PLAIN'} {b64encode(credential.sasl_response).decode()}",
                "",
            ]
        else:
            lines = ["AUTH LOGIN", *(b64encode(part).decode() for part in credential.sasl_response.split(b"\0")[1:])]
        for line in lines:
            code, words = self.docmd(line)
            if code != 334:
                break
        if code != 235:
            kind = SignInError if code >= 500 else UserError
            shown = quote_server_text(words, credential.secret)
            raise kind(f"The mail server refused the sign-in of {credential.user}: {code} {shown}.")

    def _expect(self, what: str, reply: tuple[int, bytes], *codes: int) -> None:
        if reply[0] not in codes:
            raise UserError(
                f"The mail server refused {what}: {reply[0]} {quote_server_text(reply[1])}. Nothing was sent."
            )
