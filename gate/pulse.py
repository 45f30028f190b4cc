"""Signs of life, for the bot's watchdog."""

from datetime import timedelta

from sqlmodel import col, func, select

from gate.store import Gate, Tx
from gate.tables import ParcelRow, Presence, ProposalRow
from shared.database import insert_new
from shared.delays import oldest_waiting
from shared.proposals import State
from shared.pulse import NEEDS_A_PERSON, Pulse
from shared.storage_faults import StorageFault


def note_executor(gate: Gate) -> None:
    now = gate.clock()
    with gate.db.read() as session:
        if (seen := session.get(Presence, "executor")) and abs(now - seen.at) < timedelta(seconds=10):
            return
    with gate.db.write() as session:
        insert_new(session, Presence(role="executor", at=now))
        session.get_one(Presence, "executor").at = now


def pulse(tx: Tx, fault: StorageFault | None = None) -> Pulse:
    seen = tx.session.get(Presence, "executor")
    granted = select(func.min(ProposalRow.changed_at)).where(ProposalRow.state == State.GRANTED)
    granted = granted.where(col(ProposalRow.recheck_failure).is_(None))  # the source's trouble, which its card tells
    stuck = select(ParcelRow.mandate, ParcelRow.error).where(col(ParcelRow.due_at).is_not(None))
    return Pulse(
        executor_at=seen.at if seen else None,
        granted_at=None if tx.head.frozen_by else tx.session.exec(granted).one(),
        undeliverable=dict(tx.session.exec(stuck.where(col(ParcelRow.error).in_(NEEDS_A_PERSON)).limit(1000)).all()),
        undelivered_since=oldest_waiting(tx.session, ParcelRow, col(ParcelRow.place).is_(None)),
        fault=fault,
    )
