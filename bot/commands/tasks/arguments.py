"""Parse the arguments of `/task`: the task's number, and free text."""

import re
from contextlib import suppress
from dataclasses import dataclass

from bot.commands.context import CommandContext
from bot.delivery.channel_ids import ChannelIdHistory
from bot.grammar.markup import SLACK_MARKUP, link_as_typed, unescape
from bot.revisions import hidden_mandate_at
from bot.tasks import state
from shared.errors import UserError
from shared.protocol.mandates import Mandate
from shared.watches import TASK_SOURCE, Contract

# Groups: an optional "#", the mandate id, the run number, an optional colon, and the remaining text.
TASK_NUMBER_PATTERN = re.compile(
    r"(?:task )?(#?)([0-9]{1,9})(?:\.([0-9]{1,9}))?(?:(:)|[,.!]?(?=\s|$))\s*(.*)", re.I | re.S
)


def strip_slack_markup(text: str, channels: dict[str, str]) -> str:
    """Return Slack text as plain text. Links keep their URL.

    Slack sends a private channel without its name, which is looked up in `channels`.
    """

    def to_plain_text(match: re.Match[str]) -> str:
        target = match[1]
        label = match[2]
        if target[0] == "#":
            return f"#{channels.get(target[1:]) or label or target[1:]}"
        if target[0] in "@!":
            return f"@{(label or target[1:]).removeprefix('@')}"
        with suppress(UserError):
            if link := link_as_typed(target, label):
                return link
        return f"{label} ({target})"

    return unescape(SLACK_MARKUP.sub(to_plain_text, text)).replace("\0", "").strip()


@dataclass(frozen=True)
class TaskRef:
    """The task that a command names. `run` numbers the tasks of a Notion queue, and is 0 for a `/task` request."""

    mandate: Mandate
    contract: Contract
    run: int
    remaining_text: str  # the text after the task's number

    @property
    def label(self) -> str:
        return state.task_label(self.mandate.id, self.run)


def resolve_task_ref(context: CommandContext, allow_watch: bool = False) -> TaskRef:
    """Return the task whose number the arguments start with. `allow_watch` also accepts a Notion queue's number."""
    number = TASK_NUMBER_PATTERN.fullmatch(context.arguments)
    if not number:
        raise UserError("Which task? Add its number; `/task list` has them.")
    id_ = int(number[2])
    run = int(number[3] or 0)
    mandate = _find_visible_mandate(context, id_)
    if mandate and mandate.spec.source != TASK_SOURCE and not run and not (allow_watch and mandate.spec.contract):
        hint = f" Its tasks are named as `{id_}.1`." if mandate.spec.contract else ""
        raise UserError(f"#{id_} is a watch: see `/watch show {id_}`.{hint}")
    if mandate is None or mandate.spec.contract is None or (run and not _can_see_run(context, mandate, run)):
        raise UserError(
            f"There is no task #{state.task_label(id_, run)} that you own or that is in your channels. "
            "See `/task list`."
        )
    context.check_button_target([mandate])
    return TaskRef(mandate, mandate.spec.contract, run, number[5].strip())


def _find_visible_mandate(context: CommandContext, id_: int) -> Mandate | None:
    """Return the mandate, even if it has ended, or None if it does not exist or the sender may not see it."""
    command = context.command
    try:
        mandate = context.services.gate.get_mandate(id_)
    except UserError:
        return None
    if command.user == mandate.owner:
        return mandate
    channel = ChannelIdHistory(context.services.db, context.services.secret).current_id(mandate.channel)
    in_channel = command.channel == channel or channel in context.channels
    return mandate if in_channel and context.services.audiences.filter_visible(command.user, [mandate]) else None


def _can_see_run(context: CommandContext, mandate: Mandate, run: int) -> bool:
    """A task from a watch's earlier board is visible only to the owner and channel that the watch had then."""
    if mandate.spec.source == TASK_SOURCE:
        return False
    started = state.load_task(context.services.db, mandate.id, run).created_at
    earlier = hidden_mandate_at(context.services.gate, mandate, started)
    return earlier is None or earlier.owner == context.command.user or earlier.channel in context.channels
