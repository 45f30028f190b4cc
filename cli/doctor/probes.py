"""A probe tries one thing, and says how it is or raises a Problem that says how to mend it."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Literal

from shared.errors import UserError
from shared.settings import Settings

REQUEST_TIMEOUT = 8  # for one request
TOTAL_TIMEOUT = 25

Probe = tuple[str, Callable[[], str]]


class ProbeSkipped(Exception):
    """It is not set up here, or cannot be tried."""


@dataclass(frozen=True)
class ProbeResult:
    status: Literal["ok", "FAIL", "skip"]
    name: str
    text: str


def missing_error(settings: Settings, cause: str) -> Exception:
    """A process that runs apart is meant to lack what the others hold. `up` needs neither of these settings."""
    apart = settings.gate_token or settings.public_keys_file
    return ProbeSkipped("not here; run this where its process runs") if apart else UserError(cause)


def run_probes(probes: list[Probe], seconds: float = TOTAL_TIMEOUT) -> Iterator[ProbeResult]:
    """All at once, and reported in order. A probe that hangs keeps nobody waiting, nor the command from ending."""
    give_up = time.monotonic() + seconds
    found = [SimpleQueue[ProbeResult]() for _ in probes]
    for probe, box in zip(probes, found, strict=True):
        threading.Thread(target=_run_probe, args=(*probe, box), daemon=True).start()
    for (name, _), box in zip(probes, found, strict=True):
        finding = ProbeResult("FAIL", name, f"No answer within {seconds:g} s. Check its address, and the network.")
        with suppress(Empty):
            finding = box.get(timeout=max(give_up - time.monotonic(), 0))
        yield finding


def _run_probe(name: str, probe: Callable[[], str], box: SimpleQueue[ProbeResult]) -> None:
    try:
        box.put(ProbeResult("ok", name, probe()))
    except ProbeSkipped as reason:
        box.put(ProbeResult("skip", name, str(reason)))
    except UserError as problem:
        box.put(ProbeResult("FAIL", name, str(problem)))
    except Exception as error:  # noqa: BLE001 - the one catch-all of a probe
        box.put(ProbeResult("FAIL", name, f"It could not be tried ({type(error).__name__}). Check its settings."))
