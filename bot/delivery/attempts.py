"""Stores the result of an attempt to deliver a queued row to Slack."""

from datetime import datetime, timedelta
from typing import Any

from sqlmodel import Session

from shared.database import QueueRow
from shared.jobs import queue
from shared.protocol.messages import DeliveryResult


def finish_or_postpone(
    session: Session, row: QueueRow, delivery: DeliveryResult | None, now: datetime, **values: Any
) -> bool:
    """Finish the row and store `values` in it, or schedule its next attempt.

    Return True if this call finished the row. A `delivery` of None means that there is nothing more to try.
    """
    if delivery is None or delivery.place:
        return queue.finish_row(session, row, **values)
    queue.postpone_row(session, row, now + timedelta(seconds=delivery.wait), delivery.error, delivery.unsure)
    return False
