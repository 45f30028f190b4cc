"""The storm: many approved actions, run while random faults are injected."""

import os
import random
import signal
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import psycopg
import redis

from chaos.invariants import OUTCOME_TIMEOUT, RunReport, check_invariants, find_duplicate_posts
from chaos.patches import max_lease_seconds
from chaos.proxy import FaultyProxy
from chaos.rig import ManagedProcess, Rig, create_rig
from chaos.shop import ORDER_CLAUSES
from chaos.users import PriceDrop, SimulatedUsers
from tests.support.servers import free_port
from tests.support.system import SlackChannel
from tests.support.waiting import eventually

# A name, the fault, its duration in seconds, and the seconds until the next fault.
PlannedFault = tuple[str, Callable[[], AbstractContextManager[None]], float, float]

# Each is longer than that process's longest lease.
PAUSE_SECONDS = {"bot": 35, "gate": 35, "executor": 65, "worker": 95}
# Not the endpoint: a request repeated there would be a duplicate order caused by the proxy itself.
REPEATING_PROXIES = ("gate", "Redis")
ACTIONS_PER_WATCH = 12
CHANGES_PER_SECOND = 5
MAX_IN_FLIGHT = 60
MAX_RUN_SECONDS = 1800
RESUME_SECONDS = 30  # how long a resumed bot may take to finish the work that it held

# PostgreSQL refuses to run as root.
_AS_POSTGRES_USER = {"user": "nobody", "cwd": "/"} if os.geteuid() == 0 else {}


class FaultInjector:
    """Each fault is a context manager, and lasts until its `with` block ends."""

    def __init__(self, rig: Rig, seed: int) -> None:
        """Route the rig's traffic through proxies. Call this before the rig starts."""
        self._rig = rig
        self._postgres = rig.storage.postgres
        self._paused: ManagedProcess | None = None
        self.bot_pauses: list[tuple[float, float]] = []  # start and end, in wall-clock time
        self._database_lock = threading.Lock()  # allows only one database fault at a time
        ports = {"gate": rig.gate_ports, "Slack": [urlsplit(rig.slack.url).port], "endpoint": [rig.site.server_port]}
        if self._postgres:
            ports["Redis"] = [rig.storage.redis.port]
        self.proxies = {name: rig.stack.enter_context(FaultyProxy(upstream, seed)) for name, upstream in ports.items()}
        rig.slack.url = self.proxies["Slack"].url
        rig.env |= {"WATCHGATE_GATE_URL": self.proxies["gate"].url, "SLACK_API_URL": rig.slack.api_url}
        rig.send_orders_to(self.proxies["endpoint"].url)
        if self._postgres:
            rig.env["WATCHGATE_REDIS_URL"] = f"redis://127.0.0.1:{self.proxies['Redis'].port}/0"

    @contextmanager
    def kill(self, target: ManagedProcess) -> Iterator[None]:
        if target is self._paused:  # it must survive, so that it resumes and finds its leases expired
            target = self._rig.processes[self._rig.processes.index(target) - 1]
        _send_signal(eventually(target.process), signal.SIGKILL)
        yield

    @contextmanager
    def pause(self, target: ManagedProcess) -> Iterator[None]:
        self._paused = target
        started_at = time.time()
        process = eventually(target.process)
        _send_signal(process, signal.SIGSTOP)
        try:
            yield
        finally:
            _send_signal(process, signal.SIGCONT)
            self._paused = None
            if target.name == "bot":
                self.bot_pauses.append((started_at, time.time()))

    @contextmanager
    def enable_proxy_fault(self, proxy: str, behaviour: str) -> Iterator[None]:
        setattr(self.proxies[proxy], behaviour, True)
        try:
            yield
        finally:
            setattr(self.proxies[proxy], behaviour, False)

    @contextmanager
    def empty_redis(self) -> Iterator[None]:
        with redis.Redis("127.0.0.1", self._rig.storage.redis.port) as client:
            client.flushall()
            client.script_flush()
        yield

    @contextmanager
    def drop_database_connections(self) -> Iterator[None]:
        with self._database_lock, psycopg.connect(self._postgres.url("postgres"), autocommit=True) as connection:
            connection.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname LIKE 'db%'")
        yield

    @contextmanager
    def restart_postgres(self) -> Iterator[None]:
        with self._database_lock:
            self._stop_postgres()
            try:
                yield
            finally:
                self._start_postgres()

    @contextmanager
    def fill_disk(self) -> Iterator[None]:
        """Simulate a full disk with a file size limit of zero, so that no database or log can be written."""
        with self._database_lock:
            try:
                self._limit_file_size("0")
                yield
            finally:
                for _ in range(2):  # a child forked during the first round may have inherited the limit
                    self._limit_file_size("unlimited")
                if self._postgres:  # it shuts down when it cannot write its own log
                    self._stop_postgres()
                    self._start_postgres()

    def _limit_file_size(self, size: str) -> None:
        parents = [(target.pid, {}) for target in self._rig.processes]
        if self._postgres:
            parents.append((self._postgres.process.pid, _AS_POSTGRES_USER))
        for pid, owner in parents:
            with suppress(psutil.NoSuchProcess):
                parent = psutil.Process(pid)
                for process in (parent, *parent.children()):
                    command = ["prlimit", f"--pid={process.pid}", f"--fsize={size}:"]
                    result = subprocess.run(command, capture_output=True, text=True, **owner)
                    assert result.returncode == 0 or "No such process" in result.stderr, result.stderr

    def _stop_postgres(self) -> None:
        self._postgres.process.send_signal(signal.SIGQUIT)  # with no checkpoint, as in a crash
        self._postgres.process.wait()

    def _start_postgres(self) -> None:
        server = self._postgres

        def is_ready() -> bool:
            if server.process.poll() is not None:  # it cannot start until the old server's backends have exited
                server.process = subprocess.Popen(server.process.args, stderr=subprocess.DEVNULL, **_AS_POSTGRES_USER)
            with suppress(psycopg.OperationalError), psycopg.connect(server.url("postgres")):
                return True
            return False

        eventually(is_ready, 120)


def run_storm(setup: str, home: Path, seed: int, actions: int) -> RunReport:
    stop = threading.Event()
    fault_counts = Counter[str]()

    def inject(series: Iterator[PlannedFault]) -> None:
        for name, fault, duration, gap in series:
            with fault():
                fault_counts[name] += 1
                print(f"{time.strftime('%T')} {name} {getattr(fault, 'args', '')} for {duration:.0f} s", file=fault_log)
                time.sleep(duration)
            if stop.wait(gap):
                return

    with (
        create_rig(setup, home) as rig,
        SimulatedUsers(rig) as users,
        (home / "faults.log").open("w", buffering=1) as fault_log,
    ):
        if setup == "postgres":
            rig.gate_ports.append(free_port())
        faults = FaultInjector(rig, seed)
        rig.start()
        clauses = islice(cycle(ORDER_CLAUSES.values()), max(actions // ACTIONS_PER_WATCH, len(ORDER_CLAUSES)))
        action_channels = rig.create_watches([f"every 1m {clause}" for clause in clauses])
        alert_channels = rig.create_watches(["every 1m"] * (len(action_channels) // 10 + 1))
        with ThreadPoolExecutor(8) as pool:
            injections = [pool.submit(inject, series) for series in _plan_faults(rig, faults, seed)]
            for series in injections:
                series.add_done_callback(lambda _: stop.set())  # a fault that cannot be injected ends the run
            try:
                remaining = _drop_prices(users, action_channels, alert_channels, actions, random.Random(seed), stop)
            finally:
                stop.set()
            for series in injections:
                series.result()
        recovered_at = time.monotonic()
        users.wait_for_outcomes(OUTCOME_TIMEOUT, max_lease_seconds())
        report = check_invariants(
            f"storm of {actions} approved actions on {setup}, seed {seed}", rig, users.price_drops, recovered_at
        )
    report.violations += find_duplicate_posts(users.price_drops, partial(posted_during_pause, faults.bot_pauses))
    report.violations += find_excess_failures(
        users.price_drops, min(len(action_channels), MAX_IN_FLIGHT), fault_counts.total()
    )
    fault_counts += sum((proxy.fault_counts for proxy in faults.proxies.values()), Counter())
    report.facts.append(", ".join(f"{name} {count}" for name, count in sorted(fault_counts.items())))
    if remaining:
        report.violations.append(("stalled", f"{remaining} actions had not started within {MAX_RUN_SECONDS} s"))
    return report


def posted_during_pause(pauses: Sequence[tuple[float, float]], drop: PriceDrop) -> bool:
    """Return whether a duplicate message can be explained by a paused bot, which may post once when it resumes.

    If the first copy is older than the pause, it cannot: the other bot should have found that copy.
    """
    first = min(map(float, drop.messages))
    return len(drop.messages) == 2 and any(
        started_at <= first <= ended_at + RESUME_SECONDS for started_at, ended_at in pauses
    )


def find_excess_failures(drops: list[PriceDrop], in_flight: int, fault_count: int) -> list[tuple[str, str]]:
    """Report a violation if more actions failed than the faults can explain.

    Most faults hit no action between its claim and its report, but a rare one can hit all that are in flight.
    """
    failures = sum(drop.outcome in ("not done", "unknown") for drop in drops)
    allowed = fault_count + in_flight
    if failures > allowed:
        return [("too few done", f"{failures} not done or unknown, but {fault_count} faults explain only {allowed}")]
    return []


def _drop_prices(
    users: SimulatedUsers,
    action_channels: list[SlackChannel],
    alert_channels: list[SlackChannel],
    actions: int,
    rng: random.Random,
    stop: threading.Event,
) -> int:
    """Drop prices until `actions` drops are to be approved. Return how many were left when time ran out."""
    deadline = time.monotonic() + MAX_RUN_SECONDS
    while actions and time.monotonic() < deadline and not stop.wait(1 / CHANGES_PER_SECOND):
        intent = rng.choices(["approve", "reject", "read"], [18, 1, 1])[0]
        idle = [
            channel for channel in (alert_channels if intent == "read" else action_channels) if users.is_idle(channel)
        ]
        if idle and sum(not drop.ended_at for drop in users.price_drops) < MAX_IN_FLIGHT:
            users.drop_price(rng.choice(idle), intent, presses=rng.choices([1, 2], [9, 1])[0])
            if intent == "approve":
                actions -= 1
    return actions


def _plan_faults(rig: Rig, faults: FaultInjector, seed: int) -> list[Iterator[PlannedFault]]:
    """Return the series of faults that run concurrently. Each uses all of its kinds before it repeats one."""
    kills = [("kill -9", partial(faults.kill, target), 0) for target in rig.processes]
    pauses = [("pause", partial(faults.pause, target), PAUSE_SECONDS[target.name]) for target in rig.processes]
    network = [("dropping", partial(faults.enable_proxy_fault, name, "dropping"), 4) for name in faults.proxies]
    network += [
        ("repeating", partial(faults.enable_proxy_fault, name, "repeating"), 3)
        for name in faults.proxies
        if name in REPEATING_PROXIES
    ]
    servers = [("full disk", faults.fill_disk, 6)]
    if rig.storage.postgres:
        servers += [
            ("PostgreSQL restarted", faults.restart_postgres, 3),
            ("PostgreSQL's connections dropped", faults.drop_database_connections, 0),
        ]
        network += [("Redis emptied", faults.empty_redis, 0)]
    return [
        _fault_series(kinds, gap, random.Random(f"{seed} {gap}"))
        for kinds, gap in ((kills, 18), (pauses, 30), (network, 15), (servers, 70))
    ]


def _fault_series(kinds: list, gap: float, rng: random.Random) -> Iterator[PlannedFault]:
    while True:
        for name, fault, duration in rng.sample(kinds, len(kinds)):
            yield name, fault, duration, rng.uniform(0.5, 1.5) * gap


def _send_signal(process: psutil.Process, number: int) -> None:
    with suppress(psutil.NoSuchProcess):
        process.send_signal(number)
