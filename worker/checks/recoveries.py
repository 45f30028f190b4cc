"""Address a check's recoveries to the threads of earlier alerts or cards, or to a digest. No I/O.

A recovery is a condition that stops holding, or an item that goes under `when added`. The worker does not know what was
posted, so the bot, the gate and `record` drop each recovery for which they find no alert, card or digest entry.
"""

from datetime import datetime

from shared.jobs.outbox import ConditionCleared, ItemsGone, OutboxMessage
from shared.protocol.proposals import WHOLE_SOURCE_SUBJECT, Draft, Recovery, Withdrawal
from shared.reading.changes import Change
from shared.text import shorten
from shared.watches import OUTAGE_TESTS, Spec
from worker.checks.propose import describe_removed_item, outdated_subject
from worker.checks.result import CheckResult

MAX_ITEM_LENGTH = 200


def recovery_messages(
    spec: Spec, result: CheckResult, cleared: ConditionCleared | None, now: datetime
) -> list[OutboxMessage]:
    """Return the messages for the threads of alerts. With a model, even a watch with `then` may have posted one."""
    if spec.digest or (spec.then and not spec.needs_model):
        return []
    if gone := _gone_items(spec, result):
        return [ItemsGone(items={change.item: _describe_item(change) for change in gone}, at=now)]
    return [cleared] if cleared else []


def digest_recoveries(spec: Spec, result: CheckResult, cleared: ConditionCleared | None) -> list[Change]:
    """Return the recoveries of a watch with `in digest`, as entries for the digest."""
    if not spec.digest or (spec.then and not spec.needs_model):
        return []
    changes = _gone_items(spec, result)
    if cleared:
        title = "OK again" if spec.test in OUTAGE_TESTS else "No longer meets its condition"
        changes = [Change(kind="edited", title=title, new=cleared.reading)]
    return [change.model_copy(update={"is_recovery": True}) for change in changes]


def with_recoveries(
    requests: list[Draft | Withdrawal], spec: Spec, result: CheckResult, cleared: ConditionCleared | None
) -> list[Draft | Withdrawal]:
    """Attach each recovery to the withdrawal of its card."""
    recoveries = {
        outdated_subject(change): Recovery(reading=_describe_item(change)) for change in _gone_items(spec, result)
    }
    if cleared:
        recoveries[WHOLE_SOURCE_SUBJECT] = Recovery(reading=shorten(cleared.reading, 500), since=cleared.since)
    return [
        request.model_copy(update={"recovery": recoveries[request.subject]})
        if isinstance(request, Withdrawal) and request.subject in recoveries
        else request
        for request in requests
    ]


def _gone_items(spec: Spec, result: CheckResult) -> list[Change]:
    return (
        [change for change in result.changes if change.kind == "gone" and change.item] if spec.test == "added" else []
    )


def _describe_item(change: Change) -> str:
    return shorten(describe_removed_item(change), MAX_ITEM_LENGTH)
