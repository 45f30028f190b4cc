"""Whether a worker runs and keeps up, and whether Chromium starts for the watches that need it."""

import asyncio
from functools import partial

import sqlalchemy as sa
from sqlmodel import col, func, select

from cli.doctor.probes import Probe, Skipped, lacking
from cli.doctor.storage import reading
from shared import lateness
from shared.checks import SILENCE
from shared.config import load_config
from shared.errors import Problem
from shared.settings import Settings
from shared.tables import Heartbeat, Watch
from shared.text import count
from shared.values import utcnow
from worker.failures import Unreadable
from worker.web.chromium import chromium


def probes(settings: Settings) -> list[Probe]:
    steps = {"worker": _worker, "backlog": _backlog, "chromium": _chromium}
    return [(name, partial(step, settings)) for name, step in steps.items()]


def _worker(settings: Settings) -> str:
    now = utcnow()
    with reading(settings, "main") as session:
        recent = col(Heartbeat.at).between(now - SILENCE, now + lateness.CLOCK_SKEW)
        living = session.exec(select(func.count()).where(recent)).one()
        redis_is_away = lateness.redis_is_away(session, now)
    if not living:
        raise Problem("None is running. Start `watchgate up` or `watchgate worker`.")
    if redis_is_away:
        raise Problem(f"{living} running, but without Redis. Start Redis, or correct their WATCHGATE_REDIS_URL.")
    return f"{living} running"


def _backlog(settings: Settings) -> str:
    now = utcnow()
    with reading(settings, "main") as session:
        late = lateness.overdue(session, now)
    if late:
        waits = ", ".join(f"{work} by {(now - at).total_seconds() // 60:,.0f} min" for work, at in late.items())
        raise Problem(f"Overdue: {waits}. Read the log; restart the process that is stuck, or add workers.")
    return "no check, judgement, task step, draft or message is overdue"


def _chromium(settings: Settings) -> str:
    async def start() -> str:
        async with chromium(load_config(settings.config_file).browser.sandbox) as browser:
            return browser.version

    needs = sa.cast(Watch.spec, sa.Text).contains('"browser":true'), col(Watch.state) != "ended"
    with reading(settings, "main") as session:
        if not (watches := session.exec(select(func.count()).where(*needs)).one()):
            raise Skipped("no watch needs it")
    try:
        return f"version {asyncio.run(start())} starts, for {count(watches, 'source')}"
    except Unreadable as failure:
        raise (lacking(settings, str(failure)) if failure.hopeless else Problem(str(failure))) from None
