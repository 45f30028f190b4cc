"""`watchgate backup`. It changes nothing that it reads, and refuses to write what could not be restored."""

import sys
from pathlib import Path

from cli import installation
from cli.backups.archives import write_archive
from cli.backups.copying import DATABASES, GATE_DATABASE, MAIN_DATABASE, DatabaseSpec
from cli.home import operator_settings
from shared.errors import UserError
from shared.pairing import PairingError
from shared.settings import Settings, load_settings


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
