"""What the buttons on a card do, and who may press them."""

from collections.abc import Callable

from gate import cards, messages, policy, proposals, quota, signing, states
from gate.store import Gate, Transaction
from gate.tables import REPEATABLE_STATES, LatestRequest, ProposalRow, Vote
from shared.errors import UserError
from shared.protocol.proposals import EXACT_VALUE_EFFECTS, ButtonPress, Card, Draft, PressVerb, ProposalState
from shared.text import shorten


class PressNotAllowedError(UserError):
    """The wrong person, or the wrong bytes. Unlike a press that merely comes late, it goes into the ledger."""


def handle_press(gate: Gate, pressed: ButtonPress) -> Card:
    try:
        with gate.write() as tx:
            row = check_press(tx, pressed)
            return cards.build_card(tx, _PRESS_HANDLERS[pressed.verb][0](tx, row, pressed))
    except PressNotAllowedError as refusal:
        with gate.write() as tx:
            row = tx.proposal(pressed.proposal)
            tx.append_to_ledger("press refused", row, by=pressed.person.id, verb=pressed.verb, cause=str(refusal))
        raise


def check_press(tx: Transaction, pressed: ButtonPress) -> ProposalRow:
    """The proposal, if this person may do this to it now."""
    row = tx.proposal(pressed.proposal)
    person = pressed.person
    if pressed.digest != row.record.digest:
        raise PressNotAllowedError("This card does not show what the gate has on record, so the press does not count.")
    if person.kind != "member":
        raise PressNotAllowedError(f"{policy.NON_MEMBER_LABELS[person.kind]} cannot decide on a proposal.")
    eligible = cards.eligible_approvers(tx, row)
    owner = tx.mandate(row.mandate).owner
    who = ", ".join(f"<@{approver}>" for approver in eligible) or "nobody"
    if pressed.verb == "approve" and person.id not in eligible:
        raise PressNotAllowedError(f"{_why_cannot_approve(tx, row, person.id)} Those who can: {who}.")
    if person.id not in (*eligible, owner, row.record.author):
        raise PressNotAllowedError(f"Only the watch's owner (<@{owner}>) and the approvers ({who}) can do that.")
    state = row.state
    if state is ProposalState.PENDING and row.expires_at and row.expires_at <= tx.now:
        state = ProposalState.EXPIRED
    if state not in _PRESS_HANDLERS[pressed.verb][1]:
        now = {ProposalState.GRANTED: "approved", ProposalState.CLAIMED: "approved", ProposalState.UNKNOWN: "sent"}.get(
            state, state.value
        )
        raise UserError(f"Nothing was changed: this proposal is already {now}.")
    return row


def _why_cannot_approve(tx: Transaction, row: ProposalRow, person: str) -> str:
    name = row.record.action.connection
    connection = tx.config.connections.get(name)
    if connection and connection.approvers != "owner" and person in connection.approvers:
        return "You cannot approve your own proposal, or one whose watch or payload you wrote."
    return f"You cannot approve this, since you are not an approver of the connection “{name}”."


def _approve(tx: Transaction, row: ProposalRow, pressed: ButtonPress) -> ProposalRow:
    if not cards.is_thread_complete(tx, row):
        raise UserError("What it sends is still being posted in its thread. Press again when all of it is there.")
    try:
        signing.check_proposal_valid(tx, row)
    except UserError as problem:
        states.stop_proposal(tx, row, ProposalState.WITHDRAWN, str(problem))
        return row
    first = tx.session.get(Vote, (row.id, pressed.person.id)) is None
    if first:
        tx.session.add(Vote(proposal=row.id, person=pressed.person.id, digest=pressed.digest, at=tx.now))
        tx.append_to_ledger("approved", row, by=pressed.person.id, digest=pressed.digest)
        messages.queue_card_update(tx, row)
    if not signing.grant_if_approved(tx, row) and not first:
        raise UserError("You have approved this already. It waits for another approver.")
    return row


def _reject(tx: Transaction, row: ProposalRow, pressed: ButtonPress) -> ProposalRow:
    states.transition(tx, row, ProposalState.REJECTED, shorten(pressed.text.strip(), 500), pressed.person.id)
    return row


def _explain_rejection(tx: Transaction, row: ProposalRow, pressed: ButtonPress) -> ProposalRow:
    if pressed.person.id != row.by:
        raise UserError(f"Only <@{row.by}>, who rejected this, can say why.")
    row.cause = shorten(pressed.text.strip(), 500)
    tx.append_to_ledger("explained", row, by=row.by, cause=row.cause)
    messages.queue_card_update(tx, row)
    return row


def _edit(tx: Transaction, row: ProposalRow, pressed: ButtonPress) -> ProposalRow:
    action = row.record.action.with_edited_text(pressed.text)
    if action.display_text() == row.record.action.display_text():
        return row
    edited = proposals.renew_proposal(tx, row, action, pressed.person.id)
    states.transition(tx, row, ProposalState.REPLACED, "It was edited.", pressed.person.id)
    quota.show_without_quota(tx, edited)
    return edited


def _undo(tx: Transaction, row: ProposalRow, pressed: ButtonPress) -> ProposalRow:
    action = cards.undo_action_for(tx, row)
    if action is None:
        raise UserError("This cannot be undone, or an undo has been proposed already.")
    was = row.record
    mandate = tx.mandate(row.mandate)
    reason = f"To undo proposal {row.id}."
    undo = proposals.create_proposal(
        tx, mandate, f"undo:{row.id}", action, reason, was.evidence, was.seen_at, pressed.person.id, undoes=row.id
    )
    row.follower = undo.id
    quota.show_or_queue(tx, undo)
    return undo


def _propose_again(tx: Transaction, row: ProposalRow, pressed: ButtonPress) -> ProposalRow:
    if refusal := cards.why_cannot_propose_again(tx, row):
        raise UserError(refusal)
    newest = tx.session.get(LatestRequest, (row.mandate, row.subject))
    if row.latest and row.record.effect in EXACT_VALUE_EFFECTS and newest and isinstance(newest.request, Draft):
        again = proposals.create_from_draft(tx, tx.mandate(row.mandate), row.subject, newest.request)
        proposals.link_successor(tx, row, again)
    else:
        again = proposals.renew_proposal(tx, row, row.record.action, row.record.author)
    tx.append_to_ledger("proposed again", row, by=pressed.person.id, again=again.id)
    messages.queue_card_update(tx, row)
    quota.show_or_queue(tx, again)
    return again


def _confirm_done(tx: Transaction, row: ProposalRow, pressed: ButtonPress) -> ProposalRow:
    states.transition(tx, row, ProposalState.DONE, "A person confirmed that it happened.", pressed.person.id)
    return row


def _confirm_not_done(tx: Transaction, row: ProposalRow, pressed: ButtonPress) -> ProposalRow:
    states.transition(tx, row, ProposalState.NOT_DONE, "A person confirmed that it did not happen.", pressed.person.id)
    return row


_PRESS_HANDLERS: dict[
    PressVerb, tuple[Callable[[Transaction, ProposalRow, ButtonPress], ProposalRow], tuple[ProposalState, ...]]
] = {
    "approve": (_approve, (ProposalState.PENDING,)),
    "reject": (_reject, (ProposalState.PENDING,)),
    "explain": (_explain_rejection, (ProposalState.REJECTED,)),
    "edit": (_edit, (ProposalState.PENDING,)),
    "undo": (_undo, (ProposalState.DONE,)),
    "again": (_propose_again, REPEATABLE_STATES),
    "happened": (_confirm_done, (ProposalState.UNKNOWN,)),
    "not_happened": (_confirm_not_done, (ProposalState.UNKNOWN,)),
}
