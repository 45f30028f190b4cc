"""Store checks. Everything that follows from a check is committed together, and only if its lease is still valid."""

from collections import Counter
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlmodel import Session, col, select

from shared.database import Database
from shared.logs import log
from shared.tables import counters
from shared.tables.watches import UNJUDGED_OUTCOMES, ChangeRow, CheckRow, Watch
from shared.values import hash_of
from worker.checks.decide import Decision
from worker.checks.dispatch import CHECK_LEASE
from worker.checks.enqueue import insert_outgoing, outgoing_rows
from worker.checks.propose import change_id
from worker.checks.state import store_items
from worker.checks.throttle import pause_host, record_credential_status, tests_credential

MAX_LOGGED_ITEMS = 20  # items and keys per check

# Built once: building a statement costs more than running it.
_INSERT_CHECK = sa.insert(CheckRow)
_INSERT_CHANGE = sa.insert(ChangeRow)
_UPDATE_WATCH = sa.update(Watch).where(col(Watch.id) == sa.bindparam("watch"))
_SELECT_STILL_LEASED = (
    select(Watch.id)
    .where(col(Watch.id).in_(sa.bindparam("ids", expanding=True)), col(Watch.lease) == sa.bindparam("lease"))
    .order_by(col(Watch.id))
    .with_for_update()
)


def record_checks(db: Database, lease: str, decisions: list[Decision], now: datetime) -> None:
    with db.write() as session:
        ids = [decision.watch.id for decision in decisions]
        still_leased = set(session.connection().scalars(_SELECT_STILL_LEASED, {"ids": ids, "lease": lease}))
        stored = [decision for decision in decisions if decision.watch.id in still_leased]
        if stored:
            _store_decisions(session, stored, now)
        _update_counters(session, stored, len(decisions), now)
    if dropped := [decision.watch.id for decision in decisions if decision.watch.id not in still_leased]:
        log.info("dropped checks whose lease was lost", lease=lease, watches=dropped)
    _log_checks(stored, lease)


def _update_counters(session: Session, stored: list[Decision], started: int, now: datetime) -> None:
    failed = sum(decision.outcome == "failed" for decision in stored)
    counters.add_counts(
        session,
        now,
        polls_started=started,
        polls_succeeded=len(stored) - failed,
        polls_failed=failed,
        duplicate_suppressed=started - len(stored),
        rate_limit_source=sum(
            bool(decision.pause_host_until) and not decision.credential_refused for decision in stored
        ),
        **counters.duration_counts(
            (now + CHECK_LEASE - decision.watch.due_at).total_seconds() for decision in stored if decision.watch.due_at
        ),
    )


def _log_checks(stored: list[Decision], lease: str) -> None:
    """Log one line for each eventful check, and one for all the rest. Cursors may hold secrets, so log their hashes."""
    unchanged = {}
    for decision in stored:
        id_ = decision.watch.id
        number = decision.watch.checks + 1
        before = decision.watch.cursor
        if decision.outcome == "unchanged" and not (decision.messages or decision.requests):
            unchanged[id_] = number
            continue
        after = decision.update.get("cursor", before)
        keys = [f"watch:{id_}:{number}:{index}" for index in range(len(decision.messages))]
        log.info(
            "checked",
            watch=id_,
            check=number,
            lease=lease,
            outcome=decision.outcome,
            cursor_before=before and hash_of(before)[:12],
            cursor_after=after and hash_of(after)[:12],
            items=[change_id(change) for change, _ in decision.history[:MAX_LOGGED_ITEMS]],
            decision=dict(Counter(outcome for _, outcome in decision.history)),
            keys=(keys + [f"{id_}:{request.key}" for request in decision.requests])[:MAX_LOGGED_ITEMS],
            error=decision.detail if decision.outcome == "failed" else None,
        )
    if unchanged:
        log.info("unchanged", lease=lease, checks=unchanged)


def _store_decisions(session: Session, decisions: list[Decision], now: datetime) -> None:
    updates: dict[tuple[str, ...], list[dict[str, Any]]] = {}
    checks: list[dict[str, Any]] = []
    history: list[dict[str, Any]] = []
    outgoing = []
    for decision in decisions:
        id_ = decision.watch.id
        number = decision.watch.checks + 1
        values = decision.update | {"lease": None, "expired_leases": 0, "checks": number, "checked_at": now}
        updates.setdefault(tuple(values), []).append(values | {"watch": id_})
        checks.append(
            {"watch_id": id_, "number": number, "at": now, "outcome": decision.outcome, "detail": decision.detail}
        )
        outgoing += outgoing_rows(id_, f"watch:{id_}:{number}", decision.messages, decision.requests, now)
        if decision.digest_recoveries:
            _keep_recoveries_for_digest(session, decision)
        history += [
            {"watch_id": id_, "check_number": number, "at": now, "change": change, "fate": outcome}
            | {"settled_at": None if outcome == "waiting" else now, "attempts": 0, "error": ""}
            for change, outcome in decision.history
        ]
    insert_outgoing(session, outgoing, now)
    for rows in updates.values():
        session.connection().execute(_UPDATE_WATCH, rows)
    session.connection().execute(_INSERT_CHECK, checks)
    if items := {
        decision.watch.id: decision.items_to_store for decision in decisions if decision.items_to_store is not None
    }:
        store_items(session, items)
    if history:
        session.connection().execute(_INSERT_CHANGE, history)
    if waiting := {row["watch_id"] for row in history if row["fate"] == "waiting"}:
        idle = sa.update(Watch).where(col(Watch.id).in_(waiting), col(Watch.judge_lease).is_(None))
        session.exec(idle.values(judge_at=now))  # a running judging run looks for newer changes when it ends
    if any(decision.watch.spec.using for decision in decisions):  # a webhook may have arrived during the check
        ids = [decision.watch.id for decision in decisions if decision.outcome != "failed"]
        woken = sa.update(Watch).where(col(Watch.id).in_(ids), col(Watch.wake_at) < col(Watch.due_at))
        session.exec(woken.values(due_at=col(Watch.wake_at)))
    for decision in {decision.watch.host: decision for decision in decisions if decision.pause_host_until}.values():
        pause_host(session, decision, now)
    # For each connection, the check that says most about its credential counts: a refusal, or else a success.
    on_connections = sorted(
        (decision for decision in decisions if tests_credential(decision)),
        key=lambda decision: (decision.credential_refused, decision.outcome != "failed"),
    )
    for decision in {decision.watch.spec.using: decision for decision in on_connections}.values():
        record_credential_status(session, decision, now)


def _keep_recoveries_for_digest(session: Session, decision: Decision) -> None:
    """Add the recoveries of what was kept for a digest to the history. A model may not have judged it yet."""
    reported = select(col(ChangeRow.change)).where(
        ChangeRow.watch_id == decision.watch.id, col(ChangeRow.fate).in_(("kept", *UNJUDGED_OUTCOMES))
    )
    if decision.held_since:
        was_reported = session.exec(reported.where(ChangeRow.at >= decision.held_since).limit(1)).first()
        recoveries = decision.digest_recoveries if was_reported else []
    else:
        latest = {change.item: change for change in session.exec(reported.order_by(col(ChangeRow.id)))}
        listed = {item for item, change in latest.items() if not change.is_recovery}
        recoveries = [change for change in decision.digest_recoveries if change.item in listed]
    gone = {change.item for change in recoveries if change.item}
    decision.history = [
        (change, outcome) for change, outcome in decision.history if not (change.kind == "gone" and change.item in gone)
    ]
    decision.history += [(change, "kept") for change in recoveries]
