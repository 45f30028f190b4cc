"""Which task a command means. The gate says who may see it."""

import re
from dataclasses import dataclass

from bot.channel_ids import ChannelIds
from bot.commands.context import Context
from bot.revisions import hidden_terms
from bot.tasks import rows
from shared.contracts import Contract
from shared.errors import Problem
from shared.mandates import Mandate
from shared.watches import TASK

NUMBER = re.compile(r"(?:task )?(#?)([0-9]{1,9})(?:\.([0-9]{1,9}))?(?:(:)|[,.!]?(?=\s|$))\s*(.*)", re.I | re.S)


@dataclass(frozen=True)
class Named:
    mandate: Mandate
    contract: Contract
    run: int
    rest: str  # the words after its number

    @property
    def label(self) -> str:
        return rows.label(self.mandate.id, self.run)


def named(context: Context, whole_watch: bool = False) -> Named:
    number = NUMBER.fullmatch(context.words)
    if not number:
        raise Problem("Which task? Add its number; `/task list` has them.")
    id_, run = int(number[2]), int(number[3] or 0)
    mandate = _visible(context, id_)
    if mandate and mandate.spec.source != TASK and not run and not (whole_watch and mandate.spec.contract):
        its_tasks = f" Its tasks are named as `{id_}.1`." if mandate.spec.contract else ""
        raise Problem(f"#{id_} is a watch: see `/watch show {id_}`.{its_tasks}")
    if mandate is None or mandate.spec.contract is None or (run and not _may_see_run(context, mandate, run)):
        raise Problem(f"There is no task #{rows.label(id_, run)} among yours or your channels'. See `/task list`.")
    context.check_button_is_for([mandate])
    return Named(mandate, mandate.spec.contract, run, number[5].strip())


def _visible(context: Context, id_: int) -> Mandate | None:
    """Also one that has ended. One that the sender may not see is answered for as if there were none."""
    try:
        mandate, command = context.services.gate.mandate(id_), context.command
    except Problem:
        return None
    if command.user == mandate.owner:
        return mandate
    channel = ChannelIds(context.services.db, context.services.secret).current(mandate.channel)
    in_channel = command.channel == channel or channel in context.channels
    return mandate if in_channel and context.services.audiences.visible(command.user, [mandate]) else None


def _may_see_run(context: Context, mandate: Mandate, run: int) -> bool:
    """The tasks of an earlier board stay with the channel that the watch had then, and with its owner."""
    if mandate.spec.source == TASK:
        return False
    started = rows.load(context.services.db, mandate.id, run).created_at
    earlier = hidden_terms(context.services.gate, mandate, started)
    return earlier is None or earlier.owner == context.command.user or earlier.channel in context.channels
