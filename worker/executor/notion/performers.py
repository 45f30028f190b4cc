"""What each Notion action checks, writes, and knows itself by."""

from collections.abc import Iterable
from datetime import UTC, datetime

from shared.actions import notion as actions
from shared.errors import UserError
from shared.notion.cells import Json, to_plain_text, to_rich_text
from shared.notion.edits import to_properties
from shared.notion.ids import strip_dashes
from worker.clients.notion.api import NotionClient
from worker.clients.notion.boards import NotionPage
from worker.clients.notion.reading import block_text, iter_blocks, query_pages, read_data_source, since_filter
from worker.executor.notion.base import _NotionHandler, _PageHandler
from worker.executor.notion.checks import _check_data_source, _check_edits, _check_page


class PageCommentHandler(_PageHandler[actions.NotionComment]):
    def write(self, api: NotionClient) -> Json:
        comment = {"parent": {"page_id": self.action.page}, "rich_text": to_rich_text(self.action.text)}
        return api.request("POST", "comments", comment)

    def find_write(self, api: NotionClient, bot: str) -> Json | None:
        ours = (one for one in api.paginate("comments", block_id=self.action.page) if self._is_own_write(one, bot))
        return _single_or_none(
            one for one in ours if to_plain_text(one["rich_text"]).strip() == self.action.text.strip()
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
        holds = all(sorted(cell(edit.column).names) == sorted(edit.new.names) for edit in self.action.edits)
        return page if holds and self._is_own_write(page, bot, "last_edited") else None

    def reference(self, made: Json) -> str:
        return NotionPage.from_api(made).digest


class AppendHandler(_PageHandler[actions.PageTextAction]):
    def write(self, api: NotionClient) -> Json:
        children = {"children": [_paragraph_block(self.action.text)]}
        made: Json = api.request("PATCH", f"blocks/{self.action.page}/children", children)["results"][0]
        return made

    def find_write(self, api: NotionClient, bot: str) -> Json | None:
        ours = (one for one in api.paginate(f"blocks/{self.action.page}/children") if self._is_own_write(one, bot))
        return _single_or_none(one for one in ours if block_text(one).strip() == self.action.text.strip())

    def reference(self, made: Json) -> str:
        return strip_dashes(made["id"])


class UndoAppendHandler(_PageHandler[actions.DeleteParagraph]):
    def check(self, api: NotionClient) -> None:
        super().check(api)
        block = api.get_or_none(f"blocks/{self.action.block}")
        if block is None or block["in_trash"]:
            raise UserError("The paragraph is gone already.")
        if strip_dashes(block["parent"].get("page_id", "")) != self.action.page or not _is_unedited_paragraph(
            [block], self.action.text
        ):
            raise UserError("The paragraph was edited after it was added, so it is not as the card showed it.")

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
        alike = (page.id for page in recent if page.creator == bot and page.title == self.action.title)
        return _single_or_none(page for id_ in alike if self._is_own_write(page := api.get(f"pages/{id_}"), bot))

    def reference(self, made: Json) -> str | None:
        page = NotionPage.from_api(
            made
        )  # found later, it may hold a person's work, which an undo must not take for its own
        return f"{page.id}:{page.digest}" if page.editor == page.creator else None


class TrashHandler(_PageHandler[actions.PageAction]):
    in_trash = True

    def check(self, api: NotionClient) -> None:
        action = self.action
        _check_page(action, self._fetch_page(api), gone=not self.in_trash)
        if isinstance(action, actions.UndoCreatePage) and not _is_unedited_paragraph(
            list(iter_blocks(api, action.page)), action.text
        ):
            raise UserError("The page's text was edited after it was created, so it stays.")

    def write(self, api: NotionClient) -> Json:
        return api.request("PATCH", f"pages/{self.action.page}", {"in_trash": self.in_trash})

    def find_write(self, api: NotionClient, bot: str) -> Json | None:
        page = self._fetch_page(api)
        return page if page["in_trash"] == self.in_trash and self._is_own_write(page, bot, "last_edited") else None

    def reference(self, made: Json) -> str:
        return self.action.page


class RestoreHandler(TrashHandler):
    in_trash = False


def _paragraph_block(text: str) -> Json:
    return {"object": "block", "type": "paragraph", "paragraph": {"rich_text": to_rich_text(text)}}


def _is_unedited_paragraph(found: list[Json], text: str) -> bool:
    """Whether these blocks are still just the paragraph that was made of `text`."""
    held = [(block["type"], block["has_children"], block_text(block).strip()) for block in found]
    return held == ([("paragraph", False, text.strip())] if text else [])


def _single_or_none(found: Iterable[Json]) -> Json | None:
    """Of two that look alike, neither is known to be this action's."""
    first, *others = list(found) or [{}]
    return None if others else first or None
