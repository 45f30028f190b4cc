"""Check that the main database and the gate's database belong together.

Every few seconds the bot stores a new stamp in both, and records the ledger's position in the main database. A database
that was emptied, replaced or restored from an older copy then contradicts the other. `gate/pairing.py` ties the keys to
the gate's database.
"""

import secrets
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Literal

import sqlalchemy as sa
from sqlmodel import Session, col, func, select

from shared.database import Database
from shared.jobs.lifecycle import Lifecycle
from shared.protocol.client import GateClient, GateUnavailable
from shared.protocol.pairing import GatePairingState, PairingError, PairingQuery, PairingStamp, RequestKey
from shared.tables.monitoring import PairingRow
from shared.tables.queues import GateRequestRow, Inbox
from shared.tables.tasks import Task
from shared.tables.watches import Watch

PAIRING_CHECK_INTERVAL = 10  # seconds

QueryGate = Callable[[PairingQuery], GatePairingState]


class OtherInstallationError(PairingError):
    RECOVERY_HINT = (
        "Correct WATCHGATE_DATABASE_URL, WATCHGATE_GATE_DATABASE_URL or WATCHGATE_HOME, or go back to a backup with "
        "`watchgate restore FILE`. If one of the two is lost, put an empty database in its place and run "
        "`watchgate reconcile`."
    )


def start_pairing_checks(lifecycle: Lifecycle, db: Database, gate: GateClient, role: Literal["bot", "worker"]) -> None:
    """Refuse to start on databases that do not belong together, and stop the process if that changes while it runs."""

    def check_pairing() -> None:
        state = verify_pairing(db, partial(gate.pairing_state, role))
        if role == "bot":
            gate.store_stamp(renew_stamp(db, state))

    def check_if_possible() -> None:
        with suppress(GateUnavailable, sa.exc.DBAPIError):  # the watchdog reports those, and the loop tries again
            check_pairing()

    def keep_checking_pairing() -> None:
        try:
            check_pairing()
        except PairingError as mismatch:
            lifecycle.fail(mismatch)

    check_if_possible()
    lifecycle.repeat(keep_checking_pairing, pause=PAIRING_CHECK_INTERVAL, wait_on_stop=False)
    if role == "bot":  # so that a copy made in the last seconds of this run is recognised as older
        lifecycle.on_shutdown(check_if_possible)


def verify_pairing(db: Database, query_gate: QueryGate) -> GatePairingState:
    """Return the gate's state, or raise `PairingError` if the databases do not match.

    Both may be in use, so each side is read after the side that it must not lag behind.
    """
    with db.read() as session:
        before = session.get(PairingRow, 1)
        last_number = _last_mandate_id(session)
    seen_seq, seen_hash = (before.ledger_seq, before.ledger_hash) if before else (0, "")
    gate = query_gate(PairingQuery(ledger_seq=seen_seq))
    with db.read() as session:
        after = session.get(PairingRow, 1)

    if gate.ledger_seq == 0:
        if seen_seq or last_number:
            raise PairingError("The gate's database is empty, but the main database has been in use.")
        return gate  # neither holds anything yet
    if gate.stamp and after and gate.stamp.installation != after.installation:
        raise OtherInstallationError("The main database and the gate's belong to two different installations.")
    if gate.hash_at_asked_seq is None or last_number > gate.last_mandate:
        raise PairingError("The gate's database is older than the main database.")
    if gate.hash_at_asked_seq != seen_hash:
        raise PairingError("The gate's ledger is not the one that the main database was last used with.")
    if gate.stamp is None:
        return _verify_contents(db, query_gate)
    if after is None and not last_number:
        raise PairingError("The main database is empty, but the gate's database has been in use.")
    if after is None or after.generation < gate.stamp.generation:
        raise PairingError("The main database is older than the gate's database.")
    return gate


def renew_stamp(db: Database, gate: GatePairingState) -> PairingStamp:
    """Store a new stamp in the main database. The caller then hands it to the gate."""
    with db.write(lock="pairing") as session:
        row = session.get(PairingRow, 1) or PairingRow(installation=secrets.token_hex(16), generation=0)
        row.generation = max(row.generation, gate.stamp.generation if gate.stamp else 0) + 1
        row.ledger_seq = gate.ledger_seq
        row.ledger_hash = gate.ledger_hash
        session.add(row)
        _end_watches_without_mandate(session, gate)
    return PairingStamp(installation=row.installation, generation=row.generation)


def _verify_contents(db: Database, query_gate: QueryGate) -> GatePairingState:
    """Compare the watches of two databases that have no stamp yet, such as after an upgrade or an import."""
    with db.read() as session:
        watches = session.exec(select(Watch.id, Watch.version, Watch.owner, Watch.channel)).all()
        last_request = _last_request(session)
    gate = query_gate(PairingQuery(last_request=last_request, with_mandates=True))
    for id_, version, owner, channel in watches:
        mandate = gate.mandates.get(id_)
        if mandate is None or mandate.version < version:
            raise PairingError(f"The gate's database does not know the current version of watch #{id_}.")
        if mandate.version == version and (mandate.owner, mandate.channel) != (owner, channel):
            raise PairingError(f"The two databases disagree about watch #{id_}.")
    if not gate.knows_last_request:
        raise PairingError("The gate's database lacks the last proposal that the main database knows.")

    with db.read() as session:
        if session.exec(select(Inbox.id).where(col(Inbox.due_at).is_not(None))).first():
            return gate  # a running command may have reached the gate, but not yet the main database
        rows = session.exec(select(Watch.id, Watch.version, col(Watch.state))).all()
        tasks = set(session.exec(select(Task.mandate).where(Task.run == 0)))
    ended = {id_ for id_, _, state in rows if state == "ended"}
    versions = {id_: version for id_, version, _ in rows}
    for id_, mandate in gate.mandates.items():
        if mandate.active and id_ not in tasks and id_ not in ended and versions.get(id_, 0) < mandate.version:
            raise PairingError(
                f"The main database is empty or older than the gate's: it lacks the current version of #{id_}."
            )
    return gate


def _end_watches_without_mandate(session: Session, gate: GatePairingState) -> None:
    """End watches without an active mandate. An earlier release could restore those, and nobody could delete them."""
    if not gate.mandates:
        return
    not_ended = select(Watch.id).where(Watch.state != "ended")
    for id_ in session.exec(not_ended).all():
        if id_ in gate.mandates and not gate.mandates[id_].active:
            update = sa.update(Watch).where(col(Watch.id) == id_)
            session.exec(update.values(state="ended", due_at=None, next_check_at=None, judge_at=None, lease=None))


def _last_mandate_id(session: Session) -> int:
    watch = session.exec(select(func.max(Watch.id))).one()
    task = session.exec(select(func.max(Task.mandate))).one()
    return max(watch or 0, task or 0)


def _last_request(session: Session) -> RequestKey | None:
    relayed = select(GateRequestRow.key).where(col(GateRequestRow.due_at).is_(None), GateRequestRow.error == "")
    if key := session.exec(relayed.order_by(col(GateRequestRow.id).desc()).limit(1)).first():
        mandate, _, rest = key.partition(":")
        return RequestKey(mandate=int(mandate), key=rest)
    return None
