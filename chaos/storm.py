"""Many approved actions, while random faults follow one another.

What goes wrong in a storm. Each fault lasts for as long as its `with` block, and then is put right.
"""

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
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import psycopg
import redis

from chaos.invariants import OUTCOME_TIMEOUT, RunReport, check_invariants, find_duplicate_posts
from chaos.patches import max_lease_seconds
from chaos.proxy import FaultyProxy
from chaos.rig import ManagedProcess, Rig, create_rig
from chaos.users import PriceDrop, SimulatedUsers
from tests.support.servers import free_port
from tests.support.system import SlackChannel
from tests.support.waiting import eventually

_AS_POSTGRES_USER = {"user": "nobody", "cwd": "/"} if os.geteuid() == 0 else {}  # the user that its server runs as


class FaultInjector:
    def __init__(self, rig: Rig, seed: int) -> None:
        """Puts the proxies in, so it has to come before the rig starts."""
        self._rig = rig
        self._postgres = rig.storage.postgres
        self._paused: ManagedProcess | None = None
        self.bot_pauses: list[tuple[float, float]] = []  # from when to when, by the wall clock
        self._database_lock = threading.Lock()  # the server takes one fault at a time
        ports = {"gate": rig.gate_ports, "Slack": [urlsplit(rig.slack.url).port], "endpoint": [rig.site.server_port]}
        ports |= {"Redis": [rig.storage.redis.port]} if self._postgres else {}
        self.proxies = {name: rig.stack.enter_context(FaultyProxy(behind, seed)) for name, behind in ports.items()}
        rig.slack.url = self.proxies["Slack"].url
        rig.env |= {"WATCHGATE_GATE_URL": self.proxies["gate"].url, "SLACK_API_URL": rig.slack.api_url}
        rig.send_orders_to(f"{self.proxies['endpoint'].url}/orders")
        if self._postgres:
            rig.env["WATCHGATE_REDIS_URL"] = f"redis://127.0.0.1:{self.proxies['Redis'].port}/0"

    @contextmanager
    def kill(self, member: ManagedProcess) -> Iterator[None]:
        if member is self._paused:  # that one is to wake up and find its leases gone
            member = self._rig.processes[self._rig.processes.index(member) - 1]
        _send_signal(eventually(member.process), signal.SIGKILL)
        yield

    @contextmanager
    def pause(self, member: ManagedProcess) -> Iterator[None]:
        self._paused = member
        began = time.time()
        _send_signal(process := eventually(member.process), signal.SIGSTOP)
        try:
            yield
        finally:
            _send_signal(process, signal.SIGCONT)
            self._paused = None
            if member.name == "bot":
                self.bot_pauses.append((began, time.time()))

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
        """No process of ours can write to any file, be it a database or a log. No real disk is filled."""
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
        parents = [(member.pid, {}) for member in self._rig.processes]
        for pid, owner in parents + ([(self._postgres.process.pid, _AS_POSTGRES_USER)] if self._postgres else []):
            with suppress(psutil.NoSuchProcess):
                for process in (parent := psutil.Process(pid), *parent.children()):
                    command = ["prlimit", f"--pid={process.pid}", f"--fsize={size}:"]
                    done = subprocess.run(command, capture_output=True, text=True, **owner)
                    assert done.returncode == 0 or "No such process" in done.stderr, done.stderr

    def _stop_postgres(self) -> None:
        self._postgres.process.send_signal(signal.SIGQUIT)  # with no checkpoint, as in a crash
        self._postgres.process.wait()

    def _start_postgres(self) -> None:
        server = self._postgres

        def answers() -> bool:
            if server.process.poll() is not None:  # it does not start while a backend of the last one lives
                server.process = subprocess.Popen(server.process.args, stderr=subprocess.DEVNULL, **_AS_POSTGRES_USER)
            with suppress(psycopg.OperationalError), psycopg.connect(server.url("postgres")):
                return True
            return False

        eventually(answers, 120)


def _send_signal(process: psutil.Process, number: int) -> None:
    with suppress(psutil.NoSuchProcess):
        process.send_signal(number)


PlannedFault = tuple[
    str, Callable[[], AbstractContextManager[None]], float, float
]  # then how long, and the calm after it

PAUSE_SECONDS = {"bot": 35, "gate": 35, "executor": 65, "worker": 95}
REPEATING_PROXIES = ("gate", "Redis")  # a request repeated to the endpoint would be our own second order
ACTIONS_PER_WATCH = 12
CHANGES_PER_SECOND = 5
MAX_IN_FLIGHT = 60
MAX_RUN_SECONDS = 1800
RESUME_SECONDS = 30  # seconds in which a bot that was paused gets through what it had in hand


def run_storm(setup: str, home: Path, seed: int, actions: int) -> RunReport:
    calm = threading.Event()
    struck = Counter[str]()

    def strike(series: Iterator[PlannedFault]) -> None:
        for name, fault, lasts, after in series:
            with fault():
                struck[name] += 1
                print(f"{time.strftime('%T')} {name} {getattr(fault, 'args', '')} for {lasts:.0f} s", file=diary)
                time.sleep(lasts)
            if calm.wait(after):
                return

    with (
        create_rig(setup, home) as rig,
        SimulatedUsers(rig) as people,
        (home / "faults.log").open("w", buffering=1) as diary,
    ):
        if setup == "postgres":
            rig.gate_ports.append(free_port())
        faults = FaultInjector(rig, seed)
        rig.start()
        acting = rig.create_watches(["every 1m then call shop"] * max(actions // ACTIONS_PER_WATCH, 1))
        alerting = rig.create_watches(["every 1m"] * (len(acting) // 10 + 1))
        with ThreadPoolExecutor(8) as pool:
            striking = [pool.submit(strike, series) for series in _plan_faults(rig, faults, seed)]
            for series in striking:
                series.add_done_callback(lambda _: calm.set())  # a fault that cannot be made ends the run
            try:
                unmade = _drop_prices(people, acting, alerting, actions, random.Random(seed), calm)
            finally:
                calm.set()
            for series in striking:
                series.result()
        recovered_at = time.monotonic()
        people.wait_for_outcomes(OUTCOME_TIMEOUT, max_lease_seconds())
        verdict = check_invariants(
            f"storm of {actions} approved actions on {setup}, seed {seed}", rig, people.price_drops, recovered_at
        )
    verdict.violations += find_duplicate_posts(people.price_drops, partial(posted_during_pause, faults.bot_pauses))
    verdict.violations += find_excess_failures(people.price_drops, min(len(acting), MAX_IN_FLIGHT), struck.total())
    struck += sum((proxy.fault_counts for proxy in faults.proxies.values()), Counter())
    verdict.facts.append(", ".join(f"{name} {count}" for name, count in sorted(struck.items())))
    if unmade:
        verdict.violations.append(("stalled", f"{unmade} actions had not begun after {MAX_RUN_SECONDS} s"))
    return verdict


def posted_during_pause(pauses: Sequence[tuple[float, float]], story: PriceDrop) -> bool:
    """A bot that wakes may post what it held, once. A copy from before its pause was there to be found."""
    first = min(map(float, story.messages))
    return len(story.messages) == 2 and any(began <= first <= ended + RESUME_SECONDS for began, ended in pauses)


def find_excess_failures(stories: list[PriceDrop], under_way: int, struck: int) -> list[tuple[str, str]]:
    """Most faults catch no action between its claim and its report. A rare one can catch all that are under way."""
    spoilt = sum(story.outcome in ("not done", "unknown") for story in stories)
    most = struck + under_way
    return [("too few done", f"{spoilt} not done or unknown, where {struck} faults explain {most}")] * (spoilt > most)


def _drop_prices(
    people: SimulatedUsers,
    acting: list[SlackChannel],
    alerting: list[SlackChannel],
    actions: int,
    chance: random.Random,
    calm: threading.Event,
) -> int:
    """Returns how many of the actions there was no time for."""
    give_up = time.monotonic() + MAX_RUN_SECONDS
    while actions and time.monotonic() < give_up and not calm.wait(1 / CHANGES_PER_SECOND):
        intent = chance.choices(["approve", "reject", "read"], [18, 1, 1])[0]
        free = [
            slack_channel
            for slack_channel in (alerting if intent == "read" else acting)
            if people.is_idle(slack_channel)
        ]
        if free and sum(not story.ended_at for story in people.price_drops) < MAX_IN_FLIGHT:
            people.drop_price(chance.choice(free), intent, presses=chance.choices([1, 2], [9, 1])[0])
            actions -= intent == "approve"
    return actions


def _plan_faults(rig: Rig, faults: FaultInjector, seed: int) -> list[Iterator[PlannedFault]]:
    """Series of faults that run side by side. Each goes through all of its kinds before it repeats one."""
    kills = [("kill -9", partial(faults.kill, member), 0) for member in rig.processes]
    pauses = [("pause", partial(faults.pause, member), PAUSE_SECONDS[member.name]) for member in rig.processes]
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


def _fault_series(kinds: list, gap: float, chance: random.Random) -> Iterator[PlannedFault]:
    while True:
        for name, fault, lasts in chance.sample(kinds, len(kinds)):
            yield name, fault, lasts, chance.uniform(0.5, 1.5) * gap
