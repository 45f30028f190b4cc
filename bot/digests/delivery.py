"""Queues a digest's pages and posts them to Slack.

The queue is in the main database, which the worker can write, so each page is sealed together with its channel.
"""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from cryptography.fernet import InvalidToken
from sqlmodel import Session, col

from bot.delivery.attempts import finish_or_postpone
from bot.sealing import cipher_for
from bot.slack.sender import OutgoingMessage, SlackSender
from bot.views.blocks import Rendered
from shared.database import Database, insert_new
from shared.jobs import queue
from shared.logs import log
from shared.protocol.mandates import Mandate
from shared.protocol.messages import DeliveryResult
from shared.tables.digests import DigestMessage
from shared.values import Value, utcnow


class _SealedPage(Value):
    key: str
    channel: str
    since: float
    blocks: list[dict[str, Any]]
    about: list[Mandate] = []  # the private watches and tasks that the page may quote


class DigestOutbox:
    def __init__(self, db: Database, secret: str, sender: SlackSender, clock: Callable[[], datetime] = utcnow) -> None:
        self._db = db
        self._sender = sender
        self._clock = clock
        self._cipher = cipher_for("digest", secret)

    def put(
        self,
        session: Session,
        channel: str,
        key: str,
        messages: list[Rendered],
        now: datetime,
        private_mandates: Sequence[Mandate] = (),
    ) -> None:
        """Queue a digest. The first message goes to the channel, and the others to its thread."""
        lane = f"{channel}:{key}"
        for index, message in enumerate(messages):
            page = _SealedPage(
                key=f"{lane}:{index}",
                channel=channel,
                since=now.timestamp(),
                blocks=message.blocks,
                about=list(private_mandates),
            )
            sealed = self._cipher.encrypt(page.model_dump_json().encode()).decode()
            insert_new(
                session,
                DigestMessage(key=page.key, lane=lane, created_at=now, due_at=now, channel=channel, sealed=sealed),
            )

    def drain(self) -> bool:
        rows = queue.lease_due_rows(self._db, DigestMessage, self._clock(), limit=1)
        for row in rows:
            self._store_result(row, self._deliver(row))
        return bool(rows)

    def _deliver(self, row: DigestMessage) -> DeliveryResult | None:
        """Try to post the page. Return None if it is dropped."""
        try:
            page = _SealedPage.model_validate_json(self._cipher.decrypt(row.sealed.encode()))
            if page.key != row.key:
                raise InvalidToken
        except InvalidToken:
            log.error("a digest's page was not sealed by the bot, and is dropped", key=row.key)
            return None
        message = OutgoingMessage(
            key=page.key,
            event_type="watchgate_digest",
            channel=page.channel,
            content=Rendered(page.blocks),
            since=page.since,
            failures=row.failures,
            unsure=row.unsure,
            thread=row.thread,
            mandates=tuple(page.about),
        )
        return self._sender.deliver(message)

    def _store_result(self, row: DigestMessage, delivery: DeliveryResult | None) -> None:
        with self._db.write() as session:
            if not finish_or_postpone(session, row, delivery, self._clock()):
                return
            session.exec(sa.delete(DigestMessage).where(col(DigestMessage.id) == row.id))
            if row.thread is None and delivery and delivery.place:
                other_pages = sa.update(DigestMessage).where(col(DigestMessage.lane) == row.lane)
                session.exec(other_pages.values(thread=delivery.place.ts))
