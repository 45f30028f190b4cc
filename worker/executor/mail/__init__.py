"""Sending a mail, and replying to one."""

from functools import cached_property
from typing import Any, TypeVar

from shared.actions.mail import EmailAction, ReplyToEmail
from shared.claims import ActionResult
from shared.errors import UserError
from shared.text import shorten
from shared.values import utcnow
from worker.clients.mail.headers import MARKER_HEADER, MessageHeaders, own_message_id
from worker.clients.mail.imap import message_id_criteria, open_mailbox, since_criteria
from worker.clients.mail.sockets import SocketDeadline
from worker.executor.base import ACTION_TIMEOUT, ActionHandler
from worker.executor.mail.composing import _compose_message
from worker.executor.mail.smtp import _send_by_smtp
from worker.executor.mail.threads import _ReplyChecker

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


MAIL_HANDLERS: dict[str, type[ActionHandler[Any]]] = {"email": EmailHandler, "reply": ReplyHandler}
