"""Reading a repository's releases. GitHub lists them in no promised order, and has no `since` for them."""

from collections.abc import Callable
from datetime import datetime, timedelta

from shared.values import hash_of
from worker.clients.github.answers import GitHubResponse
from worker.clients.github.client import GitHubClient
from worker.clients.github.objects import Release
from worker.services.github.kept import GitHubPosition, ReleasePageProbe, StoredRelease
from worker.services.github.telling import ChangeCollector
from worker.sources.base import Item

MAX_RELEASES_READ = 500
_MIN_SECONDS_PER_PAGE = 15  # seconds: enough for one more page, on which GitHub spends 10 at most
MAX_STORED_RELEASES = 1000
FULL_READ_INTERVAL = timedelta(days=1)


class ReleasePoll:
    """One check. A new release, wherever it is listed, alters the first page or shifts the last. A promotion between
    those two pages does neither, and waits until all are read."""

    def __init__(
        self,
        github: GitHubClient,
        position: GitHubPosition,
        teller: ChangeCollector,
        seen: Callable[[], list[Item]],
        now: datetime,
    ) -> None:
        self.position = position
        self._github, self._collector, self._load_items, self._now = github, teller, seen, now

    def baseline(self) -> list[StoredRelease]:
        releases, more = self._fetch_all()
        if more and releases:  # a deletion will bring up one that was never seen
            self.position = self.position.replace(began=releases[-1].published_at)
        return releases

    def check(self) -> list[StoredRelease] | None:
        if self._probes_unchanged() and self._now - self.position.read_whole < FULL_READ_INTERVAL:
            return None
        was = StoredRelease.from_items(self._load_items())
        releases, _ = self._fetch_all()
        for release in releases:
            if release.id in was or release.published_at > self.position.began:
                self._collector.compare_release(was.get(release.id), release)
        listed = {release.id: release for release in releases}
        others = sorted((one for one in was.values() if one.id not in listed), key=lambda one: one.published_at)
        return None if was | listed == was else [*others, *releases][-MAX_STORED_RELEASES:]

    def _probes_unchanged(self) -> bool:
        probes = []
        for probe in self.position.probes:
            page = self._github.get(probe.url, probe.etag)
            probes.append(probe if page.not_modified else _make_probe(page))
            if probes[-1].digest != probe.digest:
                return False
        self.position = self.position.replace(probes=tuple(probes))
        return bool(probes)

    def _fetch_all(self) -> tuple[list[StoredRelease], bool]:
        """The published ones, oldest first, and whether there are more."""
        first = self._github.get(f"{self.position.api_path}/releases?per_page=100")
        pages = []
        for page in self._github.iter_pages(first):
            pages.append(page)
            if (
                sum(read.page_size for read in pages) >= MAX_RELEASES_READ
                or self._github.seconds_left < _MIN_SECONDS_PER_PAGE
            ):
                break
        probes = tuple(_make_probe(page) for page in pages[:1] + pages[1:][-1:])
        self.position = self.position.replace(probes=probes, read_whole=self._now)
        published = {one.id: one for page in pages for one in page.parse(list[Release]) if not one.draft}
        releases = [
            StoredRelease.from_api(one, self._collector.spec.listing == "prereleases") for one in published.values()
        ]
        return sorted(releases, key=lambda one: one.published_at), bool(pages[-1].next_url)


def _make_probe(page: GitHubResponse) -> ReleasePageProbe:
    """Every download changes the ETag, since the page counts them."""
    digest = hash_of([release.model_dump(mode="json") for release in page.parse(list[Release])])
    return ReleasePageProbe(url=page.url, etag=page.etag, digest=digest[:16])
