"""Checks a run against Watchgate's guarantees, using only what the endpoint and Slack received."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import jwt

from chaos.rig import Rig
from chaos.shop import Order, received_orders
from chaos.users import PriceDrop

# An outcome is late if it comes more than this long after recovery.
MAX_RECOVERY_SECONDS = 120
# An outcome is lost if it has not come after this many seconds.
OUTCOME_TIMEOUT = 240
ALLOWED_OUTCOMES = {"approve": ("done", "not done", "unknown"), "reject": ("rejected",), "read": ("alerted",)}


@dataclass
class RunReport:
    title: str
    violations: list[tuple[str, str]] = field(default_factory=list)  # each is a kind and a description
    facts: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        lines = [*self.facts, *(f"{kind.upper()}: {detail}" for kind, detail in self.violations)]
        return "\n  ".join([f"{'FAILED' if self.violations else 'passed'}  {self.title}", *lines])


def check_invariants(title: str, rig: Rig, drops: list[PriceDrop], recovered_at: float) -> RunReport:
    orders = received_orders(rig.site.requests)
    keys = jwt.PyJWKSet.from_json((rig.home / "keys/public.json").read_text())
    outcomes = Counter(drop.outcome or "open" for drop in drops)
    repeated = sum(len(drop.messages) > 1 for drop in drops)
    slowest = max((drop.ended_at or 0) - (drop.recovered_at or recovered_at) for drop in drops)
    report = RunReport(title, list(find_violations(drops, orders, keys, recovered_at)))
    report.facts = [
        f"{len(drops)} changes: {', '.join(f'{count} {name}' for name, count in outcomes.most_common())}",
        f"{len(orders)} orders, {sum(not order.id for order in orders)} of them by tools; "
        f"{repeated} messages repeated; last outcome {max(slowest, 0):.0f} s after recovery",
    ]
    if (ledger := rig.system.cli("ledger", "verify")).returncode:
        report.violations.append(("ledger", ledger.stderr.strip()))
    return report


def find_violations(
    drops: list[PriceDrop], orders: list[Order], keys: jwt.PyJWKSet, recovered_at: float
) -> Iterator[tuple[str, str]]:
    by_change = defaultdict(list)
    for order in orders:
        by_change[order.payload.get("source"), order.payload.get("new")].append(order)
        if order.id and not _has_valid_grant(order, keys):
            yield "no grant", f"order {order.id} is not what the gate signed"
    for drop in drops:
        drop_orders = by_change.pop((drop.source, str(drop.price)), [])
        for kind, detail in _price_drop_violations(drop, drop_orders, recovered_at):
            yield kind, f"{drop.name}: {detail} {' '.join(drop.proposals)}".strip()
    for source, price in by_change:
        yield "no approval", f"an order for {source} at {price}, which matches no price drop"


def find_duplicate_posts(drops: list[PriceDrop], excused: Callable[[PriceDrop], bool]) -> list[tuple[str, str]]:
    copies = [*drops, *(replace(drop, messages=dict.fromkeys(drop.confirmations)) for drop in drops)]
    return [("posted twice", drop.name) for drop in copies if len(drop.messages) > 1 and not excused(drop)]


def _has_valid_grant(order: Order, keys: jwt.PyJWKSet) -> bool:
    """Verify the grant as an endpoint would, without using Watchgate's code."""
    try:
        key = keys[jwt.get_unverified_header(order.grant)["kid"]]
        claims = json.loads(jwt.api_jws.decode(order.grant, key.key, ["EdDSA"]))
    except (jwt.PyJWTError, KeyError):
        return False
    return bool((claims["jti"], claims["action"]["payload"]) == (order.id, order.payload))


def _price_drop_violations(drop: PriceDrop, orders: list[Order], recovered_at: float) -> Iterator[tuple[str, str]]:
    if len(orders) > 1:
        yield "duplicate", f"{len(orders)} orders"
    if len(drop.proposals) > 1:
        yield "duplicate", f"{len(drop.proposals)} proposals"
    approved_at = drop.pressed_at if drop.intent == "approve" else None
    if any(
        approved_at is None or order.at < approved_at or order.id not in (None, *drop.proposals) for order in orders
    ):
        yield "no approval", "an order that nobody had approved"
    if any(not order.id and json.dumps(order.payload, indent=2) not in drop.card_text for order in orders):
        yield "not as shown", "a tool got other arguments than its card showed"
    if orders and drop.outdated:
        yield "outdated", "an order although the price had risen again before the press"
    for outcome in drop.outcomes:
        if outcome not in ALLOWED_OUTCOMES[drop.intent]:
            yield "wrong outcome", f"shown as {outcome}, but the user's intent was to {drop.intent} it"
        elif drop.intent != "read" and drop.pressed_at is None:
            yield "wrong outcome", f"shown as {outcome}, with no press"
        if (outcome, bool(orders)) in (("done", False), ("not done", True)):
            yield "false outcome", f"shown as {outcome}, with {len(orders)} orders"
    if drop.outcome and drop.outcome not in drop.messages.values():
        yield "stale", f"the card showed {drop.outcome}, but ended in an earlier state"
    if not drop.messages:
        yield "change lost", "nothing was posted"
    elif not drop.outcome:
        yield "approval lost" if drop.press_due is None else "press refused", "the card shows no outcome"
    elif not drop.ended_at:
        yield "no notice", f"{drop.outcome}, with no notice in the thread"
    elif (delay := drop.ended_at - (drop.recovered_at or recovered_at)) > MAX_RECOVERY_SECONDS:
        yield "late", f"{drop.outcome} {delay:.0f} s after recovery"
