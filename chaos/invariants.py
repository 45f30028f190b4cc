"""The verdict, from nothing but what the endpoint and Slack received."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import jwt

from chaos.rig import Rig
from chaos.users import PriceDrop
from tests.support.site import RecordedRequest

MAX_RECOVERY_SECONDS = 120  # seconds from recovery to an outcome
OUTCOME_TIMEOUT = 240  # what comes between the two is late; what has not come by then is lost
ALLOWED_OUTCOMES = {"approve": ("done", "not done", "unknown"), "reject": ("rejected",), "read": ("alerted",)}


@dataclass(frozen=True)
class Order:
    body: dict[str, Any]
    at: float


@dataclass
class RunReport:
    title: str
    violations: list[tuple[str, str]] = field(default_factory=list)  # the promise that was broken, and how
    facts: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        lines = [*self.facts, *(f"{kind.upper()}: {detail}" for kind, detail in self.violations)]
        return "\n  ".join([f"{'FAILED' if self.violations else 'passed'}  {self.title}", *lines])


def check_invariants(title: str, rig: Rig, stories: list[PriceDrop], recovered_at: float) -> RunReport:
    orders = [
        Order(seen.json, rig.order_times.get(seen.json["id"], float("inf")))
        for seen in complete_orders(rig.site.requests)
    ]
    keys = jwt.PyJWKSet.from_json((rig.home / "keys/public.json").read_text())
    outcomes = Counter(story.outcome or "open" for story in stories)
    repeated = sum(len(story.messages) > 1 for story in stories)
    slowest = max((story.ended_at or 0) - (story.recovered_at or recovered_at) for story in stories)
    verdict = RunReport(title, list(find_violations(stories, orders, keys, recovered_at)))
    verdict.facts = [
        f"{len(stories)} changes: {', '.join(f'{count} {name}' for name, count in outcomes.most_common())}",
        f"{len(orders)} orders; {repeated} messages repeated; last outcome {max(slowest, 0):.0f} s after recovery",
    ]
    if (ledger := rig.team.cli("ledger", "verify")).returncode:
        verdict.violations.append(("ledger", ledger.stderr.strip()))
    return verdict


def complete_orders(requests: list[RecordedRequest]) -> list[RecordedRequest]:
    """The orders among them. A request whose connection was cut before its body had come is none."""
    return [one for one in requests if one.method == "POST" and len(one.body) == int(one.headers["Content-Length"])]


def find_violations(
    stories: list[PriceDrop], orders: list[Order], keys: jwt.PyJWKSet, recovered_at: float
) -> Iterator[tuple[str, str]]:
    by_change = defaultdict(list)
    for order in orders:
        by_change[order.body["payload"].get("source"), order.body["payload"].get("new")].append(order)
        if not _has_valid_grant(order, keys):
            yield "no grant", f"order {order.body['id']} is not what the gate signed"
    for story in stories:
        for kind, detail in _price_drop_violations(
            story, by_change.pop((story.source, str(story.price)), []), recovered_at
        ):
            yield kind, f"{story.name}: {detail} {' '.join(story.proposals)}".strip()
    for source, price in by_change:
        yield "no approval", f"an order for {source} at {price}, which was no change"


def find_duplicate_posts(stories: list[PriceDrop], excused: Callable[[PriceDrop], bool]) -> list[tuple[str, str]]:
    return [("posted twice", story.name) for story in stories if len(story.messages) > 1 and not excused(story)]


def _has_valid_grant(order: Order, keys: jwt.PyJWKSet) -> bool:
    """Checked as an endpoint would, without Watchgate's code."""
    try:
        key = keys[jwt.get_unverified_header(order.body["grant"])["kid"]]
        claims = json.loads(jwt.api_jws.decode(order.body["grant"], key.key, ["EdDSA"]))
    except (jwt.PyJWTError, KeyError):
        return False
    return bool((claims["jti"], claims["action"]["payload"]) == (order.body["id"], order.body["payload"]))


def _price_drop_violations(story: PriceDrop, orders: list[Order], recovered_at: float) -> Iterator[tuple[str, str]]:
    if len(orders) > 1:
        yield "twice", f"{len(orders)} orders"
    if len(story.proposals) > 1:
        yield "twice", f"{len(story.proposals)} proposals"
    approved_at = story.pressed_at if story.intent == "approve" else None
    if any(
        approved_at is None or order.at < approved_at or order.body["id"] not in story.proposals for order in orders
    ):
        yield "no approval", "an order that nobody had approved"
    if orders and story.outdated:
        yield "outdated", "an order at a price that was gone before the press"
    for outcome in story.outcomes:
        if outcome not in ALLOWED_OUTCOMES[story.intent]:
            yield "wrong outcome", f"shown as {outcome}, where people were to {story.intent} it"
        elif story.intent != "read" and story.pressed_at is None:
            yield "wrong outcome", f"shown as {outcome}, with no press"
        if (outcome, bool(orders)) in (("done", False), ("not done", True)):
            yield "untrue", f"shown as {outcome}, with {len(orders)} orders"
    if story.outcome and story.outcome not in story.messages.values():
        yield "stale", f"the card went back from {story.outcome}, and stayed so"
    if not story.messages:
        yield "change lost", "nothing was posted"
    elif not story.outcome:
        yield "approval lost" if story.press_due is None else "press refused", "the card shows no outcome"
    elif not story.ended_at:
        yield "untold", f"{story.outcome}, with no notice in the thread"
    elif (took := story.ended_at - (story.recovered_at or recovered_at)) > MAX_RECOVERY_SECONDS:
        yield "late", f"{story.outcome} {took:.0f} s after recovery"
