"""Which task a command means. The gate says who may see it.

A person's free text, without what Slack did to it.
"""

import re
from contextlib import suppress
from dataclasses import dataclass

from bot.commands.context import CommandContext
from bot.delivery.channel_ids import ChannelIdHistory
from bot.grammar.tokens import SLACK_MARKUP, link_as_typed, unescape
from bot.revisions import hidden_mandate_at
from bot.tasks import state
from shared.errors import UserError
from shared.protocol.mandates import Mandate
from shared.watches import TASK_SOURCE, Contract


def strip_slack_markup(text: str, channels: dict[str, str]) -> str:
    """A link keeps its address, and a private channel, which Slack sends without its name, gets that back."""

    def plain(found: re.Match[str]) -> str:
        target = found[1]
        label = found[2]
        if target[0] == "#":
            return f"#{channels.get(target[1:]) or label or target[1:]}"
        if target[0] in "@!":
            return f"@{(label or target[1:]).removeprefix('@')}"
        with suppress(UserError):
            if link := link_as_typed(target, label):
                return link
        return f"{label} ({target})"

    return unescape(SLACK_MARKUP.sub(plain, text)).replace("\0", "").strip()


TASK_NUMBER_PATTERN = re.compile(
    r"(?:task )?(#?)([0-9]{1,9})(?:\.([0-9]{1,9}))?(?:(:)|[,.!]?(?=\s|$))\s*(.*)", re.I | re.S
)


@dataclass(frozen=True)
class TaskRef:
    mandate: Mandate
    contract: Contract
    run: int
    remaining_text: str  # the words after its number

    @property
    def label(self) -> str:
        return state.task_label(self.mandate.id, self.run)


def resolve_task_ref(context: CommandContext, allow_watch: bool = False) -> TaskRef:
    number = TASK_NUMBER_PATTERN.fullmatch(context.arguments)
    if not number:
        raise UserError("Which task? Add its number; `/task list` has them.")
    id_ = int(number[2])
    run = int(number[3] or 0)
    mandate = _find_visible_mandate(context, id_)
    if mandate and mandate.spec.source != TASK_SOURCE and not run and not (allow_watch and mandate.spec.contract):
        its_tasks = f" Its tasks are named as `{id_}.1`." if mandate.spec.contract else ""
        raise UserError(f"#{id_} is a watch: see `/watch show {id_}`.{its_tasks}")
    if mandate is None or mandate.spec.contract is None or (run and not _can_see_run(context, mandate, run)):
        raise UserError(
            f"There is no task #{state.task_label(id_, run)} among yours or your channels'. See `/task list`."
        )
    context.check_button_target([mandate])
    return TaskRef(mandate, mandate.spec.contract, run, number[5].strip())


def _find_visible_mandate(context: CommandContext, id_: int) -> Mandate | None:
    """Also one that has ended. One that the sender may not see is answered for as if there were none."""
    try:
        mandate, command = context.services.gate.get_mandate(id_), context.command
    except UserError:
        return None
    if command.user == mandate.owner:
        return mandate
    channel = ChannelIdHistory(context.services.db, context.services.secret).current_id(mandate.channel)
    in_channel = command.channel == channel or channel in context.channels
    return mandate if in_channel and context.services.audiences.filter_visible(command.user, [mandate]) else None


def _can_see_run(context: CommandContext, mandate: Mandate, run: int) -> bool:
    """The tasks of an earlier board stay with the channel that the watch had then, and with its owner."""
    if mandate.spec.source == TASK_SOURCE:
        return False
    started = state.load_task(context.services.db, mandate.id, run).created_at
    earlier = hidden_mandate_at(context.services.gate, mandate, started)
    return earlier is None or earlier.owner == context.command.user or earlier.channel in context.channels
