"""The reader for a mail folder.

`polling.py` finds the new mails, and `fetch.py` downloads them. `body.py` extracts their text, from which `quotes.py`
removes quoted mail, except the answers that `comparison.py` and `inline_answers.py` find in it. `changes.py` turns each
mail into a change and applies the watch's filters.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime

from pydantic import ValidationError

from shared.errors import UserError
from shared.integrations.mail.actions import ReplyToEmail
from shared.integrations.mail.client.errors import MailConfigError, ServerBusyError, SignInError
from shared.integrations.mail.client.imap import Mailbox, open_mailbox
from shared.integrations.mail.client.sockets import SocketDeadline
from shared.integrations.mail.config import folder_of
from shared.integrations.mail.fields import clean_text
from shared.integrations.mail.reader.changes import change_from_item
from shared.integrations.mail.reader.polling import poll_folder
from shared.interfaces.reader import POLL_TIMEOUT, OutdatedChange, PollResult, Reader
from shared.reading.changes import Change, Item, Verdict
from shared.reading.errors import SourceAuthError, SourceError, SourceRateLimitError
from shared.watches import Spec


class MailReader(Reader):
    request_interval = 0.5  # seconds between sign-ins, which are what providers limit

    def poll(self, spec: Spec, position: str | None, seen: Callable[[], list[Item]], now: datetime) -> PollResult:
        with self._open_mailbox(spec) as mailbox:
            return poll_folder(mailbox, spec, position, seen, now)

    def read_again(self, spec: Spec, position: str, change: Change, now: datetime) -> Change | OutdatedChange:
        return OutdatedChange(f"Gone: {change.title}") if self._is_gone(spec, change) else change

    def _is_gone(self, spec: Spec, change: Change) -> bool:
        """Return whether the mail was deleted. Moving or archiving it does not count, except to trash or spam.

        A mail that has left its folder and cannot be searched for elsewhere counts as deleted.
        """
        message_id = change.facts["message_id"] or None
        with self._open_mailbox(spec) as mailbox:
            watched_folder = mailbox.resolve_folder(folder_of(spec))
            if mailbox.has_message(watched_folder, message_id, int(change.facts["uid"])):
                return False
            allowed = [folder for folder in mailbox.folders_in_use if self.connection.allows(folder, recipient=False)]
            return not any(mailbox.has_message(folder, message_id) for folder in allowed if folder != watched_folder)

    @contextmanager
    def _open_mailbox(self, spec: Spec) -> Iterator[Mailbox]:
        """Yield the signed-in mailbox, and translate any failure in the block into a SourceError."""
        self.wait_for_turn()
        try:
            self.connection.check_folder(spec.using, folder_of(spec))
            with SocketDeadline(POLL_TIMEOUT) as deadline, open_mailbox(self.connection, "read", deadline) as mailbox:
                yield mailbox
        except UserError as error:
            cause = str(error)[:1].lower() + str(error)[1:]
            if isinstance(error, SignInError):
                raise SourceAuthError(cause) from error
            if isinstance(error, ServerBusyError):
                raise SourceRateLimitError(cause, wait=error.retry_after) from error
            raise SourceError(cause, permanent=isinstance(error, MailConfigError)) from error

    @staticmethod
    def item_to_change(item: Item) -> Change | None:
        return change_from_item(item)

    @staticmethod
    def action_prompt(spec: Spec, seen: Callable[[], list[Item]]) -> str:
        return (
            "The action is a reply to this mail. `text` is its whole body: plain text in the mail's own language, with "
            "a greeting and a close, at most 2,000 characters, and without headers, quoted mail or placeholders. "
            "Promise nothing and state no fact that you were not given. The recipients and the subject follow from "
            "the mail and cannot be set, so `settings` stays empty."
        )

    @staticmethod
    def build_action(spec: Spec, change: Change, verdict: Verdict) -> ReplyToEmail | None:
        facts = change.facts
        then = spec.then
        if not (then and then.action == "reply" and verdict.act and facts.get("to")) or change.robot:
            return None
        try:
            return ReplyToEmail(
                connection=then.connection,
                sender=facts["mailbox"],
                to=tuple(facts["to"].split()),
                cc=tuple(facts["cc"].split()),
                subject=facts["reply_subject"],
                text=clean_text(verdict.text).strip(),
                folder=folder_of(spec),
                uid=int(facts["uid"]),
                original=facts["message_id"] or None,
            )
        except ValidationError:
            return None
