"""What happens to mandates and proposals because time has passed."""

from collections.abc import Sequence

from sqlmodel import col, select

from gate import attention, cards, parcels, signing, states
from gate.store import Gate, Tx
from gate.tables import MandateRow, ProposalRow
from shared.errors import Problem
from shared.parcels import GateNotice
from shared.proposals import State


def tick(gate: Gate) -> bool:
    """True if there was something to do, and so may be more."""
    if not any(gate.db.any_due(column, gate.clock()) for column in (MandateRow.ends_at, ProposalRow.due_at)):
        return False
    with gate.write() as tx:
        for mandate in _ending(tx):
            states.end(tx, mandate, "its time is up", by="gate")
        for row in _due(tx):
            if row.due_at and row.due_at <= tx.now:  # an earlier step may have moved it
                _advance(tx, row)
    return True


def _ending(tx: Tx) -> Sequence[MandateRow]:
    return tx.session.exec(select(MandateRow).where(col(MandateRow.ends_at) <= tx.now).limit(100)).all()


def _due(tx: Tx) -> Sequence[ProposalRow]:
    due = select(ProposalRow).where(col(ProposalRow.due_at) <= tx.now)
    return tx.session.exec(due.order_by(col(ProposalRow.created_at)).limit(100)).all()


def _advance(tx: Tx, row: ProposalRow) -> None:
    match row.state:
        case State.QUEUED:
            try:
                signing.check_valid(tx, row)
            except Problem as problem:
                states.stop(tx, row, State.WITHDRAWN, str(problem))
            else:
                attention.show_or_queue(tx, row)
        case State.PENDING if row.expires_at and row.expires_at > tx.now:
            row.due_at = row.expires_at
            reminder = GateNotice(kind="reminder", people=cards.card(tx, row).may_approve)
            parcels.notify(tx, row.id, row.mandate, reminder, under=row)
        case State.PENDING:
            states.move(tx, row, State.EXPIRED, "Nobody decided in time.")
        case State.GRANTED:
            states.move(tx, row, State.NOT_DONE, f"The grant expired: {_why_unclaimed(tx, row)}.")
        case State.CLAIMED:
            states.move(tx, row, State.UNKNOWN, "The executor took it and has not reported back.")
        case _:
            row.due_at = None


def _why_unclaimed(tx: Tx, row: ProposalRow) -> str:
    if tx.head.frozen_by:
        return "Watchgate was frozen"
    if row.recheck_failure:
        return f"its source could not be read again ({row.recheck_failure.rstrip('.')})"
    return "no worker read its source again" if row.recheck_at else "no executor took it"
