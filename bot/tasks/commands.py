"""`/task …`: telling a command from a request, what is answered at once, and what is answered from the inbox."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from bot.commands.context import Context, Services
from bot.drawing.blocks import Drawn, reply
from bot.inbox import Command
from bot.tasks import drafting, rows, showing, steering
from bot.tasks.naming import NUMBER, named
from bot.tasks.states import is_running
from shared.errors import Problem
from shared.text import did_you_mean
from shared.values import utcnow

Handler = Callable[[Context], Drawn | None]

LONGEST = 6000
HANDLERS: dict[str, Handler] = {
    "list": showing.list_,
    "show": showing.show,
    "pause": steering.pause,
    "resume": steering.resume,
    "stop": steering.stop,
    "answer": steering.answer,
    "extend": steering.extend,
}
_ON_A_DRAFT: dict[str, Handler] = {
    "start": drafting.start,
    "anyway": drafting.start,
    "cancel": drafting.cancel,
    "show": drafting.show,
}
_WITH_WORDS = ("resume", "answer", "extend")
_NEIGHBOURS = {"ls": "list", "status": "show", "unpause": "resume", "continue": "resume", "cancel": "stop", "?": "help"}
_FILLER = re.compile(r"(?:[\s,.!]|all|mine|my|tasks?|it|now|please)*", re.I)
_NUMBERS = re.compile(r"(?:[#0-9.,\s]|and)+")


def acknowledge(text: str) -> tuple[Drawn | None, bool]:
    """What to say at once, and whether there is more to do. No I/O."""
    if len(text) > LONGEST:
        return reply(f"That is longer than the {LONGEST:,} characters that I read. Nothing was done."), False
    name, rest = split(text)
    if name == "help":
        return showing.help_(), False
    if name in HANDLERS:
        if name != "answer" and (number := NUMBER.fullmatch(rest)) and _NUMBERS.fullmatch(number[5]):
            return reply("Name one task at a time, and a budget with its unit. Nothing was done."), False
        return None, True
    word, *others = text.lower().split()
    if _NUMBERS.fullmatch(" ".join(others) or "1") and not re.search("[./:]", word.rstrip(".")):
        hint = did_you_mean(word, [*HANDLERS, "help"]) or " See `/task help`."
        return reply(f"That is neither a command nor a request.{hint} Nothing was done."), False
    return reply("Got it. I am drafting a contract for you to confirm."), True


def split(text: str) -> tuple[str, str]:
    """The command and its words. A request has no name, even if it begins with one, as `list the cheapest…` does."""
    word, rest = [*text.split(None, 1), "", ""][:2]
    name, rest = word.lower().lstrip("-–—").rstrip(".,:!") or "help", rest.strip()
    name, number = _NEIGHBOURS.get(name, name), NUMBER.fullmatch(rest)
    if (alone := NUMBER.fullmatch(text.strip())) and not alone[5]:
        return "show", text.strip()
    if name in (*HANDLERS, "help") and _FILLER.fullmatch(rest):
        return name, ""
    only_numbers = number and (number[1] or _NUMBERS.fullmatch(number[5]) or _FILLER.fullmatch(number[5]))
    if name in HANDLERS and (only_numbers or (number and name in _WITH_WORDS)):
        return name, rest
    return "", text.strip()


def from_button(command: Command) -> Command:
    """After a `|`, a button's value says how often its task had been paused or resumed when it was drawn."""
    text, _, switches = command.text.partition("|")
    return command.model_copy(update={"text": text, "switches": int(switches) if switches.isdecimal() else 0})


def handle(services: Services, command: Command) -> Drawn | None:
    name, rest = command.text.split() if command.about == "draft" else split(command.text)
    context = Context(services, command, rest, utcnow(), confirmed=name == "anyway")
    context.profile.check_belongs()
    if command.about == "draft":
        return _ON_A_DRAFT[name](context)
    if name in _WITH_WORDS and _only_looks_like_one(context):
        name, context = "", replace(context, words=command.text)
    with suppress(rows.Repeated):
        return HANDLERS.get(name, drafting.request)(context)
    return None


def _only_looks_like_one(context: Context) -> bool:
    """`answer 3 customer mails` is a request, unless the sender has a running task 3."""
    number = NUMBER.fullmatch(context.words)
    if not number or number[1] or number[3] or number[4] or len(number[5].split()) < 2:
        return False
    with suppress(Problem):
        one = named(context)
        return not is_running(one.mandate, rows.load(context.services.db, one.mandate.id, one.run))
    return True
