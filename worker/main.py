"""The worker process's entry point: builds its parts, and runs their loops until it is stopped."""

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
from shared.jobs.sign_in_attempts import forget_removed_sign_ins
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

# How many of each run concurrently.
MAX_JUDGING_RUNS = 4
MAX_TASK_STEPS = 4
MAX_LLM_JOBS = 4


def run(settings: Settings, lifecycle: Lifecycle) -> None:
    db = open_main_database(settings.main_database)
    config = load_config(settings.config_file)
    gate = GateClient(settings.gate_address, settings.token("worker"))
    llm = LlmClient(db, settings, config)
    name = secrets.token_hex(8)
    sent_leases = deque[str](maxlen=500)

    def relay_drafts() -> bool:
        return relay_requests(db, gate, utcnow())

    pairing_check.start_pairing_checks(lifecycle, db, gate, "worker")
    redis = RedisQueue(settings.redis_url) if settings.redis_url else None
    scheduler = Scheduler(lifecycle, db)
    judge_worker = JudgeWorker(db, llm, scheduler.poll_now)
    fetcher = Fetcher(db, AddressGuard.from_settings(settings), config, gate, settings.contact)
    check_worker = CheckWorker(db, fetcher, scheduler.poll_now)
    task_reader = TaskReader(fetcher)
    recheck_task = partial(recheck_task_proposal, db, task_reader)
    engine = TaskEngine(db, gate, llm, task_reader, config, scheduler.poll_now)
    with (
        closing(fetcher),
        closing(Rechecker(db, gate, fetcher, shared_parser_pool(), recheck_task)) as rechecker,
        run_actor("sweep", check_worker.check_batch, redis, threads=4, shutdown_timeout=3) as send_batch,
        run_actor("judge", judge_worker.judge, redis, threads=MAX_JUDGING_RUNS, shutdown_timeout=3) as send_judging,
        run_actor("step", engine.run_step, redis, threads=MAX_TASK_STEPS, shutdown_timeout=3) as send_step,
    ):

        def send(ids: list[int], lease: str) -> None:
            sent_leases.append(lease)
            send_batch(ids, lease)

        def send_heartbeat() -> None:
            if db.fault:  # a worker that cannot store its checks must not look healthy
                db.probe_write()
            with db.write() as session:
                session.merge(Heartbeat(worker=name, at=utcnow(), model=llm.primary_model))
                if redis and redis.is_down:
                    insert_new(session, Outage(service="redis", seen_at=utcnow()))
                    session.merge(Outage(service="redis", seen_at=utcnow()))
            judge_worker.lease.renew(utcnow())
            engine.lease.renew(utcnow())

        def dispatch_judging() -> None:
            judge_worker.lease.dispatch(send_judging, utcnow(), limit=MAX_JUDGING_RUNS)

        def dispatch_steps() -> None:
            engine.lease.dispatch(send_step, utcnow(), limit=MAX_TASK_STEPS)

        def run_llm_jobs() -> bool:
            return llm_jobs.run_next_job(db, llm)

        def renew_tokens() -> None:
            registry.renew_tokens(config.connections, "read")

        maintenance.start_clock_repair(lifecycle, db)
        send_heartbeat()
        maintenance.start_pruning(lifecycle, db, config.retention)
        notion_queue.start_queue_workers(scheduler, db, gate, config)
        forget_removed_sign_ins(db, config.connections)
        retry_refused_connections(db, utcnow())
        lifecycle.repeat(send_heartbeat, pause=3)
        lifecycle.repeat(rechecker.take_rechecks, pause=0, wait_on_stop=False)
        lifecycle.repeat(check_worker.renew_leases, pause=1)
        if redis:
            lifecycle.repeat(redis.check_redis, pause=3, wait_on_stop=False)
        lifecycle.repeat(llm.settle_jobs, pause=600, wait_on_stop=False)
        lifecycle.repeat(renew_tokens, pause=86_400, wait_on_stop=False)
        scheduler.repeat(Dispatcher(db, send).dispatch_checks, first_due_query(Watch.due_at))
        scheduler.repeat(relay_drafts, first_due_query(GateRequestRow.due_at))
        scheduler.repeat(dispatch_judging, first_due_query(Watch.judge_at))
        scheduler.repeat(dispatch_steps, first_due_query(Task.due_at))
        for _ in range(MAX_LLM_JOBS):
            scheduler.repeat(run_llm_jobs, first_due_query(LlmJob.due_at), wait_on_stop=False)
        scheduler.start()
        lifecycle.run_until_stopped()
    release_check_leases(db, list(sent_leases), utcnow())
    judge_worker.lease.release(utcnow())
    engine.lease.release(utcnow())
    with db.write() as session:
        obsolete = (col(Heartbeat.worker) == name) | (col(Heartbeat.at) < utcnow() - timedelta(days=1))
        session.exec(sa.delete(Heartbeat).where(obsolete))
