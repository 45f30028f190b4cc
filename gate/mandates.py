"""Giving and renewing mandates."""

from datetime import timedelta
from typing import Any

from sqlmodel import col, delete, func, select

from gate import policy, proposals, quota, revisions, states
from gate.store import Transaction
from gate.tables import AnsweredRequest, LatestRequest, MandateRow
from shared.actions import StandingPermission
from shared.errors import UserError
from shared.protocol.mandates import Mandate, MandateRequest, MandateSettings, Person
from shared.protocol.proposals import Evidence, ProposalState
from shared.watches import TASK_SOURCE


def authorise(tx: Transaction, asked: MandateRequest, id_: int | None = None) -> Mandate:
    """Give a new mandate, or put new terms in place of a mandate's old ones."""
    key = f"mandate:{asked.key}"
    if answered := tx.session.get(AnsweredRequest, key):
        return tx.mandate(int(answered.answer)).to_mandate()
    terms = MandateSettings(owner=asked.owner.id, channel=asked.channel, spec=asked.spec)
    policy.check_watch_allowed(tx.config, terms, asked.owner, asked.by if isinstance(asked.by, Person) else asked.owner)
    by = asked.by.id if isinstance(asked.by, Person) else asked.by
    values: dict[str, Any] = dict(terms, owner_as=asked.owner, author=by, ends_at=asked.spec.until, standing=None)
    if id_ is None:
        last = tx.session.exec(select(func.max(MandateRow.id))).one()
        row = MandateRow(id=(last or 0) + 1, task=asked.spec.source == TASK_SOURCE, **values)
        tx.session.add(row)
        tx.append_to_ledger("authorised", row, terms=terms, version=row.version, by=by)
    else:
        row = tx.mandate(id_)
        if not row.active or row.version != asked.version:
            raise UserError(
                f"Watch #{id_} was changed or ended a moment ago. Look at it again with `/watch show {id_}`."
            )
        if TASK_SOURCE in (row.spec.source, asked.spec.source):
            raise UserError("A task's contract cannot be changed. Stop it, and start another.")
        before = row.to_mandate()
        row.sqlmodel_update(values | {"version": row.version + 1})
        tx.append_to_ledger("authorised", row, terms=terms, version=row.version, by=by)
        _carry_over_proposals(tx, row, before)
    propose_standing_permission(tx, row)
    tx.session.add(AnsweredRequest(key=key, answer=str(row.id)))
    return row.to_mandate()


def _carry_over_proposals(tx: Transaction, mandate: MandateRow, before: Mandate) -> None:
    """Votes were cast under the old terms. What still makes sense under the new ones is proposed afresh."""
    same = revisions.has_same_trigger_and_actions(before.spec, mandate.spec)
    for old in states.open_proposals(tx, mandate.id):
        uncounted = old.state is ProposalState.QUEUED or old.standing is not None
        renewed = None
        keeps_its_point = not revisions.has_source_changed(before, mandate.to_mandate()) if old.record.undoes else same
        if keeps_its_point and not isinstance(old.record.action, StandingPermission):
            try:
                renewed = proposals.renew_proposal(tx, old, old.record.action, old.record.author)
            except UserError:
                renewed = None
        states.stop_proposal(
            tx, old, ProposalState.REPLACED if renewed else ProposalState.WITHDRAWN, "The watch was changed."
        )
        if renewed and uncounted:
            renewed.due_at = tx.now
        elif renewed:
            quota.show_without_quota(tx, renewed)
    if not same:
        states.mark_outdated(tx, mandate.id)
        tx.session.exec(delete(LatestRequest).where(col(LatestRequest.mandate) == mandate.id))


def propose_standing_permission(tx: Transaction, mandate: MandateRow) -> None:
    then = mandate.spec.then
    standing = policy.standing_limits(tx.config.connections[then.connection], then) if then else None
    if then and standing:
        until = tx.now + timedelta(days=standing.days)
        until = min(until, mandate.ends_at or until)
        allow = StandingPermission(connection=then.connection, board=then.target, per_day=standing.per_day, until=until)
        reason = "Until this is approved, " + (
            "it takes no card." if then.target else "each call gets a card of its own."
        )
        row = proposals.create_proposal(
            tx, mandate, "standing", allow, reason, Evidence(link=mandate.spec.link), tx.now
        )
        quota.show_or_queue(tx, row)
