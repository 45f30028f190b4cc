"""The model cost of a simulated month of watches, compared with a loop that sends the whole source at every check.

The sources' sizes and rates of change are estimates that were fixed before the first run. None of them is a mailbox.
The loop does not use the prompt cache, which would cost it more at a three-hour interval.
docs/explanation/performance.md has the results.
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

TARGET_RATIO = 50
START = datetime(2027, 4, 1, tzinfo=UTC)
MONTH = timedelta(days=30)
CHECK_INTERVAL = timedelta(hours=3)
RULE = "it affects our customers, or what we pay"
BASELINE_PROMPT = "You watch a source for a team. Read it, and list as JSON whatever in it is new and meets their rule."
REASON = "The change is about routine upkeep, and names neither customers nor prices."

Usage = Counter[str]  # changes, calls, costs, and each kind of token
_TOKEN_KINDS = ("input", "output", "cache_read", "cache_write")

_WORDS = """the of and to in for with that is on as by from this our will are not when each customer service release
account update request support version team data report order price project change system policy server product
payment access storage network feature problem invoice contract security settings delivery available include provide
improve require remove between during without several new open large public"""


@dataclass(frozen=True)
class FakeServers:
    site: Site
    github: GitHubServer
    notion: NotionServer


class SimulatedSource:
    """A list of entries with random text. By default, a change adds an entry and removes the oldest."""

    address: str

    def __init__(self, name: str, profile: "SourceProfile", servers: FakeServers) -> None:
        self.name = name
        self.profile = profile
        self.servers = servers
        self.random = Random(name)
        self.entries = [self.random_entry() for _ in range(profile.entries)]
        self.changes = 0
        self.set_up()

    def random_text(self, words: int) -> str:
        return " ".join(self.random.choices(_WORDS.split(), k=words)).capitalize()

    def random_entry(self) -> tuple[str, str]:
        return self.random_text(6), f"{self.random_text(self.profile.words - 6)}."

    def text(self) -> str:
        """Return the visible text, without markup, ids, links or dates."""
        return "\n".join(f"{title}\n{body}" for title, body in self.entries)

    def change(self) -> None:
        self.entries = [self.random_entry(), *self.entries[:-1]]
        self.publish()

    def rewrite_entry(self) -> int:
        """Replace the last sentence of one entry, and return that entry's index."""
        index = self.changes % len(self.entries)
        self.changes += 1
        title, body = self.entries[index]
        self.entries[index] = title, f"{body.rsplit(' ', 10)[0]} {self.random_text(10)}."
        return index

    def set_up(self) -> None:
        self.publish()

    def publish(self) -> None:
        raise NotImplementedError

    def serve(self, body: str, content_type: str) -> None:
        self.address = self.servers.site.serve(f"/{self.name}", body, headers={"Content-Type": content_type})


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
    """Unlike in a feed, the removal of the oldest entry also counts as a change."""

    def publish(self) -> None:
        records = [{"id": title.replace(" ", "-"), "title": title, "text": body} for title, body in self.entries]
        self.serve(json.dumps(records), "application/json")


class IssuesSource(SimulatedSource):
    listing = "issues"

    def set_up(self) -> None:
        self.repository = self.servers.github.repository(f"acme/{self.name}")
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
        self.address = board.link
        self.pages = [board.add(title, Notes=body) for title, body in self.entries]

    def change(self) -> None:
        index = self.rewrite_entry()
        self.pages[index].edit(Notes=self.entries[index][1])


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


def run() -> list[ResultRow]:
    return result_rows(*simulate(SOURCE_PROFILES, MONTH))


def simulate(profiles: Sequence[SourceProfile], length: timedelta) -> tuple[dict[str, Usage], dict[str, Usage]]:
    """Return the usage of Watchgate and of the loop, each by profile name."""
    rng = random.Random(0)
    loop = defaultdict[str, Usage](Counter)
    sources = dict[int, SimulatedSource]()
    random.seed(0)  # for the schedule's jitter
    with _simulation() as (checker, servers, claude):
        for profile in profiles:
            for number in range(profile.watches):
                source = profile.source(f"{profile.name.lower().replace(' ', '-')}-{number}", profile, servers)
                # Watches that began together would share the provider's cache until they had drifted apart.
                checker.now = START + CHECK_INTERVAL * rng.random()
                sources[checker.add(f'if "{RULE}"', source.address, confirm=False)] = source
        # Changes happen after every watch's baseline, and before every watch's last check.
        change_times = {
            id_: sorted(
                START + CHECK_INTERVAL + (length - 2.1 * CHECK_INTERVAL) * rng.random()
                for _ in range(round(source.profile.changes * (length / MONTH)))
            )
            for id_, source in sources.items()
        }
        change_counts = {id_: len(times) for id_, times in change_times.items()}
        while (due := _next_due(checker))[1] < START + length:
            id_, checker.now = due
            source = sources[id_]
            servers.github.now = checker.now
            while change_times[id_] and change_times[id_][0] <= checker.now:
                change_times[id_].pop(0)
                source.change()
            _check_and_judge(checker)
            loop[source.profile.name] += _baseline_usage(checker, claude, source)
        return _watchgate_usage(checker, sources, change_counts), loop


def result_rows(watchgate: dict[str, Usage], loop: dict[str, Usage]) -> list[ResultRow]:
    watchgate_total = sum(watchgate.values(), Usage())
    loop_total = sum(loop.values(), Usage())
    cost = loop_total["cost"] / watchgate_total["cost"]
    tokens = _total_tokens(loop_total) / _total_tokens(watchgate_total)
    prefix = watchgate_total["prefix_cost"] / watchgate_total["cost"]
    answers = watchgate_total["output_cost"] / watchgate_total["cost"]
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
        ResultRow("  the loop", _format_usage(loop_total)),
        ResultRow("  Watchgate", _format_usage(watchgate_total)),
        ResultRow("  changes judged", f"{watchgate_total['changes']:,}"),
        ResultRow("  the cached prefix", f"{prefix:.0%} of the cost, with {watchgate_total['warm']:,} cache hits"),
        ResultRow("  the answers", f"{answers:.0%} of the cost"),
        *(ResultRow(f"  {name}", _format_costs(watchgate[name]["cost"], loop[name]["cost"])) for name in watchgate),
    ]


@contextmanager
def _simulation() -> Iterator[tuple[CheckHarness, FakeServers, ClaudeServer]]:
    with ExitStack() as stack:
        enter = stack.enter_context
        folder = enter(TemporaryDirectory())
        claude = enter(ClaudeServer())
        servers = FakeServers(enter(Site()), enter(GitHubServer()), enter(NotionServer(lambda: checker.now)))
        connections = {"github": servers.github.connection(), "notion": servers.notion.connection()}
        checker = enter(
            closing(CheckHarness(Storage().main_database(folder), servers.site, claude, connections=connections))
        )
        checker.now = servers.github.now = START - timedelta(days=1)
        claude.clock = lambda: checker.now.timestamp()
        claude.answer = _fake_verdicts
        enter(patch.dict(os.environ, servers.github.environment | servers.notion.environment))
        enter(capture_logs())
        for name in connections:  # the pause between requests is in real time
            enter(patch.object(resolve_name(INTEGRATIONS[name].reader), "request_interval", 0))
        yield checker, servers, claude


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
    """Return the usage of one call by the loop. The same stand-in counts its tokens, and nothing is cached."""
    model = checker.models.primary_model
    message = {"role": "user", "content": f"{source.text()}\n\nRule: {RULE}"}
    with patch.object(claude, "answer", lambda _: []):
        body = {"model": model, "max_tokens": 4000, "system": BASELINE_PROMPT, "messages": [message]}
        usage = claude.route("POST", "/v1/messages", body)["usage"]
    claude.requests.clear()
    tokens = TokenUsage(usage["input_tokens"], usage["output_tokens"])
    return _call_usage(tokens, budget.token_cost(checker.config.models, model, tokens))


def _watchgate_usage(
    checker: CheckHarness, sources: dict[int, SimulatedSource], change_counts: dict[int, int]
) -> dict[str, Usage]:
    """Return the usage by profile name. Raise after a failed check or an unjudged change, which look like savings."""
    if failed := [check.detail for check in checker.all_rows(CheckRow) if check.outcome == "failed"]:
        raise RuntimeError(f"A check failed: {failed[0]}")
    usage = {source.profile.name: Usage() for source in sources.values()}
    judged = Counter(row.watch_id for row in checker.all_rows(ChangeRow) if row.verdict)
    for id_, source in sources.items():
        if judged[id_] < change_counts[id_]:
            raise RuntimeError(f"Of {change_counts[id_]} changes to {source.name}, only {judged[id_]} were judged.")
        usage[source.profile.name]["changes"] += judged[id_]
    for call in checker.all_rows(ModelCall):
        tokens = TokenUsage(call.input_tokens, call.output_tokens, call.cache_read_tokens, call.cache_write_tokens)
        usage[sources[call.watch_id].profile.name] += _call_usage(tokens, call.cost)
        parts = {"prefix_cost": replace(tokens, input=0, output=0), "output_cost": TokenUsage(output=tokens.output)}
        for name, part in parts.items():
            usage[sources[call.watch_id].profile.name][name] += budget.token_cost(
                checker.config.models, call.model, part
            )
    return usage


def _call_usage(tokens: TokenUsage, cost: int) -> Usage:
    return Counter(
        {kind: getattr(tokens, kind) for kind in _TOKEN_KINDS}, calls=1, warm=bool(tokens.cache_read), cost=cost
    )


def _total_tokens(usage: Usage) -> int:
    return sum(usage[kind] for kind in _TOKEN_KINDS)


def _format_costs(cost: int, loop_cost: int) -> str:
    return f"{format_dollars(cost)} against {format_dollars(loop_cost)}: {loop_cost / cost:.0f} times less"


def _format_usage(usage: Usage) -> str:
    read = _total_tokens(usage) - usage["output"]
    return f"{usage['calls']:,} calls, {read:,} tokens in, {usage['output']:,} out, {format_dollars(usage['cost'])}"


if __name__ == "__main__":
    sys.exit(print_results(run()))
