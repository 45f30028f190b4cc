"""A folder of a mailbox, as a source."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime

from pydantic import ValidationError

from shared.actions.mail import Reply
from shared.changes import Change, Verdict
from shared.connections.mail import folder_of
from shared.errors import Problem
from shared.mail.words import as_text
from shared.watches import Spec
from worker.clients.mail.failures import Busy, Misdirected, SignInRefused
from worker.clients.mail.imap import Mailbox, mailbox
from worker.clients.mail.sockets import Deadline
from worker.failures import Refusal, Throttled, Unreadable
from worker.services.base import DEADLINE, Outdated, Poll, Service
from worker.services.mail.changes import change_of
from worker.services.mail.polling import poll
from worker.sources.base import Item


class Mail(Service):
    spacing = 0.5  # between sign-ins, which are what providers count

    def poll(self, spec: Spec, position: str | None, seen: Callable[[], list[Item]], now: datetime) -> Poll:
        with self._mailbox(spec) as box:
            return poll(box, spec, position, seen, now)

    def read_again(self, spec: Spec, position: str, change: Change, now: datetime) -> Change | Outdated:
        return Outdated(f"Gone: {change.title}") if self._is_gone(spec, change) else change

    def _is_gone(self, spec: Spec, change: Change) -> bool:
        """A mail that was moved or archived is not gone, unless it is in the trash or among the spam.

        One that has left its folder and cannot be looked for elsewhere counts as gone.
        """
        message_id = change.facts["message_id"] or None
        with self._mailbox(spec) as box:
            home = box.find(folder_of(spec))
            if box.holds(home, message_id, int(change.facts["uid"])):
                return False
            allowed = [folder for folder in box.folders_in_use if self.connection.allows(folder, recipient=False)]
            return not any(box.holds(folder, message_id) for folder in allowed if folder != home)

    @contextmanager
    def _mailbox(self, spec: Spec) -> Iterator[Mailbox]:
        self.turn()
        try:
            self.connection.check_folder(spec.using, folder_of(spec))
            with Deadline(DEADLINE) as deadline, mailbox(self.connection, "read", deadline) as box:
                yield box
        except Problem as problem:
            cause = str(problem)[:1].lower() + str(problem)[1:]
            if isinstance(problem, SignInRefused):
                raise Refusal(cause) from problem
            if isinstance(problem, Busy):
                raise Throttled(cause, wait=problem.wait) from problem
            raise Unreadable(cause, hopeless=isinstance(problem, Misdirected)) from problem

    @staticmethod
    def as_change(item: Item) -> Change | None:
        return change_of(item)

    @staticmethod
    def offer(spec: Spec, seen: Callable[[], list[Item]]) -> str:
        return (
            "The action is a reply to this mail. `text` is its whole body: plain text in the mail's own language, with "
            "a greeting and a close, at most 2,000 characters, and without headers, quoted mail or placeholders. "
            "Promise nothing and state no fact that you were not given. The recipients and the subject follow from "
            "the mail and cannot be set, so `settings` stays empty."
        )

    @staticmethod
    def action(spec: Spec, change: Change, verdict: Verdict) -> Reply | None:
        facts, then = change.facts, spec.then
        if not (then and then.action == "reply" and verdict.act and facts.get("to")) or change.robot:
            return None
        try:
            return Reply(
                connection=then.connection,
                sender=facts["mailbox"],
                to=tuple(facts["to"].split()),
                cc=tuple(facts["cc"].split()),
                subject=facts["reply_subject"],
                text=as_text(verdict.text).strip(),
                folder=folder_of(spec),
                uid=int(facts["uid"]),
                original=facts["message_id"] or None,
            )
        except ValidationError:
            return None
