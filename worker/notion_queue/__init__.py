"""Notion boards as task queues: each waiting row is claimed, run as a task, and updated with the result.

`leases` picks a queue that is due, and `step` advances it by one step. `start` assigns the next row, `tracking` builds
the writes that show progress on it, and `finish` ends the assignment. `reader` reads Notion, and `state` stores the
step's results.
"""

from shared.config import Config
from shared.database import Database
from shared.jobs.poller import Scheduler
from shared.protocol.client import GateClient
from shared.values import utcnow
from worker.notion_queue import leases

_CONCURRENCY = 2  # so that one slow board does not hold up all the others


def start_queue_workers(scheduler: Scheduler, db: Database, gate: GateClient, config: Config) -> None:
    def step_due_queue() -> bool:
        if queue := leases.lease_due_queue(db, utcnow()):
            # Imported here so that Notion's library is loaded only when a queue exists.
            from worker.notion_queue.step import run_queue_step

            run_queue_step(db, gate, config, queue, utcnow())
        return queue is not None

    for _ in range(_CONCURRENCY):
        scheduler.repeat(step_due_queue, leases.NEXT_DUE_QUEUE)
