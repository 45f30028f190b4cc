"""How a watch stands, in a few words."""

from bot.drawing.blocks import format_time
from bot.firing import OUTAGE_TESTS, condition_met_since
from shared.tables import Watch
from shared.text import pluralise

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
