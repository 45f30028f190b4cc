"""What making and editing a watch have in common: where it tells, what is worth a warning, and asking the gate."""

from bot.commands.context import CommandContext, NeedsConfirmation
from shared.errands import NO_MODEL_HINT, has_model
from shared.errors import UserError
from shared.mandates import Mandate, MandateRequest, Person
from shared.watches import Spec


def resolve_destination(context: CommandContext, typed: str, owner: str) -> str:
    if typed == "me" or typed[0] in "DUW":  # the bot cannot post into other people's direct messages
        return owner
    channel = context.resolve_channel(typed)
    context.services.workspace.check_can_post(channel)
    if not context.is_sender_in(channel):
        raise UserError(f"You are not in <#{channel}>. Join it, then send this again.")
    return channel


def check_model_available(context: CommandContext, spec: Spec) -> None:
    if spec.needs_model and has_model(context.services.db) is False:
        needs = "`if`" if spec.rule or not spec.then else f"`then {spec.then.action}`"
        raise UserError(f"{needs} needs a model, and none is set up. {NO_MODEL_HINT}")


def check_risks(context: CommandContext, spec: Spec, channel: str, old: Mandate | None = None) -> None:
    """Warn once: of a private source that many would read, and of messages or cards that would not be seen."""
    if old and old.spec.integration == "mail" and spec.integration != "mail":
        raise UserError(f"#{old.id} holds mails, so it can only watch a mailbox. Set up a new watch for that source.")
    if warning := context.services.audiences.exposure_warning(
        context.command.user, spec, channel, old, context.confirmed
    ):
        raise NeedsConfirmation(warning)
    if spec.then and spec.then.action == "post" and not (old and old.spec.then == spec.then):
        _check_post_target(context, spec.then.target or "")
    same = old and (old.channel, old.spec.source, old.spec.then) == (channel, spec.source, spec.then)
    if context.confirmed or same or channel[0] in "UW":
        return
    workspace = context.services.workspace
    place = workspace.fetch_channel(channel)
    if place.restricted and not (old and old.channel == channel):
        raise NeedsConfirmation(
            f"Only some people may post in <#{channel}>, and I am not among them. "
            "Add me under its posting permissions, or name another channel. Nothing was done."
        )
    writer = context.services.config.connections.get(spec.then.connection) if spec.then else None
    if not (writer and place.private and isinstance(writer.approvers, tuple) and writer.approvers):
        return
    if len(workspace.members_of(channel).intersection(writer.approvers)) < writer.quorum:
        who = ", ".join(f"<@{approver}>" for approver in writer.approvers[:20])
        raise NeedsConfirmation(f"Too few approvers are in <#{channel}> to approve its cards: {who}. Nothing was done.")


def _check_post_target(context: CommandContext, channel: str) -> None:
    """Another app posts there, so whether this bot is a member does not matter."""
    if closed := context.services.workspace.fetch_channel(channel).closed:
        raise UserError(f"<#{channel}> is {closed}, so nothing can be posted there. Name another channel.")


def authorise_watch(
    context: CommandContext, part: int, owner: Person, channel: str, spec: Spec, old: Mandate | None = None
) -> Mandate:
    asked = MandateRequest(
        key=f"{context.command.key}:{part}",
        by=context.profile.person,
        owner=owner,
        channel=channel,
        spec=spec,
        version=old.version if old else None,
    )
    audiences = context.services.audiences
    if old:
        audiences.remember_sources(old)
    mandate = context.services.gate.authorise(asked, old.id if old else None)
    if context.confirmed:
        audiences.accept_warning(context.command.user, mandate)
    return mandate
