"""Storing checks. All that follows from one is committed together, and only while its lease stands."""

from collections import Counter
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlmodel import Session, col, select

from shared.database import Database
from shared.logs import log
from shared.registry import is_polled
from shared.tables import counters
from shared.tables.watches import ChangeRow, CheckRow, Watch
from shared.values import hash_of
from worker.checks.decide import Decision
from worker.checks.dispatch import CHECK_LEASE
from worker.checks.enqueue import enqueue_outgoing
from worker.checks.propose import change_id
from worker.checks.state import store_items
from worker.checks.throttle import pause_host, record_credential_status

MAX_LOGGED_ITEMS = 20  # items and keys of one check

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
        ids = [one.watch.id for one in decisions]
        standing = set(session.connection().scalars(_SELECT_STILL_LEASED, {"ids": ids, "lease": lease}))
        stored = [one for one in decisions if one.watch.id in standing]
        if stored:
            _store_decisions(session, stored, now)
        _update_counters(session, stored, len(decisions), now)
    if overtaken := [one.watch.id for one in decisions if one.watch.id not in standing]:
        log.info("dropped checks whose lease had passed", lease=lease, watches=overtaken)
    _log_checks(stored, lease)


def _update_counters(session: Session, stored: list[Decision], started: int, now: datetime) -> None:
    failed = sum(one.outcome == "failed" for one in stored)
    counters.add_counts(
        session,
        now,
        polls_started=started,
        polls_succeeded=len(stored) - failed,
        polls_failed=failed,
        duplicate_suppressed=started - len(stored),
        rate_limit_source=sum(bool(one.pause_host_until) and not one.credential_refused for one in stored),
        **counters.duration_counts(
            (now + CHECK_LEASE - one.watch.due_at).total_seconds() for one in stored if one.watch.due_at
        ),
    )


def _log_checks(stored: list[Decision], lease: str) -> None:
    """A line for each check from which something follows, and one for all the others. A cursor can hold a secret."""
    uneventful = {}
    for one in stored:
        id_ = one.watch.id
        number = one.watch.checks + 1
        before = one.watch.cursor
        if one.outcome == "unchanged" and not (one.messages or one.requests):
            uneventful[id_] = number
            continue
        after = one.update.get("cursor", before)
        keys = [f"watch:{id_}:{number}:{index}" for index in range(len(one.messages))]
        log.info(
            "checked",
            watch=id_,
            check=number,
            lease=lease,
            outcome=one.outcome,
            cursor_before=before and hash_of(before)[:12],
            cursor_after=after and hash_of(after)[:12],
            items=[change_id(change) for change, _ in one.history[:MAX_LOGGED_ITEMS]],
            decision=dict(Counter(fate for _, fate in one.history)),
            keys=(keys + [f"{id_}:{request.key}" for request in one.requests])[:MAX_LOGGED_ITEMS],
            error=one.detail if one.outcome == "failed" else None,
        )
    if uneventful:
        log.info("unchanged", lease=lease, checks=uneventful)


def _store_decisions(session: Session, decisions: list[Decision], now: datetime) -> None:
    updates: dict[tuple[str, ...], list[dict[str, Any]]] = {}
    checks: list[dict[str, Any]] = []
    history: list[dict[str, Any]] = []
    for one in decisions:
        id_ = one.watch.id
        number = one.watch.checks + 1
        values = one.update | {"lease": None, "expired_leases": 0, "checks": number, "checked_at": now}
        updates.setdefault(tuple(values), []).append(values | {"watch": id_})
        checks.append({"watch_id": id_, "number": number, "at": now, "outcome": one.outcome, "detail": one.detail})
        enqueue_outgoing(session, id_, f"watch:{id_}:{number}", one.messages, one.requests, now)
        history += [
            {"watch_id": id_, "check_number": number, "at": now, "change": change, "fate": fate}
            | {"settled_at": None if fate == "waiting" else now, "attempts": 0, "error": ""}
            for change, fate in one.history
        ]
    for rows in updates.values():
        session.connection().execute(_UPDATE_WATCH, rows)
    session.connection().execute(_INSERT_CHECK, checks)
    if kept := {one.watch.id: one.items_to_store for one in decisions if one.items_to_store is not None}:
        store_items(session, kept)
    if history:
        session.connection().execute(_INSERT_CHANGE, history)
    if waiting := {row["watch_id"] for row in history if row["fate"] == "waiting"}:
        idle = sa.update(Watch).where(col(Watch.id).in_(waiting), col(Watch.judge_lease).is_(None))
        session.exec(idle.values(judge_at=now))  # a sitting under way looks for newer changes as it ends
    if any(one.watch.spec.using for one in decisions):  # a webhook may have come while they were being read
        ids = [one.watch.id for one in decisions if one.outcome != "failed"]
        woken = sa.update(Watch).where(col(Watch.id).in_(ids), col(Watch.wake_at) < col(Watch.due_at))
        session.exec(woken.values(due_at=col(Watch.wake_at)))
    for one in {one.watch.host: one for one in decisions if one.pause_host_until}.values():
        pause_host(session, one, now)
    for one in {one.watch.host: one for one in decisions if is_polled(one.watch.spec)}.values():
        record_credential_status(session, one, now)
