"""The worker's process."""

import secrets
from collections import deque
from contextlib import closing
from datetime import timedelta
from functools import partial

import sqlalchemy as sa
from sqlmodel import col

from shared import registry
from shared.config import load_config
from shared.database import first_due_query, insert_new
from shared.jobs import pairing_check
from shared.jobs.lifecycle import Lifecycle
from shared.jobs.poller import Scheduler
from shared.protocol.client import GateClient
from shared.settings import Settings
from shared.tables import open_main_database
from shared.tables.monitoring import Outage
from shared.tables.queues import GateRequestRow, Heartbeat, LlmJob
from shared.tables.tasks import Task
from shared.tables.watches import Watch
from shared.values import utcnow
from worker import llm_jobs, maintenance, notion_queue
from worker.brokers import RedisQueue, run_actor
from worker.checks.batch import CheckWorker
from worker.checks.dispatch import Dispatcher, release_check_leases
from worker.checks.fetch import Fetcher
from worker.checks.parser_pool import shared_parser_pool
from worker.checks.recheck import Rechecker
from worker.checks.throttle import retry_refused_connections
from worker.judging.runner import JudgeWorker
from worker.llm.client import LlmClient
from worker.relay import relay_requests
from worker.tasks.engine import TaskEngine
from worker.tasks.freshness import recheck_task_proposal
from worker.tasks.reader import TaskReader
from worker.web.guard import AddressGuard

MAX_JUDGING_RUNS = MAX_TASK_STEPS = MAX_LLM_JOBS = 4  # at once


def run(settings: Settings, life: Lifecycle) -> None:
    db = open_main_database(settings.main_database)
    config = load_config(settings.config_file)
    gate = GateClient(settings.gate_address, settings.token("worker"))
    models = LlmClient(db, settings, config)
    name = secrets.token_hex(8)
    sent = deque[str](maxlen=500)

    def relay_drafts() -> bool:
        return relay_requests(db, gate, utcnow())

    pairing_check.start_pairing_checks(life, db, gate, "worker")
    redis = RedisQueue(settings.redis_url) if settings.redis_url else None
    lookout = Scheduler(life, db)
    judge_worker = JudgeWorker(db, models, lookout.poll_now)
    fetcher = Fetcher(db, AddressGuard.from_settings(settings), config, gate)
    sweeper = CheckWorker(db, fetcher, lookout.poll_now)
    task_reader = TaskReader(fetcher)
    recheck_task = partial(recheck_task_proposal, db, task_reader)
    engine = TaskEngine(db, gate, models, task_reader, config, lookout.poll_now)
    with (
        closing(fetcher),
        closing(Rechecker(db, gate, fetcher, shared_parser_pool(), recheck_task)) as rechecker,
        run_actor("sweep", sweeper.check_batch, redis, threads=4, shutdown_timeout=3) as sweep,
        run_actor("judge", judge_worker.judge, redis, threads=MAX_JUDGING_RUNS, shutdown_timeout=3) as judge,
        run_actor("step", engine.run_step, redis, threads=MAX_TASK_STEPS, shutdown_timeout=3) as step,
    ):

        def send(ids: list[int], lease: str) -> None:
            sent.append(lease)
            sweep(ids, lease)

        def beat() -> None:
            if db.fault:  # a worker that cannot store its checks must not seem well
                db.probe_write()
            with db.write() as session:
                session.merge(Heartbeat(worker=name, at=utcnow(), model=models.primary_model))
                if redis and redis.is_down:
                    insert_new(session, Outage(service="redis", seen_at=utcnow()))
                    session.merge(Outage(service="redis", seen_at=utcnow()))
            judge_worker.lease.renew(utcnow())
            engine.lease.renew(utcnow())

        def dispatch_judging() -> None:
            judge_worker.lease.dispatch(judge, utcnow(), limit=MAX_JUDGING_RUNS)

        def dispatch_steps() -> None:
            engine.lease.dispatch(step, utcnow(), limit=MAX_TASK_STEPS)

        def run_errands() -> bool:
            return llm_jobs.run_next_job(db, models)

        def renew_tokens() -> None:
            registry.renew_tokens(config.connections, "read")

        maintenance.start_clock_repair(life, db)
        beat()
        maintenance.start_pruning(life, db, config.retention)
        notion_queue.start_queue_workers(lookout, db, gate, config)
        retry_refused_connections(db, utcnow())
        life.repeat(beat, pause=3)
        life.repeat(rechecker.take_rechecks, pause=0, wait_on_stop=False)
        life.repeat(sweeper.renew_leases, pause=1)
        if redis:
            life.repeat(redis.check_redis, pause=3, wait_on_stop=False)
        life.repeat(models.settle_jobs, pause=600, wait_on_stop=False)
        life.repeat(renew_tokens, pause=86_400, wait_on_stop=False)
        lookout.repeat(Dispatcher(db, send).dispatch_checks, first_due_query(Watch.due_at))
        lookout.repeat(relay_drafts, first_due_query(GateRequestRow.due_at))
        lookout.repeat(dispatch_judging, first_due_query(Watch.judge_at))
        lookout.repeat(dispatch_steps, first_due_query(Task.due_at))
        for _ in range(MAX_LLM_JOBS):
            lookout.repeat(run_errands, first_due_query(LlmJob.due_at), wait_on_stop=False)
        lookout.start()
        life.run_until_stopped()
    release_check_leases(db, list(sent), utcnow())
    judge_worker.lease.release(utcnow())
    engine.lease.release(utcnow())
    with db.write() as session:
        gone = (col(Heartbeat.worker) == name) | (col(Heartbeat.at) < utcnow() - timedelta(days=1))
        session.exec(sa.delete(Heartbeat).where(gone))
