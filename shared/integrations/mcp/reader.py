"""Call an MCP connection's read tools for the worker, through one session that stays open while it is in use."""

import threading
import time

from pydantic import JsonValue

from shared.errors import UserError
from shared.integrations.mcp.client.errors import (
    CredentialError,
    RateLimitError,
    ServerError,
    ServerTimeoutError,
    SetupError,
)
from shared.integrations.mcp.client.session import Session
from shared.integrations.mcp.config import McpConnection
from shared.integrations.mcp.results import answer_of
from shared.integrations.mcp.schemas import arguments_to_send, simplify
from shared.interfaces.tool_reader import ToolReader
from shared.jobs.backoff import backoff_seconds
from shared.reading.errors import SourceAuthError, SourceError, SourceRateLimitError
from shared.text import reveal_invisible
from shared.tools.answers import excerpt_of
from shared.tools.definitions import Arguments, Schema

READ_TIMEOUT = 30  # seconds
IDLE_SECONDS = 20 * 60
MAX_RESTART_DELAY = 60


class McpReader(ToolReader):
    def __init__(self, name: str, connection: McpConnection) -> None:
        super().__init__(name, connection)
        self._lock = threading.Lock()
        self._session: Session | None = None
        self._idle_timer: threading.Timer | None = None
        self._failed_starts = 0
        self._start_error: ServerError | None = None  # repeated until `_restart_at`
        self._restart_at = 0.0

    def read(self, tool: str, arguments: Arguments) -> JsonValue:
        try:
            session, live = self._open()
            result = session.call(tool, arguments_to_send(self.connection, tool, arguments, live), READ_TIMEOUT)
        except UserError as error:
            raise _as_source_error(error) from error
        answer = answer_of(result, self.connection.tools[tool], session.transport.tokens)
        if result.is_error:
            said = reveal_invisible(excerpt_of(answer, session.transport.secrets))
            raise SourceError(f"the tool reported an error: “{said}”.")
        return answer

    def check_call(self, tool: str, arguments: Arguments) -> dict[str, Schema]:
        try:
            _, live = self._open()
        except ServerError:
            return {}
        if tool not in live:  # a server may hide it from a credential that can only read
            return {}
        try:
            arguments_to_send(self.connection, tool, arguments, live, filled=False)
        except UserError as error:
            raise _as_source_error(error) from error
        params = simplify(live[tool]).get("properties", {})
        return {name: params[name] for name in arguments if name in params}

    def close(self) -> None:
        with self._lock:
            session, self._session = self._session, None
            if self._idle_timer:
                self._idle_timer.cancel()
        if session:
            session.close()

    def _open(self) -> tuple[Session, dict[str, Schema]]:
        """Return a session that has just answered, and the current schema of each tool."""
        session = self._current_session()
        had_answered = session.has_answered
        try:
            tools = session.list_tools()
        except ServerError as error:
            session.close(wait_for_exit=False)
            if had_answered and not isinstance(error, RateLimitError | ServerTimeoutError):
                return self._open()  # the server may have restarted, or there may be a new login
            self._delay_restart(session, error)
            raise
        self._failed_starts = 0
        return session, {name: tool.input_schema for name, tool in tools.items()}

    def _current_session(self) -> Session:
        with self._lock:
            if self._session is None or self._session.has_ended:
                if self._start_error and time.monotonic() < self._restart_at:
                    raise self._start_error.with_traceback(None)
                self._session = Session(self.connection, "read")
            if self._idle_timer:
                self._idle_timer.cancel()
            self._idle_timer = threading.Timer(IDLE_SECONDS, self.close)
            self._idle_timer.daemon = True
            self._idle_timer.start()
            return self._session

    def _delay_restart(self, session: Session, error: ServerError) -> None:
        with self._lock:
            if self._session is session and not isinstance(error, CredentialError):  # a new login should work at once
                self._session = None
                self._start_error = error
                self._restart_at = time.monotonic() + backoff_seconds(self._failed_starts, MAX_RESTART_DELAY)
                self._failed_starts += 1


def _as_source_error(error: UserError) -> SourceError:
    cause = reveal_invisible(str(error)[0].lower() + str(error)[1:])
    if isinstance(error, CredentialError):
        return SourceAuthError(cause)
    if isinstance(error, RateLimitError):
        return SourceRateLimitError(cause, wait=error.wait)
    return SourceError(cause, permanent=isinstance(error, SetupError) or not isinstance(error, ServerError))
