"""The gate's side of the check that both databases belong together. See `shared/installation.py`."""

from sqlmodel import Session, func, select

from gate.tables import Answered, Entry, Head, MandateRow, StampRow
from shared.database import insert_new
from shared.pairing import GateState, MandateOutline, PairingQuery, Stamp


def describe(session: Session, query: PairingQuery) -> GateState:
    stamp = session.get(StampRow, 1)
    head = session.get(Head, 1) or Head()
    request = query.last_request
    mandates = {}
    if query.with_mandates:
        rows = session.exec(select(MandateRow))
        mandates = {
            row.id: MandateOutline(version=row.version, active=row.active, owner=row.owner, channel=row.channel)
            for row in rows
        }
    return GateState(
        stamp=Stamp(installation=stamp.installation, generation=stamp.generation) if stamp else None,
        ledger_seq=head.seq,
        ledger_hash=head.hash,
        hash_at_asked_seq=hash_at(session, query.ledger_seq),
        knows_last_request=request is None or bool(session.get(Answered, f"request:{request.mandate}:{request.key}")),
        last_mandate=session.exec(select(func.max(MandateRow.id))).one() or 0,
        mandates=mandates,
    )


def hash_at(session: Session, seq: int) -> str | None:
    return session.exec(select(Entry.hash).where(Entry.seq == seq)).first() if seq else ""


def store(session: Session, stamp: Stamp) -> None:
    insert_new(session, StampRow(installation=stamp.installation, generation=stamp.generation))
    row = session.get_one(StampRow, 1, with_for_update=True)
    if row.installation != stamp.installation or row.generation < stamp.generation:  # two bots' may arrive out of order
        row.installation, row.generation = stamp.installation, stamp.generation
