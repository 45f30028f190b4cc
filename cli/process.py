"""Running one of the processes in the foreground."""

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
    """Under `up`, standard input is a socket: it says when to go, hears when we are ready, and closes if `up` dies."""
    configure_logs(name, secrets)
    if supervised and not _read_supervisor_byte():
        sys.exit()

    def ready() -> None:
        gc.freeze()  # or each full collection stops every thread to go through all that was imported
        if supervised:
            with suppress(OSError):
                os.write(0, READY)
        else:
            log.info("ready")

    life = Lifecycle(ready)
    for number in (signal.SIGINT, signal.SIGTERM):
        # Setting the event in the handler itself could wait for a lock that the interrupted code holds.
        signal.signal(number, lambda *_: threading.Thread(target=life.stopping.set).start())
    if supervised:
        threading.Thread(target=_stop_with_supervisor, args=(life,), daemon=True).start()
    run(life)
    with suppress(OSError):
        if life.failure:
            print(f"watchgate: {life.failure}", file=sys.stderr)
        sys.stderr.flush()
    # Threads that wait in a long poll or for a name server hold nothing that needs saving.
    os._exit(life.failure.exit_status if life.failure else 0)


def _stop_with_supervisor(life: Lifecycle) -> None:
    _read_supervisor_byte()
    life.stopping.set()


def _read_supervisor_byte() -> bytes:
    try:
        return os.read(0, 1)
    except OSError:
        return b""
