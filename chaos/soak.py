"""`watchgate up` under steady work, with no faults: memory, threads and file handles must stay flat."""

import itertools
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

import psutil

from chaos.invariants import OUTCOME_TIMEOUT, RunReport, check_invariants
from chaos.patches import max_lease_seconds
from chaos.rig import create_rig
from chaos.users import SimulatedUsers
from tests.support.system import System

WATCH_COUNT = 30
TOLERANCE = {"MB": 5, "threads": 4, "handles": 8}  # growth of the median, from the second fifth of a run to the last


class ResourceMonitor:
    """What `watchgate up` and each of its children hold, over time."""

    def __init__(self, system: System) -> None:
        self._processes = system.children() | {"supervisor": psutil.Process(system.process.pid)}
        self._samples = defaultdict[tuple[str, str], list[float]](list)

    def sample(self) -> None:
        for name, process in self._processes.items():  # one that has died raises
            self._samples[name, "MB"].append(process.memory_info().rss / 1e6)
            self._samples[name, "threads"].append(process.num_threads())
            self._samples[name, "handles"].append(process.num_fds())

    def add_to(self, verdict: RunReport) -> None:
        for name in sorted(self._processes):
            ends = {unit: early_and_late_medians(self._samples[name, unit]) for unit in TOLERANCE}
            figures = {unit: f"{early:.4g} → {late:.4g} {unit}" for unit, (early, late) in ends.items()}
            verdict.facts.append(f"{name}: {', '.join(figures.values())}")
            grown = [unit for unit, (early, late) in ends.items() if late - early > TOLERANCE[unit]]
            verdict.violations += [("growth", f"{name}: {figures[unit]}") for unit in grown]


def run_soak(setup: str, home: Path, seconds: int) -> RunReport:
    with create_rig(setup, home) as rig, SimulatedUsers(rig) as people:
        rig.team.start()
        rooms = rig.create_watches(["every 1m" + " then call shop" * bool(number % 3) for number in range(WATCH_COUNT)])
        gauges = ResourceMonitor(rig.team)
        end = time.monotonic() + seconds
        for number, slack_channel in itertools.cycle(enumerate(rooms)):
            if time.monotonic() > end:
                break
            if people.is_idle(slack_channel):
                people.drop_price(slack_channel, "approve" if number % 3 else "read")
            gauges.sample()
            time.sleep(1)
        people.wait_for_outcomes(OUTCOME_TIMEOUT, max_lease_seconds())
        verdict = check_invariants(f"soak of {seconds} s on {setup}", rig, people.price_drops, end)
    verdict.violations += [
        (one.outcome, one.name) for one in people.price_drops if one.outcome in ("not done", "unknown")
    ]
    gauges.add_to(verdict)
    return verdict


def early_and_late_medians(samples: list[float]) -> tuple[float, float]:
    fifth = len(samples) // 5
    return median(samples[fifth : 2 * fifth]), median(samples[-fifth:])
