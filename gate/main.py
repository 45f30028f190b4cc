"""The gate's process."""

from gate import timers
from gate.api import create_app
from gate.clock import ClockRepair
from gate.store import Gate
from shared.config import load_config
from shared.running import Life
from shared.serving import listen, serving
from shared.settings import Settings


def run(settings: Settings, life: Life) -> None:
    sock = listen(settings.gate_host, settings.gate_port, "WATCHGATE_GATE_PORT")
    gate = Gate(settings, load_config(settings.config_file))

    def tick() -> bool:
        return timers.tick(gate)

    with serving(create_app(gate), sock, timeout_graceful_shutdown=1):
        life.repeat(tick, pause=1)
        life.repeat(ClockRepair(gate).repair_waits, pause=10)
        life.wait()
