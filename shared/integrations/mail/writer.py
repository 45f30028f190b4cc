"""Sending a mail, and replying to one.

Whether a reply is still the right one, by what the mailbox itself says. Nothing is taken on the worker's word.

Handing one mail to the server, once, and knowing at each step whether it may have gone.

The bytes of a mail.
"""

import re
import smtplib
import socket
from base64 import b64encode
from contextlib import suppress
from email.header import Header
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import format_datetime
from functools import cached_property
from typing import Any, TypeVar

from shared.action_handler import ACTION_TIMEOUT, ActionHandler
from shared.errors import UserError
from shared.integrations.mail.actions import EmailAction, ReplyToEmail
from shared.integrations.mail.client.auth import Credential, sign_in
from shared.integrations.mail.client.errors import SignInError, quote_server_text
from shared.integrations.mail.client.imap import Mailbox, OpenFolder, message_id_criteria, open_mailbox, since_criteria
from shared.integrations.mail.client.parsing import MARKER_HEADER, MessageHeaders, own_message_id
from shared.integrations.mail.client.sockets import SocketDeadline, tls_context
from shared.integrations.mail.config import MailConnection
from shared.protocol.claims import ActionResult
from shared.text import shorten
from shared.values import utcnow

_MAX_REFERENCES = 20


def _compose_message(mail: EmailAction, sender: str, message_id: str, original: MessageHeaders | None) -> bytes:
    """Headers are written here: the library would decode what looks encoded in a subject, and encode a long id."""
    headers = {"From": sender} | {name: ",\r\n ".join(named) for name, named in mail.recipients.items() if named}
    headers |= {"Subject": _encode_subject(mail.subject), "Date": format_datetime(utcnow()), "Message-ID": message_id}
    headers[MARKER_HEADER] = message_id
    if original and original.message_id:
        root, *rest = dict.fromkeys([*original.references, original.message_id])
        headers |= {"In-Reply-To": original.message_id, "References": "\r\n ".join([root, *rest[-_MAX_REFERENCES:]])}
    headers["Auto-Submitted"] = "auto-replied" if original else "auto-generated"
    headers["X-Auto-Response-Suppress"] = "OOF, AutoReply"  # Exchange's own; bounces are still wanted
    body = EmailMessage(SMTP)
    body.set_content(mail.text, charset="utf-8", cte="quoted-printable")
    return "".join(f"{name}: {value}\r\n" for name, value in headers.items()).encode("ascii") + body.as_bytes()


def _encode_subject(subject: str) -> str:
    if subject.isascii() and "=?" not in subject:
        return subject
    return Header(subject, "utf-8", header_name="Subject").encode(linesep="\r\n")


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
        self.connection = connection
        self.deadline = deadline
        self.server = connection.server("smtp")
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
            code = 0
            words = b""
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


class _ReplyChecker:
    def __init__(self, reply: ReplyToEmail, address: str) -> None:
        self.reply = reply
        self.address = address
        self._checked_uids: dict[tuple[str, int], set[int]] = {}

    def check(self, box: Mailbox) -> MessageHeaders:
        """The original, if the reply is the one that it asks for and nothing has happened since."""
        home = box.examine(box.resolve_folder(self.reply.folder))
        original = self._find_original(box)
        to, cc = original.reply_recipients(self.address)
        if not to:
            raise UserError("The mail is from a robot or from ourselves, or has no address to answer to.")
        if (to, cc, original.reply_subject) != (self.reply.to, self.reply.cc, self.reply.subject):
            raise UserError("The card's recipients or subject are not those that the original mail asks for.")
        for folder in dict.fromkeys(filter(None, (home.name, "INBOX", box.sent_folder))):
            opened = home if folder == home.name else box.examine(folder)
            for other in self._unchecked_since(box, opened, original):
                if self._is_newer_in_thread(other, original, same_folder=opened is home):
                    answered = folder == box.sent_folder or other.is_from(self.address)
                    raise UserError(f"There is a newer mail in this thread{': it has been answered' * answered}.")
        return original

    def _find_original(self, box: Mailbox) -> MessageHeaders:
        wanted = self.reply.original
        found = [head for head in box.fetch_headers([self.reply.uid]) if head.message_id == wanted]
        if wanted and not found:
            alike = box.fetch_headers(box.search(message_id_criteria(wanted.strip("<>"), "Message-ID")))
            found = [head for head in alike if head.message_id == wanted]
        if not found:
            raise UserError("The mail is no longer in its folder. Somebody may have dealt with it.")
        return found[0]

    def _unchecked_since(self, box: Mailbox, opened: OpenFolder, original: MessageHeaders) -> list[MessageHeaders]:
        """Compared here, because servers differ in whether they can search References."""
        cleared = self._checked_uids.setdefault((opened.name, opened.uid_validity), set())
        uids = [uid for uid in box.search(since_criteria(original.internal_date)) if uid not in cleared]
        cleared.update(uids)
        return box.fetch_headers(uids)

    def _is_newer_in_thread(self, other: MessageHeaders, original: MessageHeaders, *, same_folder: bool) -> bool:
        if other.fingerprint == original.fingerprint or (
            other.is_automatic and not other.is_sent_by_watchgate(self.address)
        ):
            return False
        if other.message_id and other.message_id in (original.message_id, *original.references):
            return False
        if original.message_id in other.references:
            return True
        if (other.internal_date, other.uid if same_folder else original.uid) < (original.internal_date, original.uid):
            return False
        # Not every client sets References, so the same people on the same topic count too.
        people = {one.lower() for one in (*other.reply_to, *other.addresses_in("To"))}
        alike = other.base_subject == original.base_subject and people & {one.lower() for one in self.reply.to}
        return bool(alike or {*other.references} & {*original.references})


A = TypeVar("A", bound=EmailAction)


class EmailHandler(ActionHandler[A]):
    _original: MessageHeaders | None = None  # the mail that a reply answers

    def act(self) -> ActionResult:
        with SocketDeadline(ACTION_TIMEOUT) as deadline:
            return self._send(deadline)

    def find_marker(self) -> ActionResult | None:
        """We file no copy of a mail whose outcome is unknown, so one that is there was filed by the provider."""
        if not self.connection.imap:
            return None
        with SocketDeadline(ACTION_TIMEOUT) as deadline, open_mailbox(self.connection, "write", deadline) as box:
            for folder in filter(None, (box.sent_folder, "INBOX")):
                box.examine(folder)
                for head in box.fetch_headers(
                    box.search(message_id_criteria(self._message_id, "Message-ID", MARKER_HEADER, "In-Reply-To"))
                ):
                    if head.marker_or_message_id == self._message_id:
                        return ActionResult(outcome="done", cause="The mail was found in the mailbox.")
                    if self._message_id in head.references and not head.is_automatic:  # a bounce is no proof
                        return ActionResult(outcome="done", cause="The mail has been answered.")
        return None

    @property
    def _message_id(self) -> str:
        return own_message_id(self.grant.jti, self.connection.address)

    def _send(self, deadline: SocketDeadline) -> ActionResult:
        message = _compose_message(self.action, self.connection.address, self._message_id, self._original)
        result = _send_by_smtp(self.connection, self.action.addresses, message, deadline)
        if result.outcome == "done" and self.connection.should_copy_to_sent:
            try:
                self._copy_to_sent(message, deadline)
            except UserError as problem:
                return ActionResult(
                    outcome="done", cause=shorten(f"It was sent, but has no copy in Sent. {problem}", 500)
                )
        return result

    def _copy_to_sent(self, message: bytes, deadline: SocketDeadline) -> None:
        with open_mailbox(self.connection, "write", deadline) as box:
            if not box.sent_folder:
                raise UserError("The mailbox has no such folder.")
            box.examine(box.sent_folder)
            if not box.search(
                f"{since_criteria(utcnow().timestamp())} {message_id_criteria(self._message_id, 'Message-ID', MARKER_HEADER)}"
            ):
                box.append(box.sent_folder, message)


class ReplyHandler(EmailHandler[ReplyToEmail]):
    def check_target(self) -> None:
        with SocketDeadline(ACTION_TIMEOUT) as deadline, open_mailbox(self.connection, "write", deadline) as box:
            self._original = self._checker.check(box)

    @cached_property
    def _checker(self) -> _ReplyChecker:
        """Kept, so that the check after the claim reads only the mails that have come since the first."""
        return _ReplyChecker(self.action, self.connection.address)


HANDLERS: dict[str, type[ActionHandler[Any]]] = {"email": EmailHandler, "reply": ReplyHandler}
