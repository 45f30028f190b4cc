"""Detects incidents, and creates one report when each starts and one when it ends.

Reports are queued in the main database, or kept in memory while it cannot be written.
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

BOT_HEARTBEAT_ROW = "bot"  # not an incident: this row records when a bot last ran the watchdog
MANY_FAILURES = 10
OFFLINE_AFTER = timedelta(minutes=10)
# Anything shorter is not an incident: a database may be restarting, or old work may have only just been released.
MIN_INCIDENT_DURATION = timedelta(seconds=25)
PROBE_INTERVAL = timedelta(minutes=1)
QUERY_TIMEOUT = 15  # seconds; longer than SQLite waits for a lock


@dataclass(frozen=True)
class DatabaseSnapshot:
    """The state that the watchdog reads from the main database."""

    incidents: dict[str, datetime]
    heartbeat: datetime | None
    oldest_due: dict[FindingKind, datetime | None]
    redis_is_down: bool
    delivery_errors: dict[int, str]


@dataclass
class Assessment:
    """The result of one watchdog check. A name that is in neither field could not be assessed this time."""

    found: dict[str, Finding] = field(default_factory=dict)
    healthy: set[str] = field(default_factory=set)


class Watchdog:
    def __init__(self, db: Database, gate: GateClient, started: datetime) -> None:
        self._db = db
        self._storage = TimeLimitedDatabase(db, QUERY_TIMEOUT)
        self._gate = gate
        # No process counts as silent for longer than this bot has been running.
        self._last_heard: dict[FindingKind, datetime] = dict.fromkeys(("worker", "gate", "executor"), started)
        self._first_seen: dict[FindingKind, datetime] = {}
        self._catching_up_until = started
        self._last_check: datetime | None = None
        self._last_probe: datetime | None = None
        self._known_incidents: dict[str, datetime] = {}  # the incident table, as last read
        self._unstored: dict[str, Finding] = {}  # reported, but not yet in that table

    def check(self, now: datetime) -> list[Finding]:
        """Run one check. Return the new findings that could not be queued, which the caller must deliver."""
        try:
            gate_health = self._gate.health()
        except GateUnavailable:
            gate_health = None
        assessment = Assessment()
        self._assess_gate(assessment, gate_health, now)
        try:
            snapshot = self._storage.run(partial(_load_snapshot, now=now))
            self._known_incidents = snapshot.incidents
            self._probe_if_in_doubt(snapshot, now)
            self._assess_work(assessment, snapshot, gate_health, now)
            if gate_health:
                self._assess_delivery(assessment, snapshot.delivery_errors | gate_health.undeliverable, now)
            assessment.healthy.add("database")
            unstored = list(self._unstored.values())
            self._storage.run(partial(_store_assessment, assessment, unstored, self._last_check, now))
        except StorageError as error:
            return self._check_without_database(assessment, error.fault, now)
        finally:
            self._last_check = now
        self._unstored.clear()
        self._first_seen.pop("database", None)
        still_open = {name: at for name, at in self._known_incidents.items() if name not in assessment.healthy}
        found = {name: finding.since for name, finding in assessment.found.items()}
        self._known_incidents = still_open | {BOT_HEARTBEAT_ROW: now} | found
        return []

    def _check_without_database(self, assessment: Assessment, fault: StorageFault, now: datetime) -> list[Finding]:
        # Silent workers and late work are only consequences of the database failure, so they are not reported.
        self._last_heard["worker"] = now
        self._catching_up_until = now + OVERDUE_AFTER
        found = {name: finding for name, finding in assessment.found.items() if name in ("gate", "gate database")}
        if self._has_lasted("database", now):
            # Every bot uses the same time here, even after a restart, so each can find an earlier report in Slack.
            since = self._known_incidents.get(BOT_HEARTBEAT_ROW, self._first_seen["database"])
            found["database"] = Finding(kind="database", since=since, error=fault)
        new = {name: finding for name, finding in found.items() if name not in self._known_incidents | self._unstored}
        for name, finding in new.items():
            _log_finding(name, finding)
        self._unstored |= new
        return list(new.values())

    def _probe_if_in_doubt(self, snapshot: DatabaseSnapshot, now: datetime) -> None:
        """Test whether the database can be written, at start-up, after a fault, or while the workers are silent.

        A worker that finds the disk full stops its heartbeat, while this bot's small writes may still succeed.
        """
        silent = snapshot.heartbeat is None or now - snapshot.heartbeat > HEARTBEAT_TIMEOUT
        if self._db.fault or self._last_probe is None or (silent and abs(now - self._last_probe) > PROBE_INTERVAL):
            self._storage.run(Database.probe_write)
            self._last_probe = now

    def _assess_gate(self, assessment: Assessment, gate_health: GateHealth | None, now: datetime) -> None:
        self._assess_silence(assessment, "gate", now if gate_health else None, now)
        # The executor is heard only through a working gate.
        if gate_health is None or gate_health.fault:
            self._last_heard["executor"] = max(self._last_heard["executor"], now - MAX_SILENCE / 2)
        else:
            self._assess_silence(assessment, "executor", gate_health.executor_at, now)
        if gate_health:
            self._assess(assessment, "gate database", now if gate_health.fault else None, now, gate_health.fault or "")

    def _assess_work(
        self, assessment: Assessment, snapshot: DatabaseSnapshot, gate_health: GateHealth | None, now: datetime
    ) -> None:
        """Look for overdue work. Work is skipped if the process that does it is already silent or failing."""
        self._assess_silence(assessment, "worker", snapshot.heartbeat, now)
        if "worker" in assessment.found or now - snapshot.incidents.get(BOT_HEARTBEAT_ROW, now) > MAX_SILENCE:
            self._catching_up_until = now + OVERDUE_AFTER
        oldest = dict(snapshot.oldest_due)
        if "worker" in assessment.healthy:
            self._assess(assessment, "redis", now if snapshot.redis_is_down else None, now)
        else:
            oldest = {work: at for work, at in oldest.items() if work not in (*lateness.WORKER_WORK_KINDS, "drafts")}
        if gate_health and not gate_health.fault:
            oldest["messages"] = min(filter(None, (oldest["messages"], gate_health.undelivered_since)), default=None)
        else:
            oldest = {work: at for work, at in oldest.items() if work not in ("drafts", "messages", "unmade digests")}
        if gate_health and "executor" in assessment.healthy:
            oldest["grants"] = gate_health.granted_at
        for work, at in oldest.items():
            if at is None or now - at <= OVERDUE_AFTER:
                self._assess(assessment, work, None, now)
            elif now >= self._catching_up_until:
                self._assess(assessment, work, at, now)

    def _assess_silence(
        self, assessment: Assessment, process: FindingKind, heard_at: datetime | None, now: datetime
    ) -> None:
        if heard_at and heard_at > now + lateness.MAX_CLOCK_SKEW:
            heard_at = None
        self._last_heard[process] = min(max(self._last_heard[process], heard_at or self._last_heard[process]), now)
        if now - self._last_heard[process] > MAX_SILENCE:
            assessment.found[process] = Finding(kind=process, since=self._last_heard[process])
        elif heard_at and now - heard_at <= MAX_SILENCE:
            assessment.healthy.add(process)

    def _assess(
        self, assessment: Assessment, kind: FindingKind, since: datetime | None, now: datetime, error: str = ""
    ) -> None:
        """Mark `kind` healthy if `since` is None. Otherwise record a finding once the problem has lasted."""
        if since is None:
            assessment.healthy.add(kind)
            self._first_seen.pop(kind, None)
        elif self._has_lasted(kind, now):
            assessment.found[kind] = Finding(kind=kind, since=min(since, self._first_seen[kind]), error=error)

    def _has_lasted(self, kind: FindingKind, now: datetime) -> bool:
        self._first_seen[kind] = min(self._first_seen.get(kind, now), now)
        return now - self._first_seen[kind] >= MIN_INCIDENT_DURATION

    def _assess_delivery(self, assessment: Assessment, errors: dict[int, str], now: datetime) -> None:
        """Record one finding for each owner and channel with undeliverable messages, however many watches they have."""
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
    # A digest's lease is cleared only once it is built. Before it is leased, it may wait for checks and verdicts.
    unmade = select(func.min(DigestRow.next_at)).where(
        col(DigestRow.leased_until).is_not(None), col(DigestRow.next_at) < now - VERDICTS_TIMEOUT - OVERDUE_AFTER
    )
    with db.read() as session:
        failing = undelivered.where(DigestMessage.failures >= MANY_FAILURES, DigestMessage.error != HELD_FOR_AUDIENCE)
        oldest: dict[FindingKind, datetime | None] = {
            "digests": session.exec(failing).one(),
            "unmade digests": session.exec(unmade).one(),
        }
        oldest.update(lateness.oldest_due(session, now).items())
        return DatabaseSnapshot(
            incidents={row.name: row.since for row in session.exec(select(Incident))},
            heartbeat=lateness.last_heartbeat(session, now),
            oldest_due=oldest,
            redis_is_down=lateness.is_redis_down(session, now),
            delivery_errors=_delivery_errors(session),
        )


def _delivery_errors(session: Session) -> dict[int, str]:
    """Return Slack's error for each watch whose messages or digests are stuck."""
    stuck = select(Outbox.mandate, Outbox.error).where(
        col(Outbox.due_at).is_not(None), Outbox.error != HELD_FOR_AUDIENCE
    )
    stuck = stuck.where(col(Outbox.error).in_(UNDELIVERABLE_REASONS) | (col(Outbox.failures) >= MANY_FAILURES))
    # A digest names no watch, so it is attributed to one watch of each owner in its channel.
    digests = select(func.min(Watch.id), DigestMessage.error).where(DigestMessage.channel == Watch.channel)
    digests = digests.where(col(DigestMessage.due_at).is_not(None), col(DigestMessage.error).in_(UNDELIVERABLE_REASONS))
    digests = digests.where(Watch.state != "ended").group_by(Watch.channel, Watch.owner, DigestMessage.error)
    return dict(session.exec(stuck.limit(1000)).all()) | dict(session.exec(digests.limit(1000)).all())


def _store_assessment(
    assessment: Assessment, unstored: list[Finding], last_check: datetime | None, now: datetime, db: Database
) -> None:
    with db.write(lock="watchdog") as session:
        insert_new(session, *(Incident(name=finding.kind, since=finding.since) for finding in unstored))
        known = {row.name: row for row in session.exec(select(Incident))}
        if bot_heartbeat := known.pop(BOT_HEARTBEAT_ROW, None):
            # A check that ran but could not be stored does not count as downtime.
            since = max(bot_heartbeat.since, last_check or bot_heartbeat.since)
            if now - since > OFFLINE_AFTER:
                _queue_report(session, "offline", Finding(kind="offline", since=since, over_at=now), now)
        session.merge(Incident(name=BOT_HEARTBEAT_ROW, since=now))
        for name, finding in assessment.found.items():
            if name not in known:
                session.add(Incident(name=name, since=finding.since))
                _queue_report(session, name, finding, now)
        for name in assessment.healthy & known.keys():
            session.delete(known[name])
            if not name.startswith("undeliverable"):  # the delayed messages now arrive, which is notice enough
                recovery = Finding.model_validate({"kind": name, "since": known[name].since, "over_at": now})
                _queue_report(session, name, recovery, now)
        session.exec(sa.delete(IncidentReportRow).where(col(IncidentReportRow.due_at).is_(None)))


def _queue_report(session: Session, name: str, finding: Finding, now: datetime) -> None:
    _log_finding(name, finding)
    key = f"{name}:{now.isoformat()}"
    content = finding.model_dump_json()
    insert_new(session, IncidentReportRow(key=key, lane=name, created_at=now, due_at=now, content=content))


def _log_finding(name: str, finding: Finding) -> None:
    event = "incident ended" if finding.over_at else "incident started"
    log.warning(event, incident=name, since=finding.since.isoformat(), error=finding.error or None)
