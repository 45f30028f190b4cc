"""Requests to GitHub, all to one origin."""

import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, Self, TypeVar
from urllib.parse import urljoin

import httpx

from shared.connections import origin
from worker.clients.exchanges import Exchanges, NoAnswer
from worker.clients.github.answers import Answer, Declined, GithubError, Moved, NotSent
from worker.clients.github.objects import Listed, User

L = TypeVar("L", bound=Listed)
T = TypeVar("T")

HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28", "User-Agent": "Watchgate"}
MOST_ROWS = 3000
PAGE_SIZES = (100, 20, 5)  # each divides the one before, so a smaller page can start where a larger one would
TIMED_OUT = (502, 504)  # GitHub ends a request after 10 seconds


def since(moment: datetime) -> str:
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


class Client:
    def __init__(self, api_url: str, token: str | None, seconds: float, turn: Callable[[], None] = lambda: None):
        self.follows = False  # a redirect may lead to another repository, so whoever asks must allow it
        self.page_size, self.timed_out = PAGE_SIZES[0], False
        self._api_url, self._http = api_url, Exchanges("GitHub", seconds, turn)
        self._http.headers.update(HEADERS | ({"Authorization": f"Bearer {token}"} if token else {}))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    @property
    def began(self) -> datetime | None:
        """When the first answer was given, by GitHub's clock."""
        return self._http.began

    @property
    def seconds_left(self) -> float:
        return self._http.seconds_left

    def get(self, where: str, etag: str | None = None) -> Answer:
        for _ in range(5):
            answer = self._read(where, etag)
            if answer.status == 200 or (etag and answer.unchanged):
                return answer
            if answer.status not in (301, 302, 303, 307, 308) or "Location" not in answer.headers:
                raise Declined(answer)
            if not self.follows:
                raise Moved("it has been renamed or moved.")
            where = urljoin(answer.url, answer.headers["Location"])
        raise GithubError("GitHub redirects in a circle.")

    def find(self, path: str, shape: type[T]) -> T | None:
        """None for what was deleted, or is hidden from the token."""
        try:
            return self.get(path).read(shape)
        except Declined as error:
            if error.status in (404, 410):
                return None
            raise

    def write(self, method: str, path: str, body: dict[str, Any] | None = None) -> Answer:
        answer = self._send(method, path, json=body)
        if not 200 <= answer.status < 300:
            raise Declined(answer)
        return answer

    def pages(self, first: Answer) -> Iterator[Answer]:
        answer, rows = first, first.page_size
        yield answer
        while answer.following:
            if rows >= MOST_ROWS:
                raise GithubError(
                    f"there are more than {MOST_ROWS:,} entries to read. If the watch has fallen that far behind, "
                    "set it up anew."
                )
            answer = self.get(urljoin(answer.url, answer.following))
            rows += answer.page_size
            yield answer

    def listing(self, first: Answer, shape: type[L], past: Callable[[L], bool] = lambda _: False) -> list[L]:
        """All from the first page on, each once, up to the page on which one is `past` what is wanted."""
        many: type[list[L]] = list[shape]  # type: ignore[valid-type]
        found: dict[int, L] = {}
        read = []
        for page in self.pages(first):
            rows = page.read(many)
            found |= {row.id: row for row in rows}
            read.append((page.url, page.etag))
            if rows and past(rows[-1]):
                break
        # A deletion moves the later rows up, and one of them onto a page that was read already.
        for url, etag in read[:-1]:
            if not (page := self.get(url, etag)).unchanged:
                found |= {row.id: row for row in page.read(many)}
        return list(found.values())

    def all(self, path: str, shape: type[L], *query: str) -> list[L]:
        return self.listing(self.get(f"{path}?{'&'.join((*query, 'per_page=100'))}"), shape)

    def login(self) -> str:
        """Whose token this is. An app's installation token has no account."""
        try:
            return self.get("/user").read(User).login
        except Declined as error:
            if error.status in (403, 404) and error.wait is None:
                return ""
            raise

    def _read(self, where: str, etag: str | None) -> Answer:
        """A page of a listing on which GitHub times out is asked for again, with fewer rows."""
        while True:
            headers = {"If-None-Match": etag} if etag else {}
            answer = self._send("GET", _with_page_size(where, self.page_size), headers=headers)
            smaller = [size for size in PAGE_SIZES if size < min(answer.page_size, self.page_size)]
            if answer.status not in TIMED_OUT or "per_page=" not in where or not smaller:
                return answer
            self.page_size, self.timed_out = smaller[0], True

    def _send(self, method: str, where: str, **options: Any) -> Answer:
        url = self._api_url + where if where.startswith("/") else where
        try:
            if origin(url) != origin(self._api_url):
                raise NotSent("the answer leads away from the connection's api_url, and its token goes nowhere else.")
            response = self._http.run(self._http.request(method, url, **options))
        except NoAnswer as error:
            raise (GithubError if error.sent else NotSent)(str(error)) from None
        except (httpx.InvalidURL, ValueError):
            raise GithubError("GitHub's answer names an address that cannot be read.") from None
        following = response.links.get("next", {}).get("url")
        return Answer(url, response.status_code, response.headers, response.content, following)
