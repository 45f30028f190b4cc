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
from bot.courier import Courier, Letter
from bot.drawing.alerts import thread_pages
from bot.drawing.cards import draw_card
from bot.drawing.notices import draw_gate_notice
from bot.letters import Held, NotYet, compose
from shared import queues
from shared.actions import Post
from shared.database import Database, insert_new
from shared.errors import Problem
from shared.gate_client import GateClient, GateUnavailable
from shared.logs import log
from shared.mandates import Mandate
from shared.outbox import Alert
from shared.parcels import Delivery, Parcel
from shared.proposals import Card, State
from shared.tables import Outbox
from shared.values import utcnow

BATCH = 16  # posted side by side, so that the slowest post alone has to fit in the lease
PATIENCE = 0.5  # seconds for which a batch waits for its slowest post

Record = Callable[[Session], object]  # stores how an attempt ended


class Deliverer:
    def __init__(
        self, db: Database, gate: GateClient, courier: Courier, clock: Callable[[], datetime] = utcnow
    ) -> None:
        self._db, self._gate, self._courier, self._clock = db, gate, courier, clock
        self._pool = ThreadPoolExecutor(BATCH + 8, "delivery")
        self._under_way: set[Future[Record | None]] = set()
        self._closing = threading.Event()

    def drain_outbox(self) -> bool:
        """A batch shares one call to the gate and one transaction, which cost more than its posts."""
        rows = queues.take(self._db, Outbox, self._clock(), limit=BATCH - len(self._under_way))
        mandates = self._mandates(rows)
        self._under_way |= {self._pool.submit(self._attempt, row, mandates.get(row.mandate)) for row in rows}
        if not self._under_way:
            return False
        ended, self._under_way = futures.wait(self._under_way, PATIENCE)
        self._store(ended)
        return True

    def drain_parcels(self, wait: int = 20) -> bool:
        list(self._pool.map(self._deliver_parcel, self._gate.parcels(wait)))
        return True

    def close(self) -> None:
        """Wait for the deliveries under way, which would otherwise have to wait out their leases."""
        self._closing.set()
        self._pool.shutdown()
        self._store(self._under_way)

    def _mandates(self, rows: list[Outbox]) -> dict[int, Mandate]:
        """Where this fails, each row asks again, and finds out what that means for it."""
        with suppress(GateUnavailable, Problem, ValidationError):
            return {one.id: one for one in self._gate.numbered(row.mandate for row in rows)} if rows else {}
        return {}

    def _store(self, attempts: Collection[Future[Record | None]]) -> None:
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
                self._store([attempt])

    def _attempt(self, row: Outbox, mandate: Mandate | None) -> Record | None:
        try:
            return self._deliver_row(row, mandate)
        except Exception as error:  # noqa: BLE001 - the one catch-all of a delivery
            log.exception("a delivery failed", key=row.key)
            wait = queues.backoff(row.failures, most=60)
            return self._postponed(row, Delivery(wait=wait, error=type(error).__name__, unsure=True))

    def _deliver_row(self, row: Outbox, mandate: Mandate | None) -> Record | None:
        try:
            mandate = mandate or self._gate.mandate(row.mandate)
            letter, topic, rest = compose(self._db, self._gate, row, mandate, self._clock())
        except Held:
            return None
        except NotYet:
            return self._postponed(row, Delivery(wait=0.5))
        except GateUnavailable as error:
            return self._postponed(row, Delivery(wait=queues.backoff(row.failures, most=10), error=str(error)))
        except (Problem, ValidationError) as error:
            log.error("an outbox row cannot be delivered", key=row.key, error=str(error)[:200])
            return partial(queues.finish, row=row, error=type(error).__name__)
        delivery = self._courier.deliver(letter)
        if delivery.place is None:
            return self._postponed(row, delivery)
        return partial(self._finish, row, delivery.place.ts, letter.thread, topic, rest)

    def _finish(
        self, row: Outbox, ts: str, thread: str | None, topic: str | None, rest: Alert | None, session: Session
    ) -> None:
        if not (queues.finish(session, row, ts=ts, thread=thread, topic=topic) and rest):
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
            for number, page in enumerate(thread_pages(rest))
        ]
        insert_new(session, *pages)

    def _postponed(self, row: Outbox, delivery: Delivery) -> Record:
        until = self._clock() + timedelta(seconds=delivery.wait)
        return partial(queues.postpone, row=row, until=until, error=delivery.error, unsure=delivery.unsure)

    def _deliver_parcel(self, parcel: Parcel) -> None:
        content, above = parcel.content, parcel.thread
        if isinstance(content, Card):
            event_type, drawn = "watchgate_card", draw_card(content)
        else:
            event_type, drawn = "watchgate_notice", draw_gate_notice(parcel.mandate, content)
            if content.kind == "ended":
                watches.end(self._db, parcel.mandate.id, keep_items=parcel.mandate.spec.once)
                watches.tell_unjudged(self._db, parcel.mandate.id, utcnow())
        place, stands = parcel.place, above or parcel.place
        home = parcel.mandate.channel
        moved = stands and stands.channel != home and (stands.channel[0] != "D" or home[0] not in "UW")
        fallback = home if moved else None
        action = content.proposal.action if isinstance(content, Card) and content.state is State.PENDING else None
        letter = Letter(
            key=f"gate:{parcel.key}",
            event_type=event_type,
            channel=stands.channel if stands else home,
            message=drawn,
            since=parcel.since,
            failures=parcel.failures,
            unsure=parcel.unsure,
            thread=above.ts if above else None,
            place=place,
            about=(parcel.mandate,),
            proposed_channel=action.channel if isinstance(action, Post) else None,
            fallback=parcel.mandate.owner if parcel.left_behind else fallback,
        )
        self._report(parcel, self._courier.deliver(letter))

    def _report(self, parcel: Parcel, delivery: Delivery) -> None:
        """A bot that outlived its lease may have drawn an old state, and only this has the gate draw the card anew."""
        for tries in range(5):
            with suppress(GateUnavailable):
                return self._gate.delivered(parcel, delivery)
            if self._closing.wait(queues.backoff(tries)):
                break
        return self._gate.delivered(parcel, delivery)
