"""The life of a process: loops that outlast errors, and a clean stop."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from shared.errors import UserError
from shared.logs import log


@dataclass
class Lifecycle:
    on_ready: Callable[[], None] = lambda: None
    stopping: threading.Event = field(default_factory=threading.Event)
    failure: UserError | None = None
    _shutdown_steps: list[Callable[[], object]] = field(default_factory=list)
    _loops: list[tuple[threading.Thread, threading.Event]] = field(default_factory=list)

    def repeat(self, step: Callable[[], object], pause: float, wait_on_stop: bool = True) -> threading.Event:
        """Run `step` in a thread until the process stops: again at once if it returns something, else after `pause`.

        Setting the returned event ends the pause. With `finish`, stopping waits for the step under way.
        """
        wake = threading.Event()
        thread = threading.Thread(target=self._loop, args=(step, pause, wake), name=step.__name__, daemon=True)
        thread.start()
        if wait_on_stop:
            self._loops.append((thread, wake))
        return wake

    def on_shutdown(self, step: Callable[[], object]) -> None:
        """Run `step` once, after the loops have ended."""
        self._shutdown_steps.append(step)

    def fail(self, problem: UserError) -> None:
        """Stop the process in the usual order, and have it exit with this problem."""
        self.failure = problem
        self.stopping.set()

    def run_until_stopped(self) -> None:
        """Announce that the process is ready, and return once it has been told to stop and its loops have ended."""
        self.on_ready()
        self.stopping.wait()
        for _, wake in self._loops:
            wake.set()
        for thread, _ in self._loops:
            thread.join(timeout=12)
        for step in self._shutdown_steps:  # in a thread, since a database that hangs must not keep the process alive
            thread = threading.Thread(target=_run_shutdown_step, args=(step,), daemon=True)
            thread.start()
            thread.join(timeout=5)

    def _loop(self, step: Callable[[], object], pause: float, wake: threading.Event) -> None:
        failures = 0
        while not self.stopping.is_set():
            wake.clear()
            try:
                busy, failures = step(), 0
            except Exception as error:  # noqa: BLE001 - the one catch-all of a loop
                failures += 1
                if failures == 1 and not self.stopping.is_set():
                    log.warning("failed, and will keep trying", step=step.__name__, error=repr(error)[:500])
                self.stopping.wait(min(0.2 * failures, 2))
                continue
            if not busy and not self.stopping.is_set():
                wake.wait(pause)


def _run_shutdown_step(step: Callable[[], object]) -> None:
    try:
        step()
    except Exception as error:  # noqa: BLE001 - the process is stopping anyway
        log.warning("failed while stopping", step=step.__name__, error=repr(error)[:500])
