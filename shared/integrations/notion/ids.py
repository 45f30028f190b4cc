"""Notion ids, normalised to 32 lower-case hex digits."""

import re
from typing import Annotated
from urllib.parse import unquote

from pydantic import StringConstraints

NotionId = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{32}$")]

_TRAILING_ID = re.compile(r"(?<![0-9a-f])[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}$")


def extract_notion_id(link: str) -> str | None:
    """Return the id of the board or page that a link shows, or None.

    The `v=` parameter only names a view, but `p=` names a page that was open on top of the board, and takes priority.
    """
    path, _, query = link.strip().lower().partition("#")[0].partition("?")
    open_page = re.search(r"(?:^|[&;])p=([^&]+)", query)
    found = _TRAILING_ID.search(unquote(open_page[1] if open_page else path).rstrip("/"))
    return strip_dashes(found[0]) if found else None


def strip_dashes(uuid: str) -> str:
    return uuid.replace("-", "")


def notion_url(id_: str) -> str:
    return f"https://www.notion.so/{id_}"
