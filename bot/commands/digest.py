"""`/watch digest | quiet`: set a channel's digest schedule and quiet hours."""

import re
from datetime import datetime, time

from bot.commands.context import CommandContext
from bot.commands.notify import notify_channel
from bot.commands.validation import refuse_press, resolve_destination
from bot.delivery import quiet_hours
from bot.digests import schedules
from bot.grammar import datetimes
from bot.grammar.datetimes import read_time_of_day
from bot.grammar.parser import parse_schedule
from bot.grammar.reader import TokenReader
from bot.grammar.tokens import tokenize
from bot.views.blocks import (
    Json,
    Rendered,
    button_row,
    channel_mention,
    command_button,
    footnote,
    format_time,
    paragraph,
    render,
    trusted_markup,
)
from bot.views.watches import watch_titles
from shared.errors import UserError
from shared.jobs.outbox import ChannelSettingNotice
from shared.protocol.mandates import Mandate
from shared.protocol.queries import ChannelPeriod
from shared.schedules import SECONDS_PER_UNIT, CalendarSchedule, IntervalSchedule
from shared.tables.digests import DailyHours, DigestSchedule, load_enabled_digest
from shared.text import shorten
from shared.values import is_user_id

_CHANNEL_CLAUSE = re.compile(
    r"(?:\b(?:in|to|for) +)?(?:<#(\w+)(?:\|[^>]*)?>|(?<!\S)(#[\w-]+))|\b(?:in|by) (?:a |my )?dms?\b", re.I
)
_OFF_WORDS = ("off", "stop", "none", "never")
_QUIET_HOURS_HINT = "Write them like `/watch quiet 22:00 to 7:00` or `/watch quiet 10pm to 7am`, or `/watch quiet off`."


def handle_digest(context: CommandContext) -> Rendered:
    channel, words = _channel_and_rest(context)
    db = context.services.db
    now = context.now
    if words.lower() in _OFF_WORDS:
        return _turn_off(context, channel)
    if words.lower() == "now":
        if not _watches_in_period(context, channel):
            return render(paragraph("No watches post to ", *channel_mention(channel), ", so there is no digest."))
        schedules.request_digest(db, channel, now)
        return render(
            paragraph("I will post the digest so far in ", *channel_mention(channel), " once its watches are checked.")
        )
    if words:
        _turn_on(context, channel, _parse_timetable(words, context.profile.zone))
    if (digest := load_enabled_digest(db, channel)) and digest.timetable:
        return render(_describe_timetable(channel, digest.timetable, now), _how_to_change(context, channel))
    offer = command_button("Digest every day at 9:00", f"digest daily {_in_channel_clause(channel)}")
    return render(paragraph("There is no digest in ", *channel_mention(channel), "."), button_row(offer))


def ensure_digest(context: CommandContext, mandate: Mandate) -> list[Json | None]:
    """Set up a digest if this watch needs one. Return the blocks that say so."""
    db = context.services.db
    channel = mandate.channel
    if not mandate.spec.digest or load_enabled_digest(db, channel):
        return []
    zone = context.services.workspace.fetch_profile(mandate.owner).zone
    schedules.ensure_digest(db, mandate, zone, context.now)
    return [
        paragraph("That channel had no digest, so I set one up."),
        _describe_timetable(channel, DigestSchedule(schedule=schedules.DAILY, zone=zone), context.now),
        _how_to_change(context, channel),
    ]


def handle_quiet(context: CommandContext) -> Rendered:
    channel, words = _channel_and_rest(context)
    db = context.services.db
    words = re.sub(r"(?i)^hours\b ?", "", words)
    if words:
        hours = None if words.lower() in _OFF_WORDS else _parse_quiet_hours(words, context.profile.zone)
        if hours != quiet_hours.load_quiet_hours(db, channel):
            value = f"{hours.start:%H:%M}–{hours.end:%H:%M}, {hours.zone} time" if hours else ""
            notify_channel(
                context, channel, ChannelSettingNotice(by=context.command.user, setting="quiet hours", value=value)
            )
        quiet_hours.set_quiet_hours(db, channel, hours, context.now)
    if (hours := quiet_hours.load_quiet_hours(db, channel)) is None:
        suffix = ". Anything that was held back is being posted now." if words else f". {_QUIET_HOURS_HINT}"
        return render(paragraph("There are no quiet hours in ", *channel_mention(channel), *trusted_markup(suffix)))
    return render(
        paragraph(
            "Quiet hours in ",
            *channel_mention(channel),
            f" are from {hours.start:%H:%M} to {hours.end:%H:%M}, {hours.zone} time.",
        ),
        footnote(
            "Alerts and notices wait until then. These are still posted at once: alerts that the model marks as "
            "urgent, watches with `when down`, `when not` or `ping`, cards and digests."
        ),
    )


def _turn_on(context: CommandContext, channel: str, timetable: DigestSchedule) -> None:
    digest = load_enabled_digest(context.services.db, channel)
    current = digest.timetable if digest else None
    if timetable != current:
        if current and context.command.pressed:
            refuse_press(context, f"A digest is already set up: {current.schedule}, {current.zone} time.")
        value = shorten(f"{timetable.schedule}, {timetable.zone} time", 400)
        notify_channel(context, channel, ChannelSettingNotice(by=context.command.user, setting="digest", value=value))
    schedules.enable_digest(context.services.db, channel, timetable, context.now)


def _turn_off(context: CommandContext, channel: str) -> Rendered:
    if digest_only := [
        mandate for mandate in _watches_in_period(context, channel) if mandate.active and mandate.spec.digest
    ]:
        edit = f"`/watch edit {', '.join(str(mandate.id) for mandate in digest_only[:50])} not in digest`"
        suffix = trusted_markup(f". After {edit} they alert instead, and the digest can be turned off.")
        return render(
            paragraph(
                "The digest stays on, since these watches post nowhere else: ", *watch_titles(digest_only), *suffix
            )
        )
    if load_enabled_digest(context.services.db, channel):
        notify_channel(context, channel, ChannelSettingNotice(by=context.command.user, setting="digest"))
    schedules.disable_digest(context.services.db, channel, context.now)
    return render(
        paragraph(
            "The digest in ",
            *channel_mention(channel),
            " is off. If any changes were waiting for it, a final one follows.",
        )
    )


def _watches_in_period(context: CommandContext, channel: str) -> list[Mandate]:
    """Return the channel's watches, including those that ended or moved away during the current digest period."""
    digest = load_enabled_digest(context.services.db, channel)
    period = ChannelPeriod(
        channel=channel, since=digest.since if digest and digest.since else context.now, until=context.now
    )
    return [
        stay.mandate
        for stay in context.services.gate.channel_history(period).stays
        if stay.mandate.spec.noun == "watch"
    ]


def _channel_and_rest(context: CommandContext) -> tuple[str, str]:
    """Return the channel that the command names (by default the current one), and the remaining arguments."""
    match = _CHANNEL_CLAUSE.search(context.arguments)
    typed = (match[1] or match[2] or "me") if match else context.command.channel
    rest = _CHANNEL_CLAUSE.sub(" ", context.arguments, count=1)
    return resolve_destination(context, typed, context.command.user), " ".join(rest.split()).strip(".!, ")


def _parse_timetable(words: str, zone: str) -> DigestSchedule:
    if words.lower() == "on":
        words = "daily"
    words = re.sub(r"(?i)^(?:weekly|every week)(?=,? (?:at )?\d)", "mondays", words)
    schedule, zone = parse_schedule(words, zone)
    calendar_schedules = {SECONDS_PER_UNIT["day"]: schedules.DAILY, SECONDS_PER_UNIT["week"]: schedules.WEEKLY}
    if isinstance(schedule, IntervalSchedule) and schedule.seconds in calendar_schedules:
        schedule = calendar_schedules[schedule.seconds]
    if not isinstance(schedule, CalendarSchedule):
        raise UserError("A digest needs a time of day. Write it like `weekdays at 9am` or `fridays 16:00`.")
    return DigestSchedule(schedule=schedule, zone=zone)


def _parse_quiet_hours(words: str, zone: str) -> DailyHours:
    reader = TokenReader(tokenize(re.sub(r"(?i)(?<=[\dmhr]) ?[-–—] ?(?=\d)(?<!utc-)", " to ", words)))

    def read_time() -> time | None:
        reader.accept("from|between|to|until|'?till?|and|→|-")
        return reader.attempt(lambda _: read_time_of_day(reader, bare=True))

    start = read_time()
    end = read_time()
    reader.accept(",")
    typed_zone = reader.attempt(datetimes.read_timezone)
    if start is None or end is None or not reader.at_end:
        raise UserError(f"I did not understand those hours, so nothing was changed. {_QUIET_HOURS_HINT}")
    if start == end:
        raise UserError(
            "Quiet hours cannot start and end at the same time. To silence a watch for a while, use `/watch snooze`."
        )
    return DailyHours(start=start, end=end, zone=typed_zone[0] if typed_zone else zone)


def _describe_timetable(channel: str, timetable: DigestSchedule, now: datetime) -> Json | None:
    times = []
    next_at = now
    for _ in range(3):
        next_at = schedules.next_digest_at(timetable, next_at)
        times.append(format_time(next_at, timetable.zone))
    when = f" {timetable.schedule}, {timetable.zone} time. The next three: {', '.join(times)}."
    return paragraph("The digest is posted in ", *channel_mention(channel), when)


def _how_to_change(context: CommandContext, channel: str) -> Json:
    current_channel = context.command.user if context.command.channel[0] == "D" else context.command.channel
    prefix = "" if channel == current_channel else "There, "
    return footnote(
        f"{prefix}`/watch digest weekdays at 8:30` changes the time, and `/watch digest now` shows it so far."
    )


def _in_channel_clause(channel: str) -> str:
    return "in dm" if is_user_id(channel) else f"in <#{channel}>"
