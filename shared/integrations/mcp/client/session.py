"""One session with a server. It runs on a thread of its own, so that no wait for it can outlast its time limit."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import FIRST_COMPLETED, Future, InvalidStateError, wait
from contextlib import asynccontextmanager, suppress
from typing import Any, Self, TypeVar

import anyio
import httpx2
from anyio.abc import ObjectSendStream
from mcp import Client, MCPError, types
from mcp.client.oauth import OAuthError
from mcp.client.session import ClientSession
from mcp.shared.exceptions import ConnectionClosedError
from pydantic import ValidationError

from shared.errors import UserError
from shared.integrations.mcp.client.errors import ServerError, ServerTimeoutError, SetupError
from shared.integrations.mcp.client.local import EXIT_SECONDS, LocalTransport
from shared.integrations.mcp.client.logins import explain_oauth_error
from shared.integrations.mcp.client.remote import RemoteTransport
from shared.integrations.mcp.client.transport import MAX_MESSAGE_BYTES, TOO_LARGE, Streams
from shared.integrations.mcp.config import McpConnection
from shared.interfaces.connection import Access
from shared.logs import log
from shared.tools.answers import excerpt_of
from shared.tools.definitions import Arguments

START_TIMEOUT = 30  # seconds, for a server to start and list its tools
MAX_TOOL_PAGES = 100
MAX_UNWANTED_MESSAGES = 10_000  # notifications and stray lines, between two of our requests
MAX_SERVER_REQUESTS = 100  # likewise; the SDK answers a ping, and refuses sampling, elicitation and roots
_CLOSE_TIMEOUT = 2 * EXIT_SECONDS + 2

T = TypeVar("T")


class Session:
    """Creating one starts the server. Threads may share it. Its methods raise ServerError."""

    def __init__(self, connection: McpConnection, access: Access) -> None:
        self.transport = (LocalTransport if connection.command else RemoteTransport)(connection, access, self._end)
        self.has_answered = False
        self._ready = Future[ClientSession]()
        self._ended = Future[ServerError]()
        self._unwanted = self._server_requests = 0
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._run, name=f"mcp {connection.name}", daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def has_ended(self) -> bool:
        return self._ended.done()

    def list_tools(self, timeout: float | None = None) -> dict[str, types.Tool]:
        tools = self._ask(_list_tools, timeout or START_TIMEOUT)
        self.has_answered = True
        return tools

    def call(self, tool: str, arguments: Arguments, timeout: float) -> types.CallToolResult:
        """Send the call once. `Client.call_tool` would send it again whenever the server asks for that."""
        result = self._ask(lambda session: session.call_tool(tool, arguments, allow_input_required=True), timeout)
        if not isinstance(result, types.CallToolResult):
            raise ServerError("The server asked for more input, which Watchgate does not give.")
        return result

    def close(self, wait_for_exit: bool = True) -> None:
        self._end(ServerError("The session with the server was closed."))
        if wait_for_exit:
            self._thread.join(_CLOSE_TIMEOUT)

    def _ask(self, request: Callable[[ClientSession], Awaitable[T]], timeout: float) -> T:
        """Wait for the server to start, and then for its answer. One that is too slow ends the session."""
        deadline = time.monotonic() + timeout

        def result_of(future: Future[Any]) -> Any:
            if not wait([future, self._ended], deadline - time.monotonic(), FIRST_COMPLETED).done:
                self._end(ServerTimeoutError(timeout))
            if not future.done():
                raise self._ended.result()
            return future.result()

        async def ask() -> None:
            self._unwanted = self._server_requests = 0
            try:
                answer.set_result(await request(session))
            except Exception as error:  # noqa: BLE001 - it is raised in the thread that waits
                answer.set_exception(self._ended.result() if self.has_ended else self._explain(error))

        session = result_of(self._ready)
        answer = Future[T]()
        if not self.has_ended:
            with suppress(RuntimeError):  # the loop has just closed
                self._loop.call_soon_threadsafe(lambda: self._loop.create_task(ask()))
        result: T = result_of(answer)
        return result

    def _end(self, cause: ServerError) -> None:
        with suppress(InvalidStateError):  # the first cause stands
            self._ended.set_result(cause)

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            try:
                runner.run(self._serve())
            except Exception as error:  # noqa: BLE001 - it is raised in the threads that wait
                self._end(self._explain(error))

    async def _serve(self) -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._hold_open)
            await asyncio.shield(asyncio.wrap_future(self._ended))
            tasks.cancel_scope.cancel()

    async def _hold_open(self) -> None:
        client_info = types.Implementation(name="watchgate", version="1")
        async with Client(self._connect(), client_info=client_info, cache=None, validate_tool_results=False) as client:
            self._ready.set_result(client.session)
            await anyio.sleep_forever()

    @asynccontextmanager
    async def _connect(self) -> AsyncIterator[Streams]:
        deliver, wanted = anyio.create_memory_object_stream[Any]()
        with deliver, wanted:
            async with self.transport.connect() as (incoming, outgoing), anyio.create_task_group() as tasks:
                tasks.start_soon(self._drop_unwanted, incoming, deliver)
                yield wanted, outgoing
                tasks.cancel_scope.cancel()

    async def _drop_unwanted(self, incoming: AsyncIterator[Any], deliver: ObjectSendStream[Any]) -> None:
        """Keep a flood from the SDK, which would start a task for each message."""
        async for received in incoming:
            message = getattr(received, "message", None)
            self._unwanted += 1
            self._server_requests += isinstance(message, types.JSONRPCRequest)
            if self._unwanted > MAX_UNWANTED_MESSAGES or self._server_requests > MAX_SERVER_REQUESTS:
                self._end(ServerError("The server sent a flood of messages."))
                return
            if message and not isinstance(message, types.JSONRPCNotification):
                await deliver.send(received)

    def _explain(self, error: BaseException) -> ServerError:
        transport = self.transport
        match error:
            case BaseExceptionGroup():
                return self._explain(error.exceptions[0])
            case ServerError():
                return error
            case UserError():  # a variable is not set
                return SetupError(str(error))
            case OAuthError():
                return explain_oauth_error(error, transport.connection, transport.access)
            case ConnectionClosedError() | httpx2.RequestError() | OSError():
                return ServerError("The connection to the server was lost.")
            case ValidationError() | RecursionError() | MCPError(code=types.PARSE_ERROR):
                return ServerError("The server's answer is not valid MCP.")
            case MCPError():
                said = excerpt_of(error.message, transport.secrets)
                return transport.explain_refusal() or ServerError(f"The server's answer was an error: “{said}”.")
        log.warning("an MCP session failed", connection=transport.connection.name, error=type(error).__name__)
        return ServerError("The session with the server failed.")


async def _list_tools(session: ClientSession) -> dict[str, types.Tool]:
    tools: dict[str, types.Tool] = {}
    size = 0
    cursor = None
    for _ in range(MAX_TOOL_PAGES):
        page = await session.list_tools(params=types.PaginatedRequestParams(cursor=cursor) if cursor else None)
        tools |= {tool.name: tool for tool in page.tools}
        if not (cursor := page.next_cursor):
            return tools
        size += len(repr(page))
        if size > MAX_MESSAGE_BYTES:
            raise ServerError(TOO_LARGE)
    raise ServerError(f"The server's list of tools has more than {MAX_TOOL_PAGES} pages.")
