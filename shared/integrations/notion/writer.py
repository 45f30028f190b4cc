"""The executor's handlers for Notion actions.

Notion has neither conditional writes nor idempotency keys. So each handler reads before it writes, to check that Notion
is still as the approval card showed it, and can search for its write afterwards if the response was lost.

The names and ids in an action come from the worker, which may be compromised, so they are checked against each other. A
task queue's writes are mostly signed without a vote, so the columns that they may set are detected here too.
"""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, TypeVar

from shared.action_handler import ACTION_TIMEOUT, REJECTED_STATUSES, ActionHandler
from shared.errors import UserError
from shared.integrations.notion import actions
from shared.integrations.notion.actions import AddColumns, DataSourceAction, PageAction
from shared.integrations.notion.client.api import (
    NotionClient,
    NotionError,
    block_text,
    iter_blocks,
    query_pages,
    read_data_source,
    since_filter,
)
from shared.integrations.notion.client.models import DataSource, NotionPage
from shared.integrations.notion.client.queue_layout import QueueLayout, detect_layout
from shared.integrations.notion.ids import extract_notion_id, strip_dashes
from shared.integrations.notion.properties import (
    CHOICE_TYPES,
    Json,
    PropertyEdit,
    to_plain_text,
    to_properties,
    to_rich_text,
    to_storable_text,
)
from shared.protocol.claims import ActionResult
from shared.settings import read_secret

_PAGE_CHANGED_MESSAGE = "The page has changed since this was proposed, so it was left as it is."
ActionT = TypeVar("ActionT")
PageActionT = TypeVar("PageActionT", bound=actions.PageAction)


class _NotionHandler(ActionHandler[ActionT]):
    def check_target(self) -> None:
        try:
            with self._new_client() as api:
                self.check(api)
        except NotionError as error:
            raise UserError(f"The target could not be checked first. {_explain_error(error)}") from None

    def act(self) -> ActionResult:
        try:
            # Use a new connection: on a reused one, a request that was never sent can look like a lost response.
            with self._new_client() as api:
                return self._done_result(self.write(api))
        except NotionError as error:
            refused = error.status in REJECTED_STATUSES or not error.sent
            return ActionResult(outcome="not done" if refused else "unknown", cause=_explain_error(error))

    def find_marker(self) -> ActionResult | None:
        with self._new_client() as api:
            written = self.find_write(api, strip_dashes(api.get("users/me")["id"]))
        return self._done_result(written, "It was found in Notion.") if written else None

    @abstractmethod
    def check(self, api: NotionClient) -> None:
        """Raise UserError if Notion is no longer as the approval card showed it."""

    @abstractmethod
    def write(self, api: NotionClient) -> Json:
        """Write in a single request, so that nothing is ever half done. Return the created or changed object."""

    @abstractmethod
    def find_write(self, api: NotionClient, bot: str) -> Json | None:
        """Return the object that `write` would have returned, if the user `bot` has already written it."""

    def reference(self, written: Json) -> str | None:
        """Return what the undo action needs to know about the written object."""
        return None

    def _done_result(self, written: Json, cause: str = "") -> ActionResult:
        with suppress(LookupError):  # Notion's response may contain only an id
            return ActionResult(outcome="done", cause=cause, reference=self.reference(written))
        return ActionResult(outcome="done", cause=cause)

    def _is_own_write(self, notion_object: Json, bot: str, event: str = "created") -> bool:
        """Return whether `bot` created or last edited the object while this grant was usable."""
        written_at = datetime.fromisoformat(notion_object[f"{event}_time"]).timestamp()
        return (
            strip_dashes(notion_object[f"{event}_by"]["id"]) == bot
            and self.grant.iat // 60 * 60 <= written_at <= self.grant.exp + ACTION_TIMEOUT
        )

    def _new_client(self) -> NotionClient:
        if self.connection.write_token_env is None:
            raise UserError("The connection has no write_token_env.")
        return NotionClient(self.connection.api_url, read_secret(self.connection.write_token_env), ACTION_TIMEOUT)


class _PageHandler(_NotionHandler[PageActionT]):
    def check(self, api: NotionClient) -> None:
        _check_page(self.action, self._fetch_page(api))

    def _fetch_page(self, api: NotionClient) -> Json:
        return api.get(f"pages/{self.action.page}")


class PageCommentHandler(_PageHandler[actions.NotionComment]):
    def write(self, api: NotionClient) -> Json:
        comment = {"parent": {"page_id": self.action.page}, "rich_text": to_rich_text(self.action.text)}
        return api.request("POST", "comments", comment)

    def find_write(self, api: NotionClient, bot: str) -> Json | None:
        own_writes = (
            comment
            for comment in api.paginate("comments", block_id=self.action.page)
            if self._is_own_write(comment, bot)
        )
        return _single_or_none(
            comment for comment in own_writes if to_plain_text(comment["rich_text"]).strip() == self.action.text.strip()
        )


class SetPropertiesHandler(_PageHandler[actions.PagePropertiesAction]):
    def check(self, api: NotionClient) -> None:
        page = self._fetch_page(api)
        _check_edits(api, self.action.edits, read_data_source(api, page), _check_page(self.action, page))

    def write(self, api: NotionClient) -> Json:
        return api.request("PATCH", f"pages/{self.action.page}", {"properties": to_properties(self.action.edits)})

    def find_write(self, api: NotionClient, bot: str) -> Json | None:
        page = self._fetch_page(api)
        cell = NotionPage.from_api(page).cell
        has_new_values = all(sorted(cell(edit.column).names) == sorted(edit.new.names) for edit in self.action.edits)
        return page if has_new_values and self._is_own_write(page, bot, "last_edited") else None

    def reference(self, written: Json) -> str:
        return NotionPage.from_api(written).digest


class AppendHandler(_PageHandler[actions.PageTextAction]):
    def write(self, api: NotionClient) -> Json:
        children = {"children": [_paragraph_block(self.action.text)]}
        written: Json = api.request("PATCH", f"blocks/{self.action.page}/children", children)["results"][0]
        return written

    def find_write(self, api: NotionClient, bot: str) -> Json | None:
        own_writes = (
            block for block in api.paginate(f"blocks/{self.action.page}/children") if self._is_own_write(block, bot)
        )
        return _single_or_none(block for block in own_writes if block_text(block).strip() == self.action.text.strip())

    def reference(self, written: Json) -> str:
        return strip_dashes(written["id"])


class UndoAppendHandler(_PageHandler[actions.DeleteParagraph]):
    def check(self, api: NotionClient) -> None:
        super().check(api)
        block = api.get_or_none(f"blocks/{self.action.block}")
        if block is None or block["in_trash"]:
            raise UserError("The paragraph is gone already.")
        on_page = strip_dashes(block["parent"].get("page_id", "")) == self.action.page
        if not on_page or not _is_unedited_paragraph([block], self.action.text):
            raise UserError("The paragraph was edited after it was added, so it no longer matches the card.")

    def write(self, api: NotionClient) -> Json:
        return api.request("DELETE", f"blocks/{self.action.block}")

    def find_write(self, api: NotionClient, bot: str) -> Json | None:
        block = api.get_or_none(f"blocks/{self.action.block}")
        return block if block and block["in_trash"] and self._is_own_write(block, bot, "last_edited") else None


class CreatePageHandler(_NotionHandler[actions.CreatePage]):
    def check(self, api: NotionClient) -> None:
        _check_edits(
            api, self.action.edits, _check_data_source(self.action, api.get(f"data_sources/{self.action.source}"))
        )

    def write(self, api: NotionClient) -> Json:
        page = {"parent": {"data_source_id": self.action.source}, "properties": to_properties(self.action.edits)}
        body = {"children": [_paragraph_block(self.action.text)]} if self.action.text else {}
        return api.request("POST", "pages", page | body)

    def find_write(self, api: NotionClient, bot: str) -> Json | None:
        recent = query_pages(
            api, self.action.source, since_filter("created_time", datetime.fromtimestamp(self.grant.iat, UTC))
        )
        candidates = (page.id for page in recent if page.creator == bot and page.title == self.action.title)
        return _single_or_none(page for id_ in candidates if self._is_own_write(page := api.get(f"pages/{id_}"), bot))

    def reference(self, written: Json) -> str | None:
        page = NotionPage.from_api(written)
        # A page that is found later may already hold someone's edits, which an undo must not discard.
        return f"{page.id}:{page.digest}" if page.editor == page.creator else None


class TrashHandler(_PageHandler[actions.PageAction]):
    in_trash = True

    def check(self, api: NotionClient) -> None:
        action = self.action
        _check_page(action, self._fetch_page(api), gone=not self.in_trash)
        if isinstance(action, actions.UndoCreatePage) and not _is_unedited_paragraph(
            list(iter_blocks(api, action.page)), action.text
        ):
            raise UserError("The page's text was edited after it was created, so it was not moved to the trash.")

    def write(self, api: NotionClient) -> Json:
        return api.request("PATCH", f"pages/{self.action.page}", {"in_trash": self.in_trash})

    def find_write(self, api: NotionClient, bot: str) -> Json | None:
        page = self._fetch_page(api)
        return page if page["in_trash"] == self.in_trash and self._is_own_write(page, bot, "last_edited") else None

    def reference(self, written: Json) -> str:
        return self.action.page


class RestoreHandler(TrashHandler):
    in_trash = False


class TaskStatusHandler(SetPropertiesHandler):
    """Sets a row's properties, but only the tracking columns and the status moves that a queue may make."""

    def check(self, api: NotionClient) -> None:
        found = self._fetch_page(api)
        page = _check_page(self.action, found)
        source = read_data_source(api, found)
        _check_edits(api, self.action.edits, source, page)
        layout = _require_layout(source, self)
        for edit in self.action.edits:
            if edit.column == layout.status.id:
                if not (edit.new.ids and layout.can_move(layout.status_of(page), edit.new.ids[0])):
                    raise UserError(f"A queue does not move a row from “{edit.old.text}” to “{edit.new.text}”.")
            elif source.columns[edit.column] not in layout.tracking_columns.values():
                raise UserError(f"“{edit.name}” is not one of the columns that a queue may set.")


class AddColumnsHandler(_NotionHandler[AddColumns]):
    def check(self, api: NotionClient) -> None:
        found = api.get(f"data_sources/{self.action.source}")
        missing = _require_layout(_check_data_source(self.action, found), self).missing_columns
        for name, kind in self.action.columns.items():
            # Adding a column that already exists would change its type.
            if name in found["properties"] or missing.get(name) != kind:
                raise UserError(f"“{name}” is not, or is no longer, a column that the queue lacks.")

    def write(self, api: NotionClient) -> Json:
        properties: Json = {name: {kind: {}} for name, kind in self.action.columns.items()}
        return api.request("PATCH", f"data_sources/{self.action.source}", {"properties": properties})

    def find_write(self, api: NotionClient, bot: str) -> Json | None:
        found = api.get(f"data_sources/{self.action.source}")
        column_types = {name: column["type"] for name, column in found["properties"].items()}
        all_added = column_types.items() >= self.action.columns.items()
        return found if all_added and self._is_own_write(found, bot, "last_edited") else None


def _check_page(action: PageAction, found: Json, gone: bool = False) -> NotionPage:
    page = NotionPage.from_api(found)
    if action.board not in (page.id, page.board):
        raise UserError("The page is not in the board that this watch reads.")
    if page.gone != gone:
        raise UserError("The page is in the trash, or archived." if page.gone else "The page is not in the trash.")
    if action.verb == "run" and page.board != action.board:
        raise UserError("The page is not a row of a board.")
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
                raise UserError(f"“{edit.name}” has no option “{name}”, and Watchgate does not add options.")
            if column.type == "people" and _user_name(api, id_) != name:
                raise UserError(f"The person for “{edit.name}” is not “{name}”.")


def _user_name(api: NotionClient, user: str) -> str | None:
    found = api.get_or_none(f"users/{strip_dashes(user)}") if extract_notion_id(user) == strip_dashes(user) else None
    return to_storable_text(found.get("name") or "") if found else None


def _require_layout(source: DataSource, handler: TaskStatusHandler | AddColumnsHandler) -> QueueLayout:
    try:
        return detect_layout(source, handler.connection.queue)
    except UserError as error:
        raise UserError(f"The board cannot be used as a queue: {error}") from None


def _explain_error(error: NotionError) -> str:
    hints = {
        401: " It does not accept the write token.",
        403: " The integration that writes may lack a capability.",
        404: " The page is gone, or is not shared with the integration that writes (••• > Connections).",
    }
    return f"{error}{hints.get(error.status, '')}"


def _paragraph_block(text: str) -> Json:
    return {"object": "block", "type": "paragraph", "paragraph": {"rich_text": to_rich_text(text)}}


def _is_unedited_paragraph(blocks: list[Json], text: str) -> bool:
    """Return whether the blocks are still exactly the paragraph that was created from `text`."""
    actual = [(block["type"], block["has_children"], block_text(block).strip()) for block in blocks]
    return actual == ([("paragraph", False, text.strip())] if text else [])


def _single_or_none(found: Iterable[Json]) -> Json | None:
    """Return the only match. If there are several, we cannot tell which one this action wrote."""
    matches = list(found)
    return matches[0] if len(matches) == 1 else None


HANDLERS: dict[str, type[ActionHandler[Any]]] = {
    "notion_comment": PageCommentHandler,
    "notion_set": SetPropertiesHandler,
    "notion_reset": SetPropertiesHandler,
    "notion_append": AppendHandler,
    "notion_unappend": UndoAppendHandler,
    "notion_create": CreatePageHandler,
    "notion_uncreate": TrashHandler,
    "notion_trash": TrashHandler,
    "notion_restore": RestoreHandler,
    "notion_mirror": TaskStatusHandler,
    "notion_result": AppendHandler,
    "notion_columns": AddColumnsHandler,
}
