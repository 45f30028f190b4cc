"""Posts or updates one Slack message, within the rate limits and without posting it twice."""

import threading
import time
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

from slack_sdk import WebClient

from bot.slack.workspace import POST_TIMEOUT, conversation_id, send_blocks
from bot.views.blocks import Rendered
from shared.jobs.backoff import backoff_seconds
from shared.logs import log
from shared.protocol.mandates import Mandate
from shared.protocol.messages import DeliveryResult, MessageLocation
from shared.slack import (
    SLACK_ERRORS,
    VERBATIM_OPTIONS,
    error_code,
    find_marked_message,
    is_timeout,
    is_transient,
    marker_metadata,
    may_have_worked,
    retry_after,
)
from shared.values import hash_of

BURST = 3  # Slack accepts about one message a second in a channel, plus short bursts
UNSURE_POST_DELAY = 60  # seconds to wait before searching for a post that timed out, since it may still appear

_NO_HISTORY_ERRORS = (
    "missing_scope",
    "no_permission",
    "access_denied",
    "not_allowed_token_type",
    "enterprise_is_restricted",
)
_NOT_EDITABLE_ERRORS = ("message_not_found", "cant_update_message", "edit_window_closed", "block_mismatch")
_NO_THREAD_ERRORS = (
    "cannot_reply_to_message",
    "restricted_action_thread_locked",
    "restricted_action_non_threadable_channel",
)


@dataclass(frozen=True)
class OutgoingMessage:
    """A rendered message, with its destination and the state of earlier attempts to deliver it."""

    key: str
    event_type: str
    channel: str
    content: Rendered
    since: float  # when it was first due
    failures: int = 0
    unsure: bool = False  # an earlier attempt may have posted it
    thread: str | None = None
    broadcast: bool = False  # also shown outside its thread
    place: MessageLocation | None = None  # the posted message, if this is an update
    mandates: tuple[Mandate, ...] = ()  # the watches and tasks whose sources it may quote
    proposed_channel: str | None = None  # where a card proposes to post that text
    fallback_channel: str | None = None  # where it goes if its channel no longer accepts messages


class RateLimiter:
    """Tracks when each channel and API method may next be used."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._drained_at: dict[str, float] = {}
        self._next_slot_at: dict[str, float] = {}
        self._blocked_until: dict[str, float] = {}

    def block_method(self, method: str, seconds: float) -> None:
        self._blocked_until[method] = self._clock() + seconds

    def method_delay(self, method: str) -> float:
        return max(self._blocked_until.get(method, 0) - self._clock(), 0)

    def channel_delay(self, channel: str, take: bool = True) -> float:
        """Return the seconds until a post is allowed in the channel. If that is 0, `take` uses up the slot."""
        with self._lock:
            now = self._clock()
            drained = max(self._drained_at.get(channel, now), now)
            if drained - now <= BURST - 1:
                if take:
                    self._drained_at[channel] = drained + 1
                return 0
            # Spread out waiting messages, so that a long queue does not retry all at once.
            self._next_slot_at[channel] = max(self._next_slot_at.get(channel, 0) + 1, drained - (BURST - 1))
            return min(self._next_slot_at[channel] - now, 3600)


class SlackSender:
    def __init__(self, client: WebClient, bot_id: str, on_rate_limit: Callable[[], None] = lambda: None) -> None:
        self._client = client
        self._bot_id = bot_id
        self._rate_limiter = RateLimiter()
        self._on_rate_limit = on_rate_limit
        self._post_client = copy(client)
        self._post_client.timeout = POST_TIMEOUT
        self._in_flight: set[str] = set()
        self._lock = threading.Lock()

    def deliver(self, message: OutgoingMessage) -> DeliveryResult:
        """Make one attempt. The result has the message's location, or the time to wait before the next attempt."""
        key = hash_of([message.event_type, message.key, message.since])[:32]
        with self._lock:
            if key in self._in_flight:  # Slack is so slow that an earlier attempt has outlived its lease
                return DeliveryResult(wait=UNSURE_POST_DELAY, unsure=True)
            self._in_flight.add(key)
        try:
            return self._deliver(message, marker_metadata(message.event_type, key))
        finally:
            self._in_flight.discard(key)

    def post_delay(self, channel: str, take: bool = False) -> float:
        """Seconds until the rate limits allow a post in this channel. With `take`, a free slot is used up."""
        return self._rate_limiter.method_delay("post") or self._rate_limiter.channel_delay(channel, take)

    def _deliver(self, message: OutgoingMessage, marker: dict[str, Any]) -> DeliveryResult:
        method = "update"
        try:
            if message.place:
                if wait := self._rate_limiter.method_delay(method):
                    return DeliveryResult(wait=wait)
                if self.update_message(message.place, message.content, marker):
                    return DeliveryResult(place=message.place)
            if message.unsure:
                method = "history"
                if wait := self._rate_limiter.method_delay(method):
                    return DeliveryResult(wait=wait)
                found = self._find_posted(message, marker)
                if found and not (message.place or message.event_type == "watchgate_card"):
                    return DeliveryResult(place=found)
                if found and found != message.place:  # the earlier post may show an old state
                    return self._deliver(replace(message, place=found, unsure=False), marker)
            method = "post"
            if wait := self.post_delay(message.channel, take=True):
                return DeliveryResult(wait=wait)
            return DeliveryResult(place=self._post(message, marker))
        except SLACK_ERRORS as error:
            return self._handle_error(message, method, error)

    def _find_posted(self, message: OutgoingMessage, marker: dict[str, Any]) -> MessageLocation | None:
        """Search the channel's history for a post that an earlier attempt may have made."""
        try:
            channel = conversation_id(self._client, message.channel)
            ts = find_marked_message(self._client, channel, marker, message.since, self._bot_id, message.thread)
        except SLACK_ERRORS as error:
            if error_code(error) not in _NO_HISTORY_ERRORS:
                raise
            return None  # if the bot may never read the history, a duplicate is better than a lost message
        return MessageLocation(channel=channel, ts=ts) if ts else None

    def update_message(self, place: MessageLocation, message: Rendered, marker: dict[str, Any] | None) -> bool:
        """Edit a posted message. Return False if it is deleted or no longer editable, and so must be posted again."""
        try:
            send_blocks(
                self._client.chat_update, message, channel=place.channel, ts=place.ts, metadata=marker, parse="none"
            )
        except SLACK_ERRORS as error:
            if error_code(error) not in _NOT_EDITABLE_ERRORS:
                raise
            return False
        return True

    def _post(self, message: OutgoingMessage, marker: dict[str, Any]) -> MessageLocation:
        destination = {
            "channel": message.channel,
            "thread_ts": message.thread,
            "reply_broadcast": message.broadcast or None,
        }
        try:
            posted = send_blocks(
                self._post_client.chat_postMessage,
                message.content,
                metadata=marker,
                mrkdwn=False,
                **destination,
                **VERBATIM_OPTIONS,
            )
        except SLACK_ERRORS as error:
            if not (message.thread and error_code(error) in _NO_THREAD_ERRORS):
                raise
            return self._post(replace(message, thread=None, broadcast=False), marker)
        return MessageLocation(channel=posted.get("channel", message.channel), ts=posted["ts"])

    def _handle_error(self, message: OutgoingMessage, method: str, error: Exception) -> DeliveryResult:
        code = error_code(error)
        log.warning("could not deliver yet", key=message.key, channel=message.channel, error=code)
        if retry_seconds := retry_after(error):
            self._rate_limiter.block_method(method, retry_seconds)
            self._on_rate_limit()
            return DeliveryResult(wait=retry_seconds)
        if method == "post" and is_timeout(error):
            return DeliveryResult(wait=UNSURE_POST_DELAY, error=code, unsure=True)
        wait = backoff_seconds(message.failures + 1, max_seconds=60 if is_transient(error) else 300)
        unsure = method == "post" and (may_have_worked(error) or code == "service_unavailable")
        return DeliveryResult(wait=wait, error=code, unsure=unsure)
