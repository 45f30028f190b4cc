"""`/watch log | freeze | thaw`: list cards, and stop or restart all actions."""

import re
from collections.abc import Callable

from sqlalchemy.exc import DBAPIError

from bot.commands.context import CommandContext
from bot.slack.workspace import SlackUnavailable
from bot.views.blocks import (
    Json,
    Rendered,
    bold,
    code,
    footnote,
    line,
    render,
    render_text,
    rich_text,
    trusted_markup,
    user_mention,
)
from bot.views.cards import UNFINISHED_STATES, card_status, proposal_summary
from bot.views.watches import watch_title
from shared.errors import UserError
from shared.protocol.client import GateUnavailable
from shared.protocol.proposals import Card, FreezeRequest, ProposalState
from shared.text import pluralise

MAX_LISTED_CARDS = 20


def handle_log(context: CommandContext) -> Rendered:
    id_ = None
    if number := re.fullmatch("#?([1-9][0-9]{0,8})", context.arguments):  # a number also works for an ended watch
        id_ = int(number[1])
    elif context.arguments:
        id_ = context.parse_watch().id
    cards = context.visible_cards(id_)
    if not cards:
        return render_text(_why_no_cards(context, id_))
    waiting = [card for card in cards if card.state in UNFINISHED_STATES]
    hint = "" if id_ else "`/watch log 7` shows one watch. "
    return render(
        *_card_section("Waiting", waiting, _card_line),
        *_card_section("Latest decisions", [card for card in cards if card not in waiting], _card_line),
        footnote(f"{hint}The operator's `watchgate ledger timeline` lists every action."),
    )


def _why_no_cards(context: CommandContext, id_: int | None) -> str:
    if context.services.gate.search_cards(context.scope(id_)):
        return "There are no cards that you can see. Those from before a watch moved are in its old channel."
    if id_ is None:
        return "Your watches and those in your channels have proposed nothing."
    if context.visible_mandates(id_):
        return "Nothing has been proposed by that watch."
    return f"There are no cards of a watch #{id_} that you own or that is in your channels. See `/watch list`."


def handle_freeze(context: CommandContext) -> Rendered:
    return _set_frozen(context, True, "🧊 Frozen. No action starts until `/watch thaw`. Checks and cards continue.")


def handle_thaw(context: CommandContext) -> Rendered:
    return _set_frozen(context, False, "Thawed. Approved actions start again.")


def _set_frozen(context: CommandContext, frozen: bool, confirmation: str) -> Rendered:
    if context.arguments.lower() not in ("", "all", "now", "everything"):
        raise UserError(
            "Freezing and thawing apply to all of Watchgate, and take no arguments. For one watch, use `pause`."
        )
    in_flight = context.services.gate.set_frozen(FreezeRequest(person=context.profile.person, frozen=frozen))
    status = line(*trusted_markup(confirmation), None if in_flight else " Nothing is in flight.")
    visible = _visible_to_admin(context, in_flight)

    def render_card(card: Card) -> Json | None:
        return _card_line(card) if card in visible else _redacted_card_line(card)

    return render(rich_text(status), *_card_section("In flight", in_flight, render_card))


def _visible_to_admin(context: CommandContext, cards: list[Card]) -> list[Card]:
    """Return the cards that the admin may see in full. If that cannot be looked up, return none rather than fail."""
    admin = context.command.user
    try:
        in_scope = [card for card in cards if card.mandate.owner == admin or card.mandate.channel in context.channels]
        return context.services.visible_cards(admin, in_scope)
    except (SlackUnavailable, GateUnavailable, UserError, DBAPIError):
        return []


def _card_section(heading: str, cards: list[Card], render_line: Callable[[Card], Json | None]) -> list[Json | None]:
    if not cards:
        return []
    remaining = len(cards) - MAX_LISTED_CARDS
    more = f"At least {pluralise(remaining, 'more card')}." if remaining > 0 else None
    return [rich_text(line(bold(heading)), *map(render_line, cards[:MAX_LISTED_CARDS]), line(more))]


def _card_line(card: Card) -> Json | None:
    proposal = card.proposal
    details = [f" · {proposal.action.heading()}", *proposal_summary(card, 60), " · ", code(proposal.id), "\n"]
    return line(*watch_title(card.mandate), *details, *card_status(card))


def _redacted_card_line(card: Card) -> Json | None:
    """Describe a card without the watch's name or anything that it read."""
    stage = "under way" if card.state is ProposalState.CLAIMED else "approved, not started"
    details = f" · {card.proposal.action.heading()} · {stage} · "
    return line(bold(f"#{card.mandate.id}"), " of ", user_mention(card.mandate.owner), details, code(card.proposal.id))
