"""A digest, in the order of what needs a person most."""

from collections import defaultdict
from zoneinfo import ZoneInfo

from bot.digests.batches import batches
from bot.digests.drawing.coverage import coverage_section, figures, offline
from bot.digests.drawing.paging import Row, Section, paged
from bot.digests.gathering import NEWS, Report
from bot.digests.merging import Entry, fair_share
from bot.drawing.blocks import (
    Drawn,
    Json,
    Part,
    body,
    bold,
    drawn,
    footnote,
    header,
    line,
    link,
    moment,
    quote,
    say,
    styled,
)
from bot.drawing.cards import permalink, status
from bot.drawing.proposals import proposal_summary
from bot.drawing.watches import title
from shared.changes import Change
from shared.errands import Point
from shared.periods import PlacedCard
from shared.proposals import State
from shared.text import count, shorten, visible

MOST_ENTRIES = 10  # in the first message
MOST_STEPS = 5  # of one item in one row

_DECIDED = {State.DONE: "✅", State.NOT_DONE: "❌", State.REJECTED: "🚫", State.EXPIRED: "➖"}


def draw_digest(report: Report, slack_url: str) -> list[Drawn]:
    """The message, and those for its thread."""
    since, name = moment(report.since, report.zone), "Digest so far" if report.running else "Digest"
    if report.quiet:
        return [drawn(say("☀️ ", bold(f"{name}: "), f"nothing to tell since {since}. {' · '.join(figures(report))}."))]
    day = report.until.astimezone(ZoneInfo(report.zone))
    opening = [
        header(f"{name}, {day:%A} {day.day} {day:%B}"),
        footnote(f"{since} to {moment(report.until, report.zone)}"),
        offline(report),
        _summary(report),
    ]
    sections = [
        Section("Waiting", [_card(one, slack_url) for one in report.waiting]),
        _changed(report),
        Section("Decided and done", [_card(one, slack_url) for one in report.decided]),
        Section("Tasks", [Row([one]) for one in report.tasks]),
        coverage_section(report),
    ]
    return paged(opening, sections)


def _summary(report: Report) -> Json | None:
    entries = {str(entry.id): entry for entry in report.entries}

    def drawn_point(point: Point) -> Json | None:
        watches = dict.fromkeys(entries[id_].watch for id_ in point.items)
        return quote(_flat(point.text, 300), bold(f"  {' '.join(f'#{id_}' for id_ in list(watches)[:10])}"))

    if not report.summary:
        return None
    partial = not all(report.mandates[entry.watch].spec.judged for entry in report.entries)
    heading = line(bold("In short"), ", by the model", ", for the watches that use it" if partial else None)
    return body(heading, *map(drawn_point, report.summary))


def _card(placed: PlacedCard, slack_url: str) -> Row:
    card, place = placed.card, placed.place
    url = permalink(slack_url, place)
    intent = link(url, shorten(card.proposal.action.intent(), 150))
    summary = proposal_summary(card, 60, name_editor=card.state not in _DECIDED)
    what: list[Part] = [intent, " for ", *title(card.mandate), *summary]
    if card.state not in _DECIDED:
        return Row([line(*what, "\n", *status(card))])
    # Naming who approved it would ping them, for something that needs nobody.
    cause = f" {_flat(card.cause, 200)}" if card.cause else None
    at = moment(card.changed_at, card.mandate.spec.zone)
    return Row([line(*what, "\n", bold(f"{_DECIDED[card.state]} {card.state.capitalize()}"), f" {at}.", cause)])


def _changed(report: Report) -> Section:
    by_watch: defaultdict[int, list[Entry]] = defaultdict(list)
    for entry in sorted(report.entries, key=lambda entry: (entry.rank, entry.watch)):
        by_watch[entry.watch].append(entry)
    share, rows = fair_share([len(entries) for entries in by_watch.values()], MOST_ENTRIES), []
    for watch, entries in by_watch.items():
        under = line(*title(report.mandates[watch]), f" · {len(entries):,} entries" if entries[1:] else None)
        for index, entry in enumerate(entries):
            first, *rest = _entry(entry)
            rows.append(Row([first], under, index < share or entry.rank == 0))
            rows += [Row([more], under, first=False) for more in rest]
    for watch, number in report.unlisted.items():
        more = f" has {count(number, 'more change')}, already posted in alerts or cards."
        rows.append(Row([line(*title(report.mandates[watch]), more)]))
    total = sum(report.fates[fate] for fate in NEWS)
    return Section(count(total, "change"), rows, most=MOST_ENTRIES)


def _entry(entry: Entry) -> list[Json | None]:
    """The item's latest changes, and then its earlier ones for the thread."""
    latest, earlier = entry.changes[-MOST_STEPS:], entry.changes[:-MOST_STEPS]
    parts: list[Part] = ["🚨 " if entry.rank == 0 else None, *_steps(latest)]
    notes = []
    if entry.times > len(entry.changes):
        notes.append(f"changed {entry.times:,} times")
    if earlier:
        notes.append(f"{count(len(earlier), 'earlier change')} in the thread")
    if entry.also:
        notes.append(f"also in {', '.join(f'#{id_}' for id_ in entry.also[:20])}")
    if entry.unjudged:
        notes.append("not judged, so please read it yourself")
    parts.append(f" ({'; '.join(notes)})" if notes else None)
    if verdict := entry.verdict:
        doubt = "❔ The model is not sure: " if verdict.unsure else None
        parts += ["\n", doubt, styled(_flat(verdict.reason, 200), "italic")]
    return [quote(*parts), *(quote(*_steps(some)) for some in batches(earlier, MOST_STEPS))]


def _steps(changes: list[Change]) -> list[Part]:
    parts: list[Part] = []
    named = None
    for index, change in enumerate(changes):
        parts += ["\n" if index else None, *_change(change, (change.title, change.link) != named, len(changes))]
        named = change.title, change.link
    return parts


def _change(change: Change, named: bool, steps: int) -> list[Part]:
    url = change.link if len(change.link or "") < 2000 // steps else None
    longest = 140 if change.link or steps > 1 else 400  # what has a link is for skimming
    name, old, new = _flat(change.title, 200), _flat(change.old, longest), _flat(change.new, longest)
    heading = (link(url, name or "Link") if url else bold(name)) if named else None
    text: list[Part] = [styled(old, "strike"), " → " if old and new else None, new]
    if change.old == change.new:
        text = [new, ", as before" if new else None]
    between = None if not (heading and (old or new)) else ": " if len(name + old + new) < 100 else "\n"
    return [heading, between, *text, " (gone)" if change.kind == "gone" else None]


def _flat(text: str, limit: int) -> str:
    return shorten(visible(" ".join(text[: 4 * limit].split())), limit)
