"""The history of a watch on a number, as bars of text."""

from collections.abc import Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

from bot.drawing.blocks import Json, code_block
from shared.amounts import Amount, find_amounts, is_same_unit
from shared.tables import ChangeRow

_CHART_WIDTH = 16  # fits a phone


def history_chart(history: Sequence[ChangeRow], zone: str) -> Json | None:
    """From the latest changes that each lead from one number to the next. The bars run from the least to the most."""
    points: list[tuple[datetime | None, Amount]] = []
    for row in history:
        old, new = _single_amount(row.change.old), _single_amount(row.change.new)
        if not (old and new and is_same_unit(old, new)):
            points = []
            continue
        if not points or points[-1][1].number != old.number:
            points = [(None, old)]
        points.append((row.at, new))
    if not points:
        return None
    numbers = [amount.number for _, amount in points]
    least, span, widest = min(numbers), max(numbers) - min(numbers), max(len(amount.written) for _, amount in points)
    lines = []
    for at, amount in points:
        when = f"{at.astimezone(ZoneInfo(zone)):%d %b %H:%M}" if at else "before"
        bar = "█" * (1 + round((amount.number - least) / (span or 1) * (_CHART_WIDTH - 1)))
        lines.append(f"{when:<12}  {amount.written:>{widest}}  {bar}")
    return code_block("\n".join(lines))


def _single_amount(text: str) -> Amount | None:
    """If there is little else in the text."""
    found = find_amounts(text) if len(text) <= 40 else []
    return found[0] if len(found) == 1 else None
