"""The gate's health for the bot's watchdog, and its statistics for the metrics and the admin page."""

from datetime import timedelta

from sqlmodel import col, func, select

from gate.store import Gate, Transaction
from gate.tables import GateMessageRow, LastSeen, ProposalRow
from shared.database import StorageFault, insert_new
from shared.jobs.queue import oldest_queued_at
from shared.protocol.proposals import ProposalState
from shared.protocol.queries import UNDELIVERABLE_REASONS, GateHealth, GateStatistics


def record_executor_seen(gate: Gate) -> None:
    """Record that an executor asked for work, writing no more often than every ten seconds."""
    now = gate.clock()
    with gate.db.read() as session:
        if (seen := session.get(LastSeen, "executor")) and abs(now - seen.at) < timedelta(seconds=10):
            return
    with gate.db.write() as session:
        insert_new(session, LastSeen(role="executor", at=now))
        session.get_one(LastSeen, "executor").at = now


def gate_health(tx: Transaction, fault: StorageFault | None = None) -> GateHealth:
    seen = tx.session.get(LastSeen, "executor")
    granted = select(func.min(ProposalRow.changed_at)).where(ProposalRow.state == ProposalState.GRANTED)
    granted = granted.where(col(ProposalRow.recheck_failure).is_(None))  # a failing source is reported on its card
    stuck = select(GateMessageRow.mandate, GateMessageRow.error).where(col(GateMessageRow.due_at).is_not(None))
    undeliverable = col(GateMessageRow.error).in_(UNDELIVERABLE_REASONS)
    return GateHealth(
        executor_at=seen.at if seen else None,
        granted_at=None if tx.head.frozen_by else tx.session.exec(granted).one(),
        undeliverable=dict(tx.session.exec(stuck.where(undeliverable).limit(1000)).all()),
        undelivered_since=oldest_queued_at(
            tx.session, GateMessageRow, col(GateMessageRow.place).is_(None), ~undeliverable
        ),
        fault=fault,
    )


def gate_statistics(tx: Transaction) -> GateStatistics:
    by_state = tx.session.exec(select(ProposalRow.state, func.count()).group_by(ProposalRow.state))
    return GateStatistics(
        proposals=dict.fromkeys(ProposalState, 0) | dict(by_state.all()),
        undelivered_messages=tx.session.exec(select(func.count()).where(col(GateMessageRow.due_at).is_not(None))).one(),
        frozen=tx.head.frozen_by is not None,
    )
