"""Queues messages to one person until Slack accepts them: replies to commands, and direct messages.

The queue is in the main database, which the worker can write, so each message is sealed together with its recipient.
"""

import secrets
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, Protocol

import sqlalchemy as sa
from cryptography.fernet import InvalidToken
from sqlmodel import Session, col

from bot.delivery.attempts import finish_or_postpone
from bot.sealing import cipher_for
from bot.slack.sender import OutgoingMessage, SlackSender
from bot.slack.workspace import Workspace
from bot.views.blocks import Rendered, render_text
from shared.database import Database, insert_new
from shared.jobs import queue
from shared.jobs.backoff import backoff_seconds
from shared.logs import log
from shared.protocol.messages import DeliveryResult
from shared.tables.queues import PrivateMessage
from shared.values import Value, utcnow

LEASE = timedelta(minutes=1)  # long enough for a response_url and then the Web API to time out
REPLY_TIMEOUT = timedelta(minutes=5)
MAX_EPHEMERAL_AGE = timedelta(minutes=30)  # Slack shows an ephemeral message only to a user who is online
RETENTION = timedelta(days=30)  # after this, an undelivered message is dropped and a delivered one's key is forgotten
NO_REPLY_TEXT = (
    "I have not answered your command in five minutes, perhaps because I was restarted. "
    "If no answer follows, please send it again."
)


class ReplyTarget(Protocol):
    """The parts of a command that are needed to reply to it."""

    @property
    def key(self) -> str: ...
    @property
    def user(self) -> str: ...
    @property
    def channel(self) -> str: ...
    @property
    def response_url(self) -> str | None: ...


class _SealedReply(Value):
    key: str
    since: float
    user: str
    channel: str | None = None  # where the command was typed; None for a direct message
    response_url: str | None = None
    blocks: list[dict[str, Any]]


class ReplyQueue:
    def __init__(self, db: Database, secret: str, workspace: Workspace, clock: Callable[[], datetime] = utcnow) -> None:
        self._db = db
        self._workspace = workspace
        self._clock = clock
        self._cipher = cipher_for("private message", secret)

    def send(
        self, command: ReplyTarget, message: Rendered, along_with: Callable[[Session], object] = lambda _: None
    ) -> None:
        """Store the reply in one transaction with `along_with`, and try to send it at once."""
        self._store_and_send(self._build_row(secrets.token_hex(16), command.user, message, command), along_with)

    def send_ephemeral(self, command: ReplyTarget, message: Rendered) -> None:
        """Like `send`, but use the database only if Slack does not accept the reply at once."""
        if not self._workspace.send_ephemeral(command.user, command.channel, command.response_url, message):
            self.send(command, message)

    def send_direct(self, key: str, user: str, message: Rendered) -> None:
        """Send a permanent direct message. Repeated calls with the same key send it only once."""
        self._store_and_send(self._build_row(f"direct:{key}", user, message), lambda _: None)

    def queue_direct(self, session: Session, key: str, user: str, message: Rendered) -> None:
        """Like `send_direct`, but only queue the message, in the caller's transaction."""
        insert_new(session, self._build_row(f"direct:{key}", user, message))

    def defer_reply(self, command: ReplyTarget) -> Callable[[Rendered], None]:
        """Return a function that sends the reply to a slow command.

        If it is not called within REPLY_TIMEOUT, the user is notified that there is no reply.
        """
        row = self._build_row(f"promise:{command.key}", command.user, render_text(NO_REPLY_TEXT), command)
        row.lane = row.key
        row.due_at = self._clock() + REPLY_TIMEOUT
        cancel_timeout_notice = sa.delete(PrivateMessage).where(col(PrivateMessage.key) == row.key)
        with self._db.write() as session:
            insert_new(session, row)

        def send_reply(message: Rendered) -> None:
            try:
                self.send(command, message, lambda session: session.exec(cancel_timeout_notice))
            except sa.exc.DBAPIError:
                self._workspace.send_ephemeral(command.user, command.channel, command.response_url, message)

        return send_reply

    def drain(self) -> bool:
        rows = queue.lease_due_rows(self._db, PrivateMessage, self._clock(), limit=1, lease=LEASE)
        for row in rows:
            self._attempt(row)
        return bool(rows)

    @cached_property
    def _sender(self) -> SlackSender:
        return SlackSender(self._workspace.client, self._workspace.identity.get("bot_id", ""))

    def _build_row(self, key: str, user: str, message: Rendered, command: ReplyTarget | None = None) -> PrivateMessage:
        now = self._clock()
        content = _SealedReply(
            key=key,
            since=now.timestamp(),
            user=user,
            channel=command.channel if command else None,
            response_url=command.response_url if command else None,
            blocks=message.blocks,
        )
        sealed = self._cipher.encrypt(content.model_dump_json().encode()).decode()
        return PrivateMessage(key=key, lane=user if command else key, created_at=now, due_at=now, sealed=sealed)

    def _store_and_send(self, row: PrivateMessage, along_with: Callable[[Session], object]) -> None:
        # The row is stored already leased, since this call makes the first attempt.
        row.lease = secrets.token_hex(8)
        row.due_at = row.created_at + LEASE
        with self._db.write() as session:
            along_with(session)
            if not insert_new(session, row):
                return
            row.id = session.scalar(sa.select(col(PrivateMessage.id)).where(col(PrivateMessage.key) == row.key))
        self._attempt(row)

    def _attempt(self, row: PrivateMessage) -> None:
        delivery = self._deliver(row)
        now = self._clock()
        give_up = now - row.created_at >= RETENTION
        try:
            with self._db.write() as session:
                if finish_or_postpone(session, row, None if give_up else delivery, now, sealed=""):
                    # Only a direct message's key has to be remembered.
                    key = col(PrivateMessage.key)
                    created_at = col(PrivateMessage.created_at)
                    disposable = ~key.startswith("direct:") | (created_at < now - RETENTION)
                    session.exec(sa.delete(PrivateMessage).where(col(PrivateMessage.due_at).is_(None), disposable))
        except sa.exc.DBAPIError as error:  # the row is retried when its lease expires
            log.warning("could not store the delivery of a private message", error=type(error.orig).__name__)

    def _deliver(self, row: PrivateMessage) -> DeliveryResult | None:
        """Try to send the row. Return None if it was dropped, or was sent as an ephemeral message."""
        try:
            content = _SealedReply.model_validate_json(self._cipher.decrypt(row.sealed.encode()))
            if content.key != row.key:
                raise InvalidToken
        except InvalidToken:
            log.error("a private message was not sealed by the bot, and is dropped", key=row.key)
            return None
        message = Rendered(content.blocks)
        if content.channel and self._clock().timestamp() - content.since < MAX_EPHEMERAL_AGE.total_seconds():
            if self._workspace.send_ephemeral(content.user, content.channel, content.response_url, message):
                return None
            return DeliveryResult(wait=backoff_seconds(row.failures, max_seconds=10), error="not_taken")
        outgoing = OutgoingMessage(
            row.key, "watchgate_notice", content.user, message, content.since, row.failures, row.unsure
        )
        return self._sender.deliver(outgoing)
