"""Limit how many cards each approver is shown in a day. Further cards are queued."""

from datetime import timedelta

from sqlmodel import col, func, select

from gate import cards, messages, states
from gate.store import Transaction
from gate.tables import ProposalRow, ShownCard
from shared.protocol.messages import GateNotice
from shared.protocol.proposals import CAP_REACHED, ProposalState

QUOTA_WINDOW = timedelta(days=1)
WAITS_FOR_EARLIER_CARD = "It waits until the card before it is decided."


def show_without_quota(tx: Transaction, row: ProposalRow) -> None:
    """Show a card without counting it, as when it replaces a card for the same decision."""
    lifetime = timedelta(days=tx.config.policy.card_days)
    states.transition(tx, row, ProposalState.PENDING, expires_in=lifetime)  # also queues the card for the bot
    row.due_at = tx.now + lifetime / 2  # when the reminder is sent


def show_or_queue(tx: Transaction, row: ProposalRow) -> None:
    """Show a new card if enough of its approvers are below the daily cap, or else queue it.

    A card that only replaces one that was already shown skips the cap, through `show_without_quota`.
    """
    if any(other.state is not ProposalState.QUEUED for other in states.open_proposals(tx, row.mandate, row.subject)):
        # `states.transition` makes this proposal due when the earlier one closes.
        row.cause = WAITS_FOR_EARLIER_CARD
        row.due_at = None
        return
    quorum = tx.config.connections[row.record.action.connection].quorum
    approvers = cards.eligible_approvers(tx, row)
    cap = tx.config.policy.cards_per_day
    shown_today = (
        select(ShownCard.approver, func.count(), func.min(ShownCard.at))
        .where(col(ShownCard.approver).in_(approvers), ShownCard.at > tx.now - QUOTA_WINDOW)
        .group_by(col(ShownCard.approver))
    )
    at_cap = {
        approver: first_shown_at for approver, shown, first_shown_at in tx.session.exec(shown_today) if shown >= cap
    }
    if not at_cap or len(approvers) - len(at_cap) >= quorum:
        tx.session.add_all(ShownCard(approver=approver, proposal=row.id, at=tx.now) for approver in approvers)
        show_without_quota(tx, row)
        return
    if row.cause != CAP_REACHED:
        row.cause = CAP_REACHED
        # In this kind of notice, `cause` holds the cap.
        notice = GateNotice(kind="queued", cause=str(cap), evidence=row.record.evidence)
        messages.queue_notice(tx, f"{row.mandate}:{tx.now.date()}", row.mandate, notice)
    row.due_at = min(min(at_cap.values()) + QUOTA_WINDOW, tx.now + timedelta(hours=1))  # the operator may raise the cap
