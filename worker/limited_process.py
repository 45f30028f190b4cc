"""Child processes with CPU time and memory limits, for parsing untrusted documents.

Starting Python and importing the parsers takes a second. So one server process does that once, and forks the others.
"""

import gc
import importlib
import logging
import os
import pickle
import resource
import signal
import socket
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar

from shared.reading.errors import SourceError

MAX_MEMORY_BYTES = 1_000_000_000
WALL_CLOCK_FACTOR = 15  # a call that uses no CPU is stopped after this many times its CPU limit

T = TypeVar("T")
_SERVER_COMMAND = (
    "import sys; sys.path[:] = sys.argv[2:]; from worker.limited_process import _serve; _serve(sys.argv[1].split())"
)


class CpuTimeExceeded(Exception):
    """The call used up its CPU time, and its process was killed."""


class ForkServer:
    """The process that forks the limited processes.

    It starts on first use, with an empty environment so that it gets no secrets. It and its forks exit with the worker.
    """

    def __init__(self, preload: Sequence[str] = ()) -> None:
        self._preload = preload
        self._lock = threading.Lock()
        self._server: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def fork(self) -> Connection:
        ours, theirs = socket.socketpair()
        with self._lock, ours, theirs:
            if self._server is None or self._server[0].poll() is not None:
                self._stop()
                self._server = self._start()
            socket.send_fds(self._server[1], [b"."], [theirs.fileno()])
            return Connection(ours.detach())

    def stop(self) -> None:
        with self._lock:
            self._stop()

    def _start(self) -> tuple[subprocess.Popen[bytes], socket.socket]:
        command = [
            sys.executable,
            "-I",
            "-c",
            _SERVER_COMMAND,
            " ".join(self._preload),
            *map(os.path.abspath, sys.path),
        ]
        ours, theirs = socket.socketpair()
        with theirs:
            server = subprocess.Popen(
                command, stdin=theirs.fileno(), stdout=subprocess.DEVNULL, env={}, start_new_session=True
            )
        return server, ours

    def _stop(self) -> None:
        if self._server:
            server, control = self._server
            control.close()
            if server.poll() is None:
                os.killpg(server.pid, signal.SIGKILL)
            server.wait()
            self._server = None


class LimitedProcess:
    """Runs calls one at a time in a child process. If the child is killed, the next call starts a new one."""

    def __init__(self, server: ForkServer) -> None:
        self._server = server
        self._connection: Connection | None = None
        self.seconds_used = 0.0  # CPU time of the last call

    def call(self, function: Callable[[], T], seconds: float) -> T:
        """Run a picklable function with a limit of `seconds` of CPU time.

        Raise `CpuTimeExceeded` at the limit, `SourceError` if the function raises it or the child dies, and
        `RuntimeError` for any other exception.
        """
        if self._connection and self._connection.poll():  # the child was killed while idle, so replace it
            self.close()
        self._connection = self._connection or self._server.fork()
        request = pickle.dumps((function, seconds), pickle.HIGHEST_PROTOCOL)
        try:
            self._connection.send_bytes(request)
            del request
            outcome, value, self.seconds_used = self._connection.recv()
        except (EOFError, OSError):
            outcome = "killed"
            value = signal.SIGKILL
        if outcome == "returned":
            result: T = value
            return result
        if outcome == "raised":
            raise value
        self.close()
        if value in (signal.SIGPROF, signal.SIGALRM):
            self.seconds_used = seconds
            raise CpuTimeExceeded
        if value == signal.SIGKILL:
            raise SourceError("the process that was reading it was killed. The worker may be short of memory.")
        raise SourceError("it is damaged, or too complex to read.")

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None


def _serve(preload: list[str]) -> None:
    """Run the fork server: fork a process for each socket that arrives, until the worker exits."""
    for module in preload:
        importlib.import_module(module)
    logging.disable()
    gc.freeze()  # otherwise each fork's first collection would copy all shared pages
    gc.set_threshold(50_000)  # a parsed document is millions of objects, and none of them is garbage
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGCHLD, _reap_children)
    control = socket.socket(fileno=sys.stdin.fileno())
    with suppress(OSError):
        while descriptors := socket.recv_fds(control, 1, 1)[1]:
            if os.fork() == 0:
                control.close()
                try:
                    _supervise(Connection(descriptors[0]))
                finally:
                    os._exit(0)
            os.close(descriptors[0])
    os.killpg(0, signal.SIGKILL)


def _reap_children(*_: object) -> None:
    """Reap exited forks. Ignoring SIGCHLD would also do that, but would leave their CPU time out of the worker's."""
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _supervise(connection: Connection) -> None:
    """Fork the process that runs the calls, and report the signal that kills it, which only a parent can learn."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if os.fork() == 0:
        _serve_calls(connection)
    else:
        connection.send(("killed", -os.waitstatus_to_exitcode(os.wait()[1]), 0.0))


def _serve_calls(connection: Connection) -> None:
    with suppress(ValueError, OSError):  # macOS has no such limit, and a lower one may already be set
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    with suppress(OSError):  # if memory runs out, Linux should kill this process and not the worker
        Path("/proc/self/oom_score_adj").write_text("1000")
    for timer in (signal.SIGPROF, signal.SIGALRM):  # the default action also stops a parser that is written in C
        signal.signal(timer, signal.SIG_DFL)
    while True:
        started = time.process_time()
        outcome, value = _run_call(connection.recv_bytes())
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.setitimer(signal.ITIMER_REAL, 0)
        connection.send((outcome, value, time.process_time() - started))
        gc.collect(1)  # a few objects in a cycle can hold a whole parsed page, and would not reach the threshold


def _run_call(request: bytes) -> tuple[str, Any]:
    try:
        function, seconds = pickle.loads(request)
        del request
        signal.setitimer(signal.ITIMER_PROF, seconds)
        signal.setitimer(signal.ITIMER_REAL, seconds * WALL_CLOCK_FACTOR)
        return "returned", function()
    except SourceError as error:
        return "raised", error
    except MemoryError:
        pass  # leaving the handler frees what the call held
    except Exception:  # noqa: BLE001 - the worker logs it
        return "raised", RuntimeError(traceback.format_exc()[-3000:])
    return "raised", SourceError(f"reading it takes more than the limit of {MAX_MEMORY_BYTES // 10**9} GB of memory.")
