"""Renders recoveries, which are posted in the thread of an alert or card."""

from collections.abc import Sequence
from datetime import timedelta

from bot.views.blocks import Rendered, footnote, format_rough_duration, line, quote, render, rich_text
from bot.views.watches import watch_title
from shared.field_text import NO_LONGER_MATCHES
from shared.protocol.mandates import Mandate
from shared.text import pluralise, reveal_invisible, shorten
from shared.watches import OUTAGE_TESTS

MAX_LISTED_ITEMS = 30


def render_recovery(mandate: Mandate, lasted: timedelta, readings: Sequence[str]) -> Rendered:
    """`readings` has what the source reads now or, under `when added`, a text for each item that has gone."""
    after = format_rough_duration(lasted)
    watch = watch_title(mandate)
    if mandate.spec.test in OUTAGE_TESTS:
        heading = line("✅ ", *watch, f" is OK again after {after}.")
    elif mandate.spec.test == "added":
        summary, readings = _summarize_items(readings)
        heading = line("↩️ ", *watch, f": {summary} after {after}.")
    else:
        heading = line("↩️ ", *watch, f" no longer meets its condition after {after}. It now reads:")
    quotes = (quote(shorten(reveal_invisible(reading), 600)) for reading in readings[:MAX_LISTED_ITEMS])
    unlisted = len(readings[MAX_LISTED_ITEMS:])
    return render(
        rich_text(heading, *quotes), footnote(f"And {pluralise(unlisted, 'more item')}.") if unlisted else None
    )


def _summarize_items(readings: Sequence[str]) -> tuple[str, Sequence[str]]:
    """Say what became of the items. Their texts repeat that only if it is not the same for all."""
    still_listed = {reading.startswith(NO_LONGER_MATCHES) for reading in readings}
    these = f"These {len(readings):,} items"
    if len(still_listed) > 1:
        return f"{these} are gone or no longer match", readings
    if any(still_listed):
        summary = "This item no longer matches" if len(readings) == 1 else f"{these} no longer match"
        return summary, [reading.removeprefix(NO_LONGER_MATCHES) for reading in readings]
    return "This item is gone" if len(readings) == 1 else f"{these} are gone", readings
