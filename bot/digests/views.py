"""A digest, in the order of what needs a person most.

The part of a digest that says how far its silence can be trusted.

A long account in messages that Slack takes: the start of each section in the first, and the rest in its thread.

A digest in Slack's blocks.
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
from bot.views.cards import card_status, permalink, proposal_summary
from bot.views.watches import watch_title
from shared.database import chunked
from shared.jobs.llm import SummaryPoint
from shared.protocol.proposals import ProposalState
from shared.protocol.queries import LocatedCard
from shared.reading.changes import Change
from shared.tables.spending import format_dollars
from shared.text import pluralise, reveal_invisible, shorten

# Slack refuses blocks that are too long without saying how long that is, so this stays well on the safe side.
MAX_MESSAGE_SIZE = 11_000  # characters of JSON in one message


@dataclass(frozen=True)
class _Row:
    lines: list[Json | None]
    subheading: Json | None = None  # a heading that it shares with its neighbours
    in_first_message: bool = True  # it belongs in the first message, if there is room


@dataclass(frozen=True)
class _Section:
    heading: str
    rows: list[_Row]
    intro: list[Json | None] = field(default_factory=list)  # always in the first message
    max_rows: int = 5  # rows in the first message


def _paginate(opening: list[Json | None], sections: list[_Section]) -> list[Rendered]:
    sections = [section for section in sections if section.rows or section.intro]
    shown = _choose_first_rows(
        sections,
        MAX_MESSAGE_SIZE - _json_size([opening, [section.intro for section in sections]]) - 400 * len(sections),
    )
    blocks = list(opening)
    rest = []
    for section, chosen in zip(sections, shown, strict=True):
        here = [row for index, row in enumerate(section.rows) if index in chosen]
        left = [row for index, row in enumerate(section.rows) if index not in chosen]
        blocks += [{"type": "divider"}, rich_text(line(bold(section.heading)), *section.intro, *_row_lines(here))]
        blocks.append(footnote(f"{len(left):,} more in the thread.") if left else None)
        rest += [(section.heading, page) for page in _split_into_pages(left)]
    thread = [
        render(
            rich_text(line(bold(f"{heading}, continued")), *_row_lines(page)), footnote(f"Part {number} of {len(rest)}")
        )
        for number, (heading, page) in enumerate(rest, 1)
    ]
    return [render(*blocks), *thread]


def _choose_first_rows(sections: list[_Section], room: int) -> list[set[int]]:
    """The sections take turns, so that long rows in one leave room for the others."""
    wanted = [[index for index, row in enumerate(one.rows) if row.in_first_message][: one.max_rows] for one in sections]
    shown: list[set[int]] = [set() for _ in sections]
    for turn in range(max(map(len, wanted), default=0)):
        for section, indexes, chosen in zip(sections, wanted, shown, strict=True):
            if turn == len(chosen) < len(indexes):
                size = _json_size(list(_row_lines([section.rows[index] for index in indexes[: turn + 1]])))
                size -= _json_size(list(_row_lines([section.rows[index] for index in indexes[:turn]])))
                if size <= room:
                    room -= size
                    chosen.add(indexes[turn])
    return shown


def _split_into_pages(rows: list[_Row]) -> list[list[_Row]]:
    pages: list[list[_Row]] = []
    room = 0
    for row in rows:
        size = _json_size([row.lines, None if pages and pages[-1][-1].subheading == row.subheading else row.subheading])
        if size > room:
            pages.append([])
            room = MAX_MESSAGE_SIZE - 500
            size = _json_size([row.lines, row.subheading])
        pages[-1].append(row)
        room -= size
    return pages


def _row_lines(rows: list[_Row]) -> Iterator[Json | None]:
    under = None
    for row in rows:
        if row.subheading != under:
            yield (under := row.subheading)
        yield from row.lines


def _json_size(value: object) -> int:
    return len(json.dumps(value, ensure_ascii=False, separators=(",", ":")))


_GAP_ORDER = ("not OK", "failing", "overdue", "not running", "unjudged", "ended", "moved")


def _coverage_section(report: DigestReport) -> _Section:
    gaps = sorted(report.coverage.gaps, key=lambda gap: _GAP_ORDER.index(gap.kind))
    checks = _coverage_figures(report)[:2]
    changes = _coverage_figures(report)[2:]
    lead = [line(" · ".join(checks)), line(" · ".join(changes))]
    if report.withheld:
        numbers = shorten(", ".join(f"#{id_}" for id_ in report.withheld), 300)
        lead.append(line(f"🔒 Left out until their owners allow this channel's readers: {numbers}."))
    return _Section("Coverage", [_Row([_render_gap(gap, report.zone)]) for gap in gaps], lead)


def _coverage_figures(report: DigestReport) -> list[str]:
    coverage = report.coverage
    filtered = report.outcome_counts["filtered"]
    silent = report.outcome_counts["silent"]
    watches = "1 watch" if coverage.watches == 1 else f"{coverage.watches:,} watches"
    if paused := coverage.paused:
        watches += f", {', '.join(f'#{id_}' for id_ in paused) if len(paused) <= 10 else f'{len(paused):,}'} paused"
    due = pluralise(coverage.done + coverage.failed + coverage.missed, "check")
    missed = f", about {coverage.missed:,} missed" if coverage.missed else ""
    parts = (
        watches,
        f"{due} due, {coverage.done:,} done, {coverage.failed:,} failed{missed}",
        filtered and f"{pluralise(filtered, 'change')} filtered out",
        silent and f"{silent:,} judged not worth telling",
        coverage.unjudged and f"{coverage.unjudged:,} not yet judged",
        coverage.cost and f"{format_dollars(coverage.cost)} spent on judging",
    )
    return [part for part in parts if part]


def _render_downtime(report: DigestReport) -> Json | None:
    if not (outages := report.coverage.outages):
        return None
    long = format_rough_duration(sum((end - start for start, end in outages), timedelta()))
    span = f"{format_time(outages[0][0], report.zone)} {'and' if outages[1:] else 'to'} {format_time(outages[-1][1], report.zone)}"
    when = f", in {len(outages):,} parts between {span}" if outages[1:] else f", from {span}"
    return paragraph(
        "⚠️ ", bold(f"Watchgate was offline for {long}"), f"{when}. What came and went meanwhile may be missing."
    )


def _render_gap(gap: CoverageGap, zone: str) -> Json | None:
    at = gap.at and format_time(gap.at, zone)
    cause = shorten(reveal_invisible(gap.cause), 300).rstrip(".")
    mark, words = {
        "not OK": ("🔴", f"has not been OK since {at}"),
        "failing": ("⚠️", f"could not be checked since {at}: {cause}"),
        "overdue": ("⚠️", f"has been waiting for its check since {at}"),
        "not running": ("⚠️", "is not running"),
        "unjudged": ("⏳", f"has {pluralise(gap.count, 'change')} not yet judged, since {at}: {cause}"),
        "ended": ("🏁", f"ended {at}: {cause}"),
        "moved": ("➡️", f"has been telling elsewhere since {at}"),
    }[gap.kind]
    return line(f"{mark} ", *watch_title(gap.mandate), f" {words}.")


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
    since = format_time(report.since, report.zone)
    name = "Digest so far" if report.is_interim else "Digest"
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
    card = placed.card
    place = placed.place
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
    share = fair_share([len(entries) for entries in by_watch.values()], _MAX_FIRST_MESSAGE_ENTRIES)
    rows = []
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
    name = _single_line(change.title, 200)
    old = _single_line(change.old, longest)
    new = _single_line(change.new, longest)
    heading = (link(url, name or "Link") if url else bold(name)) if named else None
    text: list[Inline] = [styled(old, "strike"), " → " if old and new else None, new]
    if change.old == change.new:
        text = [new, ", as before" if new else None]
    between = None if not (heading and (old or new)) else ": " if len(name + old + new) < 100 else "\n"
    return [heading, between, *text, " (gone)" if change.kind == "gone" else None]


def _single_line(text: str, limit: int) -> str:
    return shorten(reveal_invisible(" ".join(text[: 4 * limit].split())), limit)
