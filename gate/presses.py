"""Handle the buttons on a card: who may press each one, and what it does."""

from collections.abc import Callable

from gate import cards, messages, policy, proposals, quota, signing, states, tool_edits
from gate.store import Gate, Transaction
from gate.tables import REPEATABLE_STATES, LatestRequest, ProposalRow, Vote
from shared.errors import UserError
from shared.protocol.proposals import EXACT_VALUE_EFFECTS, ButtonPress, Card, Draft, PressVerb, ProposalState
from shared.text import shorten
from shared.tools.action import ToolCall

_PressHandler = Callable[[Transaction, ProposalRow, ButtonPress], ProposalRow]

# Completes "this proposal is already …" when a press comes too late. Other states use their own value.
_LATE_PRESS_WORDING = {
    ProposalState.GRANTED: "approved",
    ProposalState.CLAIMED: "approved",
    ProposalState.UNKNOWN: "sent",
}


class PressNotAllowedError(UserError):
    """The person may not press this, or the card does not match the record.

    Unlike a press that only comes too late, this is recorded in the ledger.
    """


def handle_press(gate: Gate, press: ButtonPress) -> Card:
    """Apply a press and return the resulting card, which is a new one after an edit, an undo or a retry."""
    try:
        with gate.write() as tx:
            row = check_press(tx, press)
            handler, _ = _PRESS_HANDLERS[press.verb]
            return cards.build_card(tx, handler(tx, row, press))
    except PressNotAllowedError as refusal:
        with gate.write() as tx:
            row = tx.proposal(press.proposal)
            tx.append_to_ledger("press refused", row, by=press.person.id, verb=press.verb, cause=str(refusal))
        raise


def check_press(tx: Transaction, press: ButtonPress) -> ProposalRow:
    """Return the proposal. Raise UserError unless this person may press this button now."""
    row = tx.proposal(press.proposal)
    person = press.person
    if press.digest != row.record.digest:
        raise PressNotAllowedError("This card does not show what the gate has on record, so the press does not count.")
    if person.kind != "member":
        raise PressNotAllowedError(f"{policy.NON_MEMBER_LABELS[person.kind]} cannot decide on a proposal.")
    eligible = cards.eligible_approvers(tx, row)
    owner = tx.mandate(row.mandate).owner
    mentions = ", ".join(f"<@{approver}>" for approver in eligible) or "nobody"
    if press.verb == "approve" and person.id not in eligible:
        raise PressNotAllowedError(f"{_why_cannot_approve(tx, row, person.id)} Approvers: {mentions}.")
    if person.id not in (*eligible, owner, row.record.author):
        raise PressNotAllowedError(f"Only the watch's owner (<@{owner}>) and the approvers ({mentions}) can do that.")
    state = row.state
    if state is ProposalState.PENDING and row.expires_at and row.expires_at <= tx.now:
        state = ProposalState.EXPIRED
    _, allowed_states = _PRESS_HANDLERS[press.verb]
    if state not in allowed_states:
        raise UserError(f"Nothing was changed: this proposal is already {_LATE_PRESS_WORDING.get(state, state.value)}.")
    return row


def _why_cannot_approve(tx: Transaction, row: ProposalRow, person: str) -> str:
    name = row.record.action.connection
    connection = tx.config.connections.get(name)
    if connection is None:
        return f"Nobody can approve this, since the connection “{name}” is no longer in watchgate.toml."
    if connection.approvers != "owner" and person in connection.approvers:
        return "You cannot approve your own proposal, or one whose watch or payload you wrote."
    return f"You cannot approve this, since you are not an approver of the connection “{name}”."


def _approve(tx: Transaction, row: ProposalRow, press: ButtonPress) -> ProposalRow:
    if not cards.is_thread_complete(tx, row):
        raise UserError("The full text is still being posted in this card's thread. Press again when it is complete.")
    try:
        signing.check_proposal_valid(tx, row)
    except UserError as error:
        states.stop_proposal(tx, row, ProposalState.WITHDRAWN, str(error))
        return row
    is_new_vote = tx.session.get(Vote, (row.id, press.person.id)) is None
    if is_new_vote:
        tx.session.add(Vote(proposal=row.id, person=press.person.id, digest=press.digest, at=tx.now))
        tx.append_to_ledger("approved", row, by=press.person.id, digest=press.digest)
        messages.queue_card_update(tx, row)
    if not signing.grant_if_approved(tx, row) and not is_new_vote:
        raise UserError("You have approved this already. It is waiting for another approver.")
    return row


def _reject(tx: Transaction, row: ProposalRow, press: ButtonPress) -> ProposalRow:
    states.transition(tx, row, ProposalState.REJECTED, shorten(press.text.strip(), 500), press.person.id)
    return row


def _explain_rejection(tx: Transaction, row: ProposalRow, press: ButtonPress) -> ProposalRow:
    if press.person.id != row.by:
        raise UserError(f"Only <@{row.by}>, who rejected this, can say why.")
    row.cause = shorten(press.text.strip(), 500)
    tx.append_to_ledger("explained", row, by=row.by, cause=row.cause)
    messages.queue_card_update(tx, row)
    return row


def _edit(tx: Transaction, row: ProposalRow, press: ButtonPress) -> ProposalRow:
    action = row.record.action
    if isinstance(action, ToolCall):
        connection = tx.config.connections.get(action.connection)
        action = tool_edits.edited_call(connection, tx.mandate(row.mandate).spec, action, press.arguments)
    else:
        action = action.with_edited_text(press.text)
    if action.display_text() == row.record.action.display_text():
        return row
    edited = proposals.renew_proposal(tx, row, action, press.person.id)
    states.transition(tx, row, ProposalState.REPLACED, "It was edited.", press.person.id)
    quota.show_without_quota(tx, edited)
    return edited


def _undo(tx: Transaction, row: ProposalRow, press: ButtonPress) -> ProposalRow:
    action = cards.undo_action_for(tx, row)
    if action is None:
        raise UserError("This cannot be undone, or an undo has been proposed already.")
    original = row.record
    mandate = tx.mandate(row.mandate)
    # After its status, a tool's outcome has the `result` line, which names what was created.
    result = row.cause.partition(". ")[2] if isinstance(original.action, ToolCall) else ""
    reason = shorten(f"To undo proposal {row.id}: {result}" if result else f"To undo proposal {row.id}.", 500)
    undo = proposals.create_proposal(
        tx,
        mandate,
        f"undo:{row.id}",
        action,
        reason,
        original.evidence,
        original.seen_at,
        press.person.id,
        undoes=row.id,
    )
    row.follower = undo.id
    quota.show_or_queue(tx, undo)
    return undo


def _propose_again(tx: Transaction, row: ProposalRow, press: ButtonPress) -> ProposalRow:
    if refusal := cards.why_cannot_propose_again(tx, row):
        raise UserError(refusal)
    newest = tx.session.get(LatestRequest, (row.mandate, row.subject))
    if row.latest and row.record.effect in EXACT_VALUE_EFFECTS and newest and isinstance(newest.request, Draft):
        retry = proposals.create_from_draft(tx, tx.mandate(row.mandate), row.subject, newest.request)
        proposals.link_successor(tx, row, retry)
    else:
        retry = proposals.renew_proposal(tx, row, row.record.action, row.record.author)
    tx.append_to_ledger("proposed again", row, by=press.person.id, again=retry.id)
    messages.queue_card_update(tx, row)
    quota.show_or_queue(tx, retry)
    return retry


def _confirm_done(tx: Transaction, row: ProposalRow, press: ButtonPress) -> ProposalRow:
    states.transition(tx, row, ProposalState.DONE, "A person confirmed that it happened.", press.person.id)
    return row


def _confirm_not_done(tx: Transaction, row: ProposalRow, press: ButtonPress) -> ProposalRow:
    states.transition(tx, row, ProposalState.NOT_DONE, "A person confirmed that it did not happen.", press.person.id)
    return row


# Each button's handler, and the states in which the button may be pressed.
_PRESS_HANDLERS: dict[PressVerb, tuple[_PressHandler, tuple[ProposalState, ...]]] = {
    "approve": (_approve, (ProposalState.PENDING,)),
    "reject": (_reject, (ProposalState.PENDING,)),
    "explain": (_explain_rejection, (ProposalState.REJECTED,)),
    "edit": (_edit, (ProposalState.PENDING,)),
    "undo": (_undo, (ProposalState.DONE,)),
    "again": (_propose_again, REPEATABLE_STATES),
    "happened": (_confirm_done, (ProposalState.UNKNOWN,)),
    "not_happened": (_confirm_not_done, (ProposalState.UNKNOWN,)),
}
