"""A board as a queue: which cards wait, in what order, and what its owner is told of that."""

import math
import re
from collections.abc import Iterable

from shared.errors import UserError
from shared.integrations.notion.client.models import Board, Column, NotionPage
from shared.integrations.notion.client.queue_layout import QueueLayout, detect_layout
from shared.integrations.notion.config import NotionQueueSettings
from shared.integrations.notion.names import quote_names
from shared.integrations.notion.reader.filters import PageFilter
from shared.integrations.notion.state import BoardState
from shared.reading.errors import SourceError
from shared.reading.matching import has_any_phrase
from shared.text import pluralise, shorten

_PRIORITY_NAMES = (("urgent", "critical", "highest", "very high"), ("high",), ("medium", "normal"), ("low",))


def detect_board_layouts(board: Board, settings: NotionQueueSettings) -> dict[str, QueueLayout]:
    """A data source that cannot be a queue is left out. If all are, that is a failure."""
    found = {}
    cause = "it has no data source."
    for id_, source in board.sources.items():
        try:
            found[id_] = detect_layout(source, settings)
        except UserError as problem:
            cause = str(problem)
    if not found:
        raise SourceError(cause, permanent=True)
    return found


def waiting_pages(
    pages: Iterable[NotionPage], laid: dict[str, QueueLayout], foci: dict[str, PageFilter]
) -> list[NotionPage]:
    """By priority and then age. Of cards made in the same minute, the one that was listed first."""
    todo = (page for page in pages if (layout := laid.get(page.source)) and layout.status_of(page) == layout.todo)
    admitted = (page for page in todo if (focus := foci.get(page.source)) and focus.matches(page))
    return sorted(admitted, key=lambda page: (_priority_rank(page, laid[page.source].priority), page.created))


def summarize_queue(copy: BoardState, laid: dict[str, QueueLayout], foci: dict[str, PageFilter]) -> str:
    cards = pluralise(len(copy.pages), "card")
    first = len(waiting_pages(copy.pages.values(), laid, foci))
    said = [f"The board “{shorten(copy.board.name, 60)}”, {cards}, {first:,} to be run.", _describe_layouts(laid)]
    if missing := dict.fromkeys(name for layout in laid.values() for name in layout.missing_columns):
        said.append(f"It works without {', '.join(missing)}; adding them is offered once, on a card of its own.")
    if others := [source.name for id_, source in copy.board.sources.items() if id_ not in laid]:
        said.append(f"Not run, for want of a status: {quote_names(others)}.")
    return shorten(" ".join(said), 600)


def describe_layout_change(old: Board, laid: dict[str, QueueLayout], settings: NotionQueueSettings) -> str | None:
    try:
        same = _describe_layouts(detect_board_layouts(old, settings)) == _describe_layouts(laid)
    except SourceError:
        same = False
    return None if same else shorten(f"The board's columns have changed. {_describe_layouts(laid)}", 500)


def _describe_layouts(laid: dict[str, QueueLayout]) -> str:
    return " ".join(dict.fromkeys(map(_describe_layout, laid.values())))


def _describe_layout(layout: QueueLayout) -> str:
    todo, doing, done = (layout.status.options[one] for one in (layout.todo, layout.in_progress, layout.complete))
    failed = f"goes to “{layout.status.options[layout.failed]}”" if layout.failed else f"stays in “{doing}”"
    order = f"By {layout.priority.name}, then oldest first." if layout.priority else "Oldest first."
    mirrors = (
        f" Also sets {', '.join(one.name for one in layout.mirror_columns.values())}." if layout.mirror_columns else ""
    )
    return f"{layout.status.name}: “{todo}” → “{doing}” → “{done}”; a card that fails {failed}. {order}{mirrors}"


def _priority_rank(page: NotionPage, column: Column | None) -> float:
    if column is None or not (cell := page.cell(column.id)).names:
        return math.inf
    if column.type == "number":
        return float(cell.text)
    # Boards list “Low, Medium, High” as often as the reverse, so their order counts only among names that say nothing.
    order = sorted(column.options, key=lambda option: _rank_of_name(column.options[option]))
    return order.index(cell.ids[0]) if cell.ids[0] in order else math.inf


def _rank_of_name(name: str) -> float:
    if number := re.search(r"\d{1,9}", name):
        return int(number[0])
    if has_any_phrase(name, ("lowest", "very low", "none", "no priority")):
        return math.inf
    return next((rank for rank, words in enumerate(_PRIORITY_NAMES) if has_any_phrase(name, words)), 2)
