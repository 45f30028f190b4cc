"""The gate's own outbox. It keeps each card's place in Slack, and whether it is up to date."""

from datetime import timedelta

from sqlmodel import select

from gate import revisions
from gate.cards import card, terms
from gate.store import Gate, Tx
from gate.tables import ParcelRow, ProposalRow
from shared import queues
from shared.database import insert_new
from shared.mandates import Mandate
from shared.parcels import DeliveryReport, GateNotice, Parcel, Place


def redraw(tx: Tx, row: ProposalRow) -> None:
    """Have the card posted, or brought up to date."""
    parcel = _card_parcel(tx, row.id)
    if parcel is None:
        _add(tx, f"card:{row.id}", row.mandate, row.id, None)
        return
    parcel.revision += 1
    parcel.due_at = parcel.due_at or tx.now


def notify(tx: Tx, key: str, mandate: int, notice: GateNotice, under: ProposalRow | None = None) -> None:
    _add(tx, f"{notice.kind}:{key}", mandate, under.id if under else None, notice)


def take(gate: Gate) -> list[Parcel]:
    rows = queues.take(gate.db, ParcelRow, gate.clock(), limit=8)
    if not rows:
        return []
    with gate.read() as tx:
        return [_parcel(tx, row) for row in rows]


def delivered(tx: Tx, id_: int, report: DeliveryReport) -> bool:
    row, delivery = tx.session.get(ParcelRow, id_), report.delivery
    if row is None:
        return False
    if row.lease != report.lease:
        # A bot that outlived its lease may have drawn an older state over a newer one.
        if row.notice is None and delivery.place:
            row.revision += 1
            row.due_at = row.due_at or tx.now
        return False
    if delivery.place is None:
        until = tx.now + timedelta(seconds=delivery.wait)
        return queues.postpone(tx.session, row, until, delivery.error.replace("\0", ""), delivery.unsure)
    outdated = row.revision != report.revision
    if row.proposal and row.notice is None and row.place != delivery.place:
        outdated |= _post_parts(tx, tx.proposal(row.proposal), row, delivery.place)
    elif row.proposal and row.notice and row.notice.part and row.notice.part[0] == row.notice.part[1]:
        redraw(tx, tx.proposal(row.proposal))  # with its buttons
    # Once it stands, a card has a lane of its own: one that can no longer be updated must hold up no other.
    return queues.finish(tx.session, row, place=delivery.place, lane=row.key, due_at=tx.now if outdated else None)


def place(tx: Tx, proposal: str) -> Place | None:
    """Where its card stands in Slack."""
    parcel = _card_parcel(tx, proposal)
    return parcel.place if parcel else None


def _post_parts(tx: Tx, proposal: ProposalRow, parcel: ParcelRow, at: Place) -> bool:
    """Queue a long action for the thread of a card that was just posted. True if the card has to lose its buttons."""
    parts = proposal.record.thread_parts
    for number, text in enumerate(parts, 1):
        notice = GateNotice(kind="part", cause=text, part=(number, len(parts)))
        _add(tx, f"part:{proposal.id}:{at.ts}:{number}", proposal.mandate, proposal.id, notice, lane=parcel.key)
    return bool(parts and parcel.place)


def _add(tx: Tx, key: str, mandate: int, proposal: str | None, notice: GateNotice | None, lane: str = "") -> None:
    tx.session.flush()
    above = _card_parcel(tx, proposal) if notice and proposal else None
    lane = lane or (above.lane if above else str(mandate))
    row = ParcelRow(
        key=key, lane=lane, created_at=tx.now, due_at=tx.now, mandate=mandate, proposal=proposal, notice=notice
    )
    insert_new(tx.session, row)


def _card_parcel(tx: Tx, proposal: str) -> ParcelRow | None:
    return tx.session.exec(select(ParcelRow).where(ParcelRow.key == f"card:{proposal}")).first()


def _terms(tx: Tx, row: ParcelRow) -> Mandate:
    """Like a card, a notice may quote the source that its watch read then, and so stays with that source's readers."""
    if row.proposal:
        return terms(tx, tx.proposal(row.proposal))
    mandate = tx.mandate(row.mandate)
    before = revisions.at_time(tx, mandate, row.created_at)
    return before if revisions.is_superseded(before, mandate.view()) else mandate.view()


def _parcel(tx: Tx, row: ParcelRow) -> Parcel:
    mandate = _terms(tx, row)
    return Parcel.model_validate(
        row.model_dump(include={"id", "key", "lease", "revision", "failures", "unsure"})
        | {
            "since": row.created_at.timestamp(),
            "mandate": mandate,
            "left_behind": mandate.channel != tx.mandate(row.mandate).channel,
            "content": row.notice or card(tx, tx.proposal(row.proposal or "")),
            "place": row.place,
            "thread": place(tx, row.proposal) if row.notice and row.proposal else None,
        }
    )
