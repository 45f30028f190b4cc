"""Queue the messages and gate requests of a check or judging run, in its transaction. Keys prevent duplicates."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sqlmodel import Session

from shared.database import insert_new
from shared.jobs.outbox import OutboxMessage
from shared.protocol.proposals import WHOLE_SOURCE_SUBJECT, Draft, WorkerRequest
from shared.tables import counters
from shared.tables.queues import GateRequestRow, Outbox


def enqueue_outgoing(
    session: Session,
    watch: int,
    key: str,
    messages: list[OutboxMessage],
    requests: Sequence[WorkerRequest],
    now: datetime,
) -> None:
    insert_outgoing(session, outgoing_rows(watch, key, messages, requests, now), now)


def outgoing_rows(
    watch: int, key: str, messages: list[OutboxMessage], requests: Sequence[WorkerRequest], now: datetime
) -> list[Outbox | GateRequestRow]:
    common: dict[str, Any] = {"mandate": watch, "created_at": now, "due_at": now}
    outbox = [
        Outbox(key=f"{key}:{index}", lane=str(watch), message=message.model_dump_json(), **common)
        for index, message in enumerate(messages)
    ]
    relay = [
        GateRequestRow(
            key=f"{watch}:{request.key}", lane=_lane_for(request), request=request.model_dump_json(), **common
        )
        for request in requests
    ]
    return [*outbox, *relay]


def insert_outgoing(session: Session, rows: list[Outbox | GateRequestRow], now: datetime) -> None:
    """Insert the rows of any number of watches, with one statement for each queue."""
    by_queue = ([row for row in rows if isinstance(row, table)] for table in (Outbox, GateRequestRow))
    if duplicates := len(rows) - sum(insert_new(session, *queue) for queue in by_queue):
        counters.add_counts(session, now, duplicate_suppressed=duplicates)


def updates_lane(watch: int) -> str:
    """Return the lane for requests that may affect an open card. A recheck waits until it is empty."""
    return f"{watch}:updates"


def _lane_for(request: WorkerRequest) -> str:
    """Choose a request's lane.

    Drafts for new cards about single items can be many, and can be delayed, so they stay in the watch's main lane.
    Other requests overtake them in the updates lane. That includes every draft about the whole source, even for a first
    price card. Only a request with a basis may overtake, since the gate orders those by check.
    """
    for_new_item_card = (
        isinstance(request, Draft) and not request.only_if_open and request.subject != WHOLE_SOURCE_SUBJECT
    )
    return str(request.mandate) if for_new_item_card or request.basis is None else updates_lane(request.mandate)
