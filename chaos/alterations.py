"""Changes made to a process from outside: shorter leases for CI, and safeguards taken out to test the judge."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

from chaos.steps import locate
from shared import queues
from shared.claims import Claimed
from shared.values import utcnow

# Seconds, under "short leases": of a row in a queue, and of the others.
SHORT_ROW, SHORT = 4, 6
LEASES = ("worker.dispatch:LEASE", "gate.claims:SILENT_AFTER")


def longest_lease(alterations: Sequence[str] = ()) -> float:
    if "short leases" in alterations:
        return SHORT
    return max(queues.LEASE, *(getattr(*locate(name)) for name in LEASES)).total_seconds()


def _replace(function: str, value: Any) -> None:
    setattr(*locate(function), value)


def _short_leases() -> None:
    queues.take.__defaults__ = (timedelta(seconds=SHORT_ROW),)
    for name in LEASES:
        _replace(name, timedelta(seconds=SHORT))


def _no_claim() -> None:
    _replace("shared.gate_client:GateClient.claim", lambda *_: Claimed(deadline=utcnow() + timedelta(seconds=15)))


def _no_vote() -> None:
    _replace("gate.signing:approvals", lambda *_: ["U02"])
    _replace("gate.signing:grant_if_standing", getattr(*locate("gate.signing:grant_if_approved")))


def _no_fresh_check() -> None:
    _replace("worker.rechecks:Rechecker.recheck", lambda _, asked: asked.answer("same", ""))


def _no_expiry() -> None:
    queues.take.__defaults__ = (timedelta(days=1),)


def _no_timers() -> None:
    _replace("gate.timers:tick", lambda _: False)


def _no_look() -> None:
    _replace("bot.courier:Courier._find", lambda *_: None)


ALTERATIONS: dict[str, Callable[[], None]] = {
    "short leases": _short_leases,
    "no claim before acting": _no_claim,
    "no vote before signing": _no_vote,
    "no fresh check": _no_fresh_check,
    "no end to a lease": _no_expiry,
    "no timer on a claim": _no_timers,
    "no look before posting again": _no_look,
}
