"""The queue that holds commands between their acknowledgement and their reply.

It is in the main database, which workers can write to, so each command is encrypted with a key that only the bot has. A
forged row fails to decrypt, and a worker cannot read the `response_url`, which would let it post as the bot.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial
from typing import Literal

import sqlalchemy as sa
from cryptography.fernet import InvalidToken
from sqlmodel import Session, col

from bot.delivery.replies import ReplyQueue
from bot.sealing import cipher_for
from bot.slack.workspace import SlackUnavailable, Workspace
from bot.views.blocks import Rendered, render_text
from shared.database import Database, insert_new
from shared.errors import INTERNAL_ERROR_MESSAGE, UserError
from shared.jobs import queue
from shared.jobs.backoff import backoff_seconds
from shared.logs import log
from shared.protocol.client import GateUnavailable
from shared.tables.queues import Inbox
from shared.values import Value, utcnow

COMMAND_TIMEOUT = timedelta(minutes=25)  # a response_url lasts for 30
NOT_STORED_TEXT = "I could not store your command, so nothing was done. Please send it again in a moment."

# "draft" and "audience" commands come only from buttons. "channel" comes only from Slack's event for a new channel id.
CommandTopic = Literal["watch", "task", "draft", "audience", "channel"]


class Command(Value):
    """A typed command, button press, form submission or event, as it is stored in the inbox."""

    key: str
    user: str
    channel: str
    text: str
    response_url: str | None = None
    about: CommandTopic = "watch"  # selects the handler
    pressed: bool = False  # it comes from a button
    message_at: float | None = None  # the ts of the message that the button is on
    switches: int | None = None  # how often the task had been paused or resumed when its button was rendered
    from_home: bool = False  # it comes from the Home tab's form, and the tab shows the result


class _RetryLater(Exception):
    """The command failed for a temporary reason. `wait` is the minimum delay before a retry, in seconds."""

    def __init__(self, cause: str, wait: float = 0) -> None:
        super().__init__(cause)
        self.wait = wait


class CommandInbox:
    """Store commands, and run each user's commands in order, retrying while a dependency is unreachable."""

    def __init__(
        self, db: Database, secret: str, workspace: Workspace, handle: Callable[[Command], Rendered | None]
    ) -> None:
        self._db = db
        self._workspace = workspace
        self._handle = handle
        self._cipher = cipher_for("inbox", secret)
        self._replies = ReplyQueue(db, secret, workspace)
        # Kept so that a command is not run twice if marking its row as finished fails.
        self._unstored_replies: dict[str, Rendered | None] = {}
        self._pool = ThreadPoolExecutor(8, "command")
        self.wake: Callable[[], None] = lambda: None

    def put(self, command: Command) -> None:
        now = utcnow()
        sealed = self._cipher.encrypt(command.model_dump_json().encode()).decode()
        with self._db.write() as session:
            insert_new(session, Inbox(key=command.key, lane=command.user, created_at=now, due_at=now, sealed=sealed))
        self.wake()

    def run_unqueued(self, command: Command) -> None:
        """Run a command without storing it, so that a worker can neither delay nor replay it."""
        self._pool.submit(self._run_and_reply, command)

    def drain(self) -> bool:
        """Process one batch of due commands. Return whether there were any."""
        return bool(list(self._pool.map(self._process_row, queue.lease_due_rows(self._db, Inbox, utcnow(), limit=8))))

    def _process_row(self, row: Inbox) -> None:
        try:
            command = Command.model_validate_json(self._cipher.decrypt(row.sealed.encode()))
            if command.key != row.key:
                raise InvalidToken
        except InvalidToken:
            log.error("an inbox row was not sealed by the bot, and is dropped", key=row.key)
            with self._db.write() as session:
                return _finish_row(session, row)
        if row.key not in self._unstored_replies:
            try:
                reply = _render_too_late(command) if self._is_overdue(row, command) else self._run(command)
            except _RetryLater as retry:
                return self._postpone(row, command, retry)
            self._unstored_replies[row.key] = reply
        if reply := self._unstored_replies[row.key]:
            self._replies.send(command, reply, partial(_finish_row, row=row))
        else:
            with self._db.write() as session:
                _finish_row(session, row)
        del self._unstored_replies[row.key]
        return None

    def _is_overdue(self, row: Inbox, command: Command) -> bool:
        """Return whether the command is too old to run. A channel id change never is, since nobody could resend it."""
        age = utcnow().timestamp() - self._cipher.extract_timestamp(row.sealed.encode())
        return age > COMMAND_TIMEOUT.total_seconds() and command.about != "channel"

    def _run(self, command: Command) -> Rendered | None:
        try:
            return self._handle(command)
        except UserError as error:
            return render_text(str(error))
        except SlackUnavailable as error:
            raise _RetryLater(str(error), error.wait) from None
        except GateUnavailable as error:
            raise _RetryLater(str(error)) from None
        except sa.exc.OperationalError:
            raise _RetryLater("the database is unreachable") from None
        except Exception:  # noqa: BLE001 - the catch-all for commands
            log.exception("a command failed", key=command.key)
            return render_text(INTERNAL_ERROR_MESSAGE)

    def _run_and_reply(self, command: Command) -> None:
        try:
            reply = self._run(command)
        except _RetryLater as retry:
            reply = render_text(f"That may not have worked, since {retry}. Send it again, or tell the operator.")
        if reply:
            self._replies.send_ephemeral(command, reply)

    def _postpone(self, row: Inbox, command: Command, retry: _RetryLater) -> None:
        if row.failures == 2 and command.about != "channel":
            notice = render_text(f"Your command is stored, but {retry}. I will keep trying.")
            self._workspace.send_ephemeral(command.user, command.channel, command.response_url, notice)
        until = utcnow() + timedelta(seconds=max(backoff_seconds(row.failures, max_seconds=10), retry.wait))
        with self._db.write() as session:
            queue.postpone_row(session, row, until, str(retry))


def _render_too_late(command: Command) -> Rendered:
    list_command = "/task list" if command.about in ("task", "draft") else "/watch list"
    return render_text(f"I could not get to your command in time. See `{list_command}`, and send it again.")


def _finish_row(session: Session, row: Inbox) -> None:
    queue.finish_row(session, row, sealed="")  # the key stays for a while, so that a replayed request is ignored
    session.exec(
        sa.delete(Inbox).where(col(Inbox.due_at).is_(None), col(Inbox.created_at) < utcnow() - COMMAND_TIMEOUT)
    )
