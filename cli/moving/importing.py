"""`watchgate import`."""

import re
import sys
from collections import Counter
from collections.abc import Iterator

import typer

from bot.sentences.times import parse_schedule
from cli.moving.destination import _destination_settings
from cli.moving.entries import ImportEntry
from cli.moving.formats import read_entries
from cli.moving.ids import parse_channel_id, parse_user_id
from cli.moving.making import _CreateResult, _WatchCreator
from cli.moving.planning import ImportPlanner, PlannedWatch
from cli.moving.records import open_databases
from gate.store import Gate
from shared.addresses import mask_url
from shared.config import load_config
from shared.errors import UserError
from shared.mandates import Mandate
from shared.text import reveal_invisible, shorten
from shared.values import utcnow

BATCH_SIZE = 100  # watches in one transaction. A running gate writes while the next batch is planned.

_ADDRESS = re.compile(r"https?://[^\s”]+")


class _ImportReport:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._lines: list[tuple[int, str]] = []
        self._locations: dict[int, str] = {}

    def add_refused(self, order: int, place: str, problem: UserError) -> None:
        self.counts["refused"] += 1
        self._lines.append((order, f"{place}: not carried over. {problem}"))

    def add_imported(self, order: int, plan: PlannedWatch, made: _CreateResult) -> None:
        number = made.mandate.id
        self.counts["new" if made.new else "there"] += 1
        if number in self._locations:
            self._lines.append((order, f"{plan.location}: the same watch as {self._locations[number]}, #{number}."))
        self._locations.setdefault(number, plan.location)
        if plan.imported.omitted:
            self.counts["lacking"] += 1
            without = "; ".join(plan.imported.omitted)
            self._lines.append((order, f"{plan.location}: carried over as #{number}, but without {without}."))
        if made.new and (warning := _mail_warning(made.mandate)):
            self._lines.append((order, f"{plan.location}: warning: {warning}"))

    def print_summary(self) -> None:
        for _, line in sorted(self._lines, key=lambda line: line[0]):
            print(reveal_invisible(_ADDRESS.sub(lambda address: mask_url(address[0]), " ".join(line.split()))))
        new, there, lacking, refused = (self.counts[name] for name in ("new", "there", "lacking", "refused"))
        of_these = f" ({lacking:,} without some setting)" if lacking else ""
        print(f"{new:,} imported, {there:,} there already{of_these}, {refused:,} not carried over.")


def import_file(file: str, user: str | None, channel: str | None, zone: str, playground: bool) -> int:
    owner, channel, zone = (
        parse_user_id(user) if user else None,
        parse_channel_id(channel) if channel else None,
        _parse_zone(zone),
    )
    entries = read_entries(file)
    if not entries:
        print("There are no entries in that file.", file=sys.stderr)
    elif not (owner and channel) and not any(entry.from_export for entry in entries):
        raise UserError(
            "Pass --user with the owner's id in Slack, and --channel with the id of the channel to tell in."
        )
    settings = _destination_settings(playground)
    config, report = load_config(settings.config_file), _ImportReport()
    with open_databases(settings, needs_signing_key=True) as records:
        maker = _WatchCreator(Gate(settings, config), records)
        for batch in _plan_batches(entries, ImportPlanner(owner, channel, zone, config, utcnow()), report):
            for (order, plan), result in zip(batch, maker.create([plan for _, plan in batch]), strict=True):
                if isinstance(result, UserError):
                    report.add_refused(order, plan.location, result)
                else:
                    report.add_imported(order, plan, result)
    report.print_summary()
    return int(report.counts["refused"] > 0)


def _mail_warning(mandate: Mandate) -> str | None:
    """Slack is not asked, so any channel may be a public one."""
    then = mandate.spec.then
    channels = [mandate.channel, then.target or ""] if then and then.action == "post" else [mandate.channel]
    channels = [channel for channel in dict.fromkeys(channels) if channel[0] not in "UW"]
    if mandate.spec.integration != "mail" or not channels:
        return None
    return (
        f"#{mandate.id} shows mail in {' and '.join(channels)}. "
        "If a channel is public or shared, its messages are held until its owner has agreed to that in Slack."
    )


def _plan_batches(
    entries: list[ImportEntry], planner: ImportPlanner, report: _ImportReport
) -> Iterator[list[tuple[int, PlannedWatch]]]:
    batch: list[tuple[int, PlannedWatch]] = []
    with typer.progressbar(entries, label="Importing", file=sys.stderr, show_pos=True) as progress:
        for order, entry in enumerate(progress):
            try:
                batch += [(order, plan) for plan in planner.plan_entry(entry)]
            except UserError as problem:
                report.add_refused(order, entry.location, problem)
            if len(batch) >= BATCH_SIZE:
                yield batch
                batch = []
        yield batch


def _parse_zone(typed: str) -> str:
    try:
        return parse_schedule(f"hourly timezone {typed}", "UTC")[1]
    except UserError:
        raise UserError(
            f"--zone: “{reveal_invisible(shorten(typed, 60))}” is not a time zone like Europe/Berlin."
        ) from None
