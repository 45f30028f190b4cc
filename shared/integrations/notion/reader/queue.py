"""A board used as a task queue: which rows are waiting, in what order, and how it is described to its owner."""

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
    """Return the layout of each data source that can be a queue. Raise SourceError if none can."""
    found = {}
    cause = "it has no data source."
    for id_, source in board.sources.items():
        try:
            found[id_] = detect_layout(source, settings)
        except UserError as error:
            cause = str(error)
    if not found:
        raise SourceError(cause, permanent=True)
    return found


def waiting_pages(
    pages: Iterable[NotionPage], layouts: dict[str, QueueLayout], filters: dict[str, PageFilter]
) -> list[NotionPage]:
    """Return the rows to run, by priority and then by age. Rows created in the same minute keep their order."""
    todo = (page for page in pages if (layout := layouts.get(page.source)) and layout.status_of(page) == layout.todo)
    matching = (page for page in todo if (page_filter := filters.get(page.source)) and page_filter.matches(page))
    return sorted(matching, key=lambda page: (_priority_rank(page, layouts[page.source].priority), page.created))


def summarize_queue(state: BoardState, layouts: dict[str, QueueLayout], filters: dict[str, PageFilter]) -> str:
    rows = pluralise(len(state.pages), "row")
    waiting = len(waiting_pages(state.pages.values(), layouts, filters))
    sentences = [
        f"The board “{shorten(state.board.name, 60)}” has {rows}, with {waiting:,} waiting to run.",
        _describe_layouts(layouts),
    ]
    if missing := dict.fromkeys(name for layout in layouts.values() for name in layout.missing_columns):
        sentences.append(f"It works without {', '.join(missing)}; a separate card offers once to add them.")
    if others := [source.name for id_, source in state.board.sources.items() if id_ not in layouts]:
        sentences.append(f"Not run, because no status column was found: {quote_names(others)}.")
    return shorten(" ".join(sentences), 600)


def describe_layout_change(old: Board, layouts: dict[str, QueueLayout], settings: NotionQueueSettings) -> str | None:
    try:
        same = _describe_layouts(detect_board_layouts(old, settings)) == _describe_layouts(layouts)
    except SourceError:
        same = False
    return None if same else shorten(f"The board's columns have changed. {_describe_layouts(layouts)}", 500)


def _describe_layouts(layouts: dict[str, QueueLayout]) -> str:
    return " ".join(dict.fromkeys(map(_describe_layout, layouts.values())))


def _describe_layout(layout: QueueLayout) -> str:
    todo, doing, done = (layout.status.options[option] for option in (layout.todo, layout.in_progress, layout.complete))
    failed = f"goes to “{layout.status.options[layout.failed]}”" if layout.failed else f"stays in “{doing}”"
    order = f"By {layout.priority.name}, then oldest first." if layout.priority else "Oldest first."
    names = ", ".join(column.name for column in layout.tracking_columns.values())
    tracking = f" Also sets {names}." if layout.tracking_columns else ""
    return f"{layout.status.name}: “{todo}” → “{doing}” → “{done}”; a row that fails {failed}. {order}{tracking}"


def _priority_rank(page: NotionPage, column: Column | None) -> float:
    if column is None or not (cell := page.cell(column.id)).names:
        return math.inf
    if column.type == "number":
        return float(cell.text)
    # Boards list “Low, Medium, High” as often as the reverse, so the board's order only breaks ties between names.
    order = sorted(column.options, key=lambda option: _rank_of_name(column.options[option]))
    return order.index(cell.ids[0]) if cell.ids[0] in order else math.inf


def _rank_of_name(name: str) -> float:
    if number := re.search(r"\d{1,9}", name):
        return int(number[0])
    if has_any_phrase(name, ("lowest", "very low", "none", "no priority")):
        return math.inf
    return next((rank for rank, words in enumerate(_PRIORITY_NAMES) if has_any_phrase(name, words)), 2)
