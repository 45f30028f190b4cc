"""Start the child processes, restart any that dies, and stop them in order.

This module imports no third-party library, since those would use 45 MB for as long as the supervisor runs.
"""

import json
import os
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import NoReturn

from shared.jobs.backoff import backoff_seconds

# The bytes that the supervisor and a child exchange over the child's standard input.
GO = b">"
READY = b"."
STOP_TIMEOUT = 45  # the executor may be in the middle of an action


@dataclass
class Child:
    name: str
    env: dict[str, str]
    needs: tuple[str, ...] = ()  # processes that must be ready before this one starts work, and that stop after it
    process: subprocess.Popen[bytes] | None = None
    control: socket.socket | None = None
    waiting: bool = False  # it has been started, and waits for GO while it imports its code
    ready: bool = False
    start_at: float = 0
    rapid_failures: int = 0

    def start(self) -> None:
        self.control, child_end = socket.socketpair()
        with child_end:
            # -P keeps the working directory out of the import path. A new session keeps the terminal's Ctrl-C from
            # reaching the child, so that the supervisor decides the order of stopping.
            command = [sys.executable, "-P", "-m", "cli", self.name, "--supervised"]
            self.process = subprocess.Popen(command, env=self.env, stdin=child_end.fileno(), start_new_session=True)
        self.start_at = time.monotonic()
        self.waiting = True

    def release(self) -> None:
        self.waiting = False
        if self.control:
            with suppress(ConnectionError):
                self.control.send(GO)


class Supervisor:
    def __init__(self, children: list[Child]) -> None:
        self._children = children
        self._signal_count = 0
        self._wakeup_reader, self._wakeup_writer = socket.socketpair()  # lets a signal interrupt `select`

    def run(self, announce: Callable[[], None]) -> None:
        for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            # Leave SIGHUP ignored under nohup.
            if signal_number != signal.SIGHUP or signal.getsignal(signal_number) != signal.SIG_IGN:
                signal.signal(signal_number, self._on_signal)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self._wakeup_writer.setblocking(False)
        signal.set_wakeup_fd(self._wakeup_writer.fileno())
        announced = False
        try:
            while not self._signal_count:
                self._start_due()
                for child in self._reap():
                    if not announced:
                        print(f"watchgate: The {child.name} could not start, for the reason above.", file=sys.stderr)
                        sys.exit(2)
                    self._schedule_restart(child)
                if not announced and all(child.ready for child in self._children):
                    announced = True
                    announce()
        finally:
            self._stop()

    def _on_signal(self, *_: object) -> None:
        self._signal_count += 1

    def _start_due(self) -> None:
        ready = {child.name for child in self._children if child.ready}
        for child in self._children:
            if child.process is None and child.start_at <= time.monotonic():
                child.start()
            if child.waiting and ready.issuperset(child.needs):
                child.release()

    def _reap(self) -> list[Child]:
        """Wait for a child to report or exit, and return the children that have exited."""
        by_socket = {child.control: child for child in self._children if child.control}
        readable = select.select(
            [self._wakeup_reader, *by_socket], [], [], 5 if len(by_socket) == len(self._children) else 0.05
        )[0]
        if self._wakeup_reader in readable:
            self._wakeup_reader.recv(100)
        for sock in by_socket.keys() & readable:
            child = by_socket[sock]
            with suppress(ConnectionError):
                if sock.recv(1) == READY:
                    child.ready = True
                    continue
            sock.close()
            child.control = None
        return [child for child in self._children if child.process and child.process.poll() is not None]

    def _schedule_restart(self, child: Child) -> None:
        from shared.logs import configure_logs, log

        assert child.process
        configure_logs("up")
        now = time.monotonic()
        child.rapid_failures = child.rapid_failures + 1 if now - child.start_at < 10 else 0
        delay = backoff_seconds(child.rapid_failures, max_seconds=30, initial=0.25)
        log.warning("a process died, and is restarted", child=child.name, status=child.process.returncode, after=delay)
        if child.control:
            child.control.close()
        child.process = None
        child.control = None
        child.start_at = now + delay

    def _stop(self) -> None:
        """Stop the children. Those that others need stop last, so that the executor can still report to the gate."""
        needed = {name for child in self._children for name in child.needs}
        for stopping_needed in (False, True):
            group = [
                child.process for child in self._children if child.process and (child.name in needed) == stopping_needed
            ]
            for process in group:
                process.terminate()
            deadline = time.monotonic() + STOP_TIMEOUT
            while (
                any(process.poll() is None for process in group)
                and self._signal_count < 3
                and time.monotonic() < deadline
            ):
                time.sleep(0.02)
            for process in group:
                process.kill()
                process.wait()


def supervise(children: list[Child], greeting: str) -> NoReturn:
    """Replace this process with the supervisor. The arguments are kept, so that `ps` still shows `watchgate up`."""
    plan = json.dumps({"children": [asdict(child) for child in children], "greeting": greeting})
    os.execve(sys.executable, [sys.executable, "-P", "-m", __name__, *sys.argv], os.environ | {"WATCHGATE_PLAN": plan})


if __name__ == "__main__":
    _plan = json.loads(os.environ["WATCHGATE_PLAN"])
    Supervisor([Child(**child) for child in _plan["children"]]).run(lambda: print(_plan["greeting"], flush=True))
