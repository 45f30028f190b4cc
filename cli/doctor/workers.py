"""Whether a worker runs and keeps up, and whether Chromium starts for the watches that need it."""

import asyncio
from functools import partial

import sqlalchemy as sa
from sqlmodel import col, func, select

from cli.doctor.probes import Probe, ProbeSkipped, missing_error
from cli.doctor.storage import _read_or_skip
from shared import lateness
from shared.checks import HEARTBEAT_TIMEOUT
from shared.config import load_config
from shared.errors import UserError
from shared.settings import Settings
from shared.tables import Heartbeat, Watch
from shared.text import pluralise
from shared.values import utcnow
from worker.failures import SourceError
from worker.web.chromium import launch_chromium


def worker_probes(settings: Settings) -> list[Probe]:
    steps = {"worker": _probe_worker, "backlog": _probe_backlog, "chromium": _probe_chromium}
    return [(name, partial(step, settings)) for name, step in steps.items()]


def _probe_worker(settings: Settings) -> str:
    now = utcnow()
    with _read_or_skip(settings, "main") as session:
        recent = col(Heartbeat.at).between(now - HEARTBEAT_TIMEOUT, now + lateness.MAX_CLOCK_SKEW)
        living = session.exec(select(func.count()).where(recent)).one()
        redis_is_away = lateness.is_redis_down(session, now)
    if not living:
        raise UserError("None is running. Start `watchgate up` or `watchgate worker`.")
    if redis_is_away:
        raise UserError(f"{living} running, but without Redis. Start Redis, or correct their WATCHGATE_REDIS_URL.")
    return f"{living} running"


def _probe_backlog(settings: Settings) -> str:
    now = utcnow()
    with _read_or_skip(settings, "main") as session:
        late = lateness.overdue_work(session, now)
    if late:
        waits = ", ".join(f"{work} by {(now - at).total_seconds() // 60:,.0f} min" for work, at in late.items())
        raise UserError(f"Overdue: {waits}. Read the log; restart the process that is stuck, or add workers.")
    return "no check, judgement, task step, draft or message is overdue"


def _probe_chromium(settings: Settings) -> str:
    async def start() -> str:
        async with launch_chromium(load_config(settings.config_file).browser.sandbox) as browser:
            return browser.version

    needs = sa.cast(Watch.spec, sa.Text).contains('"browser":true'), col(Watch.state) != "ended"
    with _read_or_skip(settings, "main") as session:
        if not (watches := session.exec(select(func.count()).where(*needs)).one()):
            raise ProbeSkipped("no watch needs it")
    try:
        return f"version {asyncio.run(start())} starts, for {pluralise(watches, 'source')}"
    except SourceError as failure:
        raise (missing_error(settings, str(failure)) if failure.permanent else UserError(str(failure))) from None
