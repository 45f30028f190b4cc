"""Describes a watch for use in other views: its name, spec, status and changes."""

from datetime import datetime
from zoneinfo import ZoneInfo

from bot.condition_state import condition_met_since
from bot.grammar.writer import format_source, format_value
from bot.views.blocks import Inline, Json, bold, channel_mention, code, format_time, line, link, mention, quote, styled
from shared.protocol.mandates import Mandate
from shared.reading.changes import Change
from shared.reading.ignore_rules import describe_ignore_rule
from shared.registry import integration_of
from shared.schedules import CalendarSchedule
from shared.tables.watches import Watch
from shared.text import pluralise, reveal_invisible, shorten
from shared.watches import OUTAGE_TESTS, TOOL_SCHEME, AllowedAction, Contract, Spec, host_of

NO_WORKER_TEXT = "⚠️ No worker is running, so nothing is being checked. Tell the operator."

_HELD_TEXT = "🔒 its messages are held until its owner answers my direct message"
_READ_OPTIONS = {
    "whole_page": "the whole page",
    "links": "with links",
    "edits": "with edits",
    "new_only": "only what is new",
    "all_pages": "all pages",
    "browser": "in a browser",
}


def watch_name(spec: Spec) -> str:
    integration = None if spec.name else integration_of(spec.source)
    return (integration and integration.display_name(spec.source)) or spec.title


def watch_title(mandate: Mandate) -> list[Inline]:
    return [bold(f"#{mandate.id} "), link(mandate.spec.link, shorten(reveal_invisible(watch_name(mandate.spec)), 100))]


def watch_titles(mandates: list[Mandate], limit: int = 10) -> list[Inline]:
    parts = [part for mandate in mandates[:limit] for part in (", ", *watch_title(mandate))]
    return [*parts[1:], f" and {len(mandates) - limit:,} more" if mandates[limit:] else None]


def ping_mentions(spec: Spec) -> list[Inline]:
    return [part for target in spec.ping for part in (" ", mention(target))]


def spec_summary(mandate: Mandate) -> list[Inline]:
    """Summarise a spec in one line: enough to distinguish two watches on the same source."""
    spec = mandate.spec
    parts = []
    test = shorten(" ".join(filter(None, (str(spec.condition or ""), spec.rule and f"if “{spec.rule}”"))), 60)
    if spec.where:
        parts.append(shorten(reveal_invisible(f"where {spec.where}"), 60))
    if test:
        parts.append(test)
    elif not spec.runs_tasks:
        parts.append(_describe_default_condition(spec))
    if spec.then:
        connection = f" {_call_title(spec.then)}" if spec.then.action == "call" else ""
        parts.append(f"then {spec.then.action}{connection}")
    parts.append(str(spec.schedule))
    return [*(f"{part} · " for part in parts), "digest in " if spec.digest else "", *channel_mention(mandate.channel)]


def spec_lines(mandate: Mandate, *, with_source: bool = True) -> list[Json | None]:
    """Spell out how a watch was understood, from the gate's record, with one labelled line for each part."""
    spec = mandate.spec
    lines = []

    read_options = [label for option, label in _READ_OPTIONS.items() if getattr(spec, option)]
    if spec.by:
        read_options.append(f"by “{spec.by}”")
    if spec.select or read_options:
        separator = ", " if spec.select and read_options else None
        lines.append(labelled_line("Reads", code(spec.select or ""), separator, ", ".join(read_options)))
    if spec.reads_tool and with_source:
        lines.append(labelled_line("Tool", code(format_source(spec.masked_source).removeprefix(TOOL_SCHEME))))
    elif spec.using and not spec.reads_tool:
        lines.append(labelled_line("Connection", spec.using))
    if spec.ignore:
        lines.append(labelled_line("Ignores", shorten(", ".join(map(describe_ignore_rule, spec.ignore)), 600)))
    if filters := _describe_filters(spec):
        lines.append(labelled_line("Only", shorten(filters, 600)))
    if spec.where:
        lines.append(labelled_line("Where", shorten(reveal_invisible(str(spec.where)), 1000)))
    if spec.show:
        lines.append(labelled_line("Shows", shorten(reveal_invisible(", ".join(spec.show)), 600)))

    if spec.condition or not (spec.rule or spec.runs_tasks):
        lines.append(
            labelled_line("Condition", shorten(str(spec.condition or _describe_default_condition(spec)), 1000))
        )
    if spec.rule:
        lines.append(labelled_line("Judged by the model", f"if “{spec.rule}”"))
    lines.append(labelled_line("Then", *_describe_action(mandate)))
    if spec.then and spec.then.tool:
        lines += _argument_lines(spec.then)
    if spec.runs_tasks and spec.contract:
        lines += _contract_lines(spec.contract)
    if spec.ping:
        mentions = [part for target in spec.ping for part in (" ", _silent_mention(target))]
        lines.append(labelled_line("Pings", *mentions[1:]))

    zone = f", {spec.zone} time" if isinstance(spec.schedule, CalendarSchedule) else None
    lines.append(labelled_line("Checks", str(spec.schedule), zone))
    if end := _describe_end(spec):
        lines.append(labelled_line("Ends", end))
    return lines


def labelled_line(name: str, *parts: Inline) -> Json | None:
    return line(bold(f"{name}: "), *parts)


def quote_change(change: Change, length: int, with_link: bool = True) -> Json | None:
    """Quote a change, with each of its texts shortened to `length`."""
    old, new, title = shorten(change.old, length), shorten(change.new, length), shorten(change.title, min(length, 300))
    return change_quote(old, new, change.link if with_link else None, title, change.lists_fields)


def change_quote(
    old: str, new: str, url: str | None = None, heading: str = "", lists_fields: bool = False
) -> Json | None:
    """Render a change as a quotation, so that a source cannot pass its words off as ours."""
    arrow = None
    if old and new:
        arrow = " → " if "\n" not in old + new and len(old + new) < 90 else "\n→ "
    text = [styled(old, "strike"), arrow, new] if old or new else []
    after_heading = None
    if heading and text:
        needs_own_line = url or ": " in heading or len(heading + old + new) > 90
        if lists_fields:
            after_heading = "\n" if needs_own_line or "\n" in old + new else " · "
        else:
            after_heading = "\n" if needs_own_line else ": "
    return quote(bold(heading), after_heading, *text, "\n" if url and (text or heading) else None, link(url))


def watch_status(watch: Watch | None, unjudged: int, zone: str, held: bool = False) -> str:
    """Describe a watch's state in a few words. `unjudged` counts its changes that are not yet judged."""
    waiting = f"⏳ {pluralise(unjudged, 'change')} not yet judged" if unjudged else ""
    if watch is None or watch.state == "ended":
        state = "⚠️ not running"
    elif watch.state == "paused":
        state = f"💤 snoozed until {format_time(watch.next_check_at, zone)}" if watch.next_check_at else "⏸ paused"
    elif watch.failing_since:
        state = f"⚠️ could not check since {format_time(watch.failing_since, zone)}"
    elif since := condition_met_since(watch):
        icon, label = ("🔴", "not OK") if watch.spec.test in OUTAGE_TESTS else ("🔔", "condition met")
        state = f"{icon} {label} since {format_time(since, zone)}"
    elif waiting:
        state = ""
    else:
        state = "✅ active" if watch.checks else "not checked yet"
    return " · ".join(filter(None, (state, waiting, _HELD_TEXT if held else "")))


def _describe_default_condition(spec: Spec) -> str:
    return "new only" if spec.new_only else "any change"


def _contract_lines(contract: Contract) -> list[Json | None]:
    hosts = [host_of(read.source) for read in contract.reads if not read.using]
    budgets = contract.budgets
    sources = ", ".join(["the board", *hosts])
    return [
        labelled_line("Without a card", "it sets a row's status and claim, and adds the result to its text"),
        labelled_line(
            "A task can", f"read {shorten(sources, 1000)}; ask here; and propose comments and updates, each with a card"
        ),
        labelled_line(
            "It cannot",
            "search the web, read or act anywhere else, or add a column without asking. "
            "A comment does not complete a row",
        ),
        labelled_line(
            "For each run",
            f"${budgets.dollars:g}, {budgets.hours:g} hours, {budgets.steps} steps, {budgets.writes} proposals",
        ),
    ]


def _describe_action(mandate: Mandate) -> list[Inline]:
    """Describe what the watch does when it fires."""
    spec = mandate.spec
    then = spec.then
    where: list[Inline] = ["in ", *channel_mention(mandate.channel)]
    if mandate.channel == mandate.owner:
        where = ["by direct message"]
    if not then:
        return ["report in the digest " if spec.digest else "alert ", *where]
    if spec.runs_tasks:
        return ["run one row at a time as a task ", *where, ", once the approvers have allowed that"]
    action: list[Inline]
    if then.action == "post":
        action = ["post in ", *channel_mention(then.target or "")]
    elif then.action == "reply":
        action = ["reply"]
    else:
        action = [f"{then.action} ", code(_call_title(then) if then.action == "call" else then.target or "")]
    return ["propose to ", *action, ", with a card ", *where]


def _call_title(then: AllowedAction) -> str:
    return f"{then.connection}/{then.tool}" if then.tool else then.connection


def _argument_lines(then: AllowedAction) -> list[Json | None]:
    """Say where each argument of a tool comes from."""
    typed = {name: f"{name}={shorten(format_value(value), 200)}" for name, value in then.arguments.items()}
    groups = {
        "Pinned": [typed.pop(name) for name in then.pinned],
        "Filled in from the change": list(typed.values()),
        "Written by the model": list(then.written),
    }
    return [labelled_line(label, code(shorten(", ".join(parts), 1000))) for label, parts in groups.items() if parts]


def _describe_filters(spec: Spec) -> str:
    filters = {"label": spec.labels, "from": spec.senders, "subject": spec.subjects}
    return ", ".join(
        f"{name} " + " or ".join(f"“{value}”" for value in values) for name, values in filters.items() if values
    )


def _describe_end(spec: Spec) -> str:
    ends = []
    if spec.once:
        ends.append("after the first time")
    if spec.until:
        ends.append(f"on {_format_full_time(spec.until, spec.zone)}")
    if spec.until_closed:
        ends.append("when it is closed")
    return " or ".join(ends)


def _silent_mention(target: str) -> Inline:
    """Name a ping's target. `@here` and `@channel` stay plain text, so that naming them pings nobody."""
    return f"@{target}" if target.islower() else mention(target)


def _format_full_time(at: datetime, zone: str) -> str:
    local = at.astimezone(ZoneInfo(zone))
    return f"{local:%a} {local.day} {local:%B %Y, %H:%M %Z}"
