"""Collects the content of one digest, including the model's summary.

The gate says which watches belong to the channel, and the main database says what they found.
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

MAX_COMMIT_DELAY = timedelta(hours=1)  # the longest gap between a change's timestamp and its commit, with clock skew
MAX_REPEATED_CHANGES = 5000  # of changes that already had an alert or a card; the rest are only counted
MAX_SUMMARY_ITEMS = 60

_POSTED_OUTCOMES = ("told", "proposed")
_UNPOSTED_OUTCOMES = ("kept", "abandoned")
REPORTED_OUTCOMES = (*_POSTED_OUTCOMES, *_UNPOSTED_OUTCOMES)

_DECIDED_STATES = (ProposalState.DONE, ProposalState.NOT_DONE, ProposalState.REJECTED, ProposalState.EXPIRED)


@dataclass
class DigestReport:
    """The content of one digest, ready to render."""

    since: datetime
    until: datetime
    zone: str
    mandates: dict[int, Mandate]
    waiting: list[LocatedCard]
    decided: list[LocatedCard]
    coverage: Coverage
    entries: list[DigestEntry] = field(default_factory=list)
    tasks: list[Json] = field(default_factory=list)  # one rendered line for each task
    outcome_counts: Counter[str] = field(default_factory=Counter)
    # By watch: how many already posted changes are not listed again.
    unlisted_counts: dict[int, int] = field(default_factory=dict)
    # The ids of recent changes that the next digest's query will find again, and must not count twice.
    counted: list[int] = field(default_factory=list)
    summary: list[SummaryPoint] = field(default_factory=list)
    is_interim: bool = False  # the period is not over, and will still get its regular digest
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
    """Fetch the gate's history of the channel for the digest's period."""
    _, search_from = _period_starts(digest, now)
    return gate.channel_history(ChannelPeriod(channel=digest.channel, since=search_from, until=now))


def filter_record(history: ChannelHistory, ids: Collection[int]) -> ChannelHistory:
    return ChannelHistory(
        stays=[span for span in history.stays if span.mandate.id in ids],
        cards=[located for located in history.cards if located.card.mandate.id in ids],
    )


def _period_starts(digest: DigestRow, now: datetime) -> tuple[datetime, datetime]:
    """Return the start of the current period, and the earlier time from which to search for late commits."""
    since = digest.since if digest.since and digest.next_at else now - timedelta(days=1)
    return since, digest.closed if digest.closed and digest.next_at else since


def build_report(
    db: Database, gate: GateClient, history: ChannelHistory, digest: DigestRow, now: datetime
) -> DigestReport:
    since, closed = _period_starts(digest, now)
    mandates = {span.mandate.id: span.mandate for span in history.stays}
    if digest.timetable:
        zone = digest.timetable.zone
    else:
        zone = next((mandate.spec.zone for mandate in mandates.values()), "UTC")
    waiting = []
    decided = []
    for located in history.cards:
        card = located.card
        is_finished_run = card.proposal.action.verb == "run" and card.state == ProposalState.DONE
        if card.state not in _DECIDED_STATES:
            waiting.append(located)
        elif card.changed_at > since and not is_finished_run:
            decided.append(located)
    outages = coverage.find_downtime(db, since, now)
    with db.read() as session:
        period_coverage = compute_coverage(session, history.stays, outages, since, now, digest.checks_asked_at or now)
        report = DigestReport(since, now, zone, mandates, waiting, decided, period_coverage)
        report.is_interim = digest.next_at is None or digest.next_at > now
        unposted, posted = _classify_changes(
            session, report, history.stays, closed, set(digest.counted or ()) if digest.next_at else set()
        )
        share = fair_share([len(ids) for ids in posted.values()], MAX_REPEATED_CHANGES)
        report.unlisted_counts = {watch: len(ids) - share for watch, ids in posted.items() if len(ids) > share}
        listed = sorted([*unposted, *(id_ for ids in posted.values() for id_ in ids[:share])])
        report.entries = merge_changes(
            row
            for chunk in chunked(listed)
            for row in session.exec(select(ChangeRow).where(col(ChangeRow.id).in_(chunk)).order_by(col(ChangeRow.id)))
        )
    report.tasks = list_task_lines(db, gate, [span.mandate for span in history.stays if not span.moved_at], zone, since)
    return report


def _classify_changes(
    session: Session, report: DigestReport, spans: list[ChannelSpan], closed: datetime, counted: set[int]
) -> tuple[list[int], dict[int, list[int]]]:
    """Count the period's changes by outcome in `report`.

    Return the ids of the changes that may not have been posted, and by watch the ids of those that were.
    """
    by_watch: defaultdict[int, list[ChannelSpan]] = defaultdict(list)
    for span in spans:
        by_watch[span.mandate.id].append(span)
    in_period = col(ChangeRow.settled_at).between(closed, report.until) & (col(ChangeRow.fate) != "waiting")
    settled = select(col(ChangeRow.id), ChangeRow.watch_id, col(ChangeRow.fate), col(ChangeRow.settled_at))
    unposted: list[int] = []
    posted: defaultdict[int, list[int]] = defaultdict(list)
    for chunk in chunked(by_watch):
        in_chunk = in_period & col(ChangeRow.watch_id).in_(chunk)
        counts = {row.id: row.change.count for row in load_merged_changes(session, in_chunk)}
        for id_, watch, outcome, at in session.exec(settled.where(in_chunk).order_by("id")):
            if not (id_ and at and any(span.covers(at) for span in by_watch[watch])):
                continue
            if at >= report.until - MAX_COMMIT_DELAY:
                report.counted.append(id_)
            if id_ not in counted:
                report.outcome_counts[outcome] += counts.get(id_, 1)
                if outcome in _UNPOSTED_OUTCOMES:
                    unposted.append(id_)
                elif outcome in _POSTED_OUTCOMES:
                    posted[watch].append(id_)
    return unposted, posted


def summarise_report(db: Database, report: DigestReport, channel: str, timeout: float) -> list[SummaryPoint]:
    """Ask the model for the digest's opening lines. Return none if it fails or takes longer than `timeout`."""
    entries = [entry for entry in report.entries if _can_send_to_model(report.mandates[entry.watch], entry)]
    if not entries or timeout <= 0 or not has_model(db):
        return []
    items = [_summary_item(report.mandates[entry.watch], entry) for entry in entries[:MAX_SUMMARY_ITEMS]]
    payer = report.mandates[entries[0].watch].owner
    request = SummaryRequest(user=payer, items=items, more=len(entries) - len(items))
    try:
        points = run_llm_job(db, request, SummaryResult, timeout, lane=f"digest:{channel}").points
    except (UserError, ValidationError) as error:
        log.info("the digest is sent without a summary", channel=channel, error=str(error)[:200])
        return []
    return [point for point in points if request.has_cited_items(point)][:MAX_SUMMARY_POINTS]


def _summary_item(mandate: Mandate, entry: DigestEntry) -> SummaryItem:
    def masked(text: str, length: int = 300) -> str:
        return shorten(mask_urls_in_text(mask_secrets_of(text, mandate.spec.source)), length)

    change = entry.changes[-1]
    watch = masked(mandate.spec.title, 100)
    title = masked(change.title)
    old = masked(change.old)
    new = masked(change.new)
    return SummaryItem(id=str(entry.id), watch=watch, urgent=entry.rank == 0, title=title, old=old, new=new)


def _can_send_to_model(mandate: Mandate, entry: DigestEntry) -> bool:
    """Only a watch that uses a model has its text sent to one. A change from before an edit needs a verdict."""
    return mandate.spec.needs_model and (entry.verdict is not None or mandate.version == 1)
