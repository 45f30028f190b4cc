"""`/watch digest | quiet`: when a channel hears from its watches."""

import re
from datetime import datetime, time

from bot.commands.authorising import destination
from bot.commands.buttons import refuse_press
from bot.commands.context import Context
from bot.commands.telling import tell_channel
from bot.digests import quiet as quiet_hours
from bot.digests import timetables
from bot.drawing.blocks import Drawn, Json, buttons, command_button, drawn, footnote, moment, place, prose, say
from bot.drawing.watches import titles
from bot.sentences import zones
from bot.sentences.reader import Reader
from bot.sentences.spans import clock
from bot.sentences.times import parse_schedule
from bot.sentences.tokens import tokenize
from shared.errors import Problem
from shared.mandates import Mandate
from shared.outbox import ChannelSetting
from shared.periods import Period
from shared.schedules import UNITS, Calendar, Every
from shared.tables.digests import Hours, Timetable
from shared.text import shorten

_WHERE = re.compile(
    r"(?:\b(?:in|to|for) +)?(?:<#(\w+)(?:\|[^>]*)?>|(?<!\S)(#[\w-]+))|\b(?:in|by) (?:a |my )?dms?\b", re.I
)
_OFF = ("off", "stop", "none", "never")
_HOURS = "Write them like `/watch quiet 22:00 to 7:00` or `/watch quiet 10pm to 7am`, or `/watch quiet off`."


def digest(context: Context) -> Drawn:
    channel, words = _channel_and_rest(context)
    db, now = context.services.db, context.now
    if words.lower() in _OFF:
        return _turn_off(context, channel)
    if words.lower() == "now":
        if not _watches(context, channel):
            return drawn(say("No watches post to ", *place(channel), ", so there is nothing to sum up."))
        timetables.ask(db, channel, now)
        return drawn(say("The digest so far follows in ", *place(channel), ", once its watches are checked."))
    if words:
        _turn_on(context, channel, _timetable(words, context.profile.zone))
    if (found := timetables.of(db, channel)) and found.timetable:
        return drawn(_described(channel, found.timetable, now), _how_to_change(context, channel))
    offer = command_button("Digest every day at 9:00", f"digest daily {_named(channel)}")
    return drawn(say("There is no digest in ", *place(channel), "."), buttons(offer))


def provide(context: Context, mandates: list[Mandate]) -> list[Json | None]:
    """Sets up a digest where these watches need one, and says so."""
    db, said = context.services.db, []
    for mandate in {one.channel: one for one in mandates if one.spec.digest}.values():
        if not timetables.of(db, mandate.channel):
            zone = context.services.workspace.profile(mandate.owner).zone
            timetables.provide(db, mandate, zone, context.now)
            described = _described(mandate.channel, Timetable(schedule=timetables.DAILY, zone=zone), context.now)
            said += [say("There was no digest to tell in, so I set one up."), described]
            said.append(_how_to_change(context, mandate.channel))
    return said


def quiet(context: Context) -> Drawn:
    channel, words = _channel_and_rest(context)
    db, words = context.services.db, re.sub(r"(?i)^hours\b ?", "", words)
    if words:
        hours = None if words.lower() in _OFF else _hours(words, context.profile.zone)
        if hours != quiet_hours.of(db, channel):
            value = f"{hours.start:%H:%M}–{hours.end:%H:%M}, {hours.zone} time" if hours else ""
            tell_channel(context, channel, ChannelSetting(by=context.command.user, setting="quiet hours", value=value))
        quiet_hours.set_hours(db, channel, hours, context.now)
    if (hours := quiet_hours.of(db, channel)) is None:
        then = ". What was held back comes now." if words else f". {_HOURS}"
        return drawn(say("There are no quiet hours in ", *place(channel), *prose(then)))
    return drawn(
        say("It is quiet in ", *place(channel), f" from {hours.start:%H:%M} to {hours.end:%H:%M}, {hours.zone} time."),
        footnote(
            "Alerts and notices wait until then. These come at once: what the model calls urgent, watches with "
            "`when down`, `when not` or `ping`, cards and digests."
        ),
    )


def _turn_on(context: Context, channel: str, timetable: Timetable) -> None:
    found = timetables.of(context.services.db, channel)
    current = found.timetable if found else None
    if timetable != current:
        if current and context.command.pressed:
            refuse_press(context, f"A digest is already set up: {current.schedule}, {current.zone} time.")
        value = shorten(f"{timetable.schedule}, {timetable.zone} time", 400)
        tell_channel(context, channel, ChannelSetting(by=context.command.user, setting="digest", value=value))
    timetables.turn_on(context.services.db, channel, timetable, context.now)


def _turn_off(context: Context, channel: str) -> Drawn:
    if needing := [one for one in _watches(context, channel) if one.active and one.spec.digest]:
        edit = f"`/watch edit {', '.join(str(one.id) for one in needing[:50])} not in digest`"
        then = prose(f". After {edit} they alert instead, and the digest can be turned off.")
        return drawn(say("The digest stays on, since these tell nowhere else: ", *titles(needing), *then))
    if timetables.of(context.services.db, channel):
        tell_channel(context, channel, ChannelSetting(by=context.command.user, setting="digest"))
    timetables.turn_off(context.services.db, channel, context.now)
    return drawn(say("The digest in ", *place(channel), " is off. If changes were kept for it, a last one follows."))


def _watches(context: Context, channel: str) -> list[Mandate]:
    """Also those that ended or left in the running period."""
    found = timetables.of(context.services.db, channel)
    period = Period(channel=channel, since=found.since if found and found.since else context.now, until=context.now)
    return [stay.mandate for stay in context.services.gate.record(period).stays if stay.mandate.spec.noun == "watch"]


def _channel_and_rest(context: Context) -> tuple[str, str]:
    where = _WHERE.search(context.words)
    typed = (where[1] or where[2] or "me") if where else context.command.channel
    rest = _WHERE.sub(" ", context.words, count=1)
    return destination(context, typed, context.command.user), " ".join(rest.split()).strip(".!, ")


def _timetable(words: str, zone: str) -> Timetable:
    words = re.sub(
        r"(?i)^(?:weekly|every week)(?=,? (?:at )?\d)", "mondays", "daily" if words.lower() == "on" else words
    )
    schedule, zone = parse_schedule(words, zone)
    usual = {UNITS["day"]: timetables.DAILY, UNITS["week"]: timetables.WEEKLY}
    if isinstance(schedule, Every) and schedule.seconds in usual:
        schedule = usual[schedule.seconds]
    if not isinstance(schedule, Calendar):
        raise Problem("A digest comes at a time of day. Write it like `weekdays at 9am` or `fridays 16:00`.")
    return Timetable(schedule=schedule, zone=zone)


def _hours(words: str, zone: str) -> Hours:
    reader = Reader(tokenize(re.sub(r"(?i)(?<=[\dmhr]) ?[-–—] ?(?=\d)(?<!utc-)", " to ", words)))

    def a_time() -> time | None:
        reader.take("from|between|to|until|'?till?|and|→|-")
        return reader.attempt(lambda _: clock(reader, bare=True))

    start, end = a_time(), a_time()
    reader.take(",")
    typed = reader.attempt(zones.zone)
    if start is None or end is None or not reader.done:
        raise Problem(f"I did not understand those hours, so nothing was changed. {_HOURS}")
    if start == end:
        raise Problem("Quiet hours cannot end when they start. To hear nothing for a while, `/watch snooze`.")
    return Hours(start=start, end=end, zone=typed[0] if typed else zone)


def _described(channel: str, timetable: Timetable, now: datetime) -> Json | None:
    times = [moment(now := timetables.next_time(timetable, now), timetable.zone) for _ in range(3)]
    when = f" {timetable.schedule}, {timetable.zone} time. The next three: {', '.join(times)}."
    return say("The digest comes in ", *place(channel), when)


def _how_to_change(context: Context, channel: str) -> Json:
    here = context.command.user if context.command.channel[0] == "D" else context.command.channel
    there = "" if channel == here else "There, "
    return footnote(
        f"{there}`/watch digest weekdays at 8:30` changes the time, and `/watch digest now` shows it so far."
    )


def _named(channel: str) -> str:
    return "in dm" if channel[0] in "UW" else f"in <#{channel}>"
