"""Restoring a backup. What was there is set aside, and not destroyed."""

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
    about = read_backup_info(file)
    settings = load_settings()
    if about.playground:
        prepare_home(settings)
        settings = playground_settings(settings)
    lock_stopped_home(settings)
    _require_public_keys(settings)
    for store in DATABASES:
        _check_target_database(store, settings)
    had_config = settings.config_file.read_bytes() != CONFIG_TEMPLATE.encode()
    with TemporaryDirectory(dir=settings.home, prefix=".restoring-") as name:
        # All is made safe in a copy first, so that the gate can never start on the backup as it was.
        own = dict.fromkeys(("database_url", "gate_database_url", "public_keys_file"))
        staged = settings.model_copy(update=own | {"home": Path(name)})
        extract_archive(file, staged.home)
        aside = settings.home / f"before-restore-{utcnow():%Y%m%d-%H%M%S-%f}"
        doubted, lost = _freeze_and_align(staged, about.at, aside)
        _set_aside_current_data(settings, aside)
        _install_keys(staged, settings)
        if not had_config and (staged.home / CONFIG_MEMBER).exists():
            shutil.copyfile(staged.home / CONFIG_MEMBER, settings.config_file)
        for store in reversed(DATABASES):
            with store.open_migrated(store.url(staged)) as source, store.open_migrated(store.url(settings)) as target:
                store.copy(source, target)
    thaw = f"WATCHGATE_HOME={shlex.quote(str(settings.home))} watchgate thaw" if about.playground else "watchgate thaw"
    print(f"Restored the backup of {about.at:%Y-%m-%d %H:%M} UTC. Watchgate is frozen until `{thaw}`.")
    print(f"Marked as unknown, since they may have been carried out after it: {pluralise(doubted, 'open proposal')}.")
    if about.playground:
        print(f"It is a playground's backup, so it went into {settings.home}.")
    if lost:
        print(lost)
    if aside.exists():
        print(f"What was here before is in {aside}.")
    if had_config:
        print(f"{settings.config_file} is as it was; the backup's is in the zip file.")


def _require_public_keys(settings: Settings) -> None:
    """Or the public keys would go where the gate and the executor do not look."""
    if settings.signing_key_file.exists() and not (settings.public_keys_file or settings.public_keys_path.exists()):
        raise UserError(
            f"{settings.public_keys_path} is not there. Set WATCHGATE_PUBLIC_KEYS_FILE as it is set for the gate, "
            "or to that path if the file was lost. Nothing was changed."
        )


def _check_target_database(store: DatabaseSpec, settings: Settings) -> None:
    if store.sqlite_file(settings):
        return  # it is moved aside, whatever it holds
    with store.open_unmigrated(store.url(settings)) as db:
        stored = store.revision(db)
        if stored is None and any(other.revision(db) for other in DATABASES):
            raise UserError(f"{store.variable} names Watchgate's other database, {db}. Nothing was changed.")
    if stored is not None and stored not in store.known_revisions:
        raise UserError(
            f"{db} was upgraded by a newer Watchgate, so this one cannot set it aside. To go back, restore into two "
            'empty databases: see "Going back" in docs/operate/backup.md. Nothing was changed.'
        )


def _freeze_and_align(staged: Settings, made_at: datetime, aside: Path) -> tuple[int, str | None]:
    """The two databases were copied one after the other, so the gate's may be some way ahead."""
    gate = Gate(staged, load_config(staged.config_file))
    with gate.db, open_main_database(staged.main_database) as main:
        with gate.write() as tx:
            ledger.verify_ledger(tx)
            doubted = invalidate_after_restore(tx, made_at)
        lost = save_lost_watches(gate, main, aside)
        align_main_database(gate, main, utcnow())
    return doubted, lost


def _set_aside_current_data(settings: Settings, aside: Path) -> None:
    """SQLite's files are moved and not read, since they may be damaged."""
    aside.mkdir(mode=0o700, exist_ok=True)
    if not all(_is_empty(store, settings) for store in DATABASES if not store.sqlite_file(settings)):
        for store in DATABASES:
            store.open(store.url(settings)).engine.dispose()  # only the current revision can be packed
        write_archive(settings, aside / "backup.zip", playground=False)  # a playground is always on SQLite
    for store in DATABASES:
        if file := store.sqlite_file(settings):
            for part in file.parent.glob(f"{file.name}*"):
                shutil.move(part, aside)
    if settings.keys_dir.exists():
        shutil.copytree(settings.keys_dir, aside / "keys")
    if not any(aside.iterdir()):
        aside.rmdir()


def _is_empty(store: DatabaseSpec, settings: Settings) -> bool:
    with store.open_migrated(store.url(settings)) as db:
        return store.is_empty(db)


def _install_keys(staged: Settings, settings: Settings) -> None:
    """Public keys from after the backup stay, so that the receipts of that time still verify."""
    keys = json.loads(staged.public_keys_path.read_bytes())["keys"]
    with suppress(OSError, ValueError, KeyError):
        keys += [key for key in json.loads(settings.public_keys_path.read_bytes())["keys"] if key not in keys]
    settings.keys_dir.mkdir(exist_ok=True, mode=0o700)
    settings.public_keys_path.write_text(json.dumps({"keys": keys}, indent=2))
    settings.public_keys_path.chmod(0o644)  # the executor reads it, as another user
    shutil.copy(staged.signing_key_file, settings.signing_key_file)
    bookmark_file(settings).unlink(missing_ok=True)
