"""Reading boards, their pages, and a page's text.

Requests to Notion, in one version of its API.
"""

import logging
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Self

from notion_client import AsyncClient
from notion_client.errors import HTTPResponseError

from shared.errors import UserError
from shared.http import DeadlineClient, NoResponseError, parse_retry_after
from shared.integrations.notion.client.models import Board, DataSource, NotionPage
from shared.integrations.notion.properties import Cell, Json, read_cell, to_plain_text, to_storable_text
from shared.logs import log
from shared.text import shorten

API_VERSION = "2025-09-03"
MAX_RETRY_AFTER = 86_400  # seconds

_CODES_WITH_USEFUL_MESSAGE = ("validation_error", "restricted_resource", "conflict_error", "invalid_request")


class NotionError(UserError):
    """`status` is 0 where no answer came that could be used. `sent` is false if Notion cannot have had the request."""

    def __init__(self, cause: str, status: int = 0, *, sent: bool = True, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.status = status
        self.sent = sent
        self.retry_after = retry_after


class NotionClient:
    """The requests of one check or one action."""

    def __init__(self, url: str, token: str, seconds: float, turn: Callable[[], None] = lambda: None) -> None:
        self._http = DeadlineClient("Notion", seconds, turn)
        self._client = AsyncClient(
            client=self._http,
            auth=token,
            base_url=url.rstrip("/").removesuffix("/v1"),
            notion_version=API_VERSION,
            retry=False,
            logger=logging.getLogger("notion_client"),  # or it adds a handler for each client
            log_level=logging.ERROR,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._http.close()
        if isinstance(error, LookupError | TypeError | ValueError | AttributeError):
            log.warning("Notion's answer was not understood", exc_info=error)
            raise NotionError("Notion's answer was not in the form that it documents.") from error

    @property
    def server_time(self) -> datetime | None:
        """When the first answer was given, by Notion's clock."""
        return self._http.server_time

    def request(self, method: str, path: str, body: Json | None = None, query: Json | None = None) -> Json:
        """Not through the library's methods for each endpoint, which silently drop a parameter they do not know."""
        try:
            answer: Json = self._http.run(self._client.request(path, method, query, body))
        except HTTPResponseError as error:
            said = shorten(to_storable_text(f": {error}"), 300) if error.code in _CODES_WITH_USEFUL_MESSAGE else "."
            wait = parse_retry_after(error.headers.get("Retry-After"), MAX_RETRY_AFTER)
            seconds = 60 if wait is None else wait
            raise NotionError(f"Notion answered {error.status}{said}", error.status, retry_after=seconds) from None
        except NoResponseError as error:
            raise NotionError(str(error), sent=error.sent) from None
        return answer

    def get(self, path: str) -> Json:
        return self.request("GET", path)

    def get_or_none(self, path: str) -> Json | None:
        """None for what does not exist or is not shared with the token, which Notion does not tell apart."""
        try:
            return self.get(path)
        except NotionError as error:
            if error.status == 404:
                return None
            raise

    def paginate(self, path: str, body: Json | None = None, **query: str) -> Iterator[Json]:
        """Every result, or an error."""
        paging: Json = {"page_size": 100}
        while True:
            if body is None:
                answer = self.request("GET", path, query=query | paging)
            else:
                answer = self.request("POST", path, body | paging)
            cut = (answer.get("request_status") or {}).get("type") == "incomplete"
            if cut or (answer["has_more"] and answer["next_cursor"] in (None, paging.get("start_cursor"))):
                raise NotionError("Notion cut the listing short, as it does at 10,000 cards.")
            yield from answer["results"]
            if not answer["has_more"]:
                return
            paging["start_cursor"] = answer["next_cursor"]


# The first two are pages of their own. The last is a button or a form, say, whose children Notion refuses to list.
_SKIP_CHILDREN_OF = ("child_page", "child_database", "unsupported")


def read_board(api: NotionClient, database: Json) -> Board:
    sources = [DataSource.from_api(api.get(f"data_sources/{one['id']}")) for one in database["data_sources"]]
    return Board(name=to_plain_text(database["title"]) or "Untitled", sources={source.id: source for source in sources})


def read_data_source(api: NotionClient, page: Json) -> DataSource:
    """A page that is in no board, or is shared without it, shows its columns but not their options."""
    id_ = page["parent"].get("data_source_id", "")
    described = api.get_or_none(f"data_sources/{id_}") if id_ else None
    columns = {name: {"id": one["id"], "type": one["type"]} for name, one in page["properties"].items()}
    return DataSource.from_api(described or {"id": id_, "title": [], "properties": columns})


def query_pages(api: NotionClient, source: str, matching: Json | None = None) -> Iterator[NotionPage]:
    """Oldest first, so that an edit between two requests moves no page past the cursor."""
    body = {"sorts": [{"timestamp": "created_time", "direction": "ascending"}], "result_type": "page"}
    return map(
        NotionPage.from_api,
        api.paginate(f"data_sources/{source}/query", body | ({"filter": matching} if matching else {})),
    )


def read_complete_cell(api: NotionClient, page: str, column: str) -> Cell:
    """A list of people, related pages or pieces of text, however long it is."""
    items = list(api.paginate(f"pages/{page}/properties/{column}"))
    if not items:
        return Cell()
    kind = items[0]["type"]
    return read_cell({"type": kind, kind: [item[kind] for item in items]})


def since_filter(stamp: str, moment: datetime) -> Json:
    """A filter that allows for Notion's rounding down to the minute."""
    return {"timestamp": stamp, stamp: {"on_or_after": moment.replace(second=0, microsecond=0).isoformat()}}


def iter_blocks(api: NotionClient, parent: str) -> Iterator[Json]:
    """In reading order, with all that is nested."""
    for block in api.paginate(f"blocks/{parent}/children"):
        yield block
        if block["has_children"] and block["type"] not in _SKIP_CHILDREN_OF:
            try:
                yield from iter_blocks(api, block["id"])
            except NotionError as error:
                if (error.status, block["type"]) != (404, "synced_block"):  # its original may not be shared
                    raise


def block_text(block: Json) -> str:
    content = block.get(block["type"]) or {}
    if "cells" in content:
        return " | ".join(map(to_plain_text, content["cells"]))
    if "rich_text" in content:
        box = {True: "☑ ", False: "☐ ", None: ""}[content.get("checked")]
        return box + to_plain_text(content["rich_text"])
    named = content.get("title") or content.get("expression") or content.get("url")
    return to_storable_text(named) if isinstance(named, str) else to_plain_text(named or content.get("caption") or [])
