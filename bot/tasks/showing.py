"""`/task help | list | show`."""

from datetime import timedelta

from bot.channel_ids import ChannelIdHistory
from bot.commands.context import CommandContext
from bot.drawing.blocks import (
    Json,
    Rendered,
    bold,
    code,
    footnote,
    line,
    paragraph,
    quote,
    render,
    render_text,
    rich_text,
    trusted_markup,
)
from bot.drawing.cards import card_status
from bot.tasks import listing, rows
from bot.tasks.drawing.contracts import render_contract
from bot.tasks.drawing.tasks import render_task, sanitise_text
from bot.tasks.naming import TaskRef, resolve_task_ref
from shared.checks import is_worker_alive
from shared.mandates import Mandate, SearchScope
from shared.proposals import Card, ProposalState
from shared.tables.tasks import Task
from shared.tasks import ENDED_STATES
from shared.text import reveal_invisible, shorten
from shared.watches import TASK_SOURCE

_LIST_PERIOD = timedelta(days=7)
NO_WORKER_WARNING = "⚠️ No worker is running, so no task is getting on. Tell the operator."
MESSAGES_HELD_NOTICE = "🔒 Its messages are held until its owner answers my direct message about who reads its channel."
HELP_EXAMPLES = (
    "/task compare the price lists at acme.example/prices and bolt.example/list, and mail me a recommendation",
    "/task sum up this week's issues in github:acme/app and post it in #dev",
)
HELP_COMMANDS = {
    "/task list": "your tasks and your channels'",
    "/task show 12": "its state, its contract and its actions",
    "/task answer 12 the second one": "answer its question",
    "/task pause 12": "halt it for now",
    "/task resume 12 try the PDF": "go on, also when it is blocked; the advice is optional",
    "/task extend 12 by 20 steps": "raise a budget; also `to $10`",
    "/task stop 12": "end it, withdraw its cards, and list what was done",
}


def _render_help() -> Rendered:
    return render(
        rich_text(
            line(bold("Ask for a task, in your own words")),
            *(line(code(example)) for example in HELP_EXAMPLES),
            line("You get a contract to edit and start: its goal, what it may read and propose, and its budgets."),
        ),
        rich_text(
            line(bold("Steer")),
            *(line(code(typed), "  ", *trusted_markup(does)) for typed, does in HELP_COMMANDS.items()),
        ),
    )


def _list_tasks(context: CommandContext) -> Rendered:
    db, gate = context.services.db, context.services.gate
    scope = context.scope()
    earlier = ChannelIdHistory(db, context.services.secret).earlier_ids(scope.channels)
    found = listing.find_task_mandates(
        db, gate, scope.model_copy(update={"channels": [*scope.channels, *earlier]}), _LIST_PERIOD
    )
    return _render_task_list(context, context.services.audiences.filter_visible(context.command.user, found))


def _show_task(context: CommandContext) -> Rendered:
    one = resolve_task_ref(context, allow_watch=True)
    if one.mandate.spec.source != TASK_SOURCE and not one.run:
        return _render_task_list(context, [one.mandate])
    task = rows.load_task(context.services.db, one.mandate.id, one.run)
    return render(
        paragraph(MESSAGES_HELD_NOTICE) if context.services.audiences.held_ids([one.mandate]) else None,
        *render_task(one.mandate, one.contract, task, context.now).blocks,
        rich_text(line(bold("Contract")), quote(sanitise_text(one.contract.goal)), *render_contract(one.contract)),
        _render_action_history(context, one, task),
    )


def _render_action_history(context: CommandContext, one: TaskRef, task: Task) -> Json | None:
    """From the gate's record. That does not say which of a watch's tasks proposed an action, so its time has to."""
    cards = context.services.gate.search_cards(SearchScope(owner=one.mandate.owner, channels=[], id=one.mandate.id))
    if one.run:
        end = task.changed_at if task.state in ENDED_STATES else context.now
        cards = [card for card in cards if task.created_at <= card.proposal.seen_at <= end]
    cards = [card for card in cards if card.proposal.action.verb != "run" and card.proposal.action.type != "allow"]
    heading = f"Actions of watch #{one.mandate.id} while it ran" if one.run else "Actions"
    if not any(card.state in (ProposalState.CLAIMED, ProposalState.DONE, ProposalState.UNKNOWN) for card in cards):
        heading = f"{heading}: none was carried out."
    more = f"These are the latest; `watchgate ledger timeline {one.mandate.id}` has all." if len(cards) >= 20 else ""
    return rich_text(line(bold(heading)), *map(_render_action_line, reversed(cards[:20])), line(*trusted_markup(more)))


def _render_action_line(card: Card) -> Json | None:
    proposal = card.proposal
    undo = " It can be undone." if card.can_undo else "" if card.followed else " It cannot be undone."
    what = [f"• {proposal.action.intent()}, ", code(shorten(reveal_invisible(proposal.masked_destination), 120)), ": "]
    return line(*what, *card_status(card), undo if card.state is ProposalState.DONE else None)


def _render_task_list(context: CommandContext, mandates: list[Mandate]) -> Rendered:
    db = context.services.db
    if not (
        lines := listing.list_task_lines(
            db, context.services.gate, mandates, context.profile.zone, context.now - _LIST_PERIOD
        )
    ):
        return render_text(
            "No task is running, and none has ended in the last week. `/task help` shows how to ask for one."
        )
    return render(
        rich_text(None if is_worker_alive(db, context.now) else line(NO_WORKER_WARNING), *lines),
        footnote("`/task show` with a number tells more."),
    )
