"""Evaluate a check whose condition compares a number. No I/O."""

import re
from dataclasses import replace
from decimal import Decimal

from shared.reading.amounts import Amount
from shared.reading.changes import Change
from shared.reading.errors import SourceError
from shared.reading.separators import describe_amount, format_number, is_near, possible_readings
from shared.text import shorten
from shared.watches import Condition
from worker.checks import conditions
from worker.checks.result import CheckResult
from worker.checks.state import Cursor
from worker.sources.base import ReadResult


def evaluate_amount(condition: Condition, cursor: Cursor | None, after: Cursor, reading: ReadResult) -> CheckResult:
    stored = cursor.amount if cursor else None
    amount = reading.amount
    if amount is None:
        raise SourceError("there is no number to compare.", permanent=True)
    before = stored
    if cursor and stored and cursor.reader_version < 2:
        before = amount if cursor.body == after.body else _as_read_today(stored, amount, reading.misread_amount)
    conditions.check_comparable(condition, before, amount)
    if before and not (amount.currency or "").isalpha():  # otherwise a bare `$` would let CA$ turn into US$
        amount = amount.model_copy(update={"currency": before.currency or amount.currency})
    after = after.replace(amount=amount, product=reading.product, holds=conditions.holds_for_amount(condition, amount))
    summary = _summarise(reading.summary, after, amount, condition)
    known = cursor.product if cursor else None
    has_other_remarks = known and after.product and known.remarks != after.product.remarks
    if before is None or (before.number == amount.number and not has_other_remarks):
        result = CheckResult("unchanged" if before else "baseline", after, summary)
    else:
        # Going out of stock at the same price raises no alert, but it is a change for an open card.
        old = cursor.described_amount if cursor and has_other_remarks else describe_amount(before)
        # A call sends the amounts as the source wrote them, without our remarks.
        as_written = before.written, amount.written
        change = Change(kind="edited", old=old, new=after.described_amount, uncut=as_written)
        earlier = before if before.number != amount.number else None
        result = CheckResult("changed", after, summary, changes=[change], earlier_amount=earlier)
    if before and stored and before.number != stored.number:
        return _after_correction(result, stored, before, condition)
    return result


def _as_read_today(stored: Amount, amount: Amount, misread: Amount | None) -> Amount:
    """Correct an amount that was stored before reader version 2, judging by today's `amount` from the same source."""
    readings = possible_readings(stored)
    if readings and stored.number == readings.large and is_near(readings.small, amount.number, 10):  # 1085 for “1.085”
        return stored.model_copy(update={"number": readings.small})
    if stored.number == -amount.number and describe_amount(amount) != amount.written:  # “(250.00)” was positive
        return amount
    if "⁹" in amount.written and re.search(r"(?<!\d)\d[.,]\d\d(?!\d)", stored.written):  # “1,79⁹” was 1.79
        return stored.model_copy(update={"number": stored.number + Decimal("0.009")})
    if misread and _is_plain_data(stored) and abs(stored.number - amount.number) < Decimal("0.01"):  # not rounded
        return amount
    # A page's data was believed even if it was in cents or without tax. If it still is, the factor is known.
    if misread and misread.number != amount.number and _is_plain_data(misread) == _is_plain_data(stored):
        if stored.number == misread.number:
            return amount
        number = Decimal(f"{stored.number * amount.number / misread.number:.2f}")
        return amount.model_copy(update={"number": number, "written": f"{number} {amount.currency or ''}".strip()})
    if stored.among_words and amount.currency:  # the word after it was not known as a currency
        return stored.model_copy(update={"among_words": False})
    return stored


def _is_plain_data(amount: Amount) -> bool:
    """Return whether an amount is written as in structured data, which means that the page did not display it."""
    return bool(re.fullmatch(r"[\d.]+(?: [A-Z]{3})?", amount.written))


def _after_correction(result: CheckResult, stored: Amount, before: Amount, condition: Condition) -> CheckResult:
    """Continue as if the corrected amount had been stored, so that only a real change raises an alert."""
    cursor = result.cursor
    held = conditions.holds_for_amount(condition, before)
    if result.outcome == "changed":
        return replace(result, cursor=cursor.replace(fired=cursor.fired and held))
    remark = None
    now_reads = f"Watchgate was upgraded and now reads {cursor.described_amount}"
    if condition.test != "drops":
        if held and not cursor.fired:  # no alert will follow
            remark = f"{now_reads}. The condition is already met."
    elif stored.number / 10 < before.number < stored.number - Decimal("0.01"):  # it may have dropped just now
        remark = f"{now_reads} in place of {describe_amount(stored)}, which was probably not the price to pay."
    cursor = cursor.replace(fired=cursor.holds, since=None)
    return replace(result, outcome="baseline", cursor=cursor, remark=remark, rebaselined=True)


def _summarise(summary: str, cursor: Cursor, amount: Amount, condition: Condition) -> str:
    """Add to a source's summary how the amount and the limit were read, where either could be misread."""
    summary = shorten(summary, 500).replace(amount.written, cursor.described_amount, 1)
    if condition.ambiguous_number and (limit := conditions.limit_for(condition, amount)):
        return f"{summary} (the limit is read as {format_number(limit)})"
    return summary
