"""Drains the two outboxes: the worker's, in the main database, and the gate's.

From a row of the worker's outbox to a letter. The row names a mandate, and the gate says which channel that is.
"""

import threading
from collections.abc import Callable, Collection
from concurrent import futures
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial

from pydantic import TypeAdapter, ValidationError
from sqlalchemy.exc import DBAPIError
from sqlmodel import Session, col, select

from bot import revisions, watches
from bot.delivery import quiet_hours
from bot.delivery.attempts import finish_or_postpone
from bot.slack.sender import OutgoingMessage, SlackSender
from bot.tasks.delivery import build_task_message
from bot.views.alerts import render_alert, split_thread_pages
from bot.views.blocks import Json, Rendered, button_row, command_button, footnote, format_time
from bot.views.cards import render_card
from bot.views.notices import render_gate_notice, render_new_owner, render_new_watches, render_notice
from shared.database import Database, insert_new
from shared.errors import UserError
from shared.jobs import queue
from shared.jobs.backoff import backoff_seconds
from shared.jobs.outbox import (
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
from shared.logs import log
from shared.protocol.client import GateClient, GateUnavailable
from shared.protocol.mandates import EndMandateRequest, Mandate
from shared.protocol.messages import DeliveryResult, GateMessage
from shared.protocol.proposals import Card, ProposalState
from shared.tables.digests import load_enabled_digest
from shared.tables.queues import Outbox
from shared.tables.watches import Watch
from shared.tasks import TaskNotice, TaskUpdate
from shared.text import shorten
from shared.values import hash_of, is_user_id, utcnow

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
    message = _MESSAGE_ADAPTER.validate_json(row.message)
    rest = None
    if isinstance(message, TaskUpdate | TaskNotice):
        return build_task_message(db, gate, row, mandate, message, now), None, None
    if isinstance(message, WatchEnded):
        mandate = gate.end_mandate(
            row.mandate, EndMandateRequest(by="watch", reason=shorten(message.reason, 400).rstrip("."))
        )
        watches.report_unjudged(db, row.mandate, utcnow())
    mandate = revisions.mandate_for_delivery(gate, row, mandate, message)
    if quiet_hours.can_wait(mandate, message) and quiet_hours.hold_if_quiet(db, row, mandate.channel, now):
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
    given = row.key.startswith(watches.TRANSFER_KEY_PREFIX)
    checks = watches.load_first_checks(db, summary.watches)
    if not given and len(checks) < len(summary.watches) and now - row.created_at < MAX_SUMMARY_DELAY:
        raise _SummaryNotReady
    others = [gate.get_mandate(id_) for id_ in summary.watches if id_ != first.id]
    here = [first, *(one for one in others if one.channel == first.channel)]
    if given:
        here = [mandate for mandate in here if mandate.owner == first.owner]
        return render_new_owner(here), here
    return render_new_watches(here, checks), here


def _postscript(db: Database, row: Outbox, mandate: Mandate, message: OutboxMessage, now: datetime) -> Json | None:
    if quiet_hours.was_held(row) and not row.thread and now - row.created_at > timedelta(minutes=1):
        return footnote(f"From {format_time(row.created_at, mandate.spec.zone)}, and held back for quiet hours.")
    new = isinstance(message, BulkConfirmation) and not row.key.startswith(watches.TRANSFER_KEY_PREFIX)
    if not (new or (isinstance(message, Confirmation) and not message.edited)):
        return None
    if digest := load_enabled_digest(db, mandate.channel):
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


def _thread_rows(row: Outbox, rest: Alert, thread: str | None, now: datetime) -> list[Outbox]:
    """The rows for the part of an alert that did not fit into its first message."""
    return [
        Outbox(
            key=f"{row.key}+{number or ''}",
            lane=row.lane,
            created_at=now,
            due_at=now,
            mandate=row.mandate,
            message=page.model_dump_json(exclude={"changes": {"__all__": {"facts", "noise"}}}),
            thread=thread,
            version=row.version,
        )
        for number, page in enumerate(split_thread_pages(rest))
    ]


BATCH_SIZE = 16  # posted side by side, so that the slowest post alone has to fit in the lease
BATCH_TIMEOUT = 0.5  # seconds for which a batch waits for its slowest post

StoreOutcome = Callable[[Session], object]  # stores how an attempt ended


class OutboxDeliverer:
    def __init__(
        self, db: Database, gate: GateClient, courier: SlackSender, clock: Callable[[], datetime] = utcnow
    ) -> None:
        self._db = db
        self._gate = gate
        self._sender = courier
        self._clock = clock
        self._pool = ThreadPoolExecutor(BATCH_SIZE + 8, "delivery")
        self._in_flight: set[Future[StoreOutcome | None]] = set()
        self._closing = threading.Event()

    def drain_outbox(self) -> bool:
        """A batch shares one call to the gate and one transaction, which cost more than its posts."""
        rows = queue.lease_due_rows(self._db, Outbox, self._clock(), limit=BATCH_SIZE - len(self._in_flight))
        mandates = self._fetch_mandates(rows)
        self._in_flight |= {self._pool.submit(self._attempt, row, mandates.get(row.mandate)) for row in rows}
        if not self._in_flight:
            return False
        ended, self._in_flight = futures.wait(self._in_flight, BATCH_TIMEOUT)
        self._store_outcomes(ended)
        return True

    def drain_gate_messages(self, wait: int = 20) -> bool:
        list(self._pool.map(self._deliver_gate_message, self._gate.take_messages(wait)))
        return True

    def close(self) -> None:
        """Wait for the deliveries under way, which would otherwise have to wait out their leases."""
        self._closing.set()
        self._pool.shutdown()
        self._store_outcomes(self._in_flight)

    def _fetch_mandates(self, rows: list[Outbox]) -> dict[int, Mandate]:
        """Where this fails, each row asks again, and finds out what that means for it."""
        with suppress(GateUnavailable, UserError, ValidationError):
            return {one.id: one for one in self._gate.mandates_by_id(row.mandate for row in rows)} if rows else {}
        return {}

    def _store_outcomes(self, attempts: Collection[Future[StoreOutcome | None]]) -> None:
        if not (records := [record for attempt in attempts if (record := attempt.result())]):
            return
        try:
            with self._db.write() as session:
                for record in records:
                    record(session)
        except DBAPIError as error:
            if len(attempts) == 1:  # its lease runs out, and its message is looked for before it is posted again
                log.warning("could not store a delivery", error=type(error.orig).__name__)
                return
            for attempt in attempts:  # so that one row cannot hold up the others
                self._store_outcomes([attempt])

    def _attempt(self, row: Outbox, mandate: Mandate | None) -> StoreOutcome | None:
        try:
            return self._deliver_row(row, mandate)
        except Exception as error:  # noqa: BLE001 - the one catch-all of a delivery
            log.exception("a delivery failed", key=row.key)
            wait = backoff_seconds(row.failures, max_seconds=60)
            return self._postponement(row, DeliveryResult(wait=wait, error=type(error).__name__, unsure=True))

    def _deliver_row(self, row: Outbox, mandate: Mandate | None) -> StoreOutcome | None:
        try:
            mandate = mandate or self._gate.get_mandate(row.mandate)
            letter, topic, rest = _compose_message(self._db, self._gate, row, mandate, self._clock())
        except _HeldForQuietHours:
            return None
        except _SummaryNotReady:
            return self._postponement(row, DeliveryResult(wait=0.5))
        except GateUnavailable as error:
            return self._postponement(
                row, DeliveryResult(wait=backoff_seconds(row.failures, max_seconds=10), error=str(error))
            )
        except (UserError, ValidationError) as error:
            log.error("an outbox row cannot be delivered", key=row.key, error=str(error)[:200])
            return partial(queue.finish_row, row=row, error=type(error).__name__)
        delivery = self._sender.deliver(letter)
        ts = delivery.place.ts if delivery.place else None
        now = self._clock()

        def store(session: Session) -> None:
            if finish_or_postpone(session, row, delivery, now, ts=ts, thread=letter.thread, topic=topic) and rest:
                insert_new(session, *_thread_rows(row, rest, letter.thread or ts, now))

        return store

    def _postponement(self, row: Outbox, delivery: DeliveryResult) -> StoreOutcome:
        return partial(finish_or_postpone, row=row, delivery=delivery, now=self._clock())

    def _deliver_gate_message(self, parcel: GateMessage) -> None:
        content = parcel.content
        above = parcel.thread
        if isinstance(content, Card):
            event_type = "watchgate_card"
            drawn = render_card(content)
        else:
            event_type = "watchgate_notice"
            drawn = render_gate_notice(parcel.mandate, content)
            if content.kind == "ended":
                watches.end_watch(self._db, parcel.mandate.id, keep_items=parcel.mandate.spec.once)
                watches.report_unjudged(self._db, parcel.mandate.id, utcnow())
        place = parcel.place
        stands = above or parcel.place
        home = parcel.mandate.channel
        moved = stands and stands.channel != home and (stands.channel[0] != "D" or not is_user_id(home))
        fallback = home if moved else None
        action = (
            content.proposal.action if isinstance(content, Card) and content.state is ProposalState.PENDING else None
        )
        letter = OutgoingMessage(
            key=f"gate:{parcel.key}",
            event_type=event_type,
            channel=stands.channel if stands else home,
            content=drawn,
            since=parcel.since,
            failures=parcel.failures,
            unsure=parcel.unsure,
            thread=above.ts if above else None,
            place=place,
            mandates=(parcel.mandate,),
            proposed_channel=action.target if action and action.verb == "post" else None,
            fallback_channel=parcel.mandate.owner if parcel.left_behind else fallback,
        )
        self._report_to_gate(parcel, self._sender.deliver(letter))

    def _report_to_gate(self, parcel: GateMessage, delivery: DeliveryResult) -> None:
        """A bot that outlived its lease may have drawn an old state, and only this has the gate draw the card anew."""
        for tries in range(5):
            with suppress(GateUnavailable):
                return self._gate.report_delivery(parcel, delivery)
            if self._closing.wait(backoff_seconds(tries)):
                break
        return self._gate.report_delivery(parcel, delivery)
