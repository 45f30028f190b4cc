"""A month of judged watches, beside a loop that sends the whole source at every check. See docs/evaluation.md."""

import os
import random
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from sqlmodel import col, select
from structlog.testing import capture_logs

from benchmarks.month import KINDS, Kind, Places, Source
from benchmarks.table import Row, show
from shared.spending import dollars
from shared.tables import ChangeRow, Check, Watch
from shared.tables.calls import ModelCall
from tests.support.github import Hub
from tests.support.models import Claude
from tests.support.notion import NotionServer
from tests.support.rounds import Rounds
from tests.support.site import Site
from tests.support.verdicts import asked, verdict
from tests.support.waiting import eventually
from worker.dispatch import dispatch
from worker.judging import leases
from worker.models import Tokens, pricing
from worker.services import service

TARGET = 50
START, MONTH, EVERY = datetime(2027, 4, 1, tzinfo=UTC), timedelta(days=30), timedelta(hours=3)
RULE = "it affects our customers, or what we pay"
LOOP = "You watch a source for a team. Read it, and list as JSON whatever in it is new and meets their rule."
REASON = "The change is about routine upkeep, and names neither customers nor prices."

Tally = Counter[str]  # changes, calls, costs, and each kind of token
_TOKENS = ("input", "output", "cache_read", "cache_write")


def run() -> list[Row]:
    return rows(*simulate(KINDS, MONTH))


def simulate(kinds: Sequence[Kind], length: timedelta) -> tuple[dict[str, Tally], dict[str, Tally]]:
    """What Watchgate used and what the loop used, by kind of source."""
    chance, loop, sources = random.Random(0), defaultdict[str, Tally](Counter), dict[int, Source]()
    random.seed(0)  # for the schedule's jitter
    with _world() as (rounds, places, claude):
        for kind in kinds:
            for number in range(kind.watches):
                source = kind.source(f"{kind.name.lower().replace(' ', '-')}-{number}", kind, places)
                # Watches that began together would share the provider's cache until they had drifted apart.
                rounds.now = START + EVERY * chance.random()
                sources[rounds.add(f'if "{RULE}"', source.address, confirm=False)] = source
        # After every baseline, and before every last check.
        coming = {
            id_: sorted(
                START + EVERY + (length - 2.1 * EVERY) * chance.random()
                for _ in range(round(source.kind.changes * (length / MONTH)))
            )
            for id_, source in sources.items()
        }
        made = {id_: len(times) for id_, times in coming.items()}
        while (due := _next_due(rounds))[1] < START + length:
            id_, rounds.now = due
            source, places.hub.now = sources[id_], rounds.now
            while coming[id_] and coming[id_][0] <= rounds.now:
                coming[id_].pop(0)
                source.change()
            _check(rounds)
            loop[source.kind.name] += _whole_source(rounds, claude, source)
        return _used(rounds, sources, made), loop


def rows(ours: dict[str, Tally], loop: dict[str, Tally]) -> list[Row]:
    we, it = sum(ours.values(), Tally()), sum(loop.values(), Tally())
    cost, tokens = it["cost"] / we["cost"], _tokens(it) / _tokens(we)
    prefix, answers = we["prefix_cost"] / we["cost"], we["output_cost"] / we["cost"]
    return [
        Row("Model cost, against the loop", f"{cost:.1f} times less", f"{TARGET} times less", cost >= TARGET),
        Row("Tokens, against the loop", f"{tokens:.1f} times fewer", f"{TARGET} times fewer", tokens >= TARGET),
        Row("  the loop", _summary(it)),
        Row("  Watchgate", _summary(we)),
        Row("  changes judged", f"{we['changes']:,}"),
        Row("  the frozen prefix", f"{prefix:.0%} of the cost, from the cache in {we['warm']:,} calls"),
        Row("  the answers", f"{answers:.0%} of the cost"),
        *(
            Row(f"  {name}", f"{dollars(one['cost'])} against {dollars(theirs)}: {theirs / one['cost']:.0f} times less")
            for name, one in ours.items()
            for theirs in [loop[name]["cost"]]
        ),
    ]


@contextmanager
def _world() -> Iterator[tuple[Rounds, Places, Claude]]:
    with ExitStack() as stack:
        enter = stack.enter_context
        folder, claude = enter(TemporaryDirectory()), enter(Claude())
        places = Places(enter(Site()), enter(Hub()), enter(NotionServer(lambda: rounds.now)))
        connections = {"github": places.hub.connection(), "notion": places.notion.connection()}
        rounds = enter(closing(Rounds(f"sqlite:///{folder}/month.db", places.site, claude, connections=connections)))
        rounds.now = places.hub.now = START - timedelta(days=1)
        claude.clock, claude.answer = lambda: rounds.now.timestamp(), _answer
        enter(patch.dict(os.environ, places.hub.environment | places.notion.environment))
        enter(capture_logs())
        for name in connections:  # the pause between requests is in real time
            enter(patch.object(service(name), "spacing", 0))
        yield rounds, places, claude


def _answer(body: dict[str, Any]) -> dict[str, Any]:
    return {"items": [verdict(change, reason=REASON) for change in asked(body)["changes"]], "open_points": []}


def _next_due(rounds: Rounds) -> tuple[int, datetime]:
    with rounds.db.read() as session:
        return tuple(session.exec(select(Watch.id, Watch.due_at).order_by(col(Watch.due_at)).limit(1)).one())


def _check(rounds: Rounds) -> None:
    def recorded() -> bool:
        with rounds.db.read() as session:
            return not session.exec(select(Watch.id).where(col(Watch.lease).is_not(None))).first()

    dispatch(rounds.db, rounds.sweeper.sweep, rounds.now)
    eventually(recorded)
    leases.dispatch(rounds.db, rounds.sittings.judge, rounds.now, room=1)


def _whole_source(rounds: Rounds, claude: Claude, source: Source) -> Tally:
    """Counted by the same stand-in. Nothing is marked for caching, which at this interval would only cost more."""
    model, turn = rounds.models.first, {"role": "user", "content": f"{source.text()}\n\nRule: {RULE}"}
    with patch.object(claude, "answer", lambda _: []):
        body = {"model": model, "max_tokens": 4000, "system": LOOP, "messages": [turn]}
        usage = claude.route("POST", "/v1/messages", body)["usage"]
    claude.requests.clear()
    tokens = Tokens(usage["input_tokens"], usage["output_tokens"])
    return _call(tokens, pricing.cost(rounds.config.models, model, tokens))


def _used(rounds: Rounds, sources: dict[int, Source], made: dict[int, int]) -> dict[str, Tally]:
    """A failed check, or a change that was not judged, would pass for a saving."""
    if failed := [check.detail for check in rounds.all(Check) if check.outcome == "failed"]:
        raise RuntimeError(f"A check failed: {failed[0]}")
    used = {source.kind.name: Tally() for source in sources.values()}
    judged = Counter(row.watch_id for row in rounds.all(ChangeRow) if row.verdict)
    for id_, source in sources.items():
        if judged[id_] < made[id_]:
            raise RuntimeError(f"Of {made[id_]} changes to {source.name}, only {judged[id_]} were judged.")
        used[source.kind.name]["changes"] += judged[id_]
    for call in rounds.all(ModelCall):
        tokens = Tokens(call.input_tokens, call.output_tokens, call.cache_read_tokens, call.cache_write_tokens)
        used[sources[call.watch_id].kind.name] += _call(tokens, call.cost)
        parts = {"prefix_cost": replace(tokens, input=0, output=0), "output_cost": Tokens(output=tokens.output)}
        for name, part in parts.items():
            used[sources[call.watch_id].kind.name][name] += pricing.cost(rounds.config.models, call.model, part)
    return used


def _call(tokens: Tokens, cost: int) -> Tally:
    return Counter({kind: getattr(tokens, kind) for kind in _TOKENS}, calls=1, warm=bool(tokens.cache_read), cost=cost)


def _tokens(tally: Tally) -> int:
    return sum(tally[kind] for kind in _TOKENS)


def _summary(tally: Tally) -> str:
    read = _tokens(tally) - tally["output"]
    return f"{tally['calls']:,} calls, {read:,} tokens in, {tally['output']:,} out, {dollars(tally['cost'])}"


if __name__ == "__main__":
    sys.exit(show(run()))
