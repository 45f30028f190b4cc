"""The gate's outbox of cards and notices. It tracks where each card is in Slack, and whether it is up to date."""

from datetime import timedelta

from sqlmodel import select

from gate import revisions
from gate.cards import build_card, load_voters, mandate_for_card
from gate.store import Gate, Transaction
from gate.tables import GateMessageRow, ProposalRow
from shared.database import insert_new
from shared.jobs import queue
from shared.protocol.mandates import Mandate
from shared.protocol.messages import DeliveryReport, GateMessage, GateNotice, MessageLocation


def queue_card_update(tx: Transaction, row: ProposalRow) -> None:
    """Queue the card to be posted, or to be updated if it is already posted."""
    message = _card_message_row(tx, row.id)
    if message is None:
        _queue_message(tx, f"card:{row.id}", row.mandate, row.id, None)
        return
    message.revision += 1
    message.due_at = message.due_at or tx.now


def queue_notice(
    tx: Transaction, key: str, mandate: int, notice: GateNotice, in_thread_of: ProposalRow | None = None
) -> None:
    _queue_message(tx, f"{notice.kind}:{key}", mandate, in_thread_of.id if in_thread_of else None, notice)


def people_to_notify(tx: Transaction, row: ProposalRow) -> list[str]:
    """Return who is mentioned when an action goes wrong, since Slack notifies nobody when a card is edited."""
    return list(dict.fromkeys([tx.mandate(row.mandate).owner, *load_voters(tx, row)]))


def take_messages(gate: Gate) -> list[GateMessage]:
    rows = queue.lease_due_rows(gate.db, GateMessageRow, gate.clock(), limit=8)
    if not rows:
        return []
    with gate.read() as tx:
        return [_build_message(tx, row) for row in rows]


def record_delivery(tx: Transaction, id_: int, report: DeliveryReport) -> bool:
    """Record the bot's attempt to deliver a message. Return False if the bot no longer holds the lease."""
    row = tx.session.get(GateMessageRow, id_)
    delivery = report.delivery
    if row is None:
        return False
    if row.lease != report.lease:
        # A bot whose lease expired may have overwritten the card with an older state, so send the card again.
        if row.notice is None and delivery.place:
            row.revision += 1
            row.due_at = row.due_at or tx.now
        return False
    if delivery.place is None:
        until = tx.now + timedelta(seconds=delivery.wait)
        return queue.postpone_row(tx.session, row, until, delivery.error.replace("\0", ""), delivery.unsure)
    outdated = row.revision != report.revision
    if row.proposal and row.notice is None and row.place != delivery.place:
        outdated |= _queue_thread_parts(tx, tx.proposal(row.proposal), row, delivery.place)
    elif row.proposal and row.notice and row.notice.part and row.notice.part[0] == row.notice.part[1]:
        queue_card_update(tx, tx.proposal(row.proposal))  # the last part is posted, so the card can show its buttons
    # A posted card gets its own lane, so that one that can no longer be updated does not block other messages.
    return queue.finish_row(tx.session, row, place=delivery.place, lane=row.key, due_at=tx.now if outdated else None)


def has_card(tx: Transaction, proposal: str) -> bool:
    """Return whether the proposal's card has been posted, or is queued to be."""
    return _card_message_row(tx, proposal) is not None


def card_location(tx: Transaction, proposal: str) -> MessageLocation | None:
    """Return where the proposal's card is in Slack, or None if it has not been posted."""
    message = _card_message_row(tx, proposal)
    return message.place if message else None


def _queue_thread_parts(
    tx: Transaction, proposal: ProposalRow, message: GateMessageRow, location: MessageLocation
) -> bool:
    """Queue the parts of a long action for the thread of a card that was just posted.

    Return True if the card was reposted, and so must hide its buttons until the new thread is complete.
    """
    parts = proposal.record.thread_parts
    for number, text in enumerate(parts, 1):
        notice = GateNotice(kind="part", cause=text, part=(number, len(parts)))
        _queue_message(
            tx, f"part:{proposal.id}:{location.ts}:{number}", proposal.mandate, proposal.id, notice, lane=message.key
        )
    return bool(parts and message.place)


def _queue_message(
    tx: Transaction, key: str, mandate: int, proposal: str | None, notice: GateNotice | None, lane: str = ""
) -> None:
    tx.session.flush()
    card_message = _card_message_row(tx, proposal) if notice and proposal else None
    lane = lane or (card_message.lane if card_message else str(mandate))
    row = GateMessageRow(
        key=key, lane=lane, created_at=tx.now, due_at=tx.now, mandate=mandate, proposal=proposal, notice=notice
    )
    insert_new(tx.session, row)


def _card_message_row(tx: Transaction, proposal: str) -> GateMessageRow | None:
    return tx.session.exec(select(GateMessageRow).where(GateMessageRow.key == f"card:{proposal}")).first()


def _mandate_for_message(tx: Transaction, row: GateMessageRow) -> Mandate:
    """Return the mandate that decides where a message goes.

    Like a card, a notice may quote the source that the watch had at the time, so it goes to that source's audience.
    """
    if row.proposal:
        return mandate_for_card(tx, tx.proposal(row.proposal))
    mandate = tx.mandate(row.mandate)
    before = revisions.mandate_at_time(tx, mandate, row.created_at)
    return revisions.mandate_to_show(before, mandate)


def _build_message(tx: Transaction, row: GateMessageRow) -> GateMessage:
    mandate = _mandate_for_message(tx, row)
    return GateMessage.model_validate(
        row.model_dump(include={"id", "key", "lease", "revision", "failures", "unsure"})
        | {
            "since": row.created_at.timestamp(),
            "mandate": mandate,
            "left_behind": mandate.channel != tx.mandate(row.mandate).channel,
            "content": row.notice or build_card(tx, tx.proposal(row.proposal or "")),
            "place": row.place,
            "thread": card_location(tx, row.proposal) if row.notice and row.proposal else None,
        }
    )
