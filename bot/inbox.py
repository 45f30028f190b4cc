"""Commands between their acknowledgement and their answer.

They wait in the main database, which the worker can write. So each is sealed with a key that only the bot has: a
forged row does not open, and the `response_url` inside, with which anyone could post as the bot, cannot be read.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from typing import Literal

import sqlalchemy as sa
from cryptography.fernet import InvalidToken
from sqlmodel import col

from bot.drawing.blocks import Drawn, reply
from bot.sealing import seal_for
from bot.workspace import SlackUnavailable, Workspace
from shared import queues
from shared.database import Database, insert_new
from shared.errors import FAULT, Problem
from shared.gate_client import GateUnavailable
from shared.logs import log
from shared.tables import Inbox as Row
from shared.values import Value, utcnow

PATIENCE = timedelta(minutes=25)  # a response_url lasts for 30
NOT_STORED = "I could not store your command, so nothing was done. Please send it again in a moment."

About = Literal["watch", "task", "draft"]  # only a button can send one about a task's draft


class Command(Value):
    key: str
    user: str
    channel: str
    text: str
    response_url: str | None = None
    about: About = "watch"
    pressed: bool = False  # it comes from a button
    message_at: float | None = None  # when the button's message was posted: its ts
    from_home: bool = False  # it comes from the Home tab's form, and the tab shows the result


class Inbox:
    def __init__(
        self, db: Database, secret: str, workspace: Workspace, handle: Callable[[Command], Drawn | None]
    ) -> None:
        self._db, self._workspace, self._handle = db, workspace, handle
        self._seal = seal_for("inbox", secret)
        self._pool = ThreadPoolExecutor(8, "command")
        self.wake: Callable[[], None] = lambda: None

    def put(self, command: Command) -> None:
        now, sealed = utcnow(), self._seal.encrypt(command.model_dump_json().encode()).decode()
        with self._db.write() as session:
            insert_new(session, Row(key=command.key, lane=command.user, created_at=now, due_at=now, sealed=sealed))
        self.wake()

    def bypass(self, command: Command) -> None:
        """For what the worker must be able neither to hold up nor to repeat."""
        self._pool.submit(self._try, command, patient=False)

    def drain(self) -> bool:
        return bool(list(self._pool.map(self._answer, queues.take(self._db, Row, utcnow(), limit=8))))

    def _answer(self, row: Row) -> None:
        try:
            command = Command.model_validate_json(self._seal.decrypt(row.sealed.encode()))
            if command.key != row.key:
                raise InvalidToken
        except InvalidToken:
            log.error("an inbox row was not sealed by the bot, and is dropped", key=row.key)
            return self._finish(row)
        if utcnow().timestamp() - self._seal.extract_timestamp(row.sealed.encode()) > PATIENCE.total_seconds():
            listing = "/watch list" if command.about == "watch" else "/task list"
            self._say(command, reply(f"I could not get to your command in time. See `{listing}`, and send it again."))
            return self._finish(row)
        later = self._try(command)
        if later and row.failures == 2:
            self._say(command, reply(f"Your command is stored, but {later}. I will keep trying."))
        return self._finish(row, later)

    def _try(self, command: Command, patient: bool = True) -> str:
        """Why it has to wait, if it does."""
        try:
            answer = self._handle(command)
        except Problem as problem:
            answer = reply(str(problem))
        except (GateUnavailable, SlackUnavailable, sa.exc.OperationalError) as error:
            cause = "the database does not answer" if isinstance(error, sa.exc.OperationalError) else str(error)
            if patient:
                return cause
            answer = reply(f"That may not have worked, since {cause}. Send it again, or tell the operator.")
        except Exception:  # noqa: BLE001 - the one catch-all of a command
            log.exception("a command failed", key=command.key)
            answer = reply(FAULT)
        if answer:
            self._say(command, answer)
        return ""

    def _say(self, command: Command, answer: Drawn) -> None:
        self._workspace.whisper(command.user, command.channel, command.response_url, answer)

    def _finish(self, row: Row, later: str = "") -> None:
        now = utcnow()
        with self._db.write() as session:
            if later:
                queues.postpone(session, row, now + timedelta(seconds=queues.backoff(row.failures, most=10)), later)
                return
            queues.finish(session, row, sealed="")  # the key stays for a while, so that a replayed request is ignored
            session.exec(sa.delete(Row).where(col(Row.due_at).is_(None), col(Row.created_at) < now - PATIENCE))
