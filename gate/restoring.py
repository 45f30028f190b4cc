"""A restored gate does not know what happened after its backup, and so takes nothing for granted."""

from contextlib import suppress
from datetime import datetime

from sqlmodel import col, delete, select

from gate import freezing, keycheck, ledger, mandates, states
from gate.store import HEAD, Gate, Tx
from gate.tables import OPEN, Answered, Head, MandateRow, ParcelRow, ProposalRow
from shared.actions import Allow
from shared.errors import Problem
from shared.proposals import State

CAUSE = "Watchgate was restored from a backup, and does not know what became of this afterwards."


def doubt_everything(tx: Tx, made_at: datetime) -> int:
    """Returns how many proposals are now unknown."""
    tx.head.epoch += 1
    tx.append("restored", None, backup=made_at, epoch=tx.head.epoch)
    freezing.set_frozen(tx, True, freezing.OPERATOR)
    for parcel in tx.session.exec(select(ParcelRow).where(col(ParcelRow.due_at).is_not(None))):
        parcel.unsure = True
    rows = tx.session.exec(select(ProposalRow).where(col(ProposalRow.state).in_((*OPEN, State.CLAIMED)))).all()
    for row in rows:
        if isinstance(row.record.action, Allow):
            states.stop(tx, row, State.WITHDRAWN, CAUSE)
        elif row.state in (State.PENDING, State.GRANTED, State.CLAIMED):  # a queued one keeps waiting for its turn
            states.move(tx, row, State.UNKNOWN, CAUSE)
    # The sources will show again what changed after the backup. Nothing may be done about that without a press.
    for mandate in tx.session.exec(select(MandateRow).where(col(MandateRow.active))).all():
        mandate.standing, mandate.restored_from = None, made_at
        if mandate.spec.then and mandate.spec.then.connection in tx.config.connections:
            with suppress(Problem):
                mandates.ask_for_standing(tx, mandate)
    return sum(row.state is State.UNKNOWN for row in rows)


def forget_requests(tx: Tx, keep: set[str]) -> None:
    """Free the keys of all requests but these. A new request under a used key would get the old one's answer."""
    prefix = "request:"
    answered = tx.session.exec(select(Answered.key).where(col(Answered.key).startswith(prefix))).all()
    forgotten = {key.removeprefix(prefix) for key in answered} - keep
    for key in forgotten:
        tx.session.exec(delete(Answered).where(col(Answered.key) == prefix + key))
    # The notice about a request that was refused or remembered is keyed by that request.
    for parcel in tx.session.exec(select(ParcelRow).where(col(ParcelRow.proposal).is_(None))).all():
        if parcel.key.partition(":")[2].removeprefix(prefix) in forgotten:
            parcel.key = f"{parcel.key}:before:{tx.head.seq}"


def sign_with_new_key(gate: Gate) -> bool:
    """For a ledger whose key is lost, if its entries form one chain. False if the key is there."""
    with gate.db.write() as session:
        signer = keycheck.head_signer(session)
        if signer is None or signer in gate.keys.public():
            return False
        head, now = session.get_one(Head, 1), gate.clock()
        head.signed = gate.keys.sign(HEAD, {"seq": head.seq, "hash": head.hash, "at": now.isoformat()})
        ledger.verify(Tx(session, head, gate.config, gate.keys, now))
    with gate.write() as tx:
        tx.append("key rotated", None, kid=gate.keys.signing_key_id(), lost=signer, by=freezing.OPERATOR)
    return True
