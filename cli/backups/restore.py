"""`watchgate restore`. The current data is moved to a separate folder, never deleted."""

import json
import shlex
import shutil
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from cli.backups.backup import CONFIG_MEMBER, extract_archive, read_backup_info, write_archive
from cli.backups.databases import DATABASES, DatabaseSpec
from cli.backups.reconcile import align_main_database, save_lost_watches
from cli.home import CONFIG_TEMPLATE, lock_stopped_home, playground_settings, prepare_home
from gate import ledger
from gate.pairing import bookmark_file
from gate.restore import invalidate_after_restore
from gate.store import Gate
from shared.config import load_config
from shared.errors import UserError
from shared.settings import Settings, load_settings
from shared.tables import open_main_database
from shared.text import pluralise
from shared.values import utcnow


def restore_backup(file: Path) -> None:
    info = read_backup_info(file)
    settings = load_settings()
    if info.playground:
        prepare_home(settings)
        settings = playground_settings(settings)
    lock_stopped_home(settings)
    _require_public_keys(settings)
    for spec in DATABASES:
        _check_target_database(spec, settings)
    had_config = settings.config_file.read_bytes() != CONFIG_TEMPLATE.encode()
    with TemporaryDirectory(dir=settings.home, prefix=".restoring-") as name:
        # Freeze a staged copy first, so that the gate can never start on the unfrozen backup.
        cleared = dict.fromkeys(("database_url", "gate_database_url", "public_keys_file"))
        staged = settings.model_copy(update=cleared | {"home": Path(name)})
        extract_archive(file, staged.home)
        safety_dir = settings.home / f"before-restore-{utcnow():%Y%m%d-%H%M%S-%f}"
        unknown_count, lost_notice = _freeze_and_align(staged, info.at, safety_dir)
        _set_aside_current_data(settings, safety_dir)
        _install_keys(staged, settings)
        if not had_config and (staged.home / CONFIG_MEMBER).exists():
            shutil.copyfile(staged.home / CONFIG_MEMBER, settings.config_file)
        for spec in reversed(DATABASES):
            with spec.open_migrated(spec.url(staged)) as source, spec.open_migrated(spec.url(settings)) as target:
                spec.copy(source, target)
    thaw = "watchgate thaw"
    if info.playground:
        thaw = f"WATCHGATE_HOME={shlex.quote(str(settings.home))} {thaw}"
    print(f"Restored the backup of {info.at:%Y-%m-%d %H:%M} UTC. Watchgate is frozen until `{thaw}`.")
    print(f"Marked as unknown, as they may have been carried out since: {pluralise(unknown_count, 'open proposal')}.")
    if info.playground:
        print(f"It is a playground's backup, so it went into {settings.home}.")
    if lost_notice:
        print(lost_notice)
    if safety_dir.exists():
        print(f"The previous data is saved in {safety_dir}.")
    if had_config:
        print(f"{settings.config_file} was not changed; the backup's copy is in the zip file.")


def _require_public_keys(settings: Settings) -> None:
    """Raise if it is unknown where the public keys belong: they would be restored where nobody reads them."""
    if settings.signing_key_file.exists() and not (settings.public_keys_file or settings.public_keys_path.exists()):
        raise UserError(
            f"{settings.public_keys_path} does not exist. Set WATCHGATE_PUBLIC_KEYS_FILE as it is set for the gate, "
            "or to that path if the file was lost. Nothing was changed."
        )


def _check_target_database(spec: DatabaseSpec, settings: Settings) -> None:
    if spec.sqlite_file(settings):
        return  # the file will be moved aside, whatever it holds
    with spec.open_unmigrated(spec.url(settings)) as db:
        stored = spec.revision(db)
        if stored is None and any(other.revision(db) for other in DATABASES):
            raise UserError(f"{spec.variable} names Watchgate's other database, {db}. Nothing was changed.")
    if stored is not None and stored not in spec.known_revisions:
        raise UserError(
            f"{db} was upgraded by a newer Watchgate, so this one cannot set it aside. To go back, restore into two "
            'empty databases: see "Going back" in docs/operate/backup.md. Nothing was changed.'
        )


def _freeze_and_align(staged: Settings, backup_time: datetime, safety_dir: Path) -> tuple[int, str | None]:
    """Freeze the staged gate and align the main database with it, since the gate may be slightly ahead.

    Return the number of proposals marked as unknown, and the notice about lost watches, if any.
    """
    gate = Gate(staged, load_config(staged.config_file))
    with gate.db, open_main_database(staged.main_database) as main:
        with gate.write() as tx:
            ledger.verify_ledger(tx)
            unknown_count = invalidate_after_restore(tx, backup_time)
        lost_notice = save_lost_watches(gate, main, safety_dir)
        align_main_database(gate, main, utcnow())
    return unknown_count, lost_notice


def _set_aside_current_data(settings: Settings, safety_dir: Path) -> None:
    """Save the current databases and keys in `safety_dir`. SQLite files may be damaged, so are only moved."""
    safety_dir.mkdir(mode=0o700, exist_ok=True)
    if not all(_is_empty(spec, settings) for spec in DATABASES if not spec.sqlite_file(settings)):
        for spec in DATABASES:
            # Migrate it, since `write_archive` needs the current revision.
            spec.open(spec.url(settings)).engine.dispose()
        write_archive(settings, safety_dir / "backup.zip", playground=False)  # a playground is always on SQLite
    for spec in DATABASES:
        if file := spec.sqlite_file(settings):
            for part in file.parent.glob(f"{file.name}*"):
                shutil.move(part, safety_dir)
    if settings.keys_dir.exists():
        shutil.copytree(settings.keys_dir, safety_dir / "keys")
    if not any(safety_dir.iterdir()):
        safety_dir.rmdir()


def _is_empty(spec: DatabaseSpec, settings: Settings) -> bool:
    with spec.open_migrated(spec.url(settings)) as db:
        return spec.is_empty(db)


def _install_keys(staged: Settings, settings: Settings) -> None:
    """Install the backup's keys. Newer public keys are kept, so that receipts signed with them still verify."""
    keys = json.loads(staged.public_keys_path.read_bytes())["keys"]
    with suppress(OSError, ValueError, KeyError):
        keys += [key for key in json.loads(settings.public_keys_path.read_bytes())["keys"] if key not in keys]
    settings.keys_dir.mkdir(exist_ok=True, mode=0o700)
    settings.public_keys_path.write_text(json.dumps({"keys": keys}, indent=2))
    settings.public_keys_path.chmod(0o644)  # the executor reads it, as another user
    shutil.copy(staged.signing_key_file, settings.signing_key_file)
    bookmark_file(settings).unlink(missing_ok=True)
