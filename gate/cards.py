"""Build the card that people see for a proposal, using only the gate's own records."""

from sqlmodel import col, select

from gate import policy, revisions, tool_edits
from gate.store import Transaction
from gate.tables import REPEATABLE_STATES, GateMessageRow, ProposalRow, Vote
from shared.actions import StandingPermission
from shared.errors import UserError
from shared.interfaces.action import BaseAction
from shared.protocol.mandates import Mandate
from shared.protocol.proposals import OPEN_STATES, Card, EditField, ProposalState
from shared.tools.action import ToolCall


def build_card(tx: Transaction, row: ProposalRow) -> Card:
    connection = tx.config.connections.get(row.record.action.connection)
    eligible = eligible_approvers(tx, row)
    voters = load_voters(tx, row)
    restored_from = tx.mandate(row.mandate).restored_from
    if row.state is ProposalState.PENDING:
        voters = [person for person in voters if person in eligible]
    return Card(
        proposal=row.record,
        mandate=mandate_for_card(tx, row),
        state=row.state,
        cause=row.cause,
        by=row.by,
        changed_at=row.changed_at,
        expires_at=row.expires_at,
        approved_by=voters,
        standing=row.standing is not None,
        needed=max((connection.quorum if connection else 1) - len(voters), 0),
        may_approve=[person for person in eligible if person not in voters],
        frozen=tx.head.frozen_by is not None,
        followed=has_follow_up(tx, row),
        can_undo=undo_action_for(tx, row) is not None,
        can_propose_again=row.state in REPEATABLE_STATES and why_cannot_propose_again(tx, row) is None,
        latest=row.latest,
        rechecking=row.state is ProposalState.GRANTED and row.needs_recheck and row.confirmed_at is None,
        recheck_failure=row.recheck_failure or "",
        earlier_edit=row.earlier_edit,
        thread_complete=is_thread_complete(tx, row),
        restored_from=restored_from if restored_from and row.created_at <= restored_from else None,
        earlier_unknown=_earlier_unknown_attempt(tx, row) if row.state is ProposalState.PENDING else None,
        edit_fields=_edit_fields(tx, row, row.record.action),
        earlier_edit_fields=_edit_fields(tx, row, row.earlier_edit.action) if row.earlier_edit else [],
        excerpt=row.excerpt or "",
        follow=row.follow,
    )


def _edit_fields(tx: Transaction, row: ProposalRow, action: BaseAction) -> list[EditField]:
    if row.state is not ProposalState.PENDING or not isinstance(action, ToolCall):
        return []
    return tool_edits.edit_fields(tx.config.connections.get(action.connection), tx.mandate(row.mandate).spec, action)


def _earlier_unknown_attempt(tx: Transaction, row: ProposalRow) -> str | None:
    """Return the id of the last attempt on this subject that may have been sent, if its outcome is unknown."""
    attempts = select(ProposalRow).where(ProposalRow.mandate == row.mandate, ProposalRow.subject == row.subject)
    attempts = attempts.where(col(ProposalRow.state).in_((ProposalState.DONE, ProposalState.UNKNOWN)))
    last = tx.session.exec(attempts.order_by(col(ProposalRow.created_at).desc()).limit(1)).first()
    return last.id if last and last.state is ProposalState.UNKNOWN else None


def mandate_for_card(tx: Transaction, row: ProposalRow) -> Mandate:
    """Return the mandate to show on the card.

    This is the current one, unless the watch's source has changed since the proposal. The two sources may have
    different audiences, so the card then keeps the mandate that it was proposed under.
    """
    mandate = tx.mandate(row.mandate)
    if row.outdated:
        earlier = revisions.mandate_at_version(tx, mandate, row.record.mandate_version)
    else:
        earlier = mandate.to_mandate()
    return revisions.mandate_to_show(earlier, mandate)


def is_from_earlier_source(tx: Transaction, row: ProposalRow) -> bool:
    return mandate_for_card(tx, row).version != tx.mandate(row.mandate).version


def is_thread_complete(tx: Transaction, row: ProposalRow) -> bool:
    """Return False while an action that is too long for its card is not yet fully posted in the card's thread."""
    if not row.record.thread_parts:
        return True
    parts = select(GateMessageRow.due_at).where(col(GateMessageRow.key).startswith(f"part:{row.id}:"))
    due = tx.session.exec(parts).all()
    return bool(due) and not any(due)


def why_cannot_propose_again(tx: Transaction, row: ProposalRow) -> str | None:
    """Return why "Propose again" would be refused, or None. The card shows that button only if it is allowed."""
    mandate = tx.mandate(row.mandate)
    action = row.record.action
    others = select(ProposalRow.id).where(ProposalRow.mandate == row.mandate, ProposalRow.subject == row.subject)
    if has_follow_up(tx, row) or tx.session.exec(others.where(col(ProposalRow.state).in_(OPEN_STATES))).first():
        return "There is a newer proposal for this already."
    if isinstance(action, StandingPermission):
        return "To ask for a standing permission again, edit the watch."
    if is_from_earlier_source(tx, row):
        return "The watch's source has changed, so this cannot be proposed again."
    try:
        if not row.record.undoes:
            if not (mandate.active or mandate.fulfilled) or (mandate.spec.until or tx.now) < tx.now:
                return "The watch has ended, so it can propose nothing more."
            policy.check_within_mandate(mandate.spec, action)
            if row.outdated:
                return "The source has changed since, so this is not proposed again."
        policy.check_action(tx.config, action, mandate.owner_as)
    except UserError as error:
        return str(error)
    return None


def eligible_approvers(tx: Transaction, row: ProposalRow) -> list[str]:
    connection = tx.config.connections.get(row.record.action.connection)
    mandate = tx.mandate(row.mandate)
    authors = mandate.author, row.record.author, *row.editors
    return policy.allowed_approvers(connection, mandate.owner, *authors) if connection else []


def load_voters(tx: Transaction, row: ProposalRow) -> list[str]:
    """Return who approved exactly this record, or the standing permission under which it was granted."""
    approved = tx.proposal(row.standing) if row.standing else row
    votes = select(Vote.person).where(Vote.proposal == approved.id, Vote.digest == approved.record.digest)
    return list(tx.session.exec(votes.order_by(col(Vote.at), col(Vote.person))))


def has_follow_up(tx: Transaction, row: ProposalRow) -> bool:
    """Return whether an undo or a retry of this proposal is open, under way or possibly done."""
    if row.follower is None:
        return False
    follower = tx.proposal(row.follower)
    if row.state is ProposalState.DONE and follower.record.undoes != row.id:
        return False  # the follower is a retry that was proposed while the outcome was still unknown
    active_or_sent = (*OPEN_STATES, ProposalState.CLAIMED, ProposalState.DONE, ProposalState.UNKNOWN)
    return follower.state in active_or_sent or has_follow_up(tx, follower)


def undo_action_for(tx: Transaction, row: ProposalRow) -> BaseAction | None:
    """Return the action that would undo this proposal, or None if no undo can be offered."""
    # The undo of a tool may need nothing from its answer, so it also works after "It happened".
    reference = row.reference or ("{}" if isinstance(row.record.action, ToolCall) else None)
    if row.state is not ProposalState.DONE or reference is None or has_follow_up(tx, row):
        return None
    if is_from_earlier_source(tx, row):
        return None  # the undo's card would show the old source's text to the new source's audience
    return row.record.action.undo_action(reference)
