"""Whether a watch's condition holds at present."""

from datetime import UTC, datetime

from pydantic import AwareDatetime, BaseModel, Field, ValidationError

from shared.tables.watches import Watch

OUTAGE_TESTS = ("down", "not")  # the conditions that say that something is wrong


class _TriggerState(BaseModel):
    """The part of the worker's cursor that says how a condition stands."""

    fired: bool = False
    since: AwareDatetime | None = Field(None, gt=datetime(2000, 1, 1, tzinfo=UTC), lt=datetime(3000, 1, 1, tzinfo=UTC))


def condition_met_since(watch: Watch) -> datetime | None:
    """Since when its condition has held. A drop is over as soon as it is told."""
    if watch.spec.test in (None, "drops") or watch.earlier:
        return None
    try:
        firing = _TriggerState.model_validate_json(watch.cursor or "{}")
    except ValidationError:
        return None
    return firing.since if firing.fired else None
