"""The worker's process."""

import secrets
from collections import deque
from contextlib import closing
from datetime import timedelta

import sqlalchemy as sa
from sqlmodel import col

from shared import installation
from shared.config import load_config
from shared.database import first_due, insert_new
from shared.gate_client import GateClient
from shared.lookout import Lookout
from shared.running import Life
from shared.settings import Settings
from shared.tables import Errand, Heartbeat, Relay, Watch, open_main_database
from shared.tables.tasks import Task
from shared.tables.troubles import Outage
from shared.values import utcnow
from worker import boards, clock, errands, retention
from worker.brokers import SharedQueue, consuming
from worker.clients.mail.credentials import keep_tokens_alive
from worker.dispatch import Dispatcher, release
from worker.fetching import Fetcher
from worker.hosts import retry_refused
from worker.judging import leases
from worker.judging.sittings import Sittings
from worker.models import Models
from worker.readers import shared_readers
from worker.rechecks import Rechecker
from worker.relay import relay
from worker.sweeps import Sweeper
from worker.tasks import leases as task_leases
from worker.tasks.engine import Engine
from worker.tasks.reading import Reader
from worker.web.guard import Guard

SITTINGS = STEPS = ERRANDS = 4  # at once


def run(settings: Settings, life: Life) -> None:
    db, config = open_main_database(settings.main_database), load_config(settings.config_file)
    gate, models = GateClient(settings.gate_address, settings.token("worker")), Models(db, settings, config)
    name, sent = secrets.token_hex(8), deque[str](maxlen=500)

    def relay_drafts() -> bool:
        return relay(db, gate, utcnow())

    installation.guard(life, db, gate, "worker")
    redis = SharedQueue(settings.redis_url) if settings.redis_url else None
    lookout = Lookout(life, db)
    sittings = Sittings(db, models, lookout.look_now)
    fetcher = Fetcher(db, Guard.from_settings(settings), config, gate)
    sweeper = Sweeper(db, fetcher, lookout.look_now)
    engine = Engine(db, gate, models, Reader(fetcher), config, lookout.look_now)
    with (
        closing(fetcher),
        closing(Rechecker(db, gate, fetcher, shared_readers())) as rechecker,
        consuming(sweeper.sweep, redis, threads=4, patience=3) as sweep,
        consuming(sittings.judge, redis, threads=SITTINGS, patience=3) as judge,
        consuming(engine.step, redis, threads=STEPS, patience=3) as step,
    ):

        def send(ids: list[int], lease: str) -> None:
            sent.append(lease)
            sweep(ids, lease)

        def beat() -> None:
            if db.fault:  # a worker that cannot store its checks must not seem well
                db.probe()
            with db.write() as session:
                session.merge(Heartbeat(worker=name, at=utcnow(), model=models.first))
                if redis and redis.away:
                    insert_new(session, Outage(service="redis", seen_at=utcnow()))
                    session.merge(Outage(service="redis", seen_at=utcnow()))
            leases.renew(db, sittings.held.copy(), utcnow())
            task_leases.extend(db, engine.held.copy(), utcnow() + task_leases.LEASE)

        def dispatch_sittings() -> None:
            leases.dispatch(db, judge, utcnow(), room=SITTINGS - len(sittings.held))

        def dispatch_steps() -> None:
            task_leases.dispatch(db, step, utcnow(), room=STEPS - len(engine.held))

        def run_errands() -> bool:
            return errands.run_next(db, models)

        def keep_mail_tokens_alive() -> None:
            keep_tokens_alive(config, "read")

        clock.start(life, db)
        beat()
        retention.start(life, db, config.retention)
        boards.start(lookout, db, gate, config)
        retry_refused(db, utcnow())
        life.repeat(beat, pause=3)
        life.repeat(rechecker.take_rechecks, pause=0, finish=False)
        life.repeat(sweeper.renew_leases, pause=1)
        if redis:
            life.repeat(redis.check_redis, pause=3, finish=False)
        life.repeat(models.settle_jobs, pause=600, finish=False)
        life.repeat(keep_mail_tokens_alive, pause=86_400, finish=False)
        lookout.repeat(Dispatcher(db, send).dispatch_checks, first_due(Watch.due_at))
        lookout.repeat(relay_drafts, first_due(Relay.due_at))
        lookout.repeat(dispatch_sittings, first_due(Watch.judge_at))
        lookout.repeat(dispatch_steps, first_due(Task.due_at))
        for _ in range(ERRANDS):
            lookout.repeat(run_errands, first_due(Errand.due_at), finish=False)
        lookout.start()
        life.wait()
    release(db, list(sent), utcnow())
    task_leases.extend(db, engine.held.copy(), utcnow())
    with db.write() as session:
        gone = (col(Heartbeat.worker) == name) | (col(Heartbeat.at) < utcnow() - timedelta(days=1))
        session.exec(sa.delete(Heartbeat).where(gone))
