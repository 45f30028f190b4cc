"""The recheck: between the last vote and the claim, a worker reads the proposal's source again.

The worker is trusted only to say whether the proposal is still current. It can delay or stop an action, but only the
grant can authorise one.
"""

from datetime import timedelta

from sqlmodel import col, select

from gate import drafts, follow, messages, states
from gate.store import Gate, Transaction
from gate.tables import ProposalRow
from shared.jobs.backoff import poll_interval
from shared.protocol.proposals import EXACT_VALUE_EFFECTS, Observation, ProposalState, Recheck, RecheckResult
from shared.text import shorten

RECHECK_REPEAT_INTERVAL = timedelta(seconds=10)  # ask again after this long, in case the worker has died
MIN_RETRY_DELAY = timedelta(seconds=5)
MAX_RETRY_DELAY = timedelta(minutes=1)


def take_rechecks(gate: Gate) -> list[Recheck]:
    if not gate.db.any_due(ProposalRow.recheck_at, gate.clock()):
        return []
    with gate.write() as tx:
        due = select(ProposalRow).where(col(ProposalRow.recheck_at) <= tx.now).order_by(col(ProposalRow.recheck_at))
        rows = tx.session.exec(due.limit(16)).all()
        for row in rows:
            # A freeze cancels the recheck, and the thaw schedules it again.
            row.recheck_at = None if tx.head.frozen_by and not row.is_following else tx.now + RECHECK_REPEAT_INTERVAL
        return [_build_recheck(tx, row) for row in rows if row.recheck_at]


def record_recheck_result(tx: Transaction, result: RecheckResult) -> bool:
    """Release, stop or delay the grant. Return False if the proposal is no longer waiting for a recheck."""
    row = tx.proposal(result.proposal)
    if row.is_following:
        follow.record_reading(tx, row, result)
        return True
    if row.state is not ProposalState.GRANTED or row.recheck_at is None:
        return False
    if result.outcome == "failed":
        _schedule_retry(tx, row, result)
        return True
    row.recheck_at = row.recheck_failure = None
    tx.append_to_ledger("rechecked", row, outcome=result.outcome, reading=result.reading)
    reading = shorten(" ".join(result.reading.split()), 300)
    # The proposal is already approved, so `stop_proposal` ends it as NOT_DONE, although it is passed WITHDRAWN below.
    if result.outcome == "missing":
        states.stop_proposal(tx, row, ProposalState.WITHDRAWN, f"Watchgate checked the source again, and {reading}")
    if result.request:
        drafts.handle_request(tx, result.request)
    if row.state is not ProposalState.GRANTED:  # it has been withdrawn or replaced
        return True
    if result.outcome == "false" or (result.outcome == "changed" and row.record.effect in EXACT_VALUE_EFFECTS):
        row.outdated = True
        states.stop_proposal(tx, row, ProposalState.WITHDRAWN, f"The source changed again: “{reading}”.")
    else:
        if result.outcome == "changed":
            row.latest = Observation(text=result.reading, at=tx.now)
        row.confirmed_at = row.offer_at = tx.now
        messages.queue_card_update(tx, row)
    return True


def _schedule_retry(tx: Transaction, row: ProposalRow, result: RecheckResult) -> None:
    """Retry a failed recheck at growing intervals, until the grant expires."""
    backoff = poll_interval(tx.now - row.changed_at, 2, MIN_RETRY_DELAY, MAX_RETRY_DELAY)
    retry_after = timedelta(seconds=min(result.retry_after, 86_400))  # the worker's figure is not trusted
    row.recheck_at = tx.now + max(backoff, retry_after)
    row.confirmed_at = None
    if row.recheck_failure != result.reading:
        row.recheck_failure = result.reading
        messages.queue_card_update(tx, row)


def _build_recheck(tx: Transaction, row: ProposalRow) -> Recheck:
    return Recheck(
        proposal=row.id,
        mandate=tx.mandate(row.mandate).to_mandate(),
        subject=row.subject.removeprefix("source:"),
        basis=row.basis,
        evidence=row.record.evidence,
        follow=row.follow,
    )
