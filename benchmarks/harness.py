"""Runs `watchgate up` for a benchmark, with the Slack stand-in in Socket Mode."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from datetime import datetime
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

import sqlalchemy as sa
from sqlmodel import col, func, select

from benchmarks.measurements import cpu_seconds, expect_equal, wait_for
from benchmarks.origin import Origin
from shared.tables.queues import Outbox
from shared.tables.watches import CheckRow, Watch
from shared.values import utcnow
from tests.support.gate import BYSTANDER
from tests.support.storage import Storage
from tests.support.system import System, configured_system


class Harness:
    def __init__(self, system: System, storage: Storage) -> None:
        self.system = system
        self.db = system.database()
        self._servers = {"PostgreSQL": storage.postgres, "Redis": storage.redis}

    def add_watches(self, sentences: list[str]) -> None:
        """Import each watch with its own channel, because Slack allows only one message a second in a channel."""
        lines = [{"sentence": sentence, "owner": BYSTANDER, "channel": self._new_channel()} for sentence in sentences]
        file = self.system.home / "watches.jsonl"
        file.write_text("".join(json.dumps(line) + "\n" for line in lines))
        result = self.system.cli("import", file)
        expect_equal(result.returncode, 0, f"the import ({result.stdout[:300]}{result.stderr[-300:]})")

    def await_baselines(self) -> None:
        wait_for(lambda: not self.count_rows(Watch, col(Watch.cursor).is_(None)), "the baselines", 120)

    def check_all(self, outcome: str, responding: int | None = None) -> float:
        """Make every watch due, and wait for the checks and their alerts. Return the seconds until the last check.

        If some hosts hang, `responding` is the number of checks to wait for.
        """
        start = utcnow()
        with self.db.write() as session:  # a manually requested check would send no ETag
            due = session.exec(sa.update(Watch).values(due_at=start, lease=None)).rowcount
        expected_count = responding or due
        wait_for(lambda: self.count_rows(CheckRow, CheckRow.at >= start) >= expected_count, "the checks", 120)
        wait_for(lambda: not self.count_rows(Outbox, col(Outbox.due_at).is_not(None)), "the alerts", 120)
        checks = self.checks_since(start)
        outcomes = Counter(actual for _, actual in checks)
        expect_equal(
            outcomes,
            Counter({outcome: expected_count}),
            f"the outcomes ({self.failure_summary() or 'no check has failed'})",
        )
        return (max(at for at, _ in checks) - start).total_seconds()

    def checks_since(self, start: datetime) -> list[tuple[datetime, str]]:
        with self.db.read() as session:
            return list(session.exec(select(CheckRow.at, col(CheckRow.outcome)).where(CheckRow.at >= start)))

    def failure_summary(self) -> str:
        """Describe the three most common causes of failed checks, with their counts."""
        with self.db.read() as session:
            causes = Counter(session.exec(select(CheckRow.detail).where(CheckRow.outcome == "failed")))
        return "; ".join(f"{number}: {cause}" for cause, number in causes.most_common(3))

    def count_rows(self, table: type, *conditions: object) -> int:
        with self.db.read() as session:
            return session.exec(select(func.count()).select_from(table).where(*conditions)).one()

    def cpu_by_process(self) -> Counter[str]:
        """Return the CPU seconds of each process so far."""
        cpu = {name: cpu_seconds(child.pid) for name, child in self.system.children().items()}
        cpu["up"] = cpu_seconds(self.system.process.pid) - sum(cpu.values())
        cpu |= {name: cpu_seconds(server.process.pid) for name, server in self._servers.items() if server}
        return Counter(cpu)

    def _new_channel(self) -> str:
        id_ = f"C{next(self.system.numbers):08}"
        self.system.slack.add_channel(id_, id_.lower(), members=[BYSTANDER])
        return id_


@contextmanager
def create_harness(origin: Origin, storage: Storage | None = None) -> Iterator[Harness]:
    """Yield a harness that is not started. Raise afterwards if its log contains a traceback."""
    storage = storage or Storage()
    with (
        TemporaryDirectory() as home,
        redirect_stdout(StringIO()),  # configured_system prints the whole log on exit
        configured_system(Path(home), storage, socket_mode=True) as system,
    ):
        system.env |= origin.tls_env | {"WATCHGATE_ALLOW_NETWORKS": "127.0.0.0/8"}
        harness = Harness(system, storage)
        yield harness
        harness.db.engine.dispose()
        expect_equal([line for line in system.log().splitlines() if "Traceback" in line][:1], [], "errors in the log")


@contextmanager
def running_harness(origin: Origin, every: str = "1d", storage: Storage | None = None) -> Iterator[Harness]:
    """Yield a running harness that has a watch and a baseline for each of the origin's pages."""
    with create_harness(origin, storage) as harness:
        harness.add_watches([f"{url} every {every}" for url in origin.urls()])
        harness.system.start()
        harness.await_baselines()
        yield harness


def format_by_process(cpu: Counter[str], scale: float) -> str:
    return ", ".join(f"{name} {amount * scale:.2f}" for name, amount in cpu.most_common() if amount * scale >= 0.005)
