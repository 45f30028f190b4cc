"""The mandates and cards that one person may see."""

from sqlalchemy import ColumnElement
from sqlmodel import col, or_, select

from gate import cards, parcels
from gate.store import Tx
from gate.tables import OPEN, MandateRow, ProposalRow
from shared.mandates import Mandate, Scope
from shared.periods import PlacedCard
from shared.proposals import Card, State

MOST_FOUND = 1000


def search(tx: Tx, scope: Scope) -> list[Mandate]:
    found = select(MandateRow).where(within(scope), col(MandateRow.active), MandateRow.task == scope.tasks)
    return [row.view() for row in tx.session.exec(found.order_by(col(MandateRow.id)).limit(MOST_FOUND))]


def search_cards(tx: Tx, scope: Scope) -> list[Card]:
    """The latest proposals that are open, and then the latest that are not."""
    found = select(ProposalRow).join(MandateRow).where(within(scope)).order_by(col(ProposalRow.changed_at).desc())
    waiting = found.where(col(ProposalRow.state).in_(OPEN)).limit(100)
    decided = found.where(col(ProposalRow.state).not_in(OPEN)).limit(20)
    drawn = [cards.card(tx, row) for row in (*tx.session.exec(waiting), *tx.session.exec(decided))]
    # The cards of a watch's earlier source stay with the readers of that time.
    return [card for card in drawn if card.mandate.owner == scope.owner or card.mandate.channel in scope.channels]


def within(scope: Scope) -> ColumnElement[bool]:
    seen = or_(MandateRow.owner == scope.owner, col(MandateRow.channel).in_(scope.channels))
    return seen if scope.id is None else seen & (col(MandateRow.id) == scope.id)


def waiting_for(tx: Tx, scope: Scope) -> list[PlacedCard]:
    """The cards that this person can see and could approve, oldest first."""
    pending = select(ProposalRow).join(MandateRow).where(within(scope), ProposalRow.state == State.PENDING)
    rows = tx.session.exec(pending.order_by(col(ProposalRow.changed_at)).limit(500))
    drawn = ((cards.card(tx, row), row) for row in rows)
    return [
        PlacedCard(card=card, place=parcels.place(tx, row.id)) for card, row in drawn if scope.owner in card.may_approve
    ]
