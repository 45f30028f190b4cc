"""What the model said, remembers and would have said. Its words are quoted, since a source may have put them there."""

from bot.drawing.blocks import (
    Drawn,
    Json,
    body,
    bold,
    buttons,
    command_button,
    drawn,
    footnote,
    line,
    moment,
    quote,
    say,
    styled,
    user,
    verbatim,
)
from bot.drawing.watches import old_to_new, title
from shared.changes import Memory
from shared.errands import Difference, TrialResult
from shared.mandates import Mandate
from shared.outbox import Judged, Unjudged
from shared.spending import dollars
from shared.text import count, shorten, visible
from shared.watches import Spec

MOST_DIFFERENCES = 10


def verdict(judged: Judged) -> Json | None:
    mark = "❔ The model is not sure: " if judged.unsure else "🚨 Urgent: " if judged.urgent else "Why: "
    return quote(bold(mark), styled(shorten(visible(judged.reason), 300), "italic"))


def feedback(mandate: Mandate, judged: list[Judged]) -> list[Json | None]:
    rows = " ".join(str(one.row) for one in judged[:10])
    labels = ("Useful", "Not useful") if judged else ()
    return [command_button(label, f"memory {mandate.id} {label.lower()} {rows}") for label in labels]


def draw_unjudged(mandate: Mandate, notice: Unjudged) -> Drawn:
    waiting = f" has {count(notice.count, 'change')} not yet judged: {shorten(visible(notice.cause), 400).rstrip('.')}."
    if notice.changes:
        then = "I have stopped asking, so please read for yourself."
        then += f" `/watch edit {mandate.id} …` starts over." * mandate.active
    elif notice.until:
        then = f"Changes are kept, and judged from {moment(notice.until, mandate.spec.zone)}. See `/watch cost`."
    else:
        then = "Changes are kept, and I keep trying."
    shown = [
        old_to_new(shorten(one.old, 400), shorten(one.new, 400), one.link, shorten(one.title, 200))
        for one in notice.changes
    ]
    return drawn(body(line("⏳ ", user(mandate.owner), ", ", *title(mandate), waiting), *shown), footnote(then))


def draw_memory(mandate: Mandate, memory: Memory) -> Drawn:
    examples = [
        f"{'Useful' if one.useful else 'Not useful'}: {one.change} {one.reason and f'({one.reason})'}"
        for one in memory.examples
    ]
    parts = {"Open points": memory.points, "Recent decisions": memory.decisions, "Your examples": examples}
    shown = [
        body(line(bold(name)), *(quote(shorten(visible(entry), 450)) for entry in entries[:10]))
        for name, entries in parts.items()
        if entries
    ]
    if not shown:
        return drawn(say(*title(mandate), " remembers nothing."))
    clear = command_button("Clear it", f"memory {mandate.id} clear")
    return drawn(say("What the model is told with each change of ", *title(mandate), ":"), *shown, buttons(clear))


def draw_trial(mandate: Mandate, spec: Spec, words: str, slower: bool, result: TrialResult) -> Drawn:
    if not result.tried:
        return drawn(say(*title(mandate), " has no stored changes yet, so there is nothing to try it on."))
    what = f"last {count(result.tried, 'change')}" if result.from_history else f"latest {count(result.tried, 'item')}"
    listed, more = result.differences[:MOST_DIFFERENCES], len(result.differences) - MOST_DIFFERENCES
    same = " That is just as it was." if result.from_history and not (listed or result.unjudged) else ""
    unjudged = f"{count(result.unjudged, 'change')} not yet judged: {shorten(visible(result.cause), 400)}"
    label, words = ("Use it, every 10 minutes", f"{words} every 10m") if slower else ("Use it", words)
    return drawn(
        say(f"Of the {what} of ", *title(mandate), f", {result.would_tell:,} would have been told.{same}"),
        *(_difference(one, spec.zone) for one in listed),
        body(
            line(f"And {count(more, 'more difference')}.") if more > 0 else None,
            line(unjudged) if result.unjudged else None,
        ),
        footnote(f"{_cost(spec, result)} Nothing was changed or proposed."),
        buttons(command_button(label, f"edit {mandate.id} {words}")) if spec != mandate.spec else None,
    )


def draw_reading(sentence: str, shown: str) -> Drawn:
    confirm = command_button("Set it up", sentence)
    return drawn(body(line("The model reads that as:"), verbatim(f"/watch {visible(shown)}")), buttons(confirm))


def _difference(one: Difference, zone: str) -> Json | None:
    change, when = one.change, f", {moment(one.at, zone)}" if one.at else ""
    return body(
        line(bold("Would be told" if one.tell else "Would no longer be told"), when),
        old_to_new(shorten(change.old, 200), shorten(change.new, 200), change.link, shorten(change.title, 200)),
        quote(styled(shorten(visible(one.reason), 300), "italic")),
    )


def _cost(spec: Spec, result: TrialResult) -> str:
    if not spec.judged:
        return "It needs no model, and costs nothing."
    if result.check_cost is None:
        return "Nothing was judged, so there is no figure for its cost."
    if result.checks_a_month is None:
        return f"Judging these cost {dollars(result.check_cost)}; a monthly figure needs a history."
    monthly = dollars(round(result.check_cost * result.checks_a_month))
    return f"Expected cost: about {monthly} a month, with news in {count(round(result.checks_a_month), 'check')}."
