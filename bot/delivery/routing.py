"""Decides where a message goes: checks its channel's readers, and handles channels that are closed or renumbered."""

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

HIDDEN_CARD_TEXT = "🔒 This card is hidden, because the channel now has readers that the card's owner has not allowed."


class RoutingSender(TaskSlackSender):
    """A sender that holds or redirects a message when its channel may not or cannot receive it."""

    def __init__(
        self,
        db: Database,
        gate: GateClient,
        workspace: Workspace,
        audiences: AudienceGuard,
        secret: str,
        on_rate_limit: Callable[[], None] = lambda: None,
    ) -> None:
        super().__init__(db, secret, workspace.client, workspace.identity.get("bot_id", ""), on_rate_limit)
        self._gate = gate
        self._audiences = audiences
        self._channel_ids = ChannelIdHistory(db, secret)
        self._hidden_cards: set[MessageLocation] = set()

    def deliver(self, message: OutgoingMessage) -> DeliveryResult:
        delivery = self._intercept(message) or self._send(message)
        if delivery.error == "channel_not_found":
            new_id = self._current_id(message.channel)
            if new_id != message.channel:
                place = MessageLocation(channel=new_id, ts=message.place.ts) if message.place else None
                return self.deliver(replace(message, channel=new_id, place=place))
        if delivery.error in UNDELIVERABLE_REASONS and message.fallback_channel:
            return self.deliver(_redirected(message, message.fallback_channel))
        return delivery

    def _current_id(self, channel: str) -> str:
        try:
            return self._channel_ids.current_id(channel)
        except DBAPIError:  # cards and watchdog reports must be delivered even without the main database
            return channel

    def _send(self, message: OutgoingMessage) -> DeliveryResult:
        if message.place:
            self._hidden_cards.discard(message.place)
        return super().deliver(message)

    def _intercept(self, message: OutgoingMessage) -> DeliveryResult | None:
        """Hold or redirect the message if necessary, or return None if it may be sent. When in doubt, it waits."""
        fetched: dict[str, Channel] = {}
        try:
            for mandate in message.mandates:
                if delivery := self._check_audience(message, mandate, fetched):
                    return delivery
        except (SlackUnavailable, GateUnavailable, UserError, DBAPIError) as error:
            log.warning("could not check a channel's audience", channel=message.channel, error=str(error)[:200])
            if isinstance(error, SlackUnavailable) and error.wait:
                return DeliveryResult(wait=error.wait)
            return DeliveryResult(wait=backoff_seconds(message.failures + 1, max_seconds=60), error="audience_unknown")
        return None

    def _check_audience(
        self, message: OutgoingMessage, mandate: Mandate, fetched: dict[str, Channel]
    ) -> DeliveryResult | None:
        if not self._audiences.may_be_private(mandate):
            return None
        consent = self._audiences.load_consent(mandate.id)
        if not (sources := self._audiences.all_private_sources(mandate, consent)):
            return None
        # Slack allows only 50 channel lookups a minute, so do not spend one on a post that has to wait anyway.
        if not message.place and (wait := self.post_delay(message.channel)):
            return DeliveryResult(wait=wait)
        for channel in filter(None, (message.channel, message.proposed_channel)):
            exposed = self._audiences.needing_consent(sources, channel, consent, fetched)
            if exposed is None and channel == message.channel:
                return DeliveryResult(
                    wait=backoff_seconds(message.failures + 1, max_seconds=300), error="channel_not_found"
                )
            if exposed:
                return self._hold_for_consent(message, self._gate.get_mandate(mandate.id), channel, exposed)
            if channel in consent.questions:  # the channel is private again
                self._audiences.allow(mandate.id, channel, set())
        return None

    def _hold_for_consent(
        self, message: OutgoingMessage, mandate: Mandate, channel: str, exposed: set[Exposure]
    ) -> DeliveryResult:
        """Hold the message and ask the owner, or redirect it to the owner if asking can no longer help."""
        self._hide_card(message)
        consent = self._audiences.load_consent(mandate.id)
        now = self._audiences.clock()
        previous = consent.questions.get(channel)
        if channel == message.channel:
            mandate = mandate.model_copy(update={"channel": self._channel_ids.current_id(mandate.channel)})
            unanswered = not mandate.active and previous is not None and now - previous.at >= REMIND_AFTER
            if unanswered:
                self._audiences.redirect_to_owner(mandate.id, channel)
            if unanswered or channel != mandate.channel or channel in consent.moved_from:
                return self.deliver(_redirected(message, mandate.owner))
        question = self._audiences.ask_owner(mandate, channel, exposed, previous)
        # Gate messages cannot be woken, so every held message polls: often at first, when an answer is most likely.
        wait = poll_interval(now - question.at, 20, timedelta(seconds=2), timedelta(seconds=30)).total_seconds()
        return DeliveryResult(wait=wait, error="user_disabled" if question.unanswerable else HELD_FOR_AUDIENCE)

    def _hide_card(self, message: OutgoingMessage) -> None:
        """Hide a card that may not be updated, so that it does not keep showing an old state and its buttons."""
        if message.event_type == "watchgate_card" and message.place and message.place not in self._hidden_cards:
            with suppress(*SLACK_ERRORS):
                self.update_message(message.place, render_text(HIDDEN_CARD_TEXT), None)
                self._hidden_cards.add(message.place)


def _redirected(message: OutgoingMessage, channel: str) -> OutgoingMessage:
    return replace(message, channel=channel, place=None, thread=None, broadcast=False, fallback_channel=None)
