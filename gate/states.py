"""Every change of a proposal's state, and the end of a mandate. Each goes into the ledger and onto the card."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from sqlmodel import col, select

from gate import cards, parcels
from gate.store import Tx
from gate.tables import OPEN, REPEATABLE, MandateRow, ProposalRow
from shared.actions import Allow
from shared.parcels import GateNotice
from shared.proposals import State

SETTLED = (State.DONE, State.NOT_DONE, State.UNKNOWN, State.REJECTED, State.EXPIRED)

NEXT = {
    State.QUEUED: {State.PENDING, State.UNKNOWN, State.GRANTED, State.WITHDRAWN, State.REPLACED},
    State.PENDING: {
        State.GRANTED,
        State.UNKNOWN,
        State.DONE,
        State.REJECTED,
        State.EXPIRED,
        State.WITHDRAWN,
        State.REPLACED,
    },
    State.GRANTED: {State.CLAIMED, State.NOT_DONE, State.UNKNOWN},
    State.CLAIMED: {State.DONE, State.NOT_DONE, State.UNKNOWN},
    State.UNKNOWN: {State.DONE, State.NOT_DONE},
    State.NOT_DONE: {State.DONE},  # where a person said so, and the executor's report comes after that
}


def move(
    tx: Tx,
    row: ProposalRow,
    state: State,
    cause: str = "",
    by: str | None = None,
    lasts: timedelta | None = None,
    settles: bool = True,
    **facts: Any,
) -> None:
    if state not in NEXT.get(row.state, ()):
        raise RuntimeError(f"a proposal cannot go from {row.state} to {state}")
    # A board shows its own claims, so only one that goes wrong gets a card.
    routine = row.standing and row.record.action.verb == "run" and state in (State.GRANTED, State.CLAIMED, State.DONE)
    never_shown = row.state is State.QUEUED and state in (State.REPLACED, State.WITHDRAWN)
    unseen = never_shown or (routine and row.state is not State.UNKNOWN)
    row.state, row.cause, row.by, row.changed_at = state, cause, by, tx.now
    row.due_at = row.expires_at = tx.now + lasts if lasts else None
    row.offer_at = tx.now if state in (State.GRANTED, State.UNKNOWN) and row.grant else None
    row.recheck_at = row.recheck_failure = None
    tx.append(state, row, **{name: value for name, value in (("cause", cause), ("by", by)) if value}, **facts)
    if not unseen:
        parcels.redraw(tx, row)
    if row.record.undoes:
        parcels.redraw(tx, tx.proposal(row.record.undoes))
    if state is State.DONE:  # it may turn out to have happened after it was proposed again
        again = row
        while again.follower:
            again = tx.proposal(again.follower)
            stop(tx, again, State.WITHDRAWN, "The first try turned out to have worked.")
    if state not in OPEN:
        for queued in open_proposals(tx, row.mandate, row.subject):
            queued.due_at = queued.due_at or tx.now
    mandate = tx.mandate(row.mandate)
    if mandate.restored_from and state in (State.GRANTED, State.REJECTED) and not row.standing:
        # A proposal that was queued in the backup may have been carried out since, so its card needs the warning too.
        others = [other for other in open_proposals(tx, row.mandate) if other is not row]
        if all(other.created_at > mandate.restored_from for other in others):
            mandate.restored_from = None
    if state in (State.NOT_DONE, State.UNKNOWN):  # an edited message notifies nobody
        people = list(dict.fromkeys([mandate.owner, *cards.voters(tx, row)]))
        notice = GateNotice(kind="unknown" if state is State.UNKNOWN else "not done", cause=cause, people=people)
        parcels.notify(tx, row.id, row.mandate, notice, under=row)
    if (
        mandate.spec.once
        and mandate.active
        and state in SETTLED
        and settles
        and not isinstance(row.record.action, Allow)
    ):
        mandate.fulfilled = True
        end(tx, mandate, "it was to act once, and its proposal is settled", by="gate")


def stop(tx: Tx, row: ProposalRow, state: State, cause: str, by: str | None = None) -> None:
    """Withdraw or replace an open proposal. One that is already approved ends as not done. A `once` watch goes on."""
    if row.state in OPEN:
        move(tx, row, State.NOT_DONE if row.state is State.GRANTED else state, cause, by, settles=False)


def outdate(tx: Tx, mandate: int, subject: str | None = None) -> None:
    """Let none of the proposals that are over be proposed again, and forget their rejections."""
    over = select(ProposalRow).where(ProposalRow.mandate == mandate, col(ProposalRow.state).not_in(OPEN))
    over = over.where(~col(ProposalRow.outdated))
    for row in tx.session.exec(over if subject is None else over.where(ProposalRow.subject == subject)).all():
        row.outdated = True
        if row.state in REPEATABLE:
            parcels.redraw(tx, row)


def end(tx: Tx, mandate: MandateRow, reason: str, by: str) -> None:
    if not mandate.active:
        return
    mandate.active, mandate.ends_at, mandate.standing = False, None, None
    mandate.version += 1
    tx.append("ended", mandate, reason=reason, by=by)
    for row in open_proposals(tx, mandate.id):
        stop(tx, row, State.WITHDRAWN, f"The {mandate.spec.noun} ended: {reason}.")
    if not mandate.fulfilled:
        outdate(tx, mandate.id)
    if by == "gate":
        parcels.notify(tx, str(mandate.id), mandate.id, GateNotice(kind="ended", cause=reason))


def open_proposals(tx: Tx, mandate: int, subject: str | None = None) -> Sequence[ProposalRow]:
    query = select(ProposalRow).where(ProposalRow.mandate == mandate, col(ProposalRow.state).in_(OPEN))
    if subject is not None:
        query = query.where(ProposalRow.subject == subject)
    return tx.session.exec(query.order_by(col(ProposalRow.created_at))).all()
