"""What a command's handler has at hand, and which watches its sender may see."""

import secrets
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from bot import watches
from bot.answers import ReplyQueue
from bot.audiences import AudienceGuard
from bot.commands.naming import find_named_watches
from bot.drawing.blocks import Rendered, render_text
from bot.inbox import Command
from bot.revisions import without_hidden_cards
from bot.sentences.markup import as_typed
from bot.terms import SpecContext
from bot.workspace import Profile, Workspace
from shared.config import Config
from shared.database import Database
from shared.errors import INTERNAL_ERROR_MESSAGE, UserError
from shared.gate_client import GateClient
from shared.logs import log
from shared.mandates import Mandate, SearchScope
from shared.proposals import Card
from shared.text import did_you_mean, shorten


class NeedsConfirmation(Exception):
    """The command is carried out only if its sender confirms it after this warning."""


CLOCK_TOLERANCE = 60  # seconds by which our clock may be ahead of Slack's


@dataclass
class Services:
    db: Database
    gate: GateClient
    workspace: Workspace
    config: Config
    background: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(16, "background"))
    secret: str = field(default_factory=secrets.token_hex)  # what the bot seals its records with

    @cached_property
    def audiences(self) -> AudienceGuard:
        return AudienceGuard(self.db, self.gate, self.workspace, self.config, self.secret)

    @cached_property
    def replies(self) -> ReplyQueue:
        return ReplyQueue(self.db, self.secret, self.workspace)

    def visible_cards(self, user: str, cards: list[Card]) -> list[Card]:
        mandates = {card.mandate.id: card.mandate for card in cards}
        visible = {mandate.id for mandate in self.audiences.filter_visible(user, mandates.values())}
        return without_hidden_cards(self.gate, [card for card in cards if card.mandate.id in visible])


@dataclass
class CommandContext:
    services: Services
    command: Command
    arguments: str  # what follows the command's name
    now: datetime
    confirmed: bool = False

    @cached_property
    def profile(self) -> Profile:
        return self.services.workspace.fetch_profile(self.command.user)

    @cached_property
    def channels(self) -> dict[str, str]:
        """The channels that the sender is in. Typing in one proves as much."""
        return {self.command.channel: ""} | self.services.workspace.channels_of(self.command.user)

    def is_sender_in(self, channel: str) -> bool:
        """Whether the sender is in the channel with this id or name, even if they have only just joined it."""
        if channel not in (*self.channels, *self.channels.values()):
            self.channels.update(self.services.workspace.channels_of(self.command.user, expected=channel))
        return channel in (*self.channels, *self.channels.values())

    def scope(self, id_: int | None = None) -> SearchScope:
        return SearchScope(owner=self.command.user, channels=list(self.channels), id=id_)

    def visible_mandates(self, id_: int | None = None) -> list[Mandate]:
        """The watch with this number, or all, among those that the sender may see."""
        return self.services.audiences.filter_visible(
            self.command.user, self.services.gate.search_mandates(self.scope(id_))
        )

    def visible_cards(self, id_: int | None = None) -> list[Card]:
        """The waiting and the latest decided cards of this watch, or of all, that the sender may see."""
        return self.services.visible_cards(self.command.user, self.services.gate.search_cards(self.scope(id_)))

    def parse_watches_and_rest(self, exactly: bool = False, alone: bool = False) -> tuple[list[Mandate], str]:
        """The watches that the words start by naming, and the rest of the words."""
        mandates, rest = find_named_watches(self.arguments, self.command.user, self.visible_mandates, exactly, alone)
        self.check_button_target(mandates)
        watches.record_interest(self.services.db, [mandate.id for mandate in mandates], self.now)
        rows = watches.load_watches(self.services.db, [mandate.id for mandate in mandates if mandate.spec.ignore])
        return [watches.with_exact_rules(mandate, rows.get(mandate.id)) for mandate in mandates], rest

    def check_button_target(self, mandates: list[Mandate]) -> None:
        """A restore gives out the numbers after its backup again, so an old button may name a newer watch."""
        if self.command.message_at is None:
            return
        for mandate in mandates:
            made_at = self.services.gate.get_revisions(mandate.id)[0].since
            if made_at.timestamp() > self.command.message_at + CLOCK_TOLERANCE:
                raise UserError(f"This message is about an earlier #{mandate.id}, which is gone. Nothing was changed.")

    def parse_watches(self, exactly: bool = False) -> list[Mandate]:
        mandates, rest = self.parse_watches_and_rest(exactly, alone=True)
        _reject_extra_words(rest)
        return mandates

    def parse_watch_and_rest(self) -> tuple[Mandate, str]:
        (mandate, *others), rest = self.parse_watches_and_rest()
        if others:
            raise UserError("Name one watch at a time for this.")
        return mandate, rest

    def parse_watch(self) -> Mandate:
        mandate, rest = self.parse_watch_and_rest()
        _reject_extra_words(rest)
        return mandate

    def resolve_channel(self, typed: str) -> str:
        if not typed.startswith("#"):
            return typed
        if self.is_sender_in(wanted := typed[1:].lower()):
            return next(id_ for id_, name in self.channels.items() if name == wanted)
        hint = did_you_mean(typed, [f"#{name}" for name in self.channels.values() if name])
        raise UserError(
            f"I see no channel {typed} that you are in.{hint} If it is private, `/invite @Watchgate` there."
        )

    def spec_context(self, owner: str | None = None) -> SpecContext:
        def find(typed: str) -> tuple[str, bool]:
            channel = self.resolve_channel(typed)
            return channel, self.services.workspace.fetch_channel(channel).external

        return SpecContext(owner or self.command.user, self.services.config, find)

    def reply_later(self, work: Callable[[], Rendered]) -> None:
        """For an answer that has to wait, without holding up the sender's next command."""
        command, send = self.command, self.services.replies.defer_reply(self.command)

        def answer() -> None:
            try:
                message = work()
            except UserError as problem:
                message = render_text(str(problem))
            except Exception:  # noqa: BLE001 - the one catch-all of a late answer
                log.exception("a command failed", key=command.key)
                message = render_text(INTERNAL_ERROR_MESSAGE)
            send(message)

        self.services.background.submit(answer)


def _reject_extra_words(rest: str) -> None:
    if rest.strip(".! "):
        raise UserError(
            f"I did not understand “{shorten(as_typed(rest), 200)}”, so nothing was done. See `/watch help`."
        )
