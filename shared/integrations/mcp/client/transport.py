"""What the ways of reaching a server have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any

from shared.integrations.mcp.client.errors import ServerError
from shared.integrations.mcp.config import McpConnection
from shared.interfaces.connection import Access

MAX_MESSAGE_BYTES = 10_000_000
TOO_LARGE = f"The server sent more than the limit of {MAX_MESSAGE_BYTES // 1_000_000} MB."

Streams = tuple[Any, Any]  # the SDK's streams of incoming and outgoing messages


class Transport(ABC):
    def __init__(self, connection: McpConnection, access: Access, fail: Callable[[ServerError], None]) -> None:
        """`fail` ends the session, and gives this error to everyone who is waiting for the server."""
        self.connection = connection
        self.access = access
        self.fail = fail
        self.may_have_acted = False  # a call was sent, and was not turned away before it reached its tool
        self.tokens: set[str] = set()  # those that were sent, since a login's tokens are not in the settings

    @property
    def secrets(self) -> list[str]:
        return [*self.connection.secret_values(self.access), *self.tokens]

    @abstractmethod
    def connect(self) -> AbstractAsyncContextManager[Streams]: ...

    def explain_refusal(self) -> ServerError | None:
        """Return why the last request failed, if more is known than the SDK's error says."""
        return None
