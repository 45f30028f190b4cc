"""Which task a command means. The gate says who may see it."""

import re
from dataclasses import dataclass

from bot.channel_ids import ChannelIdHistory
from bot.commands.context import CommandContext
from bot.revisions import hidden_mandate_at
from bot.tasks import rows
from shared.contracts import Contract
from shared.errors import UserError
from shared.mandates import Mandate
from shared.watches import TASK_SOURCE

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
        return rows.task_label(self.mandate.id, self.run)


def resolve_task_ref(context: CommandContext, allow_watch: bool = False) -> TaskRef:
    number = TASK_NUMBER_PATTERN.fullmatch(context.arguments)
    if not number:
        raise UserError("Which task? Add its number; `/task list` has them.")
    id_, run = int(number[2]), int(number[3] or 0)
    mandate = _find_visible_mandate(context, id_)
    if mandate and mandate.spec.source != TASK_SOURCE and not run and not (allow_watch and mandate.spec.contract):
        its_tasks = f" Its tasks are named as `{id_}.1`." if mandate.spec.contract else ""
        raise UserError(f"#{id_} is a watch: see `/watch show {id_}`.{its_tasks}")
    if mandate is None or mandate.spec.contract is None or (run and not _can_see_run(context, mandate, run)):
        raise UserError(
            f"There is no task #{rows.task_label(id_, run)} among yours or your channels'. See `/task list`."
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
    started = rows.load_task(context.services.db, mandate.id, run).created_at
    earlier = hidden_mandate_at(context.services.gate, mandate, started)
    return earlier is None or earlier.owner == context.command.user or earlier.channel in context.channels
