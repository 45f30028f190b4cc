"""Counts for the metrics and the admin page."""

from sqlmodel import col, func, select

from gate.store import Transaction
from gate.tables import GateMessageRow, ProposalRow
from shared.proposals import ProposalState
from shared.statistics import GateStatistics


def gate_statistics(tx: Transaction) -> GateStatistics:
    by_state = tx.session.exec(select(ProposalRow.state, func.count()).group_by(ProposalRow.state))
    return GateStatistics(
        proposals=dict.fromkeys(ProposalState, 0) | dict(by_state.all()),
        parcels=tx.session.exec(select(func.count()).where(col(GateMessageRow.due_at).is_not(None))).one(),
        frozen=tx.head.frozen_by is not None,
    )
