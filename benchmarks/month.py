"""The sources of a simulated month: how large they are, and how often they change."""

import json
from dataclasses import dataclass
from random import Random

from tests.support.github import GithubServer
from tests.support.notion import NotionServer
from tests.support.site import Site

_WORDS = """the of and to in for with that is on as by from this our will are not when each customer service release
account update request support version team data report order price project change system policy server product
payment access storage network feature problem invoice contract security settings delivery available include provide
improve require remove between during without several new open large public"""


@dataclass(frozen=True)
class FakeServers:
    site: Site
    hub: GithubServer
    notion: NotionServer


class SimulatedSource:
    """Entries of so many words. A change adds one, and the oldest leaves the list."""

    address: str

    def __init__(self, name: str, kind: "SourceProfile", places: FakeServers) -> None:
        self.name, self.profile, self.servers, self.random = name, kind, places, Random(name)
        self.entries = [self.random_entry() for _ in range(kind.entries)]
        self.changes = 0
        self.set_up()

    def random_text(self, words: int) -> str:
        return " ".join(self.random.choices(_WORDS.split(), k=words)).capitalize()

    def random_entry(self) -> tuple[str, str]:
        return self.random_text(6), f"{self.random_text(self.profile.words - 6)}."

    def text(self) -> str:
        """All that a person sees there, with no markup, ids, links or dates."""
        return "\n".join(f"{title}\n{body}" for title, body in self.entries)

    def change(self) -> None:
        self.entries = [self.random_entry(), *self.entries[:-1]]
        self.publish()

    def rewrite_entry(self) -> int:
        """Gives one entry a new last sentence, and returns its place."""
        place, self.changes = self.changes % len(self.entries), self.changes + 1
        title, body = self.entries[place]
        self.entries[place] = title, f"{body.rsplit(' ', 10)[0]} {self.random_text(10)}."
        return place

    def set_up(self) -> None:
        self.publish()

    def publish(self) -> None:
        raise NotImplementedError

    def serve(self, body: str, kind: str) -> None:
        self.address = self.servers.site.serve(f"/{self.name}", body, headers={"Content-Type": kind})


class PageSource(SimulatedSource):
    def change(self) -> None:
        self.rewrite_entry()
        self.publish()

    def publish(self) -> None:
        sections = "".join(f"<section><h2>{title}</h2><p>{body}</p></section>" for title, body in self.entries)
        self.serve(f"<!doctype html><html><body><main>{sections}</main></body></html>", "text/html")


class ChangelogSource(PageSource):
    def change(self) -> None:
        self.entries.insert(0, self.random_entry())
        self.publish()


class FeedSource(SimulatedSource):
    def publish(self) -> None:
        items = "".join(
            f"<item><guid>{title}</guid><title>{title}</title><description>{body}</description></item>"
            for title, body in self.entries
        )
        self.serve(f"<rss><channel><title>News</title>{items}</channel></rss>", "application/rss+xml")


class JsonSource(SimulatedSource):
    """Unlike a feed's, an entry that leaves is a change too."""

    def publish(self) -> None:
        records = [{"id": title.replace(" ", "-"), "title": title, "text": body} for title, body in self.entries]
        self.serve(json.dumps(records), "application/json")


class IssuesSource(SimulatedSource):
    listing = "issues"

    def set_up(self) -> None:
        self.repository = self.servers.hub.repository(f"acme/{self.name}")
        self.address = f"github:acme/{self.name} {self.listing}"
        for entry in reversed(self.entries):
            self.add(*entry)

    def publish(self) -> None:
        self.add(*self.entries[0])

    def add(self, title: str, body: str) -> None:
        self.repository.open(title, body)


class ReleasesSource(IssuesSource):
    listing = "releases"

    def add(self, title: str, body: str) -> None:
        self.repository.release(f"v1.{len(self.repository.releases)}.0", body, name=title)


class NotionSource(SimulatedSource):
    def set_up(self) -> None:
        board = self.servers.notion.board(self.name, {"Notes": "rich_text"})
        self.address, self.pages = board.link, [board.add(title, Notes=body) for title, body in self.entries]

    def change(self) -> None:
        place = self.rewrite_entry()
        self.pages[place].edit(Notes=self.entries[place][1])


@dataclass(frozen=True)
class SourceProfile:
    name: str
    source: type[SimulatedSource]
    watches: int
    entries: int
    words: int  # in each entry
    changes: int  # of each source, in 30 days


SOURCE_PROFILES = (
    SourceProfile("terms pages", PageSource, watches=4, entries=40, words=60, changes=2),
    SourceProfile("changelog pages", ChangelogSource, watches=3, entries=30, words=50, changes=8),
    SourceProfile("blog feeds", FeedSource, watches=3, entries=20, words=300, changes=8),
    SourceProfile("news feeds", FeedSource, watches=2, entries=30, words=50, changes=150),
    SourceProfile("JSON lists", JsonSource, watches=2, entries=50, words=40, changes=15),
    SourceProfile("GitHub issues", IssuesSource, watches=2, entries=30, words=120, changes=60),
    SourceProfile("GitHub releases", ReleasesSource, watches=2, entries=10, words=150, changes=3),
    SourceProfile("Notion boards", NotionSource, watches=2, entries=60, words=25, changes=60),
)
