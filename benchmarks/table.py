"""Measurements beside their targets."""

from dataclasses import dataclass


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
