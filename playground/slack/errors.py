"""The errors that the Slack stand-in raises."""

from typing import Any


class ApiRefusal(Exception):
    """A Web API error: Slack's error code, and any further fields of the response."""

    def __init__(self, error: str, detail: str = "", **fields: Any) -> None:
        super().__init__(f"{error}: {detail}" if detail else error)
        self.error = error
        self.fields = fields | ({"response_metadata": {"messages": [f"[ERROR] {detail}"]}} if detail else {})


class RateLimited(ApiRefusal):
    def __init__(self, retry_after: int) -> None:
        super().__init__("ratelimited")
        self.retry_after = retry_after


class NotAcknowledged(Exception):
    """The app did not acknowledge a request validly within three seconds."""


class InvalidUserAction(ValueError):
    """Slack's client would not let a user do this."""
