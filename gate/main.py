"""The entry point of the gate process: its HTTP server and background loops."""

from contextlib import suppress

from sqlalchemy.exc import DBAPIError

from gate import pairing, timers
from gate.api import create_app
from gate.store import Gate, LedgerTamperedError
from gate.tables import open_gate_database
from gate.timers import ClockRepair
from shared.config import load_config
from shared.http_server import listen, serve_in_thread
from shared.jobs.lifecycle import Lifecycle
from shared.protocol.pairing import PairingError
from shared.settings import Settings


def run(settings: Settings, lifecycle: Lifecycle) -> None:
    sock = listen(settings.gate_host, settings.gate_port, "WATCHGATE_GATE_PORT")
    with open_gate_database(settings.gate_database) as db, db.read() as session:
        pairing.verify_keys_and_bookmark(session, settings)
    gate = Gate(settings, load_config(settings.config_file))

    def tick() -> bool:
        return timers.run_due_timers(gate)

    def bookmark_ledger() -> None:
        try:
            pairing.advance_bookmark(gate, settings)
        except PairingError as error:
            lifecycle.fail(error)

    def check_storage() -> None:
        try:
            with gate.write():  # opening a write transaction verifies the ledger's head
                pass
        except LedgerTamperedError:
            gate.db.fault = "damaged"
            raise
        if gate.db.fault:
            gate.db.probe_write()

    with serve_in_thread(create_app(gate), sock, timeout_graceful_shutdown=1):
        lifecycle.repeat(tick, pause=1)
        lifecycle.repeat(ClockRepair(gate).repair_waits, pause=10)
        lifecycle.repeat(bookmark_ledger, pause=1)
        lifecycle.repeat(check_storage, pause=5, wait_on_stop=False)
        lifecycle.run_until_stopped()
    with suppress(OSError, DBAPIError):
        bookmark_ledger()
