"""Test a watch's condition against text, amounts and changes. No I/O."""

from collections import Counter
from collections.abc import Mapping, Sequence
from decimal import Decimal

from shared.reading.amounts import Amount, is_same_unit
from shared.reading.changes import Change
from shared.reading.currencies import is_same_currency
from shared.reading.errors import SourceError
from shared.reading.matching import find_phrases, fold_text, has_any_phrase, remove_ignored_parts
from shared.reading.separators import amounts_in_message, has_decimals, is_near
from shared.watches import LIST_TESTS, NUMERIC_TESTS, TEXT_TESTS, Condition

# The kinds of change that each condition reports in a list.
REPORTED_KINDS = {
    "added": ("appeared",),
    "contains": ("appeared",),
    "removed": ("gone",),
    "added or removed": ("appeared", "gone"),
}


def count_matches(condition: Condition, text: str, values: Sequence[str] = ()) -> dict[str, int]:
    """Return what satisfies the condition, with a count for each match. The result is empty if it does not hold.

    `contains` gives each phrase that is present, `is` counts the values that equal each phrase, and `not` counts the
    values that equal none. So the result grows when there is a new match to report while the condition already holds.
    """
    match condition.test:
        case "contains":
            found = [] if has_any_phrase(text, condition.unless) else find_phrases(text, condition.words)
            return dict.fromkeys(map(fold_text, found), 1)
        case "gone":
            return {} if has_any_phrase(text, condition.words) else {"": 1}
        case "is" | "not":
            phrases = set(map(fold_text, condition.words))
            whole_text = fold_text(text)
            compared = list(map(fold_text, values))
            # Compare the whole text only if no single value equals it. Otherwise an empty value next to "ok" would not
            # be counted.
            if whole_text in phrases and whole_text not in compared:
                compared = [whole_text]
            if condition.test == "is":
                return dict(Counter(value for value in compared if value in phrases))
            return dict(Counter("" for value in compared if value not in phrases))
    return {"": 1}  # `when exists`


def replaced_matches(condition: Condition, before: Mapping[str, str], after: Mapping[str, str]) -> Counter[str]:
    """Return the matches that moved from one named value to another, which `count_matches` cannot see."""
    lost = Counter[str]()
    gained = Counter[str]()
    for name in before.keys() | after.keys():
        old, new = (
            Counter(count_matches(condition, values[name], [values[name]]) if name in values else {})
            for values in (before, after)
        )
        lost += old - new
        gained += new - old
    return lost & gained


def holds_for_text(condition: Condition, text: str) -> bool:
    return bool(count_matches(condition, text, [text]))


def holds_for_amount(condition: Condition, amount: Amount) -> bool:
    limit = limit_for(condition, amount)
    if limit is None:
        return True
    return amount.number > limit if condition.test == "above" else amount.number < limit


def limit_for(condition: Condition, amount: Amount) -> Decimal | None:
    """Return the condition's limit. One that was typed as `1.085` has decimals if the amount is of that size."""
    if condition.number is None or not condition.ambiguous_number:
        return condition.number
    small = condition.number.scaleb(-3)
    # A count of 5 is not above “1.250”.
    is_count = condition.test == "above" and not has_decimals(amount.number)
    return small if is_near(small, amount.number, 10) and not is_count else condition.number


def matching_changes(condition: Condition, changes: list[Change], ignore: tuple[str, ...] = ()) -> list[Change]:
    texts = (remove_ignored_parts(f"{change.title}\n{change.whole or change.new}", ignore) for change in changes)
    return [
        change
        for change, text in zip(changes, texts, strict=True)
        if change.kind != "gone" and holds_for_text(condition, text)
    ]


def is_met_by(condition: Condition | None, change: Change) -> bool:
    """Return whether a stored change makes the condition true, judging by the change alone."""
    if condition and condition.test in LIST_TESTS:
        return change.kind in REPORTED_KINDS[condition.test]
    if condition is None or condition.test not in (*NUMERIC_TESTS, *TEXT_TESTS):
        return True
    if condition.is_numeric:
        old = amounts_in_message(change.old)
        new = amounts_in_message(change.new)
        if not (new and holds_for_amount(condition, new[0])):
            return False
        if condition.test == "drops":
            return bool(old) and new[0].number < old[0].number
        return not (old and holds_for_amount(condition, old[0]))
    text = f"{change.title}\n{change.new}" if condition.test == "contains" else change.new
    before = count_matches(condition, change.old, [change.old]) if change.old or condition.test == "gone" else {}
    return bool(count_matches(condition, text, [text]).keys() - before.keys())


def check_comparable(condition: Condition, before: Amount | None, amount: Amount) -> None:
    """Raise `SourceError` if the currency or unit differs: dollars instead of euros, for example, are not a drop."""
    if not is_same_currency(condition.currency, amount.currency):
        raise SourceError(f"it reads {amount.written}, but the condition is in {condition.currency}.", permanent=True)
    if before and not is_same_unit(before, amount):
        raise SourceError(
            f"the price can no longer be read: {amount.written} cannot be compared with {before.written}. "
            "If the change is permanent, create the watch again.",
            permanent=True,
        )
