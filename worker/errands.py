"""Running the bot's errands."""

from collections.abc import Callable
from datetime import datetime, timedelta

from pydantic import TypeAdapter

from shared import queues
from shared.contracting import ContractRequest
from shared.database import Database
from shared.errands import LLM_JOB_TIMEOUT, LlmJobRequest, SummaryRequest, TranslationRequest, TrialRequest
from shared.errors import INTERNAL_ERROR_MESSAGE
from shared.logs import log
from shared.tables import LlmJob
from shared.values import Value, utcnow
from worker.judging.summarising import summarise_digest
from worker.judging.translating import translate_sentence
from worker.judging.trials import run_trial
from worker.models import AmbiguousFailure, BadAnswer, BudgetExceeded, LlmClient, ModelUnavailable
from worker.tasks.contracting import draft_contract

RETRY_WINDOW = timedelta(minutes=2)  # somebody is waiting for the answer
MAX_ATTEMPTS = 5

_REQUEST: TypeAdapter[LlmJobRequest] = TypeAdapter(LlmJobRequest)


def run_next_job(db: Database, models: LlmClient, clock: Callable[[], datetime] = utcnow) -> bool:
    for row in queues.lease_due_rows(db, LlmJob, clock(), limit=1, lease=timedelta(seconds=LLM_JOB_TIMEOUT)):
        result, error, wait = None, "", None
        try:
            request = _REQUEST.validate_json(row.request)
            result = _run_job(db, models, request, clock(), _retry_time_left(row, clock())).model_dump_json()
        except (ModelUnavailable, BadAnswer, BudgetExceeded) as hindrance:
            error, wait = f"The model could not help: {str(hindrance).rstrip('.')}.", _retry_delay(hindrance, row)
        except Exception:  # noqa: BLE001 - the one catch-all of an errand
            log.exception("an errand failed", key=row.key)
            error = INTERNAL_ERROR_MESSAGE
        with db.write() as session:
            if wait is not None and wait < _retry_time_left(row, clock()):
                queues.postpone_row(session, row, clock() + timedelta(seconds=wait), error)
            else:
                queues.finish_row(session, row, result=result, error=error)
        return True
    return False


def _retry_time_left(row: LlmJob, now: datetime) -> float:
    """The seconds that are left for another try."""
    return (row.created_at + RETRY_WINDOW - now).total_seconds() if row.failures + 1 < MAX_ATTEMPTS else 0


def _retry_delay(hindrance: ModelUnavailable | BadAnswer | BudgetExceeded, row: LlmJob) -> float | None:
    match hindrance:
        case AmbiguousFailure(input_at_fault=True):
            return None
        case ModelUnavailable():
            return hindrance.wait
        case BadAnswer(final=False) if not row.failures:
            return 0
    return None


def _run_job(db: Database, models: LlmClient, request: LlmJobRequest, now: datetime, patience: float) -> Value:
    match request:
        case TrialRequest():
            return run_trial(db, models, request, now, patience)
        case SummaryRequest():
            return summarise_digest(models, request)
        case ContractRequest():
            return draft_contract(models, request)
        case TranslationRequest():
            return translate_sentence(models, request)
