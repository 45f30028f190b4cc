"""Repairing the gate's waits after its clock was ahead for a while."""

from datetime import timedelta

from sqlmodel import col

from gate.claims import RECONCILE_FOR, SILENT_AFTER
from gate.signing import GRANT_LIFE
from gate.store import Gate
from gate.tables import Attention, ProposalRow, metadata
from shared.clock import SLACK, pull_in, repair_queues
from shared.proposals import State


class ClockRepair:
    def __init__(self, gate: Gate) -> None:
        self._gate, self._last = gate, gate.clock()

    def repair_waits(self) -> None:
        with self._gate.db.write() as session:
            now, state = self._gate.clock(), col(ProposalRow.state)
            repair_queues(session, metadata, now, went_back=now < self._last - SLACK)
            pull_in(session, col(Attention.at), now, now)
            pull_in(session, col(ProposalRow.recheck_at), now + GRANT_LIFE, now)
            pull_in(session, col(ProposalRow.offer_at), now, now, state == State.GRANTED)
            pull_in(session, col(ProposalRow.offer_at), now + RECONCILE_FOR, now)
            lives = {
                State.QUEUED: timedelta(hours=1),
                State.PENDING: timedelta(days=self._gate.config.policy.card_days),
                State.GRANTED: GRANT_LIFE,
                State.CLAIMED: SILENT_AFTER,
            }
            for waiting, life in lives.items():
                for column in (ProposalRow.due_at, ProposalRow.expires_at):
                    pull_in(session, col(column), now + life, now + life, state == waiting)
        self._last = now
