"""Measurements beside their targets.

Reading what processes have used.
"""

import math
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass

import psutil


def process_tree(pid: int) -> list[psutil.Process]:
    return [parent := psutil.Process(pid), *parent.children(recursive=True)]


def cpu_seconds(pid: int) -> float:
    """Seconds, of a process and all that it started, including those that have ended."""
    seconds = 0.0
    for process in process_tree(pid):
        with suppress(psutil.NoSuchProcess):
            seconds += sum(process.cpu_times()[:4])
    return seconds


def percentile(values: Iterable[float], share: float) -> float:
    ordered = sorted(values)
    return ordered[math.ceil(share * len(ordered)) - 1]


def wait_for(done: Callable[[], object], what: str, seconds: float = 600, every: float = 0.05) -> None:
    give_up = time.monotonic() + seconds
    while not done():
        if time.monotonic() > give_up:
            raise RuntimeError(f"Waited {seconds:g} seconds for {what}.")
        time.sleep(every)


def expect_equal(found: object, wanted: object, what: str) -> None:
    """Work that was left undone would pass for speed."""
    if found != wanted:
        raise RuntimeError(f"Expected {wanted} for {what}, but found {found}.")


@dataclass(frozen=True)
class ResultRow:
    name: str
    measured: str
    target: str = ""
    met: bool | None = None  # None for a figure that only explains the others


def print_results(rows: list[ResultRow]) -> int:
    """Prints the table. Returns the exit status: 1 if a target was missed."""
    verdicts = {None: "", True: "yes", False: "MISSED"}
    lines = [("Name", "Measured", "Target", "Met")]
    lines += [(row.name, row.measured, row.target, verdicts[row.met]) for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())
    return int(any(row.met is False for row in rows))
