"""From two copies of a board to its changes, at most one for each page. No I/O."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from typing import Literal

from shared.changes import Change
from shared.notion.cells import WRITABLE, Cell
from shared.notion.ids import link_to
from worker.clients.notion.boards import Column, DataSource, Page
from worker.services.notion.focus import MOVING, Focus, owner_of
from worker.services.notion.own import Own
from worker.services.notion.stored import Copy, described
from worker.sources.diff import changed_lines, ignored_lines

Found = Iterator[tuple[Change, bool]]  # each with whether it is to be told


def page_changes(old: Copy, new: Copy, foci: dict[str, Focus], own: Own, left: dict[str, Page]) -> Found:
    """`left` has the last state of pages that are no longer in the board, where that is known."""
    for listed in new.pages.values():
        before, page = _comparable(old.pages.get(listed.id), listed)
        focus = foci.get(page.source)
        if focus is None or (before and page.cells == before.cells) or page.source not in old.board.sources:
            continue
        if before is None:
            change = _about(page, "appeared", new=described(page, focus.source))
            wanted = focus.moved(None, page) if focus.spec.test in MOVING else focus.spec.test != "overdue"
            yield change, wanted and focus.admits(page) and not own.brought(page, new.pages.values())
        else:
            yield from _edited(before, page, old.board.sources[before.source], focus, own)
    for page in old.pages.values():
        if page.id not in new.pages and (focus := foci.get(page.source)):
            wanted = not (focus.spec.new_only or focus.spec.condition or own.removed(left.get(page.id, page)))
            yield _about(page, "gone", old=described(page, focus.source) or "removed"), wanted and focus.admits(page)


def newly_overdue(copy: Copy, foci: dict[str, Focus], now: datetime) -> Iterator[tuple[Page, str]]:
    for page in copy.pages.values():
        focus = foci.get(page.source)
        if focus and focus.spec.test == "overdue" and focus.admits(page):
            due = focus.overdue(page, now)
            if due and due not in copy.told.get(page.id, "").split():
                yield page, due


def overdue_change(page: Page, focus: Focus) -> Change:
    assert focus.watched
    due = f"{focus.watched.name}: {page.cell(focus.watched.id).text}"
    return _about(page, "edited", new=f"Overdue. {due}{_owner(page, focus.source, [])}")


def text_changes(old: Copy, new: Copy, page: Page, focus: Focus) -> Found:
    ours, spec = set(new.own_lines), focus.spec
    texts = [line for line in old.lines if line not in ours], new.lines
    for change in (*changed_lines(*texts, spec.ignore), *ignored_lines(*texts, spec.ignore)):
        title = ": ".join(filter(None, (page.title, change.title)))
        placed = change.model_copy(update={"title": title, "link": link_to(page.id), "item": page.id})
        wanted = change.ignored_by is None and (change.kind == "appeared" or not spec.new_only)
        yield placed, wanted and focus.admits(page)


def _comparable(old: Page | None, new: Page) -> tuple[Page | None, Page]:
    """Both with their long cells in full, except where either is known only by its start."""
    if not (new.cut or (old and old.cut)):
        return old, new
    unknown = {column for page in (old, new) if page for column in page.cut or () if column not in page.whole}
    if old and old.cut is None:  # the first release stored the start of a long cell, without saying so
        unknown.update(new.cut or ())

    def in_full(page: Page) -> Page:
        whole = {column: cell for column, cell in page.whole.items() if column not in unknown}
        return page.model_copy(update={"cells": page.cells | whole})

    return old and in_full(old), in_full(new)


def _edited(old: Page, new: Page, was: DataSource, focus: Focus, own: Own) -> Found:
    old = _as_now(old, new, was, focus.source)
    theirs = own.without_edits(old, new)
    if change := _difference(old, theirs, focus):
        test = focus.spec.test
        wanted = focus.moved(old, theirs) if test in MOVING else test != "overdue" and not focus.spec.new_only
        yield change, wanted and (focus.admits(new) or focus.admits(old))
    elif change := _difference(old, new, focus):
        yield change.model_copy(update={"robot": True}), False
    for rule, columns in focus.ignored.items():
        if change := _difference(old, theirs, replace(focus, columns=columns)):
            yield change.model_copy(update={"ignored_by": rule}), False


def _as_now(old: Page, new: Page, was: DataSource, source: DataSource) -> Page:
    """The old page in the new schema, so that what was done to a column is not a change of each page."""
    cells = {}
    for id_, column in source.columns.items():
        before, cell = was.columns.get(id_), old.cell(id_)
        if before is None:
            cell = Cell() if _is_entered(column, new.cell(id_)) else new.cell(id_)
        elif before.type != column.type:
            cell = new.cell(id_)
        elif before.options and cell.ids:
            deleted = before.options.keys() - column.options.keys()
            kept = {one: column.options.get(one, name) for one, name in zip(cell.ids, cell.names, strict=True)}
            kept = {one: name for one, name in kept.items() if one not in deleted}
            cell = Cell(names=tuple(kept.values()), ids=tuple(kept))
        cells[id_] = cell
    return old.model_copy(update={"cells": cells})


def _is_entered(column: Column, cell: Cell) -> bool:
    """Whether a person put this into a new column. Notion itself fills in a status and an unticked box."""
    if column.type == "status":
        return bool(cell.ids and column.groups) and cell.ids[0] not in column.groups[0]
    return column.type in WRITABLE and (column.type, cell.text) != ("checkbox", "No")


def _difference(old: Page, new: Page, focus: Focus) -> Change | None:
    columns = [column for column in focus.columns if old.cell(column.id).key != new.cell(column.id).key]
    if not columns:
        return None
    before, after = (
        "; ".join(f"{column.name}: {page.cell(column.id).text or 'empty'}" for column in columns) for page in (old, new)
    )
    one = columns[0].name if len(columns) == 1 else ""
    after = after.removeprefix(f"{one}: " if one else "") + _owner(new, focus.source, columns)
    return _about(new, "edited", old=before, new=after, noise="" if focus.watched else one)


def _owner(page: Page, source: DataSource, told: list[Column]) -> str:
    column = owner_of(source)
    name = page.cell(column.id).text if column and column not in told else ""
    return f", owner {name}" if name else ""


def _about(
    page: Page, kind: Literal["appeared", "edited", "gone"], old: str = "", new: str = "", noise: str = ""
) -> Change:
    title = page.title or "Untitled"
    return Change(kind=kind, title=title, old=old, new=new, noise=noise, link=link_to(page.id), item=page.id)
