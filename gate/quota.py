"""Attention is a budget: only so many cards a day are put before each approver, and the rest wait."""

from datetime import timedelta

from sqlmodel import col, func, select

from gate import cards, messages, states
from gate.store import Transaction
from gate.tables import ProposalRow, ShownCard
from shared.protocol.messages import GateNotice
from shared.protocol.proposals import ProposalState

QUOTA_WINDOW = timedelta(days=1)
CAP_REACHED = "Its approvers have had their cards for the day."
WAITS_FOR_EARLIER_CARD = "It waits until the card before it is decided."


def show_without_quota(tx: Transaction, row: ProposalRow) -> None:
    """Show a card in place of one that was shown. It is the same decision, and so does not count again."""
    life = timedelta(days=tx.config.policy.card_days)
    states.transition(tx, row, ProposalState.PENDING, expires_in=life)
    row.due_at = tx.now + life / 2  # the reminder


def show_or_queue(tx: Transaction, row: ProposalRow) -> None:
    """Show a new card if enough of its approvers have room for it today. There is no other way to post one."""
    if any(other.state is not ProposalState.QUEUED for other in states.open_proposals(tx, row.mandate, row.subject)):
        # `states.move` makes it due
        row.cause = WAITS_FOR_EARLIER_CARD
        row.due_at = None
        return
    quorum = tx.config.connections[row.record.action.connection].quorum
    approvers = cards.eligible_approvers(tx, row)
    cap = tx.config.policy.cards_per_day
    today = (
        select(ShownCard.approver, func.count(), func.min(ShownCard.at))
        .where(col(ShownCard.approver).in_(approvers), ShownCard.at > tx.now - QUOTA_WINDOW)
        .group_by(col(ShownCard.approver))
    )
    full = {approver: first for approver, shown, first in tx.session.exec(today) if shown >= cap}
    if not full or len(approvers) - len(full) >= quorum:
        tx.session.add_all(ShownCard(approver=approver, proposal=row.id, at=tx.now) for approver in approvers)
        show_without_quota(tx, row)
        return
    if row.cause != CAP_REACHED:
        row.cause = CAP_REACHED
        notice = GateNotice(kind="queued", cause=str(cap), evidence=row.record.evidence)
        messages.queue_notice(tx, f"{row.mandate}:{tx.now.date()}", row.mandate, notice)
    row.due_at = min(min(full.values()) + QUOTA_WINDOW, tx.now + timedelta(hours=1))  # the operator may raise the cap
