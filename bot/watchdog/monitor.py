"""Looking for trouble, and making one report when it starts and one when it is over.

Reports are queued in the main database. While that cannot be written they are kept in memory instead.
"""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial

import sqlalchemy as sa
from sqlmodel import Session, col, func, select

from bot.digests.schedules import VERDICTS_TIMEOUT
from bot.watchdog.findings import MAX_SILENCE, Finding, FindingKind
from bot.watchdog.health import StorageError, TimeLimitedDatabase
from shared.database import Database, StorageFault, insert_new
from shared.errors import UserError
from shared.jobs import lateness
from shared.jobs.check_requests import HEARTBEAT_TIMEOUT
from shared.jobs.lateness import OVERDUE_AFTER
from shared.jobs.queue import HELD_FOR_AUDIENCE
from shared.logs import log
from shared.protocol.client import GateClient, GateUnavailable
from shared.protocol.queries import UNDELIVERABLE_REASONS, GateHealth
from shared.tables.digests import DigestMessage, DigestRow
from shared.tables.monitoring import Incident, IncidentReportRow
from shared.tables.queues import Outbox
from shared.tables.watches import Watch

BOT_HEARTBEAT_ROW = "bot"  # not a trouble: the row holds when a bot last looked
MANY_FAILURES = 10
OFFLINE_AFTER = timedelta(minutes=10)
MIN_INCIDENT_DURATION = timedelta(
    seconds=25
)  # a database that restarts, or old work that was only just released, is no trouble
PROBE_INTERVAL = timedelta(minutes=1)
QUERY_TIMEOUT = 15  # seconds; longer than SQLite waits for a lock


@dataclass(frozen=True)
class DatabaseSnapshot:
    """What the main database shows."""

    incidents: dict[str, datetime]
    heartbeat: datetime | None
    oldest_due: dict[FindingKind, datetime | None]
    redis_is_down: bool
    delivery_errors: dict[int, str]


@dataclass
class Assessment:
    """A trouble that is in neither part could not be judged this time."""

    found: dict[str, Finding] = field(default_factory=dict)
    healthy: set[str] = field(default_factory=set)


class Watchdog:
    def __init__(self, db: Database, gate: GateClient, started: datetime) -> None:
        self._db = db
        self._storage = TimeLimitedDatabase(db, QUERY_TIMEOUT)
        self._gate = gate
        # Nobody is held to be silent for longer than this bot has been listening.
        self._last_heard: dict[FindingKind, datetime] = dict.fromkeys(("worker", "gate", "executor"), started)
        self._first_seen: dict[FindingKind, datetime] = {}
        self._catching_up_until = started
        self._last_check: datetime | None = None
        self._last_probe: datetime | None = None
        self._known_incidents: dict[str, datetime] = {}  # the table of troubles, as last read
        self._unstored: dict[str, Finding] = {}  # reported, and not yet in that table

    def check(self, now: datetime) -> list[Finding]:
        """Returns the new findings that could not be queued. The caller delivers those."""
        try:
            pulse = self._gate.health()
        except GateUnavailable:
            pulse = None
        assessment = Assessment()
        self._assess_gate(assessment, pulse, now)
        try:
            survey = self._storage.run(partial(_load_snapshot, now=now))
            self._known_incidents = survey.incidents
            self._probe_if_in_doubt(survey, now)
            self._assess_work(assessment, survey, pulse, now)
            if pulse:
                self._assess_delivery(assessment, survey.delivery_errors | pulse.undeliverable, now)
            assessment.healthy.add("database")
            unstored = list(self._unstored.values())
            self._storage.run(partial(_store_assessment, assessment, unstored, self._last_check, now))
        except StorageError as failure:
            return self._check_without_database(assessment, failure.fault, now)
        finally:
            self._last_check = now
        self._unstored.clear()
        self._first_seen.pop("database", None)
        self._known_incidents = {
            name: at for name, at in self._known_incidents.items() if name not in assessment.healthy
        } | {BOT_HEARTBEAT_ROW: now}
        self._known_incidents |= {name: finding.since for name, finding in assessment.found.items()}
        return []

    def _check_without_database(self, assessment: Assessment, fault: StorageFault, now: datetime) -> list[Finding]:
        # Silent workers and late work are now mere consequences.
        self._last_heard["worker"] = now
        self._catching_up_until = now + OVERDUE_AFTER
        found = {name: finding for name, finding in assessment.found.items() if name in ("gate", "gate database")}
        if self._has_lasted("database", now):
            # Every bot reads the same time here, also after a restart, and so can find the report in Slack.
            since = self._known_incidents.get(BOT_HEARTBEAT_ROW, self._first_seen["database"])
            found["database"] = Finding(kind="database", since=since, error=fault)
        new = {name: finding for name, finding in found.items() if name not in self._known_incidents | self._unstored}
        for name, finding in new.items():
            _log_finding(name, finding)
        self._unstored |= new
        return list(new.values())

    def _probe_if_in_doubt(self, survey: DatabaseSnapshot, now: datetime) -> None:
        """A worker that finds the disk full stops its heartbeat, while this bot's small writes may still work."""
        silent = survey.heartbeat is None or now - survey.heartbeat > HEARTBEAT_TIMEOUT
        if self._db.fault or self._last_probe is None or (silent and abs(now - self._last_probe) > PROBE_INTERVAL):
            self._storage.run(Database.probe_write)
            self._last_probe = now

    def _assess_gate(self, assessment: Assessment, pulse: GateHealth | None, now: datetime) -> None:
        self._assess_silence(assessment, "gate", now if pulse else None, now)
        if pulse is None or pulse.fault:  # the executor cannot be heard without a working gate
            self._last_heard["executor"] = max(self._last_heard["executor"], now - MAX_SILENCE / 2)
        else:
            self._assess_silence(assessment, "executor", pulse.executor_at, now)
        if pulse:
            self._assess(assessment, "gate database", now if pulse.fault else None, now, pulse.fault or "")

    def _assess_work(
        self, assessment: Assessment, survey: DatabaseSnapshot, pulse: GateHealth | None, now: datetime
    ) -> None:
        """A process that is silent is not blamed again for its overdue work."""
        self._assess_silence(assessment, "worker", survey.heartbeat, now)
        if "worker" in assessment.found or now - survey.incidents.get(BOT_HEARTBEAT_ROW, now) > MAX_SILENCE:
            self._catching_up_until = now + OVERDUE_AFTER
        oldest = dict(survey.oldest_due)
        if "worker" in assessment.healthy:
            self._assess(assessment, "redis", now if survey.redis_is_down else None, now)
        else:
            oldest = {work: at for work, at in oldest.items() if work not in (*lateness.WORKER_WORK_KINDS, "drafts")}
        if pulse and not pulse.fault:
            oldest["messages"] = min(filter(None, (oldest["messages"], pulse.undelivered_since)), default=None)
        else:
            oldest = {work: at for work, at in oldest.items() if work not in ("drafts", "messages", "unmade digests")}
        if pulse and "executor" in assessment.healthy:
            oldest["grants"] = pulse.granted_at
        for work, at in oldest.items():
            if at is None or now - at <= OVERDUE_AFTER:
                self._assess(assessment, work, None, now)
            elif now >= self._catching_up_until:
                self._assess(assessment, work, at, now)

    def _assess_silence(
        self, assessment: Assessment, process: FindingKind, sign: datetime | None, now: datetime
    ) -> None:
        if sign and sign > now + lateness.MAX_CLOCK_SKEW:
            sign = None
        self._last_heard[process] = min(max(self._last_heard[process], sign or self._last_heard[process]), now)
        if now - self._last_heard[process] > MAX_SILENCE:
            assessment.found[process] = Finding(kind=process, since=self._last_heard[process])
        elif sign and now - sign <= MAX_SILENCE:
            assessment.healthy.add(process)

    def _assess(
        self, assessment: Assessment, kind: FindingKind, since: datetime | None, now: datetime, error: str = ""
    ) -> None:
        if since is None:
            assessment.healthy.add(kind)
            self._first_seen.pop(kind, None)
        elif self._has_lasted(kind, now):
            assessment.found[kind] = Finding(kind=kind, since=min(since, self._first_seen[kind]), error=error)

    def _has_lasted(self, kind: FindingKind, now: datetime) -> bool:
        self._first_seen[kind] = min(self._first_seen.get(kind, now), now)
        return now - self._first_seen[kind] >= MIN_INCIDENT_DURATION

    def _assess_delivery(self, assessment: Assessment, errors: dict[int, str], now: datetime) -> None:
        """One finding for each owner and channel, however many watches they have there."""
        found: dict[str, Finding] = {}
        for id_, error in sorted(errors.items())[:200]:
            try:
                mandate = self._gate.get_mandate(id_)
            except UserError:
                continue
            except GateUnavailable:
                return
            finding = Finding(kind="undeliverable", since=now, mandate=id_, error=error)
            found.setdefault(f"undeliverable:{mandate.owner}:{mandate.channel}", finding)
        assessment.found |= found
        assessment.healthy |= {
            name for name in self._known_incidents if name.startswith("undeliverable") and name not in found
        }


def _load_snapshot(db: Database, now: datetime) -> DatabaseSnapshot:
    undelivered = select(func.min(DigestMessage.created_at)).where(col(DigestMessage.due_at).is_not(None))
    # A digest's lease is cleared only once it is made. Before it takes one, it may wait for checks and verdicts.
    unmade = select(func.min(DigestRow.next_at)).where(
        col(DigestRow.leased_until).is_not(None), col(DigestRow.next_at) < now - VERDICTS_TIMEOUT - OVERDUE_AFTER
    )
    with db.read() as session:
        oldest: dict[FindingKind, datetime | None] = {
            "digests": session.exec(
                undelivered.where(DigestMessage.failures >= MANY_FAILURES, DigestMessage.error != HELD_FOR_AUDIENCE)
            ).one()
        }
        oldest["unmade digests"] = session.exec(unmade).one()
        oldest.update(lateness.oldest_due(session, now).items())
        return DatabaseSnapshot(
            incidents={row.name: row.since for row in session.exec(select(Incident))},
            heartbeat=lateness.last_heartbeat(session, now),
            oldest_due=oldest,
            redis_is_down=lateness.is_redis_down(session, now),
            delivery_errors=_delivery_errors(session),
        )


def _delivery_errors(session: Session) -> dict[int, str]:
    """Slack's error, for each watch whose messages or digests are stuck."""
    stuck = select(Outbox.mandate, Outbox.error).where(
        col(Outbox.due_at).is_not(None), Outbox.error != HELD_FOR_AUDIENCE
    )
    stuck = stuck.where(col(Outbox.error).in_(UNDELIVERABLE_REASONS) | (col(Outbox.failures) >= MANY_FAILURES))
    # A digest names no watch, so one of each owner in its channel stands for it.
    digests = select(func.min(Watch.id), DigestMessage.error).where(DigestMessage.channel == Watch.channel)
    digests = digests.where(col(DigestMessage.due_at).is_not(None), col(DigestMessage.error).in_(UNDELIVERABLE_REASONS))
    digests = digests.where(Watch.state != "ended").group_by(Watch.channel, Watch.owner, DigestMessage.error)
    return dict(session.exec(stuck.limit(1000)).all()) | dict(session.exec(digests.limit(1000)).all())


def _store_assessment(
    assessment: Assessment, unstored: list[Finding], last_look: datetime | None, now: datetime, db: Database
) -> None:
    with db.write(lock="watchdog") as session:
        insert_new(session, *(Incident(name=finding.kind, since=finding.since) for finding in unstored))
        known = {row.name: row for row in session.exec(select(Incident))}
        if alive := known.pop(BOT_HEARTBEAT_ROW, None):
            since = max(alive.since, last_look or alive.since)  # a look that could not be stored was no absence
            if now - since > OFFLINE_AFTER:
                _queue_report(session, "offline", Finding(kind="offline", since=since, over_at=now), now)
        session.merge(Incident(name=BOT_HEARTBEAT_ROW, since=now))
        for name, finding in assessment.found.items():
            if name not in known:
                session.add(Incident(name=name, since=finding.since))
                _queue_report(session, name, finding, now)
        for name in assessment.healthy & known.keys():
            session.delete(known[name])
            if not name.startswith("undeliverable"):  # the messages that now arrive say so themselves
                over = Finding.model_validate({"kind": name, "since": known[name].since, "over_at": now})
                _queue_report(session, name, over, now)
        session.exec(sa.delete(IncidentReportRow).where(col(IncidentReportRow.due_at).is_(None)))


def _queue_report(session: Session, name: str, finding: Finding, now: datetime) -> None:
    _log_finding(name, finding)
    key = f"{name}:{now.isoformat()}"
    content = finding.model_dump_json()
    insert_new(session, IncidentReportRow(key=key, lane=name, created_at=now, due_at=now, content=content))


def _log_finding(name: str, finding: Finding) -> None:
    event = "trouble is over" if finding.over_at else "trouble"
    log.warning(event, trouble=name, since=finding.since.isoformat(), error=finding.error or None)
