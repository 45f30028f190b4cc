"""How a watch stands, in a few words.

A watch in words: its name, its terms and its changes.
"""

from datetime import datetime
from zoneinfo import ZoneInfo

from bot.condition_state import OUTAGE_TESTS, condition_met_since
from bot.views.blocks import Inline, Json, bold, channel_mention, code, format_time, line, link, mention, quote, styled
from shared.protocol.mandates import Mandate
from shared.reading.ignore_rules import describe_ignore_rule
from shared.registry import integration_of
from shared.schedules import CalendarSchedule
from shared.tables.watches import Watch
from shared.text import pluralise, reveal_invisible, shorten
from shared.watches import Contract, Spec, host_of

_READ_OPTIONS = {
    "links": "with links",
    "edits": "with edits",
    "new_only": "only what is new",
    "browser": "in a browser",
}


def watch_name(spec: Spec) -> str:
    integration = None if spec.name else integration_of(spec.source)
    return (integration and integration.display_name(spec.source)) or spec.title


def watch_title(mandate: Mandate) -> list[Inline]:
    return [bold(f"#{mandate.id} "), link(mandate.spec.link, shorten(reveal_invisible(watch_name(mandate.spec)), 100))]


def watch_titles(mandates: list[Mandate], most: int = 10) -> list[Inline]:
    parts = [part for mandate in mandates[:most] for part in (", ", *watch_title(mandate))]
    return [*parts[1:], f" and {len(mandates) - most:,} more" if mandates[most:] else None]


def ping_mentions(spec: Spec) -> list[Inline]:
    return [part for who in spec.ping for part in (" ", mention(who))]


def spec_summary(mandate: Mandate) -> list[Inline]:
    """What tells it apart from another watch on the same source."""
    spec = mandate.spec
    test = " ".join(filter(None, (str(spec.condition or ""), spec.rule and f"if “{spec.rule}”")))
    then = spec.then and f"then {spec.then.action}{f' {spec.then.connection}' * (spec.then.action == 'call')}"
    parts = (shorten(test, 60) or (not spec.is_notion_queue and "any change"), then, str(spec.schedule))
    return [*(f"{part} · " for part in parts if part), "digest in " * spec.digest, *channel_mention(mandate.channel)]


def spec_lines(mandate: Mandate) -> list[Json | None]:
    """What was understood, from the gate's record."""
    spec = mandate.spec
    where: list[Inline] = (
        ["by direct message"] if mandate.channel == mandate.owner else ["in ", *channel_mention(mandate.channel)]
    )
    does: list[Inline] = ["tell in the digest " if spec.digest else "tell ", *where]
    if then := spec.then:
        what: list[Inline] = [f"{then.action} ", code(then.connection if then.action == "call" else then.target or "")]
        if then.action in ("post", "reply"):
            what = ["post in ", *channel_mention(then.target or "")] if then.action == "post" else ["reply"]
        does = ["propose to ", *what, ", with a card ", *where]
        if spec.is_notion_queue:
            does = ["run one card at a time as a task ", *where, ", once the approvers have allowed that"]
    ends = ["after the first time"] * spec.once + (
        [f"on {_format_full_time(spec.until, spec.zone)}"] if spec.until else []
    )
    ends += ["when it is closed"] * spec.until_closed
    only = [f"{name} {' or '.join(f'“{one}”' for one in words)}" for name, words in _filters(spec).items() if words]
    ways = [words for way, words in _READ_OPTIONS.items() if getattr(spec, way)]
    ways += [f"by “{spec.by}”"] * bool(spec.by)
    return [
        labelled_line("Reads", code(spec.select or ""), ", " * bool(spec.select and ways), ", ".join(ways))
        if spec.select or ways
        else None,
        labelled_line("Connection", spec.using) if spec.using else None,
        labelled_line("Ignores", shorten(", ".join(map(describe_ignore_rule, spec.ignore)), 600))
        if spec.ignore
        else None,
        labelled_line("Only", shorten(", ".join(only), 600)) if only else None,
        labelled_line("Condition", shorten(str(spec.condition or "any change"), 1000))
        if spec.condition or not (spec.rule or spec.is_notion_queue)
        else None,
        labelled_line("Judged by the model", f"if “{spec.rule}”") if spec.rule else None,
        labelled_line("Then", *does),
        *(_contract_lines(spec.contract) if spec.is_notion_queue and spec.contract else ()),
        labelled_line("Pings", *[part for who in spec.ping for part in (" ", _silent_mention(who))][1:])
        if spec.ping
        else None,
        labelled_line(
            "Checks", str(spec.schedule), f", {spec.zone} time" if isinstance(spec.schedule, CalendarSchedule) else None
        ),
        labelled_line("Ends", " or ".join(ends)) if ends else None,
    ]


def labelled_line(name: str, *parts: Inline) -> Json | None:
    return line(bold(f"{name}: "), *parts)


def change_quote(old: str, new: str, url: str | None = None, heading: str = "") -> Json | None:
    """Set apart as a quotation, so that a source cannot pass its words off as ours."""
    between = None if not (old and new) else " → " if "\n" not in old + new and len(old + new) < 90 else "\n→ "
    text = [styled(old, "strike"), between, new] if old or new else []
    apart = url or ": " in heading or len(heading + old + new) > 90
    after_heading = None if not (heading and text) else "\n" if apart else ": "
    return quote(bold(heading), after_heading, *text, "\n" if url and (text or heading) else None, link(url))


def _contract_lines(contract: Contract) -> list[Json | None]:
    hosts = [host_of(one.source) for one in contract.reads if not one.using]
    most = contract.budgets
    read = ", ".join(["the board", *hosts])
    return [
        labelled_line("Without a press", "it sets a card's status and claim, and adds the result to its text"),
        labelled_line(
            "A task can", f"read {shorten(read, 1000)}; ask here; and propose comments and updates, each with a card"
        ),
        labelled_line(
            "It cannot",
            "search the web, read or act anywhere else, or add a column unasked. A comment does not make a card done",
        ),
        labelled_line(
            "For each run", f"${most.dollars:g}, {most.hours:g} hours, {most.steps} steps, {most.writes} proposals"
        ),
    ]


def _filters(spec: Spec) -> dict[str, tuple[str, ...]]:
    return {"label": spec.labels, "from": spec.senders, "subject": spec.subjects}


def _silent_mention(who: str) -> Inline:
    """Saying that a whole channel will be pinged must not ping it."""
    return f"@{who}" if who.islower() else mention(who)


def _format_full_time(at: datetime, zone: str) -> str:
    local = at.astimezone(ZoneInfo(zone))
    return f"{local:%a} {local.day} {local:%B %Y, %H:%M %Z}"


NO_WORKER_TEXT = "⚠️ No worker is running, so nothing is being checked. Tell the operator."
_HELD_TEXT = "🔒 its messages are held until its owner answers my direct message"


def watch_status(watch: Watch | None, unjudged: int, zone: str, held: bool = False) -> str:
    waiting = f"⏳ {pluralise(unjudged, 'change')} not yet judged" if unjudged else ""
    if watch is None or watch.state == "ended":
        state = "⚠️ not running"
    elif watch.state == "paused":
        state = f"💤 snoozed until {format_time(watch.next_check_at, zone)}" if watch.next_check_at else "⏸ paused"
    elif watch.failing_since:
        state = f"⚠️ could not check since {format_time(watch.failing_since, zone)}"
    elif since := condition_met_since(watch):
        mark, words = ("🔴", "not OK") if watch.spec.test in OUTAGE_TESTS else ("🔔", "condition met")
        state = f"{mark} {words} since {format_time(since, zone)}"
    else:
        state = "" if waiting else "✅ active" if watch.checks else "not checked yet"
    return " · ".join(filter(None, (state, waiting, _HELD_TEXT if held else "")))
