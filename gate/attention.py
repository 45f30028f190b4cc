"""Attention is a budget: only so many cards a day are put before each approver, and the rest wait."""

from datetime import timedelta

from sqlmodel import col, func, select

from gate import cards, parcels, states
from gate.store import Tx
from gate.tables import Attention, ProposalRow
from shared.parcels import GateNotice
from shared.proposals import State

DAY = timedelta(days=1)
CAP_REACHED = "Its approvers have had their cards for the day."
BEHIND_A_CARD = "It waits until the card before it is decided."


def show_instead(tx: Tx, row: ProposalRow) -> None:
    """Show a card in place of one that was shown. It is the same decision, and so does not count again."""
    life = timedelta(days=tx.config.policy.card_days)
    states.move(tx, row, State.PENDING, lasts=life)
    row.due_at = tx.now + life / 2  # the reminder


def show_or_queue(tx: Tx, row: ProposalRow) -> None:
    """Show a new card if enough of its approvers have room for it today. There is no other way to post one."""
    if any(other.state is not State.QUEUED for other in states.open_proposals(tx, row.mandate, row.subject)):
        row.cause, row.due_at = BEHIND_A_CARD, None  # `states.move` makes it due
        return
    quorum = tx.config.connections[row.record.action.connection].quorum
    approvers, cap = cards.approvers(tx, row), tx.config.policy.cards_per_day
    today = (
        select(Attention.approver, func.count(), func.min(Attention.at))
        .where(col(Attention.approver).in_(approvers), Attention.at > tx.now - DAY)
        .group_by(col(Attention.approver))
    )
    full = {approver: first for approver, shown, first in tx.session.exec(today) if shown >= cap}
    if not full or len(approvers) - len(full) >= quorum:
        tx.session.add_all(Attention(approver=approver, proposal=row.id, at=tx.now) for approver in approvers)
        show_instead(tx, row)
        return
    if row.cause != CAP_REACHED:
        row.cause = CAP_REACHED
        notice = GateNotice(kind="queued", cause=str(cap), evidence=row.record.evidence)
        parcels.notify(tx, f"{row.mandate}:{tx.now.date()}", row.mandate, notice)
    row.due_at = min(min(full.values()) + DAY, tx.now + timedelta(hours=1))  # the operator may raise the cap
