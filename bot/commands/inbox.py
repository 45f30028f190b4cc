"""Commands between their acknowledgement and their answer.

They wait in the main database, which the worker can write. So each is sealed with a key that only the bot has: a
forged row does not open, and the `response_url` inside, with which anyone could post as the bot, cannot be read.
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
from shared.tables.queues import Inbox as Row
from shared.values import Value, utcnow

COMMAND_TIMEOUT = timedelta(minutes=25)  # a response_url lasts for 30
NOT_STORED_TEXT = "I could not store your command, so nothing was done. Please send it again in a moment."

# Only a button can send one about a task's draft or a channel's audience, and only Slack one about a channel's id.
CommandTopic = Literal["watch", "task", "draft", "audience", "channel"]


class Command(Value):
    key: str
    user: str
    channel: str
    text: str
    response_url: str | None = None
    about: CommandTopic = "watch"
    pressed: bool = False  # it comes from a button
    message_at: float | None = None  # when the button's message was posted: its ts
    switches: int | None = None  # of a task, when its button was drawn
    from_home: bool = False  # it comes from the Home tab's form, and the tab shows the result


class CommandInbox:
    def __init__(
        self, db: Database, secret: str, workspace: Workspace, handle: Callable[[Command], Rendered | None]
    ) -> None:
        self._db = db
        self._workspace = workspace
        self._handle = handle
        self._cipher = cipher_for("inbox", secret)
        self._replies = ReplyQueue(db, secret, workspace)
        self._unstored_replies: dict[
            str, Rendered | None
        ] = {}  # so that a command is not run again if storing its end fails
        self._pool = ThreadPoolExecutor(8, "command")
        self.wake: Callable[[], None] = lambda: None

    def put(self, command: Command) -> None:
        now = utcnow()
        sealed = self._cipher.encrypt(command.model_dump_json().encode()).decode()
        with self._db.write() as session:
            insert_new(session, Row(key=command.key, lane=command.user, created_at=now, due_at=now, sealed=sealed))
        self.wake()

    def run_unqueued(self, command: Command) -> None:
        """For what the worker must be able neither to hold up nor to repeat."""
        self._pool.submit(self._run_and_reply, command)

    def drain(self) -> bool:
        return bool(list(self._pool.map(self._process_row, queue.lease_due_rows(self._db, Row, utcnow(), limit=8))))

    def _process_row(self, row: Row) -> None:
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
                self._unstored_replies[row.key] = (
                    _render_too_late(command) if self._is_overdue(row, command) else self._run(command)
                )
            except _RetryLater as later:
                return self._postpone(row, command, later)
        if answer := self._unstored_replies[row.key]:
            self._replies.send(command, answer, partial(_finish_row, row=row))
        else:
            with self._db.write() as session:
                _finish_row(session, row)
        del self._unstored_replies[row.key]
        return None

    def _is_overdue(self, row: Row, command: Command) -> bool:
        """Slack's news of a channel stays true, and nobody could send it again."""
        age = utcnow().timestamp() - self._cipher.extract_timestamp(row.sealed.encode())
        return age > COMMAND_TIMEOUT.total_seconds() and command.about != "channel"

    def _run(self, command: Command) -> Rendered | None:
        try:
            return self._handle(command)
        except UserError as problem:
            return render_text(str(problem))
        except SlackUnavailable as error:
            raise _RetryLater(str(error), error.wait) from None
        except GateUnavailable as error:
            raise _RetryLater(str(error)) from None
        except sa.exc.OperationalError:
            raise _RetryLater("the database does not answer") from None
        except Exception:  # noqa: BLE001 - the one catch-all of a command
            log.exception("a command failed", key=command.key)
            return render_text(INTERNAL_ERROR_MESSAGE)

    def _run_and_reply(self, command: Command) -> None:
        try:
            answer = self._run(command)
        except _RetryLater as later:
            answer = render_text(f"That may not have worked, since {later}. Send it again, or tell the operator.")
        if answer:
            self._replies.send_ephemeral(command, answer)

    def _postpone(self, row: Row, command: Command, later: "_RetryLater") -> None:
        if row.failures == 2 and command.about != "channel":
            waiting = render_text(f"Your command is stored, but {later}. I will keep trying.")
            self._workspace.send_ephemeral(command.user, command.channel, command.response_url, waiting)
        until = utcnow() + timedelta(seconds=max(backoff_seconds(row.failures, max_seconds=10), later.wait))
        with self._db.write() as session:
            queue.postpone_row(session, row, until, str(later))


class _RetryLater(Exception):
    """Why a command has to be tried again."""

    def __init__(self, cause: str, wait: float = 0) -> None:
        super().__init__(cause)
        self.wait = wait


def _render_too_late(command: Command) -> Rendered:
    listing = "/task list" if command.about in ("task", "draft") else "/watch list"
    return render_text(f"I could not get to your command in time. See `{listing}`, and send it again.")


def _finish_row(session: Session, row: Row) -> None:
    queue.finish_row(session, row, sealed="")  # the key stays for a while, so that a replayed request is ignored
    session.exec(sa.delete(Row).where(col(Row.due_at).is_(None), col(Row.created_at) < utcnow() - COMMAND_TIMEOUT))
