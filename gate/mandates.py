"""Giving and renewing mandates."""

from datetime import timedelta
from typing import Any

from sqlmodel import col, delete, func, select

from gate import attention, policy, proposals, revisions, states
from gate.store import Tx
from gate.tables import Answered, LatestRequest, MandateRow
from shared.actions import Allow
from shared.errors import Problem
from shared.mandates import Authorisation, Mandate, Person, Terms
from shared.proposals import Evidence, State
from shared.watches import TASK


def authorise(tx: Tx, asked: Authorisation, id_: int | None = None) -> Mandate:
    """Give a new mandate, or put new terms in place of a mandate's old ones."""
    key = f"mandate:{asked.key}"
    if answered := tx.session.get(Answered, key):
        return tx.mandate(int(answered.answer)).view()
    terms = Terms(owner=asked.owner.id, channel=asked.channel, spec=asked.spec)
    policy.check_terms(tx.config, terms, asked.owner, asked.by if isinstance(asked.by, Person) else asked.owner)
    by = asked.by.id if isinstance(asked.by, Person) else asked.by
    values: dict[str, Any] = dict(terms, owner_as=asked.owner, author=by, ends_at=asked.spec.until, standing=None)
    if id_ is None:
        last = tx.session.exec(select(func.max(MandateRow.id))).one()
        row = MandateRow(id=(last or 0) + 1, task=asked.spec.source == TASK, **values)
        tx.session.add(row)
        tx.append("authorised", row, terms=terms, version=row.version, by=by)
    else:
        row = tx.mandate(id_)
        if not row.active or row.version != asked.version:
            raise Problem(f"Watch #{id_} was changed or ended a moment ago. Look at it again with `/watch show {id_}`.")
        if TASK in (row.spec.source, asked.spec.source):
            raise Problem("A task's contract cannot be changed. Stop it, and start another.")
        before = row.view()
        row.sqlmodel_update(values | {"version": row.version + 1})
        tx.append("authorised", row, terms=terms, version=row.version, by=by)
        _carry_over(tx, row, before)
    ask_for_standing(tx, row)
    tx.session.add(Answered(key=key, answer=str(row.id)))
    return row.view()


def _carry_over(tx: Tx, mandate: MandateRow, before: Mandate) -> None:
    """Votes were cast under the old terms. What still makes sense under the new ones is proposed afresh."""
    same = revisions.same_occasion(before.spec, mandate.spec)
    for old in states.open_proposals(tx, mandate.id):
        uncounted, renewed = old.state is State.QUEUED or old.standing is not None, None
        keeps_its_point = not revisions.is_superseded(before, mandate.view()) if old.record.undoes else same
        if keeps_its_point and not isinstance(old.record.action, Allow):
            try:
                renewed = proposals.renew(tx, old, old.record.action, old.record.author)
            except Problem:
                renewed = None
        states.stop(tx, old, State.REPLACED if renewed else State.WITHDRAWN, "The watch was changed.")
        if renewed and uncounted:
            renewed.due_at = tx.now
        elif renewed:
            attention.show_instead(tx, renewed)
    if not same:
        states.outdate(tx, mandate.id)
        tx.session.exec(delete(LatestRequest).where(col(LatestRequest.mandate) == mandate.id))


def ask_for_standing(tx: Tx, mandate: MandateRow) -> None:
    then = mandate.spec.then
    standing = policy.standing(tx.config.connections[then.connection], then) if then else None
    if then and standing:
        until = tx.now + timedelta(days=standing.days)
        until = min(until, mandate.ends_at or until)
        allow = Allow(connection=then.connection, board=then.target, per_day=standing.per_day, until=until)
        reason = "Until this is approved, " + (
            "it takes no card." if then.target else "each call gets a card of its own."
        )
        row = proposals.create(tx, mandate, "standing", allow, reason, Evidence(link=mandate.spec.link), tx.now)
        attention.show_or_queue(tx, row)
