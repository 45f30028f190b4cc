"""Builds the digests that are due. A period is closed in the same transaction that stores its digest's pages."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from functools import partial

import sqlalchemy as sa
from sqlmodel import col, or_, select

from bot.delivery.audiences import AudienceGuard
from bot.digests import coverage, schedules
from bot.digests.delivery import DigestOutbox
from bot.digests.report import (
    MAX_COMMIT_DELAY,
    DigestReport,
    build_report,
    fetch_period_record,
    filter_record,
    summarise_report,
)
from bot.digests.views import render_digest
from bot.slack.workspace import SlackUnavailable
from shared.database import Database
from shared.logs import log
from shared.protocol.client import GateClient, GateUnavailable
from shared.tables.digests import DigestMessage, DigestRow
from shared.values import utcnow

SUMMARY_TIMEOUT = 45  # seconds for the model, shared by all digests that are due together
LEASE_DURATION = timedelta(minutes=2)
RETRY_DELAY = timedelta(seconds=10)
_OWNER_HAS_LEFT = "user_disabled"  # this error holds one watch's page, but the channel still accepts messages


class DigestBuilder:
    def __init__(
        self,
        db: Database,
        gate: GateClient,
        outbox: DigestOutbox,
        slack_url: str,
        clock: Callable[[], datetime] = utcnow,
        audiences: AudienceGuard | None = None,
    ) -> None:
        self._audiences = audiences
        self._db = db
        self._gate = gate
        self._outbox = outbox
        self._slack_url = slack_url
        self._clock = clock

    def record_uptime(self) -> None:
        coverage.record_uptime(self._db, self._clock())

    def build_due(self) -> None:
        now = self._clock()
        if not self._db.has_rows(ANY_DIGEST_DUE, now=now):
            return
        # While a channel accepts no messages, its period stays open, so that digests do not pile up.
        stuck = select(DigestMessage.channel).where(DigestMessage.failures > 0, DigestMessage.error != _OWNER_HAS_LEFT)
        due = select(DigestRow).where(_is_due(now), col(DigestRow.channel).not_in(stuck))
        with self._db.read() as session:
            digests = session.exec(due).all()
            channels = [
                digest.channel for digest in digests if not schedules.is_waiting_for_results(session, digest, now)
            ]
        with ThreadPoolExecutor(4, "digest") as pool:
            list(pool.map(partial(self._try_build, deadline=time.monotonic() + SUMMARY_TIMEOUT), channels))

    def _try_build(self, channel: str, deadline: float) -> None:
        try:
            if digest := self._lease(channel, self._clock()):
                self._build(digest, deadline)
        except (GateUnavailable, SlackUnavailable) as error:
            log.warning("the digest has to wait", channel=channel, error=str(error))
            with self._db.write() as session:
                update = sa.update(DigestRow).where(col(DigestRow.channel) == channel)
                session.exec(update.values(leased_until=self._clock() + RETRY_DELAY))
        except Exception:  # noqa: BLE001 - the lease runs out, and the period is still open
            log.exception("could not make a digest", channel=channel)

    def _lease(self, channel: str, now: datetime) -> DigestRow | None:
        with self._db.write() as session:
            digest = session.exec(
                select(DigestRow).where(DigestRow.channel == channel, _is_due(now)).with_for_update()
            ).first()
            if digest is None or not schedules.prepare_digest(session, digest, now):
                return None
            digest.leased_until = now + LEASE_DURATION
            return digest

    def _build(self, leased: DigestRow, deadline: float) -> None:
        self.record_uptime()
        now = self._clock()
        channel = leased.channel
        history = fetch_period_record(self._gate, leased, now)
        mandates = [span.mandate for span in history.stays]
        private = self._audiences.filter_private(mandates) if self._audiences else []
        # A watch that the channel may not see yet gets a separate digest, which is held without delaying the rest.
        held: list[int] = []
        if self._audiences:
            held = sorted({mandate.id for mandate in self._audiences.filter_not_allowed(private, channel)})
        allowed = {mandate.id for mandate in mandates} - set(held)
        report = build_report(self._db, self._gate, filter_record(history, allowed), leased, now)
        report.withheld = held
        separate = {id_: build_report(self._db, self._gate, filter_record(history, {id_}), leased, now) for id_ in held}
        key = f"{now.timestamp()}:{report.is_interim}"
        parts = {f"{key}:{id_}": part for id_, part in separate.items() if part.has_news and _should_post(part, leased)}
        if _should_post(report, leased):
            report.summary = summarise_report(self._db, report, channel, deadline - time.monotonic())
            parts = {key: report} | parts
        messages = {key: render_digest(part, self._slack_url) for key, part in parts.items()}
        with self._db.write() as session:
            digest = session.get_one(DigestRow, channel, with_for_update=True)
            if digest.leased_until != leased.leased_until:
                return
            digest.leased_until = digest.checks_asked_at = None
            if (digest.next_at, digest.timetable) != (leased.next_at, leased.timetable):
                return  # the schedule was changed meanwhile, so the period stays open
            for key, part in parts.items():
                private_mandates = [mandate for mandate in private if mandate.id in part.mandates]
                self._outbox.put(session, channel, key, messages[key], now, private_mandates)
            if digest.asked_at == leased.asked_at:
                digest.asked_at = None
            if not report.is_interim:
                _close_period(digest, report, [id_ for part in (report, *separate.values()) for id_ in part.counted])
        log.info(
            "made a digest", channel=channel, entries=len(report.entries), messages=sum(map(len, messages.values()))
        )


def _should_post(report: DigestReport, digest: DigestRow) -> bool:
    """Whether to post the report. A digest that was turned off is posted once more only if changes were kept for it."""
    return not report.is_empty and bool(digest.timetable or digest.asked_at or report.outcome_counts["kept"])


def _is_due(now: datetime | sa.BindParameter[datetime]) -> sa.ColumnElement[bool]:
    free = or_(col(DigestRow.leased_until).is_(None), col(DigestRow.leased_until) <= now)
    return free & or_(col(DigestRow.next_at) <= now, col(DigestRow.asked_at).is_not(None))


ANY_DIGEST_DUE = select(DigestRow.channel).where(_is_due(sa.bindparam("now"))).limit(1)


def _close_period(digest: DigestRow, report: DigestReport, counted: list[int]) -> None:
    digest.next_at = schedules.next_digest_at(digest.timetable, report.until) if digest.timetable else None
    digest.closed = max(digest.closed or report.since, report.until - MAX_COMMIT_DELAY)
    digest.since = report.until
    digest.counted = counted
