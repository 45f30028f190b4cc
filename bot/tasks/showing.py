"""`/task help | list | show`."""

from datetime import timedelta

from bot.channel_ids import ChannelIds
from bot.commands.context import Context
from bot.drawing.blocks import Drawn, Json, body, bold, code, drawn, footnote, line, prose, quote, reply, say
from bot.drawing.cards import status
from bot.tasks import listing, rows
from bot.tasks.drawing.contracts import terms
from bot.tasks.drawing.tasks import draw_task, legible
from bot.tasks.naming import Named, named
from shared.checks import worker_alive
from shared.mandates import Mandate, Scope
from shared.proposals import Card, State
from shared.tables.tasks import Task
from shared.tasks import ENDED
from shared.text import shorten, visible
from shared.watches import TASK

WEEK = timedelta(days=7)
NO_WORKER = "⚠️ No worker is running, so no task is getting on. Tell the operator."
HELD = "🔒 Its messages are held until its owner answers my direct message about who reads its channel."
EXAMPLES = (
    "/task compare the price lists at acme.example/prices and bolt.example/list, and mail me a recommendation",
    "/task sum up this week's issues in github:acme/app and post it in #dev",
)
COMMANDS = {
    "/task list": "your tasks and your channels'",
    "/task show 12": "its state, its contract and its actions",
    "/task answer 12 the second one": "answer its question",
    "/task pause 12": "halt it for now",
    "/task resume 12 try the PDF": "go on, also when it is blocked; the advice is optional",
    "/task extend 12 by 20 steps": "raise a budget; also `to $10`",
    "/task stop 12": "end it, withdraw its cards, and list what was done",
}


def help_() -> Drawn:
    return drawn(
        body(
            line(bold("Ask for a task, in your own words")),
            *(line(code(example)) for example in EXAMPLES),
            line("You get a contract to edit and start: its goal, what it may read and propose, and its budgets."),
        ),
        body(line(bold("Steer")), *(line(code(typed), "  ", *prose(does)) for typed, does in COMMANDS.items())),
    )


def list_(context: Context) -> Drawn:
    db, gate = context.services.db, context.services.gate
    scope = context.scope()
    earlier = ChannelIds(db, context.services.secret).earlier(scope.channels)
    found = listing.with_tasks(db, gate, scope.model_copy(update={"channels": [*scope.channels, *earlier]}), WEEK)
    return _listed(context, context.services.audiences.visible(context.command.user, found))


def show(context: Context) -> Drawn:
    one = named(context, whole_watch=True)
    if one.mandate.spec.source != TASK and not one.run:
        return _listed(context, [one.mandate])
    task = rows.load(context.services.db, one.mandate.id, one.run)
    return drawn(
        say(HELD) if context.services.audiences.held([one.mandate]) else None,
        *draw_task(one.mandate, one.contract, task, context.now).blocks,
        body(line(bold("Contract")), quote(legible(one.contract.goal)), *terms(one.contract)),
        actions(context, one, task),
    )


def actions(context: Context, one: Named, task: Task) -> Json | None:
    """From the gate's record. That does not say which of a watch's tasks proposed an action, so its time has to."""
    cards = context.services.gate.cards(Scope(owner=one.mandate.owner, channels=[], id=one.mandate.id))
    if one.run:
        end = task.changed_at if task.state in ENDED else context.now
        cards = [card for card in cards if task.created_at <= card.proposal.seen_at <= end]
    cards = [card for card in cards if card.proposal.action.verb != "run" and card.proposal.action.type != "allow"]
    heading = f"Actions of watch #{one.mandate.id} while it ran" if one.run else "Actions"
    if not any(card.state in (State.CLAIMED, State.DONE, State.UNKNOWN) for card in cards):
        heading = f"{heading}: none was carried out."
    more = f"These are the latest; `watchgate ledger timeline {one.mandate.id}` has all." if len(cards) >= 20 else ""
    return body(line(bold(heading)), *map(_action, reversed(cards[:20])), line(*prose(more)))


def _action(card: Card) -> Json | None:
    proposal = card.proposal
    undo = " It can be undone." if card.can_undo else "" if card.followed else " It cannot be undone."
    what = [f"• {proposal.action.intent()}, ", code(shorten(visible(proposal.shown_destination), 120)), ": "]
    return line(*what, *status(card), undo if card.state is State.DONE else None)


def _listed(context: Context, mandates: list[Mandate]) -> Drawn:
    db = context.services.db
    if not (lines := listing.lines(db, context.services.gate, mandates, context.profile.zone, context.now - WEEK)):
        return reply("No task is running, and none has ended in the last week. `/task help` shows how to ask for one.")
    return drawn(
        body(None if worker_alive(db, context.now) else line(NO_WORKER), *lines),
        footnote("`/task show` with a number tells more."),
    )
