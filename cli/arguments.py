"""Reading what operators type."""

import re
from datetime import UTC, datetime, timedelta

from shared.errors import UserError
from shared.schedules import SECONDS_PER_UNIT
from shared.values import utcnow


def parse_watch_id(typed: str) -> int:
    digits = typed.strip("#, ")
    if not (digits.isascii() and digits.isdigit() and len(digits) < 10):
        raise UserError(f"“{typed}” is not a watch's number.")
    return int(digits)


def parse_past_time(typed: str, end_of_day: bool = False) -> datetime:
    """`2h` for two hours ago, or an ISO date or time, which is in UTC unless it says otherwise."""
    typed = typed.strip()
    if ago := re.fullmatch(r"(\d{1,4}) ?([a-z]+?)s?( ago)?", typed.lower()):
        for unit, seconds in SECONDS_PER_UNIT.items():
            if unit.startswith(ago[2]):
                return utcnow() - timedelta(seconds=int(ago[1]) * seconds)
    try:
        moment = datetime.fromisoformat(typed)
    except ValueError:
        raise UserError(f"“{typed}” is not a time. Write 2h, 3d, 2027-03-22 or 2027-03-22T09:00+01:00.") from None
    if end_of_day and len(typed) <= 10:
        moment = moment.replace(hour=23, minute=59, second=59, microsecond=999_999)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
