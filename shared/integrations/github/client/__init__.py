"""A client for GitHub's REST API, with its responses and errors. It sends requests only to the `api_url`'s origin.

`models.py` has the types of the response bodies, and `own_writes.py` recognises the events that Watchgate caused.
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

from shared.http import MAX_RETRY_AFTER, DeadlineClient, NoResponseError, parse_retry_after
from shared.integrations.github.client.models import HasId, User
from shared.interfaces.connection import url_origin
from shared.text import reveal_invisible, shorten

T = TypeVar("T")
L = TypeVar("L", bound=HasId)
_type_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)

HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28", "User-Agent": "Watchgate"}
MAX_LISTED_ROWS = 3000
PAGE_SIZES = (100, 20, 5)  # each divides the previous one, so a smaller page can start where a larger one would
_TIMEOUT_STATUSES = (502, 504)  # GitHub aborts a request after 10 seconds


class GitHubError(Exception):
    """A request to GitHub failed. The message can be shown to users."""


class NotSentError(GitHubError):
    """The request did not reach GitHub."""


class MovedError(GitHubError):
    """GitHub redirected the request, and the redirect was not followed."""


class GitHubStatusError(GitHubError):
    """GitHub responded with an unexpected status."""

    def __init__(self, response: "GitHubResponse") -> None:
        detail = f" ({response.error_message.rstrip('.')})" if response.error_message else ""
        super().__init__(f"GitHub answered {response.status}{detail}.")
        self.status = response.status
        self.retry_after = response.retry_after
        self.path = httpx.URL(response.url).path
        self.from_api = bool(response.error_message)  # the error page of a web server or proxy has no JSON message


@dataclass(frozen=True)
class GitHubResponse:
    url: str
    status: int
    headers: httpx.Headers
    body: bytes
    next_url: str | None  # the next page

    @property
    def page_size(self) -> int:
        """The number of rows that the request asked for."""
        per_page = httpx.URL(self.url).params.get("per_page", "")
        return max(int(per_page), 1) if per_page.isdecimal() else 30

    @property
    def etag(self) -> str | None:
        etag: str | None = self.headers.get("ETag")
        return etag if etag and etag.isascii() else None

    @property
    def not_modified(self) -> bool:
        return self.status == 304

    def parse(self, body_type: type[T]) -> T:
        try:
            value: T = _type_adapter(body_type).validate_python(json.loads(self.body))
        except (ValueError, RecursionError):
            raise GitHubError(
                "the response is not what GitHub's API sends. Is the connection's api_url right?"
            ) from None
        return value

    @property
    def error_message(self) -> str:
        with suppress(GitHubError):
            return reveal_invisible(shorten(" ".join(str(self.parse(dict).get("message", "")).split()), 200))
        return ""

    @property
    def retry_after(self) -> float | None:
        """The seconds to wait, or None if this is not a rate limit.

        Primary and secondary limits both use 403 or 429.
        """
        if self.status not in (403, 429):
            return None
        if (seconds := parse_retry_after(self.headers.get("Retry-After"))) is not None:
            return max(seconds, 1)
        is_exhausted = self.headers.get("X-RateLimit-Remaining") == "0"
        if is_exhausted:
            # Measure the wait by GitHub's clock, which may differ from ours.
            with suppress(KeyError, ValueError):
                now = parsedate_to_datetime(self.headers["Date"]).timestamp()
                return min(max(int(self.headers["X-RateLimit-Reset"]) - int(now), 1), MAX_RETRY_AFTER)
        return 60 if is_exhausted or self.status == 429 or "rate limit" in self.error_message.lower() else None


def since_param(moment: datetime) -> str:
    """Return a `since` parameter that includes `moment`. GitHub treats it as "after", in whole seconds."""
    return f"since={(moment - timedelta(seconds=1)).astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


def _with_page_size(url: str, max_rows: int) -> str:
    """Return the URL of the page that starts at the same row and has at most `max_rows` rows."""
    size = re.search(r"(?<=[?&]per_page=)[0-9]{1,3}", url)
    if size is None or int(size[0]) <= max_rows:
        return url
    factor = int(size[0]) // max_rows
    url = f"{url[: size.start()]}{max_rows}{url[size.end() :]}"
    return re.sub(r"(?<=[?&]page=)[0-9]{1,9}", lambda page: str((int(page[0]) - 1) * factor + 1), url)


class GitHubClient:
    """A client for one check or action. All its requests share a deadline of `seconds`."""

    def __init__(
        self, api_url: str, token: str | None, seconds: float, wait_for_turn: Callable[[], None] = lambda: None
    ):
        self.follow_redirects = False  # a redirect may lead to another repository, so callers must opt in
        self.page_size = PAGE_SIZES[0]
        self.timed_out = False  # whether a timeout made this client reduce `page_size`
        self._api_url = api_url
        self._http = DeadlineClient("GitHub", seconds, wait_for_turn)
        self._http.headers.update(HEADERS | ({"Authorization": f"Bearer {token}"} if token else {}))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    @property
    def server_time(self) -> datetime | None:
        """GitHub's time at the first response."""
        return self._http.server_time

    @property
    def seconds_left(self) -> float:
        return self._http.seconds_left

    def get(self, url: str, etag: str | None = None) -> GitHubResponse:
        """GET a path or URL. Raise GitHubError unless the status is 200, or 304 for the given ETag."""
        for _ in range(5):
            response = self._get_with_smaller_pages(url, etag)
            if response.status == 200 or (etag and response.not_modified):
                return response
            if response.status not in (301, 302, 303, 307, 308) or "Location" not in response.headers:
                raise GitHubStatusError(response)
            if not self.follow_redirects:
                raise MovedError("it has been renamed or moved.")
            url = urljoin(response.url, response.headers["Location"])
        raise GitHubError("GitHub redirected the request too many times.")

    def get_or_none(self, path: str, body_type: type[T]) -> T | None:
        """Return the parsed resource, or None if it was deleted or the token cannot see it."""
        try:
            return self.get(path).parse(body_type)
        except GitHubStatusError as error:
            if error.status in (404, 410):
                return None
            raise

    def write(self, method: str, path: str, body: dict[str, Any] | None = None) -> GitHubResponse:
        response = self._send(method, path, json=body)
        if not 200 <= response.status < 300:
            raise GitHubStatusError(response)
        return response

    def iter_pages(self, first: GitHubResponse) -> Iterator[GitHubResponse]:
        response = first
        rows = first.page_size
        yield response
        while response.next_url:
            if rows >= MAX_LISTED_ROWS:
                raise GitHubError(
                    f"there are more than {MAX_LISTED_ROWS:,} entries to read. If the watch has fallen that far "
                    "behind, delete it and create it again."
                )
            response = self.get(urljoin(response.url, response.next_url))
            rows += response.page_size
            yield response

    def collect_pages(
        self, first: GitHubResponse, body_type: type[L], is_past_end: Callable[[L], bool] = lambda _: False
    ) -> list[L]:
        """Return the rows of all pages without duplicates. Stop after a page whose last row `is_past_end`."""
        list_type: type[list[L]] = list[body_type]  # type: ignore[valid-type]
        rows_by_id: dict[int, L] = {}
        pages_read = []
        for page in self.iter_pages(first):
            rows = page.parse(list_type)
            rows_by_id |= {row.id: row for row in rows}
            pages_read.append((page.url, page.etag))
            if rows and is_past_end(rows[-1]):
                break
        # A deletion shifts later rows up, which can move one onto a page that was already read. So read those again.
        for url, etag in pages_read[:-1]:
            if not (page := self.get(url, etag)).not_modified:
                rows_by_id |= {row.id: row for row in page.parse(list_type)}
        return list(rows_by_id.values())

    def list_all(self, path: str, body_type: type[L], *query: str) -> list[L]:
        return self.collect_pages(self.get(f"{path}?{'&'.join((*query, 'per_page=100'))}"), body_type)

    def get_login(self) -> str:
        """Return the login of the token's account, or "" for an app's installation token, which has no account."""
        try:
            return self.get("/user").parse(User).login
        except GitHubStatusError as error:
            if error.status in (403, 404) and error.retry_after is None:
                return ""
            raise

    def _get_with_smaller_pages(self, url: str, etag: str | None) -> GitHubResponse:
        """GET a URL. If GitHub times out on a page of a listing, ask again for fewer rows."""
        while True:
            headers = {"If-None-Match": etag} if etag else {}
            response = self._send("GET", _with_page_size(url, self.page_size), headers=headers)
            smaller = [size for size in PAGE_SIZES if size < min(response.page_size, self.page_size)]
            if response.status not in _TIMEOUT_STATUSES or "per_page=" not in url or not smaller:
                return response
            self.page_size = smaller[0]
            self.timed_out = True

    def _send(self, method: str, url: str, **options: Any) -> GitHubResponse:
        url = self._api_url + url if url.startswith("/") else url
        try:
            if url_origin(url) != url_origin(self._api_url):
                raise NotSentError(
                    "the response points outside the connection's api_url, and the token is never sent elsewhere."
                )
            response = self._http.run(self._http.request(method, url, **options))
        except NoResponseError as error:
            error_type = GitHubError if error.sent else NotSentError
            raise error_type(str(error)) from None
        except (httpx.InvalidURL, ValueError):
            raise GitHubError("GitHub's response contains an invalid URL.") from None
        next_url = response.links.get("next", {}).get("url")
        return GitHubResponse(url, response.status_code, response.headers, response.content, next_url)
