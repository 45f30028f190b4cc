"""Create proposals, from a worker's draft or from a person's button press."""

import secrets
from collections.abc import Sequence
from datetime import datetime

from sqlmodel import col, select

from gate import policy
from gate.store import Transaction
from gate.tables import MandateRow, ProposalRow
from shared.actions import Action
from shared.errors import UserError
from shared.protocol.proposals import Draft, EarlierEdit, Evidence, Proposal, ProposalBasis, ProposalState
from shared.tools.action import ToolCall
from shared.values import hash_of


def create_proposal(
    tx: Transaction,
    mandate: MandateRow,
    subject: str,
    action: Action,
    reason: str,
    evidence: Evidence,
    seen_at: datetime,
    author: str | None = None,
    undoes: str | None = None,
    editors: tuple[str, ...] = (),
    basis: ProposalBasis | None = None,
) -> ProposalRow:
    """Record a proposal, if the policy allows it and it fits on a card. The caller decides when to show it."""
    action = policy.prepare_action(tx.config, action, mandate.owner_as)
    connection = policy.check_action(tx.config, action, mandate.owner_as)
    policy.check_fits_on_card(action, reason, evidence)
    if len(policy.allowed_approvers(connection, mandate.owner, mandate.author, author, *editors)) < connection.quorum:
        raise UserError(f"Too few approvers of “{action.connection}” would be left to approve it.")
    record = Proposal(
        id=secrets.token_hex(8),
        mandate=mandate.id,
        mandate_version=mandate.version,
        action=action,
        destination=action.destination(connection),
        effect=action.effect(connection),
        reason=reason,
        evidence=evidence,
        seen_at=seen_at,
        author=author,
        undoes=undoes,
    )
    row = ProposalRow(
        id=record.id,
        mandate=mandate.id,
        subject=subject,
        editors=editors,
        record=record,
        fingerprint=rejection_fingerprint(subject, action, evidence),
        created_at=tx.now,
        changed_at=tx.now,
        state=ProposalState.QUEUED,
        basis=basis,
    )
    tx.session.add(row)
    tx.session.flush()
    tx.append_to_ledger("proposed", row, record=record, digest=record.digest, check=basis and basis.check)
    return row


def renew_proposal(tx: Transaction, old: ProposalRow, action: Action, author: str | None) -> ProposalRow:
    """Create a successor to `old` with the same reason and evidence, and no votes."""
    record = old.record
    mandate = tx.mandate(old.mandate)
    editors = tuple(dict.fromkeys(filter(None, (*old.editors, record.author))))
    row = create_proposal(
        tx,
        mandate,
        old.subject,
        action,
        record.reason,
        record.evidence,
        record.seen_at,
        author,
        record.undoes,
        editors,
        old.basis,
    )
    row.latest = old.latest
    old.follower = row.id
    return row


def create_from_draft(tx: Transaction, mandate: MandateRow, subject: str, draft: Draft) -> ProposalRow:
    if draft.action is None:
        raise UserError(policy.ACTION_TOO_LONG)
    seen_at = min(draft.basis.at, tx.now) if draft.basis else tx.now
    action = _with_earlier_written_arguments(tx, mandate, subject, draft.action)
    return create_proposal(tx, mandate, subject, action, draft.reason, draft.evidence, seen_at, basis=draft.basis)


def _with_earlier_written_arguments(tx: Transaction, mandate: MandateRow, subject: str, action: Action) -> Action:
    """Keep the arguments that the model wrote when a new value replaces a card, since it is not asked again."""
    written = mandate.spec.then.written if mandate.spec.then else ()
    if not isinstance(action, ToolCall) or action.arguments.keys() >= set(written):
        return action
    earlier = next((row.record.action for row in _newest_first(tx, mandate.id, subject) if not row.record.author), None)
    if not isinstance(earlier, ToolCall):
        return action
    return action.with_arguments(
        {name: earlier.arguments.get(name) for name in written if name not in action.arguments}
    )


def _newest_first(tx: Transaction, mandate: int, subject: str) -> Sequence[ProposalRow]:
    rows = select(ProposalRow).where(ProposalRow.mandate == mandate, ProposalRow.subject == subject)
    return tx.session.exec(rows.order_by(col(ProposalRow.created_at).desc())).all()


def link_successor(tx: Transaction, old: ProposalRow, new: ProposalRow) -> None:
    """Link a proposal to its replacement. If a person had edited it, the replacement offers the same edit again."""
    old.follower = new.id
    drafted = old
    if old.record.author:
        edit: EarlierEdit | None = EarlierEdit(by=old.record.author, action=old.record.action)
        drafted = _unedited_proposal(tx, old)
    else:
        edit = old.earlier_edit
    if edit:
        action = new.record.action.reapply_edit(drafted.record.action, edit.action)
        new.earlier_edit = EarlierEdit(by=edit.by, action=action)


def _unedited_proposal(tx: Transaction, edited: ProposalRow) -> ProposalRow:
    """Return the proposal that the worker drafted for the same reading, before anyone edited it."""
    reading = edited.record.seen_at, edited.record.evidence
    unedited = (row for row in _newest_first(tx, edited.mandate, edited.subject) if not row.record.author)
    return next((row for row in unedited if (row.record.seen_at, row.record.evidence) == reading), edited)


def rejection_fingerprint(subject: str, action: Action, evidence: Evidence) -> str:
    """Return a hash that identifies "the same action" after a rejection.

    It leaves out the old value: an order at 95 is the same whether the price fell from 120 or from 110.
    """
    trigger = [subject, evidence.new] if evidence.new else action.display_text()
    return hash_of([action.type, action.connection, action.target, trigger])
