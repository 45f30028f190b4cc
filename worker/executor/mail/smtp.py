"""Handing one mail to the server, once, and knowing at each step whether it may have gone."""

import re
import smtplib
import socket
from base64 import b64encode
from contextlib import suppress

from shared.claims import Result
from shared.connections.mail import MailConnection
from shared.errors import Problem
from shared.text import shorten
from worker.clients.mail.credentials import Credential, sign_in
from worker.clients.mail.failures import SignInRefused, said
from worker.clients.mail.sockets import Deadline, tls


def submit(connection: MailConnection, recipients: list[str], message: bytes, deadline: Deadline) -> Result:
    session = _Session(connection, deadline)
    try:
        session.prepare(recipients)
    except (Problem, OSError) as error:  # the library's errors are OSErrors
        problem = error if isinstance(error, Problem) else deadline.explain(error, session.server)
        return Result(outcome="not done", cause=shorten(str(problem), 500))
    else:
        return session.hand_over(message)
    finally:
        session.leave()


def try_signing_in(connection: MailConnection, deadline: Deadline) -> None:
    session = _Session(connection, deadline)
    try:
        session.enter()
    except OSError as error:
        raise deadline.explain(error, session.server) from None
    finally:
        session.leave()


class _Session(smtplib.SMTP):
    def __init__(self, connection: MailConnection, deadline: Deadline) -> None:
        super().__init__(local_hostname=connection.address.rpartition("@")[2])
        self.connection, self.deadline, self.server = connection, deadline, connection.server("smtp")
        self._host = self.server.host  # the name that STARTTLS verifies

    def enter(self) -> None:
        self._expect("the connection", self.connect(self.server.host, self.server.port), 220)
        self._expect("the greeting", self.ehlo(), 250)
        if self.server.starttls:
            if not self.has_extn("starttls"):
                raise Problem(f"The mail server {self.server} offers no STARTTLS, so no credential was sent.")
            self.starttls(context=tls(self.connection.ca_file))
            self._expect("the greeting", self.ehlo(), 250)
        sign_in(self.connection, "write", self.deadline, self._present)

    def prepare(self, recipients: list[str]) -> None:
        """All up to the body. If one recipient is refused nobody gets the mail, as the card named them all."""
        self.enter()
        self._expect("the sender", self.docmd("MAIL", f"FROM:<{self.connection.address}>"), 250)
        for address in recipients:
            self._expect(address, self.docmd("RCPT", f"TO:<{address}>"), 250, 251)
        self._expect("the mail", self.docmd("DATA"), 354)

    def hand_over(self, message: bytes) -> Result:
        try:
            if self.sock:
                self.sock.settimeout(None)  # a server may take its time over this answer; the deadline still holds
            self.send(re.sub(rb"(?m)^\.", b"..", message) + b".\r\n")
            code, words = self.getreply()
        except OSError:
            code, words = 0, b""
        if 200 <= code < 300:
            return Result(outcome="done")
        # A relay that has lost the server behind it says 421, or gives a status of the network class (RFC 3463).
        relay_lost = code == 421 or re.match(rb"4\.4\.[0-9]", words)
        if 400 <= code < 600 and not relay_lost:
            return Result(outcome="not done", cause=f"The mail server refused the mail: {code} {said(words)}.")
        return Result(outcome="unknown", cause="The mail was handed over, but the server never confirmed it.")

    def leave(self) -> None:
        with suppress(OSError):
            self.putcmd("QUIT")  # its answer is not worth a wait
        self.close()

    def _get_socket(self, host: str, port: int, timeout: float) -> socket.socket:
        return self.deadline.connect(self.server, tls(self.connection.ca_file))

    def _present(self, credential: Credential) -> None:
        """Not by the library's `login`, which takes only ASCII."""
        offered = self.esmtp_features.get("auth", "").upper().split()
        if credential.bearer or "PLAIN" in offered:
            lines = [f"AUTH {'XOAUTH2' if credential.bearer else 'PLAIN'} {b64encode(credential.sasl).decode()}", ""]
        else:
            lines = ["AUTH LOGIN", *(b64encode(part).decode() for part in credential.sasl.split(b"\0")[1:])]
        for line in lines:
            code, words = self.docmd(line)
            if code != 334:
                break
        if code != 235:
            kind = SignInRefused if code >= 500 else Problem
            shown = said(words, credential.secret)
            raise kind(f"The mail server refused the sign-in of {credential.user}: {code} {shown}.")

    def _expect(self, what: str, reply: tuple[int, bytes], *codes: int) -> None:
        if reply[0] not in codes:
            raise Problem(f"The mail server refused {what}: {reply[0]} {said(reply[1])}. Nothing was sent.")
