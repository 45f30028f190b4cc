"""What a command's handler has at hand, and which watches its sender may see.

Which watches a command means: by number, by name, or all of one's own. No I/O.
"""

import re
import secrets
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from bot import watches
from bot.commands.inbox import Command
from bot.delivery.audiences import AudienceGuard
from bot.delivery.replies import ReplyQueue
from bot.grammar.specs import SpecContext
from bot.grammar.tokens import QUOTE_MARKS, as_typed
from bot.revisions import without_hidden_cards
from bot.slack.workspace import Profile, Workspace
from bot.views.blocks import Rendered, render_text
from bot.views.watches import watch_name
from shared.config import Config
from shared.database import Database
from shared.errors import INTERNAL_ERROR_MESSAGE, UserError
from shared.logs import log
from shared.protocol.client import GateClient
from shared.protocol.mandates import Mandate, SearchScope
from shared.protocol.proposals import Card
from shared.text import did_you_mean, shorten

_NUMBER = r"#?[0-9]{1,9}"
_ONLY_NUMBERS = re.compile(rf"(?:watch(?:es)? )?({_NUMBER}(?:(?: ?, ?|,? and | +){_NUMBER})*)$", re.I)
# Where more words may follow, a space alone does not join numbers: the next one may be a time or a limit.
_LEADING_NUMBERS = re.compile(
    rf"(?:watch(?:es)? )?({_NUMBER}(?:(?: ?, ?|,? and ?| (?=#)){_NUMBER}(?!:[0-9]))*)(?=[ :,]|$)", re.I
)
_ALL = re.compile(r"(?:all(?: (?:of )?(?:mine|my watches))?|mine|everything)(?= |$)", re.I)
_ARTICLE = re.compile(r"^(?:the|my) (\S+(?:(?: \S+){1,3}?(?= (?:one|watch)\b))?)(?: (?:one|watch)\b)?", re.I)
_WORD = re.compile(rf"[{QUOTE_MARKS}]([^{QUOTE_MARKS}]*)[{QUOTE_MARKS}]|<[^>]*>|\S+")

WatchFinder = Callable[
    [int | None], list[Mandate]
]  # the watch of this number, or all, among those that the sender may see


def find_named_watches(
    words: str, user: str, find: WatchFinder, exactly: bool = False, alone: bool = False
) -> tuple[list[Mandate], str]:
    """The watches, and the words that follow. Unless `exactly`, a part of a name or an address will do.

    `alone` is for commands that take nothing but watches.
    """
    words = words.strip().removesuffix(".") if re.fullmatch(r"[#\d\s,]+\.", words) else words.strip()
    if not words:
        raise UserError("Which watch? Add its number or its name; `/watch list` has them.")
    if numbers := (alone and _ONLY_NUMBERS.match(words[:600])) or _LEADING_NUMBERS.match(words[:600]):
        ids = dict.fromkeys(int(number) for number in re.findall("[0-9]+", numbers[1]))
        return [_find_by_number(id_, find) for id_ in ids], _text_after(words, numbers.end())
    mandates = find(None)
    if every := _ALL.match(words):
        if own := [mandate for mandate in mandates if mandate.owner == user]:
            return own, _text_after(words, every.end())
        raise UserError("You have no watches of your own. `/watch list` shows your channels'.")
    if not any(words.casefold().startswith(watch_name(one.spec).casefold()) for one in mandates):
        words = _ARTICLE.sub(r"\1", words)
    return _find_by_name(words, mandates, exactly)


def find_by_source_word(word: str, mandates: list[Mandate]) -> list[Mandate]:
    """Those that have this word in their name, if they all read the same source."""
    found = [one for one in mandates if word.casefold() in re.findall(r"\w+", watch_name(one.spec).casefold())]
    return found if len({one.spec.source for one in found}) == 1 else []


def _find_by_number(id_: int, find: WatchFinder) -> Mandate:
    """One that the sender may not see is answered for as if there were none."""
    for mandate in find(id_) if id_ else ():
        return mandate
    raise UserError(f"There is no watch #{id_} among yours or your channels'. See `/watch list`.")


def _find_by_name(words: str, mandates: list[Mandate], exactly: bool) -> tuple[list[Mandate], str]:
    pieces = list(_WORD.finditer(words))[:12]
    for length in range(len(pieces), 0, -1):
        name = " ".join(as_typed(piece[1] or piece[0]) for piece in pieces[:length]).casefold().rstrip(".,:/")
        found = [one for one in mandates if name in _accepted_names(one)]
        if not found and length == 1 and not exactly and name:
            found = [one for one in mandates if name in watch_name(one.spec).casefold()]
        if len(found) == 1:
            return found, _text_after(words, pieces[length - 1].end())
        if found:
            raise UserError(f"That could be {' or '.join(f'#{one.id}' for one in found[:10])}. Use the number.")
    hint = did_you_mean(name, [one.spec.name.lower() for one in mandates if one.spec.name])
    advice = hint or ' `/watch list` has their numbers, and `/watch edit 7 named "…"` gives one a name.'
    raise UserError(f"No watch of yours or your channels' is called “{shorten(name, 100)}”.{advice}")


def _accepted_names(mandate: Mandate) -> tuple[str, ...]:
    name = watch_name(mandate.spec).casefold()
    return name, name.removesuffix(" in notion"), mandate.spec.masked_source.casefold().rstrip("/")


def _text_after(words: str, end: int) -> str:
    return words[end:].lstrip(":, ").strip()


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
        command = self.command
        send = self.services.replies.defer_reply(self.command)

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
