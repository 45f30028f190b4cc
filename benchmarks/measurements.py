"""Helpers for measuring processes, and the table that shows each result beside its target."""

import math
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass

import psutil


def process_tree(pid: int) -> list[psutil.Process]:
    return [parent := psutil.Process(pid), *parent.children(recursive=True)]


def cpu_seconds(pid: int) -> float:
    """Return the CPU seconds of a process and its descendants, including those that have exited."""
    seconds = 0.0
    for process in process_tree(pid):
        with suppress(psutil.NoSuchProcess):
            seconds += sum(process.cpu_times()[:4])
    return seconds


def percentile(values: Iterable[float], share: float) -> float:
    ordered = sorted(values)
    return ordered[math.ceil(share * len(ordered)) - 1]


def wait_for(condition: Callable[[], object], description: str, seconds: float = 600, every: float = 0.05) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise RuntimeError(f"Waited {seconds:g} seconds for {description}.")
        time.sleep(every)


def expect_equal(actual: object, expected: object, description: str) -> None:
    """Raise if the values differ. Without such checks, skipped work would look like speed."""
    if actual != expected:
        raise RuntimeError(f"Expected {expected} for {description}, but found {actual}.")


@dataclass(frozen=True)
class ResultRow:
    name: str
    measured: str
    target: str = ""
    met: bool | None = None  # None for a figure that only explains the others


def print_results(rows: list[ResultRow]) -> int:
    """Print the table and return the exit status, which is 1 if a target was missed."""
    verdicts = {None: "", True: "yes", False: "MISSED"}
    lines = [("Name", "Measured", "Target", "Met")]
    lines += [(row.name, row.measured, row.target, verdicts[row.met]) for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())
    return int(any(row.met is False for row in rows))
