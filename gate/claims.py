"""The executor's side: offers, the one claim of each grant, and reports."""

from datetime import datetime, timedelta

from sqlmodel import col, select
from sqlmodel.sql.expression import SelectOfScalar

from gate import parcels, signing, states
from gate.store import Gate, Tx
from gate.tables import ProposalRow
from shared.claims import Claim, Claimed, Offer, Report
from shared.errors import Problem
from shared.grants import verify
from shared.parcels import GateNotice
from shared.proposals import State

OFFER_AGAIN = timedelta(seconds=5)
START_WITHIN = timedelta(seconds=15)
SILENT_AFTER = timedelta(seconds=60)
# How old a fresh check may be when a grant is offered, and when it is claimed after the executor's own checks.
FRESH_FOR_OFFER, FRESH_FOR_CLAIM = timedelta(seconds=4), timedelta(seconds=60)
ANSWER_SHOWS_WITHIN = timedelta(days=1)
RECONCILE_FOR = timedelta(days=1)


def offers(gate: Gate) -> list[Offer]:
    if not gate.db.any_due(ProposalRow.offer_at, gate.clock()):
        return []
    with gate.read() as tx:
        if not tx.session.exec(_due(tx)).first():
            return []
    with gate.write() as tx:
        rows = []
        for row in tx.session.exec(_due(tx)).all():
            if row.state is State.GRANTED and not row.confirmed_within(FRESH_FOR_OFFER, tx.now):
                row.offer_at, row.recheck_at = None, tx.now
            else:
                row.offer_at = _next_offer(row, tx.now)
                rows.append(row)
        return [Offer(proposal=row.id, token=row.grant or "", reconcile=row.state is State.UNKNOWN) for row in rows]


def claim(gate: Gate, asked: Claim) -> Claimed:
    with gate.write() as tx:
        row = tx.proposal(asked.proposal)
        if row.grant is None or row.grant != asked.token:
            raise Problem("The gate did not sign this grant for this proposal.")
        if row.state is State.CLAIMED and row.attempt == asked.attempt:
            return Claimed(deadline=row.changed_at + START_WITHIN)
        if row.state is not State.GRANTED:
            raise Problem(f"This grant cannot be claimed: the proposal is {row.state}.")
        if tx.head.frozen_by:
            raise Problem("Watchgate is frozen.")
        _check_turn(tx, row)
        cause = _no_longer_allowed(tx, row, asked.token)
        if cause is None:
            if not row.confirmed_within(FRESH_FOR_CLAIM, tx.now):
                raise Problem("Its source has not been read again yet.")
            row.attempt = asked.attempt
            states.move(tx, row, State.CLAIMED, lasts=SILENT_AFTER, attempt=asked.attempt)
            return Claimed(deadline=tx.now + START_WITHIN)
        states.move(tx, row, State.NOT_DONE, cause)
    raise Problem(cause)  # after the commit


def report(tx: Tx, told: Report) -> bool:
    """False where the report changes nothing, as when it is a repeat."""
    row, outcome = tx.proposal(told.proposal), State(told.result.outcome)
    if told.attempt is None:
        counts = (row.state, outcome) in ((State.GRANTED, State.NOT_DONE), (State.UNKNOWN, State.DONE))
    else:
        reported = row.state is State.NOT_DONE and row.by is None
        counts = row.attempt == told.attempt and outcome in states.NEXT.get(row.state, ()) and not reported
    if counts:
        row.reference = told.result.reference
        states.move(tx, row, outcome, told.result.cause, reference=row.reference)
    elif row.by and told.attempt and (row.attempt, row.state, outcome) == (told.attempt, State.DONE, State.NOT_DONE):
        tx.append("contradicted", row, cause=told.result.cause)
        cause = f"It was confirmed as having happened, but the executor has reported since: {told.result.cause}"
        parcels.notify(tx, row.id, row.mandate, GateNotice(kind="not done", cause=cause, people=[row.by]), under=row)
    return counts


def _check_turn(tx: Tx, row: ProposalRow) -> None:
    """Refuse a claim that has to wait for an action under way. Its grant is offered again."""
    started = tx.session.exec(select(ProposalRow).where(ProposalRow.state == State.CLAIMED)).all()
    if tx.mandate(row.mandate).spec.once and any(other.mandate == row.mandate for other in started):
        raise Problem("The watch is to act once, and another of its actions is under way.")
    key = row.record.action.exclusive_key
    if key and any(other.record.action.exclusive_key == key for other in started):
        raise Problem("Another action on the same thing is under way.")


def _due(tx: Tx) -> SelectOfScalar[ProposalRow]:
    due = select(ProposalRow).where(col(ProposalRow.offer_at) <= tx.now).order_by(col(ProposalRow.offer_at)).limit(8)
    return due.where(ProposalRow.state == State.UNKNOWN) if tx.head.frozen_by else due


def _next_offer(row: ProposalRow, now: datetime) -> datetime | None:
    if row.state is State.GRANTED:
        return now + OFFER_AGAIN
    unknown_for = now - row.changed_at
    return now + max(unknown_for, OFFER_AGAIN) if unknown_for < RECONCILE_FOR else None


def _no_longer_allowed(tx: Tx, row: ProposalRow, token: str) -> str | None:
    try:
        grant = verify(token, tx.keys.public(), tx.now)
    except Problem as problem:
        return f"The grant is not valid: {problem}."
    if grant.epoch != tx.head.epoch or grant.digest != row.record.digest:
        return "The grant no longer matches the gate's record."
    if _is_answered(tx, row):
        return "Another card has answered this already, or may have."
    try:
        return None if signing.approvals(tx, row) else "The policy changed, and its approvals are no longer enough."
    except Problem as problem:
        return str(problem)


def _is_answered(tx: Tx, row: ProposalRow) -> bool:
    """By another proposal than the one from which a person has proposed this again."""
    if (question := row.record.action.answers) is None:
        return False
    recent = select(ProposalRow).where(col(ProposalRow.state).in_((State.DONE, State.UNKNOWN)))
    for other in tx.session.exec(recent.where(ProposalRow.changed_at > row.created_at - ANSWER_SHOWS_WITHIN)).all():
        if other.record.action.answers == question:
            while other.follower and other.id != row.id:
                other = tx.proposal(other.follower)
            if other.id != row.id:
                return True
    return False
