"""The base class for reading the tools of a connection that does not speak plain HTTP."""

from abc import ABC, abstractmethod
from typing import Any

from pydantic import JsonValue


class ToolReader(ABC):
    """A worker has one for each such connection, and its threads share it. Creating one does no I/O."""

    def __init__(self, name: str, connection: Any) -> None:
        self.name = name
        self.connection = connection

    @abstractmethod
    def read(self, tool: str, arguments: dict[str, JsonValue]) -> JsonValue:
        """Call a read tool within a bounded time. Return a list or object if its answer is JSON, and otherwise text.

        Raise SourceAuthError for a rejected credential, and SourceError for any other failure.
        """

    @abstractmethod
    def check_call(self, tool: str, arguments: dict[str, JsonValue]) -> dict[str, dict[str, Any]]:
        """Check a write's arguments, which may have placeholders, against the server's schema. Call nothing.

        Return the schema of each, or nothing if the server does not tell. Raise SourceError for a mismatch.
        """

    @abstractmethod
    def close(self) -> None:
        """End the session, and any process that was started for it."""
