"""A digest, in the order of what needs a person most."""

from collections import defaultdict
from zoneinfo import ZoneInfo

from bot.digests.batches import chunked
from bot.digests.drawing.coverage import _coverage_figures, _coverage_section, _render_downtime
from bot.digests.drawing.paging import _paginate, _Row, _Section
from bot.digests.gathering import REPORTED_OUTCOMES, DigestReport
from bot.digests.merging import DigestEntry, fair_share
from bot.drawing.blocks import (
    Inline,
    Json,
    Rendered,
    bold,
    footnote,
    format_time,
    header,
    line,
    link,
    paragraph,
    quote,
    render,
    rich_text,
    styled,
)
from bot.drawing.cards import card_status, permalink
from bot.drawing.proposals import proposal_summary
from bot.drawing.watches import watch_title
from shared.changes import Change
from shared.errands import SummaryPoint
from shared.periods import LocatedCard
from shared.proposals import ProposalState
from shared.text import pluralise, reveal_invisible, shorten

_MAX_FIRST_MESSAGE_ENTRIES = 10  # in the first message
_MAX_CHANGES_PER_ROW = 5  # of one item in one row

_DECIDED_ICONS = {
    ProposalState.DONE: "✅",
    ProposalState.NOT_DONE: "❌",
    ProposalState.REJECTED: "🚫",
    ProposalState.EXPIRED: "➖",
}


def render_digest(report: DigestReport, slack_url: str) -> list[Rendered]:
    """The message, and those for its thread."""
    since, name = format_time(report.since, report.zone), "Digest so far" if report.is_interim else "Digest"
    if report.is_uneventful:
        return [
            render(
                paragraph(
                    "☀️ ", bold(f"{name}: "), f"nothing to tell since {since}. {' · '.join(_coverage_figures(report))}."
                )
            )
        ]
    day = report.until.astimezone(ZoneInfo(report.zone))
    opening = [
        header(f"{name}, {day:%A} {day.day} {day:%B}"),
        footnote(f"{since} to {format_time(report.until, report.zone)}"),
        _render_downtime(report),
        _render_summary(report),
    ]
    sections = [
        _Section("Waiting", [_card_row(one, slack_url) for one in report.waiting]),
        _changes_section(report),
        _Section("Decided and done", [_card_row(one, slack_url) for one in report.decided]),
        _Section("Tasks", [_Row([one]) for one in report.tasks]),
        _coverage_section(report),
    ]
    return _paginate(opening, sections)


def _render_summary(report: DigestReport) -> Json | None:
    entries = {str(entry.id): entry for entry in report.entries}

    def drawn_point(point: SummaryPoint) -> Json | None:
        watches = dict.fromkeys(entries[id_].watch for id_ in point.items)
        return quote(_single_line(point.text, 300), bold(f"  {' '.join(f'#{id_}' for id_ in list(watches)[:10])}"))

    if not report.summary:
        return None
    partial = not all(report.mandates[entry.watch].spec.needs_model for entry in report.entries)
    heading = line(bold("In short"), ", by the model", ", for the watches that use it" if partial else None)
    return rich_text(heading, *map(drawn_point, report.summary))


def _card_row(placed: LocatedCard, slack_url: str) -> _Row:
    card, place = placed.card, placed.place
    url = permalink(slack_url, place)
    intent = link(url, shorten(card.proposal.action.heading(), 150))
    summary = proposal_summary(card, 60, name_editor=card.state not in _DECIDED_ICONS)
    what: list[Inline] = [intent, " for ", *watch_title(card.mandate), *summary]
    if card.state not in _DECIDED_ICONS:
        return _Row([line(*what, "\n", *card_status(card))])
    # Naming who approved it would ping them, for something that needs nobody.
    cause = f" {_single_line(card.cause, 200)}" if card.cause else None
    at = format_time(card.changed_at, card.mandate.spec.zone)
    return _Row([line(*what, "\n", bold(f"{_DECIDED_ICONS[card.state]} {card.state.capitalize()}"), f" {at}.", cause)])


def _changes_section(report: DigestReport) -> _Section:
    by_watch: defaultdict[int, list[DigestEntry]] = defaultdict(list)
    for entry in sorted(report.entries, key=lambda entry: (entry.rank, entry.watch)):
        by_watch[entry.watch].append(entry)
    share, rows = fair_share([len(entries) for entries in by_watch.values()], _MAX_FIRST_MESSAGE_ENTRIES), []
    for watch, entries in by_watch.items():
        under = line(*watch_title(report.mandates[watch]), f" · {len(entries):,} entries" if entries[1:] else None)
        for index, entry in enumerate(entries):
            first, *rest = _render_entry(entry)
            rows.append(_Row([first], under, index < share or entry.rank == 0))
            rows += [_Row([more], under, in_first_message=False) for more in rest]
    for watch, number in report.unlisted_counts.items():
        more = f" has {pluralise(number, 'more change')}, already posted in alerts or cards."
        rows.append(_Row([line(*watch_title(report.mandates[watch]), more)]))
    total = sum(report.outcome_counts[fate] for fate in REPORTED_OUTCOMES)
    return _Section(pluralise(total, "change"), rows, max_rows=_MAX_FIRST_MESSAGE_ENTRIES)


def _render_entry(entry: DigestEntry) -> list[Json | None]:
    """The item's latest changes, and then its earlier ones for the thread."""
    latest, earlier = entry.changes[-_MAX_CHANGES_PER_ROW:], entry.changes[:-_MAX_CHANGES_PER_ROW]
    parts: list[Inline] = ["🚨 " if entry.rank == 0 else None, *_render_changes(latest)]
    notes = []
    if entry.change_count > len(entry.changes):
        notes.append(f"changed {entry.change_count:,} times")
    if earlier:
        notes.append(f"{pluralise(len(earlier), 'earlier change')} in the thread")
    if entry.other_watches:
        notes.append(f"also in {', '.join(f'#{id_}' for id_ in entry.other_watches[:20])}")
    if entry.unjudged:
        notes.append("not judged, so please read it yourself")
    parts.append(f" ({'; '.join(notes)})" if notes else None)
    if verdict := entry.verdict:
        doubt = "❔ The model is not sure: " if verdict.unsure else None
        parts += ["\n", doubt, styled(_single_line(verdict.reason, 200), "italic")]
    return [quote(*parts), *(quote(*_render_changes(some)) for some in chunked(earlier, _MAX_CHANGES_PER_ROW))]


def _render_changes(changes: list[Change]) -> list[Inline]:
    parts: list[Inline] = []
    named = None
    for index, change in enumerate(changes):
        parts += ["\n" if index else None, *_render_change(change, (change.title, change.link) != named, len(changes))]
        named = change.title, change.link
    return parts


def _render_change(change: Change, named: bool, steps: int) -> list[Inline]:
    url = change.link if len(change.link or "") < 2000 // steps else None
    longest = 140 if change.link or steps > 1 else 400  # what has a link is for skimming
    name, old, new = (
        _single_line(change.title, 200),
        _single_line(change.old, longest),
        _single_line(change.new, longest),
    )
    heading = (link(url, name or "Link") if url else bold(name)) if named else None
    text: list[Inline] = [styled(old, "strike"), " → " if old and new else None, new]
    if change.old == change.new:
        text = [new, ", as before" if new else None]
    between = None if not (heading and (old or new)) else ": " if len(name + old + new) < 100 else "\n"
    return [heading, between, *text, " (gone)" if change.kind == "gone" else None]


def _single_line(text: str, limit: int) -> str:
    return shorten(reveal_invisible(" ".join(text[: 4 * limit].split())), limit)
