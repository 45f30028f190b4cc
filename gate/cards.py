"""A proposal as people see it, built from the gate's record alone."""

from sqlmodel import col, select

from gate import policy, revisions
from gate.store import Tx
from gate.tables import OPEN, REPEATABLE, ParcelRow, ProposalRow, Vote
from shared.actions import Allow
from shared.actions.base import BaseAction
from shared.errors import Problem
from shared.mandates import Mandate
from shared.proposals import Card, State


def card(tx: Tx, row: ProposalRow) -> Card:
    connection = tx.config.connections.get(row.record.action.connection)
    eligible, voted = approvers(tx, row), voters(tx, row)
    restored_from = tx.mandate(row.mandate).restored_from
    if row.state is State.PENDING:
        voted = [person for person in voted if person in eligible]
    return Card(
        proposal=row.record,
        mandate=terms(tx, row),
        state=row.state,
        cause=row.cause,
        by=row.by,
        changed_at=row.changed_at,
        expires_at=row.expires_at,
        approved_by=voted,
        standing=row.standing is not None,
        needed=max((connection.quorum if connection else 1) - len(voted), 0),
        may_approve=[person for person in eligible if person not in voted],
        frozen=tx.head.frozen_by is not None,
        followed=followed(tx, row),
        can_undo=compensation(tx, row) is not None,
        can_propose_again=row.state in REPEATABLE and why_not_again(tx, row) is None,
        latest=row.latest,
        rechecking=row.state is State.GRANTED and row.needs_recheck and row.confirmed_at is None,
        recheck_failure=row.recheck_failure or "",
        earlier_edit=row.earlier_edit,
        thread_complete=thread_complete(tx, row),
        restored_from=restored_from if restored_from and row.created_at <= restored_from else None,
        earlier_unknown=_earlier_unknown(tx, row) if row.state is State.PENDING else None,
    )


def _earlier_unknown(tx: Tx, row: ProposalRow) -> str | None:
    """The last try that may have reached the destination, unless its outcome is known."""
    tries = select(ProposalRow).where(ProposalRow.mandate == row.mandate, ProposalRow.subject == row.subject)
    tries = tries.where(col(ProposalRow.state).in_((State.DONE, State.UNKNOWN)))
    last = tx.session.exec(tries.order_by(col(ProposalRow.created_at).desc()).limit(1)).first()
    return last.id if last and last.state is State.UNKNOWN else None


def terms(tx: Tx, row: ProposalRow) -> Mandate:
    """The watch as it is now. If it has another source since, as it was: the two may be for different readers."""
    mandate = tx.mandate(row.mandate)
    before = revisions.at_version(tx, mandate, row.record.mandate_version) if row.outdated else mandate.view()
    return before if revisions.is_superseded(before, mandate.view()) else mandate.view()


def is_of_earlier_source(tx: Tx, row: ProposalRow) -> bool:
    return terms(tx, row).version != tx.mandate(row.mandate).version


def thread_complete(tx: Tx, row: ProposalRow) -> bool:
    """Whether an action that is too long for its card stands whole in the card's thread."""
    if not row.record.thread_parts:
        return True
    parts = select(ParcelRow.due_at).where(col(ParcelRow.key).startswith(f"part:{row.id}:"))
    due = tx.session.exec(parts).all()
    return bool(due) and not any(due)


def why_not_again(tx: Tx, row: ProposalRow) -> str | None:
    """Why Propose again would be refused. The card offers it only where it would not."""
    mandate, action = tx.mandate(row.mandate), row.record.action
    others = select(ProposalRow.id).where(ProposalRow.mandate == row.mandate, ProposalRow.subject == row.subject)
    if followed(tx, row) or tx.session.exec(others.where(col(ProposalRow.state).in_(OPEN))).first():
        return "There is a newer proposal for this already."
    if isinstance(action, Allow):
        return "To ask for a standing permission again, edit the watch."
    if is_of_earlier_source(tx, row):
        return "The watch has another source now."
    try:
        if not row.record.undoes:
            if not (mandate.active or mandate.fulfilled) or (mandate.spec.until or tx.now) < tx.now:
                return "The watch has ended, so it can propose nothing more."
            policy.check_mandate(mandate.spec, action)
            if row.outdated:
                return "The source has changed since, so this is not proposed again."
        policy.check_action(tx.config, action, mandate.owner_as)
    except Problem as problem:
        return str(problem)
    return None


def approvers(tx: Tx, row: ProposalRow) -> list[str]:
    connection = tx.config.connections.get(row.record.action.connection)
    mandate = tx.mandate(row.mandate)
    authors = mandate.author, row.record.author, *row.editors
    return policy.approvers(connection, mandate.owner, *authors) if connection else []


def voters(tx: Tx, row: ProposalRow) -> list[str]:
    """Who approved these very bytes, or the standing permission under which they were signed."""
    approved = tx.proposal(row.standing) if row.standing else row
    votes = select(Vote.person).where(Vote.proposal == approved.id, Vote.digest == approved.record.digest)
    return list(tx.session.exec(votes.order_by(col(Vote.at), col(Vote.person))))


def followed(tx: Tx, row: ProposalRow) -> bool:
    if row.follower is None:
        return False
    follower = tx.proposal(row.follower)
    if row.state is State.DONE and follower.record.undoes != row.id:
        return False  # a second try from the time when the outcome was unknown
    return follower.state in (*OPEN, State.CLAIMED, State.DONE, State.UNKNOWN) or followed(tx, follower)


def compensation(tx: Tx, row: ProposalRow) -> BaseAction | None:
    if row.state is not State.DONE or row.reference is None or followed(tx, row):
        return None
    if is_of_earlier_source(tx, row):
        return None  # its card would show the old source's text to the readers of the new one
    return row.record.action.compensation(row.reference)
