"""From two copies of a board to its changes, at most one for each page. No I/O."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from typing import Literal

from shared.integrations.notion.client.models import Column, DataSource, NotionPage
from shared.integrations.notion.ids import notion_url
from shared.integrations.notion.properties import WRITABLE_TYPES, Cell
from shared.integrations.notion.reader.filters import MOVE_CONDITIONS, PageFilter, owner_column
from shared.integrations.notion.reader.own_writes import NotionOwnWrites
from shared.integrations.notion.state import BoardState, describe_page
from shared.reading.changes import Change
from shared.reading.diff import diff_ignored_lines, diff_lines

_FlaggedChanges = Iterator[tuple[Change, bool]]  # each with whether it is to be told


def page_changes(
    old: BoardState, new: BoardState, foci: dict[str, PageFilter], own: NotionOwnWrites, left: dict[str, NotionPage]
) -> _FlaggedChanges:
    """`left` has the last state of pages that are no longer in the board, where that is known."""
    for listed in new.pages.values():
        before, page = _comparable_pages(old.pages.get(listed.id), listed)
        focus = foci.get(page.source)
        if focus is None or (before and page.cells == before.cells) or page.source not in old.board.sources:
            continue
        if before is None:
            change = _page_change(page, "appeared", new=describe_page(page, focus.source))
            wanted = focus.has_moved(None, page) if focus.spec.test in MOVE_CONDITIONS else focus.spec.test != "overdue"
            yield change, wanted and focus.matches(page) and not own.has_added(page, new.pages.values())
        else:
            yield from _edit_changes(before, page, old.board.sources[before.source], focus, own)
    for page in old.pages.values():
        if page.id not in new.pages and (focus := foci.get(page.source)):
            wanted = not (focus.spec.new_only or focus.spec.condition or own.has_removed(left.get(page.id, page)))
            yield (
                _page_change(page, "gone", old=describe_page(page, focus.source) or "removed"),
                wanted and focus.matches(page),
            )


def newly_overdue(copy: BoardState, foci: dict[str, PageFilter], now: datetime) -> Iterator[tuple[NotionPage, str]]:
    for page in copy.pages.values():
        focus = foci.get(page.source)
        if focus and focus.spec.test == "overdue" and focus.matches(page):
            due = focus.overdue_date(page, now)
            if due and due not in copy.reported_due_dates.get(page.id, "").split():
                yield page, due


def overdue_change(page: NotionPage, focus: PageFilter) -> Change:
    assert focus.watched_column
    due = f"{focus.watched_column.name}: {page.cell(focus.watched_column.id).text}"
    return _page_change(page, "edited", new=f"Overdue. {due}{_owner_suffix(page, focus.source, [])}")


def text_changes(old: BoardState, new: BoardState, page: NotionPage, focus: PageFilter) -> _FlaggedChanges:
    ours = set(new.own_lines)
    spec = focus.spec
    texts = [line for line in old.lines if line not in ours], new.lines
    for change in (*diff_lines(*texts, spec.ignore), *diff_ignored_lines(*texts, spec.ignore)):
        title = ": ".join(filter(None, (page.title, change.title)))
        placed = change.model_copy(update={"title": title, "link": notion_url(page.id), "item": page.id})
        wanted = change.ignored_by is None and (change.kind == "appeared" or not spec.new_only)
        yield placed, wanted and focus.matches(page)


def _comparable_pages(old: NotionPage | None, new: NotionPage) -> tuple[NotionPage | None, NotionPage]:
    """Both with their long cells in full, except where either is known only by its start."""
    if not (new.cut or (old and old.cut)):
        return old, new
    unknown = {column for page in (old, new) if page for column in page.cut or () if column not in page.whole}
    if old and old.cut is None:  # the first release stored the start of a long cell, without saying so
        unknown.update(new.cut or ())

    def in_full(page: NotionPage) -> NotionPage:
        whole = {column: cell for column, cell in page.whole.items() if column not in unknown}
        return page.model_copy(update={"cells": page.cells | whole})

    return old and in_full(old), in_full(new)


def _edit_changes(
    old: NotionPage, new: NotionPage, was: DataSource, focus: PageFilter, own: NotionOwnWrites
) -> _FlaggedChanges:
    old = _in_current_schema(old, new, was, focus.source)
    theirs = own.without_own_edits(old, new)
    if change := _diff_cells(old, theirs, focus):
        test = focus.spec.test
        wanted = (
            focus.has_moved(old, theirs) if test in MOVE_CONDITIONS else test != "overdue" and not focus.spec.new_only
        )
        yield change, wanted and (focus.matches(new) or focus.matches(old))
    elif change := _diff_cells(old, new, focus):
        yield change.model_copy(update={"robot": True}), False
    for rule, columns in focus.ignored.items():
        if change := _diff_cells(old, theirs, replace(focus, columns=columns)):
            yield change.model_copy(update={"ignored_by": rule}), False


def _in_current_schema(old: NotionPage, new: NotionPage, was: DataSource, source: DataSource) -> NotionPage:
    """The old page in the new schema, so that what was done to a column is not a change of each page."""
    cells = {}
    for id_, column in source.columns.items():
        before = was.columns.get(id_)
        cell = old.cell(id_)
        if before is None:
            cell = Cell() if _is_user_entered(column, new.cell(id_)) else new.cell(id_)
        elif before.type != column.type:
            cell = new.cell(id_)
        elif before.options and cell.ids:
            deleted = before.options.keys() - column.options.keys()
            kept = {one: column.options.get(one, name) for one, name in zip(cell.ids, cell.names, strict=True)}
            kept = {one: name for one, name in kept.items() if one not in deleted}
            cell = Cell(names=tuple(kept.values()), ids=tuple(kept))
        cells[id_] = cell
    return old.model_copy(update={"cells": cells})


def _is_user_entered(column: Column, cell: Cell) -> bool:
    """Whether a person put this into a new column. Notion itself fills in a status and an unticked box."""
    if column.type == "status":
        return bool(cell.ids and column.groups) and cell.ids[0] not in column.groups[0]
    return column.type in WRITABLE_TYPES and (column.type, cell.text) != ("checkbox", "No")


def _diff_cells(old: NotionPage, new: NotionPage, focus: PageFilter) -> Change | None:
    columns = [column for column in focus.columns if old.cell(column.id).key != new.cell(column.id).key]
    if not columns:
        return None
    before, after = (
        "; ".join(f"{column.name}: {page.cell(column.id).text or 'empty'}" for column in columns) for page in (old, new)
    )
    one = columns[0].name if len(columns) == 1 else ""
    after = after.removeprefix(f"{one}: " if one else "") + _owner_suffix(new, focus.source, columns)
    return _page_change(new, "edited", old=before, new=after, noise="" if focus.watched_column else one)


def _owner_suffix(page: NotionPage, source: DataSource, told: list[Column]) -> str:
    column = owner_column(source)
    name = page.cell(column.id).text if column and column not in told else ""
    return f", owner {name}" if name else ""


def _page_change(
    page: NotionPage, kind: Literal["appeared", "edited", "gone"], old: str = "", new: str = "", noise: str = ""
) -> Change:
    title = page.title or "Untitled"
    return Change(kind=kind, title=title, old=old, new=new, noise=noise, link=notion_url(page.id), item=page.id)
