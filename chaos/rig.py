"""An installation under test: its database servers, its processes, and the stand-ins for Slack and the shop."""

import itertools
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import sqlalchemy as sa
from sqlmodel import col

from bot.slack.manifest import SCOPES
from chaos.proxy import FaultyProxy
from chaos.shop import serve_shop, shop_connections
from playground.slack import FakeSlack
from playground.slack.errors import NotAcknowledged
from shared.database import Database
from shared.tables.watches import Watch
from shared.values import utcnow
from tests.support.servers import Postgres, Redis, free_port
from tests.support.site import Site
from tests.support.storage import Storage
from tests.support.system import WATCHGATE, SlackChannel, System
from tests.support.waiting import eventually

ROOT = Path(__file__).parent.parent
SETUPS = ("sqlite", "postgres")
# Several owners create the watches, because the bot handles each user's commands one at a time.
OWNERS = [f"U1{number}" for number in range(8)]
INITIAL_PRICE = 900
HOST_COUNT = 16

POLICY = "[policy]\ncards_per_day = 100000\n"


class ManagedProcess:
    """One of Watchgate's four processes, run by a launcher that restarts it whenever it dies."""

    def __init__(self, name: str, env: dict[str, str], log: Path, patches: Sequence[str]) -> None:
        self.name = name
        self.log = log
        command = [sys.executable, "-m", "chaos.launcher", name, *patches]
        with log.open("a") as file:
            self._launcher = subprocess.Popen(
                command, env=env, cwd=ROOT, stdin=subprocess.PIPE, stdout=file, stderr=file, start_new_session=True
            )
        self.pid = self._launcher.pid

    def __repr__(self) -> str:
        return self.log.stem

    def process(self) -> psutil.Process | None:
        return next(iter(psutil.Process(self.pid).children()), None)

    def start_count(self) -> int:
        """Return how many times the process has logged that it is ready."""
        output = self.log.read_text(errors="replace")
        assert self._launcher.poll() is None, f"the {self.name}'s launcher failed:\n{output[-2000:]}"
        return output.count('"ready"')

    def close(self) -> None:
        self._launcher.communicate()


class Rig:
    def __init__(self, system: System, storage: Storage, stack: ExitStack) -> None:
        self.system = system
        self.storage = storage
        self.stack = stack
        self.slack = system.slack
        self.site = system.site
        self.home = system.home
        self.env = system.env
        self.processes: list[ManagedProcess] = []
        self.gate_ports = [int(self.env["WATCHGATE_GATE_PORT"])]
        self._db: Database | None = None
        for owner in OWNERS:
            self.slack.add_user(owner, owner.lower())
        serve_shop(self.site)
        self.send_orders_to(self.site.url())

    def send_orders_to(self, url: str) -> None:
        (self.home / "watchgate.toml").write_text(POLICY + shop_connections(url))

    def start(self, patches: Sequence[str] = ()) -> None:
        """Start one copy of each process for every port in `gate_ports`, without the supervisor."""
        for port in self.gate_ports:
            self._start_process("gate", {"WATCHGATE_GATE_PORT": str(port)}, patches)
        eventually(lambda: all(process.start_count() for process in self.processes), 120)
        for copy in range(len(self.gate_ports)):
            for role in ("bot", "worker", "executor"):
                env = {"WATCHGATE_GATE_TOKEN": (self.home / f"keys/{role}.token").read_text().strip()}
                if copy:
                    env["WATCHGATE_PORT"] = str(free_port())
                self._start_process(role, env, patches)
        eventually(lambda: all(process.start_count() for process in self.processes), 120)

    def create_watches(self, clauses: Sequence[str]) -> list[SlackChannel]:
        """Create each watch in its own channel, because Slack allows only one message a second in a channel."""
        channels = [self.system.new_channel(members=[*OWNERS, "U02"]) for _ in clauses]
        # A dead worker's leases count against the per-host limit, and would delay every watch on the same host.
        hosts = [self.stack.enter_context(FaultyProxy([self.site.server_port])) for _ in channels[:HOST_COUNT]]
        for channel, host in zip(channels, itertools.cycle(hosts)):
            channel.url = host.url + channel.path

        def create_as_owner(owner_index: int) -> None:
            for channel, watch_clauses in list(zip(channels, clauses, strict=True))[owner_index :: len(OWNERS)]:
                channel.price(INITIAL_PRICE)
                # On a busy machine the acknowledgement can be late, but the command is still stored.
                with suppress(NotAcknowledged):
                    channel.send(f'{channel.url} select ".price" when drops {watch_clauses}', OWNERS[owner_index])
                while not (confirmations := channel.posted("notice")):
                    assert time.monotonic() < deadline, "the watches were not confirmed in time"
                    time.sleep(0.2)
                channel.number = int(confirmations[0]["text"].partition("#")[2].split()[0])

        deadline = time.monotonic() + 120 + 3 * len(channels)
        with ThreadPoolExecutor(len(OWNERS)) as pool:
            list(pool.map(create_as_owner, range(len(OWNERS))))
        return channels

    def make_due(self, channel: SlackChannel) -> None:
        """Make a watch's next check due now, unless the watch is leased."""
        self._db = self._db or self.system.database()
        unleased = sa.update(Watch).where(col(Watch.id) == channel.number, col(Watch.lease).is_(None))
        with suppress(sa.exc.DBAPIError), self._db.write() as session:
            session.exec(unleased.values(due_at=utcnow()))

    def close(self) -> None:
        self.system.stop()
        for process in self.processes:
            process.close()
        if self._db:
            self._db.engine.dispose()

    def _start_process(self, name: str, env: dict[str, str], patches: Sequence[str]) -> None:
        log = self.home / f"{name}-{len(self.processes)}.log"
        self.processes.append(ManagedProcess(name, self.env | env, log, patches))


@contextmanager
def create_rig(setup: str, home: Path) -> Iterator[Rig]:
    """Yield a rig that is not started. "sqlite" uses Slack over HTTP; "postgres" uses Redis and Socket Mode."""
    home.mkdir(parents=True)
    with ExitStack() as stack:
        if setup == "postgres":
            storage = Storage(stack.enter_context(Postgres()), stack.enter_context(Redis()))
        else:
            storage = Storage()
        slack = stack.enter_context(FakeSlack(scopes=SCOPES).serving())
        site = stack.enter_context(Site())
        system = System(home, slack, site, storage, setup == "postgres", WATCHGATE)
        system.env["PYTHONPATH"] = str(ROOT)
        rig = Rig(system, storage, stack)
        try:
            yield rig
        finally:
            rig.close()
