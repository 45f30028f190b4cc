"""All that one digest says. The gate says which watches are the channel's, and the main database what they found."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from sqlmodel import Session, col, select

from bot.digests import uptime
from bot.digests.batches import batches
from bot.digests.coverage import Coverage, cover
from bot.digests.merging import Entry, fair_share, merge
from bot.drawing.blocks import Json
from bot.tasks import lines
from shared.database import Database
from shared.errands import Point
from shared.gate_client import GateClient
from shared.history import merged_rows
from shared.mandates import Mandate
from shared.periods import Period, PlacedCard, Record, Stay
from shared.proposals import State
from shared.tables import ChangeRow
from shared.tables.digests import Digest

LATE = timedelta(hours=1)  # a change is committed within this of its time, by the clock of any process
MOST_REPEATED = 5000  # changes that have had an alert or a card; any more are counted by watch
SEEN, UNSEEN = ("told", "proposed"), ("kept", "abandoned")
NEWS = (*SEEN, *UNSEEN)

_DECIDED = (State.DONE, State.NOT_DONE, State.REJECTED, State.EXPIRED)


@dataclass
class Report:
    since: datetime
    until: datetime
    zone: str
    mandates: dict[int, Mandate]
    waiting: list[PlacedCard]
    decided: list[PlacedCard]
    coverage: Coverage
    entries: list[Entry] = field(default_factory=list)
    tasks: list[Json] = field(default_factory=list)  # a line each
    fates: Counter[str] = field(default_factory=Counter)
    unlisted: dict[int, int] = field(default_factory=dict)  # changes that were told and are not repeated, by watch
    counted: list[int] = field(default_factory=list)  # the changes that the next digest will see again
    summary: list[Point] = field(default_factory=list)
    running: bool = False  # the period is not over, and will have its own digest
    withheld: list[int] = field(default_factory=list)  # watches that are left out until their owners allow them here

    @property
    def empty(self) -> bool:
        return not (self.coverage.watches or self.waiting or self.decided or self.fates or self.tasks)

    @property
    def quiet(self) -> bool:
        return not (self.has_news or self.coverage.gaps or self.coverage.outages or self.withheld)

    @property
    def has_news(self) -> bool:
        return bool(self.entries or self.waiting or self.decided or self.tasks)


def record_of(gate: GateClient, digest: Digest, now: datetime) -> Record:
    return gate.record(Period(channel=digest.channel, since=_period(digest, now)[1], until=now))


def part_of(record: Record, ids: Collection[int]) -> Record:
    return Record(
        stays=[stay for stay in record.stays if stay.mandate.id in ids],
        cards=[placed for placed in record.cards if placed.card.mandate.id in ids],
    )


def _period(digest: Digest, now: datetime) -> tuple[datetime, datetime]:
    """The start of the running period, and the time back to which changes are looked for."""
    since = digest.since if digest.since and digest.next_at else now - timedelta(days=1)
    return since, digest.closed if digest.closed and digest.next_at else since


def gather(db: Database, gate: GateClient, record: Record, digest: Digest, now: datetime) -> Report:
    since, closed = _period(digest, now)
    mandates = {stay.mandate.id: stay.mandate for stay in record.stays}
    zone = digest.timetable.zone if digest.timetable else next((one.spec.zone for one in mandates.values()), "UTC")
    waiting = [one for one in record.cards if one.card.state not in _DECIDED]
    decided = [one for one in record.cards if one.card.state in _DECIDED and one.card.changed_at > since]
    decided = [one for one in decided if (one.card.proposal.action.verb, one.card.state) != ("run", State.DONE)]
    outages = uptime.outages(db, since, now)
    with db.read() as session:
        coverage = cover(session, record.stays, outages, since, now, digest.checks_asked_at or now)
        report = Report(since, now, zone, mandates, waiting, decided, coverage)
        report.running = digest.next_at is None or digest.next_at > now
        unseen, seen = _sort_changes(
            session, report, record.stays, closed, set(digest.counted or ()) if digest.next_at else set()
        )
        share = fair_share([len(ids) for ids in seen.values()], MOST_REPEATED)
        report.unlisted = {watch: len(ids) - share for watch, ids in seen.items() if len(ids) > share}
        listed = sorted([*unseen, *(id_ for ids in seen.values() for id_ in ids[:share])])
        report.entries = merge(
            row
            for some in batches(listed)
            for row in session.exec(select(ChangeRow).where(col(ChangeRow.id).in_(some)).order_by(col(ChangeRow.id)))
        )
    report.tasks = lines(db, gate, [stay.mandate for stay in record.stays if not stay.moved_at], zone, since)
    return report


def _sort_changes(
    session: Session, report: Report, stays: list[Stay], closed: datetime, counted: set[int]
) -> tuple[list[int], dict[int, list[int]]]:
    """Count the period's changes by fate. Return those that may have had no alert and, by watch, the other news."""
    by_watch: defaultdict[int, list[Stay]] = defaultdict(list)
    for stay in stays:
        by_watch[stay.mandate.id].append(stay)
    in_period = col(ChangeRow.settled_at).between(closed, report.until) & (col(ChangeRow.fate) != "waiting")
    settled = select(col(ChangeRow.id), ChangeRow.watch_id, col(ChangeRow.fate), col(ChangeRow.settled_at))
    unseen: list[int] = []
    seen: defaultdict[int, list[int]] = defaultdict(list)
    for some in batches(by_watch):
        theirs = in_period & col(ChangeRow.watch_id).in_(some)
        counts = {row.id: row.change.count for row in merged_rows(session, theirs)}
        for id_, watch, fate, at in session.exec(settled.where(theirs).order_by("id")):
            if not (id_ and at and any(stay.covers(at) for stay in by_watch[watch])):
                continue
            if at >= report.until - LATE:
                report.counted.append(id_)
            if id_ not in counted:
                report.fates[fate] += counts.get(id_, 1)
                if fate in UNSEEN:
                    unseen.append(id_)
                elif fate in SEEN:
                    seen[watch].append(id_)
    return unseen, seen
