"""Delivering a task's message and its thread.

The message is overwritten in place, and the worker can write the row that says where it stands. So that row is sealed
with a key that only the bot has: one that names a card, or any other message, does not count.
"""

import hmac
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from bot.revisions import hidden_mandate_at
from bot.slack.sender import OutgoingMessage, SlackSender
from bot.tasks import state
from bot.tasks.views import BROADCAST_KINDS, render_task, render_task_notification
from bot.views.blocks import Rendered
from shared.database import Database
from shared.errors import UserError
from shared.protocol.client import GateClient
from shared.protocol.mandates import EndMandateRequest, Mandate
from shared.protocol.messages import DeliveryResult, MessageLocation
from shared.tables.queues import Outbox
from shared.tables.tasks import TaskMessage
from shared.tasks import ENDED_STATES, TaskNotice, TaskUpdate
from shared.values import canonical_json, hash_of
from shared.watches import TASK_SOURCE


@dataclass(frozen=True)
class OutgoingTaskMessage(OutgoingMessage):
    """A task's message as it should be now, and what follows in its thread."""

    replies: tuple[OutgoingMessage, ...] = ()


def build_task_message(
    db: Database, gate: GateClient, row: Outbox, mandate: Mandate, message: TaskUpdate | TaskNotice, now: datetime
) -> OutgoingMessage:
    typed = mandate.spec.source == TASK_SOURCE
    if not (message.run == 0 if typed else 0 < message.run < 2**31):
        raise UserError("This mandate has no such task.")
    task = state.load_task(db, mandate.id, message.run)
    earlier = None if typed else hidden_mandate_at(gate, mandate, task.created_at)
    mandate = earlier or mandate
    if (contract := mandate.spec.contract) is None:
        raise UserError("This mandate has no such task.")
    if typed and mandate.active and task.state in ENDED_STATES:
        mandate = gate.end_mandate(mandate.id, EndMandateRequest(by="watch", reason=f"the task has {task.state}"))
    letter = OutgoingTaskMessage(
        key=f"task:{task.label}",
        event_type="watchgate_task",
        channel=mandate.channel,
        content=render_task(mandate, contract, task, now),
        since=task.created_at.timestamp(),
        failures=row.failures,
        unsure=row.unsure,
        mandates=(mandate,),
        fallback_channel=mandate.owner if earlier else None,
    )
    if isinstance(message, TaskUpdate):
        return letter
    below = replace(letter, since=row.created_at.timestamp(), broadcast=message.about in BROADCAST_KINDS)
    parts = enumerate(render_task_notification(mandate, task, message))
    return replace(letter, replies=tuple(replace(below, key=f"news:{row.key}:{n}", content=part) for n, part in parts))


class TaskSlackSender(SlackSender):
    def __init__(self, db: Database, secret: str, *as_for_any_courier: Any) -> None:
        super().__init__(*as_for_any_courier)
        self._db = db
        self._key = hmac.digest(secret.encode(), b"task message", "sha256")

    def deliver(self, letter: OutgoingMessage) -> DeliveryResult:
        if not isinstance(letter, OutgoingTaskMessage):
            return super().deliver(letter)
        delivery = self._post_or_update(replace(letter, key=f"{letter.key}:{letter.channel}"))
        if above := delivery.place:
            for part in letter.replies:
                if (
                    self._load_posted(part.key) is None
                ):  # the earlier parts of an artifact may have gone out before a wait
                    delivery = super().deliver(replace(part, channel=letter.channel, thread=above.ts))
                    if delivery.place is None:
                        break
                    if part is not letter.replies[-1]:
                        self._save_posted(part.key, delivery.place, part.content)
        return delivery

    def _post_or_update(self, letter: OutgoingMessage) -> DeliveryResult:
        known = self._load_posted(letter.key)
        place = MessageLocation(channel=known.channel, ts=known.ts) if known else None
        if known and known.shown == hash_of(letter.content.blocks):
            return DeliveryResult(place=place)
        delivery = super().deliver(replace(letter, place=place))
        if delivery.place and letter.unsure and place is None:  # it may have been found as an earlier try left it
            delivery = super().deliver(replace(letter, place=delivery.place))
        if delivery.place:
            self._save_posted(letter.key, delivery.place, letter.content)
        return delivery

    def _load_posted(self, key: str) -> TaskMessage | None:
        with self._db.read() as session:
            row = session.get(TaskMessage, key)
        return (
            row
            if row and hmac.compare_digest(row.seal.encode(), self._seal(key, row.channel, row.ts).encode())
            else None
        )

    def _save_posted(self, key: str, place: MessageLocation, message: Rendered) -> None:
        seal = self._seal(key, place.channel, place.ts)
        shown = hash_of(message.blocks)
        with self._db.write() as session:
            session.merge(TaskMessage(key=key, channel=place.channel, ts=place.ts, seal=seal, shown=shown))

    def _seal(self, key: str, channel: str, ts: str) -> str:
        return hmac.digest(self._key, canonical_json([key, channel, ts]), "sha256").hex()
