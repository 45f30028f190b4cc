"""The bot's reads and writes of watch rows.

Every write is idempotent. Editing, pausing, resuming or ending a watch cancels the lease of any check in progress.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa
from sqlmodel import Session, col, select

from bot.revisions import is_same_source
from shared.database import Database, chunked, insert_new
from shared.jobs.check_requests import force_refetch
from shared.jobs.outbox import Alert, BulkConfirmation, Notice, UnjudgedNotice
from shared.protocol.mandates import Mandate
from shared.reading.changes import Change
from shared.reading.ignore_rules import restore_exact_rules
from shared.registry import rate_limit_key
from shared.tables.queues import Outbox
from shared.tables.watches import UNJUDGED_OUTCOMES, ChangeRow, CheckRow, ItemRow, MemoryRow, Watch
from shared.watches import Spec, reads_same_part

LIVE_STATES = ("active", "paused")
_CAUSE_ENDED = "the watch ended first"
_CAUSE_MOVED = "the watch moved to another channel first"
MAX_CHANGES_PER_ALERT = 200
MAX_MOVE_DURATION = timedelta(minutes=1)  # from the request to the gate until the row is updated
TRANSFER_KEY_PREFIX = "given:"  # outbox key prefix of a summary that announces a new owner, not new watches


def create_watch(
    db: Database,
    mandate: Mandate,
    now: datetime,
    confirm: bool = True,
    paused: bool = False,
    snoozed_until: datetime | None = None,
) -> None:
    """Insert the row for a new mandate. With `confirm`, its first check posts a confirmation."""
    watch = Watch(
        id=mandate.id,
        version=mandate.version,
        spec=mandate.spec,
        owner=mandate.owner,
        channel=mandate.channel,
        host=rate_limit_key(mandate.spec),
        state="paused" if paused else "active",
        announce="first" if confirm else None,
        created_at=now,
        interest_at=now,
        next_check_at=snoozed_until if paused else now,
        due_at=snoozed_until if paused else now,
    )
    with db.write() as session:
        insert_new(session, watch)


def update_watch(
    db: Database, mandate: Mandate, now: datetime, confirm: bool = True, hide_history: bool = False
) -> bool:
    """Apply a new mandate version to the row. Return True if the watch is active, and so is checked right away.

    Pass `hide_history` when the watch moves to a channel that must not see its earlier source.
    """
    with db.write() as session:
        watch = session.get(Watch, mandate.id, with_for_update=True)
        if watch is None or watch.state == "ended":
            return False
        if watch.version < mandate.version:
            same_judging_inputs = all(
                getattr(watch.spec, name) == getattr(mandate.spec, name) for name in ("rule", "then", "source")
            )
            watch.earlier = (watch.earlier or watch.spec) if watch.cursor else None
            if hide_history:
                _detach_history(session, watch, mandate.spec, now)
            if hide_history or not is_same_source(watch.spec, mandate.spec):
                session.exec(sa.delete(MemoryRow).where(col(MemoryRow.watch_id) == watch.id))
            watch.version = mandate.version
            watch.spec = mandate.spec
            watch.host = rate_limit_key(mandate.spec)
            watch.owner = mandate.owner
            watch.channel = mandate.channel
            if confirm:
                watch.announce = "edit"
            watch.lease = None
            watch.refusals = 0
            if watch.state == "active":
                watch.next_check_at = now
            watch.due_at = watch.next_check_at
            requeue = (
                sa.update(ChangeRow)
                .where(col(ChangeRow.watch_id) == watch.id, col(ChangeRow.fate).in_(UNJUDGED_OUTCOMES))
                .values(fate="waiting", settled_at=None, attempts=0)
            )
            if not same_judging_inputs:
                requeue = requeue.values(job=None)
            requeued = session.exec(requeue).rowcount
            watch.judge_lease = None
            watch.judge_at = watch.due_at if requeued else None
        return watch.state == "active"


def prepare_move(db: Database, mandate: Mandate, now: datetime) -> None:
    """Pin the watch's undelivered messages to its current version, before the gate is asked to move it.

    Checks and judging are also suspended until the edit arrives. Otherwise the new channel would see what was found in
    the meantime.
    """
    with db.write() as session:
        watch = session.get(Watch, mandate.id, with_for_update=True)
        if watch and watch.state == "active":
            resume_at = now + MAX_MOVE_DURATION
            watch.due_at = resume_at if watch.lease else max(resume_at, watch.due_at or resume_at)
            watch.judge_at = watch.judge_at and max(resume_at, watch.judge_at)
            watch.lease = watch.judge_lease = None
        _pin_messages(session, mandate.id, mandate.version)


def _pin_messages(session: Session, id_: int, version: int) -> None:
    """Make the watch's undelivered messages go to the channel of this version."""
    may_be_sent = col(Outbox.due_at).is_not(None) | (col(Outbox.error) != "")  # a dead letter can be replayed
    undelivered = col(Outbox.mandate) == id_, may_be_sent, col(Outbox.version).is_(None)
    # They get a separate lane, so that an old channel that rejects messages does not block those for the new one.
    lane = sa.case((col(Outbox.lane) == str(id_), f"{id_}:version:{version}"), else_=col(Outbox.lane))
    session.exec(sa.update(Outbox).where(*undelivered).values(version=version, lane=lane))


def _detach_history(session: Session, watch: Watch, new_spec: Spec, now: datetime) -> None:
    """Send all that the watch has found to its old channel, and delete what it stored from an earlier source."""
    _queue_unjudged(session, watch.id, f"move:{watch.version}", _CAUSE_MOVED, now)
    # These changes now count as posted. Dating them to their check puts them in the old channel's digest.
    unjudged = sa.update(ChangeRow).where(
        col(ChangeRow.watch_id) == watch.id, col(ChangeRow.fate).in_(UNJUDGED_OUTCOMES)
    )
    session.exec(unjudged.values(fate="told", settled_at=col(ChangeRow.at), job=None))
    _pin_messages(session, watch.id, watch.version)
    if watch.earlier is None or not reads_same_part(watch.earlier, new_spec):
        watch.earlier = None
        watch.cursor = None
        watch.reading = ""
        watch.failures = 0
        watch.failing_since = None
        session.exec(sa.delete(ItemRow).where(col(ItemRow.watch_id) == watch.id))


def pause_watch(db: Database, id_: int, until: datetime | None = None) -> None:
    _update_if_in_state(db, id_, LIVE_STATES, state="paused", due_at=until, next_check_at=until, judge_at=until)
    with db.write() as session:
        force_refetch(session, [id_])  # the first check after the pause must report what changed during it


def resume_watch(db: Database, id_: int, now: datetime) -> bool:
    """Resume the watch. Return False if it was not paused."""
    return _update_if_in_state(db, id_, ["paused"], state="active", due_at=now, next_check_at=now, judge_at=now)


def end_watch(db: Database, id_: int, keep_items: bool = False) -> None:
    """End the watch, and delete its memory and items.

    `keep_items` is for a `once` watch: the recheck needs its items if its card is proposed again.
    """
    _update_if_in_state(db, id_, LIVE_STATES, state="ended", due_at=None, next_check_at=None, judge_at=None)
    with db.write() as session:
        if not keep_items:
            session.exec(sa.delete(ItemRow).where(col(ItemRow.watch_id) == id_))
        session.exec(sa.delete(MemoryRow).where(col(MemoryRow.watch_id) == id_))


def report_unjudged(db: Database, id_: int, now: datetime) -> None:
    """Post the changes that were still waiting for the model when the watch ended, without judging them."""
    with db.write() as session:
        _queue_unjudged(session, id_, "end", _CAUSE_ENDED, now)


def abandon_unjudged(db: Database, id_: int, now: datetime) -> None:
    """Give up on a deleted watch's unjudged changes without posting them. The channel's digest lists them."""
    with db.write() as session:
        _mark_abandoned(session, id_, _CAUSE_ENDED, now)


def _mark_abandoned(session: Session, id_: int, cause: str, now: datetime) -> list[Change]:
    """Mark the changes that are waiting for the model as abandoned, and return them oldest first."""
    waiting = sa.update(ChangeRow).where(col(ChangeRow.watch_id) == id_, col(ChangeRow.fate) == "waiting")
    abandoned = waiting.values(fate="abandoned", settled_at=now, error=cause)
    return [change for _, change in sorted(session.exec(abandoned.returning(col(ChangeRow.id), col(ChangeRow.change))))]


def _queue_unjudged(session: Session, id_: int, event: str, cause: str, now: datetime) -> None:
    """Queue every change that is waiting for the model: the first five in a notice, and the rest in alerts."""
    if not (changes := _mark_abandoned(session, id_, cause, now)):
        return
    messages: list[UnjudgedNotice | Alert] = [UnjudgedNotice(count=len(changes), cause=cause, changes=changes[:5])]
    messages += [Alert(changes=chunk) for chunk in chunked(changes[5:], MAX_CHANGES_PER_ALERT)]
    for index, message in enumerate(messages):
        key = f"unjudged:{event}:{id_}:{index}"
        text = message.model_dump_json()
        insert_new(session, Outbox(key=key, lane=str(id_), created_at=now, due_at=now, mandate=id_, message=text))


def queue_notice(db: Database, key: str, mandate: Mandate, notice: Notice, now: datetime) -> None:
    """Queue a notice for the channel of this version of the watch. It does not wait behind the watch's alerts."""
    row = Outbox(
        key=key,
        lane=key,
        created_at=now,
        due_at=now,
        mandate=mandate.id,
        version=mandate.version,
        message=notice.model_dump_json(),
    )
    with db.write() as session:
        insert_new(session, row)


def queue_summary(db: Database, key: str, ids: list[int], now: datetime) -> None:
    """Queue one summary instead of a confirmation for each of these watches, which all post to the same channel."""
    summary = BulkConfirmation(watches=ids).model_dump_json()
    with db.write() as session:
        insert_new(session, Outbox(key=key, lane=key, created_at=now, due_at=now, mandate=ids[0], message=summary))


def record_interest(db: Database, ids: list[int], now: datetime) -> None:
    """Record that somebody has just used these watches."""
    with db.write() as session:
        session.exec(sa.update(Watch).where(col(Watch.id).in_(ids)).values(interest_at=now))


def load_watches(db: Database, ids: list[int]) -> dict[int, Watch]:
    with db.read() as session:
        return {watch.id: watch for watch in session.exec(select(Watch).where(col(Watch.id).in_(ids)))}


def with_exact_rules(mandate: Mandate, row: Watch | None) -> Mandate:
    """Return the mandate with its ignore rules as checks apply them: a migration made some exact in the row only."""
    if row is None or row.version != mandate.version:
        return mandate
    return mandate.model_copy(update={"spec": restore_exact_rules(mandate.spec, row.spec)})


def load_first_checks(db: Database, ids: list[int]) -> dict[int, CheckRow]:
    with db.read() as session:
        query = select(CheckRow).where(col(CheckRow.watch_id).in_(ids), CheckRow.number == 1)
        return {check.watch_id: check for check in session.exec(query)}


def _update_if_in_state(db: Database, id_: int, states: Sequence[str], **values: Any) -> bool:
    """Update the watch and cancel its leases if it is in one of `states`. Return whether it was."""
    statement = (
        sa.update(Watch)
        .where(col(Watch.id) == id_, col(Watch.state).in_(states))
        .values(lease=None, judge_lease=None, **values)
    )
    with db.write() as session:
        return session.connection().execute(statement).rowcount == 1
