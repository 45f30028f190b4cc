"""What the worker may know: a mandate's terms, what became of its own drafts, and what was written."""

import json
from datetime import datetime, timedelta

from sqlmodel import col, select

from gate import signing
from gate.store import Tx
from gate.tables import OPEN, Answered, Entry, ProposalRow
from shared.actions import Action
from shared.inquiries import Fate, Inquiry, Standing, Writes
from shared.proposals import Answer, State

LONGEST_AGO = timedelta(days=366)
_NO_PROPOSAL = {
    "remembered": "The same thing was rejected before.",
    "overtaken": "It was withdrawn before it had a card.",
}


def answer(tx: Tx, asked: Inquiry) -> Standing:
    mandate, fates = tx.mandate(asked.mandate), {}
    for key in asked.keys:
        if answered := tx.session.get(Answered, f"request:{mandate.id}:{key}"):
            fates[key] = _fate(tx, Answer.model_validate_json(answered.answer))
    return Standing(mandate=mandate.view(), allowed=bool(signing.standing_per_day(tx, mandate)), fates=fates)


def writes(tx: Tx, asked: Writes) -> list[Action]:
    """In the order of their claims, which only the ledger has: an unknown outcome may be settled days later."""
    recent = select(ProposalRow).where(
        col(ProposalRow.state).in_((State.CLAIMED, State.DONE, State.UNKNOWN)),
        ProposalRow.changed_at >= max(min(asked.since, tx.now), tx.now - LONGEST_AGO),
    )
    actions = {row.id: row.record.action for row in tx.session.exec(recent)}
    connection = tx.config.connections.get(asked.connection)
    ours = [id_ for id_, action in actions.items() if connection and action.connection_kind == connection.kind]
    entries = select(Entry.body).where(col(Entry.proposal).in_(ours)).order_by(col(Entry.seq))
    claims = (entry for entry in map(json.loads, tx.session.exec(entries)) if entry["kind"] == State.CLAIMED)
    return [actions[claim["proposal"]] for claim in claims if datetime.fromisoformat(claim["at"]) >= asked.since]


def _fate(tx: Tx, answer: Answer) -> Fate:
    if answer.outcome != "proposed" or answer.proposal is None:
        return Fate(state=None, cause=answer.cause or _NO_PROPOSAL.get(answer.outcome, ""))
    row, unknown = tx.proposal(answer.proposal), None
    while row.follower and row.state is not State.DONE:
        row, unknown = tx.proposal(row.follower), row if row.state is State.UNKNOWN else unknown
    if unknown and row.state not in (*OPEN, State.CLAIMED, State.DONE):  # a second try that came to nothing
        row = unknown
    return Fate(state=row.state, cause=row.cause, action=row.record.action)
