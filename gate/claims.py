"""Offer grants to the executor, allow one claim of each, and record the reported outcome."""

from datetime import datetime, timedelta
from typing import Any

from sqlmodel import col, select
from sqlmodel.sql.expression import SelectOfScalar

from gate import messages, signing, states
from gate.store import Gate, Transaction
from gate.tables import ProposalRow
from shared.errors import UserError
from shared.grants import verify_grant
from shared.protocol.claims import ActionReport, ClaimAccepted, ClaimRequest, GrantOffer
from shared.protocol.messages import GateNotice
from shared.protocol.proposals import ProposalState

OFFER_RETRY_INTERVAL = timedelta(seconds=5)
START_WITHIN = timedelta(seconds=15)
REPORT_TIMEOUT = timedelta(seconds=60)
# The maximum age of a recheck when the grant is offered, and when it is claimed after the executor's own checks.
MAX_RECHECK_AGE_AT_OFFER = timedelta(seconds=4)
MAX_RECHECK_AGE_AT_CLAIM = timedelta(seconds=60)
DUPLICATE_REPLY_WINDOW = timedelta(days=1)
RECONCILE_WINDOW = timedelta(days=1)


def take_offers(gate: Gate) -> list[GrantOffer]:
    """Return the offers that are due. A grant whose recheck is too old is rechecked again instead of offered."""
    if not gate.db.any_due(ProposalRow.offer_at, gate.clock()):
        return []
    with gate.read() as tx:
        if not tx.session.exec(_due_offers(tx)).first():
            return []
    with gate.write() as tx:
        rows = []
        for row in tx.session.exec(_due_offers(tx)).all():
            if row.state is ProposalState.GRANTED and not row.is_rechecked_within(MAX_RECHECK_AGE_AT_OFFER, tx.now):
                row.offer_at = None
                row.recheck_at = tx.now
            else:
                row.offer_at = _next_offer_time(row, tx.now)
                rows.append(row)
        return [
            GrantOffer(
                proposal=row.id,
                token=row.grant or "",
                reconcile=row.state is ProposalState.UNKNOWN,
                connection=row.record.action.connection,
            )
            for row in rows
        ]


def claim_grant(gate: Gate, claim: ClaimRequest) -> ClaimAccepted:
    """Let the executor start the action, or raise UserError. Repeating the same attempt gets the same response."""
    with gate.write() as tx:
        row = tx.proposal(claim.proposal)
        if row.grant is None or row.grant != claim.token:
            raise UserError("The gate did not sign this grant for this proposal.")
        if row.state is ProposalState.CLAIMED and row.attempt == claim.attempt:
            return ClaimAccepted(deadline=row.changed_at + START_WITHIN)
        if row.state is not ProposalState.GRANTED:
            raise UserError(f"This grant cannot be claimed: the proposal is {row.state}.")
        if tx.head.frozen_by:
            raise UserError("Watchgate is frozen.")
        _check_no_conflict(tx, row)
        cause = _why_no_longer_allowed(tx, row, claim.token)
        if cause is None:
            if not row.is_rechecked_within(MAX_RECHECK_AGE_AT_CLAIM, tx.now):
                raise UserError("Its source has not been rechecked yet.")
            row.attempt = claim.attempt
            states.transition(tx, row, ProposalState.CLAIMED, expires_in=REPORT_TIMEOUT, attempt=claim.attempt)
            return ClaimAccepted(deadline=tx.now + START_WITHIN)
        states.transition(tx, row, ProposalState.NOT_DONE, cause)
    raise UserError(cause)  # raised outside the transaction, so that the new state is committed


def record_report(tx: Transaction, report: ActionReport) -> bool:
    """Record an action's outcome. Return False if the report does not change the state, as when it is repeated."""
    row = tx.proposal(report.proposal)
    outcome = ProposalState(report.result.outcome)
    if report.attempt is None:
        accepted = (row.state, outcome) in (
            (ProposalState.GRANTED, ProposalState.NOT_DONE),
            (ProposalState.UNKNOWN, ProposalState.DONE),
        )
    else:
        # NOT_DONE is final if no person set it. If one did, the executor may still report that the action was done.
        already_reported_not_done = row.state is ProposalState.NOT_DONE and row.by is None
        accepted = (
            row.attempt == report.attempt
            and outcome in states.TRANSITIONS.get(row.state, ())
            and not already_reported_not_done
        )
    if accepted:
        row.reference = report.result.reference
        row.excerpt = report.result.excerpt or None
        facts: dict[str, Any] = {"excerpt": row.excerpt} if row.excerpt else {}
        states.transition(tx, row, outcome, report.result.cause, reference=row.reference, **facts)
    elif (
        row.by
        and report.attempt
        and (row.attempt, row.state, outcome) == (report.attempt, ProposalState.DONE, ProposalState.NOT_DONE)
    ):
        # A person pressed "It happened", and the executor now reports that it did not. The state stays DONE, so record
        # the contradiction and notify that person.
        tx.append_to_ledger("contradicted", row, cause=report.result.cause)
        cause = f"It was confirmed as having happened, but the executor has reported since: {report.result.cause}"
        messages.queue_notice(
            tx, row.id, row.mandate, GateNotice(kind="not done", cause=cause, people=[row.by]), in_thread_of=row
        )
    return accepted


def _check_no_conflict(tx: Transaction, row: ProposalRow) -> None:
    """Refuse a claim that must wait for a running action. The grant is offered again later."""
    running = tx.session.exec(select(ProposalRow).where(ProposalRow.state == ProposalState.CLAIMED)).all()
    if tx.mandate(row.mandate).spec.once and any(other.mandate == row.mandate for other in running):
        raise UserError("The watch may act only once, and another of its actions is under way.")
    key = row.record.action.exclusive_key
    if key and any(other.record.action.exclusive_key == key for other in running):
        raise UserError("Another action on the same target is under way.")


def _due_offers(tx: Transaction) -> SelectOfScalar[ProposalRow]:
    due = select(ProposalRow).where(col(ProposalRow.offer_at) <= tx.now).order_by(col(ProposalRow.offer_at)).limit(8)
    return due.where(ProposalRow.state == ProposalState.UNKNOWN) if tx.head.frozen_by else due


def _next_offer_time(row: ProposalRow, now: datetime) -> datetime | None:
    """Return when to repeat an offer. For an unknown outcome, the interval doubles until the window ends."""
    if row.state is ProposalState.GRANTED:
        return now + OFFER_RETRY_INTERVAL
    unknown_for = now - row.changed_at
    return now + max(unknown_for, OFFER_RETRY_INTERVAL) if unknown_for < RECONCILE_WINDOW else None


def _why_no_longer_allowed(tx: Transaction, row: ProposalRow, token: str) -> str | None:
    try:
        grant = verify_grant(token, tx.keys.public_keys(), tx.now)
    except UserError as error:
        return f"The grant is not valid: {error}."
    if grant.epoch != tx.head.epoch or grant.digest != row.record.digest:
        return "The grant no longer matches the gate's record."
    if _is_already_answered(tx, row):
        return "Another card has answered this already, or may have."
    try:
        return (
            None if signing.valid_approvals(tx, row) else "The policy changed, and its approvals are no longer enough."
        )
    except UserError as error:
        return str(error)


def _is_already_answered(tx: Transaction, row: ProposalRow) -> bool:
    """Return whether another proposal has, or may have, replied to the same message.

    An earlier attempt does not count if a person chose to propose it again as this proposal.
    """
    if (reply_key := row.record.action.reply_key) is None:
        return False
    recent = select(ProposalRow).where(col(ProposalRow.state).in_((ProposalState.DONE, ProposalState.UNKNOWN)))
    for other in tx.session.exec(recent.where(ProposalRow.changed_at > row.created_at - DUPLICATE_REPLY_WINDOW)).all():
        if other.record.action.reply_key == reply_key:
            while other.follower and other.id != row.id:
                other = tx.proposal(other.follower)
            if other.id != row.id:
                return True
    return False
