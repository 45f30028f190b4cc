"""Puts one message into Slack: within the rate limits, and not a second time if it is there already."""

import threading
import time
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

from slack_sdk import WebClient

from bot.drawing.blocks import Drawn
from bot.workspace import SLOW_POST, conversation, send
from shared.logs import log
from shared.mandates import Mandate
from shared.parcels import Delivery, Place
from shared.queues import backoff
from shared.slack import (
    AS_WRITTEN,
    SlackError,
    error_code,
    find_marked,
    marker,
    may_have_worked,
    retry_after,
    timed_out,
    will_pass,
)
from shared.values import digest_of

BURST = 3  # Slack takes about one message a second in a channel, and short bursts
SETTLE = 60  # seconds for which a post that timed out may still appear, and so is not looked for

_NO_HISTORY = ("missing_scope", "no_permission", "access_denied", "not_allowed_token_type", "enterprise_is_restricted")
_NOT_EDITABLE = ("message_not_found", "cant_update_message", "edit_window_closed", "block_mismatch")
_NO_REPLIES = ("cannot_reply_to_message", "restricted_action_thread_locked", "restricted_action_non_threadable_channel")


@dataclass(frozen=True)
class Letter:
    key: str
    event_type: str
    channel: str
    message: Drawn
    since: float  # when it was first due
    failures: int = 0
    unsure: bool = False
    thread: str | None = None
    broadcast: bool = False  # also shown outside its thread
    place: Place | None = None  # where it stands, if this is an update
    about: tuple[Mandate, ...] = ()  # the watches and tasks whose sources it may quote
    proposed_channel: str | None = None  # where a card proposes to post that text
    fallback: str | None = None  # where it goes if its channel takes no more messages


class Pace:
    """When each channel and method may next be used."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._lock = clock, threading.Lock()
        self._drained: dict[str, float] = {}
        self._promised: dict[str, float] = {}
        self._held: dict[str, float] = {}

    def hold(self, method: str, seconds: float) -> None:
        self._held[method] = self._clock() + seconds

    def held(self, method: str) -> float:
        return max(self._held.get(method, 0) - self._clock(), 0)

    def turn(self, channel: str, take: bool = True) -> float:
        """Take a turn to post now and get 0, or get the seconds until one will be free."""
        with self._lock:
            now = self._clock()
            drained = max(self._drained.get(channel, now), now)
            if drained - now <= BURST - 1:
                if take:
                    self._drained[channel] = drained + 1
                return 0
            # Those who wait are spread out, so that a long queue does not come back all at once.
            self._promised[channel] = max(self._promised.get(channel, 0) + 1, drained - (BURST - 1))
            return min(self._promised[channel] - now, 3600)


class Courier:
    def __init__(self, client: WebClient, bot_id: str, limited: Callable[[], None] = lambda: None) -> None:
        self._client, self._bot_id, self._pace, self._limited = client, bot_id, Pace(), limited
        self._poster = copy(client)
        self._poster.timeout = SLOW_POST
        self._under_way: set[str] = set()
        self._lock = threading.Lock()

    def deliver(self, letter: Letter) -> Delivery:
        key = digest_of([letter.event_type, letter.key, letter.since])[:32]
        with self._lock:
            if key in self._under_way:  # Slack is so slow that an earlier attempt has outlived its lease
                return Delivery(wait=SETTLE, unsure=True)
            self._under_way.add(key)
        try:
            return self._deliver(letter, marker(letter.event_type, key))
        finally:
            self._under_way.discard(key)

    def _deliver(self, letter: Letter, mark: dict[str, Any]) -> Delivery:
        method = "update"
        try:
            if letter.place:
                if wait := self._pace.held(method):
                    return Delivery(wait=wait)
                if self._update(letter.place, letter.message, mark):
                    return Delivery(place=letter.place)
            if letter.unsure:
                method = "history"
                if wait := self._pace.held(method):
                    return Delivery(wait=wait)
                found = self._find(letter, mark)
                if found and not (letter.place or letter.event_type == "watchgate_card"):
                    return Delivery(place=found)
                if found and found != letter.place:  # it may show an earlier state
                    return self._deliver(replace(letter, place=found, unsure=False), mark)
            method = "post"
            if wait := self._pace.held(method) or self._pace.turn(letter.channel):
                return Delivery(wait=wait)
            return Delivery(place=self._post(letter, mark))
        except SlackError as error:
            return self._failed(letter, method, error)

    def _find(self, letter: Letter, mark: dict[str, Any]) -> Place | None:
        try:
            channel = conversation(self._client, letter.channel)
            ts = find_marked(self._client, channel, mark, letter.since, self._bot_id, letter.thread)
        except SlackError as error:
            if error_code(error) not in _NO_HISTORY:
                raise
            return None  # where history may never be read, a repeat is better than a loss
        return Place(channel=channel, ts=ts) if ts else None

    def _update(self, place: Place, message: Drawn, mark: dict[str, Any] | None) -> bool:
        """False where the message is gone or closed to edits, and has to be posted afresh."""
        try:
            send(self._client.chat_update, message, channel=place.channel, ts=place.ts, metadata=mark, parse="none")
        except SlackError as error:
            if error_code(error) not in _NOT_EDITABLE:
                raise
            return False
        return True

    def _post(self, letter: Letter, mark: dict[str, Any]) -> Place:
        where = {"channel": letter.channel, "thread_ts": letter.thread, "reply_broadcast": letter.broadcast or None}
        try:
            posted = send(
                self._poster.chat_postMessage, letter.message, metadata=mark, mrkdwn=False, **where, **AS_WRITTEN
            )
        except SlackError as error:
            if not (letter.thread and error_code(error) in _NO_REPLIES):
                raise
            return self._post(replace(letter, thread=None, broadcast=False), mark)
        return Place(channel=posted.get("channel", letter.channel), ts=posted["ts"])

    def _failed(self, letter: Letter, method: str, error: Exception) -> Delivery:
        code = error_code(error)
        log.warning("could not deliver yet", key=letter.key, channel=letter.channel, error=code)
        if asked := retry_after(error):
            self._pace.hold(method, asked)
            self._limited()
            return Delivery(wait=asked)
        if method == "post" and timed_out(error):
            return Delivery(wait=SETTLE, error=code, unsure=True)
        wait = backoff(letter.failures + 1, most=60 if will_pass(error) else 300)
        unsure = method == "post" and (may_have_worked(error) or code == "service_unavailable")
        return Delivery(wait=wait, error=code, unsure=unsure)
