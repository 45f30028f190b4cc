"""One installation under test: its servers, its processes, and the stand-ins around it."""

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
OWNERS = [f"U1{number}" for number in range(8)]  # the bot takes each person's commands one at a time
INITIAL_PRICE = 900
HOST_COUNT = 16

CONFIG_TEMPLATE = """
[policy]
cards_per_day = 100000

[connections.shop]
kind = "http"
url = "{orders}"
effect = "payment"
users = "everyone"
approvers = ["U02"]
"""


class ManagedProcess:
    """One of the four processes, through all its lives."""

    def __init__(self, name: str, env: dict[str, str], log: Path, alterations: Sequence[str]) -> None:
        self.name = name
        self.log = log
        command = [sys.executable, "-m", "chaos.launcher", name, *alterations]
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
        """How often it has said that it is ready."""
        said = self.log.read_text(errors="replace")
        assert self._launcher.poll() is None, f"the {self.name}'s launcher failed:\n{said[-2000:]}"
        return said.count('"ready"')

    def close(self) -> None:
        self._launcher.communicate()


class Rig:
    def __init__(self, system: System, storage: Storage, stack: ExitStack) -> None:
        self.team = system
        self.storage = storage
        self.stack = stack
        self.slack = system.slack
        self.site = system.site
        self.home = system.home
        self.env = system.env
        self.processes: list[ManagedProcess] = []
        self.gate_ports = [int(self.env["WATCHGATE_GATE_PORT"])]
        self.order_times: dict[str, float] = {}  # when each order first came
        self._db: Database | None = None
        for owner in OWNERS:
            self.slack.add_user(owner, owner.lower())
        self.send_orders_to(self.site.route("/orders", self._handle_order))

    def send_orders_to(self, url: str) -> None:
        (self.home / "watchgate.toml").write_text(CONFIG_TEMPLATE.format(orders=url))

    def start(self, alterations: Sequence[str] = ()) -> None:
        """As many of each process as there are `gate_ports`, each by itself."""
        for port in self.gate_ports:
            self._start_process("gate", {"WATCHGATE_GATE_PORT": str(port)}, alterations)
        eventually(lambda: all(member.start_count() for member in self.processes), 120)
        for copy in range(len(self.gate_ports)):
            for role in ("bot", "worker", "executor"):
                env = {"WATCHGATE_GATE_TOKEN": (self.home / f"keys/{role}.token").read_text().strip()}
                self._start_process(role, env | ({"WATCHGATE_PORT": str(free_port())} if copy else {}), alterations)
        eventually(lambda: all(member.start_count() for member in self.processes), 120)

    def create_watches(self, clauses: Sequence[str]) -> list[SlackChannel]:
        """Each in a channel of its own, since Slack takes one message a second in each."""
        rooms = [self.team.new_channel(members=[*OWNERS, "U02"]) for _ in clauses]
        # A dead worker's leases count against their host's limit, and would hold up all stories on one host.
        hosts = [self.stack.enter_context(FaultyProxy([self.site.server_port])) for _ in rooms[:HOST_COUNT]]
        for slack_channel, host in zip(rooms, itertools.cycle(hosts)):
            slack_channel.url = host.url + slack_channel.path

        def type_in(first: int) -> None:
            for slack_channel, words in list(zip(rooms, clauses, strict=True))[first :: len(OWNERS)]:
                slack_channel.price(INITIAL_PRICE)
                with suppress(NotAcknowledged):  # on a busy machine it is stored all the same, only late
                    slack_channel.send(f'{slack_channel.url} select ".price" when drops {words}', OWNERS[first])
                while not (confirmations := slack_channel.posted("notice")):
                    assert time.monotonic() < give_up, "the watches were not confirmed in time"
                    time.sleep(0.2)
                slack_channel.number = int(confirmations[0]["text"].partition("#")[2].split()[0])

        give_up = time.monotonic() + 120 + 3 * len(rooms)
        with ThreadPoolExecutor(len(OWNERS)) as pool:
            list(pool.map(type_in, range(len(OWNERS))))
        return rooms

    def make_due(self, slack_channel: SlackChannel) -> None:
        """Bring a watch's next check forward, as the clock would. A lease is left alone."""
        self._db = self._db or self.team.database()
        idle = sa.update(Watch).where(col(Watch.id) == slack_channel.number, col(Watch.lease).is_(None))
        with suppress(sa.exc.DBAPIError), self._db.write() as session:
            session.exec(idle.values(due_at=utcnow()))

    def close(self) -> None:
        self.team.stop()
        for member in self.processes:
            member.close()
        if self._db:
            self._db.engine.dispose()

    def _start_process(self, name: str, env: dict[str, str], alterations: Sequence[str]) -> None:
        log = self.home / f"{name}-{len(self.processes)}.log"
        self.processes.append(ManagedProcess(name, self.env | env, log, alterations))

    def _handle_order(self, handler) -> None:
        self.order_times.setdefault(handler.headers["Idempotency-Key"], time.monotonic())
        handler.answer(200, {}, b"{}")


@contextmanager
def create_rig(setup: str, home: Path) -> Iterator[Rig]:
    """Not yet started. SQLite goes with Slack over HTTP; PostgreSQL and Redis go with Socket Mode."""
    home.mkdir(parents=True)
    with ExitStack() as stack:
        storage = Storage(*map(stack.enter_context, (Postgres(), Redis()) if setup == "postgres" else ()))
        slack = stack.enter_context(FakeSlack(scopes=SCOPES).serving())
        site = stack.enter_context(Site())
        system = System(home, slack, site, storage, setup == "postgres", WATCHGATE)
        system.env["PYTHONPATH"] = str(ROOT)
        rig = Rig(system, storage, stack)
        try:
            yield rig
        finally:
            rig.close()
