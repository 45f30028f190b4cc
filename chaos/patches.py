"""Monkeypatches that the launcher applies: shorter leases for CI, and removed safeguards for the sabotage runs."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

from chaos.steps import resolve_attribute
from shared.jobs import queue
from shared.protocol.claims import ClaimAccepted
from shared.values import utcnow

# The seconds that "short leases" gives to a queue row's lease, and to each of LEASE_CONSTANTS.
SHORT_QUEUE_LEASE = 4
SHORT_LEASE = 6
LEASE_CONSTANTS = ("worker.checks.dispatch:CHECK_LEASE", "gate.claims:REPORT_TIMEOUT")


def max_lease_seconds(patches: Sequence[str] = ()) -> float:
    if "short leases" in patches:
        return SHORT_LEASE
    return max(queue.LEASE_DURATION, *(getattr(*resolve_attribute(name)) for name in LEASE_CONSTANTS)).total_seconds()


def _patch(path: str, value: Any) -> None:
    setattr(*resolve_attribute(path), value)


def _set_queue_lease(duration: timedelta) -> None:
    """Replace the default argument. It was bound at import, so patching LEASE_DURATION would have no effect."""
    queue.lease_due_rows.__defaults__ = (duration,)


def _shorten_leases() -> None:
    _set_queue_lease(timedelta(seconds=SHORT_QUEUE_LEASE))
    for name in LEASE_CONSTANTS:
        _patch(name, timedelta(seconds=SHORT_LEASE))


def _skip_claim() -> None:
    _patch(
        "shared.protocol.client:GateClient.claim", lambda *_: ClaimAccepted(deadline=utcnow() + timedelta(seconds=15))
    )


def _skip_vote() -> None:
    _patch("gate.signing:valid_approvals", lambda *_: ["U02"])
    _patch("gate.signing:grant_if_standing", getattr(*resolve_attribute("gate.signing:grant_if_approved")))


def _skip_recheck() -> None:
    _patch("worker.checks.recheck:Rechecker.recheck", lambda _, recheck: recheck.result("same", ""))


def _disable_lease_expiry() -> None:
    _set_queue_lease(timedelta(days=1))


def _disable_timers() -> None:
    _patch("gate.timers:run_due_timers", lambda _: False)


def _skip_duplicate_search() -> None:
    _patch("bot.slack.sender:SlackSender._find_posted", lambda *_: None)


PATCHES: dict[str, Callable[[], None]] = {
    "short leases": _shorten_leases,
    "no claim before acting": _skip_claim,
    "no vote before signing": _skip_vote,
    "no recheck": _skip_recheck,
    "no lease expiry": _disable_lease_expiry,
    "no claim timeout": _disable_timers,
    "no search before posting again": _skip_duplicate_search,
}
