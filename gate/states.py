"""Change a proposal's state, or end a mandate. Each change is recorded in the ledger and shown on the card."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from sqlmodel import col, select

from gate import follow, messages
from gate.store import Transaction
from gate.tables import REPEATABLE_STATES, MandateRow, ProposalRow
from shared.actions import StandingPermission
from shared.protocol.messages import GateNotice
from shared.protocol.proposals import OPEN_STATES, ProposalState

SETTLED_STATES = (
    ProposalState.DONE,
    ProposalState.NOT_DONE,
    ProposalState.UNKNOWN,
    ProposalState.REJECTED,
    ProposalState.EXPIRED,
)

# Every proposal starts as QUEUED, which means that its card has not been shown.
TRANSITIONS = {
    ProposalState.QUEUED: {
        ProposalState.PENDING,
        ProposalState.GRANTED,  # a standing permission covers it, so it needs no vote
        ProposalState.WITHDRAWN,
        ProposalState.REPLACED,
    },
    ProposalState.PENDING: {
        ProposalState.GRANTED,
        ProposalState.UNKNOWN,  # after a restore: it may have been approved and carried out since the backup
        ProposalState.DONE,  # an approved standing permission, which the gate puts into effect without a grant
        ProposalState.REJECTED,
        ProposalState.EXPIRED,
        ProposalState.WITHDRAWN,
        ProposalState.REPLACED,
    },
    ProposalState.GRANTED: {
        ProposalState.CLAIMED,
        ProposalState.NOT_DONE,  # it was stopped or refused, or it expired, before it was claimed
        ProposalState.UNKNOWN,  # after a restore: it may have been carried out since the backup
    },
    ProposalState.CLAIMED: {ProposalState.DONE, ProposalState.NOT_DONE, ProposalState.UNKNOWN},
    ProposalState.UNKNOWN: {ProposalState.DONE, ProposalState.NOT_DONE},
    # A person confirmed that it did not happen, and then the executor reported that it did.
    ProposalState.NOT_DONE: {ProposalState.DONE},
}


def transition(
    tx: Transaction,
    row: ProposalRow,
    state: ProposalState,
    cause: str = "",
    by: str | None = None,
    expires_in: timedelta | None = None,
    settles: bool = True,
    **facts: Any,
) -> None:
    """Move a proposal to `state`, and update the ledger, the cards, related proposals and the mandate.

    `facts` are added to the ledger entry. With `settles=False`, the change does not end a `once` watch.
    """
    if state not in TRANSITIONS.get(row.state, ()):
        raise RuntimeError(f"a proposal cannot go from {row.state} to {state}")
    # A Notion queue's routine writes are visible on its board, so they get a card only if they go wrong.
    routine = (
        row.standing
        and row.record.action.verb == "run"
        and state in (ProposalState.GRANTED, ProposalState.CLAIMED, ProposalState.DONE)
    )
    never_shown = row.state is ProposalState.QUEUED and state in (ProposalState.REPLACED, ProposalState.WITHDRAWN)
    needs_no_card = never_shown or (routine and row.state is not ProposalState.UNKNOWN)
    row.state = state
    row.cause = cause
    row.by = by
    row.changed_at = tx.now
    row.due_at = row.expires_at = tx.now + expires_in if expires_in else None
    row.offer_at = tx.now if state in (ProposalState.GRANTED, ProposalState.UNKNOWN) and row.grant else None
    row.recheck_at = row.recheck_failure = None
    tx.append_to_ledger(state, row, **{name: value for name, value in (("cause", cause), ("by", by)) if value}, **facts)
    if not needs_no_card:
        messages.queue_card_update(tx, row)
    if row.record.undoes:
        messages.queue_card_update(tx, tx.proposal(row.record.undoes))
    if state is ProposalState.DONE:
        follow.start_following(tx, row)
        if row.record.undoes:
            follow.stop_following(tx.proposal(row.record.undoes))
        retry = row  # an attempt may turn out to have worked after it was proposed again
        while retry.follower:
            retry = tx.proposal(retry.follower)
            stop_proposal(tx, retry, ProposalState.WITHDRAWN, "The first try turned out to have worked.")
    if state not in OPEN_STATES:
        for queued in open_proposals(tx, row.mandate, row.subject):
            queued.due_at = queued.due_at or tx.now
    mandate = tx.mandate(row.mandate)
    if mandate.restored_from and state in (ProposalState.GRANTED, ProposalState.REJECTED) and not row.standing:
        # A proposal that was queued in the backup may have been carried out since, so its card needs the warning too.
        others = [other for other in open_proposals(tx, row.mandate) if other is not row]
        if all(other.created_at > mandate.restored_from for other in others):
            mandate.restored_from = None
    if state in (ProposalState.NOT_DONE, ProposalState.UNKNOWN):
        people = messages.people_to_notify(tx, row)
        notice = GateNotice(
            kind="unknown" if state is ProposalState.UNKNOWN else "not done", cause=cause, people=people
        )
        messages.queue_notice(tx, row.id, row.mandate, notice, in_thread_of=row)
    if (
        mandate.spec.once
        and mandate.active
        and state in SETTLED_STATES
        and settles
        and not isinstance(row.record.action, StandingPermission)
    ):
        mandate.fulfilled = True
        end_mandate(tx, mandate, "it was set to act once, and its proposal is closed", by="gate")


def stop_proposal(tx: Transaction, row: ProposalRow, state: ProposalState, cause: str, by: str | None = None) -> None:
    """Withdraw or replace an open proposal. An approved one ends as not done. This does not end a `once` watch."""
    if row.state in OPEN_STATES:
        transition(
            tx, row, ProposalState.NOT_DONE if row.state is ProposalState.GRANTED else state, cause, by, settles=False
        )


def mark_outdated(tx: Transaction, mandate: int, subject: str | None = None) -> None:
    """Mark closed proposals as outdated: they cannot be proposed again, and their rejections are forgotten."""
    closed = select(ProposalRow).where(ProposalRow.mandate == mandate, col(ProposalRow.state).not_in(OPEN_STATES))
    closed = closed.where(~col(ProposalRow.outdated))
    for row in tx.session.exec(closed if subject is None else closed.where(ProposalRow.subject == subject)).all():
        row.outdated = True
        if row.state in REPEATABLE_STATES:
            messages.queue_card_update(tx, row)


def end_mandate(tx: Transaction, mandate: MandateRow, reason: str, by: str) -> None:
    if not mandate.active:
        return
    mandate.active = False
    mandate.ends_at = None
    mandate.standing = None
    mandate.version += 1
    tx.append_to_ledger("ended", mandate, reason=reason, by=by)
    for row in open_proposals(tx, mandate.id):
        stop_proposal(tx, row, ProposalState.WITHDRAWN, f"The {mandate.spec.noun} ended: {reason}.")
    if not mandate.fulfilled:
        mark_outdated(tx, mandate.id)
    if by == "gate":
        messages.queue_notice(tx, str(mandate.id), mandate.id, GateNotice(kind="ended", cause=reason))


def open_proposals(tx: Transaction, mandate: int, subject: str | None = None) -> Sequence[ProposalRow]:
    query = select(ProposalRow).where(ProposalRow.mandate == mandate, col(ProposalRow.state).in_(OPEN_STATES))
    if subject is not None:
        query = query.where(ProposalRow.subject == subject)
    return tx.session.exec(query.order_by(col(ProposalRow.created_at))).all()
