"""Run the doctor's probes concurrently.

A probe tests one thing. It returns a description of its state, or raises a `UserError` that says how to fix it.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Literal

from shared.errors import UserError
from shared.settings import Settings

REQUEST_TIMEOUT = 8  # seconds, for one request
TOTAL_TIMEOUT = 25

Probe = tuple[str, Callable[[], str]]  # a name, and the function that runs it


class ProbeSkipped(Exception):
    """Raised when the probe's subject is not configured here, or cannot be tested."""


@dataclass(frozen=True)
class ProbeResult:
    status: Literal["ok", "FAIL", "skip"]
    name: str
    text: str


def missing_error(settings: Settings, cause: str) -> Exception:
    """Return the exception for a missing file or credential: a skip if the processes run separately, else an error.

    A process that runs separately should not have the others' secrets. It is recognised by two settings that `watchgate
    up` never needs.
    """
    runs_separately = settings.gate_token or settings.public_keys_file
    return ProbeSkipped("not here; run this where its process runs") if runs_separately else UserError(cause)


def unset_variables(variables: list[str]) -> list[str]:
    return [name for name in dict.fromkeys(variables) if not os.environ.get(name, "").strip()]


def run_probes(probes: list[Probe], seconds: float = TOTAL_TIMEOUT) -> Iterator[ProbeResult]:
    """Run all probes at once and yield the results in order. One that hangs fails after `seconds`."""
    deadline = time.monotonic() + seconds
    queues = [SimpleQueue[ProbeResult]() for _ in probes]
    for probe, queue in zip(probes, queues, strict=True):
        threading.Thread(target=_run_probe, args=(*probe, queue), daemon=True).start()
    for (name, _), queue in zip(probes, queues, strict=True):
        result = ProbeResult("FAIL", name, f"No response within {seconds:g} s. Check its URL or host, and the network.")
        with suppress(Empty):
            result = queue.get(timeout=max(deadline - time.monotonic(), 0))
        yield result


def _run_probe(name: str, probe: Callable[[], str], queue: SimpleQueue[ProbeResult]) -> None:
    try:
        queue.put(ProbeResult("ok", name, probe()))
    except ProbeSkipped as reason:
        queue.put(ProbeResult("skip", name, str(reason)))
    except UserError as error:
        queue.put(ProbeResult("FAIL", name, str(error)))
    except Exception as error:  # noqa: BLE001 - the one catch-all of a probe
        queue.put(ProbeResult("FAIL", name, f"It could not be tested ({type(error).__name__}). Check its settings."))
