"""Reading one card again. A check may notice its removal only hours later, and compares only the watched columns."""

from datetime import datetime

from shared.changes import Change
from shared.watches import Spec
from worker.clients.notion.api import NotionClient
from worker.services.base import OutdatedChange
from worker.services.notion import reading
from worker.services.notion.focus import build_filters
from worker.services.notion.names import NameResolver
from worker.services.notion.stored import NotionPosition, describe_page


def _reread_change(
    api: NotionClient, target: str, spec: Spec, at: NotionPosition, change: Change, now: datetime
) -> Change | OutdatedChange:
    # This raises if the whole board is no longer shared, which for one card would look like its removal.
    board, watched = reading.read_target(api, target, at.is_page)
    page = watched or reading.fetch_pages_by_id(api, [change.item]).get(change.item)
    if page is None or page.gone or page.source not in board.sources:
        return OutdatedChange(f"Gone: {change.title}")
    focus = build_filters(board, spec, NameResolver(at.pins), has_text=at.is_page).get(page.source)
    is_new_card = change.kind == "appeared" and not at.is_page
    if not (is_new_card or spec.test == "overdue"):  # polling shows what has happened to an edited column since
        return change
    if focus is None or not focus.matches(page):
        return OutdatedChange(f"{change.title} no longer passes the watch's filters.")
    if spec.test == "overdue":
        return change if focus.overdue_date(page, now) else OutdatedChange(f"{change.title} is no longer overdue.")
    page = reading.complete_long_cells(api, {page.id: page}, {}, lambda _: True)[page.id]
    text = describe_page(page.model_copy(update={"cells": page.cells | page.whole}), focus.source)
    return change.model_copy(update={"title": page.title or "Untitled", "new": text})
