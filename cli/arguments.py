"""Parse the watch ids and times that operators pass on the command line."""

import re
from datetime import UTC, datetime, timedelta

from shared.errors import UserError
from shared.schedules import SECONDS_PER_UNIT
from shared.values import utcnow


def parse_watch_id(text: str) -> int:
    digits = text.strip("#, ")
    if not (digits.isascii() and digits.isdigit() and len(digits) < 10):
        raise UserError(f"“{text}” is not a watch's number.")
    return int(digits)


def parse_past_time(text: str, end_of_day: bool = False) -> datetime:
    """Parse `2h` (two hours ago) or an ISO date or time. A time with no offset is in UTC."""
    text = text.strip()
    if ago := re.fullmatch(r"(\d{1,4}) ?([a-z]+?)s?( ago)?", text.lower()):
        for unit, seconds in SECONDS_PER_UNIT.items():
            if unit.startswith(ago[2]):
                return utcnow() - timedelta(seconds=int(ago[1]) * seconds)
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise UserError(f"“{text}” is not a time. Write 2h, 3d, 2027-03-22 or 2027-03-22T09:00+01:00.") from None
    if end_of_day and len(text) <= 10:
        time = time.replace(hour=23, minute=59, second=59, microsecond=999_999)
    return time if time.tzinfo else time.replace(tzinfo=UTC)
