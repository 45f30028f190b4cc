"""Reading boards, their pages, and a page's text."""

from collections.abc import Iterator
from datetime import datetime

from shared.notion.cells import Cell, Json, read_cell, to_plain_text, to_storable_text
from worker.clients.notion.api import NotionClient, NotionError
from worker.clients.notion.boards import Board, DataSource, NotionPage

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
