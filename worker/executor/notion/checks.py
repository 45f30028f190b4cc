"""Is Notion as the card showed it? The worker wrote the card's names and ids, and may have been taken over."""

from collections.abc import Sequence

from shared.actions.notion import DataSourceAction, PageAction
from shared.errors import UserError
from shared.notion.cells import CHOICE_TYPES, Json, to_storable_text
from shared.notion.edits import PropertyEdit
from shared.notion.ids import extract_notion_id, strip_dashes
from worker.clients.notion.api import NotionClient
from worker.clients.notion.boards import DataSource, NotionPage

_PAGE_CHANGED_MESSAGE = "The page has changed since this was proposed, so it was left as it is."


def _check_page(action: PageAction, found: Json, gone: bool = False) -> NotionPage:
    page = NotionPage.from_api(found)
    if action.board not in (page.id, page.board):
        raise UserError("The page is not in the board that this watch reads.")
    if page.gone != gone:
        raise UserError("The page is in the trash, or archived." if page.gone else "The page is not in the trash.")
    if action.verb == "run" and page.board != action.board:
        raise UserError("The page is not a card of a board.")
    if action.verb != "run" and page.digest != action.digest:
        raise UserError(_PAGE_CHANGED_MESSAGE)
    if page.title != action.title:
        raise UserError("The page's title is not the one that the card showed.")
    return page


def _check_data_source(action: DataSourceAction, found: Json) -> DataSource:
    source = DataSource.from_api(found)
    if strip_dashes(found["parent"].get("database_id", "")) != action.board:
        raise UserError("The data source is not in the board that this watch reads.")
    if source.name != action.source_name:
        raise UserError("The board's name is not the one that the card showed.")
    return source


def _check_edits(
    api: NotionClient, edits: Sequence[PropertyEdit], source: DataSource, page: NotionPage | None = None
) -> None:
    for edit in edits:
        column = source.columns.get(edit.column)
        if column is None or (column.name, column.type) != (edit.name, edit.type):
            raise UserError(f"The column “{edit.name}” is not, or is no longer, the one that would be set.")
        if page and sorted(page.cell(column.id).names) != sorted(edit.old.names):
            raise UserError(f"“{edit.name}” does not hold what the card showed.")
        if column.type == "people" and len(edit.old.names) >= 25:
            raise UserError(f"Notion shows only 25 of the people in “{edit.name}”, so others might be lost.")
        for id_, name in zip(edit.new.ids, edit.new.names, strict=False):
            if column.type in CHOICE_TYPES and column.options.get(id_) != name:
                raise UserError(f"“{edit.name}” has no option “{name}”, and none is added.")
            if column.type == "people" and _user_name(api, id_) != name:
                raise UserError(f"The person for “{edit.name}” is not “{name}”.")


def _user_name(api: NotionClient, user: str) -> str | None:
    found = api.get_or_none(f"users/{strip_dashes(user)}") if extract_notion_id(user) == strip_dashes(user) else None
    return to_storable_text(found.get("name") or "") if found else None
