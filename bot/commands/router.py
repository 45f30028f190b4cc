"""Route `/watch …` to its handler, and render its help.

`acknowledge_command` gives the immediate reply. `handle_watch_command` runs later, from the inbox.
"""

import re
from collections.abc import Callable

from bot.commands import approvals, create, digest, edit, llm, manage, show
from bot.commands.context import CommandContext, NeedsConfirmation, Services
from bot.commands.inbox import Command
from bot.grammar.errors import UnknownWordsError
from bot.views.blocks import (
    Json,
    Rendered,
    bold,
    button_row,
    code,
    command_button,
    line,
    paragraph,
    render,
    render_text,
    rich_text,
    trusted_markup,
)
from shared.errors import UserError
from shared.text import did_you_mean
from shared.values import utcnow
from shared.watches import TOOL_SCHEME

HELP_EXAMPLES = {
    "/watch example.com/news every 1h": "when the page, feed, JSON, PDF or CSV changes",
    "/watch shop.example/item when below 100": "when the price falls below 100",
    '/watch shop.example/item select ".stock" when gone "sold out" once': "when those words are gone",
    '/watch example.com/feed.xml when contains "outage" or "incident"': "new items with those words",
    "/watch api.example.com/health when down every 2m": "when it is down, and when it is up again",
    '/watch shop.example/item select ".price" when below 100 every 10m then call shop': "a card to approve",
    '/watch mail:support if "the customer may leave" then reply': "a model judges, and drafts a reply to approve",
    "/watch github:acme/app releases": "also issues, pulls, and Notion links",
    '/watch tool:tracker/tickets(project="OPS") where level is "High" when added': "`tool:tracker` lists its tools",
    '/watch example.com/stats.json when errors > 5 then call pager/page(text="At ${new}")': "a card that calls a tool",
}
HELP_CLAUSES = {
    "What": '`select "…"` `ignore "…"` `ignore part "…"` `whole page` `with links` `with edits` `new only`'
    ' `by "id"` `in browser` `using NAME`',
    "When": '`below N` `above N` `drops` `contains "…"` `gone "…"` `is "…"` `not "…"` `exists` `down`',
    "Lists": '`where level is "High" and age > 2` `when added` `when removed` `show "key", "summary"` `all pages`',
    "How often": '`every 10m` `every weekday at 9am` `cron "0 7 * * 1"` `adaptive 1m to 1d`',
    "How long": "`once` `until 3 Feb` `for 3 days`",
    "Notify": '`in #channel` `in digest` `ping @someone` `named "…"`',
    "Act": "`then call NAME` `then call NAME/TOOL(text=${new})` `then post in #channel` `then email ADDRESS`"
    " `then reply` `then comment` `then update`",
}
HELP_COMMANDS = {
    "/watch": "a form for a new watch",
    "/watch list": "your watches and those in your channels",
    "/watch tools": "the tools that you may watch or call",
    "/watch show 1": "what it reads, and its last checks",
    "/watch why 1": "why it alerted, or stayed silent",
    "/watch check 1": "check it now",
    "/watch edit 1 every 5m": "change it, keeping its history",
    '/watch edit 1 unignore "…"': "remove one ignore rule",
    '/watch try 1 if "…"': "what another rule would have reported, and its cost",
    "/watch memory 1": "what the model remembers",
    "/watch cost": "what the model has cost",
    "/watch digest weekdays at 9am": "a summary for this channel; also `now` and `off`",
    "/watch quiet 22:00 to 7:00": "hold back all but urgent alerts here",
    "/watch snooze 1 30m": "also `pause` and `resume`",
    "/watch give 1 to @someone": "hand it over",
    "/watch delete 1": "end it",
    "/watch log": "waiting cards, and who approved what",
    "/watch freeze": "for admins: stop all actions until `thaw`",
    "/task help": "longer work, under a contract and budgets",
}

MAX_COMMAND_LENGTH = 12_000

HANDLERS: dict[str, Callable[[CommandContext], Rendered | None]] = {
    "list": show.handle_list,
    "show": show.handle_show,
    "why": show.handle_why,
    "tools": show.handle_tools,
    "check": manage.handle_check,
    "edit": edit.handle_edit,
    "give": edit.handle_give,
    "try": llm.handle_try,
    "memory": llm.handle_memory,
    "cost": llm.handle_cost,
    "digest": digest.handle_digest,
    "quiet": digest.handle_quiet,
    "pause": manage.handle_pause,
    "snooze": manage.handle_snooze,
    "resume": manage.handle_resume,
    "keep": manage.handle_keep,
    "delete": manage.handle_delete,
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
    """Return the immediate reply, and whether the command also has to be run. No I/O."""
    if len(text) > MAX_COMMAND_LENGTH:
        message = f"That is longer than the limit of {MAX_COMMAND_LENGTH:,} characters. Send it in parts."
        return render_text(message), False
    name, _ = _split_command(text)
    if name in ("", "help"):
        return render_help(), False
    if name in HANDLERS:
        return None, True
    if name == "stop":
        message = "Do you mean `/watch pause`, which can be undone, or `/watch delete`? Nothing was done."
        return render_text(message), False
    if name.isalpha() and (hint := did_you_mean(name, [*HANDLERS, "help"])) and "." not in text.rstrip("."):
        return render_text(f"“{name}” is not a command.{hint} Nothing was done."), False
    return render_text("Got it. I am running the first check, and will confirm what I read."), True


def is_urgent(text: str) -> bool:
    """Return whether the command must bypass the inbox, where a compromised worker could delay or replay it."""
    return _split_command(text)[0] in ("freeze", "thaw")


def handle_watch_command(services: Services, command: Command) -> Rendered | None:
    name, rest = _split_command(command.text)
    confirmed = name == "anyway"  # sent by the button on a warning
    text = rest if confirmed else command.text
    name, rest = _split_command(text)
    context = CommandContext(services, command, rest if name in HANDLERS else text, utcnow(), confirmed)
    context.profile.check_is_member()
    try:
        return HANDLERS[name](context) if name in HANDLERS else _create_or_suggest(context)
    except NeedsConfirmation as warning:
        confirm_button = command_button("Do it anyway", f"anyway {text}")
        return render(paragraph("⚠️ ", *trusted_markup(str(warning))), button_row(confirm_button))


def render_help() -> Rendered:
    def section(heading: str, entries: dict[str, str]) -> Json | None:
        return rich_text(
            line(bold(heading)),
            *(line(code(typed), "  ", *trusted_markup(meaning)) for typed, meaning in entries.items()),
        )

    clauses = (line(f"{part}: ", *trusted_markup(forms)) for part, forms in HELP_CLAUSES.items())
    return render(
        section("Watch something", HELP_EXAMPLES),
        rich_text(line(bold("Clauses, in any order")), *clauses),
        section("Manage watches, by number or name", HELP_COMMANDS),
    )


def _create_or_suggest(context: CommandContext) -> Rendered | None:
    """Create the watch. If the sentence is not understood, suggest an existing source or a translation."""
    try:
        try:
            return create.handle_create(context)
        except UnknownWordsError as error:
            if not (error.lacks_source and (resolved := create.resolve_source_name(context))):
                raise
        context = resolved[0]
        return create.offer_create_or_edit(*resolved)
    except UserError as error:
        message = f"{error} Nothing was set up."
        if isinstance(error, UnknownWordsError) and llm.offer_translation(context):
            message += " I am asking the model to interpret it."
        raise UserError(message) from None


def _split_command(text: str) -> tuple[str, str]:
    """Return the command's name, with aliases resolved, and its arguments."""
    name, *rest = text.split(None, 1) or [""]
    if re.fullmatch("#?[0-9]{1,9}", name):  # `/watch 7`, and `/watch 7 until 03.02.`
        return "edit" if rest else "show", text.strip()
    name = name.lower().lstrip("-–—").rstrip(".,:!") or name
    if name in ("tool", "tools"):  # with more words, it starts a sentence, as in `tool: tracker/tickets`
        name = TOOL_SCHEME if rest else "tools"
    return _ALIASES.get(name, name), rest[0].strip() if rest else ""
