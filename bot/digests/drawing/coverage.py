"""The part of a digest that says how far its silence can be trusted."""

from datetime import timedelta

from bot.digests.coverage import Gap
from bot.digests.drawing.paging import Row, Section
from bot.digests.gathering import Report
from bot.drawing.blocks import Json, bold, line, moment, say
from bot.drawing.lengths import how_long
from bot.drawing.watches import title
from shared.spending import dollars
from shared.text import count, shorten, visible

_ORDER = ("not OK", "failing", "overdue", "not running", "unjudged", "ended", "moved")


def coverage_section(report: Report) -> Section:
    gaps = sorted(report.coverage.gaps, key=lambda gap: _ORDER.index(gap.kind))
    checks, changes = figures(report)[:2], figures(report)[2:]
    lead = [line(" · ".join(checks)), line(" · ".join(changes))]
    if report.withheld:
        numbers = shorten(", ".join(f"#{id_}" for id_ in report.withheld), 300)
        lead.append(line(f"🔒 Left out until their owners allow this channel's readers: {numbers}."))
    return Section("Coverage", [Row([_gap(gap, report.zone)]) for gap in gaps], lead)


def figures(report: Report) -> list[str]:
    coverage, filtered, silent = report.coverage, report.fates["filtered"], report.fates["silent"]
    watches = "1 watch" if coverage.watches == 1 else f"{coverage.watches:,} watches"
    if paused := coverage.paused:
        watches += f", {', '.join(f'#{id_}' for id_ in paused) if len(paused) <= 10 else f'{len(paused):,}'} paused"
    due = count(coverage.done + coverage.failed + coverage.missed, "check")
    missed = f", about {coverage.missed:,} missed" if coverage.missed else ""
    parts = (
        watches,
        f"{due} due, {coverage.done:,} done, {coverage.failed:,} failed{missed}",
        filtered and f"{count(filtered, 'change')} filtered out",
        silent and f"{silent:,} judged not worth telling",
        coverage.unjudged and f"{coverage.unjudged:,} not yet judged",
        coverage.cost and f"{dollars(coverage.cost)} spent on judging",
    )
    return [part for part in parts if part]


def offline(report: Report) -> Json | None:
    if not (outages := report.coverage.outages):
        return None
    long = how_long(sum((end - start for start, end in outages), timedelta()))
    span = (
        f"{moment(outages[0][0], report.zone)} {'and' if outages[1:] else 'to'} {moment(outages[-1][1], report.zone)}"
    )
    when = f", in {len(outages):,} parts between {span}" if outages[1:] else f", from {span}"
    return say("⚠️ ", bold(f"Watchgate was offline for {long}"), f"{when}. What came and went meanwhile may be missing.")


def _gap(gap: Gap, zone: str) -> Json | None:
    at, cause = gap.at and moment(gap.at, zone), shorten(visible(gap.cause), 300).rstrip(".")
    mark, words = {
        "not OK": ("🔴", f"has not been OK since {at}"),
        "failing": ("⚠️", f"could not be checked since {at}: {cause}"),
        "overdue": ("⚠️", f"has been waiting for its check since {at}"),
        "not running": ("⚠️", "is not running"),
        "unjudged": ("⏳", f"has {count(gap.count, 'change')} not yet judged, since {at}: {cause}"),
        "ended": ("🏁", f"ended {at}: {cause}"),
        "moved": ("➡️", f"has been telling elsewhere since {at}"),
    }[gap.kind]
    return line(f"{mark} ", *title(gap.mandate), f" {words}.")
