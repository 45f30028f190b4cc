"""Make the gate safe after a restore. It cannot know what happened after the backup, so it assumes nothing."""

from contextlib import suppress
from datetime import datetime

from sqlmodel import col, delete, select

from gate import freeze, ledger, mandates, pairing, states
from gate.store import HEAD_JWT_TYPE, Gate, Transaction
from gate.tables import AnsweredRequest, GateMessageRow, LedgerHead, MandateRow, ProposalRow
from shared.actions import StandingPermission
from shared.errors import UserError
from shared.protocol.proposals import OPEN_STATES, ProposalState

RESTORED_CAUSE = "Watchgate was restored from a backup, and does not know what happened to this afterwards."


def invalidate_after_restore(tx: Transaction, made_at: datetime) -> int:
    """Freeze, revoke all grants and standing permissions, and return how many proposals became unknown."""
    tx.head.epoch += 1
    tx.append_to_ledger("restored", None, backup=made_at, epoch=tx.head.epoch)
    freeze.set_frozen(tx, True, freeze.OPERATOR)
    for message in tx.session.exec(select(GateMessageRow).where(col(GateMessageRow.due_at).is_not(None))):
        message.unsure = True
    rows = tx.session.exec(
        select(ProposalRow).where(col(ProposalRow.state).in_((*OPEN_STATES, ProposalState.CLAIMED)))
    ).all()
    for row in rows:
        if isinstance(row.record.action, StandingPermission):
            states.stop_proposal(tx, row, ProposalState.WITHDRAWN, RESTORED_CAUSE)
        elif row.state in (ProposalState.PENDING, ProposalState.GRANTED, ProposalState.CLAIMED):
            # A queued proposal is left in the queue.
            states.transition(tx, row, ProposalState.UNKNOWN, RESTORED_CAUSE)
    # Changes since the backup will be detected a second time, so every action needs a button press again.
    for mandate in tx.session.exec(select(MandateRow).where(col(MandateRow.active))).all():
        mandate.standing = None
        mandate.restored_from = made_at
        if mandate.spec.then and mandate.spec.then.connection in tx.config.connections:
            with suppress(UserError):
                mandates.propose_standing_permission(tx, mandate)
    return sum(row.state is ProposalState.UNKNOWN for row in rows)


def forget_requests(tx: Transaction, keep: set[str]) -> None:
    """Forget all answered requests except `keep`. A new request that reused a key would get the old answer."""
    prefix = "request:"
    answered = tx.session.exec(select(AnsweredRequest.key).where(col(AnsweredRequest.key).startswith(prefix))).all()
    forgotten = {key.removeprefix(prefix) for key in answered} - keep
    for key in forgotten:
        tx.session.exec(delete(AnsweredRequest).where(col(AnsweredRequest.key) == prefix + key))
    # The notice for a refused or already rejected request contains the request's key, so free that key too.
    for message in tx.session.exec(select(GateMessageRow).where(col(GateMessageRow.proposal).is_(None))).all():
        if message.key.partition(":")[2].removeprefix(prefix) in forgotten:
            message.key = f"{message.key}:before:{tx.head.seq}"


def sign_with_new_key(gate: Gate) -> bool:
    """Re-sign a ledger whose key is lost, if its entries form one chain. Return False if the key is not lost."""
    with gate.db.write() as session:
        signer = pairing.head_signing_key_id(session)
        if signer is None or signer in gate.keys.public_keys():
            return False
        head = session.get_one(LedgerHead, 1)
        now = gate.clock()
        head.signed = gate.keys.sign(HEAD_JWT_TYPE, {"seq": head.seq, "hash": head.hash, "at": now.isoformat()})
        ledger.verify_ledger(Transaction(session, head, gate.config, gate.keys, now))
    with gate.write() as tx:
        tx.append_to_ledger("key rotated", None, kid=gate.keys.signing_key_id(), lost=signer, by=freeze.OPERATOR)
    return True
