"""`/watch check | pause | snooze | resume | keep | delete`: the commands that leave a watch's spec unchanged."""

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
    with_code,
)
from bot.views.watches import watch_title, watch_titles
from shared.errors import UserError
from shared.jobs.check_requests import await_checks, request_checks
from shared.jobs.sign_in_attempts import allow_sign_in
from shared.protocol.mandates import EndMandateRequest, Mandate
from shared.tables.watches import CheckRow, Watch
from shared.text import shorten

MAX_SHOWN_WATCHES = 25


def handle_check(context: CommandContext) -> None:
    mandates = {mandate.id: mandate for mandate in context.parse_watches()}
    db = context.services.db
    allow_sign_in(db, [mandate.spec.using for mandate in mandates.values() if mandate.spec.using], context.now)
    requested = request_checks(db, list(mandates), context.now)
    paused = [mandate for mandate in mandates.values() if mandate.id not in requested]
    paused_note = _paused_note(paused) if paused else ""
    if not requested:
        raise UserError(paused_note)

    def render_results() -> Rendered:
        try:
            results = list(await_checks(db, requested))
        except UserError:
            return render_text(
                "No worker is running, so I cannot check now. Tell the operator; the check stays requested."
            )
        results.sort(key=lambda pair: not pair[1] or pair[1].outcome != "failed")  # failures first
        lines: list[Json | None] = []
        for watch, check in results[:MAX_SHOWN_WATCHES]:
            lines += _check_result_lines(mandates[watch.id], watch, check, in_full=len(results) == 1)
        more = len(results) - MAX_SHOWN_WATCHES
        return render(
            rich_text(*lines, line(f"And {more:,} more.") if more > 0 else None, line(*trusted_markup(paused_note)))
        )

    context.reply_later(render_results)


def handle_pause(context: CommandContext, default_duration: str = "") -> Rendered:
    mandates, words = context.parse_watches_and_rest()
    zone = context.profile.zone
    words = words.strip(".! ") or default_duration
    _refuse_bare_number("snooze" if default_duration else "pause", mandates, words)
    until = parse_datetime(words, context.now, zone, start_of_day=True) if words else None
    check_snooze_button(context, mandates, until)
    notify_owners(context, mandates, "snoozed" if until else "paused", until)
    for mandate in mandates:
        watches.pause_watch(context.services.db, mandate.id, until)
    resume_command = _resume_command(mandates)
    if until:
        end = format_time(until, zone)
        suffix = f" until {end}. I will then report what changed meanwhile. {resume_command} ends the snooze now."
        return render(paragraph("Snoozed ", *watch_titles(mandates), *trusted_markup(suffix)))
    return render(
        paragraph(
            "Paused ",
            *watch_titles(mandates),
            *trusted_markup(f". {resume_command} restarts checking and reports what changed."),
        )
    )


def handle_snooze(context: CommandContext) -> Rendered:
    return handle_pause(context, default_duration="1h")


def handle_resume(context: CommandContext) -> Rendered:
    mandates = context.parse_watches()
    rows = watches.load_watches(context.services.db, [mandate.id for mandate in mandates])
    notify_owners(
        context,
        [mandate for mandate in mandates if mandate.id in rows and rows[mandate.id].state == "paused"],
        "resumed",
    )
    if resumed := [
        mandate for mandate in mandates if watches.resume_watch(context.services.db, mandate.id, context.now)
    ]:
        return render(paragraph("Resumed ", *watch_titles(resumed), ". I am checking now."))
    return render(paragraph("Not paused: ", *watch_titles(mandates), "."))


def handle_keep(context: CommandContext) -> Rendered:
    """Confirm that the watches are still needed. Looking them up is what records the interest."""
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
        # End the row first. Until the mandate has ended, the watch is still listed, so a retry can find it.
        watches.end_watch(context.services.db, mandate.id)
        watches.abandon_unjudged(context.services.db, mandate.id, context.now)
        context.services.gate.end_mandate(
            mandate.id, EndMandateRequest(by=context.command.user, reason="it was deleted")
        )
    may_have_cards = any(mandate.spec.then for mandate in mandates)
    return render(
        paragraph("Deleted ", *watch_titles(mandates), ". Any waiting cards are withdrawn." if may_have_cards else ".")
    )


def _refuse_bare_number(command: str, mandates: list[Mandate], words: str) -> None:
    """Refuse a number without a unit: in `snooze 21 30`, the 30 could be minutes or another watch."""
    if not (match := re.fullmatch(r"([0-9]{1,9}(?:[ ,]+[0-9]{1,9}){0,20})( [0-9]{1,4}[mhdw])?", words)):
        return
    ids = ", ".join(str(mandate.id) for mandate in mandates[:MAX_SHOWN_WATCHES])
    example = f"`/watch {command} {ids}, {', '.join(re.findall('[0-9]+', match[1]))}{match[2] or ''}`"
    if words.isdigit():
        raise UserError(
            f"Is {words} a time or a watch? Write `/watch {command} {ids} {words}m` for {words} minutes, "
            f"or {example} for watch #{words} too. Nothing was done."
        )
    raise UserError(f"Put commas between the watches, as in {example}, and give a time its unit. Nothing was done.")


def _resume_command(mandates: list[Mandate]) -> str:
    return f"`/watch resume {', '.join(str(mandate.id) for mandate in mandates[:MAX_SHOWN_WATCHES])}`"


def _paused_note(paused: list[Mandate]) -> str:
    if len(paused) == 1:
        return f"Watch #{paused[0].id} is paused. {_resume_command(paused)} checks it at once."
    return f"{len(paused):,} watches are paused. {_resume_command(paused)} checks them at once."


def _check_result_lines(mandate: Mandate, watch: Watch, check: CheckRow | None, in_full: bool) -> list[Json | None]:
    if check is None:
        return [line(*watch_title(mandate), " was stopped before it could be checked.")]
    if check.outcome == "failed":
        return [line("⚠️ I could not check ", *watch_title(mandate), ": ", *with_code(shorten(check.detail, 400)))]
    outcome = {"baseline": "was checked for the first time", "changed": "has changed"}.get(
        check.outcome, "is unchanged"
    )
    if in_full:
        return [line(*watch_title(mandate), f" {outcome}, and reads:"), quote(shorten(watch.reading, 600))]
    return [line(*watch_title(mandate), f" {outcome}.")]
