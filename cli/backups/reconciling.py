"""`watchgate reconcile`: go on with keys and databases that are not one set, and repeat no action."""

import shutil
from datetime import datetime
from pathlib import Path

from sqlmodel import func, select

from cli import installation
from cli.backups.aligning import align, lost_watches
from cli.backups.archives import pack
from cli.backups.copying import GATE, MAIN
from cli.home import hold_stopped, operator_settings
from gate import keycheck, ledger, restoring
from gate.store import Gate
from shared.config import load_config
from shared.database import Database
from shared.errors import Problem
from shared.installation import OtherInstallation
from shared.pairing import Mismatch
from shared.settings import Settings, load_settings
from shared.tables import Check
from shared.text import count
from shared.values import utcnow


def reconcile() -> None:
    settings, now = operator_settings(), utcnow()
    hold_stopped(settings)
    config = load_config(settings.config_file)
    with GATE.opened(settings.gate_database) as gate_db, MAIN.opened(settings.main_database) as main:
        if _belong_together(settings, gate_db, main):
            print("The keys and both databases belong together. Nothing was changed.")
            return
        aside = _keep_copy(settings, now)
        _drop_wrong_signing_key(settings, gate_db)
        gate = Gate(settings, config)
        with gate.db:
            new_key = restoring.sign_with_new_key(gate)
            with gate.write() as tx:
                ledger.verify(tx)
                doubted = restoring.doubt_everything(tx, _last_check(main) or now)
            lost = save_lost_watches(gate, main, aside)
            started = align(gate, main, now)
        keycheck.bookmark_file(settings).unlink(missing_ok=True)
    print("The keys and both databases are one set again. Watchgate is frozen until `watchgate thaw`.")
    print(f"Marked as unknown, since they may have been carried out: {count(doubted, 'open proposal')}.")
    if started:
        print(f"Known only to the gate, and so started afresh: {started:,}. Pause again those that were paused.")
    if lost:
        print(lost)
    if new_key:
        print("The ledger's key was lost, so a new one has signed it. Give the executor the new public keys.")
    print(f"What was here before is in {aside}.")


def save_lost_watches(gate: Gate, main: Database, folder: Path) -> str | None:
    """Returns what to tell the operator, if there are any."""
    if not (lines := lost_watches(gate, main)):
        return None
    folder.mkdir(mode=0o700, exist_ok=True)
    (file := folder / "lost-watches.jsonl").touch(mode=0o600)
    file.write_text("".join(f"{line}\n" for line in lines))
    return (
        f"Watches that the gate does not know as they were, and that are removed or set back: {len(lines):,}. "
        f"Read {file}, and bring back those that are right with `watchgate import`."
    )


def _belong_together(settings: Settings, gate: Database, main: Database) -> bool:
    try:
        installation.verify_pair(gate, main)
        installation.verify(settings, gate, main)
    except OtherInstallation as mismatch:  # one of them may be in use elsewhere
        raise Problem(f"{mismatch} Nothing was changed.") from None
    except Mismatch:
        return False
    return True


def _keep_copy(settings: Settings, now: datetime) -> Path:
    aside = settings.home / f"before-reconcile-{now:%Y%m%d-%H%M%S-%f}"
    aside.mkdir(mode=0o700)
    pack(settings, aside / "backup.zip", playground=settings.home != load_settings().home)
    if settings.keys.exists():
        shutil.copytree(settings.keys, aside / "keys")
    return aside


def _drop_wrong_signing_key(settings: Settings, gate: Database) -> None:
    """An earlier key may have been replaced because it leaked. The gate makes a new one."""
    with gate.read() as session:
        try:
            keycheck.verify_keys(session, settings)
        except Mismatch:
            settings.signing_key.unlink(missing_ok=True)


def _last_check(main: Database) -> datetime | None:
    with main.read() as session:
        return session.exec(select(func.max(Check.at))).one()
