"""Queries on the gate's records.

The worker asks for a mandate's status and for recent writes. The bot searches for the mandates and cards that a person
may see, and asks for a channel's history to build its digest. The operator lists past actions after an incident.
"""

import json
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement
from sqlmodel import Session, col, or_, select

from gate import cards, messages, signing, states
from gate.store import Gate, Transaction
from gate.tables import AnsweredRequest, LedgerEntry, MandateRow, ProposalRow
from shared.actions import Action
from shared.protocol.mandates import Mandate, SearchScope
from shared.protocol.proposals import OPEN_STATES, Card, GateAnswer, ProposalState
from shared.protocol.queries import (
    ChannelHistory,
    ChannelPeriod,
    ChannelSpan,
    DraftOutcome,
    LocatedCard,
    MandateQuery,
    MandateStatus,
    WritesQuery,
)

MAX_WRITES_AGE = timedelta(days=366)
MAX_SEARCH_RESULTS = 1000
MANDATES_PER_PAGE = 500

_UNFINISHED_STATES = (*OPEN_STATES, ProposalState.CLAIMED, ProposalState.UNKNOWN)
_NO_PROPOSAL_CAUSES = {
    "remembered": "The same thing was rejected before.",
    "overtaken": "It was withdrawn before it had a card.",
}


def mandate_status(tx: Transaction, query: MandateQuery) -> MandateStatus:
    mandate = tx.mandate(query.mandate)
    outcomes = {}
    for key in query.keys:
        if answered := tx.session.get(AnsweredRequest, f"request:{mandate.id}:{key}"):
            outcomes[key] = _draft_outcome(tx, GateAnswer.model_validate_json(answered.answer))
    return MandateStatus(
        mandate=mandate.to_mandate(), allowed=bool(signing.standing_daily_limit(tx, mandate)), fates=outcomes
    )


def recent_writes(tx: Transaction, query: WritesQuery) -> list[Action]:
    """Return the actions that may have been carried out since a time, in the order in which they were claimed.

    Only the ledger has that order, because an unknown outcome may be settled days later.
    """
    recent = select(ProposalRow).where(
        col(ProposalRow.state).in_((ProposalState.CLAIMED, ProposalState.DONE, ProposalState.UNKNOWN)),
        ProposalRow.changed_at >= max(min(query.since, tx.now), tx.now - MAX_WRITES_AGE),
    )
    actions = {row.id: row.record.action for row in tx.session.exec(recent)}
    connection = tx.config.connections.get(query.connection)
    matching_ids = [id_ for id_, action in actions.items() if connection and action.fits(connection)]
    entries = select(LedgerEntry.body).where(col(LedgerEntry.proposal).in_(matching_ids)).order_by(col(LedgerEntry.seq))
    claims = (entry for entry in map(json.loads, tx.session.exec(entries)) if entry["kind"] == ProposalState.CLAIMED)
    return [actions[claim["proposal"]] for claim in claims if datetime.fromisoformat(claim["at"]) >= query.since]


def _draft_outcome(tx: Transaction, answer: GateAnswer) -> DraftOutcome:
    """Return the outcome of a draft, following its proposal through edits and retries."""
    if answer.outcome != "proposed" or answer.proposal is None:
        return DraftOutcome(state=None, cause=answer.cause or _NO_PROPOSAL_CAUSES.get(answer.outcome, ""))
    row = tx.proposal(answer.proposal)
    unknown = None
    while row.follower and row.state is not ProposalState.DONE:
        if row.state is ProposalState.UNKNOWN:
            unknown = row
        row = tx.proposal(row.follower)
    if unknown and row.state not in (*OPEN_STATES, ProposalState.CLAIMED, ProposalState.DONE):
        row = unknown  # the retry did not happen, so the earlier attempt's unknown outcome still applies
    return DraftOutcome(state=row.state, cause=row.cause, action=row.record.action)


def search_mandates(tx: Transaction, scope: SearchScope) -> list[Mandate]:
    statement = select(MandateRow).where(_in_scope(scope), col(MandateRow.active), MandateRow.task == scope.tasks)
    return [
        row.to_mandate() for row in tx.session.exec(statement.order_by(col(MandateRow.id)).limit(MAX_SEARCH_RESULTS))
    ]


def mandates_by_id(session: Session, ids: list[int]) -> list[Mandate]:
    return [row.to_mandate() for row in session.exec(select(MandateRow).where(col(MandateRow.id).in_(ids)))]


def search_cards(tx: Transaction, scope: SearchScope) -> list[Card]:
    """Return the cards of the latest open proposals, followed by those of the latest closed ones."""
    statement = (
        select(ProposalRow).join(MandateRow).where(_in_scope(scope)).order_by(col(ProposalRow.changed_at).desc())
    )
    waiting = statement.where(col(ProposalRow.state).in_(OPEN_STATES)).limit(100)
    decided = statement.where(col(ProposalRow.state).not_in(OPEN_STATES)).limit(20)
    built = [cards.build_card(tx, row) for row in (*tx.session.exec(waiting), *tx.session.exec(decided))]
    # A card from a watch's earlier source is visible only to the audience that the watch had then.
    return [card for card in built if card.mandate.owner == scope.owner or card.mandate.channel in scope.channels]


def _in_scope(scope: SearchScope) -> ColumnElement[bool]:
    visible = or_(MandateRow.owner == scope.owner, col(MandateRow.channel).in_(scope.channels))
    return visible if scope.id is None else visible & (col(MandateRow.id) == scope.id)


def cards_awaiting_approval(tx: Transaction, scope: SearchScope) -> list[LocatedCard]:
    """Return the cards that this person can see and may approve, oldest first."""
    pending = select(ProposalRow).join(MandateRow).where(_in_scope(scope), ProposalRow.state == ProposalState.PENDING)
    rows = tx.session.exec(pending.order_by(col(ProposalRow.changed_at)).limit(500))
    built = ((cards.build_card(tx, row), row) for row in rows)
    return [
        LocatedCard(card=card, place=messages.card_location(tx, row.id))
        for card, row in built
        if scope.owner in card.may_approve
    ]


def channel_history(gate: Gate, period: ChannelPeriod) -> ChannelHistory:
    """Return one page of the watches that posted to a channel in a period, with their cards."""
    # Wait for any write in progress: it already has its timestamp, which may be within the period.
    with gate.write():
        pass
    with gate.read() as tx:
        rows = _mandates_in_period(tx, period)
        entries: defaultdict[int | None, list[dict[str, Any]]] = defaultdict(list)
        mandate_entries = select(LedgerEntry).where(
            col(LedgerEntry.mandate).in_([row.id for row in rows]), col(LedgerEntry.proposal).is_(None)
        )
        for entry in tx.session.exec(mandate_entries.order_by(col(LedgerEntry.seq))):
            entries[entry.mandate].append(json.loads(entry.body))
        spans = [span for row in rows for span in _channel_spans(row, entries[row.id], period.channel)]
        return ChannelHistory(
            stays=spans,
            cards=_cards_in_period(tx, spans, period),
            after=rows[-1].id if len(rows) == MANDATES_PER_PAGE else None,
        )


def _mandates_in_period(tx: Transaction, period: ChannelPeriod) -> list[MandateRow]:
    """Return the mandates that are in the channel, may have ended or left in the period, or have unsettled actions."""
    first_seq = bisect_left(range(tx.head.seq + 1), period.since, lo=1, key=lambda seq: _entry_time(tx, seq))
    touched = select(LedgerEntry.mandate).where(LedgerEntry.seq >= first_seq)
    names_channel = col(LedgerEntry.body).contains(f'"channel":"{period.channel}"', autoescape=True)
    was_in_channel = select(LedgerEntry.mandate).where(
        col(LedgerEntry.mandate).in_(touched), col(LedgerEntry.proposal).is_(None), names_channel
    )
    unsettled = select(ProposalRow.mandate).where(col(ProposalRow.state).in_(_UNFINISHED_STATES))
    id_ = col(MandateRow.id)
    is_in_channel = (col(MandateRow.channel) == period.channel) & or_(col(MandateRow.active), id_.in_(unsettled))
    statement = select(MandateRow).where(id_ > period.after, or_(is_in_channel, id_.in_(was_in_channel)))
    return list(tx.session.exec(statement.order_by(id_).limit(MANDATES_PER_PAGE)))


def _entry_time(tx: Transaction, seq: int) -> datetime:
    return datetime.fromisoformat(json.loads(tx.session.get_one(LedgerEntry, seq).body)["at"])


def _channel_spans(row: MandateRow, entries: list[dict[str, Any]], channel: str) -> list[ChannelSpan]:
    """Return the spans of time in which a watch posted to the channel.

    A watch that moved away is shown with the last mandate that it had here. This channel may not see the newer ones.
    """
    spans: list[ChannelSpan] = []
    span = None
    for entry in entries:
        at = datetime.fromisoformat(entry["at"])
        facts = entry["facts"]
        if entry["kind"] == "authorised" and facts["terms"]["channel"] == channel:
            mandate = Mandate(id=row.id, version=facts["version"], active=False, **facts["terms"])
            span = ChannelSpan(mandate=mandate, since=span.since if span else at)
        elif entry["kind"] == "authorised" and span:
            spans.append(span.model_copy(update={"moved_at": at}))
            span = None
        elif entry["kind"] == "ended" and span:
            span = span.model_copy(update={"ended_at": at, "reason": facts["reason"]})
    if span:
        spans.append(span.model_copy(update={"mandate": row.to_mandate()}))
    return spans


def _cards_in_period(tx: Transaction, spans: list[ChannelSpan], period: ChannelPeriod) -> list[LocatedCard]:
    state = col(ProposalRow.state)
    changed = col(ProposalRow.changed_at)
    decided = state.in_(states.SETTLED_STATES) & (changed > period.since) & (changed <= period.until)
    of_these_mandates = col(ProposalRow.mandate).in_([span.mandate.id for span in spans])
    statement = (
        select(ProposalRow).where(of_these_mandates, or_(state.in_(_UNFINISHED_STATES), decided)).order_by(changed)
    )
    return [
        LocatedCard(
            card=cards.build_card(tx, row).model_copy(update={"mandate": span.mandate}),
            place=messages.card_location(tx, row.id),
        )
        for row in tx.session.exec(statement).all()
        for span in spans
        if span.mandate.id == row.mandate and _belongs_to_span(tx, row, span)
    ]


def _belongs_to_span(tx: Transaction, row: ProposalRow, span: ChannelSpan) -> bool:
    """A card moves with its watch, unless it is about a source that the watch no longer reads."""
    if cards.is_from_earlier_source(tx, row):
        return span.covers(row.created_at)
    return span.moved_at is None if row.state in _UNFINISHED_STATES else span.covers(row.changed_at)


def action_timeline(
    tx: Transaction, mandate: int | None, since: datetime | None, until: datetime | None
) -> Iterator[tuple[datetime, Card]]:
    """Yield each action that the executor started, as its start time and its current card."""
    started = select(LedgerEntry.body).join(ProposalRow, col(ProposalRow.id) == LedgerEntry.proposal)
    started = started.where(col(ProposalRow.attempt).is_not(None)).order_by(col(LedgerEntry.seq))
    if mandate is not None:
        started = started.where(LedgerEntry.mandate == mandate)
    if since is not None:
        started = started.where(ProposalRow.changed_at >= since)
    for entry in map(json.loads, tx.session.exec(started).all()):
        at = datetime.fromisoformat(entry["at"])
        if entry["kind"] == "claimed" and (since or at) <= at <= (until or at):
            yield at, cards.build_card(tx, tx.proposal(entry["proposal"]))
