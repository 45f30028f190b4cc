"""Sending a mail, and replying to one."""

from functools import cached_property
from typing import Any, TypeVar

from shared.actions.mail import Outgoing, Reply
from shared.claims import Result
from shared.errors import Problem
from shared.text import shorten
from shared.values import utcnow
from worker.clients.mail.headers import MARKER, Head, our_id
from worker.clients.mail.imap import mailbox, naming, since
from worker.clients.mail.sockets import Deadline
from worker.executor.base import TIMEOUT, Performer
from worker.executor.mail.composing import compose
from worker.executor.mail.smtp import submit
from worker.executor.mail.threads import Thread

A = TypeVar("A", bound=Outgoing)


class Mailer(Performer[A]):
    _original: Head | None = None  # the mail that a reply answers

    def act(self) -> Result:
        with Deadline(TIMEOUT) as deadline:
            return self._send(deadline)

    def find_marker(self) -> Result | None:
        """We file no copy of a mail whose outcome is unknown, so one that is there was filed by the provider."""
        if not self.connection.imap:
            return None
        with Deadline(TIMEOUT) as deadline, mailbox(self.connection, "write", deadline) as box:
            for folder in filter(None, (box.sent, "INBOX")):
                box.examine(folder)
                for head in box.heads(box.search(naming(self._id, "Message-ID", MARKER, "In-Reply-To"))):
                    if head.first_id == self._id:
                        return Result(outcome="done", cause="The mail was found in the mailbox.")
                    if self._id in head.references and not head.automatic:  # a bounce is no proof
                        return Result(outcome="done", cause="The mail has been answered.")
        return None

    @property
    def _id(self) -> str:
        return our_id(self.grant.jti, self.connection.address)

    def _send(self, deadline: Deadline) -> Result:
        message = compose(self.action, self.connection.address, self._id, self._original)
        result = submit(self.connection, self.action.addresses, message, deadline)
        if result.outcome == "done" and self.connection.copies:
            try:
                self._file(message, deadline)
            except Problem as problem:
                return Result(outcome="done", cause=shorten(f"It was sent, but has no copy in Sent. {problem}", 500))
        return result

    def _file(self, message: bytes, deadline: Deadline) -> None:
        with mailbox(self.connection, "write", deadline) as box:
            if not box.sent:
                raise Problem("The mailbox has no such folder.")
            box.examine(box.sent)
            if not box.search(f"{since(utcnow().timestamp())} {naming(self._id, 'Message-ID', MARKER)}"):
                box.file(box.sent, message)


class Replier(Mailer[Reply]):
    def check_target(self) -> None:
        with Deadline(TIMEOUT) as deadline, mailbox(self.connection, "write", deadline) as box:
            self._original = self._thread.check(box)

    @cached_property
    def _thread(self) -> Thread:
        """Kept, so that the check after the claim reads only the mails that have come since the first."""
        return Thread(self.action, self.connection.address)


PERFORMERS: dict[str, type[Performer[Any]]] = {"email": Mailer, "reply": Replier}
