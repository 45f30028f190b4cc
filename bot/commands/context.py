"""The context that a command's handler receives, and how a command's words select watches.

Watches can be named by number, by name or as `all`. Only those that the sender may see are ever found.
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
from bot.grammar.markup import as_typed
from bot.grammar.quotations import QUOTE_MARKS
from bot.grammar.specs import SpecContext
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
from shared.registry import INTEGRATIONS
from shared.text import did_you_mean, shorten
from shared.watches import TOOL_SCHEME

_NUMBER = r"#?[0-9]{1,9}"
_ONLY_NUMBERS = re.compile(rf"(?:watch(?:es)? )?({_NUMBER}(?:(?: ?, ?|,? and | +){_NUMBER})*)$", re.I)
# Where more words may follow, a space alone does not join numbers: the next one may be a time or a limit.
_LEADING_NUMBERS = re.compile(
    rf"(?:watch(?:es)? )?({_NUMBER}(?:(?: ?, ?|,? and ?| (?=#)){_NUMBER}(?!:[0-9]))*)(?=[ :,]|$)", re.I
)
_ALL = re.compile(r"(?:all(?: (?:of )?(?:mine|my watches))?|mine|everything)(?= |$)", re.I)
_ARTICLE = re.compile(r"^(?:the|my) (\S+(?:(?: \S+){1,3}?(?= (?:one|watch)\b))?)(?: (?:one|watch)\b)?", re.I)
_WORD = re.compile(rf"[{QUOTE_MARKS}]([^{QUOTE_MARKS}]*)[{QUOTE_MARKS}]|<[^>]*>|\S+")

# Returns the watch with the given number, or all watches for None, among those that the sender may see.
WatchFinder = Callable[[int | None], list[Mandate]]

CLOCK_TOLERANCE = 60  # seconds by which our clock may be ahead of Slack's


class NeedsConfirmation(Exception):
    """The command is carried out only if its sender confirms it after this warning."""


@dataclass
class Services:
    """The long-lived objects that all listeners and handlers share."""

    db: Database
    gate: GateClient
    workspace: Workspace
    config: Config
    background: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(16, "background"))
    secret: str = field(default_factory=secrets.token_hex)  # the key for the bot's sealed records

    @cached_property
    def audiences(self) -> AudienceGuard:
        return AudienceGuard(self.db, self.gate, self.workspace, self.config, self.secret)

    @cached_property
    def replies(self) -> ReplyQueue:
        return ReplyQueue(self.db, self.secret, self.workspace)

    def visible_cards(self, user: str, cards: list[Card]) -> list[Card]:
        """Drop the cards that the user may not see, because of a private source or hidden history."""
        mandates = {card.mandate.id: card.mandate for card in cards}
        visible = {mandate.id for mandate in self.audiences.filter_visible(user, mandates.values())}
        return without_hidden_cards(self.gate, [card for card in cards if card.mandate.id in visible])


@dataclass
class CommandContext:
    """One command being handled: its sender, its arguments, and what the sender may see."""

    services: Services
    command: Command
    arguments: str  # the text after the command's name
    now: datetime
    confirmed: bool = False  # the sender chose to go ahead despite a warning

    @cached_property
    def profile(self) -> Profile:
        return self.services.workspace.fetch_profile(self.command.user)

    @cached_property
    def channels(self) -> dict[str, str]:
        """The sender's channels, as names by id. The channel that the command was typed in always counts."""
        return {self.command.channel: ""} | self.services.workspace.channels_of(self.command.user)

    def is_sender_in(self, channel: str) -> bool:
        """Return whether the sender is in the channel with this id or name, even if they have only just joined it."""
        if channel not in (*self.channels, *self.channels.values()):
            self.channels.update(self.services.workspace.channels_of(self.command.user, expected=channel))
        return channel in (*self.channels, *self.channels.values())

    def scope(self, id_: int | None = None) -> SearchScope:
        return SearchScope(owner=self.command.user, channels=list(self.channels), id=id_)

    def visible_mandates(self, id_: int | None = None) -> list[Mandate]:
        """Return the watch with this number, or all watches, among those that the sender may see."""
        return self.services.audiences.filter_visible(
            self.command.user, self.services.gate.search_mandates(self.scope(id_))
        )

    def visible_cards(self, id_: int | None = None) -> list[Card]:
        """Return the waiting and recently decided cards that the sender may see, for one watch or for all."""
        return self.services.visible_cards(self.command.user, self.services.gate.search_cards(self.scope(id_)))

    def parse_watches_and_rest(self, exactly: bool = False, alone: bool = False) -> tuple[list[Mandate], str]:
        """Return the watches that the arguments start by naming, and the remaining text."""
        mandates, rest = find_named_watches(self.arguments, self.command.user, self.visible_mandates, exactly, alone)
        self.check_button_target(mandates)
        watches.record_interest(self.services.db, [mandate.id for mandate in mandates], self.now)
        rows = watches.load_watches(self.services.db, [mandate.id for mandate in mandates if mandate.spec.ignore])
        return [watches.with_exact_rules(mandate, rows.get(mandate.id)) for mandate in mandates], rest

    def check_button_target(self, mandates: list[Mandate]) -> None:
        """Refuse a button that is older than the watch it names. This can happen after a restore reuses numbers."""
        if self.command.message_at is None:
            return
        for mandate in mandates:
            created_at = self.services.gate.get_revisions(mandate.id)[0].since
            if created_at.timestamp() > self.command.message_at + CLOCK_TOLERANCE:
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
        """Return the id for a channel that was typed as `#name`. An id is returned unchanged."""
        if not typed.startswith("#"):
            return typed
        if self.is_sender_in(wanted_name := typed[1:].lower()):
            return next(id_ for id_, name in self.channels.items() if name == wanted_name)
        hint = did_you_mean(typed, [f"#{name}" for name in self.channels.values() if name])
        raise UserError(
            f"I cannot find {typed} among your channels.{hint} If it is private, `/invite @Watchgate` there."
        )

    def spec_context(self, owner: str | None = None) -> SpecContext:
        def find_channel(typed: str) -> tuple[str, bool]:
            channel = self.resolve_channel(typed)
            return channel, self.services.workspace.fetch_channel(channel).external

        return SpecContext(owner or self.command.user, self.services.config, find_channel, self.profile.person)

    def reply_later(self, work: Callable[[], Rendered]) -> None:
        """Run `work` in the background and reply with its result, so that the sender's next command is not delayed."""
        command = self.command
        send = self.services.replies.defer_reply(self.command)

        def run_and_send() -> None:
            try:
                message = work()
            except UserError as error:
                message = render_text(str(error))
            except Exception:  # noqa: BLE001 - the catch-all for a deferred reply
                log.exception("a command failed", key=command.key)
                message = render_text(INTERNAL_ERROR_MESSAGE)
            send(message)

        self.services.background.submit(run_and_send)


def find_named_watches(
    text: str, user: str, find: WatchFinder, exactly: bool = False, alone: bool = False
) -> tuple[list[Mandate], str]:
    """Return the watches that the text starts by naming, and the rest of the text.

    Unless `exactly` is set, part of a name or URL is enough. `alone` is for commands whose only arguments are watches.
    """
    if re.fullmatch(r"[#\d\s,]+\.", text):
        text = text.removesuffix(".")
    text = text.strip()
    if not text:
        raise UserError("Which watch? Add its number or its name; `/watch list` has them.")
    if numbers := (alone and _ONLY_NUMBERS.match(text[:600])) or _LEADING_NUMBERS.match(text[:600]):
        ids = dict.fromkeys(int(number) for number in re.findall("[0-9]+", numbers[1]))
        return [_find_by_number(id_, find) for id_ in ids], _text_after(text, numbers.end())
    mandates = find(None)
    if all_match := _ALL.match(text):
        if owned := [mandate for mandate in mandates if mandate.owner == user]:
            return owned, _text_after(text, all_match.end())
        raise UserError("You have no watches of your own. `/watch list` shows those in your channels.")
    if not any(text.casefold().startswith(watch_name(mandate.spec).casefold()) for mandate in mandates):
        text = _ARTICLE.sub(r"\1", text)
    return _find_by_name(text, mandates, exactly)


def find_by_source_word(word: str, mandates: list[Mandate]) -> list[Mandate]:
    """Return the watches that have this word in their name, provided that they all read the same source."""
    found = [
        mandate for mandate in mandates if word.casefold() in re.findall(r"\w+", watch_name(mandate.spec).casefold())
    ]
    return found if len({mandate.spec.source for mandate in found}) == 1 else []


def _find_by_number(id_: int, find: WatchFinder) -> Mandate:
    """Return the watch. One that the sender may not see gets the same error as one that does not exist."""
    if id_ and (mandates := find(id_)):
        return mandates[0]
    raise UserError(f"There is no watch #{id_} that you own or that is in your channels. See `/watch list`.")


def _find_by_name(text: str, mandates: list[Mandate], exactly: bool) -> tuple[list[Mandate], str]:
    """Find the watch whose name matches the most leading words. Return it and the rest of the text."""
    tokens = list(_WORD.finditer(text))[:12]
    for length in range(len(tokens), 0, -1):
        name = " ".join(as_typed(token[1] or token[0]) for token in tokens[:length]).casefold().rstrip(".,:/")
        found = [mandate for mandate in mandates if name in _accepted_names(mandate)]
        if not found and length == 1 and not exactly and name:
            found = [mandate for mandate in mandates if name in watch_name(mandate.spec).casefold()]
        if len(found) == 1:
            return found, _text_after(text, tokens[length - 1].end())
        if found:
            raise UserError(f"That could be {' or '.join(f'#{mandate.id}' for mandate in found[:10])}. Use the number.")
    hint = did_you_mean(name, [mandate.spec.name.lower() for mandate in mandates if mandate.spec.name])
    advice = hint or ' `/watch list` has their numbers, and `/watch edit 7 named "…"` gives one a name.'
    raise UserError(f"No watch that you own or that is in your channels is called “{shorten(name, 100)}”.{advice}")


def _accepted_names(mandate: Mandate) -> tuple[str, ...]:
    name = watch_name(mandate.spec).casefold()
    short_names = [name.removesuffix(integration.name_suffix.casefold()) for integration in INTEGRATIONS.values()]
    if mandate.spec.reads_tool:
        title = mandate.spec.source.casefold().partition("(")[0]
        short_names = [title, title.removeprefix(TOOL_SCHEME), title.partition("/")[2]]
    return name, *short_names, mandate.spec.masked_source.casefold().rstrip("/")


def _text_after(text: str, end: int) -> str:
    return text[end:].lstrip(":, ").strip()


def _reject_extra_words(rest: str) -> None:
    if rest.strip(".! "):
        raise UserError(
            f"I did not understand “{shorten(as_typed(rest), 200)}”, so nothing was done. See `/watch help`."
        )
