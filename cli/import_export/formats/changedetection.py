"""Read changedetection.io's backups, and translate its watches into sentences.

Older backups hold everything in url-watches.json, and newer ones have a folder for each watch. The models below cover
only the fields that affect what a watch means.
"""

import json
import re
import zipfile
import zlib
from decimal import Decimal
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic import AliasChoices, BaseModel, Field, ValidationError, model_validator

from bot.grammar.writer import quote_text
from cli.import_export.entries import (
    MAX_CONDITION_TEXTS,
    MAX_TEXT_LENGTH,
    OMITTED_CREDENTIALS,
    ImportedWatch,
    ImportEntry,
    WatchBuilder,
    check_entry_count,
    check_input_size,
    invalid_entry,
    quote_excerpt,
    regex_to_texts,
    to_json_path,
)
from shared.errors import UserError, describe_validation_error
from shared.schedules import MAX_INTERVAL, MIN_INTERVAL, SECONDS_PER_UNIT, IntervalSchedule

_OLD_STORE_FILE = "url-watches.json"
_NEW_STORE_FILE = "changedetection.json"
_RELEVANT_FILES = (_OLD_STORE_FILE, _NEW_STORE_FILE, "watch.json", "tag.json", "restock_diff.json")
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)
_UNSUPPORTED_SETTINGS = {
    "webdriver_js_execute_code": "its JavaScript",
    "sort_text_alphabetically": "the sorting of its lines",
    "remove_duplicate_lines": "the removal of duplicate lines",
    "ignore_status_codes": "the reading of error pages",
    "llm_intent": "its AI intent",
}


class _StoreModel(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, data: Any) -> Any:
        return (
            {key: value for key, value in data.items() if value not in (None, "")} if isinstance(data, dict) else data
        )


class Interval(_StoreModel):
    weeks: int = 0
    days: int = 0
    hours: int = 0
    minutes: int = 0
    seconds: int = 0

    @property
    def total_seconds(self) -> int:
        return sum(getattr(self, f"{unit}s") * seconds for unit, seconds in SECONDS_PER_UNIT.items())


class Hours(_StoreModel):
    enabled: bool = False


class Restock(_StoreModel):
    in_stock_processing: str = "in_stock_only"
    follow_price_changes: bool = True
    price_change_min: Decimal | None = Field(None, max_digits=20)
    price_change_max: Decimal | None = Field(None, max_digits=20)
    price_change_threshold_percent: Decimal | None = None


class Rules(_StoreModel):
    """The settings that a watch has itself and also inherits from its tags."""

    include_filters: list[str] = []
    subtractive_selectors: list[str] = []
    ignore_text: list[str] = []
    trigger_text: list[str] = []
    text_should_not_be_present: list[str] = []
    extract_text: list[str] = []
    extract_lines_containing: list[str] = []
    restock_settings: Restock = Field(
        Restock(), validation_alias=AliasChoices("processor_config_restock_diff", "restock_settings")
    )
    notification_muted: bool = False


class Tag(Rules):
    overrides_watch: bool = False
    url_match_pattern: str = ""

    def matches(self, url: str) -> bool:
        pattern = self.url_match_pattern.strip().lower()
        return bool(pattern) and fnmatchcase(url.lower(), pattern if set(pattern) & set("*?[") else f"*{pattern}*")


class Watch(Rules, coerce_numbers_to_str=True):
    url: str = ""
    title: str = ""
    tags: list[str] = []
    paused: bool = False
    processor: str = "text_json_diff"
    fetch_backend: str = "system"
    method: str = "GET"
    headers: Any = None
    css_filter: str = ""  # older backups have this instead of include_filters
    check_unique_lines: bool = False
    filter_text_added: bool = True
    filter_text_removed: bool = True
    filter_text_replaced: bool = True
    track_ldjson_price_data: str = ""
    browser_steps: list[dict[str, Any]] = []
    conditions: list[dict[str, Any]] = []
    time_between_check: Interval = Interval()
    time_between_check_use_default: bool = False
    time_schedule_limit: Hours = Hours()
    proxy: str = ""
    webdriver_js_execute_code: Any = None
    sort_text_alphabetically: bool = False
    remove_duplicate_lines: bool = False
    ignore_status_codes: bool = False
    llm_intent: str = ""


class Requests(_StoreModel):
    time_between_check: Interval = Interval(hours=3)
    time_schedule_limit: Hours = Hours()
    proxy: str = ""


class Application(_StoreModel):
    all_paused: bool = False
    all_muted: bool = False
    fetch_backend: str = "html_requests"
    global_ignore_text: list[str] = []
    global_subtractive_selectors: list[str] = []
    render_anchor_tag_content: bool = False
    tags: dict[str, Tag] = {}


class Settings(_StoreModel):
    headers: Any = None
    requests: Requests = Requests()
    application: Application = Application()


def _translate_watch(watch: Watch, settings: Settings | None) -> ImportedWatch:
    if watch.method.upper() != "GET":
        raise UserError("It uses a method other than GET, and a watch only reads.")
    if re.search(r"\{[{%]", watch.url):
        raise UserError("Its URL is a template, which Watchgate does not fill in.")
    builder = WatchBuilder(watch.url.removeprefix("source:"), watch.title)
    if settings is None:
        settings = Settings()
        builder.omitted.append("the global settings and tags (they are in the whole backup)")
    application = settings.application
    tags = [tag for uuid, tag in application.tags.items() if uuid in watch.tags or tag.matches(watch.url)]
    if watch.processor == "restock_diff":
        _translate_restock(next((tag for tag in tags if tag.overrides_watch), watch).restock_settings, builder)
    elif watch.processor == "text_json_diff":
        _translate_text_rules(watch, tags, settings, builder)
    else:
        builder.omitted.append(f"its processor {quote_excerpt(watch.processor)} (so the page's text is compared)")
    backend = application.fetch_backend if watch.fetch_backend == "system" else watch.fetch_backend
    if backend != "html_requests" and not re.search(r"\.pdf(?:$|[?#])", watch.url, re.IGNORECASE):
        builder.clauses.append("in browser")
    _translate_schedule(watch, settings, builder)
    muted = application.all_muted or any(rules.notification_muted for rules in (watch, *tags))
    builder.paused = watch.paused or application.all_paused or muted
    steps = [step.get("operation") for step in watch.browser_steps]
    unsupported = {
        OMITTED_CREDENTIALS: watch.headers or settings.headers,
        "the comparison of its source code": watch.url.startswith("source:"),
        "its browser steps": any(step not in (None, "", "Choose one", "Goto site") for step in steps),
        "its proxy": (watch.proxy or settings.requests.proxy) not in ("", "no-proxy"),
        "its muting (so it is paused)": muted,
    } | {description: getattr(watch, name) for name, description in _UNSUPPORTED_SETTINGS.items()}
    builder.omitted += [description for description, is_set in unsupported.items() if is_set]
    return builder.build()


def _translate_text_rules(watch: Watch, tags: list[Tag], settings: Settings, builder: WatchBuilder) -> None:
    def merged(name: str, *more: str) -> list[str]:
        rule_sets: list[Rules] = [watch, *tags]
        texts = (text.strip() for text in (*(value for rules in rule_sets for value in getattr(rules, name)), *more))
        return list(dict.fromkeys(filter(None, texts)))

    application = settings.application
    _translate_filters(merged("include_filters", watch.css_filter), builder)
    for rule in merged("ignore_text", *application.global_ignore_text):
        if texts := _rule_to_texts(rule, wildcards=True):
            builder.ignore += texts
        else:
            builder.omitted.append(f"the pattern to ignore {quote_excerpt(rule)}")
    present = _join_alternatives(merged("trigger_text"), "its trigger text", builder)
    absent = _join_alternatives(merged("text_should_not_be_present"), "the text that should not be present", builder)
    if present and absent:
        builder.clauses.append(f"when contains {present} but not {absent}")
    elif present:
        builder.clauses.append(f"when contains {present}")
    elif absent:
        builder.clauses.append(f"when gone {absent}")
    only_added = watch.filter_text_added and not watch.filter_text_removed
    if watch.check_unique_lines or only_added:
        builder.clauses.append("new only")
    if application.render_anchor_tag_content:
        builder.clauses.append("with links")
    kinds = {watch.filter_text_added, watch.filter_text_removed, watch.filter_text_replaced}
    unsupported = {
        "the elements that it removes": merged("subtractive_selectors", *application.global_subtractive_selectors),
        "its extraction of text": merged("extract_text") or merged("extract_lines_containing"),
        "its conditions": any(condition.get("operator") not in (None, "", "None") for condition in watch.conditions),
        "its choice of added, replaced or removed lines": len(kinds) > 1 and not only_added,
        "its tracking of the price (add `when drops`)": watch.track_ldjson_price_data == "accepted",
    }
    builder.omitted += [description for description, is_set in unsupported.items() if is_set]


def _translate_filters(filters: list[str], builder: WatchBuilder) -> None:
    """Translate all of the filters or none, since dropping only some would hide changes."""
    xpaths = [
        re.sub("^xpath1?:", "", selector) for selector in filters if selector.startswith(("/", "xpath:", "xpath1:"))
    ]
    queries = [selector.partition(":")[2] for selector in filters if selector.startswith(("json:", "jq:", "jqraw:"))]
    if not (xpaths or queries):
        builder.select = ", ".join(filters)
    elif len(xpaths) == len(filters):
        builder.select = ("" if xpaths[0].startswith(("/", "(")) else "xpath:") + " | ".join(xpaths)
    elif len(filters) == 1 and (path := to_json_path(queries[0])) is not None:
        builder.select = path
    else:
        builder.omitted.append(f"its filters {quote_excerpt(' and '.join(filters))} (so all of it is watched)")


def _join_alternatives(rules: list[str], setting: str, builder: WatchBuilder) -> str:
    """Join the rules' texts with `or`. If any cannot be translated, return nothing, so that no change is hidden."""
    choices = [_rule_to_texts(rule, wildcards=False) for rule in rules]
    texts = [text for choice in choices for text in choice or ()]
    if all(choices) and len(texts) <= MAX_CONDITION_TEXTS and all(len(text) <= MAX_TEXT_LENGTH for text in texts):
        return " or ".join(map(quote_text, texts))
    builder.omitted.append(f"{setting} {quote_excerpt(' or '.join(rules))}")
    return ""


def _rule_to_texts(rule: str, wildcards: bool) -> list[str] | None:
    pattern = re.fullmatch(r"/(.*)/[a-z]*", rule, re.IGNORECASE)
    return regex_to_texts(pattern[1], wildcards) if pattern else [rule]


def _translate_restock(restock: Restock, builder: WatchBuilder) -> None:
    if restock.in_stock_processing != "off" or not restock.follow_price_changes:
        builder.omitted.append('its restock detection (a watch with `when gone "Sold out"` does that)')
    if not restock.follow_price_changes:
        return
    low = restock.price_change_min
    high = restock.price_change_max
    if low:
        builder.clauses.append(f"when below {_format_number(low)}")
    elif high:
        builder.clauses.append(f"when above {_format_number(high)}")
    else:
        builder.clauses.append("when drops")
    if bool(low) == bool(high):
        builder.omitted.append("its upper limit for the price" if high else "alerts when the price rises")
    if restock.price_change_threshold_percent:
        builder.omitted.append("its threshold in per cent")


def _format_number(number: Decimal) -> str:
    """Format a number for a sentence. Three decimals get a fourth, or the point would be read as grouping thousands."""
    text = f"{number.normalize():f}"
    decimals = text.partition(".")[2]
    return text + "0" if len(decimals) == 3 else text


def _translate_schedule(watch: Watch, settings: Settings, builder: WatchBuilder) -> None:
    timing = (
        settings.requests
        if watch.time_between_check_use_default or not watch.time_between_check.total_seconds
        else watch
    )
    requested = timing.time_between_check.total_seconds
    seconds = min(max(requested, MIN_INTERVAL), MAX_INTERVAL) if requested else 3 * 3600
    schedule = IntervalSchedule(seconds=seconds)
    builder.clauses.append(str(schedule))
    if requested and requested != schedule.seconds:
        builder.omitted.append(f"its interval (so it is checked {schedule})")
    if timing.time_schedule_limit.enabled:
        builder.omitted.append("its days and hours")


def read_backup_zip(path: Path) -> list[ImportEntry]:
    """Read the watches in a backup archive. The snapshots, which make up most of it, are not unpacked."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = {PurePosixPath(member.filename.replace("\\", "/")): member for member in archive.infolist()}
            names = {name.name for name in members}
            # An upgraded installation keeps an outdated url-watches.json, which must be ignored.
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
    # The other methods decompress with no size limit.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise UserError("That zip file was repacked in an unsupported way. Import the backup as it was downloaded.")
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
    """Return the JSON of a watch or tag, with the settings from the other files in its folder."""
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
        raise UserError(f"It is not in changedetection.io's format ({describe_validation_error(error)}).") from None
    return _translate_watch(watch, settings)


def _entry_location(number: int, watch: dict[str, Any]) -> str:
    """Name a watch for the report, leaving out the parts of its URL that may hold a secret."""
    url = re.sub(r"[?#].*", "", str(watch.get("url") or "")[:2000]).rpartition("@")[2]
    return f"watch {number} {quote_excerpt(str(watch.get('title') or url))}"
