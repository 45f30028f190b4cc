"""Where a letter may go: past the check of its channel's audience, and after its channel has gone or changed its id."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

from sqlalchemy.exc import DBAPIError

from bot.delivery.audiences import REMIND_AFTER, AudienceGuard
from bot.delivery.channel_ids import ChannelIdHistory
from bot.delivery.privacy import Exposure
from bot.slack.sender import OutgoingMessage
from bot.slack.workspace import Channel, SlackUnavailable, Workspace
from bot.tasks.delivery import TaskSlackSender
from bot.views.blocks import render_text
from shared.database import Database
from shared.errors import UserError
from shared.jobs.backoff import backoff_seconds, poll_interval
from shared.jobs.queue import HELD_FOR_AUDIENCE
from shared.logs import log
from shared.protocol.client import GateClient, GateUnavailable
from shared.protocol.mandates import Mandate
from shared.protocol.messages import DeliveryResult, MessageLocation
from shared.protocol.queries import UNDELIVERABLE_REASONS
from shared.slack import SLACK_ERRORS

HIDDEN_CARD_TEXT = "🔒 This card is not shown here now, since the channel has more readers than its owner has allowed."


class RoutingSender(TaskSlackSender):
    def __init__(
        self,
        db: Database,
        gate: GateClient,
        workspace: Workspace,
        audiences: AudienceGuard,
        secret: str,
        limited: Callable[[], None] = lambda: None,
    ) -> None:
        super().__init__(db, secret, workspace.client, workspace.identity.get("bot_id", ""), limited)
        self._gate = gate
        self._audiences = audiences
        self._channel_ids = ChannelIdHistory(db, secret)
        self._hidden_cards: set[MessageLocation] = set()

    def deliver(self, letter: OutgoingMessage) -> DeliveryResult:
        delivery = self._intercept(letter) or self._send(letter)
        if delivery.error == "channel_not_found" and (new := self._current_id(letter.channel)) != letter.channel:
            place = MessageLocation(channel=new, ts=letter.place.ts) if letter.place else None
            return self.deliver(replace(letter, channel=new, place=place))
        if delivery.error in UNDELIVERABLE_REASONS and letter.fallback_channel:
            return self.deliver(_redirected(letter, letter.fallback_channel))
        return delivery

    def _current_id(self, channel: str) -> str:
        try:
            return self._channel_ids.current_id(channel)
        except DBAPIError:  # cards and the watchdog's reports are delivered without the main database too
            return channel

    def _send(self, letter: OutgoingMessage) -> DeliveryResult:
        if letter.place:
            self._hidden_cards.discard(letter.place)
        return super().deliver(letter)

    def _intercept(self, letter: OutgoingMessage) -> DeliveryResult | None:
        """None if it may be sent as it is. Whenever that cannot be told, it waits."""
        known: dict[str, Channel] = {}
        try:
            for mandate in letter.mandates:
                if delivery := self._check_audience(letter, mandate, known):
                    return delivery
        except (SlackUnavailable, GateUnavailable, UserError, DBAPIError) as error:
            log.warning("could not check a channel's audience", channel=letter.channel, error=str(error)[:200])
            if isinstance(error, SlackUnavailable) and error.wait:
                return DeliveryResult(wait=error.wait)
            return DeliveryResult(wait=backoff_seconds(letter.failures + 1, max_seconds=60), error="audience_unknown")
        return None

    def _check_audience(
        self, letter: OutgoingMessage, mandate: Mandate, known: dict[str, Channel]
    ) -> DeliveryResult | None:
        if not self._audiences.may_be_private(mandate):
            return None
        consent = self._audiences.load_consent(mandate.id)
        if not (sources := self._audiences.all_private_sources(mandate, consent)):
            return None
        # Slack answers only 50 questions about channels a minute, so none is spent on a post that has to wait anyway.
        if not letter.place and (wait := self.post_delay(letter.channel)):
            return DeliveryResult(wait=wait)
        for channel in filter(None, (letter.channel, letter.proposed_channel)):
            exposed = self._audiences.needing_consent(sources, channel, consent, known)
            if exposed is None and channel == letter.channel:
                return DeliveryResult(
                    wait=backoff_seconds(letter.failures + 1, max_seconds=300), error="channel_not_found"
                )
            if exposed:
                return self._hold_for_consent(letter, self._gate.get_mandate(mandate.id), channel, exposed)
            if channel in consent.questions:  # it is private again
                self._audiences.allow(mandate.id, channel, set())
        return None

    def _hold_for_consent(
        self, letter: OutgoingMessage, mandate: Mandate, channel: str, exposed: set[Exposure]
    ) -> DeliveryResult:
        self._hide_card(letter)
        consent = self._audiences.load_consent(mandate.id)
        now = self._audiences.clock()
        asked = consent.questions.get(channel)
        if channel == letter.channel:
            mandate = mandate.model_copy(update={"channel": self._channel_ids.current_id(mandate.channel)})
            unanswered = not mandate.active and asked is not None and now - asked.at >= REMIND_AFTER
            if unanswered:
                self._audiences.redirect_to_owner(mandate.id, channel)
            if unanswered or channel != mandate.channel or channel in consent.moved_from:
                return self.deliver(_redirected(letter, mandate.owner))
        question = self._audiences.ask_owner(mandate, channel, exposed, asked)
        # The gate's parcels cannot be woken, so all ask again: often at first, when an answer is likeliest.
        wait = poll_interval(now - question.at, 20, timedelta(seconds=2), timedelta(seconds=30)).total_seconds()
        return DeliveryResult(wait=wait, error="user_disabled" if question.unanswerable else HELD_FOR_AUDIENCE)

    def _hide_card(self, letter: OutgoingMessage) -> None:
        """A card that cannot be brought up to date must not go on showing an old state, with its buttons."""
        if letter.event_type == "watchgate_card" and letter.place and letter.place not in self._hidden_cards:
            with suppress(*SLACK_ERRORS):
                self.update_message(letter.place, render_text(HIDDEN_CARD_TEXT), None)
                self._hidden_cards.add(letter.place)


def _redirected(letter: OutgoingMessage, channel: str) -> OutgoingMessage:
    return replace(letter, channel=channel, place=None, thread=None, broadcast=False, fallback_channel=None)
