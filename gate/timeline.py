"""What was done in a period, for whoever has to clear up after an incident."""

import json
from collections.abc import Iterator
from datetime import datetime

from sqlmodel import col, select

from gate import cards
from gate.store import Transaction
from gate.tables import LedgerEntry, ProposalRow
from shared.proposals import Card


def action_timeline(
    tx: Transaction, mandate: int | None, since: datetime | None, until: datetime | None
) -> Iterator[tuple[datetime, Card]]:
    """Each action that the executor started, with when it did and how it stands now."""
    started = select(LedgerEntry.body).join(ProposalRow, col(ProposalRow.id) == LedgerEntry.proposal)
    started = started.where(col(ProposalRow.attempt).is_not(None)).order_by(col(LedgerEntry.seq))
    if mandate is not None:
        started = started.where(LedgerEntry.mandate == mandate)
    if since is not None:
        started = started.where(ProposalRow.changed_at >= since)
    for entry in map(json.loads, tx.session.exec(started).all()):
        at = datetime.fromisoformat(entry["at"])
        if entry["kind"] == "claimed" and (since or at) <= at <= (until or at):
            yield at, cards.build_card(tx, tx.proposal(entry["proposal"]))
