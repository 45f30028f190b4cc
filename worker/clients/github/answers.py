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

from shared.text import shorten, visible

T = TypeVar("T")
_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


class GithubError(Exception):
    """Its text is for people."""


class NotSent(GithubError):
    """Nothing reached GitHub."""


class Moved(GithubError):
    """A redirect that was not followed."""


class Declined(GithubError):
    def __init__(self, answer: "Answer") -> None:
        said = f" ({answer.message.rstrip('.')})" if answer.message else ""
        super().__init__(f"GitHub answered {answer.status}{said}.")
        self.status, self.wait = answer.status, answer.wait
        self.path = httpx.URL(answer.url).path
        self.from_api = bool(answer.message)  # a web server's or a proxy's error page has none


@dataclass(frozen=True)
class Answer:
    url: str
    status: int
    headers: httpx.Headers
    body: bytes
    following: str | None  # the next page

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
    def unchanged(self) -> bool:
        return self.status == 304

    def read(self, shape: type[T]) -> T:
        try:
            value: T = _adapter(shape).validate_python(json.loads(self.body))
        except (ValueError, RecursionError):
            raise GithubError("the answer is not what GitHub's API sends. Is the connection's api_url right?") from None
        return value

    @property
    def message(self) -> str:
        with suppress(GithubError):
            return visible(shorten(" ".join(str(self.read(dict).get("message", "")).split()), 200))
        return ""

    @property
    def wait(self) -> float | None:
        """Seconds, if this is a rate limit. Either kind of limit comes as 403 or as 429."""
        if self.status not in (403, 429):
            return None
        with suppress(KeyError, ValueError):
            return _within_reason(int(self.headers["Retry-After"]))
        spent = self.headers.get("X-RateLimit-Remaining") == "0"
        if spent:
            with suppress(KeyError, ValueError):  # by GitHub's clock, which ours may not agree with
                now = parsedate_to_datetime(self.headers["Date"]).timestamp()
                return _within_reason(int(self.headers["X-RateLimit-Reset"]) - int(now))
        return 60 if spent or self.status == 429 or "rate limit" in self.message.lower() else None


def _within_reason(seconds: int) -> int:
    return min(max(seconds, 1), 86_400)
