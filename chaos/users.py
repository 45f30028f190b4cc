"""Simulated Slack users. They read what is posted, press a button once, and press again only when asked to."""

import re
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from chaos.rig import INITIAL_PRICE, Rig
from playground.slack.errors import NotAcknowledged
from tests.support.gate import APPROVER
from tests.support.system import SlackChannel, visible_text

Json = dict[str, Any]
PRESS_AGAIN_SECONDS = 4  # how long a user waits for the card to change before pressing again
GRACE_SECONDS = 4  # how long it takes for work to be retried after its lease expires
OUTCOMES = {"✅ Done": "done", "❌ Not done": "not done", "❓ Unknown": "unknown", "🚫 Rejected": "rejected"}


@dataclass
class PriceDrop:
    """One scenario: a drop in price, and everything that the users saw and did about it."""

    source: str
    price: int
    intent: Literal["approve", "reject", "read"]  # an alert is only read
    name: str = ""
    presses: int = 1  # how many times Slack delivers each press
    before_press: Callable[["PriceDrop"], None] | None = None
    dropped_at: float = field(default_factory=time.time)  # wall-clock time, like a message's ts
    messages: dict[str, str | None] = field(default_factory=dict)  # the outcome now shown by each card or alert, by ts
    proposals: set[str] = field(default_factory=set)
    outdated: bool = False  # the price rose again before the press
    pressed_at: float | None = None  # the time of the first press
    press_due: float | None = 0  # None while a press is in progress, or was acknowledged and not refused
    card_text: str = ""  # as it was last shown
    confirmations: set[str] = field(default_factory=set)  # the ts of each "It worked" in the card's thread
    has_notice: bool = False  # a notice was posted in the card's thread
    outcomes: list[str] = field(default_factory=list)  # every outcome that was ever shown
    ended_at: float | None = None
    recovered_at: float | None = None  # when the process restarted, if a kill was aimed at this scenario

    @property
    def outcome(self) -> str | None:
        """The final outcome. A late report overrides "unknown", whichever of the two was shown first."""
        return max(self.outcomes, key=lambda outcome: outcome != "unknown", default=None)

    @property
    def is_followed(self) -> bool:
        """Whether the order is done, and its tool has a `follow`, whose end must be told."""
        return self.outcome == "done" and "Call store/order" in self.card_text


class SimulatedUsers:
    def __init__(self, rig: Rig) -> None:
        self.price_drops: list[PriceDrop] = []
        self._rig = rig
        self._slack = rig.slack
        self._by_channel: dict[str, list[PriceDrop]] = {}
        self._by_message: dict[str, PriceDrop] = {}
        self._seen_edits: dict[str, object] = {}
        self._unread = deque[Json]()
        self._stopping = threading.Event()
        self._press_pool = ThreadPoolExecutor(3)
        self._reader_pool = ThreadPoolExecutor(1)

    def __enter__(self) -> Self:
        self._slack.on_write = self._collect_messages  # type: ignore[method-assign]
        self._reader_future = self._reader_pool.submit(self._run)
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._reader_future.result()
        self._press_pool.shutdown(cancel_futures=True)

    def drop_price(self, channel: SlackChannel, intent: Any, **fields: Any) -> PriceDrop:
        earlier = self._by_channel.setdefault(channel.id, [])
        drop = PriceDrop(channel.url, INITIAL_PRICE - 1 - len(earlier), intent, **fields)
        drop.name = drop.name or f"{channel.id} at {drop.price}"
        earlier.append(drop)
        self.price_drops.append(drop)
        channel.price(drop.price)
        self._rig.make_due(channel)
        return drop

    def is_idle(self, channel: SlackChannel) -> bool:
        """Return whether all of the channel's drops have ended. Until then, a new drop would replace an open card."""
        return all(drop.ended_at for drop in self._by_channel.get(channel.id, []))

    def wait_for_outcomes(self, seconds: float, lease: float) -> None:
        """Wait up to `seconds` for every drop to end, and then for any duplicate that an expiring lease could cause."""
        started_at = time.monotonic()
        while time.monotonic() < started_at + seconds and not all(drop.ended_at for drop in self.price_drops):
            time.sleep(0.2)
        last = max([started_at, *(drop.ended_at or 0 for drop in self.price_drops)])
        time.sleep(max(last + lease + GRACE_SECONDS - time.monotonic(), 0))

    def _collect_messages(self) -> None:
        """Queue new and edited messages. This also runs after each write to Slack, so no brief state is missed."""
        with self._slack.lock:
            for message in (*self._slack.posted.values(), *self._slack.ephemeral_messages.values()):
                if self._seen_edits.get(message["ts"], 0) != message.get("edited"):
                    self._seen_edits[message["ts"]] = message.get("edited")
                    self._unread.append(deepcopy(message))

    def _run(self) -> None:
        while not self._stopping.wait(0.1):
            self._collect_messages()
            while self._unread:
                self._record_message(self._unread.popleft())
            now = time.monotonic()
            for drop in [drop for drop in self.price_drops if not drop.ended_at]:
                needs_notice = drop.outcome in ("not done", "unknown") or drop.is_followed
                if drop.outcome and (drop.has_notice or not needs_notice):
                    drop.ended_at = now
                elif drop.proposals and not drop.outcome and drop.press_due is not None and drop.press_due < now:
                    drop.press_due = None
                    self._press_pool.submit(self._press, drop)

    def _record_message(self, message: Json) -> None:
        text = visible_text(message)
        drops = self._by_channel.get(message["channel"], [])
        kind = message.get("metadata", {}).get("event_type")
        if "recipient" in message:
            if drops and "press again" in text.lower():
                drops[-1].press_due = time.monotonic() + PRESS_AGAIN_SECONDS
        elif kind in ("watchgate_card", "watchgate_alert"):
            status = next((name for label, name in OUTCOMES.items() if label in text), None)
            outcome = "alerted" if kind == "watchgate_alert" else status
            for drop in (drop for drop in drops if re.search(rf"→ {drop.price}\b", text)):
                drop.messages[message["ts"]] = outcome
                drop.card_text = text
                drop.proposals.update(re.findall(r"Proposal `(\w+)`", text))
                self._by_message[message["ts"]] = drop
                if outcome and outcome not in drop.outcomes:
                    drop.outcomes.append(outcome)
        elif parent := self._by_message.get(message.get("thread_ts", "")):
            parent.has_notice = True
            if "It worked" in text:
                parent.confirmations.add(message["ts"])

    def _press(self, drop: PriceDrop) -> None:
        with self._slack.lock:
            card = deepcopy(self._slack.posted[max(drop.messages)])
        if "⏳ Needs" not in visible_text(card):
            return
        if drop.pressed_at is None:
            if drop.before_press:
                drop.before_press(drop)
            drop.pressed_at = time.monotonic()
        try:
            for _ in range(drop.presses):
                self._slack.press(APPROVER, card, drop.intent)
        except NotAcknowledged:  # Slack shows a warning beside the button
            drop.press_due = time.monotonic() + PRESS_AGAIN_SECONDS
