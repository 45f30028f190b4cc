"""A button stays on its message for ever, so a press is refused where it would undo what somebody did since."""

from datetime import UTC, datetime
from typing import NoReturn

from bot import watches
from bot.commands.context import CommandContext
from bot.drawing.blocks import format_time
from bot.revisions import revision_at
from bot.sentences.markup import unescape
from shared.addresses import mask_secrets_of
from shared.errors import UserError
from shared.mandates import Mandate
from shared.watches import Spec

_DEFINING_FIELDS = ("lens", "condition", "rule", "then")  # a button was offered for a watch with these


def check_snooze_button(context: CommandContext, mandates: list[Mandate], until: datetime | None) -> None:
    """A button never ends a pause or shortens a snooze."""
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
    """An unrelated edit, such as another schedule or one more ignore rule, leaves a button valid."""
    if context.command.pressed and (spec, channel) == (current.spec, current.channel):
        raise UserError(f"Watch #{current.id} is already set up that way, so nothing was changed.")
    touched = [name for name in Spec.model_fields if getattr(spec, name) != getattr(current.spec, name)]
    compared = [name for name in (*_DEFINING_FIELDS, *touched) if name != "ignore"]
    added = set(spec.ignore) - set(current.spec.ignore)
    if touched == ["ignore"] and not added:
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
    typed = unescape(context.command.text).removeprefix("anyway ")
    typed = mask_secrets_of(typed, *(word.strip('"') for word in typed.split()))
    raise UserError(f"{cause} Nothing was changed. If you do want that, type `/watch {typed}`.")


def _refuse_as_edited(context: CommandContext, mandate: Mandate) -> NoReturn:
    refuse_press(context, f"Watch #{mandate.id} was edited after this message was posted.")


def _versions_since_message(context: CommandContext, current: Mandate) -> list[Mandate]:
    """From the version that the pressed message was drawn from to the current one."""
    if context.command.message_at is None or current.version == 1:
        return [current]
    revisions = context.services.gate.get_revisions(current.id)
    shown = revision_at(revisions, datetime.fromtimestamp(context.command.message_at, UTC))
    return [revision.mandate for revision in revisions[revisions.index(shown) :]]
