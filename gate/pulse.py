"""Signs of life, for the bot's watchdog."""

from datetime import timedelta

from sqlmodel import col, func, select

from gate.store import Gate, Transaction
from gate.tables import GateMessageRow, LastSeen, ProposalRow
from shared.database import insert_new
from shared.delays import oldest_queued_at
from shared.proposals import ProposalState
from shared.pulse import UNDELIVERABLE_REASONS, GateHealth
from shared.storage_faults import StorageFault


def record_executor_seen(gate: Gate) -> None:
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
    granted = granted.where(col(ProposalRow.recheck_failure).is_(None))  # the source's trouble, which its card tells
    stuck = select(GateMessageRow.mandate, GateMessageRow.error).where(col(GateMessageRow.due_at).is_not(None))
    return GateHealth(
        executor_at=seen.at if seen else None,
        granted_at=None if tx.head.frozen_by else tx.session.exec(granted).one(),
        undeliverable=dict(
            tx.session.exec(stuck.where(col(GateMessageRow.error).in_(UNDELIVERABLE_REASONS)).limit(1000)).all()
        ),
        undelivered_since=oldest_queued_at(tx.session, GateMessageRow, col(GateMessageRow.place).is_(None)),
        fault=fault,
    )
