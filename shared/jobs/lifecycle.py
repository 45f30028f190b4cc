"""A process's lifecycle: background loops that survive errors, and a clean shutdown."""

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
        """Run `step` repeatedly in a thread: immediately if it returns a true value, otherwise after `pause` seconds.

        Setting the returned event ends the pause. With `wait_on_stop`, shutdown waits for a running step.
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

    def fail(self, error: UserError) -> None:
        """Shut down in the usual order, and make the process exit with this error."""
        self.failure = error
        self.stopping.set()

    def run_until_stopped(self) -> None:
        """Announce that the process is ready, and block until it is asked to stop and its loops have ended."""
        self.on_ready()
        self.stopping.wait()
        for _, wake in self._loops:
            wake.set()
        for thread, _ in self._loops:
            thread.join(timeout=12)
        for step in self._shutdown_steps:  # each in a thread, so that a hung database cannot keep the process alive
            thread = threading.Thread(target=_run_shutdown_step, args=(step,), daemon=True)
            thread.start()
            thread.join(timeout=5)

    def _loop(self, step: Callable[[], object], pause: float, wake: threading.Event) -> None:
        failures = 0
        while not self.stopping.is_set():
            wake.clear()
            try:
                busy = step()
                failures = 0
            except Exception as error:  # noqa: BLE001 - the loop's catch-all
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
