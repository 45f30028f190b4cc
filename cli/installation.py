"""Check that the keys and both databases belong together, for commands that have access to all three."""

from gate import pairing
from gate.tables import open_gate_database
from shared.database import Database
from shared.jobs import pairing_check
from shared.protocol.pairing import GatePairingState, PairingQuery
from shared.settings import Settings
from shared.tables import open_main_database


def migrate_and_verify(settings: Settings) -> None:
    """Migrate both databases, and raise `PairingError` if they or the keys do not match. No key is created."""
    with open_gate_database(settings.gate_database) as gate, open_main_database(settings.main_database) as main:
        verify_keys_and_databases(settings, gate, main)


def verify_keys_and_databases(settings: Settings, gate: Database, main: Database) -> GatePairingState:
    with gate.read() as session:
        pairing.verify_keys_and_bookmark(session, settings)
    return verify_database_pair(gate, main)


def verify_database_pair(gate: Database, main: Database) -> GatePairingState:
    def query_gate(query: PairingQuery) -> GatePairingState:
        with gate.read() as session:
            return pairing.describe_gate(session, query)

    return pairing_check.verify_pairing(main, query_gate)


def mark_as_pair(gate: Database, main: Database) -> None:
    """Record that the two databases, in their current state, belong together."""
    with gate.read() as session:
        state = pairing.describe_gate(session, PairingQuery())
    stamp = pairing_check.renew_stamp(main, state)
    with gate.write() as session:
        pairing.store_stamp(session, stamp)
