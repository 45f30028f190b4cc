"""Post and update a task's status message, and post the replies in its thread.

The status message is overwritten in place, and a worker can write the row that records its location. That row is
therefore signed with a key that only the bot has, so that a forged row cannot make the bot overwrite a card or any
other message.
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
    """The current content of a task's status message, and the replies to post in its thread."""

    replies: tuple[OutgoingMessage, ...] = ()


def build_task_message(
    db: Database, gate: GateClient, row: Outbox, mandate: Mandate, message: TaskUpdate | TaskNotice, now: datetime
) -> OutgoingMessage:
    """Render an outbox row about a task. This also ends the mandate of a `/task` request that has finished."""
    is_standalone = mandate.spec.source == TASK_SOURCE
    if not (message.run == 0 if is_standalone else 0 < message.run < 2**31):
        raise UserError("This mandate has no such task.")
    task = state.load_task(db, mandate.id, message.run)
    earlier = None if is_standalone else hidden_mandate_at(gate, mandate, task.created_at)
    mandate = earlier or mandate
    if (contract := mandate.spec.contract) is None:
        raise UserError("This mandate has no such task.")
    if is_standalone and mandate.active and task.state in ENDED_STATES:
        mandate = gate.end_mandate(mandate.id, EndMandateRequest(by="watch", reason=f"the task has {task.state}"))
    status = OutgoingTaskMessage(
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
        return status
    reply = replace(status, since=row.created_at.timestamp(), broadcast=message.about in BROADCAST_KINDS)
    parts = enumerate(render_task_notification(mandate, task, message))
    return replace(
        status, replies=tuple(replace(reply, key=f"news:{row.key}:{index}", content=part) for index, part in parts)
    )


class TaskSlackSender(SlackSender):
    """A SlackSender that can also deliver an OutgoingTaskMessage."""

    def __init__(self, db: Database, secret: str, *sender_args: Any) -> None:
        super().__init__(*sender_args)
        self._db = db
        self._key = hmac.digest(secret.encode(), b"task message", "sha256")

    def deliver(self, message: OutgoingMessage) -> DeliveryResult:
        if not isinstance(message, OutgoingTaskMessage):
            return super().deliver(message)
        delivery = self._post_or_update(replace(message, key=f"{message.key}:{message.channel}"))
        parent = delivery.place
        if parent is None:
            return delivery
        for part in message.replies:
            if self._load_posted(part.key) is not None:
                continue  # an earlier attempt posted this part of an artifact before it had to wait
            delivery = super().deliver(replace(part, channel=message.channel, thread=parent.ts))
            if delivery.place is None:
                break
            if part is not message.replies[-1]:
                self._save_posted(part.key, delivery.place, part.content)
        return delivery

    def _post_or_update(self, message: OutgoingMessage) -> DeliveryResult:
        posted = self._load_posted(message.key)
        place = MessageLocation(channel=posted.channel, ts=posted.ts) if posted else None
        if posted and posted.shown == hash_of(message.content.blocks):
            return DeliveryResult(place=place)
        delivery = super().deliver(replace(message, place=place))
        if delivery.place and message.unsure and place is None:
            # The message may be one that an earlier attempt posted, so bring its content up to date.
            delivery = super().deliver(replace(message, place=delivery.place))
        if delivery.place:
            self._save_posted(message.key, delivery.place, message.content)
        return delivery

    def _load_posted(self, key: str) -> TaskMessage | None:
        """Return where the message was posted, or None if there is no record or its signature is wrong."""
        with self._db.read() as session:
            row = session.get(TaskMessage, key)
        if row and hmac.compare_digest(row.seal.encode(), self._seal(key, row.channel, row.ts).encode()):
            return row
        return None

    def _save_posted(self, key: str, place: MessageLocation, content: Rendered) -> None:
        seal = self._seal(key, place.channel, place.ts)
        content_hash = hash_of(content.blocks)
        with self._db.write() as session:
            session.merge(TaskMessage(key=key, channel=place.channel, ts=place.ts, seal=seal, shown=content_hash))

    def _seal(self, key: str, channel: str, ts: str) -> str:
        return hmac.digest(self._key, canonical_json([key, channel, ts]), "sha256").hex()
