"""Renders a digest, with the sections that most need attention first.

A long digest is split to fit Slack's limits: the first message has the start of each section, and the rest goes in its
thread.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from zoneinfo import ZoneInfo

from bot.digests.coverage import CoverageGap
from bot.digests.entries import DigestEntry, fair_share
from bot.digests.report import REPORTED_OUTCOMES, DigestReport
from bot.views.blocks import (
    Inline,
    Json,
    Rendered,
    bold,
    footnote,
    format_rough_duration,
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
from bot.views.cards import card_status, follow_status, permalink, proposal_summary
from bot.views.watches import watch_title
from shared.database import chunked
from shared.jobs.llm import SummaryPoint
from shared.protocol.proposals import ProposalState
from shared.protocol.queries import LocatedCard
from shared.reading.changes import Change
from shared.tables.spending import format_dollars
from shared.text import pluralise, reveal_invisible, shorten

# Slack refuses blocks that are too long but does not document the limit, so this leaves a wide margin.
MAX_MESSAGE_SIZE = 11_000  # characters of JSON in one message

_MAX_FIRST_MESSAGE_ENTRIES = 10
_MAX_CHANGES_PER_ROW = 5
_GAP_ORDER = ("not OK", "failing", "overdue", "not running", "unjudged", "ended", "moved")
_DECIDED_ICONS = {
    ProposalState.DONE: "✅",
    ProposalState.NOT_DONE: "❌",
    ProposalState.REJECTED: "🚫",
    ProposalState.EXPIRED: "➖",
}


@dataclass(frozen=True)
class _Row:
    lines: list[Json | None]
    subheading: Json | None = None  # shared with neighbouring rows, and shown once above them
    in_first_message: bool = True  # it goes in the first message if it fits


@dataclass(frozen=True)
class _Section:
    heading: str
    rows: list[_Row]
    intro: list[Json | None] = field(default_factory=list)  # always in the first message
    max_rows: int = 5  # rows in the first message


def render_digest(report: DigestReport, slack_url: str) -> list[Rendered]:
    """Return the digest's first message, followed by the messages for its thread."""
    since = format_time(report.since, report.zone)
    name = "Digest so far" if report.is_interim else "Digest"
    if report.is_uneventful:
        figures = " · ".join(_coverage_figures(report))
        return [render(paragraph("☀️ ", bold(f"{name}: "), f"nothing to report since {since}. {figures}."))]
    day = report.until.astimezone(ZoneInfo(report.zone))
    opening = [
        header(f"{name}, {day:%A} {day.day} {day:%B}"),
        footnote(f"{since} to {format_time(report.until, report.zone)}"),
        _render_downtime(report),
        _render_summary(report),
    ]
    sections = [
        _Section("Waiting", [_card_row(located, slack_url) for located in report.waiting]),
        _changes_section(report),
        _Section("Decisions and actions", [_card_row(located, slack_url) for located in report.decided]),
        _Section("Tasks", [_Row([task_line]) for task_line in report.tasks]),
        _coverage_section(report),
    ]
    return _paginate(opening, sections)


def _paginate(opening: list[Json | None], sections: list[_Section]) -> list[Rendered]:
    sections = [section for section in sections if section.rows or section.intro]
    shown = _choose_first_rows(
        sections,
        MAX_MESSAGE_SIZE - _json_size([opening, [section.intro for section in sections]]) - 400 * len(sections),
    )
    blocks = list(opening)
    rest = []
    for section, chosen in zip(sections, shown, strict=True):
        first_rows = [row for index, row in enumerate(section.rows) if index in chosen]
        other_rows = [row for index, row in enumerate(section.rows) if index not in chosen]
        blocks += [{"type": "divider"}, rich_text(line(bold(section.heading)), *section.intro, *_row_lines(first_rows))]
        blocks.append(footnote(f"{len(other_rows):,} more in the thread.") if other_rows else None)
        rest += [(section.heading, page) for page in _split_into_pages(other_rows)]
    thread = [
        render(
            rich_text(line(bold(f"{heading}, continued")), *_row_lines(page)), footnote(f"Part {number} of {len(rest)}")
        )
        for number, (heading, page) in enumerate(rest, 1)
    ]
    return [render(*blocks), *thread]


def _choose_first_rows(sections: list[_Section], space_left: int) -> list[set[int]]:
    """Choose each section's rows for the first message. Sections take turns, so that none crowds out the others."""
    wanted = [
        [index for index, row in enumerate(section.rows) if row.in_first_message][: section.max_rows]
        for section in sections
    ]
    shown: list[set[int]] = [set() for _ in sections]
    for position in range(max(map(len, wanted), default=0)):
        for section, indexes, chosen in zip(sections, wanted, shown, strict=True):
            if position == len(chosen) < len(indexes):
                size = _json_size(list(_row_lines([section.rows[index] for index in indexes[: position + 1]])))
                size -= _json_size(list(_row_lines([section.rows[index] for index in indexes[:position]])))
                if size <= space_left:
                    space_left -= size
                    chosen.add(indexes[position])
    return shown


def _split_into_pages(rows: list[_Row]) -> list[list[_Row]]:
    pages: list[list[_Row]] = []
    space_left = 0
    for row in rows:
        size = _json_size([row.lines, None if pages and pages[-1][-1].subheading == row.subheading else row.subheading])
        if size > space_left:
            pages.append([])
            space_left = MAX_MESSAGE_SIZE - 500
            size = _json_size([row.lines, row.subheading])
        pages[-1].append(row)
        space_left -= size
    return pages


def _row_lines(rows: list[_Row]) -> Iterator[Json | None]:
    subheading = None
    for row in rows:
        if row.subheading != subheading:
            subheading = row.subheading
            yield subheading
        yield from row.lines


def _json_size(value: object) -> int:
    return len(json.dumps(value, ensure_ascii=False, separators=(",", ":")))


def _coverage_section(report: DigestReport) -> _Section:
    """Build the section that says how far the digest's silence can be trusted."""
    gaps = sorted(report.coverage.gaps, key=lambda gap: _GAP_ORDER.index(gap.kind))
    checks = _coverage_figures(report)[:2]
    changes = _coverage_figures(report)[2:]
    intro = [line(" · ".join(checks)), line(" · ".join(changes))]
    if report.withheld:
        numbers = shorten(", ".join(f"#{id_}" for id_ in report.withheld), 300)
        intro.append(line(f"🔒 Left out until their owners allow this channel's readers: {numbers}."))
    return _Section("Coverage", [_Row([_render_gap(gap, report.zone)]) for gap in gaps], intro)


def _coverage_figures(report: DigestReport) -> list[str]:
    coverage = report.coverage
    filtered = report.outcome_counts["filtered"]
    silent = report.outcome_counts["silent"]
    watches = "1 watch" if coverage.watches == 1 else f"{coverage.watches:,} watches"
    if paused := coverage.paused:
        which = ", ".join(f"#{id_}" for id_ in paused) if len(paused) <= 10 else f"{len(paused):,}"
        watches += f", {which} paused"
    due = pluralise(coverage.done + coverage.failed + coverage.missed, "check")
    missed = f", about {coverage.missed:,} missed" if coverage.missed else ""
    figures = [watches, f"{due} due, {coverage.done:,} done, {coverage.failed:,} failed{missed}"]
    if filtered:
        figures.append(f"{pluralise(filtered, 'change')} filtered out")
    if silent:
        figures.append(f"{silent:,} judged not worth reporting")
    if coverage.unjudged:
        figures.append(f"{coverage.unjudged:,} not yet judged")
    if coverage.cost:
        figures.append(f"{format_dollars(coverage.cost)} spent on judging")
    return figures


def _render_downtime(report: DigestReport) -> Json | None:
    outages = report.coverage.outages
    if not outages:
        return None
    duration = format_rough_duration(sum((end - start for start, end in outages), timedelta()))
    first_start = format_time(outages[0][0], report.zone)
    last_end = format_time(outages[-1][1], report.zone)
    if len(outages) > 1:
        when = f"in {len(outages):,} outages between {first_start} and {last_end}"
    else:
        when = f"from {first_start} to {last_end}"
    return paragraph(
        "⚠️ ", bold(f"Watchgate was offline for {duration}"), f", {when}. Short-lived changes may have been missed."
    )


def _render_gap(gap: CoverageGap, zone: str) -> Json | None:
    at = gap.at and format_time(gap.at, zone)
    cause = shorten(reveal_invisible(gap.cause), 300).rstrip(".")
    icon, description = {
        "not OK": ("🔴", f"has not been OK since {at}"),
        "failing": ("⚠️", f"could not be checked since {at}: {cause}"),
        "overdue": ("⚠️", f"has been waiting for its check since {at}"),
        "not running": ("⚠️", "is not running"),
        "unjudged": ("⏳", f"has {pluralise(gap.count, 'change')} not yet judged, since {at}: {cause}"),
        "ended": ("🏁", f"ended {at}: {cause}"),
        "moved": ("➡️", f"has been posting to another channel since {at}"),
    }[gap.kind]
    return line(f"{icon} ", *watch_title(gap.mandate), f" {description}.")


def _render_summary(report: DigestReport) -> Json | None:
    entries = {str(entry.id): entry for entry in report.entries}

    def render_point(point: SummaryPoint) -> Json | None:
        watches = dict.fromkeys(entries[id_].watch for id_ in point.items)
        return quote(_single_line(point.text, 300), bold(f"  {' '.join(f'#{id_}' for id_ in list(watches)[:10])}"))

    if not report.summary:
        return None
    is_partial = not all(report.mandates[entry.watch].spec.needs_model for entry in report.entries)
    heading = line(bold("In short"), ", by the model", ", for the watches that use it" if is_partial else None)
    return rich_text(heading, *map(render_point, report.summary))


def _card_row(located: LocatedCard, slack_url: str) -> _Row:
    card = located.card
    url = permalink(slack_url, located.place)
    heading = link(url, shorten(card.proposal.action.heading(), 150))
    summary = proposal_summary(card, 60, name_editor=card.state not in _DECIDED_ICONS)
    description: list[Inline] = [heading, " for ", *watch_title(card.mandate), *summary]
    if card.state not in _DECIDED_ICONS:
        return _Row([line(*description, "\n", *card_status(card))])
    # Do not name the approvers: that would ping them about something that needs no action.
    cause = f" {_single_line(card.cause, 200)}" if card.cause else None
    at = format_time(card.changed_at, card.mandate.spec.zone)
    state = bold(f"{_DECIDED_ICONS[card.state]} {card.state.capitalize()}")
    return _Row([line(*description, "\n", state, f" {at}.", cause, *follow_status(card))])


def _changes_section(report: DigestReport) -> _Section:
    by_watch: defaultdict[int, list[DigestEntry]] = defaultdict(list)
    for entry in sorted(report.entries, key=lambda entry: (entry.rank, entry.watch)):
        by_watch[entry.watch].append(entry)
    share = fair_share([len(entries) for entries in by_watch.values()], _MAX_FIRST_MESSAGE_ENTRIES)
    rows = []
    for watch, entries in by_watch.items():
        subheading = line(
            *watch_title(report.mandates[watch]), f" · {len(entries):,} entries" if len(entries) > 1 else None
        )
        for index, entry in enumerate(entries):
            first, *rest = _render_entry(entry)
            rows.append(_Row([first], subheading, index < share or entry.rank == 0))
            rows += [_Row([more], subheading, in_first_message=False) for more in rest]
    for watch, number in report.unlisted_counts.items():
        more = f" has {pluralise(number, 'more change')}, already posted in alerts or cards."
        rows.append(_Row([line(*watch_title(report.mandates[watch]), more)]))
    total = sum(report.outcome_counts[outcome] for outcome in REPORTED_OUTCOMES)
    return _Section(pluralise(total, "change"), rows, max_rows=_MAX_FIRST_MESSAGE_ENTRIES)


def _render_entry(entry: DigestEntry) -> list[Json | None]:
    """Return a quote of the item's latest changes, followed by quotes of its earlier changes for the thread."""
    latest = entry.changes[-_MAX_CHANGES_PER_ROW:]
    earlier = entry.changes[:-_MAX_CHANGES_PER_ROW]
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
        doubt = "❔ The model is not sure: " if verdict.is_unsure else None
        parts += ["\n", doubt, styled(_single_line(verdict.reason, 200), "italic")]
    return [quote(*parts), *(quote(*_render_changes(chunk)) for chunk in chunked(earlier, _MAX_CHANGES_PER_ROW))]


def _render_changes(changes: list[Change]) -> list[Inline]:
    parts: list[Inline] = []
    previous_item = None
    for index, change in enumerate(changes):
        item = (change.title, change.link)
        parts += ["\n" if index else None, *_render_change(change, item != previous_item, len(changes))]
        previous_item = item
    return parts


def _render_change(change: Change, show_title: bool, changes_in_row: int) -> list[Inline]:
    url = change.link if len(change.link or "") < 2000 // changes_in_row else None
    max_length = 140 if change.link or changes_in_row > 1 else 400  # a change with a link only needs to be skimmed
    title = _single_line(change.title, 200)
    line_break = " · " if change.lists_fields else " "
    old, new = (_single_line(text.replace("\n", line_break), max_length) for text in (change.old, change.new))
    heading: Inline = None
    if show_title:
        heading = link(url, title or "Link") if url else bold(title)
    text: list[Inline] = [styled(old, "strike"), " → " if old and new else None, new]
    if change.old == change.new:
        text = [new, ", as before" if new else None]
    separator = None
    if heading and (old or new):
        separator = (" · " if change.lists_fields else ": ") if len(title + old + new) < 100 else "\n"
    removal = " (no longer matches)" if change.still_listed else " (gone)"
    return [heading, separator, *text, removal if change.kind == "gone" else None]


def _single_line(text: str, limit: int) -> str:
    return shorten(reveal_invisible(" ".join(text[: 4 * limit].split())), limit)
