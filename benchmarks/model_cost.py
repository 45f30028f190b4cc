"""A month of judged watches, beside a loop that sends the whole source at every check. See docs/explanation/performance.md.

The sources of a simulated month: how large they are, and how often they change.
"""

import json
import os
import random
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pkgutil import resolve_name
from random import Random
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from sqlmodel import col, select
from structlog.testing import capture_logs

from benchmarks.measurements import ResultRow, print_results
from shared.registry import INTEGRATIONS
from shared.tables.spending import ModelCall, format_dollars
from shared.tables.watches import ChangeRow, CheckRow, Watch
from tests.support.checker import CheckHarness
from tests.support.github import GitHubServer
from tests.support.llm_answers import request_data, verdict
from tests.support.llm_server import ClaudeServer
from tests.support.notion import NotionServer
from tests.support.site import Site
from tests.support.storage import Storage
from tests.support.waiting import eventually
from worker.checks.dispatch import dispatch_batch
from worker.llm import budget
from worker.llm.types import TokenUsage

_WORDS = """the of and to in for with that is on as by from this our will are not when each customer service release
account update request support version team data report order price project change system policy server product
payment access storage network feature problem invoice contract security settings delivery available include provide
improve require remove between during without several new open large public"""


@dataclass(frozen=True)
class FakeServers:
    site: Site
    hub: GitHubServer
    notion: NotionServer


class SimulatedSource:
    """Entries of so many words. A change adds one, and the oldest leaves the list."""

    address: str

    def __init__(self, name: str, kind: "SourceProfile", places: FakeServers) -> None:
        self.name = name
        self.profile = kind
        self.servers = places
        self.random = Random(name)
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
        place = self.changes % len(self.entries)
        self.changes = self.changes + 1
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


TARGET_RATIO = 50
START = datetime(2027, 4, 1, tzinfo=UTC)
MONTH = timedelta(days=30)
CHECK_INTERVAL = timedelta(hours=3)
RULE = "it affects our customers, or what we pay"
BASELINE_PROMPT = "You watch a source for a team. Read it, and list as JSON whatever in it is new and meets their rule."
REASON = "The change is about routine upkeep, and names neither customers nor prices."

Usage = Counter[str]  # changes, calls, costs, and each kind of token
_TOKEN_KINDS = ("input", "output", "cache_read", "cache_write")


def run() -> list[ResultRow]:
    return result_rows(*simulate(SOURCE_PROFILES, MONTH))


def simulate(kinds: Sequence[SourceProfile], length: timedelta) -> tuple[dict[str, Usage], dict[str, Usage]]:
    """What Watchgate used and what the loop used, by kind of source."""
    chance = random.Random(0)
    loop = defaultdict[str, Usage](Counter)
    sources = dict[int, SimulatedSource]()
    random.seed(0)  # for the schedule's jitter
    with _simulation() as (checker, places, claude):
        for kind in kinds:
            for number in range(kind.watches):
                source = kind.source(f"{kind.name.lower().replace(' ', '-')}-{number}", kind, places)
                # Watches that began together would share the provider's cache until they had drifted apart.
                checker.now = START + CHECK_INTERVAL * chance.random()
                sources[checker.add(f'if "{RULE}"', source.address, confirm=False)] = source
        # After every baseline, and before every last check.
        coming = {
            id_: sorted(
                START + CHECK_INTERVAL + (length - 2.1 * CHECK_INTERVAL) * chance.random()
                for _ in range(round(source.profile.changes * (length / MONTH)))
            )
            for id_, source in sources.items()
        }
        made = {id_: len(times) for id_, times in coming.items()}
        while (due := _next_due(checker))[1] < START + length:
            id_, checker.now = due
            source = sources[id_]
            places.hub.now = checker.now
            while coming[id_] and coming[id_][0] <= checker.now:
                coming[id_].pop(0)
                source.change()
            _check_and_judge(checker)
            loop[source.profile.name] += _baseline_usage(checker, claude, source)
        return _watchgate_usage(checker, sources, made), loop


def result_rows(ours: dict[str, Usage], loop: dict[str, Usage]) -> list[ResultRow]:
    we = sum(ours.values(), Usage())
    it = sum(loop.values(), Usage())
    cost = it["cost"] / we["cost"]
    tokens = _total_tokens(it) / _total_tokens(we)
    prefix = we["prefix_cost"] / we["cost"]
    answers = we["output_cost"] / we["cost"]
    return [
        ResultRow(
            "Model cost, against the loop", f"{cost:.1f} times less", f"{TARGET_RATIO} times less", cost >= TARGET_RATIO
        ),
        ResultRow(
            "Tokens, against the loop",
            f"{tokens:.1f} times fewer",
            f"{TARGET_RATIO} times fewer",
            tokens >= TARGET_RATIO,
        ),
        ResultRow("  the loop", _format_usage(it)),
        ResultRow("  Watchgate", _format_usage(we)),
        ResultRow("  changes judged", f"{we['changes']:,}"),
        ResultRow("  the frozen prefix", f"{prefix:.0%} of the cost, from the cache in {we['warm']:,} calls"),
        ResultRow("  the answers", f"{answers:.0%} of the cost"),
        *(
            ResultRow(
                f"  {name}",
                f"{format_dollars(one['cost'])} against {format_dollars(theirs)}: {theirs / one['cost']:.0f} times less",
            )
            for name, one in ours.items()
            for theirs in [loop[name]["cost"]]
        ),
    ]


@contextmanager
def _simulation() -> Iterator[tuple[CheckHarness, FakeServers, ClaudeServer]]:
    with ExitStack() as stack:
        enter = stack.enter_context
        folder = enter(TemporaryDirectory())
        claude = enter(ClaudeServer())
        places = FakeServers(enter(Site()), enter(GitHubServer()), enter(NotionServer(lambda: checker.now)))
        connections = {"github": places.hub.connection(), "notion": places.notion.connection()}
        checker = enter(
            closing(CheckHarness(Storage().main_database(folder), places.site, claude, connections=connections))
        )
        checker.now = places.hub.now = START - timedelta(days=1)
        claude.clock = lambda: checker.now.timestamp()
        claude.answer = _fake_verdicts
        enter(patch.dict(os.environ, places.hub.environment | places.notion.environment))
        enter(capture_logs())
        for name in connections:  # the pause between requests is in real time
            enter(patch.object(resolve_name(INTEGRATIONS[name].reader), "request_interval", 0))
        yield checker, places, claude


def _fake_verdicts(body: dict[str, Any]) -> dict[str, Any]:
    return {"items": [verdict(change, reason=REASON) for change in request_data(body)["changes"]], "open_points": []}


def _next_due(checker: CheckHarness) -> tuple[int, datetime]:
    with checker.db.read() as session:
        return tuple(session.exec(select(Watch.id, Watch.due_at).order_by(col(Watch.due_at)).limit(1)).one())


def _check_and_judge(checker: CheckHarness) -> None:
    def recorded() -> bool:
        with checker.db.read() as session:
            return not session.exec(select(Watch.id).where(col(Watch.lease).is_not(None))).first()

    dispatch_batch(checker.db, checker.check_worker.check_batch, checker.now)
    eventually(recorded)
    checker.judge_worker.lease.dispatch(checker.judge_worker.judge, checker.now, limit=1)


def _baseline_usage(checker: CheckHarness, claude: ClaudeServer, source: SimulatedSource) -> Usage:
    """Counted by the same stand-in. Nothing is marked for caching, which at this interval would only cost more."""
    model = checker.models.primary_model
    turn = {"role": "user", "content": f"{source.text()}\n\nRule: {RULE}"}
    with patch.object(claude, "answer", lambda _: []):
        body = {"model": model, "max_tokens": 4000, "system": BASELINE_PROMPT, "messages": [turn]}
        usage = claude.route("POST", "/v1/messages", body)["usage"]
    claude.requests.clear()
    tokens = TokenUsage(usage["input_tokens"], usage["output_tokens"])
    return _call_usage(tokens, budget.token_cost(checker.config.models, model, tokens))


def _watchgate_usage(
    checker: CheckHarness, sources: dict[int, SimulatedSource], made: dict[int, int]
) -> dict[str, Usage]:
    """A failed check, or a change that was not judged, would pass for a saving."""
    if failed := [check.detail for check in checker.all_rows(CheckRow) if check.outcome == "failed"]:
        raise RuntimeError(f"A check failed: {failed[0]}")
    used = {source.profile.name: Usage() for source in sources.values()}
    judged = Counter(row.watch_id for row in checker.all_rows(ChangeRow) if row.verdict)
    for id_, source in sources.items():
        if judged[id_] < made[id_]:
            raise RuntimeError(f"Of {made[id_]} changes to {source.name}, only {judged[id_]} were judged.")
        used[source.profile.name]["changes"] += judged[id_]
    for call in checker.all_rows(ModelCall):
        tokens = TokenUsage(call.input_tokens, call.output_tokens, call.cache_read_tokens, call.cache_write_tokens)
        used[sources[call.watch_id].profile.name] += _call_usage(tokens, call.cost)
        parts = {"prefix_cost": replace(tokens, input=0, output=0), "output_cost": TokenUsage(output=tokens.output)}
        for name, part in parts.items():
            used[sources[call.watch_id].profile.name][name] += budget.token_cost(
                checker.config.models, call.model, part
            )
    return used


def _call_usage(tokens: TokenUsage, cost: int) -> Usage:
    return Counter(
        {kind: getattr(tokens, kind) for kind in _TOKEN_KINDS}, calls=1, warm=bool(tokens.cache_read), cost=cost
    )


def _total_tokens(tally: Usage) -> int:
    return sum(tally[kind] for kind in _TOKEN_KINDS)


def _format_usage(tally: Usage) -> str:
    read = _total_tokens(tally) - tally["output"]
    return f"{tally['calls']:,} calls, {read:,} tokens in, {tally['output']:,} out, {format_dollars(tally['cost'])}"


if __name__ == "__main__":
    sys.exit(print_results(run()))
