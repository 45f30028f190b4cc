"""`watchgate reconcile`: go on with keys and databases that are not one set, and repeat no action."""

import shutil
from datetime import datetime
from pathlib import Path

from sqlmodel import func, select

from cli import installation
from cli.backups.aligning import _export_lost_watches, align_main_database
from cli.backups.archives import write_archive
from cli.backups.copying import GATE_DATABASE, MAIN_DATABASE
from cli.home import lock_stopped_home, operator_settings
from gate import keycheck, ledger, restoring
from gate.store import Gate
from shared.config import load_config
from shared.database import Database
from shared.errors import UserError
from shared.installation import OtherInstallationError
from shared.pairing import PairingError
from shared.settings import Settings, load_settings
from shared.tables import CheckRow
from shared.text import pluralise
from shared.values import utcnow


def reconcile_installation() -> None:
    settings, now = operator_settings(), utcnow()
    lock_stopped_home(settings)
    config = load_config(settings.config_file)
    with (
        GATE_DATABASE.open_migrated(settings.gate_database) as gate_db,
        MAIN_DATABASE.open_migrated(settings.main_database) as main,
    ):
        if _is_consistent(settings, gate_db, main):
            print("The keys and both databases belong together. Nothing was changed.")
            return
        aside = _save_safety_copy(settings, now)
        _drop_wrong_signing_key(settings, gate_db)
        gate = Gate(settings, config)
        with gate.db:
            new_key = restoring.sign_with_new_key(gate)
            with gate.write() as tx:
                ledger.verify_ledger(tx)
                doubted = restoring.invalidate_after_restore(tx, _last_check_time(main) or now)
            lost = save_lost_watches(gate, main, aside)
            started = align_main_database(gate, main, now)
        keycheck.bookmark_file(settings).unlink(missing_ok=True)
    print("The keys and both databases are one set again. Watchgate is frozen until `watchgate thaw`.")
    print(f"Marked as unknown, since they may have been carried out: {pluralise(doubted, 'open proposal')}.")
    if started:
        print(f"Known only to the gate, and so started afresh: {started:,}. Pause again those that were paused.")
    if lost:
        print(lost)
    if new_key:
        print("The ledger's key was lost, so a new one has signed it. Give the executor the new public keys.")
    print(f"What was here before is in {aside}.")


def save_lost_watches(gate: Gate, main: Database, folder: Path) -> str | None:
    """Returns what to tell the operator, if there are any."""
    if not (lines := _export_lost_watches(gate, main)):
        return None
    folder.mkdir(mode=0o700, exist_ok=True)
    (file := folder / "lost-watches.jsonl").touch(mode=0o600)
    file.write_text("".join(f"{line}\n" for line in lines))
    return (
        f"Watches that the gate does not know as they were, and that are removed or set back: {len(lines):,}. "
        f"Read {file}, and bring back those that are right with `watchgate import`."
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
    aside = settings.home / f"before-reconcile-{now:%Y%m%d-%H%M%S-%f}"
    aside.mkdir(mode=0o700)
    write_archive(settings, aside / "backup.zip", playground=settings.home != load_settings().home)
    if settings.keys_dir.exists():
        shutil.copytree(settings.keys_dir, aside / "keys")
    return aside


def _drop_wrong_signing_key(settings: Settings, gate: Database) -> None:
    """An earlier key may have been replaced because it leaked. The gate makes a new one."""
    with gate.read() as session:
        try:
            keycheck.verify_keys(session, settings)
        except PairingError:
            settings.signing_key_file.unlink(missing_ok=True)


def _last_check_time(main: Database) -> datetime | None:
    with main.read() as session:
        return session.exec(select(func.max(CheckRow.at))).one()
