"""Reading one card again. A check may notice its removal only hours later, and compares only the watched columns."""

from datetime import datetime

from shared.changes import Change
from shared.watches import Spec
from worker.clients.notion.api import Api
from worker.services.base import Outdated
from worker.services.notion import reading
from worker.services.notion.focus import focus_on
from worker.services.notion.names import Pinned
from worker.services.notion.stored import Position, described


def read_again(api: Api, target: str, spec: Spec, at: Position, change: Change, now: datetime) -> Change | Outdated:
    # This raises if the whole board is no longer shared, which for one card would look like its removal.
    board, watched = reading.read_target(api, target, at.is_page)
    page = watched or reading.look_up(api, [change.item]).get(change.item)
    if page is None or page.gone or page.source not in board.sources:
        return Outdated(f"Gone: {change.title}")
    focus = focus_on(board, spec, Pinned(at.pins), has_text=at.is_page).get(page.source)
    is_new_card = change.kind == "appeared" and not at.is_page
    if not (is_new_card or spec.test == "overdue"):  # polling shows what has happened to an edited column since
        return change
    if focus is None or not focus.admits(page):
        return Outdated(f"{change.title} no longer passes the watch's filters.")
    if spec.test == "overdue":
        return change if focus.overdue(page, now) else Outdated(f"{change.title} is no longer overdue.")
    page = reading.with_whole_cells(api, {page.id: page}, {}, lambda _: True)[page.id]
    text = described(page.model_copy(update={"cells": page.cells | page.whole}), focus.source)
    return change.model_copy(update={"title": page.title or "Untitled", "new": text})
