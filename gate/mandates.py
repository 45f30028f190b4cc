"""Issue a watch's mandate, and replace it when the watch is edited."""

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


def authorise(tx: Transaction, request: MandateRequest, id_: int | None = None) -> Mandate:
    """Issue a new mandate, or a new version of mandate `id_`. A repeated request has no further effect."""
    key = f"mandate:{request.key}"
    if answered := tx.session.get(AnsweredRequest, key):
        return tx.mandate(int(answered.answer)).to_mandate()
    settings = MandateSettings(owner=request.owner.id, channel=request.channel, spec=request.spec)
    requester = request.by if isinstance(request.by, Person) else request.owner
    policy.check_watch_allowed(tx.config, settings, request.owner, requester)
    by = request.by.id if isinstance(request.by, Person) else request.by
    values: dict[str, Any] = dict(
        settings, owner_as=request.owner, author=by, ends_at=request.spec.until, standing=None
    )
    if id_ is None:
        last_id = tx.session.exec(select(func.max(MandateRow.id))).one()
        row = MandateRow(id=(last_id or 0) + 1, task=request.spec.source == TASK_SOURCE, **values)
        tx.session.add(row)
        tx.append_to_ledger("authorised", row, terms=settings, version=row.version, by=by)
    else:
        row = tx.mandate(id_)
        if not row.active or row.version != request.version:
            raise UserError(
                f"Watch #{id_} was changed or ended a moment ago. See its current state with `/watch show {id_}`."
            )
        if TASK_SOURCE in (row.spec.source, request.spec.source):
            raise UserError("A task's contract cannot be changed. Stop it, and start another.")
        before = row.to_mandate()
        row.sqlmodel_update(values | {"version": row.version + 1})
        tx.append_to_ledger("authorised", row, terms=settings, version=row.version, by=by)
        _carry_over_proposals(tx, row, before)
    propose_standing_permission(tx, row)
    tx.session.add(AnsweredRequest(key=key, answer=str(row.id)))
    return row.to_mandate()


def _carry_over_proposals(tx: Transaction, mandate: MandateRow, before: Mandate) -> None:
    """Stop the open proposals of an edited watch, and propose again those that still apply.

    Their votes were cast under the old version of the mandate, and do not carry over.
    """
    same_trigger = revisions.has_same_trigger_and_actions(before.spec, mandate.spec)
    for old in states.open_proposals(tx, mandate.id):
        not_counted_in_quota = old.state is ProposalState.QUEUED or old.standing is not None
        renewed = None
        if old.record.undoes:
            still_applies = not revisions.has_source_changed(before, mandate.to_mandate())
        else:
            still_applies = same_trigger
        if still_applies and not isinstance(old.record.action, StandingPermission):
            try:
                renewed = proposals.renew_proposal(tx, old, old.record.action, old.record.author)
            except UserError:
                renewed = None
        states.stop_proposal(
            tx, old, ProposalState.REPLACED if renewed else ProposalState.WITHDRAWN, "The watch was changed."
        )
        if renewed and not_counted_in_quota:
            renewed.due_at = tx.now
        elif renewed:
            quota.show_without_quota(tx, renewed)
    if not same_trigger:
        states.mark_outdated(tx, mandate.id)
        tx.session.exec(delete(LatestRequest).where(col(LatestRequest.mandate) == mandate.id))


def propose_standing_permission(tx: Transaction, mandate: MandateRow) -> None:
    """Ask the approvers for a standing permission, if the watch's connection allows one for its action."""
    then = mandate.spec.then
    limits = policy.standing_limits(tx.config.connections[then.connection], then) if then else None
    if then and limits:
        until = tx.now + timedelta(days=limits.days)
        until = min(until, mandate.ends_at or until)
        permission = StandingPermission(
            connection=then.connection, board=then.target, tool=then.tool, per_day=limits.per_day, until=until
        )
        if then.target:
            reason = "Until this is approved, it runs no rows."
        else:
            reason = "Until this is approved, each call gets a card of its own."
        row = proposals.create_proposal(
            tx, mandate, "standing", permission, reason, Evidence(link=mandate.spec.link), tx.now
        )
        quota.show_or_queue(tx, row)
