"""Turning what a check found into requests to the gate: new drafts, updates of open cards, and withdrawals."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime

from pydantic import ValidationError

from shared.actions import Action
from shared.errors import UserError
from shared.interfaces.action import MAX_ACTION_LENGTH, ChangeReport, DirectAction
from shared.protocol.proposals import WHOLE_SOURCE_SUBJECT, Draft, Evidence, ProposalBasis, Withdrawal, evidence_rows
from shared.reading.amounts import find_amounts
from shared.reading.changes import Change, Item, Verdict, expand_excerpts
from shared.reading.diff import mask_numbers
from shared.reading.matching import has_any_phrase
from shared.registry import direct_action_type, is_polled, load_reader
from shared.tables.watches import ChangeRow, Watch
from shared.text import shorten
from shared.values import hash_of
from shared.watches import MODEL_WRITTEN_ACTIONS, Spec
from worker.checks.evaluate import NEW_BASELINE_REASON, CheckResult
from worker.checks.state import Cursor
from worker.checks.triggers import TriggerResult
from worker.checks.trim import shorten_change
from worker.sources import source_by_name

MAX_EVIDENCE_LENGTH = 600  # characters of evidence on a card; the action itself has the whole text

_MONEY = re.compile(r"price|preis|prix|precio|prezzo|prijs|cost|total|amount|\bfee|%|\d[.,]\d\d\b", re.I)
# A number in any other line may be a price, however it is worded.
_COUNTER = re.compile(
    r"\d:\d\d\b|\b(?:people|persons?|others|visitors?|viewers?|viewing|watchers?|watching|views|viewed|likes|reviews"
    r"|ratings|comments|personen|besucher|aufrufe|bewertungen|personnes|visiteurs|vues|avis|personas|visitas)\b",
    re.I,
)


def build_gate_requests(
    watch: Watch, before: Cursor | None, look: CheckResult, firing: TriggerResult, now: datetime
) -> list[Draft | Withdrawal]:
    """A card for each new item. For a source as a whole: a new card, an update of the one that waits, or its end."""
    basis = _current_basis(watch, now)
    if has_card_per_item(watch.spec, look.cursor):
        return _requests_for_items(watch, look, basis)
    return _requests_for_source(watch, before, look, firing, basis)


def _current_basis(watch: Watch, now: datetime) -> ProposalBasis:
    return ProposalBasis(check=watch.checks + 1, at=now, version=watch.version)


def has_card_per_item(spec: Spec, cursor: Cursor) -> bool:
    """Whether each change has a card of its own. Otherwise one card stands for the watch's condition."""
    if is_polled(spec) or (spec.needs_model and spec.condition is None):
        return True
    return spec.test in (None, "contains") and cursor.kind is not None and source_by_name(cursor.kind).is_itemised(spec)


def _requests_for_source(
    watch: Watch, before: Cursor | None, look: CheckResult, firing: TriggerResult, basis: ProposalBasis
) -> list[Draft | Withdrawal]:
    spec = watch.spec
    key = f"check:{basis.check}"
    if look.rebaselined:  # a recheck could no longer see a change since the card was made
        return [build_withdrawal(watch, NEW_BASELINE_REASON, basis.at)]
    if not firing.changes and look.outcome != "changed":
        return []
    old = before and before.amount
    new = look.cursor.amount
    rose = spec.test == "drops" and old and new and new.number > old.number
    if spec.condition and not firing.changes and (rose or not look.cursor.holds):
        return [build_withdrawal(watch, shorten(look.reading or "", 300), basis.at)]
    if not firing.changes and only_counters_changed(spec, look):
        return []
    # With no condition a card rests on the value itself, and so any other value takes its place.
    continues = bool(spec.condition and before and (before.holds or spec.test == "drops"))
    changes = firing.changes or look.changes or [Change(kind="edited", new=look.reading or "")]
    made = build_draft(watch, key, WHOLE_SOURCE_SUBJECT, changes, basis)
    return [made.model_copy(update={"only_if_open": spec.needs_model or not firing.changes, "continues": continues})]


def build_withdrawal(watch: Watch, reason: str, now: datetime) -> Withdrawal:
    """The check under way has found that the watch's condition is over."""
    basis = _current_basis(watch, now)
    return Withdrawal(
        key=f"check:{basis.check}", mandate=watch.id, subject=WHOLE_SOURCE_SUBJECT, reason=reason, basis=basis
    )


def only_counters_changed(spec: Spec, look: CheckResult) -> bool:
    """Whether a page that is watched for a phrase differs only in lines such as “3 people are looking at this”.

    That is no new value. If it replaced the card, a payment on a busy page could never be approved in time.
    """
    if spec.condition is None or spec.test not in ("contains", "gone", "exists") or not look.changes:
        return False
    return all(_is_counter(change, spec.condition.words) for change in look.changes)


def _is_counter(change: Change, phrases: tuple[str, ...]) -> bool:
    text = f"{change.title}\n{change.old}\n{change.new}"
    if change.kind != "edited" or mask_numbers(change.old) != mask_numbers(change.new):
        return False
    is_money = _MONEY.search(text) or any(amount.currency for amount in find_amounts(text))
    return bool(_COUNTER.search(f"{change.title}\n{change.new}")) and not is_money and not has_any_phrase(text, phrases)


def _requests_for_items(watch: Watch, look: CheckResult, basis: ProposalBasis) -> list[Draft | Withdrawal]:
    """What concerns open cards goes ahead of the drafts for new ones, which may have to wait."""
    spec = watch.spec
    key = f"check:{basis.check}"
    picked = _group_changes([] if spec.needs_model else look.matched or [], item_subject)
    found: list[Draft | Withdrawal] = []
    # Without the model, a line that is gone has no card for its return to withdraw.
    outdating = [change for change in look.changes if change.item or change.old or spec.needs_model]
    for about, changes in _group_changes(outdating, outdated_subject).items():
        if about not in picked and not spec.needs_model and all(_is_unrelated_edit(spec, change) for change in changes):
            update = build_draft(watch, f"{key}:{about}", about, changes, _basis_with_item(basis, changes))
            # In a service this change is an event of its own, such as a later mail, which the condition did not pick.
            terms = {"only_if_open": True, "continues": True, "replaces": not is_polled(spec)}
            found.append(update.model_copy(update=terms))
        elif about not in picked:
            last = changes[-1]
            reason = shorten(f"Gone: {last.old or last.title}" if last.kind == "gone" else last.new or last.title, 300)
            found.append(Withdrawal(key=f"{key}:{about}", mandate=watch.id, subject=about, reason=reason, basis=basis))
    for index, (about, changes) in enumerate(picked.items()):
        kinds = {change.kind for change in changes}
        made = build_draft(watch, f"{key}:{index}", about, changes, _basis_with_item(basis, changes))
        made = made.model_copy(update={"continues": spec.test == "contains" or kinds == {"appeared"}})
        if changes[0].item and (is_polled(spec) or kinds != {"appeared"}):  # its item may have a card already
            found.append(made.model_copy(update={"key": f"{key}:{about}", "only_if_open": True}))
        found.append(made)
    return found


def _group_changes(changes: list[Change], by: Callable[[Change], str]) -> dict[str, list[Change]]:
    groups: dict[str, list[Change]] = {}
    for change in changes:
        groups.setdefault(by(change), []).append(change)
    return groups


def _is_unrelated_edit(spec: Spec, change: Change) -> bool:
    """Whether this is an edit to a part of an item that `when contains` was not about."""
    condition = spec.condition
    if condition is None or condition.test != "contains" or not change.item or "filtered" in change.facts:
        return False
    return (
        change.kind != "gone"
        and not has_any_phrase(change.old, condition.words)
        and not has_any_phrase(change.new, condition.unless)
    )


def _basis_with_item(basis: ProposalBasis, changes: list[Change]) -> ProposalBasis:
    return basis.model_copy(update={"item": shorten_change(changes[-1], MAX_ACTION_LENGTH)})


def item_subject(change: Change) -> str:
    """An item with no id goes by its text, or if it is gone by the text that it had."""
    text = [change.new[:500]] if change.new else ["", change.old[:500]]
    return f"item:{hash_of(change.item or [change.title, *text])[:32]}"


def outdated_subject(change: Change) -> str:
    """The subject of a card that this change makes stale: that of the change which it takes back."""
    return item_subject(change.model_copy(update={"old": change.new, "new": change.old}))


def action_instructions(spec: Spec, seen: Callable[[], list[Item]]) -> str:
    """What the model is told of the watch's one action."""
    if spec.then is None or spec.is_notion_queue:
        return ""
    if spec.then.action in MODEL_WRITTEN_ACTIONS:
        return load_reader(spec.source).action_prompt(spec, seen)
    return direct_action_type(spec.then.action).instructions.format(
        connection=spec.then.connection, target=spec.then.target
    )


def suggested_action(spec: Spec, watch: int, change: Change, verdict: Verdict) -> Action | None:
    """None where the suggestion comes to nothing that could be sent."""
    assert spec.then
    with suppress(ValidationError, UserError):
        if spec.then.action in MODEL_WRITTEN_ACTIONS:
            return load_reader(spec.source).build_action(spec, change, verdict)
        return _build_action(spec, watch, [change], verdict.text.strip())
    return None


def build_judged_drafts(watch: Watch, rows: Sequence[ChangeRow]) -> list[Draft]:
    """The drafts for changes on which the model suggests the watch's action."""
    spec = watch.spec
    cursor = Cursor.model_validate_json(watch.cursor or "{}")
    about_items = has_card_per_item(spec, cursor)
    groups: dict[int | None, list[ChangeRow]] = {}
    for row in rows:
        groups.setdefault(row.id if about_items else row.check_number, []).append(row)
    drafts = []
    for first, *others in groups.values():
        assert first.verdict
        changes = [first.change, *(row.change for row in others)]
        basis = ProposalBasis(check=first.check_number, at=first.at, version=watch.version)
        texts = dict.fromkeys(row.verdict.text.strip() for row in (first, *others) if row.verdict)
        if others:
            action: Action | None = _build_action(spec, watch.id, changes, "\n".join(filter(None, texts)))
        else:
            action = suggested_action(spec, watch.id, first.change, first.verdict)
        drafts.append(
            Draft(
                key=f"change:{first.id}",
                mandate=watch.id,
                subject=item_subject(first.change) if about_items else WHOLE_SOURCE_SUBJECT,
                action=_unless_too_long(action, changes),
                reason=shorten(f"The model says: {first.verdict.reason}", 500),
                evidence=_build_evidence(spec, changes),
                basis=_basis_with_item(basis, changes) if about_items else basis,
                continues=not about_items,
            )
        )
    return drafts


def build_draft(watch: Watch, key: str, about: str, changes: list[Change], basis: ProposalBasis) -> Draft:
    """One that code has written, without the model."""
    spec = watch.spec
    reason = f"The condition “{spec.condition}” is met." if spec.condition else "The source changed."
    if spec.needs_model:
        reason = f"The model judged an earlier value, not this one. {reason}"
    return Draft(
        key=key,
        mandate=watch.id,
        subject=about,
        action=_unless_too_long(_build_action(spec, watch.id, changes), changes),
        reason=shorten(reason, 500),
        evidence=_build_evidence(spec, changes),
        basis=basis,
    )


def _build_evidence(spec: Spec, changes: list[Change]) -> Evidence:
    old, new = _old_and_new_text([shorten_change(change, MAX_EVIDENCE_LENGTH) for change in changes])
    return Evidence(
        old=shorten(old, MAX_EVIDENCE_LENGTH), new=shorten(new, MAX_EVIDENCE_LENGTH), link=_evidence_link(spec, changes)
    )


def _old_and_new_text(changes: list[Change]) -> tuple[str, str]:
    old = "\n".join(_with_title(change.title, change.old) for change in changes if change.old)
    return old, "\n".join(_with_title(change.title, change.new) for change in changes if change.new or not change.old)


def _evidence_link(spec: Spec, changes: list[Change]) -> str | None:
    if len({change.link for change in changes}) == 1:
        with suppress(ValidationError):
            return Evidence(link=changes[0].link).link or spec.link
    return spec.link


def _with_title(title: str, text: str) -> str:
    return ": ".join(filter(None, (title, text)))


def _build_action(spec: Spec, watch: int, changes: list[Change], text: str = "") -> Action:
    """`text` is the model's message, if it wrote one."""
    assert spec.then
    action_type = direct_action_type(spec.then.action)
    link = _evidence_link(spec, changes)
    old, new = _old_and_new_text(expand_excerpts(changes) if action_type.sends_data else changes)
    report = ChangeReport(
        watch=watch,
        source=spec.masked_source,
        old=old,
        new=new,
        item_link=None if link == spec.link else link,
        subject=f"{spec.title} changed",
        message="\n".join(filter(None, (text or f"{spec.title} changed.\n{_describe(old, new)}", link))),
    )
    return action_type.from_report(spec.then, report)


def _describe(old: str, new: str) -> str:
    if not new:
        return f"Gone: {old}"
    return "\n".join(_with_title(title, " → ".join(filter(None, sides))) for title, *sides in evidence_rows(old, new))


def _unless_too_long(action: Action | None, changes: list[Change]) -> Action | None:
    """A draft with no action is refused by the gate, which tells people why."""
    if isinstance(action, DirectAction) and action.sends_data and any(change.shortened for change in changes):
        return None
    return action if action and len(action.display_text()) <= MAX_ACTION_LENGTH else None


def change_id(change: Change) -> str:
    return hash_of([change.kind, change.title, change.old, change.new])[:8]
