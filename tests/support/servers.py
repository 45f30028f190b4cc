"""Real PostgreSQL and Redis servers, started on free loopback ports."""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest

from tests.support.waiting import eventually

# Each pytest process has its own range of ports, below those that the system picks for outgoing connections.
_ports = itertools.cycle(range(start := 10_000 + os.getpid() % 40 * 500, start + 500))


def free_port():
    for port in _ports:
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
            return port
    raise AssertionError


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def require_program(name, *also):
    found = next(iter(also), None) or shutil.which(name)
    if not found:
        pytest.skip(f"{name} is not installed")
    return Path(found)


def ram_directory():
    """Return a usable folder in memory, or None. Thousands of databases are slow to write to a disk."""
    folder = "/dev/shm"
    if Path(folder).is_dir() and shutil.disk_usage(folder).free > 4e9 and not os.statvfs(folder).f_flag & os.ST_NOEXEC:
        return folder
    return None


class Postgres:
    def __init__(self, durable=False):
        self.durable = durable

    def __enter__(self):
        initdb = require_program(
            "initdb", *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)
        ).resolve()
        self.port, self.folder, self.names = (
            free_port(),
            tempfile.mkdtemp(dir=None if self.durable else ram_directory()),
            itertools.count(),
        )
        as_user = {"user": "nobody", "cwd": "/"} if os.geteuid() == 0 else {}  # it refuses to run as root
        if as_user:
            shutil.chown(self.folder, "nobody")
        create = [initdb, "-D", self.folder, "-U", "test", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run(create, check=True, capture_output=True, **as_user)
        serve = [
            initdb.with_name("postgres"),
            "-D",
            self.folder,
            "-h",
            "127.0.0.1",
            "-p",
            str(self.port),
            "-k",
            "",
            f"--fsync={self.durable}",
        ]
        self.process = subprocess.Popen(serve, stderr=subprocess.DEVNULL, **as_user)
        eventually(self._is_ready)
        return self

    def __exit__(self, *_):
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()
        shutil.rmtree(self.folder)

    def url(self, name):
        return f"postgresql://test@127.0.0.1:{self.port}/{name}"

    def new_database(self, template="template1"):
        name = f"db{next(self.names)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return self.url(name)

    def _is_ready(self):
        try:
            psycopg.connect(self.url("postgres")).close()
        except psycopg.OperationalError:
            return False
        return True


@contextmanager
def pgbouncer(postgres):
    """Yield a function that turns a database's URL into its pooled one. All clients share a single session."""
    executable = require_program("pgbouncer", *Path("/usr/sbin").glob("pgbouncer"))
    port = free_port()
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o755)
        (folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=test\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 1\n"
        )
        as_user = {"user": "nobody"} if os.geteuid() == 0 else {}  # it refuses to run as root
        with subprocess.Popen([executable, folder / "pgbouncer.ini"], stderr=subprocess.DEVNULL, **as_user) as process:
            try:
                eventually(lambda: is_listening(port))
                yield lambda url: url.replace(f":{postgres.port}/", f":{port}/")
            finally:
                process.kill()


class Redis:
    def __init__(self, *options):
        self.options = options

    def __enter__(self):
        self.port = free_port()
        self.numbers = itertools.count()
        self.start()
        return self

    def start(self):
        serve = [
            require_program("redis-server"),
            "--bind",
            "127.0.0.1",
            "--port",
            str(self.port),
            "--save",
            "",
            "--databases",
            "256",
            *self.options,
        ]
        self.process = subprocess.Popen(serve, stdout=subprocess.DEVNULL)
        eventually(lambda: is_listening(self.port))

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def __exit__(self, *_):
        self.stop()

    def new_database(self):
        return f"redis://127.0.0.1:{self.port}/{next(self.numbers)}"
