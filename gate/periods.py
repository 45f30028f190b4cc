"""A channel's period, for its digest: which watches told there and when, and what became of their proposals."""

import json
from bisect import bisect_left
from collections import defaultdict
from datetime import datetime
from typing import Any

from sqlmodel import col, or_, select

from gate import cards, parcels, states
from gate.store import Gate, Transaction
from gate.tables import OPEN_STATES, LedgerEntry, MandateRow, ProposalRow
from shared.mandates import Mandate
from shared.periods import ChannelHistory, ChannelPeriod, ChannelSpan, LocatedCard
from shared.proposals import ProposalState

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
        at, facts = datetime.fromisoformat(entry["at"]), entry["facts"]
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
    state, changed = col(ProposalRow.state), col(ProposalRow.changed_at)
    decided = state.in_(states.SETTLED_STATES) & (changed > period.since) & (changed <= period.until)
    theirs = col(ProposalRow.mandate).in_([stay.mandate.id for stay in stays])
    found = select(ProposalRow).where(theirs, or_(state.in_(_UNFINISHED), decided)).order_by(changed)
    return [
        LocatedCard(
            card=cards.build_card(tx, row).model_copy(update={"mandate": stay.mandate}),
            place=parcels.card_location(tx, row.id),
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
