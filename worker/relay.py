"""Send stored drafts and withdrawals to the gate, in order within each lane, retrying until it responds."""

from datetime import datetime, timedelta

from pydantic import TypeAdapter, ValidationError

from shared.database import Database
from shared.errors import UserError
from shared.jobs import queue
from shared.jobs.backoff import backoff_seconds
from shared.logs import log
from shared.protocol.client import GateClient, GateUnavailable
from shared.protocol.proposals import Draft, Withdrawal, WorkerRequest
from shared.tables.queues import GateRequestRow

_REQUEST: TypeAdapter[Draft | Withdrawal] = TypeAdapter(WorkerRequest)


def relay_requests(db: Database, gate: GateClient, now: datetime) -> bool:
    """Send one batch of due requests. Return True if there were any."""
    rows = queue.lease_due_rows(db, GateRequestRow, now, limit=20)
    for row in rows:
        error = ""
        should_retry = False
        try:
            answer = gate.submit_request(_REQUEST.validate_json(row.request))
            log.info("relayed", key=row.key, outcome=answer.outcome, proposal=answer.proposal)
        except (GateUnavailable, UserError, ValidationError) as failure:
            error = str(failure)[:500]
            should_retry = isinstance(failure, GateUnavailable)
            log.warning("could not relay", key=row.key, error=error)
        with db.write() as session:
            if should_retry:
                queue.postpone_row(
                    session, row, now + timedelta(seconds=backoff_seconds(row.failures, max_seconds=10)), error
                )
            else:
                queue.finish_row(session, row, error=error)
    return bool(rows)
