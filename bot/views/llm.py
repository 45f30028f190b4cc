"""Renders the model's verdicts, memory, trials and translations.

The model's words are always quoted, since a source may have planted them.
"""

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
from bot.views.watches import quote_change, watch_title
from shared.jobs.llm import TrialDifference, TrialResult
from shared.jobs.outbox import AlertVerdict, UnjudgedNotice
from shared.protocol.mandates import Mandate
from shared.reading.changes import WatchMemory
from shared.tables.spending import format_dollars
from shared.text import pluralise, reveal_invisible, shorten
from shared.watches import Spec

MAX_SHOWN_DIFFERENCES = 10


def verdict_quote(verdict: AlertVerdict) -> Json | None:
    if verdict.unsure:
        label = "❔ The model is not sure: "
    elif verdict.urgent:
        label = "🚨 Urgent: "
    else:
        label = "Why: "
    return quote(bold(label), styled(shorten(reveal_invisible(verdict.reason), 300), "italic"))


def feedback_buttons(mandate: Mandate, verdicts: list[AlertVerdict]) -> list[Json | None]:
    rows = " ".join(str(verdict.row) for verdict in verdicts[:10])
    labels = ("Useful", "Not useful") if verdicts else ()
    return [command_button(label, f"memory {mandate.id} {label.lower()} {rows}") for label in labels]


def render_unjudged(mandate: Mandate, notice: UnjudgedNotice) -> Rendered:
    cause = shorten(reveal_invisible(notice.cause), 400).rstrip(".")
    waiting = f" has {pluralise(notice.count, 'change')} not yet judged: {cause}."
    if notice.changes:
        next_step = "I have stopped asking the model, so please read the changes yourself."
        if mandate.active:
            next_step += f" `/watch edit {mandate.id} …` starts over."
    elif notice.until:
        resumes_at = format_time(notice.until, mandate.spec.zone)
        next_step = f"Changes are kept, and judging resumes on {resumes_at}. See `/watch cost`."
    else:
        next_step = "Changes are kept, and I keep trying."
    quotes = [quote_change(change, 400) for change in notice.changes]
    return render(
        rich_text(line("⏳ ", user_mention(mandate.owner), ", ", *watch_title(mandate), waiting), *quotes),
        footnote(next_step),
    )


def render_memory(mandate: Mandate, memory: WatchMemory) -> Rendered:
    examples = []
    for example in memory.examples:
        reason = f"({example.reason})" if example.reason else ""
        examples.append(f"{'Useful' if example.useful else 'Not useful'}: {example.change} {reason}")
    parts = {"Open points": memory.points, "Recent decisions": memory.decisions, "Your examples": examples}
    sections = [
        rich_text(line(bold(name)), *(quote(shorten(reveal_invisible(entry), 450)) for entry in entries[:10]))
        for name, entries in parts.items()
        if entries
    ]
    if not sections:
        return render(paragraph(*watch_title(mandate), " remembers nothing."))
    clear = command_button("Clear it", f"memory {mandate.id} clear")
    return render(
        paragraph("What the model is given with each change of ", *watch_title(mandate), ":"),
        *sections,
        button_row(clear),
    )


def render_trial(mandate: Mandate, spec: Spec, clauses: str, slower: bool, result: TrialResult) -> Rendered:
    """Render the result of `/watch try`.

    `clauses` is the edit that was tried. With `slower`, accepting it also slows the schedule to every 10 minutes.
    """
    if not result.tried:
        return render(paragraph(*watch_title(mandate), " has no stored changes yet, so there is nothing to try it on."))
    if result.from_history:
        sample = f"last {pluralise(result.tried, 'change')}"
    else:
        sample = f"latest {pluralise(result.tried, 'item')}"
    listed = result.differences[:MAX_SHOWN_DIFFERENCES]
    more = len(result.differences) - MAX_SHOWN_DIFFERENCES
    same = " That is the same as before." if result.from_history and not (listed or result.unjudged) else ""
    unjudged = f"{pluralise(result.unjudged, 'change')} not yet judged: {shorten(reveal_invisible(result.cause), 400)}"
    label = "Use it"
    if slower:
        label = "Use it, every 10 minutes"
        clauses = f"{clauses} every 10m"
    return render(
        paragraph(
            f"Of the {sample} of ", *watch_title(mandate), f", {result.would_tell:,} would have been reported.{same}"
        ),
        *(_difference_block(difference, spec.zone) for difference in listed),
        rich_text(
            line(f"And {pluralise(more, 'more difference')}.") if more > 0 else None,
            line(unjudged) if result.unjudged else None,
        ),
        footnote(f"{_describe_cost(spec, result)} Nothing was changed or proposed."),
        button_row(command_button(label, f"edit {mandate.id} {clauses}")) if spec != mandate.spec else None,
    )


def render_translation(sentence: str, shown: str) -> Rendered:
    """Show the sentence that the model made from a free-form request, with a button to run it."""
    confirm = command_button("Set it up", sentence)
    return render(
        rich_text(line("The model reads that as:"), code_block(f"/watch {reveal_invisible(shown)}")),
        button_row(confirm),
    )


def _difference_block(difference: TrialDifference, zone: str) -> Json | None:
    change = difference.change
    when = f", {format_time(difference.at, zone)}" if difference.at else ""
    return rich_text(
        line(bold("Would be reported" if difference.tell else "Would no longer be reported"), when),
        quote_change(change, 200),
        quote(styled(shorten(reveal_invisible(difference.reason), 300), "italic")),
    )


def _describe_cost(spec: Spec, result: TrialResult) -> str:
    if not spec.needs_model:
        return "It needs no model, and costs nothing."
    if result.check_cost is None:
        return "Nothing was judged, so its cost cannot be estimated."
    if result.checks_a_month is None:
        return f"Judging these cost {format_dollars(result.check_cost)}; a monthly estimate needs more history."
    monthly = format_dollars(round(result.check_cost * result.checks_a_month))
    return (
        f"Expected cost: about {monthly} a month, with changes in {pluralise(round(result.checks_a_month), 'check')}."
    )
