"""`/task …`: telling a command from a request, what is answered at once, and what is answered from the inbox.

`/task pause | resume | answer | extend | stop`. People only leave word in the row; the worker moves the task.

`/task help | list | show`.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import timedelta

from sqlmodel import Session

from bot.commands.context import CommandContext, Services
from bot.commands.inbox import Command
from bot.commands.tasks import create
from bot.commands.tasks.arguments import TASK_NUMBER_PATTERN, TaskRef, resolve_task_ref, strip_slack_markup
from bot.delivery.channel_ids import ChannelIdHistory
from bot.tasks import budgets, listing, state
from bot.tasks.state import STOPPED_PREFIX, has_open_question, is_running, spent_budget
from bot.tasks.views import render_contract, render_task, sanitise_text
from bot.views.blocks import (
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
from bot.views.cards import card_status
from shared.errors import UserError
from shared.jobs.check_requests import is_worker_alive
from shared.protocol.mandates import EndMandateRequest, Mandate, SearchScope
from shared.protocol.proposals import Card, ProposalState
from shared.slack import SLACK_ERRORS
from shared.tables.tasks import Task
from shared.tasks import ENDED_STATES, TaskNotice, TaskState
from shared.text import did_you_mean, reveal_invisible, shorten
from shared.values import utcnow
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
    db = context.services.db
    gate = context.services.gate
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
    task = state.load_task(context.services.db, one.mandate.id, one.run)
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
    what = [f"• {proposal.action.heading()}, ", code(shorten(reveal_invisible(proposal.masked_destination), 120)), ": "]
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


MAX_ANSWER_LENGTH = 3000
_NEW_TASK_HINT = "If you meant a new task, begin it with another word."


def _pause_task(context: CommandContext) -> Rendered:
    one = resolve_task_ref(context)
    with _edit_running_task(context, one, "paused") as task:
        if task.paused:
            raise UserError(f"Task #{one.label} is paused already. `/task resume {one.label}` goes on.")
        _set_paused(context, task, paused=True)
    return render_text(
        f"Paused task #{one.label}. Its cards stay open and its time runs on. `/task resume {one.label}` goes on."
    )


def _resume_task(context: CommandContext) -> Rendered:
    one = resolve_task_ref(context)
    with _edit_running_task(context, one, "resumed", one.remaining_text) as task:
        if not task.paused and (name := spent_budget(task)):
            raise UserError(f"Task #{one.label} has spent its {name}. `/task extend {one.label}` gives it more.")
        if not (task.paused or task.state is TaskState.BLOCKED):
            raise UserError(
                f"Task #{one.label} is neither paused nor blocked. {_NEW_TASK_HINT * bool(one.remaining_text)}"
            )
        _set_paused(context, task, paused=False)
        if one.remaining_text:
            _add_answer(task, one.remaining_text)
    return render_text(f"Resumed task #{one.label}{', with your advice' * bool(one.remaining_text)}.")


def _answer_question(context: CommandContext) -> Rendered:
    one = resolve_task_ref(context)
    if not one.remaining_text:
        raise UserError(f"Add your answer, as in `/task answer {one.label} the second one`.")
    with _edit_running_task(context, one, "answered", one.remaining_text) as task:
        if not has_open_question(one.mandate, task):
            raise UserError(f"Task #{one.label} has no question that waits for an answer. {_NEW_TASK_HINT}")
        _add_answer(task, one.remaining_text)
    return render_text(f"Task #{one.label} has your answer.{_still_paused_note(task)}")


def _extend_budgets(context: CommandContext) -> Rendered:
    one = resolve_task_ref(context)
    to = re.match("to ", one.remaining_text, re.I)
    words = re.sub("^(by|to|with) ", "", one.remaining_text, flags=re.I)
    with _edit_running_task(context, one, "extended", one.remaining_text) as task:
        old = budgets.current_budgets(one.contract, task)
        asked = budgets.parse_budgets(words)
        if not asked and (name := spent_budget(task)):
            asked = {name: budgets.default_extension(one.contract, name)}
        if not asked:
            raise UserError(f"No budget is spent. To raise one, write `/task extend {one.label} by 20 steps`.")
        if not to:
            asked = {
                name: round(budgets.extension_base(one.contract, task, name, context.now) + more, 4)
                for name, more in asked.items()
            }
        for name, limit in asked.items():
            if limit <= getattr(old, name):
                raise UserError(f"Task #{one.label} has {budgets.format_budget(name, getattr(old, name))} already.")
        task.steering = task.steering.model_copy(update={"budgets": budgets.update_budgets(old, asked)})
    limits = " and ".join(budgets.format_budget(*limit) for limit in asked.items())
    return render_text(f"Task #{one.label} may now use {limits}.{_still_paused_note(task)}")


def _stop_task(context: CommandContext) -> Rendered:
    one = resolve_task_ref(context)
    db = context.services.db
    key = context.command.key
    if not one.run:  # first, so that nothing which the worker wrote can keep its cards open
        context.services.gate.end_mandate(
            one.mandate.id, EndMandateRequest(by=context.command.user, reason="the task was stopped")
        )
    if state.load_task(db, one.mandate.id, one.run).state in ENDED_STATES:
        done = f"Task #{one.label} had ended already."
    else:
        done = f"Stopped task #{one.label}. Its open cards are withdrawn."
        doing = f"{STOPPED_PREFIX}{_user_display_name(context)}."
        absent = _is_owner_absent(context, one)
        with state.edit_task(db, one.mandate.id, one.run, key, context.now) as (session, task):
            if task.state not in ENDED_STATES:
                if absent:
                    _notify_absent_owner(context, session, one, "stopped")
                task.state = TaskState.FAILED
                task.paused = False
                task.status = task.status.model_copy(update={"doing": doing, "question": "", "spent": None})
                state.enqueue_task_message(
                    session, task, f"{key}:news", TaskNotice(run=one.run, about="failed", text=doing), context.now
                )
    return render(paragraph(done), _render_action_history(context, one, state.load_task(db, one.mandate.id, one.run)))


@contextmanager
def _edit_running_task(context: CommandContext, one: TaskRef, did: str, words: str = "") -> Iterator[Task]:
    """If the change goes through and the task is somebody else's, its owner is told that the sender `did` this."""
    command = context.command
    absent = _is_owner_absent(context, one)
    with state.edit_task(context.services.db, one.mandate.id, one.run, command.key, context.now) as (session, task):
        if not is_running(one.mandate, task):
            raise UserError(f"Task #{one.label} has ended. `/task show {one.label}` tells how.")
        yield task
        if command.user != one.mandate.owner:
            news = TaskNotice(
                run=one.run, about="steered", title=did, text=strip_slack_markup(words, {}), by=command.user
            )
            state.enqueue_task_message(session, task, f"{command.key}:news", news, context.now)
        if absent:
            _notify_absent_owner(context, session, one, did)


def _is_owner_absent(context: CommandContext, one: TaskRef) -> bool:
    """Whether somebody else steers the task, and its owner has left the channel in which that is announced."""
    owner = one.mandate.owner
    return context.command.user != owner and owner not in context.services.workspace.members_of(one.mandate.channel)


def _notify_absent_owner(context: CommandContext, session: Session, one: TaskRef, did: str) -> None:
    told = render_text(f"<@{context.command.user}> {did} your task #{one.label}. See `/task show {one.label}`.")
    context.services.replies.queue_direct(session, f"steered:{context.command.key}", one.mandate.owner, told)


def _set_paused(context: CommandContext, task: Task, paused: bool) -> None:
    if context.command.switches not in (None, task.steering.switches):
        raise UserError(
            f"Task #{task.label} was paused or resumed after this button was shown, so nothing was changed. "
            f"If you do want that, type `/task {'pause' if paused else 'resume'} {task.label}`."
        )
    task.paused = paused
    task.steering = task.steering.model_copy(update={"switches": task.steering.switches + 1})


def _add_answer(task: Task, words: str) -> None:
    text = strip_slack_markup(words, {})
    if len(text) > MAX_ANSWER_LENGTH:
        raise UserError(
            f"That is longer than the {MAX_ANSWER_LENGTH:,} characters that a task takes. Nothing was done."
        )
    task.steering = task.steering.model_copy(update={"answers": [*task.steering.answers, text]})


def _still_paused_note(task: Task) -> str:
    return f" It stays paused until `/task resume {task.label}`." if task.paused else ""


def _user_display_name(context: CommandContext) -> str:
    """In words, since a task's status is drawn as text and may be copied to a board."""
    with suppress(*SLACK_ERRORS):
        found = context.services.workspace.client.users_info(user=context.command.user)["user"]
        return str(found.get("profile", {}).get("display_name") or found.get("real_name") or found["name"])
    return context.command.user


Handler = Callable[[CommandContext], Rendered | None]

MAX_COMMAND_LENGTH = 6000
HANDLERS: dict[str, Handler] = {
    "list": _list_tasks,
    "show": _show_task,
    "pause": _pause_task,
    "resume": _resume_task,
    "stop": _stop_task,
    "answer": _answer_question,
    "extend": _extend_budgets,
}
_DRAFT_HANDLERS: dict[str, Handler] = {
    "start": create.start_task,
    "anyway": create.start_task,
    "cancel": create.cancel_draft,
    "show": create.show_draft,
}
_COMMANDS_WITH_TEXT = ("resume", "answer", "extend")
_ALIASES = {"ls": "list", "status": "show", "unpause": "resume", "continue": "resume", "cancel": "stop", "?": "help"}
_FILLER = re.compile(r"(?:[\s,.!]|all|mine|my|tasks?|it|now|please)*", re.I)
_NUMBERS = re.compile(r"(?:[#0-9.,\s]|and)+")


def acknowledge_task_command(text: str) -> tuple[Rendered | None, bool]:
    """What to say at once, and whether there is more to do. No I/O."""
    if len(text) > MAX_COMMAND_LENGTH:
        return render_text(
            f"That is longer than the {MAX_COMMAND_LENGTH:,} characters that I read. Nothing was done."
        ), False
    name, rest = split_task_command(text)
    if name == "help":
        return _render_help(), False
    if name in HANDLERS:
        if name != "answer" and (number := TASK_NUMBER_PATTERN.fullmatch(rest)) and _NUMBERS.fullmatch(number[5]):
            return render_text("Name one task at a time, and a budget with its unit. Nothing was done."), False
        return None, True
    word, *others = text.lower().split()
    if _NUMBERS.fullmatch(" ".join(others) or "1") and not re.search("[./:]", word.rstrip(".")):
        hint = did_you_mean(word, [*HANDLERS, "help"]) or " See `/task help`."
        return render_text(f"That is neither a command nor a request.{hint} Nothing was done."), False
    return render_text("Got it. I am drafting a contract for you to confirm."), True


def split_task_command(text: str) -> tuple[str, str]:
    """The command and its words. A request has no name, even if it begins with one, as `list the cheapest…` does."""
    word, rest = [*text.split(None, 1), "", ""][:2]
    name = word.lower().lstrip("-–—").rstrip(".,:!") or "help"
    rest = rest.strip()
    name = _ALIASES.get(name, name)
    number = TASK_NUMBER_PATTERN.fullmatch(rest)
    if (alone := TASK_NUMBER_PATTERN.fullmatch(text.strip())) and not alone[5]:
        return "show", text.strip()
    if name in (*HANDLERS, "help") and _FILLER.fullmatch(rest):
        return name, ""
    only_numbers = number and (number[1] or _NUMBERS.fullmatch(number[5]) or _FILLER.fullmatch(number[5]))
    if name in HANDLERS and (only_numbers or (number and name in _COMMANDS_WITH_TEXT)):
        return name, rest
    return "", text.strip()


def parse_task_button(command: Command) -> Command:
    """After a `|`, a button's value says how often its task had been paused or resumed when it was drawn."""
    text, _, switches = command.text.partition("|")
    return command.model_copy(update={"text": text, "switches": int(switches) if switches.isdecimal() else 0})


def handle_task_command(services: Services, command: Command) -> Rendered | None:
    name, rest = command.text.split() if command.about == "draft" else split_task_command(command.text)
    context = CommandContext(services, command, rest, utcnow(), confirmed=name == "anyway")
    context.profile.check_is_member()
    if command.about == "draft":
        return _DRAFT_HANDLERS[name](context)
    if name in _COMMANDS_WITH_TEXT and _is_request_not_command(context):
        name = ""
        context = replace(context, arguments=command.text)
    with suppress(state.DuplicateCommandError):
        return HANDLERS.get(name, create.request_contract_draft)(context)
    return None


def _is_request_not_command(context: CommandContext) -> bool:
    """`answer 3 customer mails` is a request, unless the sender has a running task 3."""
    number = TASK_NUMBER_PATTERN.fullmatch(context.arguments)
    if not number or number[1] or number[3] or number[4] or len(number[5].split()) < 2:
        return False
    with suppress(UserError):
        one = resolve_task_ref(context)
        return not is_running(one.mandate, state.load_task(context.services.db, one.mandate.id, one.run))
    return True
