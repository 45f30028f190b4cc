"""The worker's drafts and withdrawals, and what the gate makes of them."""

from collections.abc import Sequence
from datetime import timedelta

from sqlmodel import col, select

from gate import messages, policy, proposals, quota, revisions, signing, states
from gate.store import Transaction
from gate.tables import REPEATABLE_STATES, AnsweredRequest, LatestRequest, MandateRow, ProposalRow
from shared.errors import UserError
from shared.protocol.messages import GateNotice
from shared.protocol.proposals import (
    EXACT_VALUE_EFFECTS,
    Draft,
    GateAnswer,
    Observation,
    ProposalBasis,
    ProposalState,
    Withdrawal,
)
from shared.text import shorten
from shared.watches import MODEL_WRITTEN_ACTIONS

MAX_OPEN_PROPOSALS = 500
REJECTION_LIFETIME = timedelta(days=365)  # a rejection
SOURCE_CHANGED_AGAIN = "The source changed again."


class TooManyProposalsError(Exception):
    """The worker keeps the draft and tries later."""


def handle_request(tx: Transaction, asked: Draft | Withdrawal) -> GateAnswer:
    """All that the worker can ask of the gate. Asking again gives the same answer and does nothing."""
    key = f"request:{asked.mandate}:{asked.key}"
    if answered := tx.session.get(AnsweredRequest, key):
        return GateAnswer.model_validate_json(answered.answer)
    mandate = tx.session.get(MandateRow, asked.mandate)
    subject = f"source:{asked.subject}"  # apart from the subjects of the gate's own proposals
    try:
        if mandate is None:
            raise UserError(f"There is no watch #{asked.mandate}.")
        answer = (
            _handle_draft(tx, mandate, subject, asked)
            if isinstance(asked, Draft)
            else _handle_withdrawal(tx, subject, asked)
        )
    except UserError as problem:
        answer = GateAnswer(outcome="refused", cause=shorten(str(problem), 500))
        tx.append_to_ledger("refused", mandate, cause=answer.cause, request=shorten(asked.model_dump_json(), 2000))
        if mandate and mandate.active and isinstance(asked, Draft):
            notice = GateNotice(kind="refused", cause=answer.cause, evidence=asked.evidence)
            messages.queue_notice(tx, key, mandate.id, notice)
    tx.session.add(AnsweredRequest(key=key, answer=answer.model_dump_json()))
    return answer


def _handle_draft(tx: Transaction, mandate: MandateRow, subject: str, draft: Draft) -> GateAnswer:
    if not mandate.active or (mandate.ends_at and mandate.ends_at <= tx.now):
        if draft.only_if_open:
            return GateAnswer(outcome="nothing open")
        raise UserError("The watch has ended.")
    if _predates_edit(tx, mandate, draft) or _is_already_proposed(tx, mandate.id, subject, draft.basis):
        return GateAnswer(outcome="overtaken")
    if draft.action:
        policy.check_within_mandate(mandate.spec, draft.action)
    stale = states.open_proposals(tx, mandate.id, subject)
    if not (stale or draft.only_if_open) and len(states.open_proposals(tx, mandate.id)) >= MAX_OPEN_PROPOSALS:
        raise TooManyProposalsError
    later = _store_unless_outdated(tx, subject, draft)
    if later is None:
        return _apply_draft(tx, mandate, subject, draft, stale)
    if isinstance(later, Draft) and later.continues and not (stale or draft.only_if_open):
        return _apply_late_draft(tx, mandate, subject, draft, later)
    if isinstance(later, Withdrawal) and not draft.only_if_open:
        notice = GateNotice(kind="overtaken", cause=_excerpt(later.reason), evidence=draft.evidence)
        messages.queue_notice(tx, f"{mandate.id}:{draft.key}", mandate.id, notice)
    return GateAnswer(outcome="overtaken")


def _apply_late_draft(tx: Transaction, mandate: MandateRow, subject: str, draft: Draft, later: Draft) -> GateAnswer:
    """For a draft that comes late, as after a slow verdict, while the condition holds on with another value."""
    action = draft.action
    if action and action.effect(policy.check_action(tx.config, action, mandate.owner_as)) in EXACT_VALUE_EFFECTS:
        return _apply_draft(tx, mandate, subject, later.model_copy(update={"only_if_open": False}), [])
    answer = _apply_draft(tx, mandate, subject, draft, [])
    if answer.outcome == "proposed" and answer.proposal:
        tx.proposal(answer.proposal).latest = _observation(tx, later)
    return answer


def _apply_draft(
    tx: Transaction, mandate: MandateRow, subject: str, draft: Draft, stale: Sequence[ProposalRow]
) -> GateAnswer:
    """Bring the subject's proposals up to date with its newest reading, and make a new one if that calls for it."""
    if draft.continues:
        stale = _refresh_open_cards(tx, mandate, subject, draft, stale)
        if draft.only_if_open and not stale:
            return GateAnswer(outcome="kept")
    rejected = None if draft.only_if_open else _find_rejection(tx, mandate, subject, draft)
    shown = any(row.state is not ProposalState.QUEUED and not row.standing for row in stale)
    cause = (
        f"The source changed again: “{_excerpt(draft.evidence.new)}”." if draft.evidence.new else SOURCE_CHANGED_AGAIN
    )
    for row in stale:
        states.stop_proposal(tx, row, ProposalState.REPLACED if draft.replaces else ProposalState.WITHDRAWN, cause)
    if not draft.replaces:
        states.mark_outdated(tx, mandate.id, subject)
        return GateAnswer(outcome="withdrawn" if stale else "nothing open")
    if rejected:
        tx.append_to_ledger("remembered", rejected)
        notice = GateNotice(
            kind="remembered", cause=rejected.cause, people=[rejected.by or ""], evidence=draft.evidence
        )
        messages.queue_notice(tx, f"{mandate.id}:{draft.key}", mandate.id, notice)
        return GateAnswer(outcome="remembered", proposal=rejected.id)
    states.mark_outdated(tx, mandate.id, subject)
    if draft.only_if_open and not stale:
        return GateAnswer(outcome="nothing open")
    doubted = mandate.restored_from if draft.action and draft.action.verb != "run" else None
    if doubted:
        warning = f"Watchgate was restored to {doubted:%Y-%m-%d %H:%M} UTC, so this may have been done already."
        draft = draft.model_copy(update={"reason": shorten(f"{warning} {draft.reason}", 500)})
    new = proposals.create_from_draft(tx, mandate, subject, draft)
    if stale and draft.basis:
        proposals.link_successor(tx, stale[0], new)
    if not (doubted or new.earlier_edit) and signing.grant_if_standing(tx, new):
        pass
    elif shown:  # a price that keeps moving must not use up everybody's cards
        quota.show_without_quota(tx, new)
    else:
        quota.show_or_queue(tx, new)
    return GateAnswer(outcome="proposed", proposal=new.id)


def _refresh_open_cards(
    tx: Transaction, mandate: MandateRow, subject: str, draft: Draft, open_rows: Sequence[ProposalRow]
) -> list[ProposalRow]:
    """Put the new reading on the cards that stay while the condition holds. Returns those that do not."""
    stale = [row for row in open_rows if not _can_stay_open(row, draft)]
    repeatable = select(ProposalRow).where(ProposalRow.mandate == mandate.id, ProposalRow.subject == subject)
    repeatable = repeatable.where(col(ProposalRow.state).in_(REPEATABLE_STATES), ~col(ProposalRow.outdated))
    for row in open_rows:
        if row not in stale:
            row.latest = _observation(tx, draft)
            if row.state is not ProposalState.QUEUED:
                messages.queue_card_update(tx, row)
    for row in tx.session.exec(repeatable):  # for a card that is proposed again from it
        row.latest = _observation(tx, draft)
    return stale


def _can_stay_open(row: ProposalRow, draft: Draft) -> bool:
    was_gone = row.basis and row.basis.item and row.basis.item.kind == "gone"  # and now it is back
    superseded = row.state is ProposalState.QUEUED and not draft.only_if_open  # nobody has seen it yet
    return not (row.record.effect in EXACT_VALUE_EFFECTS or was_gone or superseded)


def _handle_withdrawal(tx: Transaction, subject: str, withdrawal: Withdrawal) -> GateAnswer:
    mandate = withdrawal.mandate
    if _is_already_proposed(tx, mandate, subject, withdrawal.basis) or _store_unless_outdated(tx, subject, withdrawal):
        return GateAnswer(outcome="overtaken")
    why = (
        "It is no longer asked for"
        if withdrawal.subject.startswith(("task:", "claim:"))
        else SOURCE_CHANGED_AGAIN.rstrip(".")
    )
    stale = states.open_proposals(tx, mandate, subject)
    for row in stale:
        states.stop_proposal(tx, row, ProposalState.WITHDRAWN, f"{why}: “{_excerpt(withdrawal.reason)}”.")
    states.mark_outdated(tx, mandate, subject)
    return GateAnswer(outcome="withdrawn" if stale else "nothing open")


def _predates_edit(tx: Transaction, mandate: MandateRow, draft: Draft) -> bool:
    """It was on its way while the watch got another source, condition or action."""
    if draft.basis is None or draft.basis.version is None:
        return False
    return not revisions.has_same_trigger_and_actions(
        revisions.mandate_at_version(tx, mandate, draft.basis.version).spec, mandate.spec
    )


def _is_already_proposed(tx: Transaction, mandate: int, subject: str, basis: ProposalBasis | None) -> bool:
    """Whether this reading, or a later one, has a proposal already."""
    if basis is None:
        return False
    rows = select(ProposalRow).where(ProposalRow.mandate == mandate, ProposalRow.subject == subject)
    newest = tx.session.exec(rows.order_by(col(ProposalRow.created_at).desc()).limit(10)).all()
    return any(row.basis and basis.is_not_after(row.basis) for row in newest)


def _store_unless_outdated(tx: Transaction, subject: str, request: Draft | Withdrawal) -> Draft | Withdrawal | None:
    """Store the request as the newest on its subject. If one from a later reading came first, return that instead."""
    if request.basis is None:
        return None
    row = tx.session.get(LatestRequest, (request.mandate, subject))
    stored = row.request.basis if row else None
    if row and stored and request.basis.is_not_after(stored) and not stored.is_not_after(request.basis):
        return row.request
    tx.session.merge(LatestRequest(mandate=request.mandate, subject=subject, request=request))
    return None


def _find_rejection(tx: Transaction, mandate: MandateRow, subject: str, draft: Draft) -> ProposalRow | None:
    """A rejection is forgotten once what it rested on is over. That of a change to the item itself stands."""
    if draft.action is None:
        return None
    fingerprint = proposals.rejection_fingerprint(subject, draft.action, draft.evidence)
    rejected = select(ProposalRow).where(ProposalRow.mandate == mandate.id, ProposalRow.state == ProposalState.REJECTED)
    rejected = rejected.where(ProposalRow.changed_at > tx.now - REJECTION_LIFETIME)
    if draft.action.verb not in MODEL_WRITTEN_ACTIONS:
        rejected = rejected.where(~col(ProposalRow.outdated))
    same = (
        row for row in tx.session.exec(rejected) if row.fingerprint == fingerprint or row.record.action == draft.action
    )
    return next(same, None)


def _observation(tx: Transaction, draft: Draft) -> Observation:
    text = draft.evidence.new or f"Gone: {draft.evidence.old}"
    return Observation(text=shorten(text, 500), at=min(draft.basis.at, tx.now) if draft.basis else tx.now)


def _excerpt(text: str) -> str:
    return shorten(" ".join(text.split()), 200)
