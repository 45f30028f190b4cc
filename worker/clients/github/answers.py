"""One answer from GitHub, and the ways in which a request fails."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Any, TypeVar

import httpx
from pydantic import TypeAdapter

from shared.text import reveal_invisible, shorten

T = TypeVar("T")
_type_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


class GitHubError(Exception):
    """Its text is for people."""


class NotSentError(GitHubError):
    """Nothing reached GitHub."""


class MovedError(GitHubError):
    """A redirect that was not followed."""


class GitHubStatusError(GitHubError):
    def __init__(self, answer: "GitHubResponse") -> None:
        said = f" ({answer.error_message.rstrip('.')})" if answer.error_message else ""
        super().__init__(f"GitHub answered {answer.status}{said}.")
        self.status, self.retry_after = answer.status, answer.retry_after
        self.path = httpx.URL(answer.url).path
        self.from_api = bool(answer.error_message)  # a web server's or a proxy's error page has none


@dataclass(frozen=True)
class GitHubResponse:
    url: str
    status: int
    headers: httpx.Headers
    body: bytes
    next_url: str | None  # the next page

    @property
    def page_size(self) -> int:
        """How many rows were asked for."""
        asked = httpx.URL(self.url).params.get("per_page", "")
        return max(int(asked), 1) if asked.isdecimal() else 30

    @property
    def etag(self) -> str | None:
        etag: str | None = self.headers.get("ETag")
        return etag if etag and etag.isascii() else None

    @property
    def not_modified(self) -> bool:
        return self.status == 304

    def parse(self, shape: type[T]) -> T:
        try:
            value: T = _type_adapter(shape).validate_python(json.loads(self.body))
        except (ValueError, RecursionError):
            raise GitHubError("the answer is not what GitHub's API sends. Is the connection's api_url right?") from None
        return value

    @property
    def error_message(self) -> str:
        with suppress(GitHubError):
            return reveal_invisible(shorten(" ".join(str(self.parse(dict).get("message", "")).split()), 200))
        return ""

    @property
    def retry_after(self) -> float | None:
        """Seconds, if this is a rate limit. Either kind of limit comes as 403 or as 429."""
        if self.status not in (403, 429):
            return None
        with suppress(KeyError, ValueError):
            return _clamp_retry_after(int(self.headers["Retry-After"]))
        spent = self.headers.get("X-RateLimit-Remaining") == "0"
        if spent:
            with suppress(KeyError, ValueError):  # by GitHub's clock, which ours may not agree with
                now = parsedate_to_datetime(self.headers["Date"]).timestamp()
                return _clamp_retry_after(int(self.headers["X-RateLimit-Reset"]) - int(now))
        return 60 if spent or self.status == 429 or "rate limit" in self.error_message.lower() else None


def _clamp_retry_after(seconds: int) -> int:
    return min(max(seconds, 1), 86_400)
