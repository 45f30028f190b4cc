"""`/watch check | pause | snooze | resume | keep | delete`."""

import re

from bot import watches
from bot.commands import buttons
from bot.commands.context import Context
from bot.commands.telling import tell_owners
from bot.drawing.blocks import Drawn, Json, body, drawn, line, moment, prose, quote, reply, say
from bot.drawing.watches import title, titles
from bot.sentences.times import parse_moment
from shared.checks import await_checks, request_checks
from shared.errors import Problem
from shared.mandates import Ending, Mandate
from shared.tables import Check, Watch
from shared.text import shorten

MOST_SHOWN = 25


def check(context: Context) -> None:
    mandates, db = {one.id: one for one in context.only_watches()}, context.services.db
    requested = request_checks(db, list(mandates), context.now)
    resting = [one for one in mandates.values() if one.id not in requested]
    left_out = _left_out(resting) if resting else ""
    if not requested:
        raise Problem(left_out)

    def result() -> Drawn:
        try:
            made = list(await_checks(db, requested))
        except Problem:
            return reply("No worker is running, so I cannot check now. Tell the operator; the check stays requested.")
        made.sort(key=lambda one: not one[1] or one[1].outcome != "failed")
        lines = [part for one in made[:MOST_SHOWN] for part in _checked(mandates[one[0].id], *one, len(made) == 1)]
        more = len(made) - MOST_SHOWN
        return drawn(body(*lines, line(f"And {more:,} more.") if more > 0 else None, line(*prose(left_out))))

    context.answer_later(result)


def pause(context: Context, usual: str = "") -> Drawn:
    mandates, words = context.watches()
    zone, words = context.profile.zone, words.strip(".! ") or usual
    _refuse_bare_number("snooze" if usual else "pause", mandates, words)
    until = parse_moment(words, context.now, zone, start_of_day=True) if words else None
    buttons.check_snooze(context, mandates, until)
    tell_owners(context, mandates, "snoozed" if until else "paused", until)
    for mandate in mandates:
        watches.pause(context.services.db, mandate.id, until)
    resuming = _resuming(mandates)
    if until:
        then = f" until {moment(until, zone)}. Then I tell what changed meanwhile; {resuming} does so now."
        return drawn(say("Snoozed ", *titles(mandates), *prose(then)))
    return drawn(say("Paused ", *titles(mandates), *prose(f". {resuming} tells you what changed meanwhile.")))


def snooze(context: Context) -> Drawn:
    return pause(context, usual="1h")


def resume(context: Context) -> Drawn:
    mandates = context.only_watches()
    rows = watches.rows(context.services.db, [mandate.id for mandate in mandates])
    tell_owners(context, [one for one in mandates if one.id in rows and rows[one.id].state == "paused"], "resumed")
    if resumed := [one for one in mandates if watches.resume(context.services.db, one.id, context.now)]:
        return drawn(say("Resumed ", *titles(resumed), ". I am checking now."))
    return drawn(say("Not paused: ", *titles(mandates), "."))


def keep(context: Context) -> Drawn:
    return drawn(say("Keeping ", *titles(context.only_watches()), "."))


def delete(context: Context) -> Drawn:
    mandates = context.only_watches(exactly=True)
    if len(mandates) > 1 and not any(map(str.isdigit, context.words)):
        numbers = ", ".join(str(mandate.id) for mandate in mandates[:50])
        raise Problem(
            f"That cannot be undone, while `/watch pause all` can. If you are sure: `/watch delete {numbers}`"
        )
    buttons.check_delete(context, mandates)
    tell_owners(context, mandates, "deleted")  # first, since a repeated command no longer finds an ended watch
    for mandate in mandates:
        # The row goes first: until the mandate has ended, the watch is still listed and this can be repeated.
        watches.end(context.services.db, mandate.id)
        watches.abandon_unjudged(context.services.db, mandate.id, context.now)
        context.services.gate.end(mandate.id, Ending(by=context.command.user, reason="it was deleted"))
    cards = any(mandate.spec.then for mandate in mandates)
    return drawn(say("Deleted ", *titles(mandates), ". Cards that still waited are withdrawn." if cards else "."))


def _refuse_bare_number(command: str, mandates: list[Mandate], words: str) -> None:
    """In `snooze 21 30`, the 30 could be minutes or another watch."""
    if not (bare := re.fullmatch(r"([0-9]{1,9}(?:[ ,]+[0-9]{1,9}){0,20})( [0-9]{1,4}[mhdw])?", words)):
        return
    named = ", ".join(str(mandate.id) for mandate in mandates[:MOST_SHOWN])
    several = f"`/watch {command} {named}, {', '.join(re.findall('[0-9]+', bare[1]))}{bare[2] or ''}`"
    if words.isdigit():
        raise Problem(
            f"Is {words} a time or a watch? Write `/watch {command} {named} {words}m` for {words} minutes, "
            f"or {several} for watch #{words} too. Nothing was done."
        )
    raise Problem(f"Put commas between the watches, as in {several}, and give a time its unit. Nothing was done.")


def _resuming(mandates: list[Mandate]) -> str:
    return f"`/watch resume {', '.join(str(mandate.id) for mandate in mandates[:MOST_SHOWN])}`"


def _left_out(paused: list[Mandate]) -> str:
    if len(paused) == 1:
        return f"Watch #{paused[0].id} is paused. {_resuming(paused)} checks it at once."
    return f"{len(paused):,} watches are paused. {_resuming(paused)} checks them at once."


def _checked(mandate: Mandate, watch: Watch, made: Check | None, in_full: bool) -> list[Json | None]:
    if made is None:
        return [line(*title(mandate), " was stopped before it could be checked.")]
    if made.outcome == "failed":
        return [line("⚠️ I could not check ", *title(mandate), f": {shorten(made.detail, 400)}")]
    outcome = {"baseline": "has its baseline", "changed": "has changed"}.get(made.outcome, "is unchanged")
    if in_full:
        return [line(*title(mandate), f" {outcome}, and reads:"), quote(shorten(watch.reading, 600))]
    return [line(*title(mandate), f" {outcome}.")]
