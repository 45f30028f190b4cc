"""Runs that kill a process at each named step, with one price drop for each kill. Also the sabotage runs."""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import cycle
from pathlib import Path

from chaos.invariants import OUTCOME_TIMEOUT, RunReport, check_invariants, find_duplicate_posts
from chaos.patches import SHORT_QUEUE_LEASE, max_lease_seconds
from chaos.rig import INITIAL_PRICE, Rig, create_rig
from chaos.shop import ORDER_CLAUSES
from chaos.steps import STEPS, STEPS_BY_NAME, KillTrap, Step
from chaos.users import PriceDrop, SimulatedUsers
from tests.support.system import SlackChannel
from tests.support.waiting import eventually

KillPoint = tuple[str, str]  # a step's name, and "before", "after" or "committed"
# The earliest steps have the longest leases. They run last, so that no later kill interrupts their recovery.
ALL_KILL_POINTS = [(step.name, moment) for step in reversed(STEPS) for moment in step.moments]
STEP_TIMEOUT = 60

# The patch that removes a safeguard, the kill that is then harmful, and the violation that must be reported.
SABOTAGE_CASES = [
    ("no claim before acting", ("act", "after"), "duplicate"),
    ("no claim before acting", ("call the HTTP tool", "after"), "duplicate"),
    ("no claim before acting", ("call the MCP tool", "after"), "duplicate"),
    ("no vote before signing", ("post the card", "after"), "no approval"),
    ("no recheck", ("relay the risen price", "after"), "outdated"),
    ("no lease expiry", ("relay the draft", "before"), "change lost"),
    ("no claim timeout", ("act", "before"), "approval lost"),
    ("no search before posting again", ("post the alert", "after"), "posted twice"),
]


def run_kills(
    kills: Sequence[KillPoint],
    setup: str,
    home: Path,
    patches: Sequence[str] = (),
    timeout: float = OUTCOME_TIMEOUT,
) -> RunReport:
    """Run one price drop for each kill.

    Each starts as soon as the previously killed process has restarted, so that their waits for leases overlap.
    """
    with create_rig(setup, home) as rig, SimulatedUsers(rig) as users:
        rig.start(patches)
        steps = [STEPS_BY_NAME[name] for name, _ in kills]
        # With a day between checks, only recovery can lead to an outcome.
        channels = rig.create_watches([f"every 1d {clause}" for clause in _action_clauses(steps)])
        bot_deaths = []
        for channel, step, (_, moment) in zip(channels, steps, kills, strict=True):
            died_at = _run_kill(rig, users, channel, step, moment)
            if died_at and step.process == "bot":
                bot_deaths.append(died_at)
        recovered_at = time.monotonic()
        users.wait_for_outcomes(timeout, max_lease_seconds(patches))
        report = check_invariants(f"{len(kills)} kills at named steps on {setup}", rig, users.price_drops, recovered_at)
        report.violations += _receipt_violations(rig, users.price_drops)
    for drop in reversed(users.price_drops):
        if drop.recovered_at is None:
            report.violations.append(("never reached", drop.name))
        elif drop.ended_at:
            report.facts.append(f"{drop.name}: {drop.outcome} in {max(drop.ended_at - drop.recovered_at, 0):.0f} s")
    excused = partial(posted_after_lease_expiry, bot_deaths) if "short leases" in patches else lambda _: False
    report.violations += find_duplicate_posts(users.price_drops, excused)
    return report


def _action_clauses(steps: Sequence[Step]) -> Iterator[str]:
    """Yield each step's `then` clause. The steps that all kinds of order share take these kinds in turn."""
    for step, kind in zip(steps, cycle(ORDER_CLAUSES)):
        yield "" if step.reached_by == "alert" else ORDER_CLAUSES[step.order or kind]


def posted_after_lease_expiry(bot_deaths: Sequence[float], drop: PriceDrop) -> bool:
    """Return whether a duplicate message can be explained by a starved bot that posted after its lease expired.

    If a bot died between the two copies, it cannot: the next bot should have found the first copy.
    """
    first, *_, last = sorted(map(float, drop.messages))
    return first >= drop.dropped_at + SHORT_QUEUE_LEASE and not any(first < death < last for death in bot_deaths)


def run_all_kills(setup: str, home: Path) -> RunReport:
    """Run every kill. One kill can delay the recovery from another, so any that is late is run again alone."""
    report = run_kills(ALL_KILL_POINTS, setup, home / "together")
    for number, kill in enumerate(ALL_KILL_POINTS):
        prefix = f"{', '.join(kill)}:"
        late = [(kind, detail) for kind, detail in report.violations if kind == "late" and detail.startswith(prefix)]
        if late:
            alone = run_kills([kill], setup, home / f"alone-{number}")
            report.violations = [violation for violation in report.violations if violation not in late]
            report.violations += alone.violations
            report.facts.append(f"late in the combined run, so repeated alone: {alone.facts[-1]}")
    return report


def run_sabotage(patch: str, kill: KillPoint, expected: str, home: Path, timeout: float = 30) -> RunReport:
    """Remove one safeguard. The run passes only if the `expected` violation is then detected."""
    violations = run_kills([kill], "sqlite", home, ["short leases", patch], timeout).violations
    report = RunReport(
        f"sabotage: {patch} ({kill[0]})", facts=[f"detected {kind}: {detail}" for kind, detail in violations]
    )
    if expected not in dict(violations):
        report.violations.append(("not detected", f"the checker should have reported “{expected}”"))
    return report


def _run_kill(rig: Rig, users: SimulatedUsers, channel: SlackChannel, step: Step, moment: str) -> float | None:
    """Drop a price and kill at `step`. Return the wall-clock time of death, or None if the step was not reached."""
    trap = KillTrap(rig.home)
    [process] = [process for process in rig.processes if process.name == step.process]
    starts = process.start_count()
    after_card = step.reached_by.endswith("press")

    def arm(drop: PriceDrop | None = None) -> None:
        # The ways in which this watch can appear in the arguments of a step's function.
        patterns = [channel.id, rf"\bmandate={channel.number}\b", f"lane='{channel.number}'"]
        patterns.append(rf"\[(\d+, )*{channel.number}(, \d+)*\]")  # in a batch
        trap.arm(step, moment, "|".join([*patterns, *(drop.proposals if drop else ())]))
        if step.reached_by == "refused press":
            # A single failure could go to a repeated press from an earlier scenario.
            rig.slack.fail("users.info", "internal_error", times=1000)
        if drop and step.reached_by == "late press":
            drop.outdated = True
            channel.price(INITIAL_PRICE)

    if not after_card:
        arm()
    intent = "read" if step.reached_by == "alert" else "approve"
    drop = users.drop_price(channel, intent, name=f"{step.name}, {moment}", before_press=arm if after_card else None)
    deadline = time.monotonic() + STEP_TIMEOUT
    while not (trap.has_fired() and (drop.pressed_at or not after_card)):
        if time.monotonic() > deadline:
            drop.before_press = None
            trap.disarm()
            rig.slack.clear_faults()
            return None
        time.sleep(0.05)
    rig.slack.clear_faults()
    died_at = time.time()
    eventually(lambda: process.start_count() > starts, 60)
    drop.recovered_at = time.monotonic()
    return died_at


def _receipt_violations(rig: Rig, drops: list[PriceDrop]) -> list[tuple[str, str]]:
    """Verify the receipt of one action for each kind of outcome."""
    violations = []
    file = rig.home / "receipt.json"
    for drop in {drop.outcome: drop for drop in drops if drop.outcome and drop.proposals}.values():
        file.write_text(rig.system.cli("receipt", min(drop.proposals)).stdout)
        if (result := rig.system.cli("receipt", "verify", file)).returncode:
            violations.append(("receipt", f"{drop.name}: {result.stderr.strip()}"))
    return violations
