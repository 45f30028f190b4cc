"""Notify owners when somebody else changes their watches, or their channel's digest or quiet hours."""

from collections import defaultdict
from datetime import datetime

from bot import watches
from bot.commands.context import CommandContext
from shared.database import chunked
from shared.jobs.outbox import MAX_SUMMARY_WATCHES, ChannelSettingNotice, ControlAction, ControlNotice
from shared.protocol.mandates import Mandate


def notify_owners(
    context: CommandContext,
    mandates: list[Mandate],
    action: ControlAction,
    until: datetime | None = None,
    to: str | None = None,
) -> None:
    """Queue a notice in the channel that each watch had before the command. Safe to repeat.

    An owner who is no longer in that channel also gets a direct message.
    """
    groups: defaultdict[tuple[str, str], list[Mandate]] = defaultdict(list)
    for mandate in mandates:
        if mandate.owner != context.command.user:
            groups[mandate.owner, mandate.channel].append(mandate)
    for (owner, channel), group in groups.items():
        direct_flags = [False, True] if _needs_direct_message(context, owner, channel) else [False]
        for first, *others in chunked(group, MAX_SUMMARY_WATCHES):
            notice = ControlNotice(
                by=context.command.user, action=action, others=[other.id for other in others], until=until, to=to
            )
            for direct in direct_flags:
                key = f"steered:{context.command.key}:{first.id}:{'owner' if direct else 'channel'}"
                message = notice.model_copy(update={"direct": direct})
                watches.queue_notice(context.services.db, key, first, message, context.now)


def notify_channel(context: CommandContext, channel: str, notice: ChannelSettingNotice) -> None:
    """Queue the notice if anybody but the sender owns a watch in the channel. Safe to repeat."""
    scope = context.scope().model_copy(update={"channels": [channel]})
    others_mandates = [
        mandate for mandate in context.services.gate.search_mandates(scope) if mandate.owner != context.command.user
    ]
    if others_mandates:
        owners = list(dict.fromkeys(mandate.owner for mandate in others_mandates))[:MAX_SUMMARY_WATCHES]
        message = notice.model_copy(update={"owners": owners})
        watches.queue_notice(
            context.services.db, f"setting:{context.command.key}", others_mandates[0], message, context.now
        )


def _needs_direct_message(context: CommandContext, owner: str, channel: str) -> bool:
    workspace = context.services.workspace
    if channel == owner or owner in workspace.members_of(channel):
        return False
    return workspace.fetch_profile(owner).person.kind in ("member", "guest")
