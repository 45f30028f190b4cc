"""Reading a repository's releases. GitHub lists them in no promised order, and has no `since` for them."""

from collections.abc import Callable
from datetime import datetime, timedelta

from shared.values import digest_of
from worker.clients.github.answers import Answer
from worker.clients.github.client import Client
from worker.clients.github.objects import Release
from worker.services.github.kept import KeptRelease, Position, Probe
from worker.services.github.telling import Teller
from worker.sources.base import Item

MOST_READ = 500
SPARE = 15  # seconds: enough for one more page, on which GitHub spends 10 at most
MOST_KEPT = 1000
WHOLE_EVERY = timedelta(days=1)


class Releases:
    """One check. A new release, wherever it is listed, alters the first page or shifts the last. A promotion between
    those two pages does neither, and waits until all are read."""

    def __init__(
        self, github: Client, position: Position, teller: Teller, seen: Callable[[], list[Item]], now: datetime
    ) -> None:
        self.position = position
        self._github, self._teller, self._seen, self._now = github, teller, seen, now

    def baseline(self) -> list[KeptRelease]:
        releases, more = self._whole()
        if more and releases:  # a deletion will bring up one that was never seen
            self.position = self.position.but(began=releases[-1].published_at)
        return releases

    def check(self) -> list[KeptRelease] | None:
        if self._as_before() and self._now - self.position.read_whole < WHOLE_EVERY:
            return None
        was = KeptRelease.among(self._seen())
        releases, _ = self._whole()
        for release in releases:
            if release.id in was or release.published_at > self.position.began:
                self._teller.release(was.get(release.id), release)
        listed = {release.id: release for release in releases}
        others = sorted((one for one in was.values() if one.id not in listed), key=lambda one: one.published_at)
        return None if was | listed == was else [*others, *releases][-MOST_KEPT:]

    def _as_before(self) -> bool:
        probes = []
        for probe in self.position.probes:
            page = self._github.get(probe.url, probe.etag)
            probes.append(probe if page.unchanged else _probe(page))
            if probes[-1].digest != probe.digest:
                return False
        self.position = self.position.but(probes=tuple(probes))
        return bool(probes)

    def _whole(self) -> tuple[list[KeptRelease], bool]:
        """The published ones, oldest first, and whether there are more."""
        first = self._github.get(f"{self.position.path}/releases?per_page=100")
        pages = []
        for page in self._github.pages(first):
            pages.append(page)
            if sum(read.page_size for read in pages) >= MOST_READ or self._github.seconds_left < SPARE:
                break
        probes = tuple(_probe(page) for page in pages[:1] + pages[1:][-1:])
        self.position = self.position.but(probes=probes, read_whole=self._now)
        published = {one.id: one for page in pages for one in page.read(list[Release]) if not one.draft}
        releases = [KeptRelease.of(one, self._teller.spec.listing == "prereleases") for one in published.values()]
        return sorted(releases, key=lambda one: one.published_at), bool(pages[-1].following)


def _probe(page: Answer) -> Probe:
    """Every download changes the ETag, since the page counts them."""
    digest = digest_of([release.model_dump(mode="json") for release in page.read(list[Release])])
    return Probe(url=page.url, etag=page.etag, digest=digest[:16])
