"""The only place where a grant is signed, and the conditions for it."""

from datetime import timedelta

from sqlmodel import col, func, select

from gate import cards, policy, states
from gate.store import Tx
from gate.tables import MandateRow, ProposalRow
from shared.actions import Allow
from shared.connections import Connection
from shared.errors import Problem
from shared.grants import GRANT, GrantClaims
from shared.proposals import State

GRANT_LIFE = timedelta(minutes=15)


def check_valid(tx: Tx, row: ProposalRow) -> Connection:
    """Refuse unless mandate and policy still allow this proposal."""
    mandate = tx.mandate(row.mandate)
    if mandate.version != row.record.mandate_version or (mandate.ends_at and mandate.ends_at <= tx.now):
        raise Problem("The watch has changed or ended since this was proposed.")
    if isinstance(row.record.action, Allow) and row.record.action.until <= tx.now:
        raise Problem("The time that it was to allow has passed.")
    return policy.check_unchanged(tx.config, row.record, mandate.owner_as)


def approvals(tx: Tx, row: ProposalRow) -> list[str]:
    """The votes that count, or none if they are too few. Refuses a proposal that is no longer allowed."""
    connection = check_valid(tx, row)
    if row.standing and not standing_per_day(tx, tx.mandate(row.mandate)):
        return []
    eligible = cards.approvers(tx, row)
    counted = [person for person in cards.voters(tx, row) if person in eligible]
    return counted if len(counted) >= connection.quorum else []


def grant_if_approved(tx: Tx, row: ProposalRow) -> bool:
    approved_by = approvals(tx, row)
    if not approved_by:
        return False
    record = row.record
    if isinstance(record.action, Allow):
        tx.mandate(row.mandate).standing = row.id
        states.move(tx, row, State.DONE)
        return True
    claims = GrantClaims(
        version=1,
        aud="watchgate-executor",
        jti=record.id,
        iat=int(tx.now.timestamp()),
        exp=int((tx.now + GRANT_LIFE).timestamp()),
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
    row.grant = tx.keys.sign(GRANT, claims)
    states.move(tx, row, State.GRANTED, lasts=GRANT_LIFE, grant=row.grant, standing=row.standing)
    if row.standing and row.basis:  # no vote was waited for, so the check that saw it may still be fresh
        row.confirmed_at = row.basis.at
    else:
        row.prepare_offer(tx.now)
    return True


def grant_if_standing(tx: Tx, row: ProposalRow) -> bool:
    mandate = tx.mandate(row.mandate)
    per_day = standing_per_day(tx, mandate)
    then = mandate.spec.then
    if not per_day or row.record.effect != "record" or then is None or row.record.action.verb != then.action:
        return False
    signed = select(func.count()).where(
        ProposalRow.mandate == mandate.id,
        col(ProposalRow.standing).is_not(None),
        ProposalRow.created_at > tx.now - timedelta(days=1),
    )
    if tx.session.exec(signed).one() >= per_day:
        return False
    row.standing = mandate.standing
    if not grant_if_approved(tx, row):
        row.standing = None
    return row.standing is not None


def standing_per_day(tx: Tx, mandate: MandateRow) -> int:
    """How many actions a day need no press: the lower of what was approved and what the policy allows now."""
    allowed = tx.proposal(mandate.standing).record if mandate.standing else None
    if allowed is None or not isinstance(allowed.action, Allow) or allowed.action.until <= tx.now:
        return 0
    try:
        standing = policy.standing(policy.check_unchanged(tx.config, allowed, mandate.owner_as), mandate.spec.then)
    except Problem:
        return 0
    return min(allowed.action.per_day, standing.per_day) if standing else 0
