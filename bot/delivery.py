"""Drains the two outboxes: the worker's, in the main database, and the gate's."""

import threading
from collections.abc import Callable, Collection
from concurrent import futures
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial

from pydantic import ValidationError
from sqlalchemy.exc import DBAPIError
from sqlmodel import Session

from bot import watches
from bot.courier import OutgoingMessage, SlackSender
from bot.drawing.alerts import split_thread_pages
from bot.drawing.cards import render_card
from bot.drawing.notices import render_gate_notice
from bot.letters import _compose_message, _HeldForQuietHours, _SummaryNotReady
from shared import queues
from shared.actions import SlackPost
from shared.database import Database, insert_new
from shared.errors import UserError
from shared.gate_client import GateClient, GateUnavailable
from shared.logs import log
from shared.mandates import Mandate
from shared.outbox import Alert
from shared.parcels import DeliveryResult, GateMessage
from shared.proposals import Card, ProposalState
from shared.tables import Outbox
from shared.values import utcnow

BATCH_SIZE = 16  # posted side by side, so that the slowest post alone has to fit in the lease
BATCH_TIMEOUT = 0.5  # seconds for which a batch waits for its slowest post

StoreOutcome = Callable[[Session], object]  # stores how an attempt ended


class OutboxDeliverer:
    def __init__(
        self, db: Database, gate: GateClient, courier: SlackSender, clock: Callable[[], datetime] = utcnow
    ) -> None:
        self._db, self._gate, self._sender, self._clock = db, gate, courier, clock
        self._pool = ThreadPoolExecutor(BATCH_SIZE + 8, "delivery")
        self._in_flight: set[Future[StoreOutcome | None]] = set()
        self._closing = threading.Event()

    def drain_outbox(self) -> bool:
        """A batch shares one call to the gate and one transaction, which cost more than its posts."""
        rows = queues.lease_due_rows(self._db, Outbox, self._clock(), limit=BATCH_SIZE - len(self._in_flight))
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
                log.exposure_warning("could not store a delivery", error=type(error.orig).__name__)
                return
            for attempt in attempts:  # so that one row cannot hold up the others
                self._store_outcomes([attempt])

    def _attempt(self, row: Outbox, mandate: Mandate | None) -> StoreOutcome | None:
        try:
            return self._deliver_row(row, mandate)
        except Exception as error:  # noqa: BLE001 - the one catch-all of a delivery
            log.exception("a delivery failed", key=row.key)
            wait = queues.backoff_seconds(row.failures, max_seconds=60)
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
                row, DeliveryResult(wait=queues.backoff_seconds(row.failures, max_seconds=10), error=str(error))
            )
        except (UserError, ValidationError) as error:
            log.error("an outbox row cannot be delivered", key=row.key, error=str(error)[:200])
            return partial(queues.finish_row, row=row, error=type(error).__name__)
        delivery = self._sender.deliver(letter)
        if delivery.place is None:
            return self._postponement(row, delivery)
        return partial(self._finish, row, delivery.place.ts, letter.thread, topic, rest)

    def _finish(
        self, row: Outbox, ts: str, thread: str | None, topic: str | None, rest: Alert | None, session: Session
    ) -> None:
        if not (queues.finish_row(session, row, ts=ts, thread=thread, topic=topic) and rest):
            return
        now = self._clock()
        pages = [
            Outbox(
                key=f"{row.key}+{number or ''}",
                lane=row.lane,
                created_at=now,
                due_at=now,
                mandate=row.mandate,
                message=page.model_dump_json(exclude={"changes": {"__all__": {"facts", "noise"}}}),
                thread=thread or ts,
                version=row.version,
            )
            for number, page in enumerate(split_thread_pages(rest))
        ]
        insert_new(session, *pages)

    def _postponement(self, row: Outbox, delivery: DeliveryResult) -> StoreOutcome:
        until = self._clock() + timedelta(seconds=delivery.wait)
        return partial(queues.postpone_row, row=row, until=until, error=delivery.error, unsure=delivery.unsure)

    def _deliver_gate_message(self, parcel: GateMessage) -> None:
        content, above = parcel.content, parcel.thread
        if isinstance(content, Card):
            event_type, drawn = "watchgate_card", render_card(content)
        else:
            event_type, drawn = "watchgate_notice", render_gate_notice(parcel.mandate, content)
            if content.kind == "ended":
                watches.end_watch(self._db, parcel.mandate.id, keep_items=parcel.mandate.spec.once)
                watches.report_unjudged(self._db, parcel.mandate.id, utcnow())
        place, stands = parcel.place, above or parcel.place
        home = parcel.mandate.channel
        moved = stands and stands.channel != home and (stands.channel[0] != "D" or home[0] not in "UW")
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
            proposed_channel=action.channel if isinstance(action, SlackPost) else None,
            fallback_channel=parcel.mandate.owner if parcel.left_behind else fallback,
        )
        self._report_to_gate(parcel, self._sender.deliver(letter))

    def _report_to_gate(self, parcel: GateMessage, delivery: DeliveryResult) -> None:
        """A bot that outlived its lease may have drawn an old state, and only this has the gate draw the card anew."""
        for tries in range(5):
            with suppress(GateUnavailable):
                return self._gate.report_delivery(parcel, delivery)
            if self._closing.wait(queues.backoff_seconds(tries)):
                break
        return self._gate.report_delivery(parcel, delivery)
