"""What happens to mandates and proposals because time has passed."""

from collections.abc import Sequence

from sqlmodel import col, select

from gate import attention, cards, parcels, signing, states
from gate.store import Gate, Transaction
from gate.tables import MandateRow, ProposalRow
from shared.errors import UserError
from shared.parcels import GateNotice
from shared.proposals import ProposalState


def run_due_timers(gate: Gate) -> bool:
    """True if there was something to do, and so may be more."""
    if not any(gate.db.any_due(column, gate.clock()) for column in (MandateRow.ends_at, ProposalRow.due_at)):
        return False
    with gate.write() as tx:
        for mandate in _expired_mandates(tx):
            states.end_mandate(tx, mandate, "its time is up", by="gate")
        for row in _due_proposals(tx):
            if row.due_at and row.due_at <= tx.now:  # an earlier step may have moved it
                _advance_proposal(tx, row)
    return True


def _expired_mandates(tx: Transaction) -> Sequence[MandateRow]:
    return tx.session.exec(select(MandateRow).where(col(MandateRow.ends_at) <= tx.now).limit(100)).all()


def _due_proposals(tx: Transaction) -> Sequence[ProposalRow]:
    due = select(ProposalRow).where(col(ProposalRow.due_at) <= tx.now)
    return tx.session.exec(due.order_by(col(ProposalRow.created_at)).limit(100)).all()


def _advance_proposal(tx: Transaction, row: ProposalRow) -> None:
    match row.state:
        case ProposalState.QUEUED:
            try:
                signing.check_proposal_valid(tx, row)
            except UserError as problem:
                states.stop_proposal(tx, row, ProposalState.WITHDRAWN, str(problem))
            else:
                attention.show_or_queue(tx, row)
        case ProposalState.PENDING if row.expires_at and row.expires_at > tx.now:
            row.due_at = row.expires_at
            reminder = GateNotice(kind="reminder", people=cards.build_card(tx, row).may_approve)
            parcels.queue_notice(tx, row.id, row.mandate, reminder, in_thread_of=row)
        case ProposalState.PENDING:
            states.transition(tx, row, ProposalState.EXPIRED, "Nobody decided in time.")
        case ProposalState.GRANTED:
            states.transition(tx, row, ProposalState.NOT_DONE, f"The grant expired: {_why_unclaimed(tx, row)}.")
        case ProposalState.CLAIMED:
            states.transition(tx, row, ProposalState.UNKNOWN, "The executor took it and has not reported back.")
        case _:
            row.due_at = None


def _why_unclaimed(tx: Transaction, row: ProposalRow) -> str:
    if tx.head.frozen_by:
        return "Watchgate was frozen"
    if row.recheck_failure:
        return f"its source could not be read again ({row.recheck_failure.rstrip('.')})"
    return "no worker read its source again" if row.recheck_at else "no executor took it"
