"""How long to wait before trying again."""

from datetime import timedelta

_MAX_EXPONENT = 20  # avoids an overflow after very many failures


def backoff_seconds(failures: int, max_seconds: float = 900, initial: float = 1, factor: int = 2) -> float:
    """Exponential backoff: `initial` seconds, multiplied by `factor` for each failure."""
    return float(min(initial * factor ** min(failures, _MAX_EXPONENT), max_seconds))


def poll_interval(waited: timedelta, divisor: int, shortest: timedelta, longest: timedelta) -> timedelta:
    """Backoff for callers that do not count their attempts: a fraction of the time that they have waited so far."""
    return min(max(waited / divisor, shortest), longest)
