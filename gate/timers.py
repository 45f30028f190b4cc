"""Expire mandates and proposals, send reminders, and repair due times after the clock was wrong."""

from collections.abc import Sequence
from datetime import timedelta

from sqlmodel import col, select

from gate import cards, follow, messages, quota, signing, states
from gate.claims import RECONCILE_WINDOW, REPORT_TIMEOUT
from gate.signing import GRANT_LIFETIME
from gate.store import Gate, Transaction
from gate.tables import MandateRow, ProposalRow, ShownCard, metadata
from shared.errors import UserError
from shared.jobs.clock_repair import CLOCK_REPAIR_MARGIN, clamp_times, repair_queues
from shared.protocol.messages import GateNotice
from shared.protocol.proposals import ProposalState


def run_due_timers(gate: Gate) -> bool:
    """Handle one batch of due mandates and proposals. Return True if any were due, since more may remain."""
    if not any(gate.db.any_due(column, gate.clock()) for column in (MandateRow.ends_at, ProposalRow.due_at)):
        return False
    with gate.write() as tx:
        for mandate in _expired_mandates(tx):
            states.end_mandate(tx, mandate, "its time is up", by="gate")
        for row in _due_proposals(tx):
            if row.due_at and row.due_at <= tx.now:  # handling an earlier row may have changed this one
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
            except UserError as error:
                states.stop_proposal(tx, row, ProposalState.WITHDRAWN, str(error))
            else:
                quota.show_or_queue(tx, row)
        case ProposalState.PENDING if row.expires_at and row.expires_at > tx.now:
            row.due_at = row.expires_at
            reminder = GateNotice(kind="reminder", people=cards.build_card(tx, row).may_approve)
            messages.queue_notice(tx, row.id, row.mandate, reminder, in_thread_of=row)
        case ProposalState.PENDING:
            states.transition(tx, row, ProposalState.EXPIRED, "Nobody decided in time.")
        case ProposalState.GRANTED:
            states.transition(tx, row, ProposalState.NOT_DONE, f"The grant expired: {_why_unclaimed(tx, row)}.")
        case ProposalState.CLAIMED:
            states.transition(tx, row, ProposalState.UNKNOWN, "The executor claimed it and has not reported back.")
        case ProposalState.DONE if row.is_following:
            follow.time_out(tx, row)
        case _:
            row.due_at = None


def _why_unclaimed(tx: Transaction, row: ProposalRow) -> str:
    if tx.head.frozen_by:
        return "Watchgate was frozen"
    if row.recheck_failure:
        return f"its source could not be rechecked ({row.recheck_failure.rstrip('.')})"
    return "no worker rechecked its source" if row.recheck_at else "no executor claimed it"


class ClockRepair:
    """Brings forward due times that are too far in the future because the clock was ahead for a while."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._last_run_at = gate.clock()

    def repair_waits(self) -> None:
        with self._gate.db.write() as session:
            now = self._gate.clock()
            state = col(ProposalRow.state)
            repair_queues(session, metadata, now, went_back=now < self._last_run_at - CLOCK_REPAIR_MARGIN)
            clamp_times(session, col(ShownCard.at), now, now)
            clamp_times(session, col(ProposalRow.recheck_at), now + GRANT_LIFETIME, now)
            clamp_times(session, col(ProposalRow.offer_at), now, now, state == ProposalState.GRANTED)
            clamp_times(session, col(ProposalRow.offer_at), now + RECONCILE_WINDOW, now)
            lifetimes = {
                ProposalState.QUEUED: timedelta(hours=1),
                ProposalState.PENDING: timedelta(days=self._gate.config.policy.card_days),
                ProposalState.GRANTED: GRANT_LIFETIME,
                ProposalState.CLAIMED: REPORT_TIMEOUT,
            }
            for waiting_state, lifetime in lifetimes.items():
                for column in (ProposalRow.due_at, ProposalRow.expires_at):
                    clamp_times(session, col(column), now + lifetime, now + lifetime, state == waiting_state)
        self._last_run_at = now
