"""Running the bot's errands."""

from collections.abc import Callable
from datetime import datetime, timedelta

from pydantic import TypeAdapter

from shared import queues
from shared.contracting import Contracting
from shared.database import Database
from shared.errands import PATIENCE, Request, Summarising, Translation, Trial
from shared.errors import FAULT
from shared.logs import log
from shared.tables import Errand
from shared.values import Value, utcnow
from worker.judging.summarising import summarise
from worker.judging.translating import translate
from worker.judging.trials import try_out
from worker.models import BadAnswer, Inconclusive, Models, Spent, Unavailable
from worker.tasks.contracting import draft_contract

RETRY_WITHIN = timedelta(minutes=2)  # somebody is waiting for the answer
MOST_TRIES = 5

_REQUEST: TypeAdapter[Request] = TypeAdapter(Request)


def run_next(db: Database, models: Models, clock: Callable[[], datetime] = utcnow) -> bool:
    for row in queues.take(db, Errand, clock(), limit=1, lease=timedelta(seconds=PATIENCE)):
        result, error, wait = None, "", None
        try:
            request = _REQUEST.validate_json(row.request)
            result = _run(db, models, request, clock(), _patience(row, clock())).model_dump_json()
        except (Unavailable, BadAnswer, Spent) as hindrance:
            error, wait = f"The model could not help: {str(hindrance).rstrip('.')}.", _retry_in(hindrance, row)
        except Exception:  # noqa: BLE001 - the one catch-all of an errand
            log.exception("an errand failed", key=row.key)
            error = FAULT
        with db.write() as session:
            if wait is not None and wait < _patience(row, clock()):
                queues.postpone(session, row, clock() + timedelta(seconds=wait), error)
            else:
                queues.finish(session, row, result=result, error=error)
        return True
    return False


def _patience(row: Errand, now: datetime) -> float:
    """The seconds that are left for another try."""
    return (row.created_at + RETRY_WITHIN - now).total_seconds() if row.failures + 1 < MOST_TRIES else 0


def _retry_in(hindrance: Unavailable | BadAnswer | Spent, row: Errand) -> float | None:
    match hindrance:
        case Inconclusive(input_at_fault=True):
            return None
        case Unavailable():
            return hindrance.wait
        case BadAnswer(final=False) if not row.failures:
            return 0
    return None


def _run(db: Database, models: Models, request: Request, now: datetime, patience: float) -> Value:
    match request:
        case Trial():
            return try_out(db, models, request, now, patience)
        case Summarising():
            return summarise(models, request)
        case Contracting():
            return draft_contract(models, request)
        case Translation():
            return translate(models, request)
