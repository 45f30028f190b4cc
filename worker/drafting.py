"""Turning what a check found into requests to the gate: new drafts, updates of open cards, and withdrawals."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime

from pydantic import ValidationError

from shared.actions import Action, Call, Post
from shared.actions.mail import Send
from shared.amounts import find_amounts
from shared.changes import Change, Verdict, in_full
from shared.errors import Problem
from shared.proposals import MAX_ACTION_LENGTH, WHOLE_SOURCE, Basis, Draft, Evidence, Withdrawal, rows_of
from shared.tables import ChangeRow, Watch
from shared.text import shorten
from shared.values import digest_of
from shared.watches import BY_MODEL, Spec
from worker.alerting import brief
from worker.cursor import Cursor
from worker.firing import Firing
from worker.looking import Look
from worker.matching import has_any
from worker.services import service
from worker.sources import named
from worker.sources.base import Item
from worker.sources.edits import without_numbers

EXCERPT = 600  # characters of evidence on a card; the action itself has the whole text

_MONEY = re.compile(r"price|preis|prix|precio|prezzo|prijs|cost|total|amount|\bfee|%|\d[.,]\d\d\b", re.I)
# A number in any other line may be a price, however it is worded.
_COUNTER = re.compile(
    r"\d:\d\d\b|\b(?:people|persons?|others|visitors?|viewers?|viewing|watchers?|watching|views|viewed|likes|reviews"
    r"|ratings|comments|personen|besucher|aufrufe|bewertungen|personnes|visiteurs|vues|avis|personas|visitas)\b",
    re.I,
)
_OFFERS = {
    "call": "Nothing. It sends the change to the endpoint “{connection}”.",
    "post": "In “text”, a short message about the change for another channel.",
    "email": "In “text”, the body of a short mail about the change to {target}.",
}


def requests(
    watch: Watch, before: Cursor | None, look: Look, firing: Firing, now: datetime
) -> list[Draft | Withdrawal]:
    """A card for each new item. For a source as a whole: a new card, an update of the one that waits, or its end."""
    basis = _check_under_way(watch, now)
    if is_about_items(watch.spec, look.cursor):
        return _for_items(watch, look, basis)
    return _for_whole_source(watch, before, look, firing, basis)


def _check_under_way(watch: Watch, now: datetime) -> Basis:
    return Basis(check=watch.checks + 1, at=now, version=watch.version)


def is_about_items(spec: Spec, cursor: Cursor) -> bool:
    """Whether each change has a card of its own. Otherwise one card stands for the watch's condition."""
    if spec.service or (spec.judged and spec.condition is None):
        return True
    return spec.test in (None, "contains") and cursor.kind is not None and named(cursor.kind).itemised(spec)


def _for_whole_source(
    watch: Watch, before: Cursor | None, look: Look, firing: Firing, basis: Basis
) -> list[Draft | Withdrawal]:
    spec, key = watch.spec, f"check:{basis.check}"
    if not firing.changes and look.outcome != "changed":
        return []
    old, new = before and before.amount, look.cursor.amount
    rose = spec.test == "drops" and old and new and new.number > old.number
    if spec.condition and not firing.changes and (rose or not look.cursor.holds):
        return [withdrawal(watch, shorten(look.reading or "", 300), basis.at)]
    if not firing.changes and only_counters_moved(spec, look):
        return []
    # With no condition a card rests on the value itself, and so any other value takes its place.
    continues = bool(spec.condition and before and (before.holds or spec.test == "drops"))
    changes = firing.changes or look.changes or [Change(kind="edited", new=look.reading or "")]
    made = draft(watch, key, WHOLE_SOURCE, changes, basis)
    return [made.model_copy(update={"only_if_open": spec.judged or not firing.changes, "continues": continues})]


def withdrawal(watch: Watch, reason: str, now: datetime) -> Withdrawal:
    """The check under way has found that the watch's condition is over."""
    basis = _check_under_way(watch, now)
    return Withdrawal(key=f"check:{basis.check}", mandate=watch.id, subject=WHOLE_SOURCE, reason=reason, basis=basis)


def only_counters_moved(spec: Spec, look: Look) -> bool:
    """Whether a page that is watched for a phrase differs only in lines such as “3 people are looking at this”.

    That is no new value. If it replaced the card, a payment on a busy page could never be approved in time.
    """
    if spec.condition is None or spec.test not in ("contains", "gone", "exists") or not look.changes:
        return False
    return all(_is_counter(change, spec.condition.words) for change in look.changes)


def _is_counter(change: Change, phrases: tuple[str, ...]) -> bool:
    text = f"{change.title}\n{change.old}\n{change.new}"
    if change.kind != "edited" or without_numbers(change.old) != without_numbers(change.new):
        return False
    is_money = _MONEY.search(text) or any(amount.currency for amount in find_amounts(text))
    return bool(_COUNTER.search(f"{change.title}\n{change.new}")) and not is_money and not has_any(text, phrases)


def _for_items(watch: Watch, look: Look, basis: Basis) -> list[Draft | Withdrawal]:
    """What concerns open cards goes ahead of the drafts for new ones, which may have to wait."""
    spec, key = watch.spec, f"check:{basis.check}"
    picked = _grouped([] if spec.judged else look.picked or [], subject)
    found: list[Draft | Withdrawal] = []
    # Without the model, a line that is gone has no card for its return to withdraw.
    outdating = [change for change in look.changes if change.item or change.old or spec.judged]
    for about, changes in _grouped(outdating, outdates).items():
        if about not in picked and not spec.judged and all(_leaves_condition(spec, change) for change in changes):
            update = draft(watch, f"{key}:{about}", about, changes, _with_item(basis, changes))
            # In a service this change is an event of its own, such as a later mail, which the condition did not pick.
            terms = {"only_if_open": True, "continues": True, "replaces": not spec.service}
            found.append(update.model_copy(update=terms))
        elif about not in picked:
            last = changes[-1]
            reason = shorten(f"Gone: {last.old or last.title}" if last.kind == "gone" else last.new or last.title, 300)
            found.append(Withdrawal(key=f"{key}:{about}", mandate=watch.id, subject=about, reason=reason, basis=basis))
    for index, (about, changes) in enumerate(picked.items()):
        kinds = {change.kind for change in changes}
        made = draft(watch, f"{key}:{index}", about, changes, _with_item(basis, changes))
        made = made.model_copy(update={"continues": spec.test == "contains" or kinds == {"appeared"}})
        if changes[0].item and (spec.service or kinds != {"appeared"}):  # its item may have a card already
            found.append(made.model_copy(update={"key": f"{key}:{about}", "only_if_open": True}))
        found.append(made)
    return found


def _grouped(changes: list[Change], by: Callable[[Change], str]) -> dict[str, list[Change]]:
    groups: dict[str, list[Change]] = {}
    for change in changes:
        groups.setdefault(by(change), []).append(change)
    return groups


def _leaves_condition(spec: Spec, change: Change) -> bool:
    """Whether this is an edit to a part of an item that `when contains` was not about."""
    condition = spec.condition
    if condition is None or condition.test != "contains" or not change.item or "filtered" in change.facts:
        return False
    return (
        change.kind != "gone" and not has_any(change.old, condition.words) and not has_any(change.new, condition.unless)
    )


def _with_item(basis: Basis, changes: list[Change]) -> Basis:
    return basis.model_copy(update={"item": brief(changes[-1], MAX_ACTION_LENGTH)})


def subject(change: Change) -> str:
    """An item with no id goes by its text, or if it is gone by the text that it had."""
    text = [change.new[:500]] if change.new else ["", change.old[:500]]
    return f"item:{digest_of(change.item or [change.title, *text])[:32]}"


def outdates(change: Change) -> str:
    """The subject of a card that this change makes stale: that of the change which it takes back."""
    return subject(change.model_copy(update={"old": change.new, "new": change.old}))


def offer(spec: Spec, seen: Callable[[], list[Item]]) -> str:
    """What the model is told of the watch's one action."""
    if spec.then is None or spec.runs:
        return ""
    if spec.then.action in BY_MODEL:
        return service(spec.service or "").offer(spec, seen)
    return _OFFERS[spec.then.action].format(connection=spec.then.connection, target=spec.then.target)


def suggested(spec: Spec, watch: int, change: Change, verdict: Verdict) -> Action | None:
    """None where the suggestion comes to nothing that could be sent."""
    assert spec.then
    with suppress(ValidationError, Problem):
        if spec.then.action in BY_MODEL:
            return service(spec.service or "").action(spec, change, verdict)
        return _action(spec, watch, [change], verdict.text.strip())
    return None


def judged(watch: Watch, rows: Sequence[ChangeRow]) -> list[Draft]:
    """The drafts for changes on which the model suggests the watch's action."""
    spec, cursor = watch.spec, Cursor.model_validate_json(watch.cursor or "{}")
    about_items = is_about_items(spec, cursor)
    groups: dict[int | None, list[ChangeRow]] = {}
    for row in rows:
        groups.setdefault(row.id if about_items else row.check_number, []).append(row)
    drafts = []
    for first, *others in groups.values():
        assert first.verdict
        changes = [first.change, *(row.change for row in others)]
        basis = Basis(check=first.check_number, at=first.at, version=watch.version)
        texts = dict.fromkeys(row.verdict.text.strip() for row in (first, *others) if row.verdict)
        if others:
            action: Action | None = _action(spec, watch.id, changes, "\n".join(filter(None, texts)))
        else:
            action = suggested(spec, watch.id, first.change, first.verdict)
        drafts.append(
            Draft(
                key=f"change:{first.id}",
                mandate=watch.id,
                subject=subject(first.change) if about_items else WHOLE_SOURCE,
                action=_unless_too_long(action, changes),
                reason=shorten(f"The model says: {first.verdict.reason}", 500),
                evidence=_evidence(spec, changes),
                basis=_with_item(basis, changes) if about_items else basis,
                continues=not about_items,
            )
        )
    return drafts


def draft(watch: Watch, key: str, about: str, changes: list[Change], basis: Basis) -> Draft:
    """One that code has written, without the model."""
    spec = watch.spec
    reason = f"The condition “{spec.condition}” is met." if spec.condition else "The source changed."
    if spec.judged:
        reason = f"The model judged an earlier value, not this one. {reason}"
    return Draft(
        key=key,
        mandate=watch.id,
        subject=about,
        action=_unless_too_long(_action(spec, watch.id, changes), changes),
        reason=shorten(reason, 500),
        evidence=_evidence(spec, changes),
        basis=basis,
    )


def _evidence(spec: Spec, changes: list[Change]) -> Evidence:
    old, new = _sides([brief(change, EXCERPT) for change in changes])
    return Evidence(old=shorten(old, EXCERPT), new=shorten(new, EXCERPT), link=_link(spec, changes))


def _sides(changes: list[Change]) -> tuple[str, str]:
    old = "\n".join(_titled(change.title, change.old) for change in changes if change.old)
    return old, "\n".join(_titled(change.title, change.new) for change in changes if change.new or not change.old)


def _link(spec: Spec, changes: list[Change]) -> str | None:
    if len({change.link for change in changes}) == 1:
        with suppress(ValidationError):
            return Evidence(link=changes[0].link).link or spec.link
    return spec.link


def _titled(title: str, text: str) -> str:
    return ": ".join(filter(None, (title, text)))


def _action(spec: Spec, watch: int, changes: list[Change], text: str = "") -> Action:
    then, link = spec.then, _link(spec, changes)
    assert then
    if then.action == "call":
        old, new = _sides(in_full(changes))
        payload = {"watch": watch, "source": spec.shown_source, "old": old, "new": new}
        if link != spec.link:
            payload["link"] = link
        return Call.model_validate({"connection": then.connection, "payload": payload})
    old, new = _sides(changes)
    rows = (_titled(title, " → ".join(filter(None, sides))) for title, *sides in rows_of(old, new))
    change = "\n".join(rows) if new else f"Gone: {old}"
    text = "\n".join(filter(None, (text or f"{spec.title} changed.\n{change}", link)))
    if then.action == "email":
        return Send.about(then.connection, then.target or "", f"{spec.title} changed", text)
    return Post(connection=then.connection, channel=then.target or "", external=then.external, text=text)


def _unless_too_long(action: Action | None, changes: list[Change]) -> Action | None:
    """A draft with no action is refused by the gate, which tells people why."""
    if isinstance(action, Call) and any(change.shortened for change in changes):
        return None
    return action if action and len(action.shown()) <= MAX_ACTION_LENGTH else None


def item_id(change: Change) -> str:
    return digest_of([change.kind, change.title, change.old, change.new])[:8]
