"""changedetection.io's backup. Older ones have all in url-watches.json; newer ones have a folder for each watch."""

import json
import re
import zipfile
import zlib
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic import ValidationError

from cli.moving.entries import ImportedWatch, ImportEntry, check_entry_count, check_input_size, invalid_entry
from cli.moving.formats.changedetection import _translate_watch
from cli.moving.formats.changedetection_store import Settings, Tag, Watch
from cli.moving.formats.translation import quote_excerpt
from shared.errors import UserError, describe_validation_error

_OLD_STORE_FILE, _NEW_STORE_FILE = "url-watches.json", "changedetection.json"
_RELEVANT_FILES = (_OLD_STORE_FILE, _NEW_STORE_FILE, "watch.json", "tag.json", "restock_diff.json")
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)


def read_backup_zip(path: Path) -> list[ImportEntry]:
    """The snapshots, which are most of it, are not unpacked."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = {PurePosixPath(member.filename.replace("\\", "/")): member for member in archive.infolist()}
            names = {name.name for name in members}
            # A store that was upgraded keeps its url-watches.json, as it was on that day.
            kinds = _RELEVANT_FILES[1:] if names & {_NEW_STORE_FILE, "watch.json"} else _RELEVANT_FILES[:1]
            wanted = {name: member for name, member in members.items() if name.name in kinds}
            check_entry_count(sum(name.name == "watch.json" for name in wanted))
            check_input_size(sum(member.file_size for member in wanted.values()))
            files = {name: _load_member(archive, member) for name, member in wanted.items()}
    except _ZIP_ERRORS:
        raise UserError("That zip file is damaged, cut off or encrypted. Download it again.") from None
    if not files:
        raise UserError("That zip file is not a backup of changedetection.io. If it is a spreadsheet, save it as CSV.")
    stores = [store for name, store in files.items() if name.name in (_OLD_STORE_FILE, _NEW_STORE_FILE)]
    if None in stores or len(stores) > 1:
        raise UserError(f"The backup's {kinds[0]} is not valid JSON, or is there twice.")
    if _OLD_STORE_FILE in kinds:
        return read_backup_json(stores[0] or {})
    watches = {
        name.parent.name: _merge_sibling_files(name, files, members) for name in files if name.name == "watch.json"
    }
    tags = {name.parent.name: _merge_sibling_files(name, files, members) for name in files if name.name == "tag.json"}
    return _build_entries(watches, (stores[0] or {}).get("settings") if stores else None, tags)


def read_backup_json(value: dict[str, Any]) -> list[ImportEntry]:
    if "url" in value:
        return _build_entries({"": value}, None, {})
    if not isinstance(value.get("watching"), dict):
        raise UserError("That holds only changedetection.io's settings. Import the zip from its Backups page.")
    check_entry_count(len(value["watching"]))
    return _build_entries(value["watching"], value.get("settings"), {})


def _load_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> dict[str, Any] | None:
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # the others unpack without a bound
        raise UserError("That zip file was packed again in an unusual way. Import the backup as it was downloaded.")
    with archive.open(member) as stream:
        data = stream.read(member.file_size + 1)
    try:
        value = json.loads(data)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def _merge_sibling_files(
    name: PurePosixPath, files: dict[PurePosixPath, Any], members: dict[PurePosixPath, Any]
) -> Any:
    """With what the files beside it say."""
    if (watch := files[name]) is None:
        return None
    if restock := (files.get(name.with_name("restock_diff.json")) or {}).get("restock_diff"):
        watch["restock_settings"] = restock
    if name.with_name("headers.txt") in members:
        watch["headers"] = True
    return watch


def _build_entries(watches: dict[str, Any], stored: Any, tags: dict[str, Any]) -> list[ImportEntry]:
    try:
        settings = Settings.model_validate(stored) if stored else None
        if settings:
            settings.application.tags |= {uuid: Tag.model_validate(tag) for uuid, tag in tags.items()}
    except ValidationError as error:
        raise UserError(f"The backup's settings or tags cannot be read ({describe_validation_error(error)}).") from None
    return [
        ImportEntry(_entry_location(number, watch), partial(_read_watch, watch, settings))
        if isinstance(watch, dict)
        else invalid_entry(f"watch {number} {quote_excerpt(uuid)}", "Its JSON is not valid.")
        for number, (uuid, watch) in enumerate(watches.items(), 1)
    ]


def _read_watch(stored: dict[str, Any], settings: Settings | None) -> ImportedWatch:
    try:
        watch = Watch.model_validate(stored)
    except ValidationError as error:
        raise UserError(f"It is not as changedetection.io writes it ({describe_validation_error(error)}).") from None
    return _translate_watch(watch, settings)


def _entry_location(number: int, watch: dict[str, Any]) -> str:
    """An address is shown without the parts that may hold a secret."""
    address = re.sub(r"[?#].*", "", str(watch.get("url") or "")[:2000]).rpartition("@")[2]
    return f"watch {number} {quote_excerpt(str(watch.get('title') or address))}"
