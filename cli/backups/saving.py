"""`watchgate backup`. It changes nothing that it reads, and refuses to write what could not be restored."""

import sys
from pathlib import Path

from cli import installation
from cli.backups.archives import pack
from cli.backups.copying import GATE, MAIN, STORES, Store
from cli.home import operator_settings
from shared.errors import Problem
from shared.pairing import Mismatch
from shared.settings import Settings, load_settings


def backup(file: Path) -> None:
    settings = operator_settings()
    _require(settings.signing_key, "Set WATCHGATE_HOME to the gate's home.")
    _require(settings.public_keys, "Set WATCHGATE_PUBLIC_KEYS_FILE as it is set for the gate.")
    for store in STORES:
        _require_current(store, settings)
    pack(settings, file, playground=settings.home != load_settings().home)
    print(f"Wrote {file}. It holds the signing key and what the watches have read, so keep it safe.")
    try:
        with GATE.as_it_is(settings.gate_database) as gate, MAIN.as_it_is(settings.main_database) as main:
            installation.verify(settings, gate, main)
    except Mismatch as mismatch:  # it may be all that is left, so it is written nevertheless
        print(f"Keep your earlier backups. {mismatch}", file=sys.stderr)


def _require(file: Path, advice: str) -> None:
    try:
        file.open("rb").close()
    except OSError as error:
        raise Problem(f"Cannot read {file}: {error.strerror}. {advice}") from None


def _require_current(store: Store, settings: Settings) -> None:
    advice = f"Set {store.variable} to Watchgate's {store.name} database."
    if file := store.sqlite_file(settings):
        _require(file, advice)
    with store.as_it_is(store.url(settings)) as db:
        stored = store.revision(db)
    if stored is None:
        raise Problem(f"{db} has never been a {store.name} database. {advice}")
    if stored != store.known[-1]:
        age = "an older" if stored in store.known else "a newer"
        raise Problem(f"{db} was written by {age} Watchgate. Make the backup with that version.")
