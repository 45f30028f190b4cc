"""From a row of the worker's outbox to a letter. The row names a mandate, and the gate says which channel that is."""

from datetime import datetime, timedelta

from pydantic import TypeAdapter
from sqlmodel import col, select

from bot import revisions, watches
from bot.courier import OutgoingMessage
from bot.digests import quiet, timetables
from bot.drawing.alerts import render_alert
from bot.drawing.blocks import Json, Rendered, button_row, command_button, footnote, format_time
from bot.drawing.confirmations import render_new_owner, render_new_watches
from bot.drawing.notices import render_notice
from bot.tasks.messages import build_task_message
from shared.database import Database
from shared.gate_client import GateClient
from shared.mandates import EndMandateRequest, Mandate
from shared.outbox import (
    Alert,
    BulkConfirmation,
    ChannelSettingNotice,
    ConditionCleared,
    Confirmation,
    FlappingEnded,
    FlappingStarted,
    OutboxMessage,
    WatchEnded,
)
from shared.tables import Outbox, Watch
from shared.tasks import TaskNotice, TaskUpdate
from shared.text import shorten
from shared.values import hash_of, utcnow

MAX_SUMMARY_DELAY = timedelta(minutes=2)

_MESSAGE_ADAPTER: TypeAdapter[OutboxMessage] = TypeAdapter(OutboxMessage)


class _SummaryNotReady(Exception):
    pass


class _HeldForQuietHours(Exception):
    """It waits for quiet hours to end, and its row says so already."""


def _compose_message(
    db: Database, gate: GateClient, row: Outbox, mandate: Mandate, now: datetime
) -> tuple[OutgoingMessage, str | None, Alert | None]:
    """The letter, its topic, and what has to follow in its thread."""
    message, rest = _MESSAGE_ADAPTER.validate_json(row.message), None
    if isinstance(message, TaskUpdate | TaskNotice):
        return build_task_message(db, gate, row, mandate, message, now), None, None
    if isinstance(message, WatchEnded):
        mandate = gate.end_mandate(
            row.mandate, EndMandateRequest(by="watch", reason=shorten(message.reason, 400).rstrip("."))
        )
        watches.report_unjudged(db, row.mandate, utcnow())
    mandate = revisions.mandate_for_delivery(gate, row, mandate, message)
    if quiet.can_wait(mandate, message) and quiet.hold_if_quiet(db, row, mandate.channel, now):
        raise _HeldForQuietHours
    about = [] if isinstance(message, ChannelSettingNotice) else [mandate]
    if isinstance(message, Alert):
        drawn, rest = render_alert(mandate, message)
    elif isinstance(message, BulkConfirmation):
        drawn, about = _compose_summary(db, gate, row, mandate, message, now)
    else:
        drawn = render_notice(mandate, message)
    if postscript := _postscript(db, row, mandate, message, now):
        drawn = Rendered([*drawn.blocks, postscript])
    topic, follows = _thread_topic(mandate, message)
    above = _find_thread(db, topic) if follows else None
    letter = OutgoingMessage(
        key=f"outbox:{row.key}",
        event_type="watchgate_alert" if isinstance(message, Alert) else "watchgate_notice",
        channel=mandate.channel,
        content=drawn,
        since=row.created_at.timestamp(),
        failures=row.failures,
        unsure=row.unsure,
        thread=row.thread or above,
        broadcast=above is not None,
        mandates=tuple(about),
    )
    return letter, topic, rest


def _compose_summary(
    db: Database, gate: GateClient, row: Outbox, first: Mandate, summary: BulkConfirmation, now: datetime
) -> tuple[Rendered, list[Mandate]]:
    """The summary and the watches that it names. It is delayed until each new watch has been checked once."""
    given, checks = row.key.startswith(watches.TRANSFER_KEY_PREFIX), watches.load_first_checks(db, summary.watches)
    if not given and len(checks) < len(summary.watches) and now - row.created_at < MAX_SUMMARY_DELAY:
        raise _SummaryNotReady
    others = [gate.get_mandate(id_) for id_ in summary.watches if id_ != first.id]
    here = [first, *(one for one in others if one.channel == first.channel)]
    if given:
        here = [mandate for mandate in here if mandate.owner == first.owner]
        return render_new_owner(here), here
    return render_new_watches(here, checks), here


def _postscript(db: Database, row: Outbox, mandate: Mandate, message: OutboxMessage, now: datetime) -> Json | None:
    if quiet.was_held(row) and not row.thread and now - row.created_at > timedelta(minutes=1):
        return footnote(f"From {format_time(row.created_at, mandate.spec.zone)}, and held back for quiet hours.")
    new = isinstance(message, BulkConfirmation) and not row.key.startswith(watches.TRANSFER_KEY_PREFIX)
    if not (new or (isinstance(message, Confirmation) and not message.edited)):
        return None
    if digest := timetables.load_enabled_digest(db, mandate.channel):
        comes = digest.next_at if mandate.spec.digest else None
        return footnote(f"The next digest comes on {format_time(comes, mandate.spec.zone)}.") if comes else None
    earlier = select(Watch.id).where(Watch.channel == mandate.channel, Watch.id < mandate.id, Watch.state != "ended")
    with db.read() as session:
        first = session.exec(earlier.limit(1)).first() is None
    return button_row(command_button("Also send a digest every day at 9:00", "digest daily")) if first else None


def _thread_topic(mandate: Mandate, message: OutboxMessage) -> tuple[str | None, bool]:
    """What the message is about, and whether it belongs in the thread of the last one about that."""
    about = f"{mandate.id}:{mandate.channel}:"
    match message:
        case Alert(changes=[change], continued=False) if change.item and mandate.spec.edits:
            return about + hash_of(change.item)[:16], change.kind == "edited"
        case Alert(continued=False):
            return about, False
        case ConditionCleared() | FlappingStarted() | FlappingEnded():
            return about, True
    return None, False


def _find_thread(db: Database, topic: str | None) -> str | None:
    with db.read() as session:
        last = session.exec(
            select(Outbox).where(Outbox.topic == topic).order_by(col(Outbox.id).desc()).limit(1)
        ).first()
    return (last.thread or last.ts) if last else None
