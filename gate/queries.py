"""What was done in a period, for whoever has to clear up after an incident.

A channel's period, for its digest: which watches told there and when, and what became of their proposals.

The mandates and cards that one person may see.

What the worker may know: a mandate's terms, what became of its own drafts, and what was written.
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
from gate.tables import OPEN_STATES, AnsweredRequest, LedgerEntry, MandateRow, ProposalRow
from shared.actions import Action
from shared.protocol.mandates import Mandate, SearchScope
from shared.protocol.proposals import Card, GateAnswer, ProposalState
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
_NO_PROPOSAL_CAUSES = {
    "remembered": "The same thing was rejected before.",
    "overtaken": "It was withdrawn before it had a card.",
}


def mandate_status(tx: Transaction, asked: MandateQuery) -> MandateStatus:
    mandate = tx.mandate(asked.mandate)
    fates = {}
    for key in asked.keys:
        if answered := tx.session.get(AnsweredRequest, f"request:{mandate.id}:{key}"):
            fates[key] = _draft_outcome(tx, GateAnswer.model_validate_json(answered.answer))
    return MandateStatus(
        mandate=mandate.to_mandate(), allowed=bool(signing.standing_daily_limit(tx, mandate)), fates=fates
    )


def recent_writes(tx: Transaction, asked: WritesQuery) -> list[Action]:
    """In the order of their claims, which only the ledger has: an unknown outcome may be settled days later."""
    recent = select(ProposalRow).where(
        col(ProposalRow.state).in_((ProposalState.CLAIMED, ProposalState.DONE, ProposalState.UNKNOWN)),
        ProposalRow.changed_at >= max(min(asked.since, tx.now), tx.now - MAX_WRITES_AGE),
    )
    actions = {row.id: row.record.action for row in tx.session.exec(recent)}
    connection = tx.config.connections.get(asked.connection)
    ours = [id_ for id_, action in actions.items() if connection and action.connection_kind == connection.kind]
    entries = select(LedgerEntry.body).where(col(LedgerEntry.proposal).in_(ours)).order_by(col(LedgerEntry.seq))
    claims = (entry for entry in map(json.loads, tx.session.exec(entries)) if entry["kind"] == ProposalState.CLAIMED)
    return [actions[claim["proposal"]] for claim in claims if datetime.fromisoformat(claim["at"]) >= asked.since]


def _draft_outcome(tx: Transaction, answer: GateAnswer) -> DraftOutcome:
    if answer.outcome != "proposed" or answer.proposal is None:
        return DraftOutcome(state=None, cause=answer.cause or _NO_PROPOSAL_CAUSES.get(answer.outcome, ""))
    row = tx.proposal(answer.proposal)
    unknown = None
    while row.follower and row.state is not ProposalState.DONE:
        row, unknown = tx.proposal(row.follower), row if row.state is ProposalState.UNKNOWN else unknown
    if unknown and row.state not in (
        *OPEN_STATES,
        ProposalState.CLAIMED,
        ProposalState.DONE,
    ):  # a second try that came to nothing
        row = unknown
    return DraftOutcome(state=row.state, cause=row.cause, action=row.record.action)


MAX_SEARCH_RESULTS = 1000


def search_mandates(tx: Transaction, scope: SearchScope) -> list[Mandate]:
    found = select(MandateRow).where(_in_scope(scope), col(MandateRow.active), MandateRow.task == scope.tasks)
    return [row.to_mandate() for row in tx.session.exec(found.order_by(col(MandateRow.id)).limit(MAX_SEARCH_RESULTS))]


def mandates_by_id(session: Session, ids: list[int]) -> list[Mandate]:
    return [row.to_mandate() for row in session.exec(select(MandateRow).where(col(MandateRow.id).in_(ids)))]


def search_cards(tx: Transaction, scope: SearchScope) -> list[Card]:
    """The latest proposals that are open, and then the latest that are not."""
    found = select(ProposalRow).join(MandateRow).where(_in_scope(scope)).order_by(col(ProposalRow.changed_at).desc())
    waiting = found.where(col(ProposalRow.state).in_(OPEN_STATES)).limit(100)
    decided = found.where(col(ProposalRow.state).not_in(OPEN_STATES)).limit(20)
    drawn = [cards.build_card(tx, row) for row in (*tx.session.exec(waiting), *tx.session.exec(decided))]
    # The cards of a watch's earlier source stay with the readers of that time.
    return [card for card in drawn if card.mandate.owner == scope.owner or card.mandate.channel in scope.channels]


def _in_scope(scope: SearchScope) -> ColumnElement[bool]:
    seen = or_(MandateRow.owner == scope.owner, col(MandateRow.channel).in_(scope.channels))
    return seen if scope.id is None else seen & (col(MandateRow.id) == scope.id)


def cards_awaiting_approval(tx: Transaction, scope: SearchScope) -> list[LocatedCard]:
    """The cards that this person can see and could approve, oldest first."""
    pending = select(ProposalRow).join(MandateRow).where(_in_scope(scope), ProposalRow.state == ProposalState.PENDING)
    rows = tx.session.exec(pending.order_by(col(ProposalRow.changed_at)).limit(500))
    drawn = ((cards.build_card(tx, row), row) for row in rows)
    return [
        LocatedCard(card=card, place=messages.card_location(tx, row.id))
        for card, row in drawn
        if scope.owner in card.may_approve
    ]


MANDATES_PER_PAGE = 500  # mandates

_UNFINISHED = (*OPEN_STATES, ProposalState.CLAIMED, ProposalState.UNKNOWN)


def channel_history(gate: Gate, period: ChannelPeriod) -> ChannelHistory:
    with gate.write():  # a write under way has its time already, which may lie within the period
        pass
    with gate.read() as tx:
        rows = _mandates_in_period(tx, period)
        entries: defaultdict[int | None, list[dict[str, Any]]] = defaultdict(list)
        about = select(LedgerEntry).where(
            col(LedgerEntry.mandate).in_([row.id for row in rows]), col(LedgerEntry.proposal).is_(None)
        )
        for entry in tx.session.exec(about.order_by(col(LedgerEntry.seq))):
            entries[entry.mandate].append(json.loads(entry.body))
        stays = [stay for row in rows for stay in _channel_spans(row, entries[row.id], period.channel)]
        return ChannelHistory(
            stays=stays,
            cards=_cards_in_period(tx, stays, period),
            after=rows[-1].id if len(rows) == MANDATES_PER_PAGE else None,
        )


def _mandates_in_period(tx: Transaction, period: ChannelPeriod) -> list[MandateRow]:
    """Those that are there now, those that may have ended or left since, and those with an action still unsettled."""
    first = bisect_left(range(tx.head.seq + 1), period.since, lo=1, key=lambda seq: _entry_time(tx, seq))
    touched = select(LedgerEntry.mandate).where(LedgerEntry.seq >= first)
    there = col(LedgerEntry.body).contains(f'"channel":"{period.channel}"', autoescape=True)
    were_there = select(LedgerEntry.mandate).where(
        col(LedgerEntry.mandate).in_(touched), col(LedgerEntry.proposal).is_(None), there
    )
    unsettled = select(ProposalRow.mandate).where(col(ProposalRow.state).in_(_UNFINISHED))
    id_ = col(MandateRow.id)
    are_there = (col(MandateRow.channel) == period.channel) & or_(col(MandateRow.active), id_.in_(unsettled))
    found = select(MandateRow).where(id_ > period.after, or_(are_there, id_.in_(were_there)))
    return list(tx.session.exec(found.order_by(id_).limit(MANDATES_PER_PAGE)))


def _entry_time(tx: Transaction, seq: int) -> datetime:
    return datetime.fromisoformat(json.loads(tx.session.get_one(LedgerEntry, seq).body)["at"])


def _channel_spans(row: MandateRow, entries: list[dict[str, Any]], channel: str) -> list[ChannelSpan]:
    """One that has left comes with its last terms here, since its new ones are not this channel's to see."""
    stays: list[ChannelSpan] = []
    stay = None
    for entry in entries:
        at = datetime.fromisoformat(entry["at"])
        facts = entry["facts"]
        if entry["kind"] == "authorised" and facts["terms"]["channel"] == channel:
            mandate = Mandate(id=row.id, version=facts["version"], active=False, **facts["terms"])
            stay = ChannelSpan(mandate=mandate, since=stay.since if stay else at)
        elif entry["kind"] == "authorised" and stay:
            stays.append(stay.model_copy(update={"moved_at": at}))
            stay = None
        elif entry["kind"] == "ended" and stay:
            stay = stay.model_copy(update={"ended_at": at, "reason": facts["reason"]})
    return [*stays, stay.model_copy(update={"mandate": row.to_mandate()})] if stay else stays


def _cards_in_period(tx: Transaction, stays: list[ChannelSpan], period: ChannelPeriod) -> list[LocatedCard]:
    state = col(ProposalRow.state)
    changed = col(ProposalRow.changed_at)
    decided = state.in_(states.SETTLED_STATES) & (changed > period.since) & (changed <= period.until)
    theirs = col(ProposalRow.mandate).in_([stay.mandate.id for stay in stays])
    found = select(ProposalRow).where(theirs, or_(state.in_(_UNFINISHED), decided)).order_by(changed)
    return [
        LocatedCard(
            card=cards.build_card(tx, row).model_copy(update={"mandate": stay.mandate}),
            place=messages.card_location(tx, row.id),
        )
        for row in tx.session.exec(found).all()
        for stay in stays
        if stay.mandate.id == row.mandate and _belongs_to_span(tx, row, stay)
    ]


def _belongs_to_span(tx: Transaction, row: ProposalRow, stay: ChannelSpan) -> bool:
    """A card moves with its watch, unless it is about a source that the watch no longer reads."""
    if cards.is_from_earlier_source(tx, row):
        return stay.covers(row.created_at)
    return stay.moved_at is None if row.state in _UNFINISHED else stay.covers(row.changed_at)


def action_timeline(
    tx: Transaction, mandate: int | None, since: datetime | None, until: datetime | None
) -> Iterator[tuple[datetime, Card]]:
    """Each action that the executor started, with when it did and how it stands now."""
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
