"""Decide whether a difference between two versions of a cell is a change, or only noise."""

import re
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache

from shared.reading.absolute_times import parse_moments
from shared.reading.changes import NoiseKind
from shared.reading.clock import Clock
from shared.reading.matching import fold_text
from shared.reading.relative_times import mask_relative_times
from shared.reading.time_labels import is_plan_label, is_stamp_label
from shared.reading.times import find_times, is_time_noise
from worker.sources.csv.rows import Row

ID_COLUMN_NAME = re.compile(r"(?:^|[\W_])(?:id|sku|key|code|nr|no|isbn|ean)\.?$|nummer$", re.IGNORECASE)

_VERSION_COLUMN_NAME = re.compile(
    r"(?<![^\W_])(?:v|ver|rev|os|sdk|api|tag|build|release|revision|section|chapter|clause|kapitel|abschnitt)(?![^\W_])"
    r"|(?<!con)(?<!di)versi|vers[ãa]o|verz[eij]|wersj|верси|sürüm|firmware|バージョン|版本|버전",
    re.IGNORECASE,
)
_VERSION_OR_CODE = re.compile(r"v?\d+\.\d+\.\d+|v\d+\.\d+|0\d+(?:\.\d+)?")
# A leading zero or plus sign is part of a code or a telephone number. “1,050” and “1.000” can be read in two ways.
_NUMBER = re.compile(
    r"(?P<before>-?(?:[$€£¥] ?)?-?)(?=[.,]?\d)(?![1-9]\d{0,2}(?:,\d{3}|\.000)(?![\d.,Ee]))"
    r"(?P<whole>0?|[1-9]\d*|[1-9]\d{0,2}(?P<group>[,.' ])\d{3}(?:(?P=group)\d{3})*)"
    r"(?:(?!(?P=group))[.,](?P<fraction>\d+))?(?P<exponent>[Ee][-+]\d\d?)?(?P<after> ?[%$€£])?"
)
_THOUSANDS = re.compile(r"-?[$€£¥]?[1-9]\d{0,2},\d{3}")
_MAX_NUMBER_LENGTH = 40
_DATE_IN_DIGITS = re.compile(r"(\d{1,4})[-./](\d\d?)[-./](\d{1,4})")
_LEADING_ZERO = re.compile(r"\b0(?=\d\b)")
_ANY_DAY = datetime(2000, 7, 1, tzinfo=UTC)  # gives a year to the dates that have none


class CellJudge:
    """Judges the cells of one table."""

    def __init__(self, rows: list[Row], id_columns: list[str], clock: Clock | None) -> None:
        self._rows = rows
        self._holds_codes = dict.fromkeys(id_columns, True)
        self._clock = clock

    def differences(self, old: Row, new: Row) -> dict[str, NoiseKind | None]:
        """Return the columns in which two rows differ, each with its kind of noise, or None for a real change."""
        label = _label_of(new)
        return {
            name: self._noise_kind(name, label or name, old.get(name, ""), new.get(name, ""))
            for name in new | old
            if old.get(name) != new.get(name)
        }

    def is_same(self, old: Row, new: Row) -> bool:
        return all(self.differences(old, new).values())

    def _noise_kind(self, column: str, label: str, old: str, new: str) -> NoiseKind | None:
        if _may_have_time(old) and is_time_noise(old, new, self._clock, label):
            return "time"
        if old.lower() == new.lower() in ("true", "false"):  # spreadsheets write these in capitals
            return "formatting"
        if _is_same_date(old, new) and not _VERSION_COLUMN_NAME.search(column):
            return "formatting"
        if not _is_same_number(old, new):
            return None
        return None if self._is_code_column(column) else "formatting"

    def _is_code_column(self, name: str) -> bool:
        """Return whether a column holds ids or versions, of which 1.10 is not the same as 1.1."""
        if name not in self._holds_codes:
            self._holds_codes[name] = bool(
                ID_COLUMN_NAME.search(name)
                or _VERSION_COLUMN_NAME.search(name)
                or any(_VERSION_OR_CODE.fullmatch(row.get(name, "")) for row in self._rows)
            )
        return self._holds_codes[name]


@lru_cache(maxsize=1024)
def is_update_column(name: str) -> bool:
    """Return whether a column says when its row was updated. A “timestamp” may be what identifies a row of a log."""
    return is_stamp_label(name) and fold_text(name) != "timestamp"


@lru_cache(maxsize=65_536)
def comparable_cell(cell: str) -> str:
    """Return a text that stays the same when the file is saved by a spreadsheet, and as “5 minutes ago” ages."""
    return cell.lower() if cell.lower() in ("true", "false") else mask_relative_times(_plain_number(cell))


def _is_same_number(old: str, new: str) -> bool:
    if (old + new).isalnum():
        return False
    # The other version settles that “1,500” is 1500, but not that it is 1.5: that may well be a real change.
    before, after = (
        cell.replace(",", "") if _THOUSANDS.fullmatch(cell) else _plain_number(cell) for cell in (old, new)
    )
    return before == after


def without_date_format(cell: str) -> str:
    """Return a key that is the same for every way of writing a date in digits, whichever number is the month."""
    match = _DATE_IN_DIGITS.fullmatch(cell)
    return str(sorted(int(number) % 100 for number in match.groups())) if match else cell


def _is_same_date(old: str, new: str) -> bool:
    """Return whether a date is only written another way. In one format, 3/4/2027 is not 4/3/2027."""
    if max(len(old), len(new)) > _MAX_NUMBER_LENGTH or min(len(old), len(new)) < 6:
        return False
    formats = [re.sub(r"\d+", "0", re.sub(r"\d{4}", "Y", cell)) for cell in (old, new)]
    if formats[0] == formats[1]:
        return bool(_DATE_IN_DIGITS.fullmatch(old)) and _LEADING_ZERO.sub("", old) == _LEADING_ZERO.sub("", new)
    if any(find_times(cell) != [(0, len(cell), "absolute")] for cell in (old, new)):
        return False
    before, after = ({one.at for one in parse_moments(cell, _ANY_DAY) if one.has_date} for cell in (old, new))
    return not before.isdisjoint(after)


def _plain_number(cell: str) -> str:
    """Write a number with a decimal point, and without trailing zeros or grouping. Return other cells unchanged."""
    if cell.isalnum() or len(cell) > _MAX_NUMBER_LENGTH or not (match := _NUMBER.fullmatch(cell)):
        return cell
    whole = match["whole"].replace(match["group"] or " ", "")
    digits = f"{whole or 0}.{match['fraction'] or 0}"
    if match["exponent"]:
        digits = f"{Decimal(digits + match['exponent']):.120f}"
    return f"{match['before']}{digits.rstrip('0').removesuffix('.')}{match['after'] or ''}"


def _label_of(row: Row) -> str:
    """Return the first cell of a row such as “Last updated,10:00”, which says more about the time than its column."""
    first = next(iter(row.values()), "")
    return first if len(row) == 2 and (is_stamp_label(first) or is_plan_label(first)) else ""


@lru_cache(maxsize=4096)
def _may_have_time(cell: str) -> bool:
    """Rule out short numbers and plain words, because searching for times is slow."""
    if cell.replace(".", "", 1).isdigit():
        return len(cell) >= 10  # seconds since 1970
    return re.search(r"\d", cell) is not None or mask_relative_times(cell) != cell
