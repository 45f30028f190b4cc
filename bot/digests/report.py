"""The model's opening lines. A digest does without them rather than wait.

All that one digest says. The gate says which watches are the channel's, and the main database what they found.
"""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from pydantic import ValidationError
from sqlmodel import Session, col, select

from bot.digests import coverage
from bot.digests.coverage import Coverage, compute_coverage
from bot.digests.entries import DigestEntry, fair_share, merge_changes
from bot.llm_jobs import run_llm_job
from bot.tasks.listing import list_task_lines
from bot.views.blocks import Json
from shared.database import Database, chunked
from shared.errors import UserError
from shared.jobs.llm import MAX_SUMMARY_POINTS, SummaryItem, SummaryPoint, SummaryRequest, SummaryResult, has_model
from shared.logs import log
from shared.protocol.client import GateClient
from shared.protocol.mandates import Mandate
from shared.protocol.proposals import ProposalState
from shared.protocol.queries import ChannelHistory, ChannelPeriod, ChannelSpan, LocatedCard
from shared.tables.digests import DigestRow
from shared.tables.watches import ChangeRow, load_merged_changes
from shared.text import shorten
from shared.text.url_secrets import mask_secrets_of, mask_urls_in_text

MAX_COMMIT_DELAY = timedelta(hours=1)  # a change is committed within this of its time, by the clock of any process
MAX_REPEATED_CHANGES = 5000  # changes that have had an alert or a card; any more are counted by watch
_POSTED_OUTCOMES = ("told", "proposed")
_UNPOSTED_OUTCOMES = ("kept", "abandoned")
REPORTED_OUTCOMES = (*_POSTED_OUTCOMES, *_UNPOSTED_OUTCOMES)

_DECIDED_STATES = (ProposalState.DONE, ProposalState.NOT_DONE, ProposalState.REJECTED, ProposalState.EXPIRED)


@dataclass
class DigestReport:
    since: datetime
    until: datetime
    zone: str
    mandates: dict[int, Mandate]
    waiting: list[LocatedCard]
    decided: list[LocatedCard]
    coverage: Coverage
    entries: list[DigestEntry] = field(default_factory=list)
    tasks: list[Json] = field(default_factory=list)  # a line each
    outcome_counts: Counter[str] = field(default_factory=Counter)
    unlisted_counts: dict[int, int] = field(
        default_factory=dict
    )  # changes that were told and are not repeated, by watch
    counted: list[int] = field(default_factory=list)  # the changes that the next digest will see again
    summary: list[SummaryPoint] = field(default_factory=list)
    is_interim: bool = False  # the period is not over, and will have its own digest
    withheld: list[int] = field(default_factory=list)  # watches that are left out until their owners allow them here

    @property
    def is_empty(self) -> bool:
        return not (self.coverage.watches or self.waiting or self.decided or self.outcome_counts or self.tasks)

    @property
    def is_uneventful(self) -> bool:
        return not (self.has_news or self.coverage.gaps or self.coverage.outages or self.withheld)

    @property
    def has_news(self) -> bool:
        return bool(self.entries or self.waiting or self.decided or self.tasks)


def fetch_period_record(gate: GateClient, digest: DigestRow, now: datetime) -> ChannelHistory:
    return gate.channel_history(ChannelPeriod(channel=digest.channel, since=_period_starts(digest, now)[1], until=now))


def filter_record(record: ChannelHistory, ids: Collection[int]) -> ChannelHistory:
    return ChannelHistory(
        stays=[stay for stay in record.stays if stay.mandate.id in ids],
        cards=[placed for placed in record.cards if placed.card.mandate.id in ids],
    )


def _period_starts(digest: DigestRow, now: datetime) -> tuple[datetime, datetime]:
    """The start of the running period, and the time back to which changes are looked for."""
    since = digest.since if digest.since and digest.next_at else now - timedelta(days=1)
    return since, digest.closed if digest.closed and digest.next_at else since


def build_report(
    db: Database, gate: GateClient, record: ChannelHistory, digest: DigestRow, now: datetime
) -> DigestReport:
    since, closed = _period_starts(digest, now)
    mandates = {stay.mandate.id: stay.mandate for stay in record.stays}
    zone = digest.timetable.zone if digest.timetable else next((one.spec.zone for one in mandates.values()), "UTC")
    waiting = [one for one in record.cards if one.card.state not in _DECIDED_STATES]
    decided = [one for one in record.cards if one.card.state in _DECIDED_STATES and one.card.changed_at > since]
    decided = [one for one in decided if (one.card.proposal.action.verb, one.card.state) != ("run", ProposalState.DONE)]
    outages = coverage.find_downtime(db, since, now)
    with db.read() as session:
        coverage_ = compute_coverage(session, record.stays, outages, since, now, digest.checks_asked_at or now)
        report = DigestReport(since, now, zone, mandates, waiting, decided, coverage_)
        report.is_interim = digest.next_at is None or digest.next_at > now
        unseen, seen = _classify_changes(
            session, report, record.stays, closed, set(digest.counted or ()) if digest.next_at else set()
        )
        share = fair_share([len(ids) for ids in seen.values()], MAX_REPEATED_CHANGES)
        report.unlisted_counts = {watch: len(ids) - share for watch, ids in seen.items() if len(ids) > share}
        listed = sorted([*unseen, *(id_ for ids in seen.values() for id_ in ids[:share])])
        report.entries = merge_changes(
            row
            for some in chunked(listed)
            for row in session.exec(select(ChangeRow).where(col(ChangeRow.id).in_(some)).order_by(col(ChangeRow.id)))
        )
    report.tasks = list_task_lines(db, gate, [stay.mandate for stay in record.stays if not stay.moved_at], zone, since)
    return report


def _classify_changes(
    session: Session, report: DigestReport, stays: list[ChannelSpan], closed: datetime, counted: set[int]
) -> tuple[list[int], dict[int, list[int]]]:
    """Count the period's changes by fate. Return those that may have had no alert and, by watch, the other news."""
    by_watch: defaultdict[int, list[ChannelSpan]] = defaultdict(list)
    for stay in stays:
        by_watch[stay.mandate.id].append(stay)
    in_period = col(ChangeRow.settled_at).between(closed, report.until) & (col(ChangeRow.fate) != "waiting")
    settled = select(col(ChangeRow.id), ChangeRow.watch_id, col(ChangeRow.fate), col(ChangeRow.settled_at))
    unseen: list[int] = []
    seen: defaultdict[int, list[int]] = defaultdict(list)
    for some in chunked(by_watch):
        theirs = in_period & col(ChangeRow.watch_id).in_(some)
        counts = {row.id: row.change.count for row in load_merged_changes(session, theirs)}
        for id_, watch, fate, at in session.exec(settled.where(theirs).order_by("id")):
            if not (id_ and at and any(stay.covers(at) for stay in by_watch[watch])):
                continue
            if at >= report.until - MAX_COMMIT_DELAY:
                report.counted.append(id_)
            if id_ not in counted:
                report.outcome_counts[fate] += counts.get(id_, 1)
                if fate in _UNPOSTED_OUTCOMES:
                    unseen.append(id_)
                elif fate in _POSTED_OUTCOMES:
                    seen[watch].append(id_)
    return unseen, seen


MAX_SUMMARY_ITEMS = 60


def summarise_report(db: Database, report: DigestReport, channel: str, patience: float) -> list[SummaryPoint]:
    entries = [entry for entry in report.entries if _can_send_to_model(report.mandates[entry.watch], entry)]
    if not entries or patience <= 0 or not has_model(db):
        return []
    gists = [_summary_item(report.mandates[entry.watch], entry) for entry in entries[:MAX_SUMMARY_ITEMS]]
    payer = report.mandates[entries[0].watch].owner
    asked = SummaryRequest(user=payer, items=gists, more=len(entries) - len(gists))
    try:
        points = run_llm_job(db, asked, SummaryResult, patience, lane=f"digest:{channel}").points
    except (UserError, ValidationError) as error:
        log.info("the digest goes without a summary", channel=channel, error=str(error)[:200])
        return []
    return [point for point in points if asked.has_cited_items(point)][:MAX_SUMMARY_POINTS]


def _summary_item(mandate: Mandate, entry: DigestEntry) -> SummaryItem:
    def shown(text: str, length: int = 300) -> str:
        return shorten(mask_urls_in_text(mask_secrets_of(text, mandate.spec.source)), length)

    change = entry.changes[-1]
    watch = shown(mandate.spec.title, 100)
    title = shown(change.title)
    old = shown(change.old)
    new = shown(change.new)
    return SummaryItem(id=str(entry.id), watch=watch, urgent=entry.rank == 0, title=title, old=old, new=new)


def _can_send_to_model(mandate: Mandate, entry: DigestEntry) -> bool:
    """Only a watch that asked for a model has its text sent to one. Before an edit, it may not have asked."""
    return mandate.spec.needs_model and (entry.verdict is not None or mandate.version == 1)
