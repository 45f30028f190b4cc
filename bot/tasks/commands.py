"""`/task …`: telling a command from a request, what is answered at once, and what is answered from the inbox."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from bot.commands.context import CommandContext, Services
from bot.drawing.blocks import Rendered, render_text
from bot.inbox import Command
from bot.tasks import drafting, rows, showing, steering
from bot.tasks.naming import TASK_NUMBER_PATTERN, resolve_task_ref
from bot.tasks.states import is_running
from shared.errors import UserError
from shared.text import did_you_mean
from shared.values import utcnow

Handler = Callable[[CommandContext], Rendered | None]

MAX_COMMAND_LENGTH = 6000
HANDLERS: dict[str, Handler] = {
    "list": showing._list_tasks,
    "show": showing._show_task,
    "pause": steering._pause_task,
    "resume": steering._resume_task,
    "stop": steering._stop_task,
    "answer": steering._answer_question,
    "extend": steering._extend_budgets,
}
_DRAFT_HANDLERS: dict[str, Handler] = {
    "start": drafting.start_task,
    "anyway": drafting.start_task,
    "cancel": drafting.cancel_draft,
    "show": drafting.show_draft,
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
        return showing._render_help(), False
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
    name, rest = word.lower().lstrip("-–—").rstrip(".,:!") or "help", rest.strip()
    name, number = _ALIASES.get(name, name), TASK_NUMBER_PATTERN.fullmatch(rest)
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
        name, context = "", replace(context, arguments=command.text)
    with suppress(rows.DuplicateCommandError):
        return HANDLERS.get(name, drafting.request_contract_draft)(context)
    return None


def _is_request_not_command(context: CommandContext) -> bool:
    """`answer 3 customer mails` is a request, unless the sender has a running task 3."""
    number = TASK_NUMBER_PATTERN.fullmatch(context.arguments)
    if not number or number[1] or number[3] or number[4] or len(number[5].split()) < 2:
        return False
    with suppress(UserError):
        one = resolve_task_ref(context)
        return not is_running(one.mandate, rows.load_task(context.services.db, one.mandate.id, one.run))
    return True
