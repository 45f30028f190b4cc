"""What the model said, remembers and would have said. Its words are quoted, since a source may have put them there."""

from bot.views.blocks import (
    Json,
    Rendered,
    bold,
    button_row,
    code_block,
    command_button,
    footnote,
    format_time,
    line,
    paragraph,
    quote,
    render,
    rich_text,
    styled,
    user_mention,
)
from bot.views.watches import change_quote, watch_title
from shared.jobs.llm import TrialDifference, TrialResult
from shared.jobs.outbox import AlertVerdict, UnjudgedNotice
from shared.protocol.mandates import Mandate
from shared.reading.changes import WatchMemory
from shared.tables.spending import format_dollars
from shared.text import pluralise, reveal_invisible, shorten
from shared.watches import Spec

MAX_SHOWN_DIFFERENCES = 10


def verdict_quote(judged: AlertVerdict) -> Json | None:
    mark = "❔ The model is not sure: " if judged.unsure else "🚨 Urgent: " if judged.urgent else "Why: "
    return quote(bold(mark), styled(shorten(reveal_invisible(judged.reason), 300), "italic"))


def feedback_buttons(mandate: Mandate, judged: list[AlertVerdict]) -> list[Json | None]:
    rows = " ".join(str(one.row) for one in judged[:10])
    labels = ("Useful", "Not useful") if judged else ()
    return [command_button(label, f"memory {mandate.id} {label.lower()} {rows}") for label in labels]


def render_unjudged(mandate: Mandate, notice: UnjudgedNotice) -> Rendered:
    waiting = f" has {pluralise(notice.count, 'change')} not yet judged: {shorten(reveal_invisible(notice.cause), 400).rstrip('.')}."
    if notice.changes:
        then = "I have stopped asking, so please read for yourself."
        then += f" `/watch edit {mandate.id} …` starts over." * mandate.active
    elif notice.until:
        then = f"Changes are kept, and judged from {format_time(notice.until, mandate.spec.zone)}. See `/watch cost`."
    else:
        then = "Changes are kept, and I keep trying."
    shown = [
        change_quote(shorten(one.old, 400), shorten(one.new, 400), one.link, shorten(one.title, 200))
        for one in notice.changes
    ]
    return render(
        rich_text(line("⏳ ", user_mention(mandate.owner), ", ", *watch_title(mandate), waiting), *shown),
        footnote(then),
    )


def render_memory(mandate: Mandate, memory: WatchMemory) -> Rendered:
    examples = [
        f"{'Useful' if one.useful else 'Not useful'}: {one.change} {one.reason and f'({one.reason})'}"
        for one in memory.examples
    ]
    parts = {"Open points": memory.points, "Recent decisions": memory.decisions, "Your examples": examples}
    shown = [
        rich_text(line(bold(name)), *(quote(shorten(reveal_invisible(entry), 450)) for entry in entries[:10]))
        for name, entries in parts.items()
        if entries
    ]
    if not shown:
        return render(paragraph(*watch_title(mandate), " remembers nothing."))
    clear = command_button("Clear it", f"memory {mandate.id} clear")
    return render(
        paragraph("What the model is told with each change of ", *watch_title(mandate), ":"), *shown, button_row(clear)
    )


def render_trial(mandate: Mandate, spec: Spec, words: str, slower: bool, result: TrialResult) -> Rendered:
    if not result.tried:
        return render(paragraph(*watch_title(mandate), " has no stored changes yet, so there is nothing to try it on."))
    what = (
        f"last {pluralise(result.tried, 'change')}"
        if result.from_history
        else f"latest {pluralise(result.tried, 'item')}"
    )
    listed = result.differences[:MAX_SHOWN_DIFFERENCES]
    more = len(result.differences) - MAX_SHOWN_DIFFERENCES
    same = " That is just as it was." if result.from_history and not (listed or result.unjudged) else ""
    unjudged = f"{pluralise(result.unjudged, 'change')} not yet judged: {shorten(reveal_invisible(result.cause), 400)}"
    label, words = ("Use it, every 10 minutes", f"{words} every 10m") if slower else ("Use it", words)
    return render(
        paragraph(f"Of the {what} of ", *watch_title(mandate), f", {result.would_tell:,} would have been told.{same}"),
        *(_difference_block(one, spec.zone) for one in listed),
        rich_text(
            line(f"And {pluralise(more, 'more difference')}.") if more > 0 else None,
            line(unjudged) if result.unjudged else None,
        ),
        footnote(f"{_describe_cost(spec, result)} Nothing was changed or proposed."),
        button_row(command_button(label, f"edit {mandate.id} {words}")) if spec != mandate.spec else None,
    )


def render_translation(sentence: str, shown: str) -> Rendered:
    confirm = command_button("Set it up", sentence)
    return render(
        rich_text(line("The model reads that as:"), code_block(f"/watch {reveal_invisible(shown)}")),
        button_row(confirm),
    )


def _difference_block(one: TrialDifference, zone: str) -> Json | None:
    change = one.change
    when = f", {format_time(one.at, zone)}" if one.at else ""
    return rich_text(
        line(bold("Would be told" if one.tell else "Would no longer be told"), when),
        change_quote(shorten(change.old, 200), shorten(change.new, 200), change.link, shorten(change.title, 200)),
        quote(styled(shorten(reveal_invisible(one.reason), 300), "italic")),
    )


def _describe_cost(spec: Spec, result: TrialResult) -> str:
    if not spec.needs_model:
        return "It needs no model, and costs nothing."
    if result.check_cost is None:
        return "Nothing was judged, so there is no figure for its cost."
    if result.checks_a_month is None:
        return f"Judging these cost {format_dollars(result.check_cost)}; a monthly figure needs a history."
    monthly = format_dollars(round(result.check_cost * result.checks_a_month))
    return f"Expected cost: about {monthly} a month, with news in {pluralise(round(result.checks_a_month), 'check')}."
