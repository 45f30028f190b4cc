"""Run one process in the foreground, with logging and signal handling."""

import gc
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from cli.supervisor import READY
from shared.jobs.lifecycle import Lifecycle
from shared.logs import configure_logs, log


def run_process(name: str, run: Callable[[Lifecycle], None], supervised: bool, secrets: set[str]) -> NoReturn:
    """Call `run`, and exit when it returns.

    Under `watchgate up`, standard input is a socket to the supervisor. The process waits on it for the signal to start,
    reports on it when it is ready, and stops if it closes.
    """
    configure_logs(name, secrets)
    if supervised and not _read_supervisor_byte():
        sys.exit()

    def ready() -> None:
        gc.freeze()  # otherwise each full collection pauses all threads to scan everything that was imported
        if supervised:
            with suppress(OSError):
                os.write(0, READY)
        else:
            log.info("ready")

    lifecycle = Lifecycle(ready)
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        # Set the event from a new thread: the handler itself could deadlock on a lock that the interrupted code holds.
        signal.signal(signal_number, lambda *_: threading.Thread(target=lifecycle.stopping.set).start())
    if supervised:
        threading.Thread(target=_stop_with_supervisor, args=(lifecycle,), daemon=True).start()
    run(lifecycle)
    with suppress(OSError):
        if lifecycle.failure:
            print(f"watchgate: {lifecycle.failure}", file=sys.stderr)
        sys.stderr.flush()
    # Exit without joining threads. Those blocked in a long poll or a DNS lookup have nothing to save.
    os._exit(lifecycle.failure.exit_status if lifecycle.failure else 0)


def _stop_with_supervisor(lifecycle: Lifecycle) -> None:
    _read_supervisor_byte()
    lifecycle.stopping.set()


def _read_supervisor_byte() -> bytes:
    try:
        return os.read(0, 1)
    except OSError:
        return b""
