"""The checks that creating and editing a watch share, and the request to the gate that follows them.

A button stays on its message forever, so a press is also refused if it would undo a later change.
"""

from datetime import UTC, datetime
from typing import NoReturn

from bot import watches
from bot.commands.context import CommandContext, NeedsConfirmation
from bot.grammar.markup import unescape
from bot.grammar.tools import describe_written
from bot.revisions import revision_at
from bot.views.blocks import format_time
from shared.errors import UserError
from shared.jobs.llm import NO_MODEL_HINT, has_model
from shared.protocol.mandates import Mandate, MandateRequest, Person
from shared.registry import is_personal, private_content_of
from shared.text.url_secrets import mask_secrets_of
from shared.values import is_direct_channel, is_user_id
from shared.watches import Spec

# A change to any of these invalidates the watch's earlier edit buttons.
_DEFINING_FIELDS = ("read_key", "condition", "rule", "then")


def resolve_destination(context: CommandContext, typed: str, owner: str) -> str:
    """Return the channel id to post to, or the owner's id for a DM. The bot and the sender must both have access."""
    if typed == "me" or is_direct_channel(typed):  # the bot cannot post into other people's direct messages
        return owner
    channel = context.resolve_channel(typed)
    context.services.workspace.check_can_post(channel)
    if not context.is_sender_in(channel):
        raise UserError(f"You are not in <#{channel}>. Join it, then send this again.")
    return channel


def check_model_available(context: CommandContext, spec: Spec) -> None:
    if spec.needs_model and has_model(context.services.db) is False:
        if spec.then and spec.then.written:
            example = f'`{spec.then.written[0]}="…"`'
            raise UserError(f"{describe_written(spec.then)}, and none is set up. Type each value, as in {example}.")
        needs = "`if`" if spec.rule or not spec.then else f"`then {spec.then.action}`"
        raise UserError(f"{needs} needs a model, and none is set up. {NO_MODEL_HINT}")


def check_risks(context: CommandContext, spec: Spec, channel: str, old: Mandate | None = None) -> None:
    """Raise NeedsConfirmation if a private source would be exposed, or if messages or cards would not be seen."""
    if old and is_personal(old.spec.source) and not is_personal(spec.source):
        raise UserError(
            f"#{old.id} has stored {private_content_of(old.spec.source)}, so it cannot watch another kind of source. "
            "Set up a new watch for that source."
        )
    if warning := context.services.audiences.exposure_warning(
        context.command.user, spec, channel, old, context.confirmed
    ):
        raise NeedsConfirmation(warning)
    if spec.then and spec.then.action == "post" and not (old and old.spec.then == spec.then):
        _check_post_target(context, spec.then.target or "")
    unchanged = old and (old.channel, old.spec.source, old.spec.then) == (channel, spec.source, spec.then)
    if context.confirmed or unchanged or is_user_id(channel):
        return
    workspace = context.services.workspace
    channel_info = workspace.fetch_channel(channel)
    if channel_info.restricted and not (old and old.channel == channel):
        raise NeedsConfirmation(
            f"Only some people may post in <#{channel}>, and I am not among them. "
            "Add me under its posting permissions, or name another channel. Nothing was done."
        )
    writer = context.services.config.connections.get(spec.then.connection) if spec.then else None
    if not (writer and channel_info.private and isinstance(writer.approvers, tuple) and writer.approvers):
        return
    if len(workspace.members_of(channel).intersection(writer.approvers)) < writer.quorum:
        approvers = ", ".join(f"<@{approver}>" for approver in writer.approvers[:20])
        raise NeedsConfirmation(
            f"Too few approvers are in <#{channel}> to approve its cards: {approvers}. Nothing was done."
        )


def _check_post_target(context: CommandContext, channel: str) -> None:
    """Refuse a closed channel. The executor posts as another app, so the bot does not need to be a member."""
    if closed := context.services.workspace.fetch_channel(channel).closed:
        raise UserError(f"<#{channel}> is {closed}, so nothing can be posted there. Name another channel.")


def authorise_watch(
    context: CommandContext, part: int, owner: Person, channel: str, spec: Spec, old: Mandate | None = None
) -> Mandate:
    """Ask the gate for a mandate, or a new version of `old`. `part` tells apart the requests of one command."""
    request = MandateRequest(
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
    mandate = context.services.gate.authorise(request, old.id if old else None)
    if context.confirmed:
        audiences.accept_warning(context.command.user, mandate)
    return mandate


def check_snooze_button(context: CommandContext, mandates: list[Mandate], until: datetime | None) -> None:
    """Refuse a Snooze button that would end a pause or shorten a snooze."""
    if not context.command.pressed or until is None:
        return
    for watch in watches.load_watches(context.services.db, [mandate.id for mandate in mandates]).values():
        if watch.state != "paused":
            continue
        if watch.next_check_at is None:
            refuse_press(context, f"Watch #{watch.id} is paused, and snoozing it would end that pause.")
        if watch.next_check_at > until:
            end = format_time(watch.next_check_at, context.profile.zone)
            refuse_press(context, f"Watch #{watch.id} is already snoozed until {end}.")


def check_edit_button(context: CommandContext, current: Mandate, spec: Spec, channel: str) -> None:
    """Refuse an edit button if a related setting changed after its message was posted.

    An unrelated edit, such as a new schedule or another ignore rule, leaves the button valid.
    """
    if context.command.pressed and (spec, channel) == (current.spec, current.channel):
        raise UserError(f"Watch #{current.id} is already set up that way, so nothing was changed.")
    changed = [name for name in Spec.model_fields if getattr(spec, name) != getattr(current.spec, name)]
    compared = [name for name in (*_DEFINING_FIELDS, *changed) if name != "ignore"]
    added = set(spec.ignore) - set(current.spec.ignore)
    if changed == ["ignore"] and not added:
        return  # removing a rule can only show more
    shown, *later = _versions_since_message(context, current)
    if (
        any(getattr(shown.spec, name) != getattr(current.spec, name) for name in compared)
        or current.channel not in (channel, shown.channel)
        or any(added & set(version.spec.ignore) for version in later)  # somebody has removed that rule
    ):
        _refuse_as_edited(context, current)


def check_delete_button(context: CommandContext, mandates: list[Mandate]) -> None:
    for mandate in mandates:
        if len(_versions_since_message(context, mandate)) > 1:
            _refuse_as_edited(context, mandate)


def refuse_press(context: CommandContext, cause: str) -> NoReturn:
    """Raise a UserError that gives the cause, and the command to type instead."""
    typed = unescape(context.command.text).removeprefix("anyway ")
    typed = mask_secrets_of(typed, *(word.strip('"') for word in typed.split()))
    raise UserError(f"{cause} Nothing was changed. If you do want that, type `/watch {typed}`.")


def _refuse_as_edited(context: CommandContext, mandate: Mandate) -> NoReturn:
    refuse_press(context, f"Watch #{mandate.id} was edited after this message was posted.")


def _versions_since_message(context: CommandContext, current: Mandate) -> list[Mandate]:
    """Return the mandate's versions, from the one that the button's message was posted under to the current one."""
    if context.command.message_at is None or current.version == 1:
        return [current]
    revisions = context.services.gate.get_revisions(current.id)
    shown = revision_at(revisions, datetime.fromtimestamp(context.command.message_at, UTC))
    return [revision.mandate for revision in revisions[revisions.index(shown) :]]
