"""The people in Slack. They read what is posted, press once, and press again only when they are told to."""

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
PRESS_AGAIN_SECONDS = 4  # seconds in which a person sees whether the card changes after all
GRACE_SECONDS = 4  # seconds in which work whose lease has run out is taken up again
OUTCOMES = {"✅ Done": "done", "❌ Not done": "not done", "❓ Unknown": "unknown", "🚫 Rejected": "rejected"}


@dataclass
class PriceDrop:
    """One drop in price, and all that people saw and did about it."""

    source: str
    price: int
    intent: Literal["approve", "reject", "read"]  # an alert is only read
    name: str = ""
    presses: int = 1  # more, where Slack is to deliver each press again
    before_press: Callable[["PriceDrop"], None] | None = None
    dropped_at: float = field(default_factory=time.time)  # by the wall clock, as a message's ts is
    messages: dict[str, str | None] = field(default_factory=dict)  # its cards or alerts by ts, and what each shows now
    proposals: set[str] = field(default_factory=set)
    outdated: bool = False  # the price rose again before the press
    pressed_at: float | None = None  # the first time
    press_due: float | None = 0  # none while a press is under way, or stands acknowledged and not refused
    has_notice: bool = False  # a notice stands in its card's thread
    outcomes: list[str] = field(default_factory=list)  # each that was ever shown
    ended_at: float | None = None
    recovered_at: float | None = None  # from a fault aimed at this story alone

    @property
    def outcome(self) -> str | None:
        """A late report overrules "unknown", in whichever order the two were drawn."""
        return max(self.outcomes, key=lambda one: one != "unknown", default=None)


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

    def drop_price(self, slack_channel: SlackChannel, intent: Any, **more: Any) -> PriceDrop:
        earlier = self._by_channel.setdefault(slack_channel.id, [])
        story = PriceDrop(slack_channel.url, INITIAL_PRICE - 1 - len(earlier), intent, **more)
        story.name = story.name or f"{slack_channel.id} at {story.price}"
        earlier.append(story)
        self.price_drops.append(story)
        slack_channel.price(story.price)
        self._rig.make_due(slack_channel)
        return story

    def is_idle(self, slack_channel: SlackChannel) -> bool:
        """A further drop would replace a card that is still open."""
        return all(story.ended_at for story in self._by_channel.get(slack_channel.id, []))

    def wait_for_outcomes(self, seconds: float, lease: float) -> None:
        """For every story's end, and then for any repeat that comes when a lease runs out."""
        began = time.monotonic()
        while time.monotonic() < began + seconds and not all(story.ended_at for story in self.price_drops):
            time.sleep(0.2)
        last = max([began, *(story.ended_at or 0 for story in self.price_drops)])
        time.sleep(max(last + lease + GRACE_SECONDS - time.monotonic(), 0))

    def _collect_messages(self) -> None:
        """Also after each write to Slack, so that no state of a card is too brief to be seen."""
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
            for story in [story for story in self.price_drops if not story.ended_at]:
                if story.outcome and (story.has_notice or story.outcome not in ("not done", "unknown")):
                    story.ended_at = now
                elif story.proposals and not story.outcome and story.press_due is not None and story.press_due < now:
                    story.press_due = None
                    self._press_pool.submit(self._press, story)

    def _record_message(self, message: Json) -> None:
        text = visible_text(message)
        stories = self._by_channel.get(message["channel"], [])
        kind = message.get("metadata", {}).get("event_type")
        if "recipient" in message:
            if stories and "press again" in text:
                stories[-1].press_due = time.monotonic() + PRESS_AGAIN_SECONDS
        elif kind in ("watchgate_card", "watchgate_alert"):
            signed = next((name for sign, name in OUTCOMES.items() if sign in text), None)
            outcome = "alerted" if kind == "watchgate_alert" else signed
            for story in (story for story in stories if re.search(rf"→ {story.price}\b", text)):
                story.messages[message["ts"]] = outcome
                story.proposals.update(re.findall(r"Proposal `(\w+)`", text))
                self._by_message[message["ts"]] = story
                if outcome and outcome not in story.outcomes:
                    story.outcomes.append(outcome)
        elif above := self._by_message.get(message.get("thread_ts", "")):
            above.has_notice = True

    def _press(self, story: PriceDrop) -> None:
        with self._slack.lock:
            card = deepcopy(self._slack.posted[max(story.messages)])
        if "⏳ Needs" not in visible_text(card):
            return
        if story.pressed_at is None:
            if story.before_press:
                story.before_press(story)
            story.pressed_at = time.monotonic()
        try:
            for _ in range(story.presses):
                self._slack.press(APPROVER, card, story.intent)
        except NotAcknowledged:  # Slack shows a warning beside the button
            story.press_due = time.monotonic() + PRESS_AGAIN_SECONDS
