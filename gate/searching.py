"""The mandates and cards that one person may see."""

from sqlalchemy import ColumnElement
from sqlmodel import col, or_, select

from gate import cards, parcels
from gate.store import Transaction
from gate.tables import OPEN_STATES, MandateRow, ProposalRow
from shared.mandates import Mandate, SearchScope
from shared.periods import LocatedCard
from shared.proposals import Card, ProposalState

MAX_SEARCH_RESULTS = 1000


def search_mandates(tx: Transaction, scope: SearchScope) -> list[Mandate]:
    found = select(MandateRow).where(_in_scope(scope), col(MandateRow.active), MandateRow.task == scope.tasks)
    return [row.to_mandate() for row in tx.session.exec(found.order_by(col(MandateRow.id)).limit(MAX_SEARCH_RESULTS))]


def search_cards(tx: Transaction, scope: SearchScope) -> list[Card]:
    """The latest proposals that are open, and then the latest that are not."""
    found = select(ProposalRow).join(MandateRow).where(_in_scope(scope)).order_by(col(ProposalRow.changed_at).desc())
    waiting = found.where(col(ProposalRow.state).in_(OPEN_STATES)).limit(100)
    decided = found.where(col(ProposalRow.state).not_in(OPEN_STATES)).limit(20)
    drawn = [cards.build_card(tx, row) for row in (*tx.session.exec(waiting), *tx.session.exec(decided))]
    # The cards of a watch's earlier source stay with the readers of that time.
    return [card for card in drawn if card.mandate.owner == scope.owner or card.mandate.channel in scope.channels]


def _in_scope(scope: SearchScope) -> ColumnElement[bool]:
    seen = or_(MandateRow.owner == scope.owner, col(MandateRow.channel).in_(scope.channels))
    return seen if scope.id is None else seen & (col(MandateRow.id) == scope.id)


def cards_awaiting_approval(tx: Transaction, scope: SearchScope) -> list[LocatedCard]:
    """The cards that this person can see and could approve, oldest first."""
    pending = select(ProposalRow).join(MandateRow).where(_in_scope(scope), ProposalRow.state == ProposalState.PENDING)
    rows = tx.session.exec(pending.order_by(col(ProposalRow.changed_at)).limit(500))
    drawn = ((cards.build_card(tx, row), row) for row in rows)
    return [
        LocatedCard(card=card, place=parcels.card_location(tx, row.id))
        for card, row in drawn
        if scope.owner in card.may_approve
    ]
