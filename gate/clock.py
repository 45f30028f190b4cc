"""Repairing the gate's waits after its clock was ahead for a while."""

from datetime import timedelta

from sqlmodel import col

from gate.claims import RECONCILE_WINDOW, REPORT_TIMEOUT
from gate.signing import GRANT_LIFETIME
from gate.store import Gate
from gate.tables import ProposalRow, ShownCard, metadata
from shared.clock import CLOCK_REPAIR_MARGIN, clamp_times, repair_queues
from shared.proposals import ProposalState


class ClockRepair:
    def __init__(self, gate: Gate) -> None:
        self._gate, self._last_run_at = gate, gate.clock()

    def repair_waits(self) -> None:
        with self._gate.db.write() as session:
            now, state = self._gate.clock(), col(ProposalRow.state)
            repair_queues(session, metadata, now, went_back=now < self._last_run_at - CLOCK_REPAIR_MARGIN)
            clamp_times(session, col(ShownCard.at), now, now)
            clamp_times(session, col(ProposalRow.recheck_at), now + GRANT_LIFETIME, now)
            clamp_times(session, col(ProposalRow.offer_at), now, now, state == ProposalState.GRANTED)
            clamp_times(session, col(ProposalRow.offer_at), now + RECONCILE_WINDOW, now)
            lives = {
                ProposalState.QUEUED: timedelta(hours=1),
                ProposalState.PENDING: timedelta(days=self._gate.config.policy.card_days),
                ProposalState.GRANTED: GRANT_LIFETIME,
                ProposalState.CLAIMED: REPORT_TIMEOUT,
            }
            for waiting, life in lives.items():
                for column in (ProposalRow.due_at, ProposalRow.expires_at):
                    clamp_times(session, col(column), now + life, now + life, state == waiting)
        self._last_run_at = now
