"""From a row of the worker's outbox to a letter. The row names a mandate, and the gate says which channel that is."""

from datetime import datetime, timedelta

from pydantic import TypeAdapter
from sqlmodel import col, select

from bot import revisions, watches
from bot.courier import Letter
from bot.digests import quiet, timetables
from bot.drawing.alerts import draw_alert
from bot.drawing.blocks import Drawn, Json, buttons, command_button, footnote, moment
from bot.drawing.confirmations import draw_given, draw_summary
from bot.drawing.notices import draw_notice
from bot.tasks.messages import task_letter
from shared.database import Database
from shared.gate_client import GateClient
from shared.mandates import Ending, Mandate
from shared.outbox import Alert, ChannelSetting, Cleared, Confirmation, Ended, Flaps, Message, Settled, Summary
from shared.tables import Outbox, Watch
from shared.tasks import TaskNews, TaskUpdate
from shared.text import shorten
from shared.values import digest_of, utcnow

SUMMARY_WAITS = timedelta(minutes=2)

_MESSAGE: TypeAdapter[Message] = TypeAdapter(Message)


class NotYet(Exception):
    pass


class Held(Exception):
    """It waits for quiet hours to end, and its row says so already."""


def compose(
    db: Database, gate: GateClient, row: Outbox, mandate: Mandate, now: datetime
) -> tuple[Letter, str | None, Alert | None]:
    """The letter, its topic, and what has to follow in its thread."""
    message, rest = _MESSAGE.validate_json(row.message), None
    if isinstance(message, TaskUpdate | TaskNews):
        return task_letter(db, gate, row, mandate, message, now), None, None
    if isinstance(message, Ended):
        mandate = gate.end(row.mandate, Ending(by="watch", reason=shorten(message.reason, 400).rstrip(".")))
        watches.tell_unjudged(db, row.mandate, utcnow())
    mandate = revisions.addressee(gate, row, mandate, message)
    if quiet.can_wait(mandate, message) and quiet.hold(db, row, mandate.channel, now):
        raise Held
    about = [] if isinstance(message, ChannelSetting) else [mandate]
    if isinstance(message, Alert):
        drawn, rest = draw_alert(mandate, message)
    elif isinstance(message, Summary):
        drawn, about = _summary(db, gate, row, mandate, message, now)
    else:
        drawn = draw_notice(mandate, message)
    if postscript := _postscript(db, row, mandate, message, now):
        drawn = Drawn([*drawn.blocks, postscript])
    topic, follows = _topic(mandate, message)
    above = _thread(db, topic) if follows else None
    letter = Letter(
        key=f"outbox:{row.key}",
        event_type="watchgate_alert" if isinstance(message, Alert) else "watchgate_notice",
        channel=mandate.channel,
        message=drawn,
        since=row.created_at.timestamp(),
        failures=row.failures,
        unsure=row.unsure,
        thread=row.thread or above,
        broadcast=above is not None,
        about=tuple(about),
    )
    return letter, topic, rest


def _summary(
    db: Database, gate: GateClient, row: Outbox, first: Mandate, summary: Summary, now: datetime
) -> tuple[Drawn, list[Mandate]]:
    """The summary and the watches that it names. It is delayed until each new watch has been checked once."""
    given, checks = row.key.startswith(watches.GIVEN), watches.first_checks(db, summary.watches)
    if not given and len(checks) < len(summary.watches) and now - row.created_at < SUMMARY_WAITS:
        raise NotYet
    others = [gate.mandate(id_) for id_ in summary.watches if id_ != first.id]
    here = [first, *(one for one in others if one.channel == first.channel)]
    if given:
        here = [mandate for mandate in here if mandate.owner == first.owner]
        return draw_given(here), here
    return draw_summary(here, checks), here


def _postscript(db: Database, row: Outbox, mandate: Mandate, message: Message, now: datetime) -> Json | None:
    if quiet.was_held(row) and not row.thread and now - row.created_at > timedelta(minutes=1):
        return footnote(f"From {moment(row.created_at, mandate.spec.zone)}, and held back for quiet hours.")
    new = isinstance(message, Summary) and not row.key.startswith(watches.GIVEN)
    if not (new or (isinstance(message, Confirmation) and not message.edited)):
        return None
    if digest := timetables.of(db, mandate.channel):
        comes = digest.next_at if mandate.spec.digest else None
        return footnote(f"The next digest comes on {moment(comes, mandate.spec.zone)}.") if comes else None
    earlier = select(Watch.id).where(Watch.channel == mandate.channel, Watch.id < mandate.id, Watch.state != "ended")
    with db.read() as session:
        first = session.exec(earlier.limit(1)).first() is None
    return buttons(command_button("Also send a digest every day at 9:00", "digest daily")) if first else None


def _topic(mandate: Mandate, message: Message) -> tuple[str | None, bool]:
    """What the message is about, and whether it belongs in the thread of the last one about that."""
    about = f"{mandate.id}:{mandate.channel}:"
    match message:
        case Alert(changes=[change], continued=False) if change.item and mandate.spec.edits:
            return about + digest_of(change.item)[:16], change.kind == "edited"
        case Alert(continued=False):
            return about, False
        case Cleared() | Flaps() | Settled():
            return about, True
    return None, False


def _thread(db: Database, topic: str | None) -> str | None:
    with db.read() as session:
        last = session.exec(
            select(Outbox).where(Outbox.topic == topic).order_by(col(Outbox.id).desc()).limit(1)
        ).first()
    return (last.thread or last.ts) if last else None
