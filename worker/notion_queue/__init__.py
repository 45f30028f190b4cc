"""Notion boards as queues: each card that waits is claimed, run as a task, and given its result."""

from shared.config import Config
from shared.database import Database
from shared.jobs.poller import Scheduler
from shared.protocol.client import GateClient
from shared.values import utcnow
from worker.notion_queue import leases

_CONCURRENCY = 2  # so that one slow board does not hold up all the others


def start_queue_workers(lookout: Scheduler, db: Database, gate: GateClient, config: Config) -> None:
    def tend_boards() -> bool:
        if queue := leases.lease_due_queue(db, utcnow()):
            from worker.notion_queue.step import run_queue_step  # Notion's library is loaded only where it is used

            run_queue_step(db, gate, config, queue, utcnow())
        return queue is not None

    for _ in range(_CONCURRENCY):
        lookout.repeat(tend_boards, leases.NEXT_DUE_QUEUE)
