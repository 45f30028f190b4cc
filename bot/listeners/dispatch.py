"""Pass a stored command to the handler for its topic."""

import re
from contextlib import suppress

from bot.commands import router as watch_commands
from bot.commands.context import CommandContext, Services
from bot.commands.inbox import Command
from bot.commands.tasks import router as task_commands
from bot.commands.tasks.arguments import resolve_task_ref
from bot.listeners import channels, home
from bot.views.blocks import Rendered, render_text
from shared.errors import UserError
from shared.values import utcnow

_VERB_BEFORE_WATCH = re.compile(
    r"\s*(?:show|why|check|edit|give|try|memory|cost|pause|snooze|resume|delete|remove)\s+", re.I
)


def dispatch_command(services: Services, command: Command) -> Rendered | None:
    if command.about == "audience":
        return channels.handle_consent_answer(services, command)
    if command.about == "channel":
        channels.handle_channel_id_change(services, command)
        return None
    if command.from_home:
        return _handle_home_form(services, command)
    if command.about == "watch":
        return _handle_watch_or_hint_task(services, command)
    return task_commands.handle_task_command(services, command)


def _handle_home_form(services: Services, command: Command) -> Rendered | None:
    """Run the command from the Home tab's form, and also show the result on that tab, where the user is looking."""
    started = utcnow()
    try:
        reply = watch_commands.handle_watch_command(services, command)
    except UserError as error:
        reply = render_text(str(error))
    services.background.submit(home.publish_after_form, services, command.user, reply, started)
    return reply


def _handle_watch_or_hint_task(services: Services, command: Command) -> Rendered | None:
    """Watches and tasks are numbered together, so a `/watch` command that fails may have meant a task."""
    try:
        return watch_commands.handle_watch_command(services, command)
    except UserError:
        verb = _VERB_BEFORE_WATCH.match(command.text)
        context = CommandContext(services, command, command.text[verb.end() :] if verb else command.text, utcnow())
        with suppress(UserError):
            context.profile.check_is_member()
            label = resolve_task_ref(context).label
            return render_text(f"#{label} is a task, so nothing was done. See `/task show {label}`, or `/task help`.")
        raise
