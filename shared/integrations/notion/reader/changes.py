"""Compare two copies of a board and produce its changes. No I/O."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from typing import Literal

from shared.integrations.notion.client.models import Column, DataSource, NotionPage
from shared.integrations.notion.ids import notion_url
from shared.integrations.notion.properties import WRITABLE_TYPES, Cell
from shared.integrations.notion.reader.fields import page_fields
from shared.integrations.notion.reader.filters import MOVE_CONDITIONS, PageFilter, owner_column
from shared.integrations.notion.reader.own_writes import NotionOwnWrites
from shared.integrations.notion.state import BoardState, describe_page
from shared.item_lists import FlaggedChange, ListItem, apply_list_clauses, uses_fields, with_fields
from shared.reading.changes import Change
from shared.reading.diff import compare_lines
from shared.reading.matching import remove_ignored_parts

_FlaggedChanges = Iterator[FlaggedChange]


def page_changes(
    old: BoardState,
    new: BoardState,
    filters: dict[str, PageFilter],
    own_writes: NotionOwnWrites,
    unlisted: dict[str, NotionPage],
) -> _FlaggedChanges:
    """Yield the changes for new, edited and removed pages.

    `unlisted` has the latest state, where known, of the pages that were missing from the listing.
    """
    for listed in new.pages.values():
        before, page = _comparable_pages(old.pages.get(listed.id), listed)
        page_filter = filters.get(page.source)
        if page_filter is None or (before and page.cells == before.cells) or page.source not in old.board.sources:
            continue
        if before is None:
            change = _page_change(page, "appeared", new=describe_page(page, page_filter.source))
            if page_filter.spec.test in MOVE_CONDITIONS:
                wanted = page_filter.has_moved(None, page)
            else:
                wanted = page_filter.spec.test != "overdue"
            wanted = wanted and page_filter.matches(page) and not own_writes.has_added(page, new.pages.values())
            yield from _with_list_clauses(page_filter, None, page, page if wanted else None, [(change, wanted)])
        else:
            before = _in_current_schema(before, page, old.board.sources[before.source], page_filter.source)
            without_ours = own_writes.without_own_edits(before, page)
            found = _edit_changes(before, page, without_ours, page_filter)
            yield from _with_list_clauses(page_filter, before, page, without_ours, found)
    for page in old.pages.values():
        if page.id not in new.pages and (page_filter := filters.get(page.source)):
            spec = page_filter.spec
            can_report = spec.tests_items or not (spec.new_only or spec.condition)
            is_own = can_report and own_writes.has_removed(unlisted.get(page.id, page))
            change = _page_change(page, "gone", old=describe_page(page, page_filter.source) or "removed")
            wanted = can_report and not is_own and page_filter.matches(page)
            yield from _with_list_clauses(page_filter, page, None, page if is_own else None, [(change, wanted)])


def list_item(page: NotionPage, page_filter: PageFilter) -> ListItem:
    change = _page_change(page, "appeared", new=describe_page(page, page_filter.source))
    return ListItem(change, page_fields(page, page_filter.field_columns), page_filter.matches(page))


def newly_overdue(state: BoardState, filters: dict[str, PageFilter], now: datetime) -> Iterator[tuple[NotionPage, str]]:
    """Yield each overdue page with its due date, unless that date has been reported already."""
    for page in state.pages.values():
        page_filter = filters.get(page.source)
        if page_filter and page_filter.spec.test == "overdue" and page_filter.matches(page):
            due = page_filter.overdue_date(page, now)
            if due and due not in state.reported_due_dates.get(page.id, "").split():
                yield page, due


def overdue_change(page: NotionPage, page_filter: PageFilter) -> Change:
    assert page_filter.watched_column
    due = f"{page_filter.watched_column.name}: {page.cell(page_filter.watched_column.id).text}"
    change = _page_change(page, "edited", new=f"Overdue. {due}{_owner_suffix(page, page_filter.source, [])}")
    return _with_page_fields(change, page, page_filter)


def text_changes(old: BoardState, new: BoardState, page: NotionPage, page_filter: PageFilter) -> _FlaggedChanges:
    """Yield the changes in the text of a watched page."""
    own_lines = set(new.own_lines)
    spec = page_filter.spec
    changes = compare_lines([line for line in old.lines if line not in own_lines], list(new.lines), spec.ignore)
    for change in (*changes.reported, *changes.held_back):
        title = ": ".join(filter(None, (page.title, change.title)))
        with_page = change.model_copy(update={"title": title, "link": notion_url(page.id), "item": page.id})
        wanted = change.ignored_by is None and (change.kind == "appeared" or not spec.new_only)
        yield _with_page_fields(with_page, page, page_filter), wanted and page_filter.matches(page)


def _comparable_pages(old: NotionPage | None, new: NotionPage) -> tuple[NotionPage | None, NotionPage]:
    """Return both pages with their long cells in full, except for cells that either knows only in part."""
    if not (new.cut or (old and old.cut)):
        return old, new
    unknown = {column for page in (old, new) if page for column in page.cut or () if column not in page.whole}
    if old and old.cut is None:  # the first release did not record which cells were truncated
        unknown.update(new.cut or ())

    def in_full(page: NotionPage) -> NotionPage:
        whole = {column: cell for column, cell in page.whole.items() if column not in unknown}
        return page.model_copy(update={"cells": page.cells | whole})

    return old and in_full(old), in_full(new)


def _with_list_clauses(
    page_filter: PageFilter,
    before: NotionPage | None,
    after: NotionPage | None,
    without_ours: NotionPage | None,
    found: Iterable[FlaggedChange],
) -> Iterable[FlaggedChange]:
    if not uses_fields(page_filter.spec):
        return found
    old, new, by_others = (list_item(page, page_filter) if page else None for page in (before, after, without_ours))
    return apply_list_clauses(page_filter.spec, old, new, found, lambda: by_others)


def _with_page_fields(change: Change, page: NotionPage, page_filter: PageFilter) -> Change:
    spec = page_filter.spec
    return with_fields(spec, change, list_item(page, page_filter), is_part=True) if uses_fields(spec) else change


def _edit_changes(
    old: NotionPage, new: NotionPage, without_ours: NotionPage, page_filter: PageFilter
) -> _FlaggedChanges:
    if change := _diff_cells(old, without_ours, page_filter):
        test = page_filter.spec.test
        if test in MOVE_CONDITIONS:
            wanted = page_filter.has_moved(old, without_ours)
        else:
            wanted = test != "overdue" and not page_filter.spec.new_only
        yield change, wanted and (page_filter.matches(new) or page_filter.matches(old))
    elif change := _diff_cells(old, new, page_filter):
        yield change.model_copy(update={"robot": True}), False
    for rule, columns in page_filter.ignored.items():
        if change := _diff_cells(old, without_ours, replace(page_filter, columns=columns)):
            yield change.model_copy(update={"ignored_by": rule}), False


def _in_current_schema(old: NotionPage, new: NotionPage, old_source: DataSource, source: DataSource) -> NotionPage:
    """Convert the old page to the new schema, so that a change to a column is not reported for every page."""
    cells = {}
    for id_, column in source.columns.items():
        before = old_source.columns.get(id_)
        cell = old.cell(id_)
        if before is None:
            cell = Cell() if _is_user_entered(column, new.cell(id_)) else new.cell(id_)
        elif before.type != column.type:
            cell = new.cell(id_)
        elif before.options and cell.ids:
            deleted = before.options.keys() - column.options.keys()
            options = {
                option: column.options.get(option, name) for option, name in zip(cell.ids, cell.names, strict=True)
            }
            options = {option: name for option, name in options.items() if option not in deleted}
            cell = Cell(names=tuple(options.values()), ids=tuple(options))
        cells[id_] = cell
    return old.model_copy(update={"cells": cells})


def _is_user_entered(column: Column, cell: Cell) -> bool:
    """Return whether a person filled in this cell of a new column. Notion fills in statuses and checkboxes itself."""
    if column.type == "status":
        return bool(cell.ids and column.groups) and cell.ids[0] not in column.groups[0]
    return column.type in WRITABLE_TYPES and (column.type, cell.text) != ("checkbox", "No")


def _diff_cells(old: NotionPage, new: NotionPage, page_filter: PageFilter) -> Change | None:
    columns = [column for column in page_filter.columns if old.cell(column.id).key != new.cell(column.id).key]
    columns = [column for column in columns if not _differs_only_in_parts(old, new, column, page_filter.spec.ignore)]
    if not columns:
        return None
    before, after = (
        "; ".join(f"{column.name}: {page.cell(column.id).text or 'empty'}" for column in columns) for page in (old, new)
    )
    only_column = columns[0].name if len(columns) == 1 else ""
    after = after.removeprefix(f"{only_column}: " if only_column else "") + _owner_suffix(
        new, page_filter.source, columns
    )
    return _page_change(new, "edited", old=before, new=after, noise="" if page_filter.watched_column else only_column)


def _differs_only_in_parts(old: NotionPage, new: NotionPage, column: Column, ignore: tuple[str, ...]) -> bool:
    before, after = old.cell(column.id).text, new.cell(column.id).text
    return before != after and remove_ignored_parts(before, ignore) == remove_ignored_parts(after, ignore)


def _owner_suffix(page: NotionPage, source: DataSource, shown_columns: list[Column]) -> str:
    column = owner_column(source)
    name = page.cell(column.id).text if column and column not in shown_columns else ""
    return f", owner {name}" if name else ""


def _page_change(
    page: NotionPage, kind: Literal["appeared", "edited", "gone"], old: str = "", new: str = "", noise: str = ""
) -> Change:
    title = page.title or "Untitled"
    return Change(kind=kind, title=title, old=old, new=new, noise=noise, link=notion_url(page.id), item=page.id)
