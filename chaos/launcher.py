"""Runs one of Watchgate's processes with the kill trap installed, and restarts it whenever it dies.

Each restart is a fork made after the imports, which would otherwise take most of a run's time.
"""

import gc
import os
import signal
import sys
import threading
import time
from importlib import import_module
from pathlib import Path

from chaos.patches import PATCHES
from chaos.steps import KillTrap
from cli.main import PROCESSES, main

# Modules that the processes import only when they first need them.
LAZY_IMPORTS = ("uvicorn.protocols.http.auto", "psycopg", "dramatiq.brokers.redis", "httpcore")


def launch(process: str, patches: list[str]) -> None:
    for module in (PROCESSES[process][0], "cli.redaction", "cli.process", *LAZY_IMPORTS):
        import_module(module)
    for name in patches:
        PATCHES[name]()
    KillTrap(Path(os.environ["WATCHGATE_HOME"])).install(process)
    threading.Thread(target=_exit_when_stdin_closes, daemon=True).start()
    sys.argv = ["watchgate", process]
    gc.freeze()  # otherwise each child's garbage collector would copy all of the parent's memory
    while child := os.fork():
        os.waitpid(child, 0)
        time.sleep(0.2)
    main()


def _exit_when_stdin_closes() -> None:
    """Kill the launcher and its child, the only members of its process group, when the run ends for any reason."""
    os.read(0, 1)
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    launch(sys.argv[1], sys.argv[2:])
