"""Route `/task …`, and handle `help | list | show | pause | resume | answer | extend | stop`.

Text that is not one of these commands is a request for a new task. Apart from `stop`, the commands only record their
input in the task's row, and the worker advances the task.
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
NO_WORKER_WARNING = "⚠️ No worker is running, so tasks cannot make progress. Tell the operator."
MESSAGES_HELD_NOTICE = "🔒 Its messages are held until its owner answers my direct message about who reads its channel."
HELP_EXAMPLES = (
    "/task compare the price lists at acme.example/prices and bolt.example/list, and mail me a recommendation",
    "/task summarise this week's issues in github:acme/app and post it in #dev",
)
HELP_COMMANDS = {
    "/task list": "your tasks and those in your channels",
    "/task show 12": "its state, its contract and its actions",
    "/task answer 12 the second one": "answer its question",
    "/task pause 12": "pause it",
    "/task resume 12 try the PDF": "continue, even if it is blocked; the advice is optional",
    "/task extend 12 by 20 steps": "raise a budget; also `to $10`",
    "/task stop 12": "end it, withdraw its cards, and list what was done",
}

MAX_ANSWER_LENGTH = 3000
_NEW_TASK_HINT = "If you meant a new task, begin it with another word."

Handler = Callable[[CommandContext], Rendered | None]

MAX_COMMAND_LENGTH = 6000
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
    """Return the immediate reply, and whether the command also has to be run. No I/O."""
    if len(text) > MAX_COMMAND_LENGTH:
        message = f"That is longer than the limit of {MAX_COMMAND_LENGTH:,} characters. Nothing was done."
        return render_text(message), False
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
    """Return the command's name and arguments.

    The name is empty for a request, even if that starts like a command, as `list the cheapest…` does.
    """
    word, rest = [*text.split(None, 1), "", ""][:2]
    name = word.lower().lstrip("-–—").rstrip(".,:!") or "help"
    rest = rest.strip()
    name = _ALIASES.get(name, name)
    number = TASK_NUMBER_PATTERN.fullmatch(rest)
    if (bare_number := TASK_NUMBER_PATTERN.fullmatch(text.strip())) and not bare_number[5]:
        return "show", text.strip()
    if name in (*HANDLERS, "help") and _FILLER.fullmatch(rest):
        return name, ""
    only_numbers = number and (number[1] or _NUMBERS.fullmatch(number[5]) or _FILLER.fullmatch(number[5]))
    if name in HANDLERS and (only_numbers or (number and name in _COMMANDS_WITH_TEXT)):
        return name, rest
    return "", text.strip()


def parse_task_button(command: Command) -> Command:
    """Split a button's value at `|`, into the command and the task's pause/resume count when it was rendered."""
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
    """Treat text such as `answer 3 customer mails` as a request, unless the sender has a running task 3."""
    number = TASK_NUMBER_PATTERN.fullmatch(context.arguments)
    if not number or number[1] or number[3] or number[4] or len(number[5].split()) < 2:
        return False
    with suppress(UserError):
        ref = resolve_task_ref(context)
        return not is_running(ref.mandate, state.load_task(context.services.db, ref.mandate.id, ref.run))
    return True


def _render_help() -> Rendered:
    return render(
        rich_text(
            line(bold("Ask for a task, in your own words")),
            *(line(code(example)) for example in HELP_EXAMPLES),
            line("You get a contract to edit and start: its goal, what it may read and propose, and its budgets."),
        ),
        rich_text(
            line(bold("Manage tasks")),
            *(line(code(typed), "  ", *trusted_markup(meaning)) for typed, meaning in HELP_COMMANDS.items()),
        ),
    )


def _list_tasks(context: CommandContext) -> Rendered:
    db = context.services.db
    gate = context.services.gate
    scope = context.scope()
    earlier_ids = ChannelIdHistory(db, context.services.secret).earlier_ids(scope.channels)
    mandates = listing.find_task_mandates(
        db, gate, scope.model_copy(update={"channels": [*scope.channels, *earlier_ids]}), _LIST_PERIOD
    )
    return _render_task_list(context, context.services.audiences.filter_visible(context.command.user, mandates))


def _show_task(context: CommandContext) -> Rendered:
    ref = resolve_task_ref(context, allow_watch=True)
    if ref.mandate.spec.source != TASK_SOURCE and not ref.run:
        return _render_task_list(context, [ref.mandate])
    task = state.load_task(context.services.db, ref.mandate.id, ref.run)
    return render(
        paragraph(MESSAGES_HELD_NOTICE) if context.services.audiences.held_ids([ref.mandate]) else None,
        *render_task(ref.mandate, ref.contract, task, context.now).blocks,
        rich_text(line(bold("Contract")), quote(sanitise_text(ref.contract.goal)), *render_contract(ref.contract)),
        _render_action_history(context, ref, task),
    )


def _render_action_history(context: CommandContext, ref: TaskRef, task: Task) -> Json | None:
    """List the task's actions from the gate's records.

    The gate does not record which of a watch's tasks proposed an action, so these are matched by time.
    """
    cards = context.services.gate.search_cards(SearchScope(owner=ref.mandate.owner, channels=[], id=ref.mandate.id))
    if ref.run:
        end = task.changed_at if task.state in ENDED_STATES else context.now
        cards = [card for card in cards if task.created_at <= card.proposal.seen_at <= end]
    cards = [card for card in cards if card.proposal.action.verb != "run" and card.proposal.action.type != "allow"]
    heading = f"Actions of watch #{ref.mandate.id} while it ran" if ref.run else "Actions"
    if not any(card.state in (ProposalState.CLAIMED, ProposalState.DONE, ProposalState.UNKNOWN) for card in cards):
        heading = f"{heading}: none was carried out."
    more = f"These are the latest; `watchgate ledger timeline {ref.mandate.id}` has all." if len(cards) >= 20 else ""
    return rich_text(line(bold(heading)), *map(_render_action_line, reversed(cards[:20])), line(*trusted_markup(more)))


def _render_action_line(card: Card) -> Json | None:
    proposal = card.proposal
    if card.can_undo:
        undo = " It can be undone."
    elif card.followed:
        undo = ""
    else:
        undo = " It cannot be undone."
    details = [
        f"• {proposal.action.heading()}, ",
        code(shorten(reveal_invisible(proposal.masked_destination), 120)),
        ": ",
    ]
    return line(*details, *card_status(card), undo if card.state is ProposalState.DONE else None)


def _render_task_list(context: CommandContext, mandates: list[Mandate]) -> Rendered:
    db = context.services.db
    since = context.now - _LIST_PERIOD
    lines = listing.list_task_lines(db, context.services.gate, mandates, context.profile.zone, since)
    if not lines:
        return render_text(
            "No task is running, and none has ended in the last week. `/task help` shows how to ask for one."
        )
    return render(
        rich_text(None if is_worker_alive(db, context.now) else line(NO_WORKER_WARNING), *lines),
        footnote("`/task show` with a number shows the details."),
    )


def _pause_task(context: CommandContext) -> Rendered:
    ref = resolve_task_ref(context)
    with _edit_running_task(context, ref, "paused") as task:
        if task.paused:
            raise UserError(f"Task #{ref.label} is paused already. `/task resume {ref.label}` resumes it.")
        _set_paused(context, task, paused=True)
    return render_text(
        f"Paused task #{ref.label}. Its cards stay open and its time budget keeps running. "
        f"`/task resume {ref.label}` resumes it."
    )


def _resume_task(context: CommandContext) -> Rendered:
    ref = resolve_task_ref(context)
    with _edit_running_task(context, ref, "resumed", ref.remaining_text) as task:
        if not task.paused and (name := spent_budget(task)):
            raise UserError(f"Task #{ref.label} has spent its {name}. `/task extend {ref.label}` gives it more.")
        if not (task.paused or task.state is TaskState.BLOCKED):
            hint = _NEW_TASK_HINT if ref.remaining_text else ""
            raise UserError(f"Task #{ref.label} is neither paused nor blocked. {hint}")
        _set_paused(context, task, paused=False)
        if ref.remaining_text:
            _add_answer(task, ref.remaining_text)
    suffix = ", with your advice" if ref.remaining_text else ""
    return render_text(f"Resumed task #{ref.label}{suffix}.")


def _answer_question(context: CommandContext) -> Rendered:
    ref = resolve_task_ref(context)
    if not ref.remaining_text:
        raise UserError(f"Add your answer, as in `/task answer {ref.label} the second one`.")
    with _edit_running_task(context, ref, "answered", ref.remaining_text) as task:
        if not has_open_question(ref.mandate, task):
            raise UserError(f"Task #{ref.label} has no question waiting for an answer. {_NEW_TASK_HINT}")
        _add_answer(task, ref.remaining_text)
    return render_text(f"Task #{ref.label} has your answer.{_still_paused_note(task)}")


def _extend_budgets(context: CommandContext) -> Rendered:
    ref = resolve_task_ref(context)
    is_absolute = re.match("to ", ref.remaining_text, re.I)
    words = re.sub("^(by|to|with) ", "", ref.remaining_text, flags=re.I)
    with _edit_running_task(context, ref, "extended", ref.remaining_text) as task:
        current = budgets.current_budgets(ref.contract, task)
        requested = budgets.parse_budgets(words)
        if not requested and (name := spent_budget(task)):
            requested = {name: budgets.default_extension(ref.contract, name)}
        if not requested:
            raise UserError(f"No budget is spent. To raise one, write `/task extend {ref.label} by 20 steps`.")
        if not is_absolute:
            requested = {
                name: round(budgets.extension_base(ref.contract, task, name, context.now) + extra, 4)
                for name, extra in requested.items()
            }
        for name, limit in requested.items():
            if limit <= getattr(current, name):
                raise UserError(f"Task #{ref.label} has {budgets.format_budget(name, getattr(current, name))} already.")
        task.steering = task.steering.model_copy(update={"budgets": budgets.update_budgets(current, requested)})
    limits = " and ".join(budgets.format_budget(*limit) for limit in requested.items())
    return render_text(f"Task #{ref.label} may now use {limits}.{_still_paused_note(task)}")


def _stop_task(context: CommandContext) -> Rendered:
    ref = resolve_task_ref(context)
    db = context.services.db
    key = context.command.key
    if not ref.run:  # end the mandate first, so that nothing the worker wrote can keep the cards open
        context.services.gate.end_mandate(
            ref.mandate.id, EndMandateRequest(by=context.command.user, reason="the task was stopped")
        )
    if state.load_task(db, ref.mandate.id, ref.run).state in ENDED_STATES:
        reply = f"Task #{ref.label} had ended already."
    else:
        reply = f"Stopped task #{ref.label}. Its open cards are withdrawn."
        status_text = f"{STOPPED_PREFIX}{_user_display_name(context)}."
        owner_absent = _is_owner_absent(context, ref)
        with state.edit_task(db, ref.mandate.id, ref.run, key, context.now) as (session, task):
            if task.state not in ENDED_STATES:
                if owner_absent:
                    _notify_absent_owner(context, session, ref, "stopped")
                task.state = TaskState.FAILED
                task.paused = False
                task.status = task.status.model_copy(update={"doing": status_text, "question": "", "spent": None})
                state.enqueue_task_message(
                    session, task, f"{key}:news", TaskNotice(run=ref.run, about="failed", text=status_text), context.now
                )
    return render(paragraph(reply), _render_action_history(context, ref, state.load_task(db, ref.mandate.id, ref.run)))


@contextmanager
def _edit_running_task(context: CommandContext, ref: TaskRef, action: str, words: str = "") -> Iterator[Task]:
    """Lock and yield the task. If the edit succeeds and the sender is not the owner, notify the owner.

    `action` is the verb for that notice, such as "paused".
    """
    command = context.command
    owner_absent = _is_owner_absent(context, ref)
    with state.edit_task(context.services.db, ref.mandate.id, ref.run, command.key, context.now) as (session, task):
        if not is_running(ref.mandate, task):
            raise UserError(f"Task #{ref.label} has ended. `/task show {ref.label}` shows the result.")
        yield task
        if command.user != ref.mandate.owner:
            notice = TaskNotice(
                run=ref.run, about="steered", title=action, text=strip_slack_markup(words, {}), by=command.user
            )
            state.enqueue_task_message(session, task, f"{command.key}:news", notice, context.now)
        if owner_absent:
            _notify_absent_owner(context, session, ref, action)


def _is_owner_absent(context: CommandContext, ref: TaskRef) -> bool:
    """Return whether the sender is not the owner, and the owner has left the channel where changes are announced."""
    owner = ref.mandate.owner
    return context.command.user != owner and owner not in context.services.workspace.members_of(ref.mandate.channel)


def _notify_absent_owner(context: CommandContext, session: Session, ref: TaskRef, action: str) -> None:
    message = render_text(f"<@{context.command.user}> {action} your task #{ref.label}. See `/task show {ref.label}`.")
    context.services.replies.queue_direct(session, f"steered:{context.command.key}", ref.mandate.owner, message)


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
        raise UserError(f"That is longer than the limit of {MAX_ANSWER_LENGTH:,} characters. Nothing was done.")
    task.steering = task.steering.model_copy(update={"answers": [*task.steering.answers, text]})


def _still_paused_note(task: Task) -> str:
    return f" It stays paused until `/task resume {task.label}`." if task.paused else ""


def _user_display_name(context: CommandContext) -> str:
    """Return the sender's name rather than a mention: a task's status is plain text, and may be copied to Notion."""
    with suppress(*SLACK_ERRORS):
        user = context.services.workspace.client.users_info(user=context.command.user)["user"]
        return str(user.get("profile", {}).get("display_name") or user.get("real_name") or user["name"])
    return context.command.user


HANDLERS: dict[str, Handler] = {
    "list": _list_tasks,
    "show": _show_task,
    "pause": _pause_task,
    "resume": _resume_task,
    "stop": _stop_task,
    "answer": _answer_question,
    "extend": _extend_budgets,
}
