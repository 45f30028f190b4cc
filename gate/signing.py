"""Decide whether a proposal may be granted, and sign the grant. No other module signs one."""

from datetime import timedelta

from sqlmodel import col, func, select

from gate import cards, policy, states
from gate.store import Transaction
from gate.tables import MandateRow, ProposalRow
from shared.actions import StandingPermission
from shared.errors import UserError
from shared.grants import GRANT_JWT_TYPE, GrantClaims
from shared.protocol.proposals import ProposalState
from shared.registry import Connection

GRANT_LIFETIME = timedelta(minutes=15)


def check_proposal_valid(tx: Transaction, row: ProposalRow) -> Connection:
    """Return the proposal's connection. Raise UserError unless the mandate and the policy still allow it."""
    mandate = tx.mandate(row.mandate)
    if mandate.version != row.record.mandate_version or (mandate.ends_at and mandate.ends_at <= tx.now):
        raise UserError("The watch has changed or ended since this was proposed.")
    if isinstance(row.record.action, StandingPermission) and row.record.action.until <= tx.now:
        raise UserError("The period of this standing permission has already ended.")
    return policy.check_still_allowed(tx.config, row.record, mandate.owner_as)


def valid_approvals(tx: Transaction, row: ProposalRow) -> list[str]:
    """Return the voters who count, or [] if there is no quorum. Raise UserError if the proposal is not allowed."""
    connection = check_proposal_valid(tx, row)
    if row.standing and not standing_daily_limit(tx, tx.mandate(row.mandate)):
        return []
    eligible = cards.eligible_approvers(tx, row)
    counted = [person for person in cards.load_voters(tx, row) if person in eligible]
    return counted if len(counted) >= connection.quorum else []


def grant_if_approved(tx: Transaction, row: ProposalRow) -> bool:
    """Sign the grant if the proposal has its quorum, and return whether it has.

    A standing permission needs no grant: the gate puts it into effect itself.
    """
    approved_by = valid_approvals(tx, row)
    if not approved_by:
        return False
    record = row.record
    if isinstance(record.action, StandingPermission):
        tx.mandate(row.mandate).standing = row.id
        states.transition(tx, row, ProposalState.DONE)
        return True
    claims = GrantClaims(
        version=1,
        aud="watchgate-executor",
        jti=record.id,
        iat=int(tx.now.timestamp()),
        exp=int((tx.now + GRANT_LIFETIME).timestamp()),
        digest=record.digest,
        mandate=record.mandate,
        action=record.action,
        destination=record.destination,
        effect=record.effect,
        approvers=approved_by,
        standing=row.standing is not None,
        policy=tx.config.version,
        epoch=tx.head.epoch,
    )
    row.grant = tx.keys.sign(GRANT_JWT_TYPE, claims)
    states.transition(tx, row, ProposalState.GRANTED, expires_in=GRANT_LIFETIME, grant=row.grant, standing=row.standing)
    if row.standing and row.basis:  # there was no wait for votes, so the original check may still count as the recheck
        row.confirmed_at = row.basis.at
    else:
        # If a recheck must come first, this cancels the offer that `transition` has just scheduled.
        row.schedule_recheck_or_offer(tx.now)
    return True


def grant_if_standing(tx: Transaction, row: ProposalRow) -> bool:
    """Sign the grant without a vote if a standing permission covers it, and return whether it was signed."""
    mandate = tx.mandate(row.mandate)
    per_day = standing_daily_limit(tx, mandate)
    then = mandate.spec.then
    if not per_day or row.record.effect != "record" or then is None or row.record.action.verb != then.action:
        return False
    granted_today = select(func.count()).where(
        ProposalRow.mandate == mandate.id,
        col(ProposalRow.standing).is_not(None),
        ProposalRow.created_at > tx.now - timedelta(days=1),
    )
    if tx.session.exec(granted_today).one() >= per_day:
        return False
    row.standing = mandate.standing
    if not grant_if_approved(tx, row):
        row.standing = None
    return row.standing is not None


def standing_daily_limit(tx: Transaction, mandate: MandateRow) -> int:
    """Return how many actions a day need no press: the lower of the approved limit and the policy's current one."""
    permission = tx.proposal(mandate.standing).record if mandate.standing else None
    if permission is None or not isinstance(permission.action, StandingPermission) or permission.action.until <= tx.now:
        return 0
    try:
        limits = policy.standing_limits(
            policy.check_still_allowed(tx.config, permission, mandate.owner_as), mandate.spec.then
        )
    except UserError:
        return 0
    return min(permission.action.per_day, limits.per_day) if limits else 0
