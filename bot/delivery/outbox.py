"""Post the alerts and notices that the worker queues in the main database's outbox.

The worker is not trusted to choose a channel. Its rows name only a mandate, and the gate supplies that mandate's
channel.
"""

from collections.abc import Callable, Collection
from concurrent import futures
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

from pydantic import TypeAdapter, ValidationError
from sqlalchemy.exc import DBAPIError
from sqlmodel import Session, select

from bot import revisions, watches
from bot.delivery import quiet_hours, threads
from bot.delivery.attempts import finish_or_postpone
from bot.delivery.threads import AlertPart
from bot.slack.sender import OutgoingMessage, SlackSender
from bot.tasks.delivery import build_task_message
from bot.views.alerts import render_alert, split_thread_pages
from bot.views.blocks import Json, Rendered, button_row, command_button, footnote, format_time
from bot.views.notices import render_new_owner, render_new_watches, render_notice
from shared.database import Database, insert_new
from shared.errors import UserError
from shared.jobs import queue
from shared.jobs.backoff import backoff_seconds
from shared.jobs.outbox import (
    Alert,
    BulkConfirmation,
    ChannelSettingNotice,
    Confirmation,
    ItemsGone,
    OutboxMessage,
    WatchEnded,
)
from shared.logs import log
from shared.protocol.client import GateClient, GateUnavailable
from shared.protocol.mandates import EndMandateRequest, Mandate
from shared.protocol.messages import DeliveryResult
from shared.tables.digests import load_enabled_digest
from shared.tables.queues import Outbox
from shared.tables.watches import Watch
from shared.tasks import TaskNotice, TaskUpdate
from shared.text import shorten
from shared.values import utcnow

MAX_SUMMARY_DELAY = timedelta(minutes=2)
BATCH_SIZE = 16  # posted in parallel, so only the slowest post has to fit within the lease
BATCH_TIMEOUT = 0.5  # seconds that a batch waits for its slowest post

StoreOutcome = Callable[[Session], object]  # stores the result of one delivery attempt

_MESSAGE_ADAPTER: TypeAdapter[OutboxMessage] = TypeAdapter(OutboxMessage)


class _SummaryNotReady(Exception):
    """A summary of new watches is still waiting for their first checks."""


class _HeldForQuietHours(Exception):
    """The message must wait until quiet hours end. Its row has already been postponed."""


@dataclass(frozen=True)
class _Post:
    message: OutgoingMessage
    topic: str | None = None
    after_posting: Callable[[Session, str, datetime], None] | None = None  # takes its thread's ts, and the time


def _compose_message(
    db: Database, gate: GateClient, row: Outbox, mandate: Mandate, now: datetime
) -> _Post | StoreOutcome:
    """Return what to post or, if the row posts nothing itself, how to finish it."""
    message = _MESSAGE_ADAPTER.validate_json(row.message)
    after_posting = None
    if isinstance(message, TaskUpdate | TaskNotice):
        return _Post(build_task_message(db, gate, row, mandate, message, now))
    if isinstance(message, WatchEnded):
        mandate = gate.end_mandate(
            row.mandate, EndMandateRequest(by="watch", reason=shorten(message.reason, 400).rstrip("."))
        )
        watches.report_unjudged(db, row.mandate, utcnow())
    mandate = revisions.mandate_for_delivery(gate, row, mandate, message)
    if quiet_hours.can_wait(mandate, message) and quiet_hours.hold_if_quiet(db, row, mandate.channel, now):
        raise _HeldForQuietHours
    if isinstance(message, ItemsGone) and not row.thread:
        return partial(_queue_item_replies, row, threads.split_by_thread(db, mandate, message), now)
    if (placement := threads.place_message(db, mandate, message)) is None:
        return partial(queue.finish_row, row=row)
    mandates = [] if isinstance(message, ChannelSettingNotice) else [mandate]
    if isinstance(message, Alert):
        parts: list[AlertPart] = [(row.thread, message)] if row.thread else threads.split_alert(db, mandate, message)
        (thread, message), *replies = parts
        if thread and not message.continued:
            placement = threads.Placement(thread=thread, broadcast=True)
        content, rest = render_alert(mandate, message)
        after_posting = partial(_after_alert, row, mandate, message, rest, replies)
    elif isinstance(message, BulkConfirmation):
        content, mandates = _compose_summary(db, gate, row, mandate, message, now)
    else:
        content = render_notice(mandate, message)
    if postscript := _postscript(db, row, mandate, message, now):
        content = Rendered([*content.blocks, postscript])
    outgoing = OutgoingMessage(
        key=f"outbox:{row.key}",
        event_type="watchgate_alert" if isinstance(message, Alert) else "watchgate_notice",
        channel=mandate.channel,
        content=content,
        since=row.created_at.timestamp(),
        failures=row.failures,
        unsure=row.unsure,
        thread=row.thread or placement.thread,
        broadcast=placement.broadcast,
        mandates=tuple(mandates),
    )
    return _Post(outgoing, placement.topic, after_posting)


def _compose_summary(
    db: Database, gate: GateClient, row: Outbox, first: Mandate, summary: BulkConfirmation, now: datetime
) -> tuple[Rendered, list[Mandate]]:
    """Render a summary of new or transferred watches, and return it with the mandates that it names.

    A summary of new watches is delayed until each has been checked once, or for at most MAX_SUMMARY_DELAY.
    """
    is_transfer = row.key.startswith(watches.TRANSFER_KEY_PREFIX)
    checks = watches.load_first_checks(db, summary.watches)
    if not is_transfer and len(checks) < len(summary.watches) and now - row.created_at < MAX_SUMMARY_DELAY:
        raise _SummaryNotReady
    others = [gate.get_mandate(id_) for id_ in summary.watches if id_ != first.id]
    in_channel = [first, *(mandate for mandate in others if mandate.channel == first.channel)]
    if is_transfer:
        in_channel = [mandate for mandate in in_channel if mandate.owner == first.owner]
        return render_new_owner(in_channel), in_channel
    return render_new_watches(in_channel, checks), in_channel


def _postscript(db: Database, row: Outbox, mandate: Mandate, message: OutboxMessage, now: datetime) -> Json | None:
    """Return a last block for the message, if any: a note on quiet hours, the next digest, or an offer of a digest."""
    if quiet_hours.was_held(row) and not row.thread and now - row.created_at > timedelta(minutes=1):
        return footnote(f"From {format_time(row.created_at, mandate.spec.zone)}, and held back for quiet hours.")
    is_new_summary = isinstance(message, BulkConfirmation) and not row.key.startswith(watches.TRANSFER_KEY_PREFIX)
    if not (is_new_summary or (isinstance(message, Confirmation) and not message.edited)):
        return None
    if digest := load_enabled_digest(db, mandate.channel):
        next_at = digest.next_at if mandate.spec.digest else None
        return footnote(f"The next digest is on {format_time(next_at, mandate.spec.zone)}.") if next_at else None
    earlier = select(Watch.id).where(Watch.channel == mandate.channel, Watch.id < mandate.id, Watch.state != "ended")
    with db.read() as session:
        is_first_watch = session.exec(earlier.limit(1)).first() is None
    return (
        button_row(command_button("Also send a digest every day at 9:00", "digest daily")) if is_first_watch else None
    )


def _thread_row(row: Outbox, number: int, message: str, thread: str, now: datetime) -> Outbox:
    """Return an outbox row for a further message that results from `row`."""
    return Outbox(
        key=f"{row.key}+{number or ''}",
        lane=row.lane,
        created_at=now,
        due_at=now,
        mandate=row.mandate,
        message=message,
        thread=thread,
        version=row.version,
    )


def _after_alert(
    row: Outbox,
    mandate: Mandate,
    alert: Alert,
    rest: Alert | None,
    replies: list[AlertPart],
    session: Session,
    thread: str,
    now: datetime,
) -> None:
    """Queue what did not fit in an alert and what belongs in other threads, and remember the thread of its items."""
    pages = [(None, page) for page in split_thread_pages(rest)] if rest else []
    for number, (other_thread, part) in enumerate([*pages, *replies]):
        text = part.model_dump_json(exclude={"changes": {"__all__": {"facts", "noise"}}})
        insert_new(session, _thread_row(row, number, text, other_thread or thread, now))
    threads.remember_items(session, mandate, alert, thread, row.created_at)


def _queue_item_replies(row: Outbox, replies: threads.ItemReplies, now: datetime, session: Session) -> None:
    """Replace a row of gone items with one row for each thread. With none, there is nothing to tell."""
    if queue.finish_row(session, row):
        threads.forget_items(session, row.mandate, replies.keys)
        for number, (thread, gone) in enumerate(replies.by_thread.items()):
            insert_new(session, _thread_row(row, number, gone.model_dump_json(), thread, now))


class OutboxDeliverer:
    def __init__(
        self, db: Database, gate: GateClient, sender: SlackSender, clock: Callable[[], datetime] = utcnow
    ) -> None:
        self._db = db
        self._gate = gate
        self._sender = sender
        self._clock = clock
        self._pool = ThreadPoolExecutor(BATCH_SIZE, "outbox")
        self._in_flight: set[Future[StoreOutcome | None]] = set()

    def drain_outbox(self) -> bool:
        """Deliver a batch of due rows. Return False if there was nothing to do.

        A batch shares one call to the gate and one transaction, since those cost more than the posts.
        """
        rows = queue.lease_due_rows(self._db, Outbox, self._clock(), limit=BATCH_SIZE - len(self._in_flight))
        mandates = self._fetch_mandates(rows)
        self._in_flight |= {self._pool.submit(self._attempt, row, mandates.get(row.mandate)) for row in rows}
        if not self._in_flight:
            return False
        finished, self._in_flight = futures.wait(self._in_flight, BATCH_TIMEOUT)
        self._store_outcomes(finished)
        return True

    def close(self) -> None:
        """Wait for deliveries in progress and store their results, so that they need not wait for lease expiry."""
        self._pool.shutdown()
        self._store_outcomes(self._in_flight)

    def _fetch_mandates(self, rows: list[Outbox]) -> dict[int, Mandate]:
        """Fetch the rows' mandates in one call. If that fails, each row fetches its own and handles the error."""
        with suppress(GateUnavailable, UserError, ValidationError):
            return (
                {mandate.id: mandate for mandate in self._gate.mandates_by_id(row.mandate for row in rows)}
                if rows
                else {}
            )
        return {}

    def _store_outcomes(self, attempts: Collection[Future[StoreOutcome | None]]) -> None:
        outcomes = [store for attempt in attempts if (store := attempt.result())]
        if not outcomes:
            return
        try:
            with self._db.write() as session:
                for store in outcomes:
                    store(session)
        except DBAPIError as error:
            if len(attempts) == 1:
                # The row's lease will expire, and the next attempt searches Slack before it posts again.
                log.warning("could not store a delivery", error=type(error.orig).__name__)
                return
            for attempt in attempts:  # store them separately, so that one row cannot block the others
                self._store_outcomes([attempt])

    def _attempt(self, row: Outbox, mandate: Mandate | None) -> StoreOutcome | None:
        try:
            return self._deliver_row(row, mandate)
        except Exception as error:  # noqa: BLE001 - the only catch-all for a delivery
            log.exception("a delivery failed", key=row.key)
            wait = backoff_seconds(row.failures, max_seconds=60)
            return self._postponement(row, DeliveryResult(wait=wait, error=type(error).__name__, unsure=True))

    def _deliver_row(self, row: Outbox, mandate: Mandate | None) -> StoreOutcome | None:
        try:
            mandate = mandate or self._gate.get_mandate(row.mandate)
            post = _compose_message(self._db, self._gate, row, mandate, self._clock())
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
        if not isinstance(post, _Post):
            return post
        delivery = self._sender.deliver(post.message)
        thread = post.message.thread
        ts = delivery.place.ts if delivery.place else None
        now = self._clock()

        def store(session: Session) -> None:
            is_finished = finish_or_postpone(session, row, delivery, now, ts=ts, thread=thread, topic=post.topic)
            if is_finished and ts and post.after_posting:
                post.after_posting(session, thread or ts, now)

        return store

    def _postponement(self, row: Outbox, delivery: DeliveryResult) -> StoreOutcome:
        return partial(finish_or_postpone, row=row, delivery=delivery, now=self._clock())
