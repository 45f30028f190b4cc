"""What was understood of a new or edited watch, and what its first check read."""

import re

from bot.drawing.blocks import (
    Json,
    Rendered,
    bold,
    button_row,
    command_button,
    footnote,
    format_time,
    line,
    link,
    quote,
    render,
    rich_text,
    user_mention,
)
from bot.drawing.watches import labelled_line, spec_lines, watch_title, watch_titles
from bot.sentences.writer import quote_text
from shared.mandates import Mandate
from shared.outbox import Confirmation
from shared.slack import escape_mrkdwn
from shared.tables import CheckRow
from shared.text import pluralise, reveal_invisible, shorten
from shared.watches import Spec

MAX_LISTED_FAILURES = 30

_INCIDENTS = re.compile("status|incident|outage", re.IGNORECASE)  # such a feed edits one item as an incident goes on


def render_confirmation(mandate: Mandate, first: Confirmation) -> Rendered:
    spec = mandate.spec
    if first.failure:
        now = [
            labelled_line(
                "⚠️ Could not check yet", shorten(reveal_invisible(first.failure), 600), " I will keep trying."
            )
        ]
    else:
        now = [line(bold("Now reads:")), quote(shorten(first.reading, 600))]
    watching = "✏️ Now watching " if first.edited else "👀 Watching "
    return render(
        rich_text(
            line(
                watching,
                *watch_title(mandate),
                " for ",
                user_mention(mandate.owner),
                ".",
                _already_met_note(spec) if first.holds else None,
            ),
            *now,
        ),
        rich_text(*spec_lines(mandate), labelled_line("Next check", format_time(first.next_check_at, spec.zone))),
        *_feed_suggestion(mandate, first.feed),
        button_row(command_button("Try the rule now", f"try {mandate.id}"))
        if spec.rule and not first.failure
        else None,
        footnote(f"`/watch check {mandate.id}` looks now, and `/watch delete {mandate.id}` ends it."),
    )


def render_new_watches(mandates: list[Mandate], first: dict[int, CheckRow]) -> Rendered:
    failed = [one for one in mandates if one.id in first and first[one.id].outcome == "failed"]
    waiting = [one for one in mandates if one.id not in first]
    fine = [one for one in mandates if one not in (*failed, *waiting)]
    numbers = ", ".join(str(one.id) for one in failed)
    return render(
        rich_text(
            line(f"👀 Watching {pluralise(len(mandates), 'source')} for ", user_mention(mandates[0].owner), "."),
            *spec_lines(mandates[0]),
        ),
        rich_text(
            *(
                line("⚠️ ", *watch_title(one), f": {shorten(reveal_invisible(first[one.id].detail), 200)}")
                for one in failed[:MAX_LISTED_FAILURES]
            )
        ),
        footnote(f"I could not check these, and keep trying. To end them: `/watch delete {numbers}`")
        if failed
        else None,
        rich_text(
            labelled_line("Read well", ", ".join(f"#{one.id}" for one in fine)) if fine else None,
            labelled_line("Not checked yet", ", ".join(f"#{one.id}" for one in waiting)) if waiting else None,
        ),
        footnote(f"`/watch show {mandates[0].id}` has what one of them reads."),
    )


def render_new_owner(mandates: list[Mandate]) -> Rendered:
    return render(
        rich_text(line("🤝 ", user_mention(mandates[0].owner), " now owns ", *watch_titles(mandates), ".")),
        footnote(f"`/watch list` has them all, and `/watch show {mandates[0].id}` what one of them does."),
    )


def _already_met_note(spec: Spec) -> str | None:
    if spec.test != "drops":
        return " The condition already holds. I will tell you the next time it becomes true."
    return " The condition already holds, so any drop counts." if spec.condition and spec.condition.number else None


def _feed_suggestion(mandate: Mandate, feed: str | None) -> list[Json | None]:
    spec, shown = mandate.spec, link(feed)
    if not isinstance(shown, dict) or spec.select or spec.then or spec.test not in (None, "contains"):
        return []
    edits = " with edits" * bool(_INCIDENTS.search(shown["url"]))
    use = command_button(
        "Watch the feed instead", f"edit {mandate.id} {escape_mrkdwn(quote_text(shown['url']))}{edits}"
    )
    return [rich_text(line("This page offers a feed, which tells new items more surely: ", shown)), button_row(use)]
