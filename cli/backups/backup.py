"""Write and read backup archives, and run `watchgate backup`.

A backup is a zip file of a home with SQLite databases, even if the originals are in PostgreSQL. Making one changes no
data, and fails if the result could not be restored.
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
    """The contents of `backup.json` in the archive."""

    version: int = FORMAT_VERSION
    at: datetime
    playground: bool = False


def write_archive(settings: Settings, file: Path, playground: bool) -> None:
    """Write a backup to a new file, atomically. Both databases must be at the current revision."""
    if file.exists():
        raise UserError(f"{file} already exists. Choose another name.")
    try:
        with TemporaryDirectory(dir=file.parent, prefix=".watchgate-") as name:
            folder = Path(name)
            info = BackupInfo(at=utcnow(), playground=playground)
            _copy_databases(settings, folder)
            partial_file = folder / "partial"
            partial_file.touch(mode=0o600)
            with ZipFile(partial_file, "w", ZIP_DEFLATED, strict_timestamps=False) as archive:
                archive.writestr("backup.json", info.model_dump_json())
                other_files = {
                    _SIGNING_KEY_MEMBER: settings.signing_key_file,
                    _PUBLIC_KEYS_MEMBER: settings.public_keys_path,
                    CONFIG_MEMBER: settings.config_file,
                }
                database_files = {spec.file: folder / spec.file for spec in DATABASES}
                for member, path in (database_files | other_files).items():
                    if path.exists():  # the safety copy made before a restore may lack its keys
                        archive.write(path, member)
            with partial_file.open("rb") as written:
                os.fsync(written.fileno())
            partial_file.rename(file)
    except OSError as error:
        raise UserError(f"Cannot write {file}: {error.strerror}.") from None


def _copy_databases(settings: Settings, folder: Path) -> None:
    """Copy both databases into SQLite files. Both snapshots start first, so that they are close in time."""
    with ExitStack() as stack:
        sources = [stack.enter_context(spec.open_unmigrated(spec.url(settings))) for spec in DATABASES]
        snapshots = [stack.enter_context(spec.snapshot(db)) for spec, db in zip(DATABASES, sources, strict=True)]
        for spec, snapshot in zip(DATABASES, snapshots, strict=True):
            with spec.open_migrated(f"sqlite:///{folder / spec.file}") as copy:
                spec.copy_snapshot(snapshot, copy)


def read_backup_info(file: Path) -> BackupInfo:
    with _open_archive(file) as archive:
        info = json.loads(archive.read("backup.json"))
        if info["version"] != FORMAT_VERSION:
            raise UserError(f"{file} was written by a newer Watchgate. Upgrade this one.")
        return BackupInfo.model_validate(info)


def extract_archive(file: Path, folder: Path) -> None:
    with _open_archive(file) as archive:
        (folder / "keys").mkdir()
        members = [*(spec.file for spec in DATABASES), _SIGNING_KEY_MEMBER, _PUBLIC_KEYS_MEMBER]
        if CONFIG_MEMBER in archive.namelist():
            members.append(CONFIG_MEMBER)
        for member in members:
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
    for spec in DATABASES:
        _require_current_revision(spec, settings)
    write_archive(settings, file, playground=settings.home != load_settings().home)
    print(f"Wrote {file}. It holds the signing key and what the watches have read, so keep it safe.")
    try:
        with (
            GATE_DATABASE.open_unmigrated(settings.gate_database) as gate,
            MAIN_DATABASE.open_unmigrated(settings.main_database) as main,
        ):
            installation.verify_keys_and_databases(settings, gate, main)
    except PairingError as mismatch:  # only a warning, because this data may be all that is left
        print(f"Keep your earlier backups. {mismatch}", file=sys.stderr)


def _require_readable(file: Path, advice: str) -> None:
    try:
        file.open("rb").close()
    except OSError as error:
        raise UserError(f"Cannot read {file}: {error.strerror}. {advice}") from None


def _require_current_revision(spec: DatabaseSpec, settings: Settings) -> None:
    advice = f"Set {spec.variable} to Watchgate's {spec.name} database."
    if file := spec.sqlite_file(settings):
        _require_readable(file, advice)
    with spec.open_unmigrated(spec.url(settings)) as db:
        stored = spec.revision(db)
    if stored is None:
        raise UserError(f"{db} has never been a {spec.name} database. {advice}")
    if stored != spec.known_revisions[-1]:
        age = "an older" if stored in spec.known_revisions else "a newer"
        raise UserError(f"{db} was written by {age} Watchgate. Make the backup with that version.")
