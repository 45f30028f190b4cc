"""Run an LLM job on a worker. The bot holds no model keys."""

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
    db: Database, request: LlmJobRequest, result_type: type[V], timeout: float = LLM_JOB_TIMEOUT, lane: str = ""
) -> V:
    """Queue the request and wait for its result. Raise UserError if it fails, times out or finds no worker.

    The result comes from a worker and is untrusted, so it must only be displayed.
    """
    now = utcnow()
    key = secrets.token_hex(8)
    deadline = time.monotonic() + timeout
    with db.write() as session:
        session.add(
            LlmJob(key=key, lane=lane or request.user, created_at=now, due_at=now, request=request.model_dump_json())
        )
    try:
        while is_worker_alive(db, utcnow()):
            with db.read() as session:
                row = session.exec(select(LlmJob).where(LlmJob.key == key, col(LlmJob.due_at).is_(None))).first()
            if row and row.result:
                return result_type.model_validate_json(row.result)
            if row or time.monotonic() > deadline:
                raise UserError((row.error if row else "") or "The model took too long. Try again later.")
            time.sleep(0.1)
        raise UserError("No worker is running, so I cannot ask the model. Tell the operator, then send this again.")
    finally:
        with db.write() as session:
            session.exec(sa.delete(LlmJob).where(col(LlmJob.key) == key))
