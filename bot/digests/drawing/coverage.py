"""The part of a digest that says how far its silence can be trusted."""

from datetime import timedelta

from bot.digests.coverage import CoverageGap
from bot.digests.drawing.paging import _Row, _Section
from bot.digests.gathering import DigestReport
from bot.drawing.blocks import Json, bold, format_time, line, paragraph
from bot.drawing.lengths import format_rough_duration
from bot.drawing.watches import watch_title
from shared.spending import format_dollars
from shared.text import pluralise, reveal_invisible, shorten

_GAP_ORDER = ("not OK", "failing", "overdue", "not running", "unjudged", "ended", "moved")


def _coverage_section(report: DigestReport) -> _Section:
    gaps = sorted(report.coverage.gaps, key=lambda gap: _GAP_ORDER.index(gap.kind))
    checks, changes = _coverage_figures(report)[:2], _coverage_figures(report)[2:]
    lead = [line(" · ".join(checks)), line(" · ".join(changes))]
    if report.withheld:
        numbers = shorten(", ".join(f"#{id_}" for id_ in report.withheld), 300)
        lead.append(line(f"🔒 Left out until their owners allow this channel's readers: {numbers}."))
    return _Section("Coverage", [_Row([_render_gap(gap, report.zone)]) for gap in gaps], lead)


def _coverage_figures(report: DigestReport) -> list[str]:
    coverage, filtered, silent = report.coverage, report.outcome_counts["filtered"], report.outcome_counts["silent"]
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
    at, cause = gap.at and format_time(gap.at, zone), shorten(reveal_invisible(gap.cause), 300).rstrip(".")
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
