"""`watchgate import`."""

import re
import sys
from collections import Counter
from collections.abc import Iterator

import typer

from bot.sentences.times import parse_schedule
from cli.moving.destination import import_settings
from cli.moving.entries import Entry
from cli.moving.formats import read_entries
from cli.moving.ids import channel_id, user_id
from cli.moving.making import Made, Maker
from cli.moving.planning import Plan, Planner
from cli.moving.records import opened
from gate.store import Gate
from shared.addresses import without_secrets
from shared.config import load_config
from shared.errors import Problem
from shared.mandates import Mandate
from shared.text import shorten, visible
from shared.values import utcnow

BATCH = 100  # watches in one transaction. A running gate writes while the next batch is planned.

_ADDRESS = re.compile(r"https?://[^\s”]+")


class Report:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._lines: list[tuple[int, str]] = []
        self._places: dict[int, str] = {}

    def refused(self, order: int, place: str, problem: Problem) -> None:
        self.counts["refused"] += 1
        self._lines.append((order, f"{place}: not carried over. {problem}"))

    def made(self, order: int, plan: Plan, made: Made) -> None:
        number = made.mandate.id
        self.counts["new" if made.new else "there"] += 1
        if number in self._places:
            self._lines.append((order, f"{plan.place}: the same watch as {self._places[number]}, #{number}."))
        self._places.setdefault(number, plan.place)
        if plan.wanted.without:
            self.counts["lacking"] += 1
            without = "; ".join(plan.wanted.without)
            self._lines.append((order, f"{plan.place}: carried over as #{number}, but without {without}."))
        if made.new and (warning := _mail_warning(made.mandate)):
            self._lines.append((order, f"{plan.place}: warning: {warning}"))

    def show(self) -> None:
        for _, line in sorted(self._lines, key=lambda line: line[0]):
            print(visible(_ADDRESS.sub(lambda address: without_secrets(address[0]), " ".join(line.split()))))
        new, there, lacking, refused = (self.counts[name] for name in ("new", "there", "lacking", "refused"))
        of_these = f" ({lacking:,} without some setting)" if lacking else ""
        print(f"{new:,} imported, {there:,} there already{of_these}, {refused:,} not carried over.")


def import_file(file: str, user: str | None, channel: str | None, zone: str, playground: bool) -> int:
    owner, channel, zone = user_id(user) if user else None, channel_id(channel) if channel else None, _zone(zone)
    entries = read_entries(file)
    if not entries:
        print("There are no entries in that file.", file=sys.stderr)
    elif not (owner and channel) and not any(entry.exported for entry in entries):
        raise Problem("Pass --user with the owner's id in Slack, and --channel with the id of the channel to tell in.")
    settings = import_settings(playground)
    config, report = load_config(settings.config_file), Report()
    with opened(settings, to_sign=True) as records:
        maker = Maker(Gate(settings, config), records)
        for batch in _batches(entries, Planner(owner, channel, zone, config, utcnow()), report):
            for (order, plan), result in zip(batch, maker.make([plan for _, plan in batch]), strict=True):
                if isinstance(result, Problem):
                    report.refused(order, plan.place, result)
                else:
                    report.made(order, plan, result)
    report.show()
    return int(report.counts["refused"] > 0)


def _mail_warning(mandate: Mandate) -> str | None:
    """Slack is not asked, so any channel may be a public one."""
    then = mandate.spec.then
    channels = [mandate.channel, then.target or ""] if then and then.action == "post" else [mandate.channel]
    channels = [channel for channel in dict.fromkeys(channels) if channel[0] not in "UW"]
    if mandate.spec.service != "mail" or not channels:
        return None
    return (
        f"#{mandate.id} shows mail in {' and '.join(channels)}. "
        "If a channel is public or shared, its messages are held until its owner has agreed to that in Slack."
    )


def _batches(entries: list[Entry], planner: Planner, report: Report) -> Iterator[list[tuple[int, Plan]]]:
    batch: list[tuple[int, Plan]] = []
    with typer.progressbar(entries, label="Importing", file=sys.stderr, show_pos=True) as progress:
        for order, entry in enumerate(progress):
            try:
                batch += [(order, plan) for plan in planner.plans(entry)]
            except Problem as problem:
                report.refused(order, entry.place, problem)
            if len(batch) >= BATCH:
                yield batch
                batch = []
        yield batch


def _zone(typed: str) -> str:
    try:
        return parse_schedule(f"hourly timezone {typed}", "UTC")[1]
    except Problem:
        raise Problem(f"--zone: “{visible(shorten(typed, 60))}” is not a time zone like Europe/Berlin.") from None
