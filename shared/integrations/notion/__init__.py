"""The Notion integration: watch a board or a page, comment on it, edit it, or run a board as a task queue.

A board is a Notion database, and each of its rows is a page. `client/` calls the API, `reader/` turns polls into
changes, `suggestions` turns the model's answer into one of the `actions`, and `writer` carries that out.
"""

import re
from urllib.parse import unquote

from shared.integrations.notion.actions import ACTION_TYPES
from shared.integrations.notion.config import NotionConnection
from shared.integrations.notion.ids import extract_notion_id, notion_url
from shared.interfaces.integration import HasItem, Integration
from shared.watches import Spec


class Notion(Integration):
    kind = "notion"
    title = "Notion"
    connection_type = NotionConnection
    action_types = ACTION_TYPES

    reader = "shared.integrations.notion.reader:NotionReader"
    writer = "shared.integrations.notion.writer:HANDLERS"
    webhook = "shared.integrations.notion.webhook:NotionVerifier"
    probe = "shared.integrations.notion.probe:probe"

    hosts = ("notion.so", "www.notion.so", "app.notion.com")
    name_suffix = " in Notion"

    def display_name(self, source: str) -> str | None:
        """Return a short name for a link. Links are mostly ids, but may include the title of the board or page."""
        id_ = extract_notion_id(source)
        if not id_:
            return None
        name = re.search(rf"/([^/?#]+)-{id_}", source, re.IGNORECASE)
        return unquote(name[1]).replace("-", " ") + self.name_suffix if name else f"Notion {id_[:8]}"

    def match_source(self, allowed: Spec, source: str, has_item: HasItem) -> Spec | None:
        """Return the spec for `source` if it is the allowed board or one of that board's pages."""
        board = extract_notion_id(allowed.source)
        page = extract_notion_id(source)
        if board and page and (page == board or has_item(notion_url(board), page)):
            return Spec(source=notion_url(page), using=allowed.using)
        return None

    def canonical_source(self, source: str) -> str:
        return notion_url(extract_notion_id(source) or "")

    def item_id(self, link: str) -> str | None:
        return extract_notion_id(link)

    def source_keyword(self, source: str) -> str:
        return extract_notion_id(source) or source

    def keyword_in(self, word: str) -> str | None:
        return extract_notion_id(word)
