"""Checking the keys and both databases at once, for the commands that can reach them all."""

from gate import keycheck, pairing
from gate.tables import open_gate_database
from shared import installation
from shared.database import Database
from shared.pairing import GateState, PairingQuery
from shared.settings import Settings
from shared.tables import open_main_database


def check(settings: Settings) -> None:
    """Raises Mismatch. It migrates the databases, but makes no key."""
    with open_gate_database(settings.gate_database) as gate, open_main_database(settings.main_database) as main:
        verify(settings, gate, main)


def verify(settings: Settings, gate: Database, main: Database) -> GateState:
    with gate.read() as session:
        keycheck.verify(session, settings)
    return verify_pair(gate, main)


def verify_pair(gate: Database, main: Database) -> GateState:
    def ask(query: PairingQuery) -> GateState:
        with gate.read() as session:
            return pairing.describe(session, query)

    return installation.verify(main, ask)


def stamp(gate: Database, main: Database) -> None:
    """Mark the two databases as a pair, as they are now."""
    with gate.read() as session:
        state = pairing.describe(session, PairingQuery())
    new = installation.renew(main, state)
    with gate.write() as session:
        pairing.store(session, new)
