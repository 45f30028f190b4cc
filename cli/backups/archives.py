"""A backup: a zip file of a home with SQLite databases, whatever kind they were."""

import json
import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from pydantic import BaseModel

from cli.backups.copying import STORES
from shared.errors import Problem
from shared.settings import Settings
from shared.values import utcnow

VERSION = 1
SIGNING, PUBLIC, CONFIG = "keys/signing.pem", "keys/public.json", "watchgate.toml"


class About(BaseModel):
    """backup.json"""

    version: int = VERSION
    at: datetime
    playground: bool = False


def pack(settings: Settings, file: Path, playground: bool) -> None:
    """Both databases must be at the current revision."""
    if file.exists():
        raise Problem(f"{file} is there already. Name a new file.")
    try:
        with TemporaryDirectory(dir=file.parent, prefix=".watchgate-") as name:
            folder, about = Path(name), About(at=utcnow(), playground=playground)
            _copy_databases(settings, folder)
            (draft := folder / "draft").touch(mode=0o600)
            with ZipFile(draft, "w", ZIP_DEFLATED, strict_timestamps=False) as archive:
                archive.writestr("backup.json", about.model_dump_json())
                others = {SIGNING: settings.signing_key, PUBLIC: settings.public_keys, CONFIG: settings.config_file}
                for member, path in ({store.file: folder / store.file for store in STORES} | others).items():
                    if path.exists():  # what a restore sets aside may have lost its keys
                        archive.write(path, member)
            with draft.open("rb") as written:
                os.fsync(written.fileno())
            draft.rename(file)
    except OSError as error:
        raise Problem(f"Cannot write {file}: {error.strerror}.") from None


def _copy_databases(settings: Settings, folder: Path) -> None:
    """Both snapshots are begun before either is copied, so that a long copy does not set them apart."""
    with ExitStack() as stack:
        sources = [stack.enter_context(store.as_it_is(store.url(settings))) for store in STORES]
        snapshots = [stack.enter_context(store.snapshot(db)) for store, db in zip(STORES, sources, strict=True)]
        for store, snapshot in zip(STORES, snapshots, strict=True):
            with store.opened(f"sqlite:///{folder / store.file}") as copy:
                store.copy_snapshot(snapshot, copy)


def describe(file: Path) -> About:
    with _reading(file) as archive:
        about = json.loads(archive.read("backup.json"))
        if about["version"] != VERSION:
            raise Problem(f"{file} was written by a newer Watchgate. Upgrade this one.")
        return About.model_validate(about)


def unpack(file: Path, folder: Path) -> None:
    with _reading(file) as archive:
        (folder / "keys").mkdir()
        for member in (*(store.file for store in STORES), SIGNING, PUBLIC, *({CONFIG} & set(archive.namelist()))):
            (folder / member).touch(mode=0o644 if member == PUBLIC else 0o600)
            with archive.open(member) as packed, (folder / member).open("wb") as unpacked:
                shutil.copyfileobj(packed, unpacked)


@contextmanager
def _reading(file: Path) -> Iterator[ZipFile]:
    try:
        with ZipFile(file) as archive:
            yield archive
    except OSError as error:
        raise Problem(f"Cannot unpack {file}: {error.strerror}.") from None
    except (BadZipFile, KeyError, ValueError, TypeError, EOFError, zlib.error):
        raise Problem(f"{file} is not a Watchgate backup, or is damaged. Nothing was changed.") from None
