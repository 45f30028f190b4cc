"""`/watch …`: what is answered at once, and what is stored and answered from the inbox."""

import re
from collections.abc import Callable

from bot.commands import approvals, creating, digest, editing, judging, recalling, showing, steering
from bot.commands.context import CommandContext, NeedsConfirmation, Services
from bot.commands.cost import handle_cost
from bot.commands.help import render_help
from bot.commands.why import handle_why
from bot.drawing.blocks import Rendered, button_row, command_button, paragraph, render, render_text, trusted_markup
from bot.inbox import Command
from bot.sentences.parser import UnknownWordsError
from shared.errors import UserError
from shared.text import did_you_mean
from shared.values import utcnow

MAX_COMMAND_LENGTH = 12_000

HANDLERS: dict[str, Callable[[CommandContext], Rendered | None]] = {
    "list": showing.handle_list,
    "show": showing.handle_show,
    "why": handle_why,
    "check": steering.handle_check,
    "edit": editing.handle_edit,
    "give": editing.handle_give,
    "try": judging.handle_try,
    "memory": judging.handle_memory,
    "cost": handle_cost,
    "digest": digest.handle_digest,
    "quiet": digest.handle_quiet,
    "pause": steering.handle_pause,
    "snooze": steering.handle_snooze,
    "resume": steering.handle_resume,
    "keep": steering.handle_keep,
    "delete": steering.handle_delete,
    "log": approvals.handle_log,
    "freeze": approvals.handle_freeze,
    "thaw": approvals.handle_thaw,
}
_ALIASES = {
    "ls": "list",
    "change": "edit",
    "mute": "snooze",
    "unmute": "resume",
    "unpause": "resume",
    "unsnooze": "resume",
    "remove": "delete",
    "?": "help",
}


def acknowledge_command(text: str) -> tuple[Rendered | None, bool]:
    """What to say at once, and whether there is more to do. No I/O."""
    if len(text) > MAX_COMMAND_LENGTH:
        return render_text(
            f"That is longer than the {MAX_COMMAND_LENGTH:,} characters that I read. Send it in parts."
        ), False
    name, _ = _split_command(text)
    if name in ("", "help"):
        return render_help(), False
    if name in HANDLERS:
        return None, True
    if name == "stop":
        return render_text(
            "Do you mean `/watch pause`, which can be undone, or `/watch delete`? Nothing was done."
        ), False
    if name.isalpha() and (hint := did_you_mean(name, [*HANDLERS, "help"])) and "." not in text.rstrip("."):
        return render_text(f"“{name}” is not a command.{hint} Nothing was done."), False
    return render_text("Got it. I am taking a first look, and will confirm what I read."), True


def is_urgent(text: str) -> bool:
    return _split_command(text)[0] in ("freeze", "thaw")


def handle_watch_command(services: Services, command: Command) -> Rendered | None:
    name, rest = _split_command(command.text)
    confirmed = name == "anyway"  # it follows a warning
    text = rest if confirmed else command.text
    name, rest = _split_command(text)
    context = CommandContext(services, command, rest if name in HANDLERS else text, utcnow(), confirmed)
    context.profile.check_is_member()
    try:
        return HANDLERS[name](context) if name in HANDLERS else _create_or_suggest(context)
    except NeedsConfirmation as warning:
        go_on = command_button("Do it anyway", f"anyway {text}")
        return render(paragraph("⚠️ ", *trusted_markup(str(warning))), button_row(go_on))


def _create_or_suggest(context: CommandContext) -> Rendered | None:
    try:
        try:
            return creating.handle_create(context)
        except UnknownWordsError as problem:
            if not (problem.lacks_source and (found := recalling.resolve_source_name(context))):
                raise
        context = found[0]
        return recalling.offer_create_or_edit(*found)
    except UserError as problem:
        offered = isinstance(problem, UnknownWordsError) and judging.offer_translation(context)
        raise UserError(f"{problem} Nothing was set up.{' I am asking the model for a reading.' * offered}") from None


def _split_command(text: str) -> tuple[str, str]:
    name, *rest = text.split(None, 1) or [""]
    if re.fullmatch("#?[0-9]{1,9}", name):  # `/watch 7`, and `/watch 7 until 03.02.`
        return "edit" if rest else "show", text.strip()
    name = name.lower().lstrip("-–—").rstrip(".,:!") or name
    return _ALIASES.get(name, name), rest[0].strip() if rest else ""
