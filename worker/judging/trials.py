"""`/watch try`: run a rule over a watch's stored history. It changes no cursor or memory, and proposes nothing."""

from datetime import datetime, timedelta
from functools import partial
from itertools import groupby

from sqlmodel import col, func, select

from shared.database import Database
from shared.jobs.llm import TrialDifference, TrialRequest, TrialResult
from shared.reading.changes import Change
from shared.registry import is_polled, load_reader
from shared.tables.memory import load_memory
from shared.tables.watches import ChangeRow, Watch, was_ignored
from shared.text.url_secrets import mask_secrets_of
from shared.watches import Spec
from worker.checks import lists
from worker.checks.conditions import is_met_by
from worker.checks.propose import action_instructions, change_id
from worker.checks.state import Cursor, load_items
from worker.checks.trim import shorten_change
from worker.judging.judge import Judge
from worker.llm.client import LlmClient
from worker.llm.types import BudgetExceeded, ModelUnavailable, Payer
from worker.sources.feed import FeedSource, diff

MAX_TRIAL_CHANGES = 60
MAX_TRIAL_CHECKS = 10
MAX_TRIAL_ITEMS = 20
MONTH = timedelta(days=30)


def run_trial(
    db: Database, llm: LlmClient, trial: TrialRequest, now: datetime, retry_time_left: float = 0
) -> TrialResult:
    """Run a trial. If the model may be back within `retry_time_left` seconds, raise `ModelUnavailable` for a retry.

    Verdicts are cached, so a retry does not pay for them again.
    """
    spec = trial.spec
    load_stored_items = partial(load_items, db, trial.watch)
    with db.read() as session:
        watch = session.get_one(Watch, trial.watch)
        memory = load_memory(session, trial.watch)
        conditions = [col(ChangeRow.watch_id) == watch.id, ~was_ignored()]
        if trial.since:
            conditions.append(col(ChangeRow.at) >= trial.since)
        latest = select(ChangeRow).where(*conditions).order_by(col(ChangeRow.id).desc())
        history = [row for row in session.exec(latest.limit(MAX_TRIAL_CHANGES)) if not row.change.is_recovery]
        recent = select(func.count(col(ChangeRow.check_number).distinct())).where(*conditions)
        changed_checks = session.exec(recent.where(ChangeRow.at > now - MONTH)).one()
    cursor = Cursor.model_validate_json(watch.cursor or "{}")
    checks = [list(rows) for _, rows in groupby(history, lambda row: row.check_number)]
    checks = checks[: MAX_TRIAL_CHECKS if spec.needs_model else None] or [
        _current_items_as_changes(db, watch, cursor, spec, now)
    ]
    passed = [[row.change for row in rows if _passes_filters(spec, row.change)] for rows in checks]
    instructions = action_instructions(spec, llm.config, load_stored_items)
    judge = Judge(db, llm, spec, instructions, memory, Payer(trial.user, watch.id), now)
    cause = ""
    try:
        if spec.needs_model:
            for changes in passed:
                judge.judge(changes)  # one call per check, as in a real run
    except (ModelUnavailable, BudgetExceeded) as error:
        if isinstance(error, ModelUnavailable) and error.wait < retry_time_left:
            raise
        cause = str(error)

    differences = []
    alert_count = 0
    unjudged = 0
    for row in (row for rows in checks for row in rows):
        passes = _passes_filters(spec, row.change)
        verdict = judge.verdicts.get(change_id(row.change))
        if passes and spec.needs_model and verdict is None:
            unjudged += 1
            continue
        would_alert = passes and (verdict is None or verdict.tell or verdict.is_unsure)
        alert_count += would_alert
        if would_alert != (row.fate in ("told", "proposed", "kept")):
            reason = verdict.reason if verdict else ""
            at = row.at if history else None
            differences.append(
                TrialDifference(change=_for_display(row.change, spec), at=at, tell=would_alert, reason=reason)
            )
    judged = [ids for changes in passed if (ids := set(map(change_id, changes))) and ids <= judge.verdicts.keys()]
    months = min(max(now - (trial.since or watch.created_at), timedelta(days=1)), MONTH) / MONTH
    return TrialResult(
        tried=sum(map(len, checks)),
        from_history=bool(history),
        would_tell=alert_count,
        differences=differences,
        unjudged=unjudged,
        cause=cause or next(iter(judge.errors.values()), ""),
        check_cost=sum(judge.costs[id_] for ids in judged for id_ in ids) // len(judged) if judged else None,
        checks_a_month=changed_checks / months * sum(map(bool, passed)) / len(passed) if history else None,
    )


def _passes_filters(spec: Spec, change: Change) -> bool:
    """Return whether a change meets the condition. An integration's own filters apply under any rule."""
    return "filtered" not in change.facts and is_met_by(spec.condition, change)


def _for_display(change: Change, spec: Spec) -> Change:
    """Shorten a change and mask its secrets. Stored items are unmasked, and may repeat the source URL's secrets."""
    texts = {name: text for name in ("title", "old", "new", "link") if (text := getattr(change, name))}
    return shorten_change(
        change.model_copy(update={name: mask_secrets_of(text, spec.source) for name, text in texts.items()}), 200
    )


def _current_items_as_changes(
    db: Database, watch: Watch, cursor: Cursor, tried: Spec, now: datetime
) -> list[ChangeRow]:
    """Return the source's current items as if each had just appeared, for a watch that has no history yet."""
    spec = watch.spec_to_read
    changes = list[Change]()
    items = sorted(load_items(db, watch.id), key=lambda item: (item.marks.get("date", ""), item.id), reverse=True)
    if is_polled(spec):
        changes = load_reader(spec.source).current_items(spec, cursor.position, items) if cursor.position else []
    elif cursor.listing and cursor.kind:
        changes = lists.current_items(cursor, tried.model_copy(update={"then": None}), items)
    elif cursor.kind == FeedSource.name:
        changes = list(map(diff.appeared_change, items))
    return [
        ChangeRow(watch_id=watch.id, check_number=0, at=now, change=change, fate="filtered")
        for change in changes[:MAX_TRIAL_ITEMS]
    ]
