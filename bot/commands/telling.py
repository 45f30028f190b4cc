"""Telling owners when somebody else changes their watches, or their channel's digest or quiet hours."""

from collections import defaultdict
from datetime import datetime

from bot import watches
from bot.commands.context import Context
from bot.digests.batches import batches
from shared.mandates import Mandate
from shared.outbox import MOST_SUMMED_UP, ChannelSetting, Steered, Steering


def tell_owners(
    context: Context, mandates: list[Mandate], action: Steering, until: datetime | None = None, to: str | None = None
) -> None:
    """Queue a notice in each watch's channel, under the terms from before the command. Safe to repeat."""
    groups: defaultdict[tuple[str, str], list[Mandate]] = defaultdict(list)
    for mandate in mandates:
        if mandate.owner != context.command.user:
            groups[mandate.owner, mandate.channel].append(mandate)
    for (owner, channel), theirs in groups.items():
        places = [False, True] if _needs_direct_message(context, owner, channel) else [False]
        for first, *others in batches(theirs, MOST_SUMMED_UP):
            notice = Steered(by=context.command.user, action=action, others=[m.id for m in others], until=until, to=to)
            for direct in places:
                key = f"steered:{context.command.key}:{first.id}:{'owner' if direct else 'channel'}"
                message = notice.model_copy(update={"direct": direct})
                watches.notify(context.services.db, key, first, message, context.now)


def tell_channel(context: Context, channel: str, notice: ChannelSetting) -> None:
    """Queue the notice if anybody but the sender owns a watch in the channel. Safe to repeat."""
    scope = context.scope().model_copy(update={"channels": [channel]})
    theirs = [mandate for mandate in context.services.gate.mandates(scope) if mandate.owner != context.command.user]
    if theirs:
        owners = list(dict.fromkeys(mandate.owner for mandate in theirs))[:MOST_SUMMED_UP]
        message = notice.model_copy(update={"owners": owners})
        watches.notify(context.services.db, f"setting:{context.command.key}", theirs[0], message, context.now)


def _needs_direct_message(context: Context, owner: str, channel: str) -> bool:
    workspace = context.services.workspace
    if channel == owner or owner in workspace.members_of(channel):
        return False
    return workspace.profile(owner).person.kind in ("member", "guest")
