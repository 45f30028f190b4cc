"""The value of one property of one page: read from Notion's JSON, and written back as it."""

import math
from datetime import date, datetime
from typing import Any
from zoneinfo import ZoneInfo

from shared.notion.ids import bare
from shared.text import count
from shared.values import Value

Json = dict[str, Any]

CHOICES = ("status", "select", "multi_select")
LONGEST = {"url": 2000, "email": 200, "phone_number": 200}
WRITABLE = ("title", "rich_text", "number", "checkbox", "date", "people", *CHOICES, *LONGEST)
COMPUTED = ("formula", "rollup", "unique_id", "verification")  # they change with no edit
UNREAD = ("created_time", "created_by", "last_edited_time", "last_edited_by", "last_visited_time", "button")
UNTIL = " to "
SHOWN = 25  # people, related pages or mentions in one cell; a page's JSON leaves out any more


class Cell(Value):
    names: tuple[str, ...] = ()  # what a person sees: one text, or several options or people
    ids: tuple[str, ...] = ()  # what stays the same when those are renamed

    @property
    def key(self) -> list[str]:
        """Equal for equal content."""
        return sorted(self.ids or self.names)

    @property
    def text(self) -> str:
        return ", ".join(self.names)


def plain(rich_text: list[Json]) -> str:
    return storable("".join(part["plain_text"] for part in rich_text))


def storable(text: str) -> str:
    """Notion's strings are UTF-16, and may hold half an emoji."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").replace("\0", "")


def rich(text: str) -> list[Json]:
    """One piece may have 2,000 UTF-16 units, and a character takes up to two."""
    return [{"type": "text", "text": {"content": text[at : at + 1000]}} for at in range(0, len(text), 1000)]


def read_cell(value: Json) -> Cell:
    kind = value["type"]
    content = value.get(kind)
    if content in (None, "", []):
        return Cell()
    match kind:
        case "title" | "rich_text":
            text, lasting = plain(content), storable("".join(map(_lasting, content)))
            return Cell(names=(text,) if text else (), ids=() if lasting == text else (lasting,))
        case "status" | "select" | "multi_select" | "people":
            chosen = content if isinstance(content, list) else [content]
            names = tuple(storable(one.get("name") or "someone") for one in chosen)
            return Cell(names=names, ids=tuple(one["id"] for one in chosen))
        case "relation":
            return Cell(names=(count(len(content), "page"),), ids=tuple(bare(one["id"]) for one in content))
        case "files":  # their addresses are signed anew for each request
            return Cell(names=tuple(storable(one["name"]) for one in content))
        case "formula" | "rollup":
            return read_cell(content)
        case "array":
            return Cell(names=tuple(name for one in content for name in read_cell(one).names))
    text = storable(_text(kind, content))
    return Cell(names=(text,) if text else ())


def may_be_cut(value: Json) -> bool:
    match value["type"]:
        case "relation":
            return bool(value.get("has_more"))
        case "people":
            return len(value["people"]) >= SHOWN
        case "title" | "rich_text" as kind:
            return sum(part.get("type") == "mention" for part in value[kind]) >= SHOWN
    return False


def written(kind: str, cell: Cell) -> Any:
    """What Notion is sent for exactly what `cell.names` say. Raises ValueError if there is no such thing."""
    named = kind in (*CHOICES, "people")
    most = 100 if kind in ("multi_select", "people") else 1
    if kind not in WRITABLE or len(cell.names) > most or (named and len(set(cell.ids)) != len(cell.names)):
        raise ValueError
    if named:  # by id, since Notion would add an option whose name it does not know
        chosen = [{"id": id_} for id_, _ in zip(cell.ids, cell.names, strict=True)]
        return chosen if most > 1 else next(iter(chosen), None)
    if kind in ("title", "rich_text"):
        return rich(cell.text)
    if kind == "checkbox":
        return bool(("No", "Yes").index(cell.text))
    if not cell.names:
        return None
    if kind == "date":
        return dict(zip(("start", "end"), (one.isoformat() for one in moments(cell.text)), strict=False))
    if kind == "number":
        if not math.isfinite(number := float(cell.text)):
            raise ValueError
        return int(number) if number.is_integer() else number
    if len(cell.text.encode("utf-16-le")) > 2 * LONGEST[kind]:
        raise ValueError
    return cell.text


def moments(text: str) -> list[date]:
    """The start of a date cell, and its end if it has one."""
    return [_moment(one) for one in text.split(UNTIL, 1)]


def _moment(text: str) -> date:
    return date.fromisoformat(text) if len(text) <= 10 else datetime.fromisoformat(text)


def _text(kind: str, content: Any) -> str:
    match kind:
        case "checkbox" | "boolean":
            return "Yes" if content else "No"
        case "number":
            return str(content).removesuffix(".0")
        case "date":
            ends = filter(None, (content["start"], content.get("end")))
            return UNTIL.join(_date(_moment(end), content.get("time_zone")) for end in ends)
        case "unique_id":
            return "-".join(str(part) for part in (content["prefix"], content["number"]) if part)
        case "place":
            return str(content.get("name") or content.get("address") or f"{content['lat']}, {content['lon']}")
        case "verification":
            return str(content["state"])
    return content if isinstance(content, str) else ""


def _date(moment: date, zone: str | None) -> str:
    if not isinstance(moment, datetime):
        return moment.isoformat()
    return moment.replace(tzinfo=moment.tzinfo or ZoneInfo(zone or "UTC")).isoformat(" ", "minutes")


def _lasting(part: Json) -> str:
    """A mention reads as the present name of what it mentions, or as “Untitled” to a token that may not see that."""
    mention = part.get("mention") or {}
    thing = mention.get(mention.get("type")) or {}
    return str(thing.get("id") or part["plain_text"])
