"""Freeze and thaw. While Watchgate is frozen, no grant can be claimed."""

from sqlmodel import col, select

from gate import cards, messages
from gate.store import Transaction
from gate.tables import ProposalRow
from shared.errors import UserError
from shared.protocol.proposals import Card, FreezeRequest, ProposalState

OPERATOR = "operator"


def handle_freeze_request(tx: Transaction, request: FreezeRequest) -> list[Card]:
    person = request.person
    if person.kind != "member" or not (person.admin or person.id in tx.config.policy.admins):
        raise UserError("Only the workspace's admins, and those named in `policy.admins`, can freeze and thaw.")
    if tx.head.frozen_by == OPERATOR:  # otherwise a compromised bot could lift the freeze that is meant to stop it
        if not request.frozen:
            raise UserError("The operator froze Watchgate, so only `watchgate thaw` can thaw it.")
        return set_frozen(tx, True, OPERATOR)
    return set_frozen(tx, request.frozen, person.id)


def set_frozen(tx: Transaction, frozen: bool, by: str) -> list[Card]:
    """Freeze or thaw, and return the cards in flight: started actions, and grants that are not yet claimed."""
    changed = frozen != (tx.head.frozen_by is not None)
    if tx.head.frozen_by != (by if frozen else None):
        tx.head.frozen_by = by if frozen else None
        tx.append_to_ledger("frozen" if frozen else "thawed", None, by=by)
    in_flight = select(ProposalRow).where(col(ProposalRow.state).in_((ProposalState.GRANTED, ProposalState.CLAIMED)))
    rows = tx.session.exec(in_flight.order_by(col(ProposalRow.changed_at))).all()
    if changed:
        waiting = select(ProposalRow).where(col(ProposalRow.state).in_((ProposalState.PENDING, ProposalState.GRANTED)))
        for row in tx.session.exec(waiting).all():
            if row.state is ProposalState.GRANTED:
                row.schedule_recheck_or_offer(tx.now)
            messages.queue_card_update(tx, row)
    return [cards.build_card(tx, row) for row in rows]
