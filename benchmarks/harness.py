"""`watchgate up`, as an operator runs it, with the Slack stand-in in Socket Mode."""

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
        self.team = system
        self.db = system.database()
        self._servers = {"PostgreSQL": storage.postgres, "Redis": storage.redis}

    def add_watches(self, sentences: list[str]) -> None:
        """Each tells in a channel of its own, since Slack takes only one message a second in a channel."""
        lines = [{"sentence": sentence, "owner": BYSTANDER, "channel": self._new_channel()} for sentence in sentences]
        file = self.team.home / "watches.jsonl"
        file.write_text("".join(json.dumps(line) + "\n" for line in lines))
        done = self.team.cli("import", file)
        expect_equal(done.returncode, 0, f"the import ({done.stdout[:300]}{done.stderr[-300:]})")

    def await_baselines(self) -> None:
        wait_for(lambda: not self.count_rows(Watch, col(Watch.cursor).is_(None)), "the baselines", 120)

    def check_all(self, outcome: str, answering: int | None = None) -> float:
        """Make every watch due, and wait until all is recorded and posted. The seconds to the last record."""
        start = utcnow()
        with self.db.write() as session:  # not as a check by hand, which would send no ETag
            due = session.exec(sa.update(Watch).values(due_at=start, lease=None)).rowcount
        wanted = answering or due
        wait_for(lambda: self.count_rows(CheckRow, CheckRow.at >= start) >= wanted, "the checks", 120)
        wait_for(lambda: not self.count_rows(Outbox, col(Outbox.due_at).is_not(None)), "the alerts", 120)
        made = self.checks_since(start)
        outcomes = Counter(found for _, found in made)
        expect_equal(
            outcomes, Counter({outcome: wanted}), f"the outcomes ({self.failure_summary() or 'no check has failed'})"
        )
        return (max(at for at, _ in made) - start).total_seconds()

    def checks_since(self, start: datetime) -> list[tuple[datetime, str]]:
        with self.db.read() as session:
            return list(session.exec(select(CheckRow.at, col(CheckRow.outcome)).where(CheckRow.at >= start)))

    def failure_summary(self) -> str:
        """How many checks have failed, for each cause."""
        with self.db.read() as session:
            causes = Counter(session.exec(select(CheckRow.detail).where(CheckRow.outcome == "failed")))
        return "; ".join(f"{number}: {cause}" for cause, number in causes.most_common(3))

    def count_rows(self, table: type, *conditions: object) -> int:
        with self.db.read() as session:
            return session.exec(select(func.count()).select_from(table).where(*conditions)).one()

    def cpu_by_process(self) -> Counter[str]:
        """Seconds so far, by process."""
        used = {name: cpu_seconds(child.pid) for name, child in self.team.children().items()}
        used["up"] = cpu_seconds(self.team.process.pid) - sum(used.values())
        return Counter(used | {name: cpu_seconds(one.process.pid) for name, one in self._servers.items() if one})

    def _new_channel(self) -> str:
        id_ = f"C{next(self.team.numbers):08}"
        self.team.slack.add_channel(id_, id_.lower(), members=[BYSTANDER])
        return id_


@contextmanager
def create_harness(origin: Origin, storage: Storage | None = None) -> Iterator[Harness]:
    """Not yet started."""
    storage = storage or Storage()
    with (
        TemporaryDirectory() as home,
        redirect_stdout(StringIO()),  # the team prints its whole log as it leaves
        configured_system(Path(home), storage, socket_mode=True) as system,
    ):
        system.env |= origin.tls_env | {"WATCHGATE_ALLOW_NETWORKS": "127.0.0.0/8"}
        product = Harness(system, storage)
        yield product
        product.db.engine.dispose()
        expect_equal([line for line in system.log().splitlines() if "Traceback" in line][:1], [], "errors in the log")


@contextmanager
def running_harness(origin: Origin, every: str = "1d", storage: Storage | None = None) -> Iterator[Harness]:
    """Running, with a baseline of each of the origin's pages."""
    with create_harness(origin, storage) as product:
        product.add_watches([f"{url} every {every}" for url in origin.urls()])
        product.team.start()
        product.await_baselines()
        yield product


def format_by_process(used: Counter[str], scale: float) -> str:
    return ", ".join(f"{name} {amount * scale:.2f}" for name, amount in used.most_common() if amount * scale >= 0.005)
