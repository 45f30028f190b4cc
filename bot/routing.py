"""Where a letter may go: past the check of its channel's audience, and after its channel has gone or changed its id."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from sqlalchemy.exc import DBAPIError

from bot.audiences import REMIND_AFTER, Audiences
from bot.channel_ids import ChannelIds
from bot.commands.context import Services
from bot.courier import Letter
from bot.drawing.blocks import reply
from bot.privacy import Exposure
from bot.tasks.messages import TaskCourier
from bot.workspace import Channel, SlackUnavailable
from shared.errors import Problem
from shared.gate_client import GateUnavailable
from shared.logs import log
from shared.mandates import Mandate
from shared.parcels import Delivery, Place
from shared.pulse import NEEDS_A_PERSON
from shared.queues import HELD, backoff
from shared.slack import SlackError

COVER = "🔒 This card is not shown here now, since the channel has more readers than its owner has allowed."


class RoutingCourier(TaskCourier):
    def __init__(self, services: Services, limited: Callable[[], None] = lambda: None) -> None:
        workspace = services.workspace
        super().__init__(services.db, services.secret, workspace.client, workspace.identity.get("bot_id", ""), limited)
        self._audiences: Audiences = services.audiences
        self._gate, self._ids = services.gate, ChannelIds(services.db, services.secret)
        self._covered: set[Place] = set()

    def deliver(self, letter: Letter) -> Delivery:
        delivery = self._intercept(letter) or self._send(letter)
        if delivery.error == "channel_not_found" and (new := self._current_id(letter.channel)) != letter.channel:
            place = Place(channel=new, ts=letter.place.ts) if letter.place else None
            return self.deliver(replace(letter, channel=new, place=place))
        if delivery.error in NEEDS_A_PERSON and letter.fallback:
            return self.deliver(_redirected(letter, letter.fallback))
        return delivery

    def _current_id(self, channel: str) -> str:
        try:
            return self._ids.current(channel)
        except DBAPIError:  # cards and the watchdog's reports are delivered without the main database too
            return channel

    def _send(self, letter: Letter) -> Delivery:
        if letter.place:
            self._covered.discard(letter.place)
        return super().deliver(letter)

    def _intercept(self, letter: Letter) -> Delivery | None:
        """None if it may be sent as it is. Whenever that cannot be told, it waits."""
        known: dict[str, Channel] = {}
        try:
            for mandate in letter.about:
                if delivery := self._check(letter, mandate, known):
                    return delivery
        except (SlackUnavailable, GateUnavailable, Problem, DBAPIError) as error:
            log.warning("could not check a channel's audience", channel=letter.channel, error=str(error)[:200])
            if isinstance(error, SlackUnavailable) and error.wait:
                return Delivery(wait=error.wait)
            return Delivery(wait=backoff(letter.failures + 1, most=60), error="audience_unknown")
        return None

    def _check(self, letter: Letter, mandate: Mandate, known: dict[str, Channel]) -> Delivery | None:
        if not self._audiences.may_be_private(mandate):
            return None
        consent = self._audiences.consent(mandate.id)
        if not (sources := self._audiences.sources(mandate, consent)):
            return None
        # Slack answers only 50 questions about channels a minute, so none is spent on a post that has to wait anyway.
        if not letter.place and (wait := self._pace.held("post") or self._pace.turn(letter.channel, take=False)):
            return Delivery(wait=wait)
        for channel in filter(None, (letter.channel, letter.proposed_channel)):
            exposed = self._audiences.exposed(sources, channel, consent, known)
            if exposed is None and channel == letter.channel:
                return Delivery(wait=backoff(letter.failures + 1, most=300), error="channel_not_found")
            if exposed:
                return self._hold(letter, self._gate.mandate(mandate.id), channel, exposed)
            if channel in consent.questions:  # it is private again
                self._audiences.allow(mandate.id, channel, set())
        return None

    def _hold(self, letter: Letter, mandate: Mandate, channel: str, exposed: set[Exposure]) -> Delivery:
        self._cover(letter)
        consent, now = self._audiences.consent(mandate.id), self._audiences.clock()
        asked = consent.questions.get(channel)
        if channel == letter.channel:
            mandate = mandate.model_copy(update={"channel": self._ids.current(mandate.channel)})
            unanswered = not mandate.active and asked is not None and now - asked.at >= REMIND_AFTER
            if unanswered:
                self._audiences.move_away(mandate.id, channel)
            if unanswered or channel != mandate.channel or channel in consent.moved_from:
                return self.deliver(_redirected(letter, mandate.owner))
        question = self._audiences.ask(mandate, channel, exposed, asked)
        # The gate's parcels cannot be woken, so all ask again: often at first, when an answer is likeliest.
        wait = min(max((now - question.at).total_seconds() / 20, 2), 30)
        return Delivery(wait=wait, error="user_disabled" if question.unanswerable else HELD)

    def _cover(self, letter: Letter) -> None:
        """A card that cannot be brought up to date must not go on showing an old state, with its buttons."""
        if letter.event_type == "watchgate_card" and letter.place and letter.place not in self._covered:
            with suppress(*SlackError):
                self._update(letter.place, reply(COVER), None)
                self._covered.add(letter.place)


def _redirected(letter: Letter, channel: str) -> Letter:
    return replace(letter, channel=channel, place=None, thread=None, broadcast=False, fallback=None)
