"""One story for each moment of each step, in which the process that takes the step is killed."""

import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from chaos.alterations import SHORT_ROW, longest_lease
from chaos.judge import PATIENCE, Verdict, judge, repeats
from chaos.people import People, Story
from chaos.rig import FIRST_PRICE, Rig, rigged
from chaos.steps import BY_NAME, STEPS, Step
from chaos.traps import Trap
from tests.support.team import Room
from tests.support.waiting import eventually

Kill = tuple[str, str]  # a step's name, and the moment
# The earliest steps have the longest leases. They go last, so that no later kill falls into their recovery.
EVERY_KILL = [(step.name, moment) for step in reversed(STEPS) for moment in step.moments]
REACHED_WITHIN = 60

# A safeguard to take out, the kill that then does harm, and what the judge must call it.
SABOTAGE = [
    ("no claim before acting", ("act", "after"), "twice"),
    ("no vote before signing", ("post the card", "after"), "no approval"),
    ("no fresh check", ("relay the risen price", "after"), "outdated"),
    ("no end to a lease", ("relay the draft", "before"), "change lost"),
    ("no timer on a claim", ("act", "before"), "approval lost"),
    ("no look before posting again", ("post the alert", "after"), "posted twice"),
]


def kill_at(
    kills: Sequence[Kill], setup: str, home: Path, alterations: Sequence[str] = (), patience: float = PATIENCE
) -> Verdict:
    """Each story starts when the last one's process is back, so their waits for leases overlap."""
    with rigged(setup, home) as rig, People(rig) as people:
        rig.start(alterations)
        # With a day between checks, only recovery can bring a story to its end.
        rooms = rig.watches(["every 1d" + " then call shop" * (BY_NAME[name].way != "alert") for name, _ in kills])
        bot_deaths = []
        for room, (name, moment) in zip(rooms, kills, strict=True):
            if (died_at := _play(rig, people, room, BY_NAME[name], moment)) and BY_NAME[name].process == "bot":
                bot_deaths.append(died_at)
        recovered_at = time.monotonic()
        people.wait(patience, longest_lease(alterations))
        verdict = judge(f"{len(kills)} kills at named steps on {setup}", rig, people.stories, recovered_at)
        verdict.faults += _receipt_faults(rig, people.stories)
    for story in reversed(people.stories):
        if story.recovered_at is None:
            verdict.faults.append(("never reached", story.name))
        elif story.ended_at:
            verdict.facts.append(
                f"{story.name}: {story.outcome} in {max(story.ended_at - story.recovered_at, 0):.0f} s"
            )
    excused = partial(outlived_a_short_lease, bot_deaths) if "short leases" in alterations else lambda _: False
    verdict.faults += repeats(people.stories, excused)
    return verdict


def outlived_a_short_lease(bot_deaths: Sequence[float], story: Story) -> bool:
    """A starved bot can post after its lease has passed on. Not so if the next holder had the first copy to find."""
    first, *_, last = sorted(map(float, story.messages))
    return first >= story.dropped_at + SHORT_ROW and not any(first < death < last for death in bot_deaths)


def kill_everywhere(setup: str, home: Path) -> Verdict:
    """Other stories' kills can fall into one's recovery. So a late story is played again by itself, and judged then."""
    verdict = kill_at(EVERY_KILL, setup, home / "together")
    for number, kill in enumerate(EVERY_KILL):
        if late := [one for one in verdict.faults if one[0] == "late" and one[1].startswith(f"{', '.join(kill)}:")]:
            alone = kill_at([kill], setup, home / f"alone-{number}")
            verdict.faults = [one for one in verdict.faults if one not in late] + alone.faults
            verdict.facts.append(f"late among the others, and by itself: {alone.facts[-1]}")
    return verdict


def sabotage(alteration: str, kill: Kill, expected: str, home: Path, patience: float = 30) -> Verdict:
    found = kill_at([kill], "sqlite", home, ["short leases", alteration], patience).faults
    verdict = Verdict(f"the judge notices {alteration}", facts=[f"found {kind}: {detail}" for kind, detail in found])
    if expected not in dict(found):
        verdict.faults.append(("blind", f"it should have found “{expected}”"))
    return verdict


def _play(rig: Rig, people: People, room: Room, step: Step, moment: str) -> float | None:
    """Returns when the process died, by the wall clock."""
    trap, [member] = Trap(rig.home), [member for member in rig.members if member.name == step.process]
    lives, after_card = member.lives(), step.way.endswith("press")

    def arm(story: Story | None = None) -> None:
        marks = [room.id, rf"\bmandate={room.number}\b", f"lane='{room.number}'"]
        marks.append(rf"\[(\d+, )*{room.number}(, \d+)*\]")  # in a batch
        trap.arm(step, moment, "|".join([*marks, *(story.proposals if story else ())]))
        if step.way == "refused press":
            rig.slack.fail("users.info", "internal_error")
        if story and step.way == "late press":
            story.outdated = True
            room.price(FIRST_PRICE)

    if not after_card:
        arm()
    intent = "read" if step.way == "alert" else "approve"
    story = people.drop_price(room, intent, name=f"{step.name}, {moment}", before_press=arm if after_card else None)
    give_up = time.monotonic() + REACHED_WITHIN
    while not (trap.sprung() and (story.pressed_at or not after_card)):
        if time.monotonic() > give_up:
            story.before_press = None
            trap.disarm()
            return None
        time.sleep(0.05)
    died_at = time.time()
    eventually(lambda: member.lives() > lives, 60)
    story.recovered_at = time.monotonic()
    return died_at


def _receipt_faults(rig: Rig, stories: list[Story]) -> list[tuple[str, str]]:
    """The receipt of one action for each outcome must verify."""
    found, file = [], rig.home / "receipt.json"
    for story in {story.outcome: story for story in stories if story.outcome and story.proposals}.values():
        file.write_text(rig.team.cli("receipt", min(story.proposals)).stdout)
        if (checked := rig.team.cli("receipt", "verify", file)).returncode:
            found.append(("receipt", f"{story.name}: {checked.stderr.strip()}"))
    return found
