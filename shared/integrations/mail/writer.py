"""Carry out approved mail actions: send a mail, or reply to one.

A mail is handed to the SMTP server once, and each step tracks whether it may have been sent. Before a reply, the
executor checks the original and its thread in the mailbox itself, without trusting the worker.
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

A = TypeVar("A", bound=EmailAction)

_MAX_REFERENCES = 20


class EmailHandler(ActionHandler[A]):
    _original: MessageHeaders | None = None  # set only for a reply

    def act(self) -> ActionResult:
        with SocketDeadline(ACTION_TIMEOUT) as deadline:
            return self._send(deadline)

    def find_marker(self) -> ActionResult | None:
        """Look for the mail, or a reply to it, in the mailbox.

        We never copy a mail with an unknown outcome to Sent, so a copy there was saved by the provider.
        """
        if not self.connection.imap:
            return None
        with SocketDeadline(ACTION_TIMEOUT) as deadline, open_mailbox(self.connection, "write", deadline) as mailbox:
            for folder in filter(None, (mailbox.sent_folder, "INBOX")):
                mailbox.examine(folder)
                criteria = message_id_criteria(self._message_id, "Message-ID", MARKER_HEADER, "In-Reply-To")
                for headers in mailbox.fetch_headers(mailbox.search(criteria)):
                    if headers.marker_or_message_id == self._message_id:
                        return ActionResult(outcome="done", cause="The mail was found in the mailbox.")
                    if self._message_id in headers.references and not headers.is_automatic:  # a bounce does not count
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
            except UserError as error:
                return ActionResult(
                    outcome="done", cause=shorten(f"It was sent, but has no copy in Sent. {error}", 500)
                )
        return result

    def _copy_to_sent(self, message: bytes, deadline: SocketDeadline) -> None:
        with open_mailbox(self.connection, "write", deadline) as mailbox:
            if not mailbox.sent_folder:
                raise UserError("The mailbox has no such folder.")
            mailbox.examine(mailbox.sent_folder)
            has_our_id = message_id_criteria(self._message_id, "Message-ID", MARKER_HEADER)
            if not mailbox.search(f"{since_criteria(utcnow().timestamp())} {has_our_id}"):
                mailbox.append(mailbox.sent_folder, message)


class _ReplyChecker:
    """Checks against the mailbox that a reply matches its original and is still the next mail in the thread."""

    def __init__(self, reply: ReplyToEmail, address: str) -> None:
        self.reply = reply
        self.address = address
        self._checked_uids: dict[tuple[str, int], set[int]] = {}

    def check(self, mailbox: Mailbox) -> MessageHeaders:
        """Return the original's headers.

        Raise UserError if the reply does not match it or the thread has a newer mail.
        """
        original_folder = mailbox.examine(mailbox.resolve_folder(self.reply.folder))
        original = self._find_original(mailbox)
        to, cc = original.reply_recipients(self.address)
        if not to:
            raise UserError("The mail is automated, is from this mailbox, or has no reply address.")
        if (to, cc, original.reply_subject) != (self.reply.to, self.reply.cc, self.reply.subject):
            raise UserError("The card's recipients or subject are not those that the original mail asks for.")
        for folder in dict.fromkeys(filter(None, (original_folder.name, "INBOX", mailbox.sent_folder))):
            opened = original_folder if folder == original_folder.name else mailbox.examine(folder)
            for other in self._unchecked_since(mailbox, opened, original):
                if self._is_newer_in_thread(other, original, same_folder=opened is original_folder):
                    if folder == mailbox.sent_folder or other.is_from(self.address):
                        raise UserError("There is a newer mail in this thread: it has been answered.")
                    raise UserError("There is a newer mail in this thread.")
        return original

    def _find_original(self, mailbox: Mailbox) -> MessageHeaders:
        message_id = self.reply.original
        matches = [headers for headers in mailbox.fetch_headers([self.reply.uid]) if headers.message_id == message_id]
        if message_id and not matches:
            candidates = mailbox.fetch_headers(
                mailbox.search(message_id_criteria(message_id.strip("<>"), "Message-ID"))
            )
            matches = [headers for headers in candidates if headers.message_id == message_id]
        if not matches:
            raise UserError("The mail is no longer in its folder. Somebody may have dealt with it.")
        return matches[0]

    def _unchecked_since(self, mailbox: Mailbox, opened: OpenFolder, original: MessageHeaders) -> list[MessageHeaders]:
        """Return the headers of the mails since the original that have not been checked yet.

        The caller compares them, because not every server can search the References header.
        """
        checked = self._checked_uids.setdefault((opened.name, opened.uid_validity), set())
        uids = [uid for uid in mailbox.search(since_criteria(original.internal_date)) if uid not in checked]
        checked.update(uids)
        return mailbox.fetch_headers(uids)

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
        # Not every mail client sets References, so a mail with the same people and subject counts too.
        participants = {address.lower() for address in (*other.reply_to, *other.addresses_in("To"))}
        recipients = {address.lower() for address in self.reply.to}
        if other.base_subject == original.base_subject and participants & recipients:
            return True
        return bool(set(other.references) & set(original.references))


class ReplyHandler(EmailHandler[ReplyToEmail]):
    def check_target(self) -> None:
        with SocketDeadline(ACTION_TIMEOUT) as deadline, open_mailbox(self.connection, "write", deadline) as mailbox:
            self._original = self._checker.check(mailbox)

    @cached_property
    def _checker(self) -> _ReplyChecker:
        """Cached, so that the check after the claim reads only the mails that arrived since the first check."""
        return _ReplyChecker(self.action, self.connection.address)


def _compose_message(mail: EmailAction, sender: str, message_id: str, original: MessageHeaders | None) -> bytes:
    """Return the mail's bytes.

    The headers are written by hand, because the library would decode a subject that looks encoded, and would encode a
    long Message-ID.
    """
    headers = {"From": sender} | {
        name: ",\r\n ".join(addresses) for name, addresses in mail.recipients.items() if addresses
    }
    headers |= {"Subject": _encode_subject(mail.subject), "Date": format_datetime(utcnow()), "Message-ID": message_id}
    headers[MARKER_HEADER] = message_id
    if original and original.message_id:
        root, *rest = dict.fromkeys([*original.references, original.message_id])
        headers |= {"In-Reply-To": original.message_id, "References": "\r\n ".join([root, *rest[-_MAX_REFERENCES:]])}
    headers["Auto-Submitted"] = "auto-replied" if original else "auto-generated"
    headers["X-Auto-Response-Suppress"] = "OOF, AutoReply"  # for Exchange; bounces are still wanted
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
    except (UserError, OSError) as error:  # smtplib's errors are OSErrors
        failure = error if isinstance(error, UserError) else deadline.translate_error(error, session.server)
        return ActionResult(outcome="not done", cause=shorten(str(failure), 500))
    else:
        return session.send_body(message)
    finally:
        session.end_session()


def check_smtp_sign_in(connection: MailConnection, deadline: SocketDeadline) -> None:
    """Sign in without sending anything, for the doctor. Raise UserError if that fails."""
    session = _SmtpSession(connection, deadline)
    try:
        session.start_session()
    except OSError as error:
        raise deadline.translate_error(error, session.server) from None
    finally:
        session.end_session()


class _SmtpSession(smtplib.SMTP):
    """An SMTP session that sends the envelope and the body separately.

    Until the body is sent, no mail can have gone.
    """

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
        """Sign in and send everything before the body.

        If one recipient is refused, nobody gets the mail, because the card named them all.
        """
        self.start_session()
        self._expect("the sender", self.docmd("MAIL", f"FROM:<{self.connection.address}>"), 250)
        for address in recipients:
            self._expect(address, self.docmd("RCPT", f"TO:<{address}>"), 250, 251)
        self._expect("the mail", self.docmd("DATA"), 354)

    def send_body(self, message: bytes) -> ActionResult:
        try:
            if self.sock:
                self.sock.settimeout(None)  # this response may be slow; the total deadline still applies
            self.send(re.sub(rb"(?m)^\.", b"..", message) + b".\r\n")
            code, server_text = self.getreply()
        except OSError:
            code = 0
            server_text = b""
        if 200 <= code < 300:
            return ActionResult(outcome="done")
        # A relay that has lost its upstream server responds with 421 or a network status (RFC 3463), and may have
        # passed the mail on.
        relay_lost = code == 421 or re.match(rb"4\.4\.[0-9]", server_text)
        if 400 <= code < 600 and not relay_lost:
            return ActionResult(
                outcome="not done", cause=f"The mail server refused the mail: {code} {quote_server_text(server_text)}."
            )
        return ActionResult(outcome="unknown", cause="The mail was handed over, but the server never confirmed it.")

    def end_session(self) -> None:
        with suppress(OSError):
            self.putcmd("QUIT")  # do not wait for the response
        self.close()

    def _get_socket(self, host: str, port: int, timeout: float) -> socket.socket:
        return self.deadline.connect(self.server, tls_context(self.connection.ca_file))

    def _authenticate(self, credential: Credential) -> None:
        """Sign in. This avoids smtplib's `login`, which accepts only ASCII."""
        offered = self.esmtp_features.get("auth", "").upper().split()
        if credential.is_bearer or "PLAIN" in offered:
            mechanism = "XOAUTH2" if credential.is_bearer else "PLAIN"
            lines = [f"AUTH {mechanism} {b64encode(credential.sasl_response).decode()}", ""]
        else:
            lines = ["AUTH LOGIN", *(b64encode(part).decode() for part in credential.sasl_response.split(b"\0")[1:])]
        for line in lines:
            code, server_text = self.docmd(line)
            if code != 334:
                break
        if code != 235:
            error_type = SignInError if code >= 500 else UserError
            quoted = quote_server_text(server_text, credential.secret)
            raise error_type(f"The mail server refused the sign-in of {credential.user}: {code} {quoted}.")

    def _expect(self, step: str, reply: tuple[int, bytes], *codes: int) -> None:
        if reply[0] not in codes:
            raise UserError(
                f"The mail server refused {step}: {reply[0]} {quote_server_text(reply[1])}. Nothing was sent."
            )


HANDLERS: dict[str, type[ActionHandler[Any]]] = {"email": EmailHandler, "reply": ReplyHandler}
