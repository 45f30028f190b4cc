"""Read a Notion board or page as the source of a watch or task.

`polling` runs one check. It resolves the watch's clauses with `filters`, compares the pages with `changes`, leaves out
`own_writes`, and describes the board with `summary`, or with `queue` if the watch has `then run`.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime

from shared.integrations.notion import suggestions
from shared.integrations.notion.actions import AppendParagraph, CreatePage, SetProperties, TrashPage
from shared.integrations.notion.client.api import NotionClient, NotionError
from shared.integrations.notion.client.models import NotionPage
from shared.integrations.notion.ids import extract_notion_id, notion_url
from shared.integrations.notion.names import NameResolver
from shared.integrations.notion.reader import polling
from shared.integrations.notion.reader.changes import list_item
from shared.integrations.notion.reader.filters import build_filters
from shared.integrations.notion.reader.polling import NotionPoll
from shared.integrations.notion.state import BoardState, NotionPosition
from shared.interfaces.action import BaseAction
from shared.interfaces.reader import POLL_TIMEOUT, OutdatedChange, PollResult, Reader, TaskSnapshot
from shared.item_lists import counting_changes, refresh_change, uses_fields
from shared.reading.changes import Change, Item, Verdict
from shared.reading.errors import SourceAuthError, SourceError, SourceMissingError, SourceRateLimitError
from shared.reading.matching import fold_text
from shared.watches import Spec


class NotionReader(Reader):
    request_interval = 0.34  # seconds; Notion allows three requests a second

    def poll(self, spec: Spec, position: str | None, seen: Callable[[], list[Item]], now: datetime) -> PollResult:
        last = NotionPosition.model_validate_json(position) if position else None
        with self._open_client() as api:
            poll = NotionPoll(api, _target_id(spec), spec, last, seen, now, self.connection.queue)
            return poll.run(self.list_own_writes)

    def read_again(self, spec: Spec, position: str, change: Change, now: datetime) -> Change | OutdatedChange:
        with self._open_client() as api:
            return _reread_change(
                api, _target_id(spec), spec, NotionPosition.model_validate_json(position), change, now
            )

    @contextmanager
    def _open_client(self) -> Iterator[NotionClient]:
        try:
            with NotionClient(
                self.connection.api_url, self.read_token() or "", POLL_TIMEOUT, self.wait_for_turn
            ) as api:
                yield api
        except NotionError as error:
            raise _source_error(error) from None

    @staticmethod
    def item_to_change(item: Item) -> Change | None:
        if "page" not in item.marks:
            return None
        title = item.marks["title"] or "Untitled"
        return Change(kind="appeared", title=title, new=item.text, link=notion_url(item.id), item=item.id)

    @classmethod
    def current_items(cls, spec: Spec, position: str, items: list[Item]) -> list[Change]:
        last = NotionPosition.model_validate_json(position)
        if not uses_fields(spec) or (state := BoardState.from_items(items)) is None:
            return super().current_items(spec, position, items)
        filters = build_filters(state.board, spec, NameResolver(last.pins), has_text=last.is_page)
        return [
            change
            for page in state.pages.values()
            if (page_filter := filters.get(page.source))
            for change in counting_changes(page_filter.spec, [list_item(page, page_filter)])
        ]

    @staticmethod
    def action_prompt(spec: Spec, seen: Callable[[], list[Item]]) -> str:
        return suggestions.action_prompt(spec, BoardState.from_items(seen()))

    @staticmethod
    def build_action(spec: Spec, change: Change, verdict: Verdict) -> BaseAction | None:
        return suggestions.build_action(spec, change, verdict)

    @staticmethod
    def prepare_for_task(poll: PollResult, items: dict[str, Change]) -> tuple[dict[str, Change], list[str]]:
        board = BoardState.from_items(poll.items_to_store or [])
        assert board
        with_facts = suggestions.add_page_facts(list(items.values()), board)
        return dict(zip(items, with_facts, strict=True)), [*board.lines, *board.own_lines]

    @staticmethod
    def shows_action(action: BaseAction, item: str, snapshot: TaskSnapshot) -> bool | None:
        match action:
            case TrashPage():
                return item not in snapshot.marks
            case CreatePage():
                return any(page.title == action.title for page in snapshot.items.values())
            case AppendParagraph() if action.page == action.board:
                return fold_text(action.text) in fold_text(snapshot.text)
            case SetProperties() if item in snapshot.items and snapshot.items[item].facts:
                page = NotionPage.model_validate_json(snapshot.items[item].facts["page"])
                return all(page.cell(edit.column).key == edit.new.key for edit in action.edits)
        return None

    @staticmethod
    def side_effects(action: BaseAction, item: str, old: TaskSnapshot, new: TaskSnapshot) -> set[str]:
        match action:
            case AppendParagraph() | TrashPage() if item in old.marks:
                return {"body"}
            case CreatePage():
                return {id_ for id_, page in new.items.items() if id_ not in old.marks and page.title == action.title}
        return set()


def _reread_change(
    api: NotionClient, target: str, spec: Spec, position: NotionPosition, change: Change, now: datetime
) -> Change | OutdatedChange:
    """Read a changed page again before an action runs, and return the change as it is now.

    A normal check is not enough: it may notice a removal only hours later, and compares only the watched columns.
    """
    # This raises if the whole board is no longer shared, which would otherwise look like the removal of the page.
    board, watched = polling.read_target(api, target, position.is_page)
    page = watched or polling.fetch_pages_by_id(api, [change.item]).get(change.item)
    if page is None or page.gone or page.source not in board.sources:
        return OutdatedChange(f"Gone: {change.title}")
    page_filter = build_filters(board, spec, NameResolver(position.pins), has_text=position.is_page).get(page.source)
    is_new_row = change.kind == "appeared" and not position.is_page
    if not (is_new_row or spec.test == "overdue" or spec.where):  # normal checks cover later edits to a column
        return change
    page = polling.complete_long_cells(api, {page.id: page}, {}, lambda _: True)[page.id]
    page = page.model_copy(update={"cells": page.cells | page.whole})
    if page_filter is None or not page_filter.matches(page):
        return OutdatedChange(f"{change.title} no longer passes the watch's filters.")
    if spec.test == "overdue" and not page_filter.overdue_date(page, now):
        return OutdatedChange(f"{change.title} is no longer overdue.")
    item = list_item(page, page_filter)
    current = change.model_copy(update={"title": item.change.title, "new": item.change.new}) if is_new_row else change
    return refresh_change(page_filter.spec, change, current, item) if uses_fields(spec) else current


def _target_id(spec: Spec) -> str:
    if (target := extract_notion_id(spec.source)) is None:
        raise SourceMissingError("this link names no board or page.")
    return target


def _source_error(error: NotionError) -> SourceError:
    match error.status:
        case 401:
            return SourceAuthError("Notion does not accept the read token.")
        case 403:
            return SourceError(f"{error} The integration needs the capability “Read content”.", permanent=True)
        case 429 | 529:
            return SourceRateLimitError("Notion is rate limiting requests.", wait=error.retry_after)
    return SourceError(str(error), permanent=error.status == 400)
