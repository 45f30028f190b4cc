"""What goes wrong in a storm. Each fault lasts for as long as its `with` block, and then is put right."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import psutil
import psycopg
import redis

from chaos.proxy import FaultyProxy
from chaos.rig import ManagedProcess, Rig
from tests.support.waiting import eventually

_AS_POSTGRES_USER = {"user": "nobody", "cwd": "/"} if os.geteuid() == 0 else {}  # the user that its server runs as


class FaultInjector:
    def __init__(self, rig: Rig, seed: int) -> None:
        """Puts the proxies in, so it has to come before the rig starts."""
        self._rig, self._postgres = rig, rig.storage.postgres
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
        self._paused, began = member, time.time()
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
