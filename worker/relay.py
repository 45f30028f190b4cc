"""Sends stored drafts to the gate, in order within each lane, until it has answered."""

from datetime import datetime, timedelta

from pydantic import TypeAdapter, ValidationError

from shared import queues
from shared.database import Database
from shared.errors import Problem
from shared.gate_client import GateClient, GateUnavailable
from shared.logs import log
from shared.proposals import Draft, Request, Withdrawal
from shared.tables import Relay

_REQUEST: TypeAdapter[Draft | Withdrawal] = TypeAdapter(Request)


def relay(db: Database, gate: GateClient, now: datetime) -> bool:
    rows = queues.take(db, Relay, now, limit=20)
    for row in rows:
        error, later = "", False
        try:
            answer = gate.request(_REQUEST.validate_json(row.request))
            log.info("relayed", key=row.key, outcome=answer.outcome, proposal=answer.proposal)
        except (GateUnavailable, Problem, ValidationError) as failure:
            error, later = str(failure)[:500], isinstance(failure, GateUnavailable)
            log.warning("could not relay", key=row.key, error=error)
        with db.write() as session:
            if later:
                queues.postpone(session, row, now + timedelta(seconds=queues.backoff(row.failures, most=10)), error)
            else:
                queues.finish(session, row, error=error)
    return bool(rows)
