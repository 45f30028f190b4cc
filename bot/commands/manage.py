"""`/watch check | pause | snooze | resume | keep | delete`."""

import re

from bot import watches
from bot.commands.context import CommandContext
from bot.commands.notify import notify_owners
from bot.commands.validation import check_delete_button, check_snooze_button
from bot.grammar.parser import parse_datetime
from bot.views.blocks import (
    Json,
    Rendered,
    format_time,
    line,
    paragraph,
    quote,
    render,
    render_text,
    rich_text,
    trusted_markup,
)
from bot.views.watches import watch_title, watch_titles
from shared.errors import UserError
from shared.jobs.check_requests import await_checks, request_checks
from shared.protocol.mandates import EndMandateRequest, Mandate
from shared.tables.watches import CheckRow, Watch
from shared.text import shorten

MAX_SHOWN_WATCHES = 25


def handle_check(context: CommandContext) -> None:
    mandates = {one.id: one for one in context.parse_watches()}
    db = context.services.db
    requested = request_checks(db, list(mandates), context.now)
    resting = [one for one in mandates.values() if one.id not in requested]
    left_out = _paused_note(resting) if resting else ""
    if not requested:
        raise UserError(left_out)

    def result() -> Rendered:
        try:
            made = list(await_checks(db, requested))
        except UserError:
            return render_text(
                "No worker is running, so I cannot check now. Tell the operator; the check stays requested."
            )
        made.sort(key=lambda one: not one[1] or one[1].outcome != "failed")
        lines = [
            part
            for one in made[:MAX_SHOWN_WATCHES]
            for part in _check_result_lines(mandates[one[0].id], *one, len(made) == 1)
        ]
        more = len(made) - MAX_SHOWN_WATCHES
        return render(
            rich_text(*lines, line(f"And {more:,} more.") if more > 0 else None, line(*trusted_markup(left_out)))
        )

    context.reply_later(result)


def handle_pause(context: CommandContext, usual: str = "") -> Rendered:
    mandates, words = context.parse_watches_and_rest()
    zone = context.profile.zone
    words = words.strip(".! ") or usual
    _refuse_bare_number("snooze" if usual else "pause", mandates, words)
    until = parse_datetime(words, context.now, zone, start_of_day=True) if words else None
    check_snooze_button(context, mandates, until)
    notify_owners(context, mandates, "snoozed" if until else "paused", until)
    for mandate in mandates:
        watches.pause_watch(context.services.db, mandate.id, until)
    resuming = _resume_command(mandates)
    if until:
        then = f" until {format_time(until, zone)}. Then I tell what changed meanwhile; {resuming} does so now."
        return render(paragraph("Snoozed ", *watch_titles(mandates), *trusted_markup(then)))
    return render(
        paragraph(
            "Paused ", *watch_titles(mandates), *trusted_markup(f". {resuming} tells you what changed meanwhile.")
        )
    )


def handle_snooze(context: CommandContext) -> Rendered:
    return handle_pause(context, usual="1h")


def handle_resume(context: CommandContext) -> Rendered:
    mandates = context.parse_watches()
    rows = watches.load_watches(context.services.db, [mandate.id for mandate in mandates])
    notify_owners(context, [one for one in mandates if one.id in rows and rows[one.id].state == "paused"], "resumed")
    if resumed := [one for one in mandates if watches.resume_watch(context.services.db, one.id, context.now)]:
        return render(paragraph("Resumed ", *watch_titles(resumed), ". I am checking now."))
    return render(paragraph("Not paused: ", *watch_titles(mandates), "."))


def handle_keep(context: CommandContext) -> Rendered:
    return render(paragraph("Keeping ", *watch_titles(context.parse_watches()), "."))


def handle_delete(context: CommandContext) -> Rendered:
    mandates = context.parse_watches(exactly=True)
    if len(mandates) > 1 and not any(map(str.isdigit, context.arguments)):
        numbers = ", ".join(str(mandate.id) for mandate in mandates[:50])
        raise UserError(
            f"That cannot be undone, while `/watch pause all` can. If you are sure: `/watch delete {numbers}`"
        )
    check_delete_button(context, mandates)
    notify_owners(context, mandates, "deleted")  # first, since a repeated command no longer finds an ended watch
    for mandate in mandates:
        # The row goes first: until the mandate has ended, the watch is still listed and this can be repeated.
        watches.end_watch(context.services.db, mandate.id)
        watches.abandon_unjudged(context.services.db, mandate.id, context.now)
        context.services.gate.end_mandate(
            mandate.id, EndMandateRequest(by=context.command.user, reason="it was deleted")
        )
    cards = any(mandate.spec.then for mandate in mandates)
    return render(
        paragraph("Deleted ", *watch_titles(mandates), ". Cards that still waited are withdrawn." if cards else ".")
    )


def _refuse_bare_number(command: str, mandates: list[Mandate], words: str) -> None:
    """In `snooze 21 30`, the 30 could be minutes or another watch."""
    if not (bare := re.fullmatch(r"([0-9]{1,9}(?:[ ,]+[0-9]{1,9}){0,20})( [0-9]{1,4}[mhdw])?", words)):
        return
    named = ", ".join(str(mandate.id) for mandate in mandates[:MAX_SHOWN_WATCHES])
    several = f"`/watch {command} {named}, {', '.join(re.findall('[0-9]+', bare[1]))}{bare[2] or ''}`"
    if words.isdigit():
        raise UserError(
            f"Is {words} a time or a watch? Write `/watch {command} {named} {words}m` for {words} minutes, "
            f"or {several} for watch #{words} too. Nothing was done."
        )
    raise UserError(f"Put commas between the watches, as in {several}, and give a time its unit. Nothing was done.")


def _resume_command(mandates: list[Mandate]) -> str:
    return f"`/watch resume {', '.join(str(mandate.id) for mandate in mandates[:MAX_SHOWN_WATCHES])}`"


def _paused_note(paused: list[Mandate]) -> str:
    if len(paused) == 1:
        return f"Watch #{paused[0].id} is paused. {_resume_command(paused)} checks it at once."
    return f"{len(paused):,} watches are paused. {_resume_command(paused)} checks them at once."


def _check_result_lines(mandate: Mandate, watch: Watch, made: CheckRow | None, in_full: bool) -> list[Json | None]:
    if made is None:
        return [line(*watch_title(mandate), " was stopped before it could be checked.")]
    if made.outcome == "failed":
        return [line("⚠️ I could not check ", *watch_title(mandate), f": {shorten(made.detail, 400)}")]
    outcome = {"baseline": "has its baseline", "changed": "has changed"}.get(made.outcome, "is unchanged")
    if in_full:
        return [line(*watch_title(mandate), f" {outcome}, and reads:"), quote(shorten(watch.reading, 600))]
    return [line(*watch_title(mandate), f" {outcome}.")]
