"""Runs `watchgate up` under a steady load without faults. Memory, threads and file handles must not grow."""

import itertools
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

import psutil

from chaos.invariants import OUTCOME_TIMEOUT, RunReport, check_invariants
from chaos.patches import max_lease_seconds
from chaos.rig import create_rig
from chaos.shop import ORDER_CLAUSES
from chaos.users import SimulatedUsers
from tests.support.system import System

WATCH_COUNT = 30
# How much the median may grow between the second fifth of a run and the last fifth.
TOLERANCE = {"MB": 5, "threads": 4, "handles": 8}


class ResourceMonitor:
    """Samples the memory, threads and file handles of `watchgate up` and of each of its children."""

    def __init__(self, system: System) -> None:
        self._processes = system.children() | {"supervisor": psutil.Process(system.process.pid)}
        self._samples = defaultdict[tuple[str, str], list[float]](list)

    def sample(self) -> None:
        for name, process in self._processes.items():  # psutil raises if a process has died, which fails the run
            self._samples[name, "MB"].append(process.memory_info().rss / 1e6)
            self._samples[name, "threads"].append(process.num_threads())
            self._samples[name, "handles"].append(process.num_fds())

    def add_to(self, report: RunReport) -> None:
        for name in sorted(self._processes):
            medians = {unit: early_and_late_medians(self._samples[name, unit]) for unit in TOLERANCE}
            figures = {unit: f"{early:.4g} → {late:.4g} {unit}" for unit, (early, late) in medians.items()}
            report.facts.append(f"{name}: {', '.join(figures.values())}")
            grown = [unit for unit, (early, late) in medians.items() if late - early > TOLERANCE[unit]]
            report.violations += [("growth", f"{name}: {figures[unit]}") for unit in grown]


def run_soak(setup: str, home: Path, seconds: int) -> RunReport:
    with create_rig(setup, home) as rig, SimulatedUsers(rig) as users:
        rig.system.start()
        actions = itertools.cycle(ORDER_CLAUSES.values())
        clauses = [f"every 1m {next(actions)}" if number % 3 else "every 1m" for number in range(WATCH_COUNT)]
        channels = rig.create_watches(clauses)
        monitor = ResourceMonitor(rig.system)
        end = time.monotonic() + seconds
        for number, channel in itertools.cycle(enumerate(channels)):
            if time.monotonic() > end:
                break
            if users.is_idle(channel):
                users.drop_price(channel, "approve" if number % 3 else "read")
            monitor.sample()
            time.sleep(1)
        users.wait_for_outcomes(OUTCOME_TIMEOUT, max_lease_seconds())
        report = check_invariants(f"soak of {seconds} s on {setup}", rig, users.price_drops, end)
    report.violations += [
        (drop.outcome, drop.name) for drop in users.price_drops if drop.outcome in ("not done", "unknown")
    ]
    monitor.add_to(report)
    return report


def early_and_late_medians(samples: list[float]) -> tuple[float, float]:
    fifth = len(samples) // 5
    return median(samples[fifth : 2 * fifth]), median(samples[-fifth:])
