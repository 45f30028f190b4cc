"""Handing a stored command to `/watch` or to `/task`."""

import re
from contextlib import suppress

from bot import channel_changes, home_view
from bot import commands as watch_commands
from bot.commands.context import Context, Services
from bot.drawing.blocks import Drawn, reply
from bot.inbox import Command
from bot.tasks import commands as task_commands
from bot.tasks.naming import named
from shared.errors import Problem
from shared.values import utcnow

_NAMES_A_WATCH = re.compile(
    r"\s*(?:show|why|check|edit|give|try|memory|cost|pause|snooze|resume|delete|remove)\s+", re.I
)


def handle(services: Services, command: Command) -> Drawn | None:
    if command.about == "audience":
        return channel_changes.answer_question(services, command)
    if command.about == "channel":
        channel_changes.follow_new_id(services, command)
        return None
    if command.from_home:
        return _from_home(services, command)
    return _of_a_watch(services, command) if command.about == "watch" else task_commands.handle(services, command)


def _from_home(services: Services, command: Command) -> Drawn | None:
    """Whoever sent the Home tab's form is looking at that tab, so it shows the result too."""
    started = utcnow()
    try:
        answer = watch_commands.handle(services, command)
    except Problem as problem:
        answer = reply(str(problem))
    services.background.submit(home_view.follow_form, services, command.user, answer, started)
    return answer


def _of_a_watch(services: Services, command: Command) -> Drawn | None:
    """Watches and tasks are numbered together, so a `/watch` command that fails may have meant a task."""
    try:
        return watch_commands.handle(services, command)
    except Problem:
        verb = _NAMES_A_WATCH.match(command.text)
        context = Context(services, command, command.text[verb.end() :] if verb else command.text, utcnow())
        with suppress(Problem):
            context.profile.check_belongs()
            label = named(context).label
            return reply(f"#{label} is a task, so nothing was done. See `/task show {label}`, or `/task help`.")
        raise
