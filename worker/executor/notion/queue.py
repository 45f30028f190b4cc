"""A queue's writes. Most are signed without a press, so the worker has no say in which columns they may set."""

from shared.actions.notion_queue import AddColumns
from shared.errors import UserError
from shared.notion.cells import Json
from worker.clients.notion.api import NotionClient
from worker.clients.notion.boards import DataSource
from worker.clients.notion.layout import QueueLayout, detect_layout
from worker.clients.notion.reading import read_data_source
from worker.executor.notion.base import _NotionHandler
from worker.executor.notion.checks import _check_data_source, _check_edits, _check_page
from worker.executor.notion.performers import SetPropertiesHandler


class QueueMirrorHandler(SetPropertiesHandler):
    def check(self, api: NotionClient) -> None:
        found = self._fetch_page(api)
        page, source = _check_page(self.action, found), read_data_source(api, found)
        _check_edits(api, self.action.edits, source, page)
        layout = _require_layout(source, self)
        for edit in self.action.edits:
            if edit.column == layout.status.id:
                if not (edit.new.ids and layout.can_move(layout.status_of(page), edit.new.ids[0])):
                    raise UserError(f"A queue does not move a card from “{edit.old.text}” to “{edit.new.text}”.")
            elif source.columns[edit.column] not in layout.mirror_columns.values():
                raise UserError(f"“{edit.name}” is not one of the columns that a queue may set.")


class AddColumnsHandler(_NotionHandler[AddColumns]):
    def check(self, api: NotionClient) -> None:
        found = api.get(f"data_sources/{self.action.source}")
        missing = _require_layout(_check_data_source(self.action, found), self).missing_columns
        for name, kind in self.action.columns.items():
            if name in found["properties"] or missing.get(name) != kind:  # Notion would change the type of that column
                raise UserError(f"“{name}” is not, or is no longer, a column that the queue lacks.")

    def write(self, api: NotionClient) -> Json:
        properties: Json = {name: {kind: {}} for name, kind in self.action.columns.items()}
        return api.request("PATCH", f"data_sources/{self.action.source}", {"properties": properties})

    def find_write(self, api: NotionClient, bot: str) -> Json | None:
        found = api.get(f"data_sources/{self.action.source}")
        there = {name: column["type"] for name, column in found["properties"].items()}
        return (
            found
            if there.items() >= self.action.columns.items() and self._is_own_write(found, bot, "last_edited")
            else None
        )


def _require_layout(source: DataSource, performer: QueueMirrorHandler | AddColumnsHandler) -> QueueLayout:
    try:
        return detect_layout(source, performer.connection.queue)
    except UserError as problem:
        raise UserError(f"The board is no queue: {problem}") from None
