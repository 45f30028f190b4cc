"""What the worker may know: a mandate's terms, what became of its own drafts, and what was written."""

import json
from datetime import datetime, timedelta

from sqlmodel import col, select

from gate import signing
from gate.store import Transaction
from gate.tables import OPEN_STATES, AnsweredRequest, LedgerEntry, ProposalRow
from shared.actions import Action
from shared.inquiries import DraftOutcome, MandateQuery, MandateStatus, WritesQuery
from shared.proposals import GateAnswer, ProposalState

MAX_WRITES_AGE = timedelta(days=366)
_NO_PROPOSAL_CAUSES = {
    "remembered": "The same thing was rejected before.",
    "overtaken": "It was withdrawn before it had a card.",
}


def mandate_status(tx: Transaction, asked: MandateQuery) -> MandateStatus:
    mandate, fates = tx.mandate(asked.mandate), {}
    for key in asked.keys:
        if answered := tx.session.get(AnsweredRequest, f"request:{mandate.id}:{key}"):
            fates[key] = _draft_outcome(tx, GateAnswer.model_validate_json(answered.answer))
    return MandateStatus(
        mandate=mandate.to_mandate(), allowed=bool(signing.standing_daily_limit(tx, mandate)), fates=fates
    )


def recent_writes(tx: Transaction, asked: WritesQuery) -> list[Action]:
    """In the order of their claims, which only the ledger has: an unknown outcome may be settled days later."""
    recent = select(ProposalRow).where(
        col(ProposalRow.state).in_((ProposalState.CLAIMED, ProposalState.DONE, ProposalState.UNKNOWN)),
        ProposalRow.changed_at >= max(min(asked.since, tx.now), tx.now - MAX_WRITES_AGE),
    )
    actions = {row.id: row.record.action for row in tx.session.exec(recent)}
    connection = tx.config.connections.get(asked.connection)
    ours = [id_ for id_, action in actions.items() if connection and action.connection_kind == connection.kind]
    entries = select(LedgerEntry.body).where(col(LedgerEntry.proposal).in_(ours)).order_by(col(LedgerEntry.seq))
    claims = (entry for entry in map(json.loads, tx.session.exec(entries)) if entry["kind"] == ProposalState.CLAIMED)
    return [actions[claim["proposal"]] for claim in claims if datetime.fromisoformat(claim["at"]) >= asked.since]


def _draft_outcome(tx: Transaction, answer: GateAnswer) -> DraftOutcome:
    if answer.outcome != "proposed" or answer.proposal is None:
        return DraftOutcome(state=None, cause=answer.cause or _NO_PROPOSAL_CAUSES.get(answer.outcome, ""))
    row, unknown = tx.proposal(answer.proposal), None
    while row.follower and row.state is not ProposalState.DONE:
        row, unknown = tx.proposal(row.follower), row if row.state is ProposalState.UNKNOWN else unknown
    if unknown and row.state not in (
        *OPEN_STATES,
        ProposalState.CLAIMED,
        ProposalState.DONE,
    ):  # a second try that came to nothing
        row = unknown
    return DraftOutcome(state=row.state, cause=row.cause, action=row.record.action)
