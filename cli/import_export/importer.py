"""`watchgate import`: create the planned watches, and report on each entry.

An import is idempotent. Each watch is created once, however often it is run and wherever an earlier run stopped.
"""

import fcntl
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import typer

from bot import watches
from bot.digests.schedules import ensure_digest
from bot.grammar.parser import parse_schedule
from cli.home import playground_settings, prepare_home
from cli.import_export.databases import DatabasePair, SingleTransaction, open_databases
from cli.import_export.entries import ImportEntry
from cli.import_export.formats import read_entries
from cli.import_export.plan import ImportPlanner, PlannedWatch, parse_channel_id, parse_user_id
from gate.mandates import authorise
from gate.store import Gate, Transaction
from shared.config import load_config
from shared.errors import UserError
from shared.protocol.mandates import Mandate, MandateRequest, MandateSettings, Person
from shared.registry import is_personal, private_content_of
from shared.settings import Settings, load_settings
from shared.text import reveal_invisible, shorten
from shared.text.url_secrets import mask_url
from shared.values import is_user_id, utcnow

# Watches per transaction. A running gate can write while the next batch is being planned.
BATCH_SIZE = 100

_URL = re.compile(r"https?://[^\s”]+")


def import_file(file: str, user: str | None, channel: str | None, zone: str, playground: bool) -> int:
    """Import the file's watches, print a report, and return the exit status."""
    owner = parse_user_id(user) if user else None
    channel = parse_channel_id(channel) if channel else None
    zone = _parse_zone(zone)
    entries = read_entries(file)
    if not entries:
        print("There are no entries in that file.", file=sys.stderr)
    elif not (owner and channel) and not any(entry.from_export for entry in entries):
        raise UserError(
            "Pass --user with the owner's id in Slack, and --channel with the id of the channel to post to."
        )
    settings = _destination_settings(playground)
    config = load_config(settings.config_file)
    report = _ImportReport()
    with open_databases(settings, needs_signing_key=True) as databases:
        creator = _WatchCreator(Gate(settings, config), databases)
        for batch in _plan_batches(entries, ImportPlanner(owner, channel, zone, config, utcnow()), report):
            for (order, plan), result in zip(batch, creator.create([plan for _, plan in batch]), strict=True):
                if isinstance(result, UserError):
                    report.add_refused(order, plan.location, result)
                else:
                    report.add_imported(order, plan, result)
    report.print_summary()
    return int(report.counts["refused"] > 0)


def _destination_settings(to_playground: bool) -> Settings:
    """Return the settings to import with: the real ones, unless the playground is clearly what is meant."""
    settings = load_settings()
    playground = playground_settings(settings)
    prepare_home(settings)
    if not to_playground and not _is_real_installation(settings):
        to_playground = _is_running(playground.home)
        if not to_playground and playground.keys_dir.exists():
            raise UserError(
                f"Only the playground has run in {settings.home}, and SLACK_BOT_TOKEN is not set. Set it to import "
                "for your workspace, or pass --playground. Nothing was imported."
            )
        if not to_playground:
            print(
                "These watches start once `watchgate up` runs with SLACK_BOT_TOKEN. "
                "To try them in the playground, import with --playground.",
                file=sys.stderr,
            )
    if not to_playground:
        return settings
    prepare_home(playground)
    print(f"(the playground's data, in {playground.home})", file=sys.stderr)
    return playground


def _is_real_installation(settings: Settings) -> bool:
    stored = any((settings.home / name).exists() for name in ("gate.db", "watchgate.db", "keys"))
    return bool(stored or settings.slack_bot_token or settings.database_url or settings.gate_database_url)


def _is_running(home: Path) -> bool:
    """Return whether `watchgate up` is running in this home, which it keeps locked."""
    try:
        with (home / "up.lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False


@dataclass(frozen=True)
class _CreateResult:
    mandate: Mandate
    new: bool


class _WatchCreator:
    def __init__(self, gate: Gate, databases: DatabasePair) -> None:
        self._gate = gate
        self._main = databases.main
        self._states = databases.watch_states()
        self._active_by_settings: defaultdict[MandateSettings, list[Mandate]] = defaultdict(list)
        for mandate in filter(self._is_active, databases.active_mandates()):
            self._active_by_settings[
                MandateSettings(owner=mandate.owner, channel=mandate.channel, spec=mandate.spec)
            ].append(mandate)

    def create(self, plans: list[PlannedWatch]) -> list[_CreateResult | UserError]:
        """Create the mandates, then the watches, and return a result or an error for each plan.

        The mandates are committed first, because the id of one that was rolled back would be reused.
        """
        with self._gate.write() as tx:
            results = [self._find_or_create_mandate(tx, plan) for plan in plans]
        with self._main.write() as session:
            main = SingleTransaction(session)
            for plan, result in zip(plans, results, strict=True):
                if isinstance(result, _CreateResult) and result.mandate.id not in self._states:
                    until = plan.imported.snoozed_until
                    paused = plan.imported.paused and (until is None or until > tx.now)
                    watches.create_watch(
                        main, result.mandate, tx.now, confirm=False, paused=paused, snoozed_until=until
                    )
                    ensure_digest(main, result.mandate, result.mandate.spec.zone, tx.now)
        return results

    def _find_or_create_mandate(self, tx: Transaction, plan: PlannedWatch) -> _CreateResult | UserError:
        matching = self._active_by_settings[plan.settings]
        settings = plan.settings
        if len(matching) > plan.duplicate_index:
            return _CreateResult(matching[plan.duplicate_index], new=False)
        ledger_seq = tx.head.seq
        previous_id = 0
        while True:  # The gate remembers each key for ever, so replacing an ended watch needs a new key.
            key = f"import:{plan.key}:{previous_id}"
            request = MandateRequest(
                key=key, by="operator", owner=Person(id=settings.owner), channel=settings.channel, spec=settings.spec
            )
            try:
                mandate = authorise(tx, request)
            except UserError as error:
                if tx.head.seq != ledger_seq:  # it is partly written, so the whole batch must be rolled back
                    raise UserError(f"{plan.location}: {error}") from None
                return error
            if self._is_active(mandate) and mandate.id not in (duplicate.id for duplicate in matching):
                matching.append(mandate)
                return _CreateResult(mandate, new=tx.head.seq != ledger_seq)
            previous_id = mandate.id

    def _is_active(self, mandate: Mandate) -> bool:
        return mandate.active and self._states.get(mandate.id) != "ended"


class _ImportReport:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._lines: list[tuple[int, str]] = []
        self._locations: dict[int, str] = {}

    def add_refused(self, order: int, location: str, error: UserError) -> None:
        self.counts["refused"] += 1
        self._lines.append((order, f"{location}: not carried over. {error}"))

    def add_imported(self, order: int, plan: PlannedWatch, result: _CreateResult) -> None:
        number = result.mandate.id
        self.counts["new" if result.new else "existing"] += 1
        if number in self._locations:
            self._lines.append((order, f"{plan.location}: the same watch as {self._locations[number]}, #{number}."))
        self._locations.setdefault(number, plan.location)
        if plan.imported.omitted:
            self.counts["incomplete"] += 1
            omitted = "; ".join(plan.imported.omitted)
            self._lines.append((order, f"{plan.location}: carried over as #{number}, but without {omitted}."))
        if result.new and (warning := _personal_source_warning(result.mandate)):
            self._lines.append((order, f"{plan.location}: warning: {warning}"))

    def print_summary(self) -> None:
        for _, line in sorted(self._lines, key=lambda line: line[0]):
            print(reveal_invisible(_URL.sub(lambda url: mask_url(url[0]), " ".join(line.split()))))
        new, existing, incomplete = self.counts["new"], self.counts["existing"], self.counts["incomplete"]
        note = f" ({incomplete:,} without some setting)" if incomplete else ""
        print(f"{new:,} imported, {existing:,} there already{note}, {self.counts['refused']:,} not carried over.")


def _personal_source_warning(mandate: Mandate) -> str | None:
    """Return a warning if a channel shows a personal source. An import cannot ask Slack whether it is public."""
    then = mandate.spec.then
    channels = [mandate.channel, then.target or ""] if then and then.action == "post" else [mandate.channel]
    channels = [channel for channel in dict.fromkeys(channels) if not is_user_id(channel)]
    if not is_personal(mandate.spec.source) or not channels:
        return None
    return (
        f"#{mandate.id} shows {private_content_of(mandate.spec.source)} in {' and '.join(channels)}. "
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
            except UserError as error:
                report.add_refused(order, entry.location, error)
            if len(batch) >= BATCH_SIZE:
                yield batch
                batch = []
        yield batch


def _parse_zone(text: str) -> str:
    try:
        return parse_schedule(f"hourly timezone {text}", "UTC")[1]
    except UserError:
        raise UserError(
            f"--zone: “{reveal_invisible(shorten(text, 60))}” is not a time zone like Europe/Berlin."
        ) from None
