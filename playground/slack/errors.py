"""The ways in which the stand-in says no."""

from typing import Any


class ApiRefusal(Exception):
    """Slack's answer to an app: the error's name, and any further fields of the answer."""

    def __init__(self, error: str, detail: str = "", **fields: Any) -> None:
        super().__init__(f"{error}: {detail}" if detail else error)
        self.error = error
        self.fields = fields | ({"response_metadata": {"messages": [f"[ERROR] {detail}"]}} if detail else {})


class RateLimited(ApiRefusal):
    def __init__(self, retry_after: int) -> None:
        super().__init__("ratelimited")
        self.retry_after = retry_after


class NotAcknowledged(Exception):
    """The app gave no valid answer within three seconds."""


class InvalidUserAction(ValueError):
    """Slack's client would not let a person do this."""
