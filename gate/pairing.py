"""The gate's side of the check that both databases belong together. See `shared/installation.py`."""

from sqlmodel import Session, func, select

from gate.tables import AnsweredRequest, LedgerEntry, LedgerHead, MandateRow, StampRow
from shared.database import insert_new
from shared.pairing import GatePairingState, MandateOutline, PairingQuery, PairingStamp


def describe_gate(session: Session, query: PairingQuery) -> GatePairingState:
    stamp = session.get(StampRow, 1)
    head = session.get(LedgerHead, 1) or LedgerHead()
    request = query.last_request
    mandates = {}
    if query.with_mandates:
        rows = session.exec(select(MandateRow))
        mandates = {
            row.id: MandateOutline(version=row.version, active=row.active, owner=row.owner, channel=row.channel)
            for row in rows
        }
    return GatePairingState(
        stamp=PairingStamp(installation=stamp.installation, generation=stamp.generation) if stamp else None,
        ledger_seq=head.seq,
        ledger_hash=head.hash,
        hash_at_asked_seq=_ledger_hash_at(session, query.ledger_seq),
        knows_last_request=request is None
        or bool(session.get(AnsweredRequest, f"request:{request.mandate}:{request.key}")),
        last_mandate=session.exec(select(func.max(MandateRow.id))).one() or 0,
        mandates=mandates,
    )


def _ledger_hash_at(session: Session, seq: int) -> str | None:
    return session.exec(select(LedgerEntry.hash).where(LedgerEntry.seq == seq)).first() if seq else ""


def store_stamp(session: Session, stamp: PairingStamp) -> None:
    insert_new(session, StampRow(installation=stamp.installation, generation=stamp.generation))
    row = session.get_one(StampRow, 1, with_for_update=True)
    if row.installation != stamp.installation or row.generation < stamp.generation:  # two bots' may arrive out of order
        row.installation, row.generation = stamp.installation, stamp.generation
