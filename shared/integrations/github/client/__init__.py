"""Requests to GitHub, all to one origin.

One answer from GitHub, and the ways in which a request fails.

GitHub's REST API.
"""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Any, Self, TypeVar
from urllib.parse import urljoin

import httpx
from pydantic import TypeAdapter

from shared.http import DeadlineClient, NoResponseError, parse_retry_after
from shared.integrations.github.client.models import HasId, User
from shared.interfaces.connection import url_origin
from shared.text import reveal_invisible, shorten

T = TypeVar("T")
_type_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)

MAX_RETRY_AFTER = 86_400  # seconds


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
        self.status = answer.status
        self.retry_after = answer.retry_after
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
        if (seconds := parse_retry_after(self.headers.get("Retry-After"), MAX_RETRY_AFTER)) is not None:
            return max(seconds, 1)
        spent = self.headers.get("X-RateLimit-Remaining") == "0"
        if spent:
            with suppress(KeyError, ValueError):  # by GitHub's clock, which ours may not agree with
                now = parsedate_to_datetime(self.headers["Date"]).timestamp()
                return min(max(int(self.headers["X-RateLimit-Reset"]) - int(now), 1), MAX_RETRY_AFTER)
        return 60 if spent or self.status == 429 or "rate limit" in self.error_message.lower() else None


L = TypeVar("L", bound=HasId)

HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28", "User-Agent": "Watchgate"}
MAX_LISTED_ROWS = 3000
PAGE_SIZES = (100, 20, 5)  # each divides the one before, so a smaller page can start where a larger one would
_TIMEOUT_STATUSES = (502, 504)  # GitHub ends a request after 10 seconds


def since_param(moment: datetime) -> str:
    """The parameter that includes `moment`. GitHub documents it as "after", and counts in whole seconds."""
    return f"since={(moment - timedelta(seconds=1)).astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


def _with_page_size(where: str, most: int) -> str:
    """The address of the page that starts at the same row, and has no more than `most` rows."""
    size = re.search(r"(?<=[?&]per_page=)[0-9]{1,3}", where)
    if size is None or int(size[0]) <= most:
        return where
    factor = int(size[0]) // most
    where = f"{where[: size.start()]}{most}{where[size.end() :]}"
    return re.sub(r"(?<=[?&]page=)[0-9]{1,9}", lambda page: str((int(page[0]) - 1) * factor + 1), where)


class GitHubClient:
    def __init__(self, api_url: str, token: str | None, seconds: float, turn: Callable[[], None] = lambda: None):
        self.follow_redirects = False  # a redirect may lead to another repository, so whoever asks must allow it
        self.page_size = PAGE_SIZES[0]
        self.timed_out = False
        self._api_url = api_url
        self._http = DeadlineClient("GitHub", seconds, turn)
        self._http.headers.update(HEADERS | ({"Authorization": f"Bearer {token}"} if token else {}))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    @property
    def server_time(self) -> datetime | None:
        """When the first answer was given, by GitHub's clock."""
        return self._http.server_time

    @property
    def seconds_left(self) -> float:
        return self._http.seconds_left

    def get(self, where: str, etag: str | None = None) -> GitHubResponse:
        for _ in range(5):
            answer = self._get_with_smaller_pages(where, etag)
            if answer.status == 200 or (etag and answer.not_modified):
                return answer
            if answer.status not in (301, 302, 303, 307, 308) or "Location" not in answer.headers:
                raise GitHubStatusError(answer)
            if not self.follow_redirects:
                raise MovedError("it has been renamed or moved.")
            where = urljoin(answer.url, answer.headers["Location"])
        raise GitHubError("GitHub redirects in a circle.")

    def get_or_none(self, path: str, shape: type[T]) -> T | None:
        """None for what was deleted, or is hidden from the token."""
        try:
            return self.get(path).parse(shape)
        except GitHubStatusError as error:
            if error.status in (404, 410):
                return None
            raise

    def write(self, method: str, path: str, body: dict[str, Any] | None = None) -> GitHubResponse:
        answer = self._send(method, path, json=body)
        if not 200 <= answer.status < 300:
            raise GitHubStatusError(answer)
        return answer

    def iter_pages(self, first: GitHubResponse) -> Iterator[GitHubResponse]:
        answer = first
        rows = first.page_size
        yield answer
        while answer.next_url:
            if rows >= MAX_LISTED_ROWS:
                raise GitHubError(
                    f"there are more than {MAX_LISTED_ROWS:,} entries to read. If the watch has fallen that far behind, "
                    "set it up anew."
                )
            answer = self.get(urljoin(answer.url, answer.next_url))
            rows += answer.page_size
            yield answer

    def collect_pages(
        self, first: GitHubResponse, shape: type[L], past: Callable[[L], bool] = lambda _: False
    ) -> list[L]:
        """All from the first page on, each once, up to the page on which one is `past` what is wanted."""
        many: type[list[L]] = list[shape]  # type: ignore[valid-type]
        found: dict[int, L] = {}
        read = []
        for page in self.iter_pages(first):
            rows = page.parse(many)
            found |= {row.id: row for row in rows}
            read.append((page.url, page.etag))
            if rows and past(rows[-1]):
                break
        # A deletion moves the later rows up, and one of them onto a page that was read already.
        for url, etag in read[:-1]:
            if not (page := self.get(url, etag)).not_modified:
                found |= {row.id: row for row in page.parse(many)}
        return list(found.values())

    def list_all(self, path: str, shape: type[L], *query: str) -> list[L]:
        return self.collect_pages(self.get(f"{path}?{'&'.join((*query, 'per_page=100'))}"), shape)

    def get_login(self) -> str:
        """Whose token this is. An app's installation token has no account."""
        try:
            return self.get("/user").parse(User).login
        except GitHubStatusError as error:
            if error.status in (403, 404) and error.retry_after is None:
                return ""
            raise

    def _get_with_smaller_pages(self, where: str, etag: str | None) -> GitHubResponse:
        """A page of a listing on which GitHub times out is asked for again, with fewer rows."""
        while True:
            headers = {"If-None-Match": etag} if etag else {}
            answer = self._send("GET", _with_page_size(where, self.page_size), headers=headers)
            smaller = [size for size in PAGE_SIZES if size < min(answer.page_size, self.page_size)]
            if answer.status not in _TIMEOUT_STATUSES or "per_page=" not in where or not smaller:
                return answer
            self.page_size = smaller[0]
            self.timed_out = True

    def _send(self, method: str, where: str, **options: Any) -> GitHubResponse:
        url = self._api_url + where if where.startswith("/") else where
        try:
            if url_origin(url) != url_origin(self._api_url):
                raise NotSentError(
                    "the answer leads away from the connection's api_url, and its token goes nowhere else."
                )
            response = self._http.run(self._http.request(method, url, **options))
        except NoResponseError as error:
            raise (GitHubError if error.sent else NotSentError)(str(error)) from None
        except (httpx.InvalidURL, ValueError):
            raise GitHubError("GitHub's answer names an address that cannot be read.") from None
        following = response.links.get("next", {}).get("url")
        return GitHubResponse(url, response.status_code, response.headers, response.content, following)
