"""Read a queue's board and rows. A queue always decides on fresh data, never on the watch's stored copy."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from shared.config import Config
from shared.database import Database
from shared.errors import UserError
from shared.integrations.notion.client.api import (
    NotionClient,
    block_text,
    iter_blocks,
    query_pages,
    read_board,
    read_data_source,
)
from shared.integrations.notion.client.models import Board, DataSource, NotionPage
from shared.integrations.notion.client.queue_layout import QueueLayout, detect_layout
from shared.integrations.notion.config import NotionConnection, NotionQueueSettings
from shared.integrations.notion.reader import NotionReader
from shared.interfaces.reader import POLL_TIMEOUT
from shared.settings import read_secret
from worker.checks.fetch import wait_for_rate_limit

_BODY_READ_TIMEOUT = 25  # seconds; each nested block costs a request


@dataclass(frozen=True)
class QueuePage:
    """A row, with the schema and queue layout of its data source."""

    page: NotionPage
    source: DataSource
    layout: QueueLayout

    @property
    def status(self) -> str | None:
        return self.layout.status_of(self.page)


@dataclass(frozen=True)
class QueueReader:
    api: NotionClient
    settings: NotionQueueSettings

    def fetch_board(self, id_: str) -> Board:
        return read_board(self.api, self.api.get(f"databases/{id_}"))

    def list_unfinished(self, source: str, layout: QueueLayout) -> Iterator[NotionPage]:
        status = layout.status
        names = (status.options[option] for option in (layout.todo, layout.in_progress))
        return query_pages(
            self.api, source, {"or": [{"property": status.name, status.type: {"equals": name}} for name in names]}
        )

    def fetch_page(self, board: str, id_: str) -> QueuePage | None:
        """Return the row, or None if it is in the trash or in another board. Raise if it is no longer shared."""
        found = self.api.get(f"pages/{id_}")
        page = NotionPage.from_api(found)
        if page.gone or page.board != board:
            return None
        source = read_data_source(self.api, found)
        return QueuePage(page, source, detect_layout(source, self.settings))

    def fetch_body(self, id_: str) -> str:
        lines = []
        deadline = time.monotonic() + _BODY_READ_TIMEOUT
        for block in iter_blocks(self.api, id_):
            lines.append(block_text(block))
            if time.monotonic() > deadline:
                lines.append("(The card may go on; no more of it could be read in time.)")
                break
        return "\n".join(filter(None, lines))


def queue_settings(config: Config, name: str) -> NotionQueueSettings:
    connection = config.connections.get(name)
    return connection.queue if isinstance(connection, NotionConnection) else NotionQueueSettings()


@contextmanager
def open_queue_reader(db: Database, config: Config, name: str) -> Iterator[QueueReader]:
    connection = config.connections.get(name)
    if not isinstance(connection, NotionConnection) or connection.read_token_env is None:
        raise UserError(f"The connection “{name}” can no longer read Notion.")
    throttle = partial(wait_for_rate_limit, db, name, NotionReader.request_interval)
    with NotionClient(connection.api_url, read_secret(connection.read_token_env), POLL_TIMEOUT, throttle) as api:
        yield QueueReader(api, connection.queue)
