"""`watchgate backup`. It changes nothing that it reads, and refuses to write what could not be restored.

A backup: a zip file of a home with SQLite databases, whatever kind they were.
"""

import json
import os
import shutil
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from pydantic import BaseModel

from cli import installation
from cli.backups.databases import DATABASES, GATE_DATABASE, MAIN_DATABASE, DatabaseSpec
from cli.home import operator_settings
from shared.errors import UserError
from shared.protocol.pairing import PairingError
from shared.settings import Settings, load_settings
from shared.values import utcnow

FORMAT_VERSION = 1
_SIGNING_KEY_MEMBER = "keys/signing.pem"
_PUBLIC_KEYS_MEMBER = "keys/public.json"
CONFIG_MEMBER = "watchgate.toml"


class BackupInfo(BaseModel):
    """backup.json"""

    version: int = FORMAT_VERSION
    at: datetime
    playground: bool = False


def write_archive(settings: Settings, file: Path, playground: bool) -> None:
    """Both databases must be at the current revision."""
    if file.exists():
        raise UserError(f"{file} is there already. Name a new file.")
    try:
        with TemporaryDirectory(dir=file.parent, prefix=".watchgate-") as name:
            folder, about = Path(name), BackupInfo(at=utcnow(), playground=playground)
            _copy_databases(settings, folder)
            (draft := folder / "draft").touch(mode=0o600)
            with ZipFile(draft, "w", ZIP_DEFLATED, strict_timestamps=False) as archive:
                archive.writestr("backup.json", about.model_dump_json())
                others = {
                    _SIGNING_KEY_MEMBER: settings.signing_key_file,
                    _PUBLIC_KEYS_MEMBER: settings.public_keys_path,
                    CONFIG_MEMBER: settings.config_file,
                }
                for member, path in ({store.file: folder / store.file for store in DATABASES} | others).items():
                    if path.exists():  # what a restore sets aside may have lost its keys
                        archive.write(path, member)
            with draft.open("rb") as written:
                os.fsync(written.fileno())
            draft.rename(file)
    except OSError as error:
        raise UserError(f"Cannot write {file}: {error.strerror}.") from None


def _copy_databases(settings: Settings, folder: Path) -> None:
    """Both snapshots are begun before either is copied, so that a long copy does not set them apart."""
    with ExitStack() as stack:
        sources = [stack.enter_context(store.open_unmigrated(store.url(settings))) for store in DATABASES]
        snapshots = [stack.enter_context(store.snapshot(db)) for store, db in zip(DATABASES, sources, strict=True)]
        for store, snapshot in zip(DATABASES, snapshots, strict=True):
            with store.open_migrated(f"sqlite:///{folder / store.file}") as copy:
                store.copy_snapshot(snapshot, copy)


def read_backup_info(file: Path) -> BackupInfo:
    with _open_archive(file) as archive:
        about = json.loads(archive.read("backup.json"))
        if about["version"] != FORMAT_VERSION:
            raise UserError(f"{file} was written by a newer Watchgate. Upgrade this one.")
        return BackupInfo.model_validate(about)


def extract_archive(file: Path, folder: Path) -> None:
    with _open_archive(file) as archive:
        (folder / "keys").mkdir()
        for member in (
            *(store.file for store in DATABASES),
            _SIGNING_KEY_MEMBER,
            _PUBLIC_KEYS_MEMBER,
            *({CONFIG_MEMBER} & set(archive.namelist())),
        ):
            (folder / member).touch(mode=0o644 if member == _PUBLIC_KEYS_MEMBER else 0o600)
            with archive.open(member) as packed, (folder / member).open("wb") as unpacked:
                shutil.copyfileobj(packed, unpacked)


@contextmanager
def _open_archive(file: Path) -> Iterator[ZipFile]:
    try:
        with ZipFile(file) as archive:
            yield archive
    except OSError as error:
        raise UserError(f"Cannot unpack {file}: {error.strerror}.") from None
    except (BadZipFile, KeyError, ValueError, TypeError, EOFError, zlib.error):
        raise UserError(f"{file} is not a Watchgate backup, or is damaged. Nothing was changed.") from None


def create_backup(file: Path) -> None:
    settings = operator_settings()
    _require_readable(settings.signing_key_file, "Set WATCHGATE_HOME to the gate's home.")
    _require_readable(settings.public_keys_path, "Set WATCHGATE_PUBLIC_KEYS_FILE as it is set for the gate.")
    for store in DATABASES:
        _require_current_revision(store, settings)
    write_archive(settings, file, playground=settings.home != load_settings().home)
    print(f"Wrote {file}. It holds the signing key and what the watches have read, so keep it safe.")
    try:
        with (
            GATE_DATABASE.open_unmigrated(settings.gate_database) as gate,
            MAIN_DATABASE.open_unmigrated(settings.main_database) as main,
        ):
            installation.verify_keys_and_databases(settings, gate, main)
    except PairingError as mismatch:  # it may be all that is left, so it is written nevertheless
        print(f"Keep your earlier backups. {mismatch}", file=sys.stderr)


def _require_readable(file: Path, advice: str) -> None:
    try:
        file.open("rb").close()
    except OSError as error:
        raise UserError(f"Cannot read {file}: {error.strerror}. {advice}") from None


def _require_current_revision(store: DatabaseSpec, settings: Settings) -> None:
    advice = f"Set {store.variable} to Watchgate's {store.name} database."
    if file := store.sqlite_file(settings):
        _require_readable(file, advice)
    with store.open_unmigrated(store.url(settings)) as db:
        stored = store.revision(db)
    if stored is None:
        raise UserError(f"{db} has never been a {store.name} database. {advice}")
    if stored != store.known_revisions[-1]:
        age = "an older" if stored in store.known_revisions else "a newer"
        raise UserError(f"{db} was written by {age} Watchgate. Make the backup with that version.")
