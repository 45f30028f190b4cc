"""Tell a recovery in the thread of the card that reported the condition or item, whatever became of that card."""

from datetime import timedelta

from sqlmodel import col, select

from gate import messages, revisions
from gate.store import Transaction
from gate.tables import MandateRow, ProposalRow
from shared.protocol.messages import GateNotice
from shared.protocol.proposals import OPEN_STATES, ProposalBasis, Recovery
from shared.watches import OUTAGE_TESTS

MAX_SEARCHED_PROPOSALS = 200


def tell_recovery(tx: Transaction, mandate: MandateRow, subject: str, recovery: Recovery, basis: ProposalBasis) -> None:
    """Queue the notice for the last card from before the reading `basis`. A card gets at most one such notice."""
    of_subject = select(ProposalRow).where(ProposalRow.mandate == mandate.id, ProposalRow.subject == subject)
    newest_first = tx.session.exec(
        of_subject.order_by(col(ProposalRow.created_at).desc()).limit(MAX_SEARCHED_PROPOSALS)
    )
    rows = [row for row in newest_first if _is_from_period(row, recovery, basis)]
    shown = {row.id: row for row in rows if messages.has_card(tx, row.id)}
    card = next((row for row in shown.values() if row.follower not in shown), None)
    if card is None or card.state in OPEN_STATES:  # if it is open, a later reading has found the same again
        return
    reported_under = revisions.mandate_at_version(tx, mandate, card.record.mandate_version)
    if revisions.has_source_changed(reported_under, mandate.to_mandate()):
        return
    since = recovery.since or _first_in_chain(card, rows).record.seen_at
    lasted = max(min(basis.at, tx.now) - since, timedelta())
    notice = GateNotice(kind="cleared", cause=recovery.reading, lasted=lasted)
    if reported_under.channel == mandate.channel:
        messages.queue_notice(tx, card.id, mandate.id, notice, in_thread_of=card)
    elif mandate.spec.test in OUTAGE_TESTS:  # the old channel may not see what has been read since the move
        messages.queue_notice(tx, card.id, mandate.id, notice)


def _is_from_period(row: ProposalRow, recovery: Recovery, end: ProposalBasis) -> bool:
    """Return whether the proposal is about a reading from the time in which the condition held."""
    if row.basis is None or end.is_not_after(row.basis):
        return False
    return recovery.since is None or row.basis.at >= recovery.since


def _first_in_chain(last: ProposalRow, rows: list[ProposalRow]) -> ProposalRow:
    """Return the proposal that became `last` through edits and replacements."""
    predecessors = {row.follower: row for row in rows}
    while last.id in predecessors:
        last = predecessors[last.id]
    return last
