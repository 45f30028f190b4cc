"""Making the digests that are due. A period is closed in the transaction that stores its digest's pages."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from functools import partial

import sqlalchemy as sa
from sqlmodel import col, or_, select

from bot.audiences import Audiences
from bot.digests import readiness, timetables, uptime
from bot.digests.drawing.digests import draw_digest
from bot.digests.gathering import LATE, Report, gather, part_of, record_of
from bot.digests.pages import Pages
from bot.digests.summaries import summarise
from bot.workspace import SlackUnavailable
from shared.database import Database
from shared.gate_client import GateClient, GateUnavailable
from shared.logs import log
from shared.tables.digests import Digest, DigestPage
from shared.values import utcnow

PATIENCE = 45  # seconds for the model, shared by all digests that are due together
LEASE, RETRY = timedelta(minutes=2), timedelta(seconds=10)
_OWNER_HAS_LEFT = "user_disabled"  # the page of one watch is held, but its channel takes messages


class Digester:
    def __init__(
        self,
        db: Database,
        gate: GateClient,
        pages: Pages,
        slack_url: str,
        clock: Callable[[], datetime] = utcnow,
        audiences: Audiences | None = None,
    ) -> None:
        self._audiences = audiences
        self._db, self._gate, self._pages, self._slack_url, self._clock = db, gate, pages, slack_url, clock

    def note_uptime(self) -> None:
        uptime.note(self._db, self._clock())

    def provide_missing(self) -> None:
        timetables.provide_missing(self._db, self._gate, self._clock())

    def make_due(self) -> None:
        now = self._clock()
        if not self._db.finds(ANY_DUE, now=now):
            return
        # While a channel takes no messages its period runs on, so that digests do not pile up.
        stuck = select(DigestPage.channel).where(DigestPage.failures > 0, DigestPage.error != _OWNER_HAS_LEFT)
        due = select(Digest).where(_due(now), col(Digest.channel).not_in(stuck))
        with self._db.read() as session:
            digests = session.exec(due).all()
            channels = [digest.channel for digest in digests if not readiness.is_waiting(session, digest, now)]
        with ThreadPoolExecutor(4, "digest") as pool:
            list(pool.map(partial(self._try, give_up=time.monotonic() + PATIENCE), channels))

    def _try(self, channel: str, give_up: float) -> None:
        try:
            if digest := self._lease(channel, self._clock()):
                self._make(digest, give_up)
        except (GateUnavailable, SlackUnavailable) as error:
            log.warning("the digest has to wait", channel=channel, error=str(error))
            with self._db.write() as session:
                later = sa.update(Digest).where(col(Digest.channel) == channel)
                session.exec(later.values(leased_until=self._clock() + RETRY))
        except Exception:  # noqa: BLE001 - the lease runs out, and the period is still open
            log.exception("could not make a digest", channel=channel)

    def _lease(self, channel: str, now: datetime) -> Digest | None:
        with self._db.write() as session:
            digest = session.exec(select(Digest).where(Digest.channel == channel, _due(now)).with_for_update()).first()
            if digest is None or not readiness.prepare(session, digest, now):
                return None
            digest.leased_until = now + LEASE
            return digest

    def _make(self, leased: Digest, give_up: float) -> None:
        self.note_uptime()
        now, channel = self._clock(), leased.channel
        record = record_of(self._gate, leased, now)
        mandates = [stay.mandate for stay in record.stays]
        private = self._audiences.private(mandates) if self._audiences else []
        # A watch that the channel may not see yet gets a digest of its own, which is held and holds up no other.
        held = (
            sorted({mandate.id for mandate in self._audiences.not_allowed(private, channel)}) if self._audiences else []
        )
        report = gather(
            self._db, self._gate, part_of(record, {mandate.id for mandate in mandates} - set(held)), leased, now
        )
        report.withheld = held
        separate = {id_: gather(self._db, self._gate, part_of(record, {id_}), leased, now) for id_ in held}
        key = f"{now.timestamp()}:{report.running}"
        parts = {f"{key}:{id_}": part for id_, part in separate.items() if part.has_news and _is_wanted(part, leased)}
        if _is_wanted(report, leased):
            report.summary = summarise(self._db, report, channel, give_up - time.monotonic())
            parts = {key: report} | parts
        messages = {key: draw_digest(part, self._slack_url) for key, part in parts.items()}
        with self._db.write() as session:
            digest = session.get_one(Digest, channel, with_for_update=True)
            if digest.leased_until != leased.leased_until:
                return
            digest.leased_until = digest.checks_asked_at = None
            if (digest.next_at, digest.timetable) != (leased.next_at, leased.timetable):
                return  # it was set anew meanwhile, and its period runs on
            for key, part in parts.items():
                about = [mandate for mandate in private if mandate.id in part.mandates]
                self._pages.put(session, channel, key, messages[key], now, about)
            digest.asked_at = None if digest.asked_at == leased.asked_at else digest.asked_at
            if not report.running:
                _close(digest, report, [id_ for part in (report, *separate.values()) for id_ in part.counted])
        log.info(
            "made a digest", channel=channel, entries=len(report.entries), messages=sum(map(len, messages.values()))
        )


def _is_wanted(report: Report, digest: Digest) -> bool:
    """A digest that was turned off comes once more only for the changes that were kept for it."""
    return not report.empty and bool(digest.timetable or digest.asked_at or report.fates["kept"])


def _due(now: datetime | sa.BindParameter[datetime]) -> sa.ColumnElement[bool]:
    free = or_(col(Digest.leased_until).is_(None), col(Digest.leased_until) <= now)
    return free & or_(col(Digest.next_at) <= now, col(Digest.asked_at).is_not(None))


ANY_DUE = select(Digest.channel).where(_due(sa.bindparam("now"))).limit(1)


def _close(digest: Digest, report: Report, counted: list[int]) -> None:
    digest.next_at = timetables.next_time(digest.timetable, report.until) if digest.timetable else None
    digest.closed = max(digest.closed or report.since, report.until - LATE)
    digest.since, digest.counted = report.until, counted
