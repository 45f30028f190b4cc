"""`/watch log | freeze | thaw`."""

import re
from collections.abc import Callable

from sqlalchemy.exc import DBAPIError

from bot.commands.context import Context
from bot.drawing.blocks import Drawn, Json, body, bold, code, drawn, footnote, line, prose, reply, user
from bot.drawing.cards import OPEN, status
from bot.drawing.proposals import proposal_summary
from bot.drawing.watches import title
from bot.workspace import SlackUnavailable
from shared.errors import Problem
from shared.gate_client import GateUnavailable
from shared.proposals import Card, State, Switch
from shared.text import count

MOST = 20


def log(context: Context) -> Drawn:
    number = re.fullmatch("#?([1-9][0-9]{0,8})", context.words)  # also of a watch that has ended
    id_ = int(number[1]) if number else context.watch().id if context.words else None
    cards = context.cards(id_)
    if not cards:
        return reply(_why_no_cards(context, id_))
    waiting = [card for card in cards if card.state in OPEN]
    one_watch = "" if id_ else "`/watch log 7` shows one watch. "
    return drawn(
        *_listed("Waiting", waiting, _entry),
        *_listed("Latest decisions", [card for card in cards if card not in waiting], _entry),
        footnote(f"{one_watch}The operator's `watchgate ledger timeline` lists all that was done."),
    )


def _why_no_cards(context: Context, id_: int | None) -> str:
    if context.services.gate.cards(context.scope(id_)):
        return "There are no cards that you can see. Those from before a watch moved are in its old channel."
    if id_ is None:
        return "Nothing has been proposed by your or your channels' watches."
    if context.mandates(id_):
        return "Nothing has been proposed by that watch."
    return f"There are no cards of a watch #{id_} among yours or your channels'. See `/watch list`."


def freeze(context: Context) -> Drawn:
    return _switch(context, True, "🧊 Frozen. No action starts until `/watch thaw`. Checks and cards go on.")


def thaw(context: Context) -> Drawn:
    return _switch(context, False, "Thawed. Approved actions start again.")


def _switch(context: Context, frozen: bool, done: str) -> Drawn:
    if context.words.lower() not in ("", "all", "now", "everything"):
        raise Problem("Freezing and thawing are for all of Watchgate, and take no more words. For one watch, `pause`.")
    flying = context.services.gate.switch(Switch(person=context.profile.person, frozen=frozen))
    said, visible = line(*prose(done), None if flying else " Nothing is in flight."), _visible(context, flying)
    return drawn(
        body(said), *_listed("In flight", flying, lambda card: _entry(card) if card in visible else _bare(card))
    )


def _visible(context: Context, cards: list[Card]) -> list[Card]:
    """An admin may not read every channel. A freeze is confirmed even if it cannot be found out which."""
    admin = context.command.user
    try:
        theirs = [card for card in cards if card.mandate.owner == admin or card.mandate.channel in context.channels]
        return context.services.visible_cards(admin, theirs)
    except (SlackUnavailable, GateUnavailable, Problem, DBAPIError):
        return []


def _listed(heading: str, cards: list[Card], entry: Callable[[Card], Json | None]) -> list[Json | None]:
    if not cards:
        return []
    more = f"At least {count(len(cards) - MOST, 'more card')}." if cards[MOST:] else None
    return [body(line(bold(heading)), *map(entry, cards[:MOST]), line(more))]


def _entry(card: Card) -> Json | None:
    proposal = card.proposal
    what = [f" · {proposal.action.intent()}", *proposal_summary(card, 60), " · ", code(proposal.id), "\n"]
    return line(*title(card.mandate), *what, *status(card))


def _bare(card: Card) -> Json | None:
    """Without the watch's name and anything that it read."""
    stage = "under way" if card.state is State.CLAIMED else "approved, not started"
    what = f" · {card.proposal.action.intent()} · {stage} · "
    return line(bold(f"#{card.mandate.id}"), " of ", user(card.mandate.owner), what, code(card.proposal.id))
