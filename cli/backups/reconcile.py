"""`watchgate reconcile`: recover when the keys and databases do not match, without repeating an action.

The main database is aligned with the gate's, whose mandates decide which watches exist. Nothing in the main database is
turned into a mandate, since a worker can write all of it. A restore uses the same alignment.
"""

import shutil
from datetime import datetime
from pathlib import Path

import sqlalchemy as sa
from sqlmodel import Session, col, func, select

from bot import watches
from bot.digests.schedules import ensure_digest
from bot.revisions import first_visible_index
from bot.tasks.state import insert_task
from cli import installation
from cli.backups.backup import write_archive
from cli.backups.databases import GATE_DATABASE, MAIN_DATABASE
from cli.home import lock_stopped_home, operator_settings
from cli.import_export.formats.jsonl import format_export_line
from gate import ledger, pairing, restore, states
from gate.revisions import load_revisions
from gate.store import Gate
from gate.tables import MandateRow
from shared.config import load_config
from shared.database import Database, chunked
from shared.errors import UserError
from shared.jobs.pairing_check import OtherInstallationError
from shared.protocol.mandates import Mandate
from shared.protocol.pairing import PairingError
from shared.settings import Settings, load_settings
from shared.tables.base import metadata
from shared.tables.queues import GateRequestRow, Heartbeat, Inbox, LlmJob, Outbox, SealedRecord
from shared.tables.tasks import Task, TaskMessage
from shared.tables.watches import CheckRow, Watch
from shared.tasks import ENDED_STATES
from shared.text import pluralise
from shared.values import utcnow
from shared.watches import TASK_SOURCE
from worker.tasks import lifecycle
from worker.tasks.state import WorkState

_MANDATE_FIELDS = {"id", "version", "owner", "channel"}
# The columns that hold a watch's id without a foreign key, by table.
_WITHOUT_FOREIGN_KEY = {
    "outbox": "mandate",
    "relay": "mandate",
    "task": "mandate",
    "card_claim": "watch",
    "board_queue": "watch",
}


def align_main_database(gate: Gate, main: Database, now: datetime) -> int:
    """Make the main database match the gate's mandates. Watchgate must be stopped.

    Return the number of watches and tasks that only the gate knew, and that were therefore started again.
    """
    mandates = _load_mandates(gate)
    started = 0
    with main.write() as session:
        for table in (Inbox, LlmJob, Heartbeat):
            session.exec(sa.delete(table))
        session.exec(sa.update(Outbox).where(col(Outbox.due_at).is_not(None)).values(unsure=True))
        _delete_unknown_watches(session, mandates)
    with main.read() as session:
        watch_rows = session.exec(select(Watch.id, Watch.version, col(Watch.state)))
        rows = {id_: (version, state) for id_, version, state in watch_rows}
        with_pending_messages = set(session.exec(select(Outbox.mandate).where(col(Outbox.due_at).is_not(None))))
    for mandate in mandates.values():
        version, state = rows.get(mandate.id, (0, None))
        if mandate.active and state != "ended":
            ensure_digest(main, mandate, mandate.spec.zone, now)
        if not mandate.active:
            if state in watches.LIVE_STATES:
                watches.end_watch(main, mandate.id)
                watches.abandon_unjudged(main, mandate.id, now)
        elif mandate.spec.source == TASK_SOURCE:
            started += insert_task(main, mandate, now)
        elif state is None:
            watches.create_watch(main, mandate, now)
            started += 1
        elif state == "ended":
            if mandate.id not in with_pending_messages:  # otherwise the bot ends it when it posts the last message
                with gate.write() as tx:
                    states.end_mandate(tx, tx.mandate(mandate.id), "it had ended in the main database", by="operator")
        elif version < mandate.version:
            _replay_edits(gate, main, mandate.id, version, now)
    _stop_tasks_without_mandate(main, mandates, now)
    _free_request_keys(gate, main)
    installation.mark_as_pair(gate.db, main)
    return started


def _export_lost_watches(gate: Gate, main: Database) -> list[str]:
    """Return an export line for each active or paused watch that `align_main_database` will delete."""
    mandates = _load_mandates(gate)
    with main.read() as session:
        return [_export_watch(watch) for watch in _unknown_watches(session, mandates) if watch.state != "ended"]


def _export_watch(watch: Watch) -> str:
    mandate = Mandate(**watch.model_dump(include=_MANDATE_FIELDS), spec=watch.spec, active=True)
    paused = watch.state == "paused"
    return format_export_line(mandate, paused, snoozed_until=watch.next_check_at if paused else None)


def _load_mandates(gate: Gate) -> dict[int, Mandate]:
    with gate.db.read() as session:
        return {row.id: row.to_mandate() for row in session.exec(select(MandateRow))}


def _unknown_watches(session: Session, mandates: dict[int, Mandate]) -> list[Watch]:
    """Return the watches that have no mandate, are ahead of it, or differ from it at the same version."""

    def is_known(watch: Watch) -> bool:
        mandate = mandates.get(watch.id)
        if mandate is None or mandate.spec.source == TASK_SOURCE or mandate.version < watch.version:
            return False
        spec = watches.with_exact_rules(mandate, watch).spec
        return mandate.version > watch.version or (mandate.channel, spec) == (watch.channel, watch.spec)

    query = select(Watch).order_by(col(Watch.id)).execution_options(yield_per=500)
    return [watch for watch in session.exec(query) if not is_known(watch)]


def _delete_unknown_watches(session: Session, mandates: dict[int, Mandate]) -> None:
    """Delete unknown watches with all their rows.

    Their ids will be reused, and a new watch must not inherit their history, messages or consent.
    """
    ids = {watch.id for watch in _unknown_watches(session, mandates)}
    ids |= set(session.exec(select(Task.mandate))) - mandates.keys()
    columns = [metadata.tables[table].c[column] for table, column in _WITHOUT_FOREIGN_KEY.items()]
    watch_id = metadata.tables["watch"].c.id
    columns += [column for table in metadata.sorted_tables for column in table.c if column.references(watch_id)]
    for chunk in chunked(sorted(ids)):
        for column in (*columns, watch_id):
            session.exec(sa.delete(column.table).where(column.in_(chunk)))
        session.exec(sa.delete(SealedRecord).where(col(SealedRecord.key).in_(f"consent:{id_}" for id_ in chunk)))
    for id_ in ids:  # otherwise the next task with this id would overwrite the old one's message
        conditions = [col(TaskMessage.key).startswith(f"task:{id_}{separator}") for separator in ":."]
        session.exec(sa.delete(TaskMessage).where(sa.or_(*conditions)))


def _replay_edits(gate: Gate, main: Database, id_: int, known_version: int, now: datetime) -> None:
    """Apply the missed edits one by one, since a move may have hidden earlier history from the new channel."""
    with gate.read() as tx:
        versions = [revision.mandate for revision in load_revisions(tx, id_)]
    for index, mandate in enumerate(versions):
        if mandate.version > known_version:
            watches.update_watch(main, mandate, now, hide_history=first_visible_index(versions[: index + 1]) == index)


def _stop_tasks_without_mandate(main: Database, mandates: dict[int, Mandate], now: datetime) -> None:
    with main.write() as session:
        for task in session.exec(select(Task).where(col(Task.state).not_in(ENDED_STATES))).all():
            if not mandates[task.mandate].active:
                lifecycle.stop_task(session, task, "Its mandate has ended.", now)


def _free_request_keys(gate: Gate, main: Database) -> None:
    """Make the gate forget the request keys that the main database does not know.

    Keys are built from the numbers of checks, changes and task steps, which an older main database will use again.
    """
    with main.read() as session:
        sent = set(session.exec(select(GateRequestRow.key)))
        for task in session.exec(select(Task).where(col(Task.state).not_in(ENDED_STATES))):
            # Sent requests are pruned after a while, so also take the keys from the task's own state.
            sent |= {f"{task.mandate}:{effect.key}" for effect in WorkState.from_task(task).effects}
    with gate.write() as tx:
        restore.forget_requests(tx, keep=sent)


def reconcile_installation() -> None:
    settings = operator_settings()
    now = utcnow()
    lock_stopped_home(settings)
    config = load_config(settings.config_file)
    with (
        GATE_DATABASE.open_migrated(settings.gate_database) as gate_db,
        MAIN_DATABASE.open_migrated(settings.main_database) as main,
    ):
        if _is_consistent(settings, gate_db, main):
            print("The keys and both databases belong together. Nothing was changed.")
            return
        safety_dir = _save_safety_copy(settings, now)
        _drop_wrong_signing_key(settings, gate_db)
        gate = Gate(settings, config)
        with gate.db:
            new_key = restore.sign_with_new_key(gate)
            with gate.write() as tx:
                ledger.verify_ledger(tx)
                unknown_count = restore.invalidate_after_restore(tx, _last_check_time(main) or now)
            lost_notice = save_lost_watches(gate, main, safety_dir)
            started = align_main_database(gate, main, now)
        pairing.bookmark_file(settings).unlink(missing_ok=True)
    print("The keys and both databases match again. Watchgate is frozen until `watchgate thaw`.")
    print(f"Marked as unknown, since they may have been carried out: {pluralise(unknown_count, 'open proposal')}.")
    if started:
        print(f"Recreated from the gate's records: {started:,}. Any that were paused must be paused again.")
    if lost_notice:
        print(lost_notice)
    if new_key:
        print("The ledger's key was lost, so a new one has signed it. Give the executor the new public keys.")
    print(f"The previous data is saved in {safety_dir}.")


def save_lost_watches(gate: Gate, main: Database, folder: Path) -> str | None:
    """Export the watches that the gate does not know. Return a notice for the operator, or None if there are none."""
    if not (lines := _export_lost_watches(gate, main)):
        return None
    folder.mkdir(mode=0o700, exist_ok=True)
    file = folder / "lost-watches.jsonl"
    file.touch(mode=0o600)
    file.write_text("".join(f"{line}\n" for line in lines))
    return (
        f"Watches that do not match the gate's records, and were removed or rolled back: {len(lines):,}. "
        f"Review {file}, and restore the correct ones with `watchgate import`."
    )


def _is_consistent(settings: Settings, gate: Database, main: Database) -> bool:
    try:
        installation.verify_database_pair(gate, main)
        installation.verify_keys_and_databases(settings, gate, main)
    except OtherInstallationError as mismatch:  # one of them may be in use elsewhere
        raise UserError(f"{mismatch} Nothing was changed.") from None
    except PairingError:
        return False
    return True


def _save_safety_copy(settings: Settings, now: datetime) -> Path:
    safety_dir = settings.home / f"before-reconcile-{now:%Y%m%d-%H%M%S-%f}"
    safety_dir.mkdir(mode=0o700)
    write_archive(settings, safety_dir / "backup.zip", playground=settings.home != load_settings().home)
    if settings.keys_dir.exists():
        shutil.copytree(settings.keys_dir, safety_dir / "keys")
    return safety_dir


def _drop_wrong_signing_key(settings: Settings, gate: Database) -> None:
    """Delete a signing key that does not match the ledger, so that the gate creates a new one.

    It may be an earlier key that was replaced because it leaked.
    """
    with gate.read() as session:
        try:
            pairing.verify_keys(session, settings)
        except PairingError:
            settings.signing_key_file.unlink(missing_ok=True)


def _last_check_time(main: Database) -> datetime | None:
    with main.read() as session:
        return session.exec(select(func.max(CheckRow.at))).one()
