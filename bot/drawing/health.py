"""How a watch stands, in a few words."""

from bot.drawing.blocks import moment
from bot.firing import OUTAGES, met_since
from shared.tables import Watch
from shared.text import count

NO_WORKER = "⚠️ No worker is running, so nothing is being checked. Tell the operator."
HELD = "🔒 its messages are held until its owner answers my direct message"


def health(watch: Watch | None, unjudged: int, zone: str, held: bool = False) -> str:
    waiting = f"⏳ {count(unjudged, 'change')} not yet judged" if unjudged else ""
    if watch is None or watch.state == "ended":
        state = "⚠️ not running"
    elif watch.state == "paused":
        state = f"💤 snoozed until {moment(watch.next_check_at, zone)}" if watch.next_check_at else "⏸ paused"
    elif watch.failing_since:
        state = f"⚠️ could not check since {moment(watch.failing_since, zone)}"
    elif since := met_since(watch):
        mark, words = ("🔴", "not OK") if watch.spec.test in OUTAGES else ("🔔", "condition met")
        state = f"{mark} {words} since {moment(since, zone)}"
    else:
        state = "" if waiting else "✅ active" if watch.checks else "not checked yet"
    return " · ".join(filter(None, (state, waiting, HELD if held else "")))
