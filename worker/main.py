"""The worker's process."""

import secrets
from collections import deque
from contextlib import closing
from datetime import timedelta

import sqlalchemy as sa
from sqlmodel import col

from shared.config import load_config
from shared.database import first_due
from shared.gate_client import GateClient
from shared.lookout import Lookout
from shared.running import Life
from shared.settings import Settings
from shared.tables import Errand, Heartbeat, Relay, Watch, open_main_database
from shared.tables.tasks import Task
from shared.values import utcnow
from worker import boards, errands, retention
from worker.brokers import consuming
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

    lookout = Lookout(life, db)
    sittings = Sittings(db, models, lookout.look_now)
    fetcher = Fetcher(db, Guard.from_settings(settings), config, gate)
    engine = Engine(db, gate, models, Reader(fetcher), config, lookout.look_now)
    with (
        closing(fetcher),
        closing(Rechecker(db, gate, fetcher, shared_readers())) as rechecker,
        consuming(Sweeper(db, fetcher, lookout.look_now).sweep, settings.redis_url, threads=4, patience=3) as sweep,
        consuming(sittings.judge, settings.redis_url, threads=SITTINGS, patience=3) as judge,
        consuming(engine.step, settings.redis_url, threads=STEPS, patience=3) as step,
    ):

        def send(ids: list[int], lease: str) -> None:
            sent.append(lease)
            sweep(ids, lease)

        def beat() -> None:
            with db.write() as session:
                session.merge(Heartbeat(worker=name, at=utcnow(), model=models.first))
            leases.renew(db, sittings.held.copy(), utcnow())
            task_leases.extend(db, engine.held.copy(), utcnow() + task_leases.LEASE)

        def dispatch_sittings() -> None:
            leases.dispatch(db, judge, utcnow(), room=SITTINGS - len(sittings.held))

        def dispatch_steps() -> None:
            task_leases.dispatch(db, step, utcnow(), room=STEPS - len(engine.held))

        def run_errands() -> bool:
            return errands.run_next(db, models)

        beat()
        retention.start(life, db, config.retention)
        boards.start(lookout, db, gate, config)
        retry_refused(db, utcnow())
        life.repeat(beat, pause=3)
        life.repeat(rechecker.take_rechecks, pause=0, finish=False)
        life.repeat(models.settle_jobs, pause=600, finish=False)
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
