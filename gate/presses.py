"""What the buttons on a card do, and who may press them."""

from collections.abc import Callable

from gate import attention, cards, parcels, policy, proposals, signing, states
from gate.store import Gate, Tx
from gate.tables import REPEATABLE, LatestRequest, ProposalRow, Vote
from shared.errors import Problem
from shared.proposals import EXACT_EFFECTS, Card, Draft, Press, State, Verb
from shared.text import shorten


class NotAllowed(Problem):
    """The wrong person, or the wrong bytes. Unlike a press that merely comes late, it goes into the ledger."""


def press(gate: Gate, pressed: Press) -> Card:
    try:
        with gate.write() as tx:
            row = admit(tx, pressed)
            return cards.card(tx, _VERBS[pressed.verb][0](tx, row, pressed))
    except NotAllowed as refusal:
        with gate.write() as tx:
            row = tx.proposal(pressed.proposal)
            tx.append("press refused", row, by=pressed.person.id, verb=pressed.verb, cause=str(refusal))
        raise


def admit(tx: Tx, pressed: Press) -> ProposalRow:
    """The proposal, if this person may do this to it now."""
    row, person = tx.proposal(pressed.proposal), pressed.person
    if pressed.digest != row.record.digest:
        raise NotAllowed("This card does not show what the gate has on record, so the press does not count.")
    if person.kind != "member":
        raise NotAllowed(f"{policy.NOT_A_MEMBER[person.kind]} cannot decide on a proposal.")
    eligible, owner = cards.approvers(tx, row), tx.mandate(row.mandate).owner
    who = ", ".join(f"<@{approver}>" for approver in eligible) or "nobody"
    if pressed.verb == "approve" and person.id not in eligible:
        raise NotAllowed(f"{_why_no_vote(tx, row, person.id)} Those who can: {who}.")
    if person.id not in (*eligible, owner, row.record.author):
        raise NotAllowed(f"Only the watch's owner (<@{owner}>) and the approvers ({who}) can do that.")
    state = row.state
    if state is State.PENDING and row.expires_at and row.expires_at <= tx.now:
        state = State.EXPIRED
    if state not in _VERBS[pressed.verb][1]:
        now = {State.GRANTED: "approved", State.CLAIMED: "approved", State.UNKNOWN: "sent"}.get(state, state.value)
        raise Problem(f"Nothing was changed: this proposal is already {now}.")
    return row


def _why_no_vote(tx: Tx, row: ProposalRow, person: str) -> str:
    name = row.record.action.connection
    connection = tx.config.connections.get(name)
    if connection and connection.approvers != "owner" and person in connection.approvers:
        return "You cannot approve your own proposal, or one whose watch or payload you wrote."
    return f"You cannot approve this, since you are not an approver of the connection “{name}”."


def _approve(tx: Tx, row: ProposalRow, pressed: Press) -> ProposalRow:
    if not cards.thread_complete(tx, row):
        raise Problem("What it sends is still being posted in its thread. Press again when all of it is there.")
    try:
        signing.check_valid(tx, row)
    except Problem as problem:
        states.stop(tx, row, State.WITHDRAWN, str(problem))
        return row
    first = tx.session.get(Vote, (row.id, pressed.person.id)) is None
    if first:
        tx.session.add(Vote(proposal=row.id, person=pressed.person.id, digest=pressed.digest, at=tx.now))
        tx.append("approved", row, by=pressed.person.id, digest=pressed.digest)
        parcels.redraw(tx, row)
    if not signing.grant_if_approved(tx, row) and not first:
        raise Problem("You have approved this already. It waits for another approver.")
    return row


def _reject(tx: Tx, row: ProposalRow, pressed: Press) -> ProposalRow:
    states.move(tx, row, State.REJECTED, shorten(pressed.text.strip(), 500), pressed.person.id)
    return row


def _explain(tx: Tx, row: ProposalRow, pressed: Press) -> ProposalRow:
    if pressed.person.id != row.by:
        raise Problem(f"Only <@{row.by}>, who rejected this, can say why.")
    row.cause = shorten(pressed.text.strip(), 500)
    tx.append("explained", row, by=row.by, cause=row.cause)
    parcels.redraw(tx, row)
    return row


def _edit(tx: Tx, row: ProposalRow, pressed: Press) -> ProposalRow:
    action = row.record.action.edited(pressed.text)
    if action.shown() == row.record.action.shown():
        return row
    edited = proposals.renew(tx, row, action, pressed.person.id)
    states.move(tx, row, State.REPLACED, "It was edited.", pressed.person.id)
    attention.show_instead(tx, edited)
    return edited


def _undo(tx: Tx, row: ProposalRow, pressed: Press) -> ProposalRow:
    action = cards.compensation(tx, row)
    if action is None:
        raise Problem("This cannot be undone, or an undo has been proposed already.")
    was, mandate = row.record, tx.mandate(row.mandate)
    reason = f"To undo proposal {row.id}."
    undo = proposals.create(
        tx, mandate, f"undo:{row.id}", action, reason, was.evidence, was.seen_at, pressed.person.id, undoes=row.id
    )
    row.follower = undo.id
    attention.show_or_queue(tx, undo)
    return undo


def _again(tx: Tx, row: ProposalRow, pressed: Press) -> ProposalRow:
    if refusal := cards.why_not_again(tx, row):
        raise Problem(refusal)
    newest = tx.session.get(LatestRequest, (row.mandate, row.subject))
    if row.latest and row.record.effect in EXACT_EFFECTS and newest and isinstance(newest.request, Draft):
        again = proposals.from_draft(tx, tx.mandate(row.mandate), row.subject, newest.request)
        proposals.succeed(tx, row, again)
    else:
        again = proposals.renew(tx, row, row.record.action, row.record.author)
    tx.append("proposed again", row, by=pressed.person.id, again=again.id)
    parcels.redraw(tx, row)
    attention.show_or_queue(tx, again)
    return again


def _happened(tx: Tx, row: ProposalRow, pressed: Press) -> ProposalRow:
    states.move(tx, row, State.DONE, "A person confirmed that it happened.", pressed.person.id)
    return row


def _not_happened(tx: Tx, row: ProposalRow, pressed: Press) -> ProposalRow:
    states.move(tx, row, State.NOT_DONE, "A person confirmed that it did not happen.", pressed.person.id)
    return row


_VERBS: dict[Verb, tuple[Callable[[Tx, ProposalRow, Press], ProposalRow], tuple[State, ...]]] = {
    "approve": (_approve, (State.PENDING,)),
    "reject": (_reject, (State.PENDING,)),
    "explain": (_explain, (State.REJECTED,)),
    "edit": (_edit, (State.PENDING,)),
    "undo": (_undo, (State.DONE,)),
    "again": (_again, REPEATABLE),
    "happened": (_happened, (State.UNKNOWN,)),
    "not_happened": (_not_happened, (State.UNKNOWN,)),
}
