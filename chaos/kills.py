"""One story for each moment of each step, in which the process that takes the step is killed."""

import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from chaos.invariants import OUTCOME_TIMEOUT, RunReport, check_invariants, find_duplicate_posts
from chaos.patches import SHORT_QUEUE_LEASE, max_lease_seconds
from chaos.rig import INITIAL_PRICE, Rig, create_rig
from chaos.steps import STEPS, STEPS_BY_NAME, KillTrap, Step
from chaos.users import PriceDrop, SimulatedUsers
from tests.support.system import SlackChannel
from tests.support.waiting import eventually

KillPoint = tuple[str, str]  # a step's name, and the moment
# The earliest steps have the longest leases. They go last, so that no later kill falls into their recovery.
ALL_KILL_POINTS = [(step.name, moment) for step in reversed(STEPS) for moment in step.moments]
STEP_TIMEOUT = 60

# A safeguard to take out, the kill that then does harm, and what the judge must call it.
SABOTAGE_CASES = [
    ("no claim before acting", ("act", "after"), "twice"),
    ("no vote before signing", ("post the card", "after"), "no approval"),
    ("no fresh check", ("relay the risen price", "after"), "outdated"),
    ("no end to a lease", ("relay the draft", "before"), "change lost"),
    ("no timer on a claim", ("act", "before"), "approval lost"),
    ("no look before posting again", ("post the alert", "after"), "posted twice"),
]


def run_kills(
    kills: Sequence[KillPoint],
    setup: str,
    home: Path,
    alterations: Sequence[str] = (),
    timeout: float = OUTCOME_TIMEOUT,
) -> RunReport:
    """Each story starts when the last one's process is back, so their waits for leases overlap."""
    with create_rig(setup, home) as rig, SimulatedUsers(rig) as people:
        rig.start(alterations)
        # With a day between checks, only recovery can bring a story to its end.
        rooms = rig.create_watches(
            ["every 1d" + " then call shop" * (STEPS_BY_NAME[name].reached_by != "alert") for name, _ in kills]
        )
        bot_deaths = []
        for slack_channel, (name, moment) in zip(rooms, kills, strict=True):
            if (died_at := _run_kill(rig, people, slack_channel, STEPS_BY_NAME[name], moment)) and STEPS_BY_NAME[
                name
            ].process == "bot":
                bot_deaths.append(died_at)
        recovered_at = time.monotonic()
        people.wait_for_outcomes(timeout, max_lease_seconds(alterations))
        verdict = check_invariants(
            f"{len(kills)} kills at named steps on {setup}", rig, people.price_drops, recovered_at
        )
        verdict.violations += _receipt_violations(rig, people.price_drops)
    for story in reversed(people.price_drops):
        if story.recovered_at is None:
            verdict.violations.append(("never reached", story.name))
        elif story.ended_at:
            verdict.facts.append(
                f"{story.name}: {story.outcome} in {max(story.ended_at - story.recovered_at, 0):.0f} s"
            )
    excused = partial(posted_after_lease_expiry, bot_deaths) if "short leases" in alterations else lambda _: False
    verdict.violations += find_duplicate_posts(people.price_drops, excused)
    return verdict


def posted_after_lease_expiry(bot_deaths: Sequence[float], story: PriceDrop) -> bool:
    """A starved bot can post after its lease has passed on. Not so if the next holder had the first copy to find."""
    first, *_, last = sorted(map(float, story.messages))
    return first >= story.dropped_at + SHORT_QUEUE_LEASE and not any(first < death < last for death in bot_deaths)


def run_all_kills(setup: str, home: Path) -> RunReport:
    """Other stories' kills can fall into one's recovery. So a late story is played again by itself, and judged then."""
    verdict = run_kills(ALL_KILL_POINTS, setup, home / "together")
    for number, kill in enumerate(ALL_KILL_POINTS):
        if late := [one for one in verdict.violations if one[0] == "late" and one[1].startswith(f"{', '.join(kill)}:")]:
            alone = run_kills([kill], setup, home / f"alone-{number}")
            verdict.violations = [one for one in verdict.violations if one not in late] + alone.violations
            verdict.facts.append(f"late among the others, and by itself: {alone.facts[-1]}")
    return verdict


def run_sabotage(alteration: str, kill: KillPoint, expected: str, home: Path, timeout: float = 30) -> RunReport:
    found = run_kills([kill], "sqlite", home, ["short leases", alteration], timeout).violations
    verdict = RunReport(f"the judge notices {alteration}", facts=[f"found {kind}: {detail}" for kind, detail in found])
    if expected not in dict(found):
        verdict.violations.append(("blind", f"it should have found “{expected}”"))
    return verdict


def _run_kill(rig: Rig, people: SimulatedUsers, slack_channel: SlackChannel, step: Step, moment: str) -> float | None:
    """Returns when the process died, by the wall clock."""
    trap = KillTrap(rig.home)
    [member] = [member for member in rig.processes if member.name == step.process]
    lives = member.start_count()
    after_card = step.reached_by.endswith("press")

    def arm(story: PriceDrop | None = None) -> None:
        marks = [slack_channel.id, rf"\bmandate={slack_channel.number}\b", f"lane='{slack_channel.number}'"]
        marks.append(rf"\[(\d+, )*{slack_channel.number}(, \d+)*\]")  # in a batch
        trap.arm(step, moment, "|".join([*marks, *(story.proposals if story else ())]))
        if step.reached_by == "refused press":
            rig.slack.fail("users.info", "internal_error")
        if story and step.reached_by == "late press":
            story.outdated = True
            slack_channel.price(INITIAL_PRICE)

    if not after_card:
        arm()
    intent = "read" if step.reached_by == "alert" else "approve"
    story = people.drop_price(
        slack_channel, intent, name=f"{step.name}, {moment}", before_press=arm if after_card else None
    )
    give_up = time.monotonic() + STEP_TIMEOUT
    while not (trap.has_fired() and (story.pressed_at or not after_card)):
        if time.monotonic() > give_up:
            story.before_press = None
            trap.disarm()
            return None
        time.sleep(0.05)
    died_at = time.time()
    eventually(lambda: member.start_count() > lives, 60)
    story.recovered_at = time.monotonic()
    return died_at


def _receipt_violations(rig: Rig, stories: list[PriceDrop]) -> list[tuple[str, str]]:
    """The receipt of one action for each outcome must verify."""
    found = []
    file = rig.home / "receipt.json"
    for story in {story.outcome: story for story in stories if story.outcome and story.proposals}.values():
        file.write_text(rig.team.cli("receipt", min(story.proposals)).stdout)
        if (checked := rig.team.cli("receipt", "verify", file)).returncode:
            found.append(("receipt", f"{story.name}: {checked.stderr.strip()}"))
    return found
