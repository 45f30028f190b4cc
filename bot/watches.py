"""The bot's writes to a watch's row. Those that steer void the lease of a check under way. Each can be repeated."""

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
MAX_MOVE_DURATION = timedelta(minutes=1)  # at most, from asking the gate to editing the row
TRANSFER_KEY_PREFIX = "given:"  # how the key of a summary begins whose watches are not new, but have a new owner


def create_watch(
    db: Database,
    mandate: Mandate,
    now: datetime,
    confirm: bool = True,
    paused: bool = False,
    snoozed_until: datetime | None = None,
) -> None:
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
    """True if it is active, and so is checked at once. `hide_history` is for a move away from an earlier source."""
    with db.write() as session:
        watch = session.get(Watch, mandate.id, with_for_update=True)
        if watch is None or watch.state == "ended":
            return False
        if watch.version < mandate.version:
            same = all(getattr(watch.spec, name) == getattr(mandate.spec, name) for name in ("rule", "then", "source"))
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
            watch.announce = "edit" if confirm else watch.announce
            watch.lease = None
            watch.refusals = 0
            watch.due_at = watch.next_check_at = now if watch.state == "active" else watch.next_check_at
            again = sa.update(ChangeRow).where(
                col(ChangeRow.watch_id) == watch.id, col(ChangeRow.fate).in_(UNJUDGED_OUTCOMES)
            )
            afresh = again.values(fate="waiting", settled_at=None, attempts=0, **({} if same else {"job": None}))
            watch.judge_lease, watch.judge_at = None, watch.due_at if session.exec(afresh).rowcount else None
        return watch.state == "active"


def prepare_move(db: Database, mandate: Mandate, now: datetime) -> None:
    """Have the watch's undelivered messages posted under these terms, whatever the gate is told next.

    It is neither checked nor judged until the edit arrives, or the new channel would see what it found meanwhile.
    """
    with db.write() as session:
        watch = session.get(Watch, mandate.id, with_for_update=True)
        if watch and watch.state == "active":
            later = now + MAX_MOVE_DURATION
            watch.due_at = later if watch.lease else max(later, watch.due_at or later)
            watch.judge_at = watch.judge_at and max(later, watch.judge_at)
            watch.lease = watch.judge_lease = None
        _pin_messages(session, mandate.id, mandate.version)


def _pin_messages(session: Session, id_: int, version: int) -> None:
    may_be_sent = col(Outbox.due_at).is_not(None) | (col(Outbox.error) != "")  # a dead letter can be replayed
    undelivered = col(Outbox.mandate) == id_, may_be_sent, col(Outbox.version).is_(None)
    # In a lane of their own, an old channel that takes no messages holds up none for the new one.
    lane = sa.case((col(Outbox.lane) == str(id_), f"{id_}:version:{version}"), else_=col(Outbox.lane))
    session.exec(sa.update(Outbox).where(*undelivered).values(version=version, lane=lane))


def _detach_history(session: Session, watch: Watch, new: Spec, now: datetime) -> None:
    """All that the watch has found goes to its old channel, and nothing of an earlier source is read again."""
    _queue_unjudged(session, watch.id, f"move:{watch.version}", _CAUSE_MOVED, now)
    # These have been shown now. With the time of their check, they belong to the old channel's digest.
    shown = sa.update(ChangeRow).where(col(ChangeRow.watch_id) == watch.id, col(ChangeRow.fate).in_(UNJUDGED_OUTCOMES))
    session.exec(shown.values(fate="told", settled_at=col(ChangeRow.at), job=None))
    _pin_messages(session, watch.id, watch.version)
    if watch.earlier is None or not reads_same_part(watch.earlier, new):
        watch.earlier = None
        watch.cursor = None
        watch.reading = ""
        watch.failures = 0
        watch.failing_since = None
        session.exec(sa.delete(ItemRow).where(col(ItemRow.watch_id) == watch.id))


def pause_watch(db: Database, id_: int, until: datetime | None = None) -> None:
    _update_if_in_state(db, id_, LIVE_STATES, state="paused", due_at=until, next_check_at=until, judge_at=until)
    with db.write() as session:
        force_refetch(session, [id_])  # the first check after it has to tell what changed meanwhile


def resume_watch(db: Database, id_: int, now: datetime) -> bool:
    return _update_if_in_state(db, id_, ["paused"], state="active", due_at=now, next_check_at=now, judge_at=now)


def end_watch(db: Database, id_: int, keep_items: bool = False) -> None:
    """The items of a watch that was to act once are kept for the fresh check, should its card be proposed again."""
    _update_if_in_state(db, id_, LIVE_STATES, state="ended", due_at=None, next_check_at=None, judge_at=None)
    with db.write() as session:
        if not keep_items:
            session.exec(sa.delete(ItemRow).where(col(ItemRow.watch_id) == id_))
        session.exec(sa.delete(MemoryRow).where(col(MemoryRow.watch_id) == id_))


def report_unjudged(db: Database, id_: int, now: datetime) -> None:
    """A watch that has come to its end can judge no more, so what still waited is handed to people as it is."""
    with db.write() as session:
        _queue_unjudged(session, id_, "end", _CAUSE_ENDED, now)


def abandon_unjudged(db: Database, id_: int, now: datetime) -> None:
    """For a deleted watch, which posts nothing more. Its channel's digest lists what still waited."""
    with db.write() as session:
        _mark_abandoned(session, id_, _CAUSE_ENDED, now)


def _mark_abandoned(session: Session, id_: int, cause: str, now: datetime) -> list[Change]:
    waiting = sa.update(ChangeRow).where(col(ChangeRow.watch_id) == id_, col(ChangeRow.fate) == "waiting")
    abandoned = waiting.values(fate="abandoned", settled_at=now, error=cause)
    return [change for _, change in sorted(session.exec(abandoned.returning(col(ChangeRow.id), col(ChangeRow.change))))]


def _queue_unjudged(session: Session, id_: int, occasion: str, cause: str, now: datetime) -> None:
    """Queue every change that waits for the model: the first few in a notice, and the others in alerts."""
    if not (changes := _mark_abandoned(session, id_, cause, now)):
        return
    messages: list[UnjudgedNotice | Alert] = [UnjudgedNotice(count=len(changes), cause=cause, changes=changes[:5])]
    messages += [Alert(changes=some) for some in chunked(changes[5:], MAX_CHANGES_PER_ALERT)]
    for index, message in enumerate(messages):
        key = f"unjudged:{occasion}:{id_}:{index}"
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
    """One message in place of the confirmations of these watches, which tell in one channel."""
    summary = BulkConfirmation(watches=ids).model_dump_json()
    with db.write() as session:
        insert_new(session, Outbox(key=key, lane=key, created_at=now, due_at=now, mandate=ids[0], message=summary))


def record_interest(db: Database, ids: list[int], now: datetime) -> None:
    with db.write() as session:
        session.exec(sa.update(Watch).where(col(Watch.id).in_(ids)).values(interest_at=now))


def load_watches(db: Database, ids: list[int]) -> dict[int, Watch]:
    with db.read() as session:
        return {watch.id: watch for watch in session.exec(select(Watch).where(col(Watch.id).in_(ids)))}


def with_exact_rules(mandate: Mandate, row: Watch | None) -> Mandate:
    """The mandate with its ignore rules as they are applied."""
    if row is None or row.version != mandate.version:
        return mandate
    return mandate.model_copy(update={"spec": restore_exact_rules(mandate.spec, row.spec)})


def load_first_checks(db: Database, ids: list[int]) -> dict[int, CheckRow]:
    with db.read() as session:
        first = select(CheckRow).where(col(CheckRow.watch_id).in_(ids), CheckRow.number == 1)
        return {check.watch_id: check for check in session.exec(first)}


def _update_if_in_state(db: Database, id_: int, states: Sequence[str], **values: Any) -> bool:
    change = (
        sa.update(Watch)
        .where(col(Watch.id) == id_, col(Watch.state).in_(states))
        .values(lease=None, judge_lease=None, **values)
    )
    with db.write() as session:
        return session.connection().execute(change).rowcount == 1
