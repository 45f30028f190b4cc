"""Call a read tool, over HTTP or through its integration's `ToolReader`, and return its answer as a document."""

import asyncio
import json
import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pkgutil import resolve_name
from typing import Any
from urllib.parse import urlsplit

from pydantic import JsonValue

from shared.errors import UserError
from shared.interfaces.tool_reader import ToolReader
from shared.reading.errors import SourceAuthError, SourceError, SourceRateLimitError
from shared.registry import INTEGRATIONS
from shared.tools.answers import remove_secrets
from shared.tools.connection import ToolConnection
from shared.tools.definitions import Arguments, Schema, Tool
from shared.watches import AllowedAction
from worker.checks.paging import MAX_READS_PER_SERVER, PagedSource, Pager, admit, parse
from worker.checks.paging.formats import JSON_HEADERS
from worker.checks.paging.page import ListSettings, Page
from worker.checks.tool_answers import (
    TEXT_HEADERS,
    error_for_failure,
    filter_answer,
    finish_answer,
    normalize_answer,
    read_answer,
)
from worker.web.client import MAX_BODY_BYTES, Document, FetchRequest, Send, SourceUnreachableError
from worker.web.links import resolve_next_url

_ABSOLUTE_URL = re.compile(r"https?://", re.IGNORECASE)


class ToolReads:
    """`read` and `check_call` run on the web client's event loop."""

    def __init__(self, pager: Pager) -> None:
        self._pager = pager
        self._readers: dict[str, _ThreadedReader] = {}

    async def read(self, name: str, connection: ToolConnection, source: str, send: Send) -> Document:
        try:
            tool, arguments = connection.resolve_read(name, source)
            answers = _Answers(connection, connection.tools[tool])
            if not INTEGRATIONS[connection.kind].tool_reader:
                return await self._pager.read(_HttpToolPages(connection, tool, arguments, answers), send)
            queued_at = time.monotonic()
            async with self._pager.turn(f"connection {name}"):
                document = await self._reader_for(name, connection).read(tool, arguments, queued_at)
                await answers.inspect(document)
                return await admit(await answers.finish(document))
        except UserError as error:
            raise SourceError(str(error), permanent=True) from None
        except SourceError as error:
            _hide_secrets(error, connection)
            raise

    async def check_call(self, connection: ToolConnection, then: AllowedAction) -> dict[str, Schema]:
        """Return the server's schemas for the arguments of a `then call`. Raise SourceError if they do not fit."""
        assert then.tool
        arguments = connection.with_fixed(then.tool, then.arguments)
        try:
            return await self._reader_for(then.connection, connection).check_call(then.tool, arguments)
        except SourceError as error:
            _hide_secrets(error, connection)
            raise

    def close(self) -> None:
        for reader in list(self._readers.values()):
            reader.close()

    def _reader_for(self, name: str, connection: ToolConnection) -> "_ThreadedReader":
        if name not in self._readers:
            self._readers[name] = _ThreadedReader(name, connection)
        return self._readers[name]


def _hide_secrets(error: SourceError, connection: ToolConnection) -> None:
    error.args = (remove_secrets(str(error), connection.secret_values("read")),)


class _Answers:
    """Judges the answers of one tool."""

    def __init__(self, connection: ToolConnection, tool: Tool) -> None:
        self._tool = tool
        self.secrets: Callable[[], list[str]] = partial(connection.secret_values, "read")
        self.settings = ListSettings(tool.items, tool.id, getattr(tool, "next_page", None), tool.ok)

    async def inspect(self, document: Document) -> Page:
        page = await parse(partial(read_answer, document, self.settings), [document])
        if page.failure is not None:
            raise error_for_failure(page.failure, self.settings, self.secrets(), document)
        return page

    async def finish(self, document: Document) -> Document:
        document = await parse(partial(normalize_answer, document), [document])
        if self._tool.where and document.is_success:
            document = await parse(partial(filter_answer, document, self._tool.items, self._tool.where), [document])
        return await asyncio.to_thread(finish_answer, document, self._tool, self.secrets())


class _HttpToolPages(PagedSource):
    def __init__(self, connection: Any, tool: str, arguments: Arguments, answers: _Answers) -> None:
        """`connection` is an HTTP connection, whose class only the registry may import."""
        self._build = partial(connection.build_request, tool)
        self._arguments = arguments
        self._answers = answers
        super().__init__(self._request_for(None), answers.settings)

    async def inspect(self, document: Document) -> Page:
        # Jira answers an expired token with 200, and the empty list that an anonymous visitor would see.
        if "AUTHENTICATED_FAILED" in document.headers.get("x-seraph-loginreason", ""):
            raise SourceAuthError("the service did not accept its token, which may have expired.")
        return await self._answers.inspect(document)

    async def finish(self, document: Document) -> Document:
        return await self._answers.finish(document)

    def next_request(self, request: FetchRequest, document: Document, page: Page, count: int) -> FetchRequest | None:
        cursor = page.cursor
        if cursor is None:
            return self._request_at(page.link, document) if page.link else None
        if isinstance(cursor, str) and _ABSOLUTE_URL.match(cursor):
            return self._request_at(cursor, document)
        if self._request_for(1) != self.first_request:
            return self._request_for(count if cursor is True else cursor)
        if isinstance(cursor, str) and re.search("[/?]", cursor):
            return self._request_at(cursor, document)
        raise SourceError("it has a next page, but the tool's request does not use ${page}.", permanent=True)

    def _request_for(self, page: JsonValue) -> FetchRequest:
        request = self._build({"page": page} | self._arguments)
        body = None if request.body is None else request.body.encode()
        headers = tuple(request.headers.items())
        return FetchRequest(request.url, credentials=headers, method=request.method, body=body, for_tool=True)

    def _request_at(self, link: str, document: Document) -> FetchRequest:
        """Follow a link. Servers leave the key out of their links, so one that the query had is put back."""
        url = urlsplit(resolve_next_url(link, document.url, self.first_request.url))
        pairs = list(filter(None, url.query.split("&")))
        names = {pair.partition("=")[0] for pair in pairs}
        secrets = self._answers.secrets()
        for pair in urlsplit(self.first_request.url).query.split("&"):
            if pair.partition("=")[0] not in names and remove_secrets(pair, secrets) != pair:
                pairs.append(pair)
        return replace(self.first_request, url=url._replace(query="&".join(pairs)).geturl())


class _ThreadedReader:
    """Calls one connection's `ToolReader` on threads of its own, so that a server that hangs holds up no other."""

    def __init__(self, name: str, connection: ToolConnection) -> None:
        import_path = INTEGRATIONS[connection.kind].tool_reader
        assert import_path
        self._name = name
        self._create: Callable[[], ToolReader] = lambda: resolve_name(import_path)(name, connection)
        self._reader: ToolReader | None = None
        self._lock = threading.Lock()
        self._pool = ThreadPoolExecutor(MAX_READS_PER_SERVER, name)
        self._last_rejection: tuple[float, SourceError] | None = None

    async def read(self, tool: str, arguments: Arguments, queued_at: float) -> Document:
        # Reads that were queued before a rejection would be rejected too, so they are not sent.
        if self._last_rejection and self._last_rejection[0] > queued_at:
            raise self._last_rejection[1]
        try:
            return await asyncio.wrap_future(self._pool.submit(self._read, tool, arguments))
        except (SourceAuthError, SourceRateLimitError) as error:
            self._last_rejection = time.monotonic(), error
            raise
        except SourceError as error:
            if error.permanent:
                raise
            raise SourceUnreachableError(str(error), wait=error.wait) from None

    async def check_call(self, tool: str, arguments: Arguments) -> dict[str, Schema]:
        return await asyncio.wrap_future(self._pool.submit(lambda: self._load_reader().check_call(tool, arguments)))

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        with self._lock:
            if self._reader:
                self._reader.close()

    def _load_reader(self) -> ToolReader:
        with self._lock:  # importing it takes a while, so this is not done on the event loop
            self._reader = self._reader or self._create()
            return self._reader

    def _read(self, tool: str, arguments: Arguments) -> Document:
        answer = self._load_reader().read(tool, arguments)
        if isinstance(answer, str):
            headers, body = TEXT_HEADERS, answer.encode(errors="replace")
        else:
            headers, body = JSON_HEADERS, json.dumps(answer, ensure_ascii=False).encode(errors="backslashreplace")
        if len(body) > MAX_BODY_BYTES:
            raise SourceError(f"it is larger than the limit of {MAX_BODY_BYTES // 1_000_000} MB.", permanent=True)
        return Document(f"tool://{self._name}/", headers=headers, body=body, from_tool=True)
