"""Read from a watch's cursor whether its condition is currently met."""

from datetime import UTC, datetime

from pydantic import AwareDatetime, BaseModel, Field, ValidationError

from shared.tables.watches import Watch


class _TriggerState(BaseModel):
    """The part of the worker's cursor that records whether the condition is met, and since when."""

    fired: bool = False
    since: AwareDatetime | None = Field(None, gt=datetime(2000, 1, 1, tzinfo=UTC), lt=datetime(3000, 1, 1, tzinfo=UTC))


def condition_met_since(watch: Watch) -> datetime | None:
    """Return when the condition became true, or None if it is not met. A drop is an event, so it never stays met."""
    if watch.spec.test in (None, "drops") or watch.earlier:
        return None
    try:
        trigger = _TriggerState.model_validate_json(watch.cursor or "{}")
    except ValidationError:
        return None
    return trigger.since if trigger.fired else None
