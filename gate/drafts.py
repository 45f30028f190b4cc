"""Handle the worker's drafts and withdrawals: create, update, replace or withdraw proposals."""

from collections.abc import Sequence
from datetime import timedelta

from sqlmodel import col, select

from gate import messages, policy, proposals, quota, recoveries, revisions, signing, states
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
REJECTION_LIFETIME = timedelta(days=365)  # how long a rejection keeps the same action from being proposed again
SOURCE_CHANGED_AGAIN = "The source changed again."


class TooManyProposalsError(Exception):
    """The watch has too many open proposals. The worker keeps the draft and retries later."""


def handle_request(tx: Transaction, request: Draft | Withdrawal) -> GateAnswer:
    """Handle a draft or withdrawal. Repeating a request returns the stored answer and has no further effect."""
    key = f"request:{request.mandate}:{request.key}"
    if answered := tx.session.get(AnsweredRequest, key):
        return GateAnswer.model_validate_json(answered.answer)
    mandate = tx.session.get(MandateRow, request.mandate)
    subject = f"source:{request.subject}"  # the prefix avoids a clash with the gate's own subjects
    try:
        if mandate is None:
            raise UserError(f"There is no watch #{request.mandate}.")
        if isinstance(request, Draft):
            answer = _handle_draft(tx, mandate, subject, request)
        else:
            answer = _handle_withdrawal(tx, subject, request)
            if request.recovery and request.basis:
                recoveries.tell_recovery(tx, mandate, subject, request.recovery, request.basis)
    except UserError as error:
        answer = GateAnswer(outcome="refused", cause=shorten(str(error), 500))
        tx.append_to_ledger("refused", mandate, cause=answer.cause, request=shorten(request.model_dump_json(), 2000))
        if mandate and mandate.active and isinstance(request, Draft):
            notice = GateNotice(kind="refused", cause=answer.cause, evidence=request.evidence)
            messages.queue_notice(tx, key, mandate.id, notice)
    tx.session.add(AnsweredRequest(key=key, answer=answer.model_dump_json()))
    return answer


def _handle_draft(tx: Transaction, mandate: MandateRow, subject: str, draft: Draft) -> GateAnswer:
    """Check a draft against its mandate, and apply it unless a later reading or an edit has overtaken it."""
    if not mandate.active or (mandate.ends_at and mandate.ends_at <= tx.now):
        if draft.only_if_open:
            return GateAnswer(outcome="nothing open")
        raise UserError("The watch has ended.")
    if _predates_edit(tx, mandate, draft) or _is_already_proposed(tx, mandate.id, subject, draft.basis):
        return GateAnswer(outcome="overtaken")
    if draft.action:
        policy.check_draft_within_mandate(mandate.spec, draft.action)
    open_rows = states.open_proposals(tx, mandate.id, subject)
    wants_first_card = not open_rows and not draft.only_if_open
    if wants_first_card and len(states.open_proposals(tx, mandate.id)) >= MAX_OPEN_PROPOSALS:
        raise TooManyProposalsError
    later = _store_unless_outdated(tx, subject, draft)
    if later is None:
        return _apply_draft(tx, mandate, subject, draft, open_rows)
    if isinstance(later, Draft) and later.continues and wants_first_card:
        return _apply_late_draft(tx, mandate, subject, draft, later)
    if isinstance(later, Withdrawal) and not draft.only_if_open:
        notice = GateNotice(kind="overtaken", cause=_excerpt(later.reason), evidence=draft.evidence)
        messages.queue_notice(tx, f"{mandate.id}:{draft.key}", mandate.id, notice)
    return GateAnswer(outcome="overtaken")


def _apply_late_draft(tx: Transaction, mandate: MandateRow, subject: str, draft: Draft, later: Draft) -> GateAnswer:
    """Apply a draft that arrives after a newer reading in which the condition still holds with another value.

    This happens after a slow verdict, for example. An action that needs the exact value uses the newer reading.
    """
    action = draft.action
    if action and policy.effect_of(tx.config, action, mandate.owner_as) in EXACT_VALUE_EFFECTS:
        return _apply_draft(tx, mandate, subject, later.model_copy(update={"only_if_open": False}), [])
    answer = _apply_draft(tx, mandate, subject, draft, [])
    if answer.outcome == "proposed" and answer.proposal:
        tx.proposal(answer.proposal).latest = _observation(tx, later)
    return answer


def _apply_draft(
    tx: Transaction, mandate: MandateRow, subject: str, draft: Draft, open_rows: Sequence[ProposalRow]
) -> GateAnswer:
    """Update the subject's open proposals with its newest reading, and create a new proposal if one is needed.

    Usually nothing is open, and this just creates the proposal and shows its card. Otherwise the draft's flags decide,
    in this order:

    1. `continues`: which open proposals are stale. Without it, all are. With it, those that can stay open just show the
       new reading. The stale ones are stopped.
    2. `replaces`: without it, no new proposal follows.
    3. `only_if_open`: with it, a new proposal follows only if a stale one was stopped.
    """
    if draft.continues:
        stale = _refresh_open_cards(tx, mandate, subject, draft, open_rows)
        if draft.only_if_open and not stale:
            return GateAnswer(outcome="kept")
    else:
        stale = list(open_rows)
    rejected = None if draft.only_if_open else _find_rejection(tx, mandate, subject, draft)
    was_shown = any(row.state is not ProposalState.QUEUED and not row.standing for row in stale)
    cause = SOURCE_CHANGED_AGAIN
    if draft.evidence.new:
        cause = f"The source changed again: “{_excerpt(draft.evidence.new)}”."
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
    proposal = _create_proposal(tx, mandate, subject, draft, stale, was_shown)
    return GateAnswer(outcome="proposed", proposal=proposal.id)


def _create_proposal(
    tx: Transaction, mandate: MandateRow, subject: str, draft: Draft, replaced: Sequence[ProposalRow], was_shown: bool
) -> ProposalRow:
    """Create the proposal, and show its card unless a standing permission covers it.

    `was_shown` says whether one of the `replaced` proposals had a card.
    """
    restored_from = mandate.restored_from if draft.action and draft.action.verb != "run" else None
    if restored_from:
        warning = f"Watchgate was restored to {restored_from:%Y-%m-%d %H:%M} UTC, so this may have been done already."
        draft = draft.model_copy(update={"reason": shorten(f"{warning} {draft.reason}", 500)})
    proposal = proposals.create_from_draft(tx, mandate, subject, draft)
    if replaced and draft.basis:
        proposals.link_successor(tx, replaced[0], proposal)
    needs_press = restored_from or proposal.earlier_edit
    if needs_press or not signing.grant_if_standing(tx, proposal):
        if was_shown:  # a price that keeps changing must not use up the approvers' daily cards
            quota.show_without_quota(tx, proposal)
        else:
            quota.show_or_queue(tx, proposal)
    return proposal


def _refresh_open_cards(
    tx: Transaction, mandate: MandateRow, subject: str, draft: Draft, open_rows: Sequence[ProposalRow]
) -> list[ProposalRow]:
    """Show the new reading on the cards that can stay open while the condition holds, and return the others."""
    stale = [row for row in open_rows if not _can_stay_open(row, draft)]
    repeatable = select(ProposalRow).where(ProposalRow.mandate == mandate.id, ProposalRow.subject == subject)
    repeatable = repeatable.where(col(ProposalRow.state).in_(REPEATABLE_STATES), ~col(ProposalRow.outdated))
    for row in open_rows:
        if row not in stale:
            row.latest = _observation(tx, draft)
            if row.state is not ProposalState.QUEUED:
                messages.queue_card_update(tx, row)
    for row in tx.session.exec(repeatable):  # in case one of them is proposed again
        row.latest = _observation(tx, draft)
    return stale


def _can_stay_open(row: ProposalRow, draft: Draft) -> bool:
    # The item had disappeared, and is now back.
    was_gone = row.basis and row.basis.item and row.basis.item.kind == "gone"
    superseded = row.state is ProposalState.QUEUED and not draft.only_if_open  # nobody has seen it yet
    # A recheck may have replaced the card before a regular check saw the same edit.
    is_same_item = row.basis and draft.basis and row.basis.item and row.basis.item == draft.basis.item
    needs_new_value = row.record.effect in EXACT_VALUE_EFFECTS and not (is_same_item and draft.only_if_open)
    return not (needs_new_value or was_gone or superseded)


def _handle_withdrawal(tx: Transaction, subject: str, withdrawal: Withdrawal) -> GateAnswer:
    mandate = withdrawal.mandate
    if _is_already_proposed(tx, mandate, subject, withdrawal.basis) or _store_unless_outdated(tx, subject, withdrawal):
        return GateAnswer(outcome="overtaken")
    if withdrawal.subject.startswith(("task:", "claim:")):
        summary = "It is no longer needed"
    else:
        summary = SOURCE_CHANGED_AGAIN.rstrip(".")
    stale = states.open_proposals(tx, mandate, subject)
    for row in stale:
        states.stop_proposal(tx, row, ProposalState.WITHDRAWN, f"{summary}: “{_excerpt(withdrawal.reason)}”.")
    states.mark_outdated(tx, mandate, subject)
    return GateAnswer(outcome="withdrawn" if stale else "nothing open")


def _predates_edit(tx: Transaction, mandate: MandateRow, draft: Draft) -> bool:
    """Return whether the watch's source, condition or action was edited after the draft was made."""
    if draft.basis is None or draft.basis.version is None:
        return False
    return not revisions.has_same_trigger_and_actions(
        revisions.mandate_at_version(tx, mandate, draft.basis.version).spec, mandate.spec
    )


def _is_already_proposed(tx: Transaction, mandate: int, subject: str, basis: ProposalBasis | None) -> bool:
    """Return whether this reading, or a later one, already has a proposal."""
    if basis is None:
        return False
    rows = select(ProposalRow).where(ProposalRow.mandate == mandate, ProposalRow.subject == subject)
    newest = tx.session.exec(rows.order_by(col(ProposalRow.created_at).desc()).limit(10)).all()
    return any(row.basis and basis.is_not_after(row.basis) for row in newest)


def _store_unless_outdated(tx: Transaction, subject: str, request: Draft | Withdrawal) -> Draft | Withdrawal | None:
    """Store the request as the newest for its subject, or return the stored one if that is from a later reading."""
    if request.basis is None:
        return None
    row = tx.session.get(LatestRequest, (request.mandate, subject))
    stored = row.request.basis if row else None
    if row and stored and request.basis.is_not_after(stored) and not stored.is_not_after(request.basis):
        return row.request
    tx.session.merge(LatestRequest(mandate=request.mandate, subject=subject, request=request))
    return None


def _find_rejection(tx: Transaction, mandate: MandateRow, subject: str, draft: Draft) -> ProposalRow | None:
    """Return a recent rejection of the same action, if there is one.

    A rejection is forgotten once the reading that it depended on is outdated, unless the action changes the item itself
    (a reply, comment or update).
    """
    if draft.action is None:
        return None
    try:
        action = policy.prepare_action(tx.config, draft.action, mandate.owner_as)
    except UserError:  # it is refused later, once the cards that it outdates have been stopped
        return None
    fingerprint = proposals.rejection_fingerprint(subject, action, draft.evidence)
    rejected = select(ProposalRow).where(ProposalRow.mandate == mandate.id, ProposalRow.state == ProposalState.REJECTED)
    rejected = rejected.where(ProposalRow.changed_at > tx.now - REJECTION_LIFETIME)
    if action.verb not in MODEL_WRITTEN_ACTIONS:
        rejected = rejected.where(~col(ProposalRow.outdated))
    matches = (
        row for row in tx.session.exec(rejected) if row.fingerprint == fingerprint or row.record.action == action
    )
    return next(matches, None)


def _observation(tx: Transaction, draft: Draft) -> Observation:
    text = draft.evidence.new or f"Gone: {draft.evidence.old}"
    return Observation(text=shorten(text, 500), at=min(draft.basis.at, tx.now) if draft.basis else tx.now)


def _excerpt(text: str) -> str:
    return shorten(" ".join(text.split()), 200)
