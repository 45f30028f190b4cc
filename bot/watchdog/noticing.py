"""Looking for trouble, and making one report when it starts and one when it is over.

Reports are queued in the main database. While that cannot be written they are kept in memory instead.
"""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial

import sqlalchemy as sa
from sqlmodel import Session, col, func, select

from bot.digests.readiness import WAIT_FOR_VERDICTS
from bot.watchdog.findings import SILENT, Finding, Kind
from bot.watchdog.storage import StorageFailed, TimeLimited
from shared import lateness
from shared.checks import SILENCE
from shared.database import Database, insert_new
from shared.errors import Problem
from shared.gate_client import GateClient, GateUnavailable
from shared.lateness import OVERDUE
from shared.logs import log
from shared.pulse import NEEDS_A_PERSON, Pulse
from shared.queues import HELD
from shared.storage_faults import StorageFault
from shared.tables import Outbox, Watch
from shared.tables.digests import Digest, DigestPage
from shared.tables.troubles import Report, Trouble

ALIVE = "bot"  # not a trouble: the row holds when a bot last looked
MANY_FAILURES = 10
OFFLINE = timedelta(minutes=10)
LASTING = timedelta(seconds=25)  # a database that restarts, or old work that was only just released, is no trouble
PROBE_EVERY = timedelta(minutes=1)
PATIENCE = 15  # seconds; longer than SQLite waits for a lock


@dataclass(frozen=True)
class Survey:
    """What the main database shows."""

    troubles: dict[str, datetime]
    heartbeat: datetime | None
    oldest: dict[Kind, datetime | None]
    redis_is_away: bool
    delivery_errors: dict[int, str]


@dataclass
class Assessment:
    """A trouble that is in neither part could not be judged this time."""

    found: dict[str, Finding] = field(default_factory=dict)
    fine: set[str] = field(default_factory=set)


class Watchdog:
    def __init__(self, db: Database, gate: GateClient, started: datetime) -> None:
        self._db, self._storage, self._gate = db, TimeLimited(db, PATIENCE), gate
        # Nobody is held to be silent for longer than this bot has been listening.
        self._heard: dict[Kind, datetime] = dict.fromkeys(("worker", "gate", "executor"), started)
        self._first_seen: dict[Kind, datetime] = {}
        self._catching_up_until = started
        self._last_look: datetime | None = None
        self._last_probe: datetime | None = None
        self._known: dict[str, datetime] = {}  # the table of troubles, as last read
        self._unstored: dict[str, Finding] = {}  # reported, and not yet in that table

    def look(self, now: datetime) -> list[Finding]:
        """Returns the new findings that could not be queued. The caller delivers those."""
        try:
            pulse = self._gate.pulse()
        except GateUnavailable:
            pulse = None
        assessment = Assessment()
        self._assess_gate(assessment, pulse, now)
        try:
            survey = self._storage.run(partial(_survey, now=now))
            self._known = survey.troubles
            self._probe_if_in_doubt(survey, now)
            self._assess_work(assessment, survey, pulse, now)
            if pulse:
                self._assess_delivery(assessment, survey.delivery_errors | pulse.undeliverable, now)
            assessment.fine.add("database")
            unstored = list(self._unstored.values())
            self._storage.run(partial(_store, assessment, unstored, self._last_look, now))
        except StorageFailed as failure:
            return self._look_without_storage(assessment, failure.fault, now)
        finally:
            self._last_look = now
        self._unstored.clear()
        self._first_seen.pop("database", None)
        self._known = {name: at for name, at in self._known.items() if name not in assessment.fine} | {ALIVE: now}
        self._known |= {name: finding.since for name, finding in assessment.found.items()}
        return []

    def _look_without_storage(self, assessment: Assessment, fault: StorageFault, now: datetime) -> list[Finding]:
        # Silent workers and late work are now mere consequences.
        self._heard["worker"], self._catching_up_until = now, now + OVERDUE
        found = {name: finding for name, finding in assessment.found.items() if name in ("gate", "gate database")}
        if self._has_lasted("database", now):
            # Every bot reads the same time here, also after a restart, and so can find the report in Slack.
            since = self._known.get(ALIVE, self._first_seen["database"])
            found["database"] = Finding(kind="database", since=since, error=fault)
        new = {name: finding for name, finding in found.items() if name not in self._known | self._unstored}
        for name, finding in new.items():
            _log(name, finding)
        self._unstored |= new
        return list(new.values())

    def _probe_if_in_doubt(self, survey: Survey, now: datetime) -> None:
        """A worker that finds the disk full stops its heartbeat, while this bot's small writes may still work."""
        silent = survey.heartbeat is None or now - survey.heartbeat > SILENCE
        if self._db.fault or self._last_probe is None or (silent and abs(now - self._last_probe) > PROBE_EVERY):
            self._storage.run(Database.probe)
            self._last_probe = now

    def _assess_gate(self, assessment: Assessment, pulse: Pulse | None, now: datetime) -> None:
        self._assess_silence(assessment, "gate", now if pulse else None, now)
        if pulse is None or pulse.fault:  # the executor cannot be heard without a working gate
            self._heard["executor"] = max(self._heard["executor"], now - SILENT / 2)
        else:
            self._assess_silence(assessment, "executor", pulse.executor_at, now)
        if pulse:
            self._assess(assessment, "gate database", now if pulse.fault else None, now, pulse.fault or "")

    def _assess_work(self, assessment: Assessment, survey: Survey, pulse: Pulse | None, now: datetime) -> None:
        """A process that is silent is not blamed again for its overdue work."""
        self._assess_silence(assessment, "worker", survey.heartbeat, now)
        if "worker" in assessment.found or now - survey.troubles.get(ALIVE, now) > SILENT:
            self._catching_up_until = now + OVERDUE
        oldest = dict(survey.oldest)
        if "worker" in assessment.fine:
            self._assess(assessment, "redis", now if survey.redis_is_away else None, now)
        else:
            oldest = {work: at for work, at in oldest.items() if work not in (*lateness.WORKERS_WORK, "drafts")}
        if pulse and not pulse.fault:
            oldest["messages"] = min(filter(None, (oldest["messages"], pulse.undelivered_since)), default=None)
        else:
            oldest = {work: at for work, at in oldest.items() if work not in ("drafts", "messages", "unmade digests")}
        if pulse and "executor" in assessment.fine:
            oldest["grants"] = pulse.granted_at
        for work, at in oldest.items():
            if at is None or now - at <= OVERDUE:
                self._assess(assessment, work, None, now)
            elif now >= self._catching_up_until:
                self._assess(assessment, work, at, now)

    def _assess_silence(self, assessment: Assessment, process: Kind, sign: datetime | None, now: datetime) -> None:
        if sign and sign > now + lateness.CLOCK_SKEW:
            sign = None
        self._heard[process] = min(max(self._heard[process], sign or self._heard[process]), now)
        if now - self._heard[process] > SILENT:
            assessment.found[process] = Finding(kind=process, since=self._heard[process])
        elif sign and now - sign <= SILENT:
            assessment.fine.add(process)

    def _assess(
        self, assessment: Assessment, kind: Kind, since: datetime | None, now: datetime, error: str = ""
    ) -> None:
        if since is None:
            assessment.fine.add(kind)
            self._first_seen.pop(kind, None)
        elif self._has_lasted(kind, now):
            assessment.found[kind] = Finding(kind=kind, since=min(since, self._first_seen[kind]), error=error)

    def _has_lasted(self, kind: Kind, now: datetime) -> bool:
        self._first_seen[kind] = min(self._first_seen.get(kind, now), now)
        return now - self._first_seen[kind] >= LASTING

    def _assess_delivery(self, assessment: Assessment, errors: dict[int, str], now: datetime) -> None:
        """One finding for each owner and channel, however many watches they have there."""
        found: dict[str, Finding] = {}
        for id_, error in sorted(errors.items())[:200]:
            try:
                mandate = self._gate.mandate(id_)
            except Problem:
                continue
            except GateUnavailable:
                return
            finding = Finding(kind="undeliverable", since=now, mandate=id_, error=error)
            found.setdefault(f"undeliverable:{mandate.owner}:{mandate.channel}", finding)
        assessment.found |= found
        assessment.fine |= {name for name in self._known if name.startswith("undeliverable") and name not in found}


def _survey(db: Database, now: datetime) -> Survey:
    undelivered = select(func.min(DigestPage.created_at)).where(col(DigestPage.due_at).is_not(None))
    # A digest's lease is cleared only once it is made. Before it takes one, it may wait for checks and verdicts.
    unmade = select(func.min(Digest.next_at)).where(
        col(Digest.leased_until).is_not(None), col(Digest.next_at) < now - WAIT_FOR_VERDICTS - OVERDUE
    )
    with db.read() as session:
        oldest: dict[Kind, datetime | None] = {
            "digests": session.exec(
                undelivered.where(DigestPage.failures >= MANY_FAILURES, DigestPage.error != HELD)
            ).one()
        }
        oldest["unmade digests"] = session.exec(unmade).one()
        oldest.update(lateness.oldest_due(session, now).items())
        return Survey(
            troubles={row.name: row.since for row in session.exec(select(Trouble))},
            heartbeat=lateness.last_heartbeat(session, now),
            oldest=oldest,
            redis_is_away=lateness.redis_is_away(session, now),
            delivery_errors=_delivery_errors(session),
        )


def _delivery_errors(session: Session) -> dict[int, str]:
    """Slack's error, for each watch whose messages or digests are stuck."""
    stuck = select(Outbox.mandate, Outbox.error).where(col(Outbox.due_at).is_not(None), Outbox.error != HELD)
    stuck = stuck.where(col(Outbox.error).in_(NEEDS_A_PERSON) | (col(Outbox.failures) >= MANY_FAILURES))
    # A digest names no watch, so one of each owner in its channel stands for it.
    digests = select(func.min(Watch.id), DigestPage.error).where(DigestPage.channel == Watch.channel)
    digests = digests.where(col(DigestPage.due_at).is_not(None), col(DigestPage.error).in_(NEEDS_A_PERSON))
    digests = digests.where(Watch.state != "ended").group_by(Watch.channel, Watch.owner, DigestPage.error)
    return dict(session.exec(stuck.limit(1000)).all()) | dict(session.exec(digests.limit(1000)).all())


def _store(
    assessment: Assessment, unstored: list[Finding], last_look: datetime | None, now: datetime, db: Database
) -> None:
    with db.write(alone="watchdog") as session:
        insert_new(session, *(Trouble(name=finding.kind, since=finding.since) for finding in unstored))
        known = {row.name: row for row in session.exec(select(Trouble))}
        if alive := known.pop(ALIVE, None):
            since = max(alive.since, last_look or alive.since)  # a look that could not be stored was no absence
            if now - since > OFFLINE:
                _report(session, "offline", Finding(kind="offline", since=since, over_at=now), now)
        session.merge(Trouble(name=ALIVE, since=now))
        for name, finding in assessment.found.items():
            if name not in known:
                session.add(Trouble(name=name, since=finding.since))
                _report(session, name, finding, now)
        for name in assessment.fine & known.keys():
            session.delete(known[name])
            if not name.startswith("undeliverable"):  # the messages that now arrive say so themselves
                over = Finding.model_validate({"kind": name, "since": known[name].since, "over_at": now})
                _report(session, name, over, now)
        session.exec(sa.delete(Report).where(col(Report.due_at).is_(None)))


def _report(session: Session, name: str, finding: Finding, now: datetime) -> None:
    _log(name, finding)
    key, content = f"{name}:{now.isoformat()}", finding.model_dump_json()
    insert_new(session, Report(key=key, lane=name, created_at=now, due_at=now, content=content))


def _log(name: str, finding: Finding) -> None:
    event = "trouble is over" if finding.over_at else "trouble"
    log.warning(event, trouble=name, since=finding.since.isoformat(), error=finding.error or None)
