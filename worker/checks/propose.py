"""Turn a check's result into requests to the gate: new drafts, updates of open cards, and withdrawals."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime

from pydantic import ValidationError

from shared.actions import Action
from shared.config import Config
from shared.errors import UserError
from shared.field_text import NO_LONGER_MATCHES, join_fields
from shared.interfaces.action import MAX_ACTION_LENGTH, ChangeReport, DirectAction
from shared.protocol.proposals import WHOLE_SOURCE_SUBJECT, Draft, Evidence, ProposalBasis, Withdrawal, evidence_rows
from shared.reading.amounts import find_amounts
from shared.reading.changes import Change, Item, Setting, Verdict, expand_excerpts
from shared.reading.matching import has_any_phrase, mask_numbers
from shared.registry import direct_action_type, is_polled, load_reader
from shared.tables.watches import ChangeRow, Watch
from shared.templates import placeholders_in
from shared.text import join_words, shorten
from shared.tools.action import ToolCall
from shared.values import hash_of
from shared.watches import MODEL_WRITTEN_ACTIONS, Spec
from worker.checks.result import CheckResult
from worker.checks.state import Cursor
from worker.checks.tool_arguments import build_tool_call, check_written_arguments, tool_instructions, with_server_types
from worker.checks.triggers import TriggerResult
from worker.checks.trim import shorten_change
from worker.checks.upgrade import NEW_BASELINE_REASON
from worker.sources import source_by_name

MAX_EVIDENCE_LENGTH = 600  # characters shown on a card; the action itself has the whole text

_MONEY = re.compile(r"price|preis|prix|precio|prezzo|prijs|cost|total|amount|\bfee|%|\d[.,]\d\d\b", re.I)
# Words that mark a number as a counter. A number in any other line may be a price, however the line is worded.
_COUNTER = re.compile(
    r"\d:\d\d\b|\b(?:people|persons?|others|visitors?|viewers?|viewing|watchers?|watching|views|viewed|likes|reviews"
    r"|ratings|comments|personen|besucher|aufrufe|bewertungen|personnes|visiteurs|vues|avis|personas|visitas)\b",
    re.I,
)


def build_gate_requests(
    watch: Watch, before: Cursor | None, result: CheckResult, trigger: TriggerResult, now: datetime
) -> list[Draft | Withdrawal]:
    """Return the drafts and withdrawals for one check: per item, or for the watch's single card."""
    basis = _current_basis(watch, now)
    if has_card_per_item(watch.spec, result.cursor):
        return _requests_for_items(watch, result, basis)
    return _requests_for_source(watch, before, result, trigger, basis)


def _current_basis(watch: Watch, now: datetime) -> ProposalBasis:
    return ProposalBasis(check=watch.checks + 1, at=now, version=watch.version)


def has_card_per_item(spec: Spec, cursor: Cursor) -> bool:
    """Return whether each change gets its own card. Otherwise there is one card, for the watch's condition."""
    if is_polled(spec) or (spec.needs_model and spec.condition is None):
        return True
    if cursor.listing:
        return not spec.compares_value
    return spec.test in (None, "contains") and cursor.kind is not None and source_by_name(cursor.kind).is_itemised(spec)


def _requests_for_source(
    watch: Watch, before: Cursor | None, result: CheckResult, trigger: TriggerResult, basis: ProposalBasis
) -> list[Draft | Withdrawal]:
    spec = watch.spec
    key = f"check:{basis.check}"
    if result.rebaselined:  # a recheck could no longer see a change since the card was made
        return [build_withdrawal(watch, result.baseline_reason or NEW_BASELINE_REASON, basis.at)]
    if not trigger.changes and result.outcome != "changed":
        return []
    old = result.earlier_amount
    new = result.cursor.amount
    rose = spec.test == "drops" and old and new and new.number > old.number
    if spec.condition and not trigger.changes and (rose or not result.cursor.holds):
        return [build_withdrawal(watch, shorten(result.reading or "", 300), basis.at)]
    if not trigger.changes and only_counters_changed(spec, result):
        return []
    # Without a condition, a card depends on the value itself, so any other value replaces it.
    continues = bool(spec.condition and before and (before.holds or spec.test == "drops"))
    changes = (
        trigger.changes
        or result.changes
        or [Change(kind="edited", new=result.reading or "", fields=result.cursor.fields)]
    )
    draft = build_draft(watch, key, WHOLE_SOURCE_SUBJECT, changes, basis)
    return [draft.model_copy(update={"only_if_open": spec.needs_model or not trigger.changes, "continues": continues})]


def build_withdrawal(watch: Watch, reason: str, now: datetime) -> Withdrawal:
    """Build the request that withdraws the watch's card, because the current check found that it no longer applies."""
    basis = _current_basis(watch, now)
    return Withdrawal(
        key=f"check:{basis.check}", mandate=watch.id, subject=WHOLE_SOURCE_SUBJECT, reason=reason, basis=basis
    )


def only_counters_changed(spec: Spec, result: CheckResult) -> bool:
    """Return whether a page that is watched for a phrase changed only in lines like “3 people are looking at this”.

    Such a change must not replace the card, or a payment on a busy page could never be approved in time.
    """
    if spec.condition is None or spec.test not in ("contains", "gone", "exists") or not result.changes:
        return False
    return all(_is_counter(change, spec.condition.words) for change in result.changes)


def _is_counter(change: Change, phrases: tuple[str, ...]) -> bool:
    text = f"{change.title}\n{change.old}\n{change.new}"
    if change.kind != "edited" or mask_numbers(change.old) != mask_numbers(change.new):
        return False
    is_money = _MONEY.search(text) or any(amount.currency for amount in find_amounts(text))
    return bool(_COUNTER.search(f"{change.title}\n{change.new}")) and not is_money and not has_any_phrase(text, phrases)


def _requests_for_items(watch: Watch, result: CheckResult, basis: ProposalBasis) -> list[Draft | Withdrawal]:
    """Return the requests about open cards first, and then the drafts for new cards, which may have to wait."""
    spec = watch.spec
    key = f"check:{basis.check}"
    matched = _group_changes([] if spec.needs_model else result.matched or [], item_subject)
    requests: list[Draft | Withdrawal] = [
        build_item_update(watch, f"{key}:{item_subject(item)}", item_subject(item), item, basis)
        for item in result.card_updates
    ]
    # Without a model rule, a removed line gets no card, so a line that appears has no card to withdraw.
    outdating = [change for change in result.changes if change.item or change.old or spec.needs_model]
    for subject, changes in _group_changes(outdating, outdated_subject).items():
        if (
            subject not in matched
            and not spec.needs_model
            and all(_is_unrelated_edit(spec, change) for change in changes)
        ):
            update = build_draft(watch, f"{key}:{subject}", subject, changes, _basis_with_item(basis, changes))
            # In an integration, this change is a separate event that did not match, such as a later mail.
            options = {"only_if_open": True, "continues": True, "replaces": not is_polled(spec)}
            requests.append(update.model_copy(update=options))
        elif subject not in matched:
            last = changes[-1]
            reason = shorten(_describe_outdating(last, with_title=result.cursor.listing is not None), 300)
            requests.append(
                Withdrawal(key=f"{key}:{subject}", mandate=watch.id, subject=subject, reason=reason, basis=basis)
            )
    for index, (subject, changes) in enumerate(matched.items()):
        kinds = {change.kind for change in changes}
        draft = build_draft(watch, f"{key}:{index}", subject, changes, _basis_with_item(basis, changes))
        draft = draft.model_copy(update={"continues": spec.test == "contains" or kinds == {"appeared"}})
        if changes[0].item and (is_polled(spec) or kinds != {"appeared"}):  # its item may have a card already
            requests.append(draft.model_copy(update={"key": f"{key}:{subject}", "only_if_open": True}))
        requests.append(draft)
    return requests


def _describe_outdating(change: Change, *, with_title: bool) -> str:
    if change.still_listed:
        return describe_removed_item(change)
    text = change.old if change.kind == "gone" else change.new
    text = _titled(change, text) if with_title else text or change.title
    return f"Gone: {text}" if change.kind == "gone" else text


def describe_removed_item(change: Change) -> str:
    """Describe, on one line, an item that is gone as it was, and one that no longer matches as it is now."""
    if change.still_listed:
        return NO_LONGER_MATCHES + _titled(change, change.new).replace("\n", " · ")
    text = _titled(change, change.new or change.old)
    return text.replace("\n", " · ") if change.lists_fields else text


def build_item_update(watch: Watch, key: str, subject: str, item: Change, basis: ProposalBasis) -> Draft:
    """Build the draft that shows an item's current version on its open card, or replaces a card that needs it."""
    update = build_draft(watch, key, subject, [item], _basis_with_item(basis, [item]))
    return update.model_copy(update={"only_if_open": True, "continues": True})


def _group_changes(changes: list[Change], key: Callable[[Change], str]) -> dict[str, list[Change]]:
    groups: dict[str, list[Change]] = {}
    for change in changes:
        groups.setdefault(key(change), []).append(change)
    return groups


def _is_unrelated_edit(spec: Spec, change: Change) -> bool:
    """Return whether this edits a part of an item that does not affect its `when contains` match."""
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
    """Return the subject of an item's card. An item without an id is identified by its new text, or else its old."""
    text = [change.new[:500]] if change.new else ["", change.old[:500]]
    return f"item:{hash_of(change.item or [change.title, *text])[:32]}"


def outdated_subject(change: Change) -> str:
    """Return the subject of the card that this change makes stale, which is the card for the reverse change."""
    return item_subject(change.model_copy(update={"old": change.new, "new": change.old}))


def action_instructions(spec: Spec, config: Config, load_items: Callable[[], list[Item]]) -> str:
    """Return the description of the watch's action for the model's prompt."""
    if spec.then is None or spec.runs_tasks:
        return ""
    if spec.then.action in MODEL_WRITTEN_ACTIONS:
        return load_reader(spec.source).action_prompt(spec, load_items)
    if spec.then.tool:
        return tool_instructions(spec.then, config.connections.get(spec.then.connection))
    return direct_action_type(spec.then.action).instructions.format(
        connection=spec.then.connection, target=spec.then.target
    )


def suggested_action(spec: Spec, watch: int, change: Change, verdict: Verdict) -> Action | None:
    """Build the action that the model suggested. Return None if the suggestion is not a valid action."""
    assert spec.then
    with suppress(ValidationError, UserError):
        if spec.then.action in MODEL_WRITTEN_ACTIONS:
            return load_reader(spec.source).build_action(spec, change, verdict)
        check_written_arguments(spec.then, verdict.settings)
        return _build_action(spec, watch, [change], verdict.text.strip(), verdict.settings)
    return None


def build_judged_drafts(watch: Watch, rows: Sequence[ChangeRow]) -> list[Draft]:
    """Return the drafts for the changes on which the model suggested the watch's action."""
    spec = watch.spec
    cursor = Cursor.model_validate_json(watch.cursor or "{}")
    card_per_item = has_card_per_item(spec, cursor)
    groups: dict[int | None, list[ChangeRow]] = {}
    for row in rows:
        groups.setdefault(row.id if card_per_item else row.check_number, []).append(row)
    drafts = []
    for first, *others in groups.values():
        assert first.verdict
        changes = [first.change, *(row.change for row in others)]
        basis = ProposalBasis(check=first.check_number, at=first.at, version=watch.version)
        texts = dict.fromkeys(row.verdict.text.strip() for row in (first, *others) if row.verdict)
        if others:
            text = "\n".join(filter(None, texts))
            action: Action | None = _build_action(spec, watch.id, changes, text, first.verdict.settings)
        else:
            action = suggested_action(spec, watch.id, first.change, first.verdict)
        drafts.append(
            Draft(
                key=f"change:{first.id}",
                mandate=watch.id,
                subject=item_subject(first.change) if card_per_item else WHOLE_SOURCE_SUBJECT,
                action=_unless_too_long(spec, with_server_types(action, watch), changes),
                reason=_with_notes(f"The model says: {first.verdict.reason}", spec, changes),
                evidence=_build_evidence(spec, changes),
                basis=_basis_with_item(basis, changes) if card_per_item else basis,
                continues=not card_per_item,
            )
        )
    return drafts


def build_draft(watch: Watch, key: str, subject: str, changes: list[Change], basis: ProposalBasis) -> Draft:
    """Build a draft from the changes alone, without the model."""
    spec = watch.spec
    reason = f"The condition “{spec.condition}” is met." if spec.condition else "The source changed."
    if spec.needs_model:
        reason = f"The model judged an earlier value, not this one. {reason}"
    return Draft(
        key=key,
        mandate=watch.id,
        subject=subject,
        action=_unless_too_long(spec, with_server_types(_build_action(spec, watch.id, changes), watch), changes),
        reason=_with_notes(reason, spec, changes),
        evidence=_build_evidence(spec, changes),
        basis=basis,
    )


def _with_notes(reason: str, spec: Spec, changes: list[Change]) -> str:
    """Add to a card's reason what its evidence and its arguments do not show."""
    notes = " The item no longer matches." if all(change.still_listed for change in changes) else ""
    if missing := [path for path in spec.item_paths if path and not any(path in change.fields for change in changes)]:
        names = shorten(join_words([f"“{path}”" for path in missing], "or"), 150)
        notes += f" The item has no field {names}, so nothing was filled in for it."
    return shorten(reason, 500 - len(notes)) + notes


def _build_evidence(spec: Spec, changes: list[Change]) -> Evidence:
    old, new = _old_and_new_text([shorten_change(change, MAX_EVIDENCE_LENGTH) for change in changes])
    return Evidence(
        old=shorten(old, MAX_EVIDENCE_LENGTH), new=shorten(new, MAX_EVIDENCE_LENGTH), link=_evidence_link(spec, changes)
    )


def _old_and_new_text(changes: list[Change]) -> tuple[str, str]:
    old = "\n".join(_titled(change, change.old) for change in changes if change.old)
    return old, "\n".join(_titled(change, change.new) for change in changes if change.new or not change.old)


def _evidence_link(spec: Spec, changes: list[Change]) -> str | None:
    if len({change.link for change in changes}) == 1:
        with suppress(ValidationError):
            return Evidence(link=changes[0].link).link or spec.link
    return spec.link


def _titled(change: Change, text: str) -> str:
    return join_fields(change.title, text) if change.lists_fields else _with_title(change.title, text)


def _with_title(title: str, text: str) -> str:
    return ": ".join(filter(None, (title, text)))


def _build_action(
    spec: Spec, watch: int, changes: list[Change], text: str = "", settings: Sequence[Setting] = ()
) -> Action:
    """Build the watch's action for these changes. `text` and `settings` are what the model wrote, if it was asked."""
    assert spec.then
    link = _evidence_link(spec, changes)
    if spec.then.tool:
        return build_tool_call(spec, watch, expand_excerpts(changes), link, settings)
    action_type = direct_action_type(spec.then.action)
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


def _unless_too_long(spec: Spec, action: Action | None, changes: list[Change]) -> Action | None:
    """Return None if the action is too long or its data was cut. The gate refuses such a draft, and says why."""
    sends_text = isinstance(action, DirectAction) and action.sends_data
    if isinstance(action, ToolCall) and spec.then:
        sends_text = not {"old", "new"}.isdisjoint(placeholders_in(spec.then.arguments))
    if sends_text and any(change.shortened for change in changes):
        return None
    return action if action and len(action.display_text()) <= MAX_ACTION_LENGTH else None


def change_id(change: Change) -> str:
    """Return a short id for a change, derived from its content. The model and the log refer to changes by it."""
    return hash_of([change.kind, change.title, change.old, change.new])[:8]
