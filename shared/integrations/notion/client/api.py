"""A client for one version of the Notion API, and functions that read boards, pages and page text with it."""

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

_CODES_WITH_USEFUL_MESSAGE = ("validation_error", "restricted_resource", "conflict_error", "invalid_request")
# Child pages and databases are separate objects. Notion refuses to list the children of unsupported blocks, such as
# buttons and forms.
_SKIP_CHILDREN_OF = ("child_page", "child_database", "unsupported")


class NotionError(UserError):
    """A failed request to Notion.

    `status` is 0 if there was no usable response. `sent` is False if the request cannot have reached Notion.
    """

    def __init__(self, cause: str, status: int = 0, *, sent: bool = True, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.status = status
        self.sent = sent
        self.retry_after = retry_after


class NotionClient:
    """A client for one check or one action. All of its requests share one deadline."""

    def __init__(self, url: str, token: str, seconds: float, throttle: Callable[[], None] = lambda: None) -> None:
        self._http = DeadlineClient("Notion", seconds, throttle)
        self._client = AsyncClient(
            client=self._http,
            auth=token,
            base_url=url.rstrip("/").removesuffix("/v1"),
            notion_version=API_VERSION,
            retry=False,
            logger=logging.getLogger("notion_client"),  # otherwise the library adds a handler for each client
            log_level=logging.ERROR,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        self._http.close()
        if isinstance(error, LookupError | TypeError | ValueError | AttributeError):
            log.warning("could not parse Notion's response", exc_info=error)
            raise NotionError("Notion's response was not in the expected format.") from error

    @property
    def server_time(self) -> datetime | None:
        """The time of the first response, by Notion's clock."""
        return self._http.server_time

    def request(self, method: str, path: str, body: Json | None = None, query: Json | None = None) -> Json:
        """Send a request. The library's endpoint methods are avoided because they silently drop unknown parameters."""
        try:
            response: Json = self._http.run(self._client.request(path, method, query, body))
        except HTTPResponseError as error:
            detail = shorten(to_storable_text(f": {error}"), 300) if error.code in _CODES_WITH_USEFUL_MESSAGE else "."
            wait = parse_retry_after(error.headers.get("Retry-After"))
            seconds = 60 if wait is None else wait
            raise NotionError(f"Notion answered {error.status}{detail}", error.status, retry_after=seconds) from None
        except NoResponseError as error:
            raise NotionError(str(error), sent=error.sent) from None
        return response

    def get(self, path: str) -> Json:
        return self.request("GET", path)

    def get_or_none(self, path: str) -> Json | None:
        """Return None if the object does not exist or is not shared with the token. Notion gives 404 for both."""
        try:
            return self.get(path)
        except NotionError as error:
            if error.status == 404:
                return None
            raise

    def paginate(self, path: str, body: Json | None = None, **query: str) -> Iterator[Json]:
        """Yield every result of a listing. Raise NotionError if Notion truncates it."""
        paging: Json = {"page_size": 100}
        while True:
            if body is None:
                response = self.request("GET", path, query=query | paging)
            else:
                response = self.request("POST", path, body | paging)
            incomplete = (response.get("request_status") or {}).get("type") == "incomplete"
            if incomplete or (response["has_more"] and response["next_cursor"] in (None, paging.get("start_cursor"))):
                raise NotionError("Notion returned an incomplete list. It returns at most 10,000 rows.")
            yield from response["results"]
            if not response["has_more"]:
                return
            paging["start_cursor"] = response["next_cursor"]


def read_board(api: NotionClient, database: Json) -> Board:
    sources = [DataSource.from_api(api.get(f"data_sources/{source['id']}")) for source in database["data_sources"]]
    return Board(name=to_plain_text(database["title"]) or "Untitled", sources={source.id: source for source in sources})


def read_data_source(api: NotionClient, page: Json) -> DataSource:
    """Return the schema of a page's data source.

    If the page is not in a board, or is shared without its board, the schema is taken from the page itself and has no
    options.
    """
    id_ = page["parent"].get("data_source_id", "")
    schema = api.get_or_none(f"data_sources/{id_}") if id_ else None
    columns = {name: {"id": column["id"], "type": column["type"]} for name, column in page["properties"].items()}
    return DataSource.from_api(schema or {"id": id_, "title": [], "properties": columns})


def query_pages(api: NotionClient, source: str, query_filter: Json | None = None) -> Iterator[NotionPage]:
    """Yield a data source's pages, oldest first, so that an edit during pagination cannot make us skip one."""
    body = {"sorts": [{"timestamp": "created_time", "direction": "ascending"}], "result_type": "page"}
    return map(
        NotionPage.from_api,
        api.paginate(f"data_sources/{source}/query", body | ({"filter": query_filter} if query_filter else {})),
    )


def read_complete_cell(api: NotionClient, page: str, column: str) -> Cell:
    """Read all of a people, relation or text cell, which the page's own JSON may truncate."""
    items = list(api.paginate(f"pages/{page}/properties/{column}"))
    if not items:
        return Cell()
    kind = items[0]["type"]
    return read_cell({"type": kind, kind: [item[kind] for item in items]})


def since_filter(timestamp: str, moment: datetime) -> Json:
    """Return a query filter for timestamps since `moment`, rounded down to the minute as Notion's are."""
    return {"timestamp": timestamp, timestamp: {"on_or_after": moment.replace(second=0, microsecond=0).isoformat()}}


def iter_blocks(api: NotionClient, parent: str) -> Iterator[Json]:
    """Yield a page's blocks in reading order, including nested ones."""
    for block in api.paginate(f"blocks/{parent}/children"):
        yield block
        if block["has_children"] and block["type"] not in _SKIP_CHILDREN_OF:
            try:
                yield from iter_blocks(api, block["id"])
            except NotionError as error:
                if (error.status, block["type"]) != (404, "synced_block"):  # the original may not be shared
                    raise


def block_text(block: Json) -> str:
    content = block.get(block["type"]) or {}
    if "cells" in content:
        return " | ".join(map(to_plain_text, content["cells"]))
    if "rich_text" in content:
        checkbox = {True: "☑ ", False: "☐ ", None: ""}[content.get("checked")]
        return checkbox + to_plain_text(content["rich_text"])
    label = content.get("title") or content.get("expression") or content.get("url")
    return to_storable_text(label) if isinstance(label, str) else to_plain_text(label or content.get("caption") or [])
