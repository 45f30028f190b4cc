"""Delivering a task's message and its thread.

The message is overwritten in place, and the worker can write the row that says where it stands. So that row is sealed
with a key that only the bot has: one that names a card, or any other message, does not count.
"""

import hmac
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from bot.courier import Courier, Letter
from bot.drawing.blocks import Drawn
from bot.revisions import hidden_terms
from bot.tasks import rows
from bot.tasks.drawing.news import IN_THE_CHANNEL, draw_news
from bot.tasks.drawing.tasks import draw_task
from shared.database import Database
from shared.errors import Problem
from shared.gate_client import GateClient
from shared.mandates import Ending, Mandate
from shared.parcels import Delivery, Place
from shared.tables import Outbox
from shared.tables.task_messages import TaskMessage
from shared.tasks import ENDED, TaskNews, TaskUpdate
from shared.values import canonical, digest_of
from shared.watches import TASK


@dataclass(frozen=True)
class TaskLetter(Letter):
    """A task's message as it should be now, and what follows in its thread."""

    news: tuple[Letter, ...] = ()


def task_letter(
    db: Database, gate: GateClient, row: Outbox, mandate: Mandate, message: TaskUpdate | TaskNews, now: datetime
) -> Letter:
    typed = mandate.spec.source == TASK
    if not (message.run == 0 if typed else 0 < message.run < 2**31):
        raise Problem("This mandate has no such task.")
    task = rows.load(db, mandate.id, message.run)
    earlier = None if typed else hidden_terms(gate, mandate, task.created_at)
    mandate = earlier or mandate
    if (contract := mandate.spec.contract) is None:
        raise Problem("This mandate has no such task.")
    if typed and mandate.active and task.state in ENDED:
        mandate = gate.end(mandate.id, Ending(by="watch", reason=f"the task has {task.state}"))
    letter = TaskLetter(
        key=f"task:{task.label}",
        event_type="watchgate_task",
        channel=mandate.channel,
        message=draw_task(mandate, contract, task, now),
        since=task.created_at.timestamp(),
        failures=row.failures,
        unsure=row.unsure,
        about=(mandate,),
        fallback=mandate.owner if earlier else None,
    )
    if isinstance(message, TaskUpdate):
        return letter
    below = replace(letter, since=row.created_at.timestamp(), broadcast=message.about in IN_THE_CHANNEL)
    parts = enumerate(draw_news(mandate, task, message))
    return replace(letter, news=tuple(replace(below, key=f"news:{row.key}:{n}", message=part) for n, part in parts))


class TaskCourier(Courier):
    def __init__(self, db: Database, secret: str, *as_for_any_courier: Any) -> None:
        super().__init__(*as_for_any_courier)
        self._db, self._key = db, hmac.digest(secret.encode(), b"task message", "sha256")

    def deliver(self, letter: Letter) -> Delivery:
        if not isinstance(letter, TaskLetter):
            return super().deliver(letter)
        delivery = self._bring_up_to_date(replace(letter, key=f"{letter.key}:{letter.channel}"))
        if above := delivery.place:
            for part in letter.news:
                if self._known(part.key) is None:  # the earlier parts of an artifact may have gone out before a wait
                    delivery = super().deliver(replace(part, channel=letter.channel, thread=above.ts))
                    if delivery.place is None:
                        break
                    if part is not letter.news[-1]:
                        self._remember(part.key, delivery.place, part.message)
        return delivery

    def _bring_up_to_date(self, letter: Letter) -> Delivery:
        known = self._known(letter.key)
        place = Place(channel=known.channel, ts=known.ts) if known else None
        if known and known.shown == digest_of(letter.message.blocks):
            return Delivery(place=place)
        delivery = super().deliver(replace(letter, place=place))
        if delivery.place and letter.unsure and place is None:  # it may have been found as an earlier try left it
            delivery = super().deliver(replace(letter, place=delivery.place))
        if delivery.place:
            self._remember(letter.key, delivery.place, letter.message)
        return delivery

    def _known(self, key: str) -> TaskMessage | None:
        with self._db.read() as session:
            row = session.get(TaskMessage, key)
        return (
            row
            if row and hmac.compare_digest(row.seal.encode(), self._seal(key, row.channel, row.ts).encode())
            else None
        )

    def _remember(self, key: str, place: Place, message: Drawn) -> None:
        seal, shown = self._seal(key, place.channel, place.ts), digest_of(message.blocks)
        with self._db.write() as session:
            session.merge(TaskMessage(key=key, channel=place.channel, ts=place.ts, seal=seal, shown=shown))

    def _seal(self, key: str, channel: str, ts: str) -> str:
        return hmac.digest(self._key, canonical([key, channel, ts]), "sha256").hex()
