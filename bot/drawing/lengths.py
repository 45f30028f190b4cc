"""How long something took, roughly."""

from datetime import timedelta

from shared.text import pluralise


def format_rough_duration(span: timedelta) -> str:
    minutes = max(round(span.total_seconds() / 60), 1)
    if minutes < 120:
        return pluralise(minutes, "minute")
    return pluralise(round(minutes / 60), "hour") if minutes < 72 * 60 else pluralise(round(minutes / 1440), "day")
