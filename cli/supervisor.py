"""Starts child processes, restarts one that dies, and stops them in order.

It imports none of our libraries, which would keep 45 MB in use for as long as it runs.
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

GO = b">"
READY = b"."
STOP_TIMEOUT = 45  # the executor may be in the middle of an action


@dataclass
class Child:
    name: str
    env: dict[str, str]
    needs: tuple[str, ...] = ()  # those that must be ready before it goes, and that outlive it
    process: subprocess.Popen[bytes] | None = None
    line: socket.socket | None = None
    held: bool = False  # it loads its code, and then waits for those that it needs
    ready: bool = False
    start_at: float = 0
    quick_deaths: int = 0

    def start(self) -> None:
        self.line, theirs = socket.socketpair()
        with theirs:
            # -P keeps the working directory out of the import path. In a session of its own, the child does not get
            # the terminal's Ctrl-C, and so stops only when its turn has come.
            command = [sys.executable, "-P", "-m", "cli", self.name, "--supervised"]
            self.process = subprocess.Popen(command, env=self.env, stdin=theirs.fileno(), start_new_session=True)
        self.start_at = time.monotonic()
        self.held = True

    def release(self) -> None:
        self.held = False
        if self.line:
            with suppress(ConnectionError):
                self.line.send(GO)


class Supervisor:
    def __init__(self, children: list[Child]) -> None:
        self._children = children
        self._signal_count = 0
        self._wakeup_reader, self._wakeup_writer = socket.socketpair()  # a signal ends the wait for news

    def run(self, announce: Callable[[], None]) -> None:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                signal.signal(number, self._on_signal)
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
            if child.held and ready.issuperset(child.needs):
                child.release()

    def _reap(self) -> list[Child]:
        """Wait for news from the children, and return those that died."""
        lines = {child.line: child for child in self._children if child.line}
        news = select.select([self._wakeup_reader, *lines], [], [], 5 if len(lines) == len(self._children) else 0.05)[0]
        if self._wakeup_reader in news:
            self._wakeup_reader.recv(100)
        for line in lines.keys() & news:
            child = lines[line]
            with suppress(ConnectionError):
                if line.recv(1) == READY:
                    child.ready = True
                    continue
            line.close()
            child.line = None
        return [child for child in self._children if child.process and child.process.poll() is not None]

    def _schedule_restart(self, child: Child) -> None:
        from shared.logs import configure_logs, log

        assert child.process
        configure_logs("up")
        now = time.monotonic()
        child.quick_deaths = child.quick_deaths + 1 if now - child.start_at < 10 else 0
        delay = backoff_seconds(child.quick_deaths, max_seconds=30, initial=0.25)
        log.warning("a process died, and is restarted", child=child.name, status=child.process.returncode, after=delay)
        if child.line:
            child.line.close()
        child.process = None
        child.line = None
        child.start_at = now + delay

    def _stop(self) -> None:
        """Those that others need go last: the executor has to be able to report to the gate."""
        needed = {name for child in self._children for name in child.needs}
        for last in (False, True):
            group = [child.process for child in self._children if child.process and (child.name in needed) == last]
            for process in group:
                process.terminate()
            give_up = time.monotonic() + STOP_TIMEOUT
            while any(one.poll() is None for one in group) and self._signal_count < 3 and time.monotonic() < give_up:
                time.sleep(0.02)
            for process in group:
                process.kill()
                process.wait()


def supervise(children: list[Child], greeting: str) -> NoReturn:
    """Replaces this process. Its arguments stay on the command line, so that it is still found as `watchgate up`."""
    plan = json.dumps({"children": [asdict(child) for child in children], "greeting": greeting})
    os.execve(sys.executable, [sys.executable, "-P", "-m", __name__, *sys.argv], os.environ | {"WATCHGATE_PLAN": plan})


if __name__ == "__main__":
    _plan = json.loads(os.environ["WATCHGATE_PLAN"])
    Supervisor([Child(**child) for child in _plan["children"]]).run(lambda: print(_plan["greeting"], flush=True))
