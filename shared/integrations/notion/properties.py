"""Page properties: read them from Notion's JSON, convert them back, and show edits on approval cards."""

import math
from collections.abc import Sequence
from datetime import date, datetime
from typing import Any
from zoneinfo import ZoneInfo

from shared.errors import UserError
from shared.integrations.notion.ids import strip_dashes
from shared.text import pluralise, shorten, visible_json
from shared.values import Value

Json = dict[str, Any]

CHOICE_TYPES = ("status", "select", "multi_select")
MAX_LENGTH_BY_TYPE = {"url": 2000, "email": 200, "phone_number": 200}
WRITABLE_TYPES = ("title", "rich_text", "number", "checkbox", "date", "people", *CHOICE_TYPES, *MAX_LENGTH_BY_TYPE)
COMPUTED_TYPES = ("formula", "rollup", "unique_id", "verification")  # these change without an edit to the page
IGNORED_TYPES = ("created_time", "created_by", "last_edited_time", "last_edited_by", "last_visited_time", "button")
DATE_RANGE_SEPARATOR = " to "
MAX_INLINE_REFERENCES = 25  # a page's JSON lists at most this many people, related pages or mentions in a cell


class Cell(Value):
    """The value of one property of one page."""

    names: tuple[str, ...] = ()  # what a person sees: one text, or several options or people
    ids: tuple[str, ...] = ()  # the ids behind the names, which survive renames

    @property
    def key(self) -> list[str]:
        """A value that is equal for cells with equal content, regardless of order and renames."""
        return sorted(self.ids or self.names)

    @property
    def text(self) -> str:
        return ", ".join(self.names)


def to_plain_text(rich_text: list[Json]) -> str:
    return to_storable_text("".join(part["plain_text"] for part in rich_text))


def to_storable_text(text: str) -> str:
    """Replace lone surrogates, which Notion's UTF-16 strings may contain, and remove NUL characters."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").replace("\0", "")


def to_rich_text(text: str) -> list[Json]:
    """Split text into rich-text pieces. Notion allows 2,000 UTF-16 units in each, and a character takes up to two."""
    return [{"type": "text", "text": {"content": text[start : start + 1000]}} for start in range(0, len(text), 1000)]


def read_cell(value: Json) -> Cell:
    kind = value["type"]
    content = value.get(kind)
    if content in (None, "", []):
        return Cell()
    match kind:
        case "title" | "rich_text":
            text = to_plain_text(content)
            stable = to_storable_text("".join(map(_stable_text, content)))
            return Cell(names=(text,) if text else (), ids=() if stable == text else (stable,))
        case "status" | "select" | "multi_select" | "people":
            chosen = content if isinstance(content, list) else [content]
            names = tuple(to_storable_text(choice.get("name") or "someone") for choice in chosen)
            return Cell(names=names, ids=tuple(choice["id"] for choice in chosen))
        case "relation":
            return Cell(
                names=(pluralise(len(content), "page"),), ids=tuple(strip_dashes(related["id"]) for related in content)
            )
        case "files":  # compare names only, because the URLs are signed anew for each request
            return Cell(names=tuple(to_storable_text(file["name"]) for file in content))
        case "formula" | "rollup":
            return read_cell(content)
        case "array":
            return Cell(names=tuple(name for element in content for name in read_cell(element).names))
    text = to_storable_text(_scalar_text(kind, content))
    return Cell(names=(text,) if text else ())


def may_be_truncated(value: Json) -> bool:
    """Return whether the page's JSON may have left out part of this property."""
    match value["type"]:
        case "relation":
            return bool(value.get("has_more"))
        case "people":
            return len(value["people"]) >= MAX_INLINE_REFERENCES
        case "title" | "rich_text" as kind:
            return sum(part.get("type") == "mention" for part in value[kind]) >= MAX_INLINE_REFERENCES
    return False


def to_property_value(kind: str, cell: Cell) -> Any:
    """Convert a cell to the value that is sent to Notion. Raise ValueError if the column type cannot hold it."""
    has_ids = kind in (*CHOICE_TYPES, "people")
    max_values = 100 if kind in ("multi_select", "people") else 1
    if (
        kind not in WRITABLE_TYPES
        or len(cell.names) > max_values
        or (has_ids and len(set(cell.ids)) != len(cell.names))
    ):
        raise ValueError
    if has_ids:  # send ids, because Notion creates a new option for an unknown name
        chosen = [{"id": id_} for id_, _ in zip(cell.ids, cell.names, strict=True)]
        return chosen if max_values > 1 else next(iter(chosen), None)
    if kind in ("title", "rich_text"):
        return to_rich_text(cell.text)
    if kind == "checkbox":
        if cell.text not in ("No", "Yes"):
            raise ValueError
        return cell.text == "Yes"
    if not cell.names:
        return None
    if kind == "date":
        return dict(zip(("start", "end"), (day.isoformat() for day in parse_date_range(cell.text)), strict=False))
    if kind == "number":
        if not math.isfinite(number := float(cell.text)):
            raise ValueError
        return int(number) if number.is_integer() else number
    if len(cell.text.encode("utf-16-le")) > 2 * MAX_LENGTH_BY_TYPE[kind]:
        raise ValueError
    return cell.text


def parse_date_range(text: str) -> list[date]:
    """Return the start of a date cell, followed by its end if it has one."""
    return [_parse_date(part) for part in text.split(DATE_RANGE_SEPARATOR, 1)]


def _parse_date(text: str) -> date:
    return date.fromisoformat(text) if len(text) <= 10 else datetime.fromisoformat(text)


def _scalar_text(kind: str, content: Any) -> str:
    match kind:
        case "checkbox" | "boolean":
            return "Yes" if content else "No"
        case "number":
            return str(content).removesuffix(".0")
        case "date":
            ends = filter(None, (content["start"], content.get("end")))
            return DATE_RANGE_SEPARATOR.join(_format_date(_parse_date(end), content.get("time_zone")) for end in ends)
        case "unique_id":
            return "-".join(str(part) for part in (content["prefix"], content["number"]) if part)
        case "place":
            return str(content.get("name") or content.get("address") or f"{content['lat']}, {content['lon']}")
        case "verification":
            return str(content["state"])
    return content if isinstance(content, str) else ""


def _format_date(moment: date, zone: str | None) -> str:
    if not isinstance(moment, datetime):
        return moment.isoformat()
    return moment.replace(tzinfo=moment.tzinfo or ZoneInfo(zone or "UTC")).isoformat(" ", "minutes")


def _stable_text(part: Json) -> str:
    """Return a piece of rich text, with an id in place of a mention's name.

    The name changes when its target is renamed, and is “Untitled” for a token that cannot see the target.
    """
    mention = part.get("mention") or {}
    target = mention.get(mention.get("type")) or {}
    return str(target.get("id") or part["plain_text"])


class PropertyEdit(Value):
    """The old and new value of one column."""

    column: str  # the column's id
    name: str
    type: str
    old: Cell = Cell()
    new: Cell

    def display_text(self, with_old: bool = True) -> str:
        cells = (self.old, self.new) if with_old else (self.new,)
        values = " → ".join(", ".join(map(quote_value, cell.names)) or "empty" for cell in cells)
        return f"{quote_value(self.name)[1:-1]}: {values}"


def quote_value(text: str) -> str:
    """Quote a value on one line, so that it cannot be mistaken for another column on the card."""
    return visible_json(text)


def to_properties(edits: Sequence[PropertyEdit]) -> Json:
    """Return the `properties` of a request that makes these edits. Raise UserError if one is invalid."""
    properties: Json = {}
    for edit in edits:
        if edit.column in properties:
            raise UserError(f"The column “{shorten(edit.name, 100)}” is set twice.")
        try:
            properties[edit.column] = {edit.type: to_property_value(edit.type, edit.new)}
        except ValueError:
            value = shorten(edit.new.text, 100)
            raise UserError(f"The column “{shorten(edit.name, 100)}” cannot be set to “{value}”.") from None
    return properties
