"""Having a worker run an errand: store the request, and await its result."""

import secrets
import time
from typing import TypeVar

import sqlalchemy as sa
from sqlmodel import col, select

from shared.database import Database
from shared.errors import UserError
from shared.jobs.check_requests import is_worker_alive
from shared.jobs.llm import LLM_JOB_TIMEOUT, LlmJobRequest
from shared.tables.queues import LlmJob
from shared.values import Value, utcnow

V = TypeVar("V", bound=Value)


def run_llm_job(
    db: Database, request: LlmJobRequest, result: type[V], patience: float = LLM_JOB_TIMEOUT, lane: str = ""
) -> V:
    """The result is a worker's word, and is only ever shown."""
    now = utcnow()
    key = secrets.token_hex(8)
    give_up = time.monotonic() + patience
    with db.write() as session:
        session.add(
            LlmJob(key=key, lane=lane or request.user, created_at=now, due_at=now, request=request.model_dump_json())
        )
    try:
        while is_worker_alive(db, utcnow()):
            with db.read() as session:
                row = session.exec(select(LlmJob).where(LlmJob.key == key, col(LlmJob.due_at).is_(None))).first()
            if row and row.result:
                return result.model_validate_json(row.result)
            if row or time.monotonic() > give_up:
                raise UserError((row.error if row else "") or "The model took too long. Try again later.")
            time.sleep(0.1)
        raise UserError("No worker is running, so I cannot ask the model. Tell the operator, then send this again.")
    finally:
        with db.write() as session:
            session.exec(sa.delete(LlmJob).where(col(LlmJob.key) == key))
