"""changedetection.io's backup. Older ones have all in url-watches.json; newer ones have a folder for each watch.

One watch of changedetection.io, as far as clauses say the same.

The fields of changedetection.io's store that bear on what a watch means.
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
    """What a watch has of its own, and gets from its tags as well."""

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
    css_filter: str = ""  # what old stores have in place of include_filters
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


_UNSUPPORTED_SETTINGS = {
    "webdriver_js_execute_code": "its JavaScript",
    "sort_text_alphabetically": "the sorting of its lines",
    "remove_duplicate_lines": "the removal of duplicate lines",
    "ignore_status_codes": "the reading of error pages",
    "llm_intent": "its AI intent",
}


def _translate_watch(own: Watch, settings: Settings | None) -> ImportedWatch:
    if own.method.upper() != "GET":
        raise UserError("It uses another method than GET, and a watch only reads.")
    if re.search(r"\{[{%]", own.url):
        raise UserError("Its address is a template, which Watchgate does not fill in.")
    watch = WatchBuilder(own.url.removeprefix("source:"), own.title)
    if settings is None:
        settings = Settings()
        watch.omitted.append("the global settings and tags (they are in the whole backup)")
    shared = settings.application
    tags = [tag for uuid, tag in shared.tags.items() if uuid in own.tags or tag.matches(own.url)]
    if own.processor == "restock_diff":
        _translate_restock(next((tag for tag in tags if tag.overrides_watch), own).restock_settings, watch)
    elif own.processor == "text_json_diff":
        _translate_text_rules(own, tags, settings, watch)
    else:
        watch.omitted.append(f"its processor {quote_excerpt(own.processor)} (so the page's text is compared)")
    backend = shared.fetch_backend if own.fetch_backend == "system" else own.fetch_backend
    if backend != "html_requests" and not re.search(r"\.pdf(?:$|[?#])", own.url, re.IGNORECASE):
        watch.clauses.append("in browser")
    _translate_schedule(own, settings, watch)
    muted = shared.all_muted or any(rules.notification_muted for rules in (own, *tags))
    watch.paused = own.paused or shared.all_paused or muted
    steps = [step.get("operation") for step in own.browser_steps]
    left = {
        OMITTED_CREDENTIALS: own.headers or settings.headers,
        "the comparing of its source code": own.url.startswith("source:"),
        "its browser steps": any(step not in (None, "", "Choose one", "Goto site") for step in steps),
        "its proxy": (own.proxy or settings.requests.proxy) not in ("", "no-proxy"),
        "its muting (so it is paused)": muted,
    } | {words: getattr(own, name) for name, words in _UNSUPPORTED_SETTINGS.items()}
    watch.omitted += [words for words, had in left.items() if had]
    return watch.build()


def _translate_text_rules(own: Watch, tags: list[Tag], settings: Settings, watch: WatchBuilder) -> None:
    def merged(name: str, *more: str) -> list[str]:
        every: list[Rules] = [own, *tags]
        texts = (text.strip() for text in (*(one for rules in every for one in getattr(rules, name)), *more))
        return list(dict.fromkeys(filter(None, texts)))

    shared = settings.application
    _translate_filters(merged("include_filters", own.css_filter), watch)
    for rule in merged("ignore_text", *shared.global_ignore_text):
        if texts := _rule_to_texts(rule, wildcards=True):
            watch.ignore += texts
        else:
            watch.omitted.append(f"the pattern to ignore {quote_excerpt(rule)}")
    there = _join_alternatives(merged("trigger_text"), "its trigger text", watch)
    gone = _join_alternatives(merged("text_should_not_be_present"), "the text that should not be present", watch)
    if there or gone:
        watch.clauses.append(
            f"when contains {there}{f' but not {gone}' if gone else ''}" if there else f"when gone {gone}"
        )
    only_added = own.filter_text_added and not own.filter_text_removed
    if own.check_unique_lines or only_added:
        watch.clauses.append("new only")
    if shared.render_anchor_tag_content:
        watch.clauses.append("with links")
    kinds = {own.filter_text_added, own.filter_text_removed, own.filter_text_replaced}
    left = {
        "the elements that it removes": merged("subtractive_selectors", *shared.global_subtractive_selectors),
        "its extraction of text": merged("extract_text") or merged("extract_lines_containing"),
        "its conditions": any(one.get("operator") not in (None, "", "None") for one in own.conditions),
        "its choice of added, replaced or removed lines": len(kinds) > 1 and not only_added,
        "its tracking of the price (add `when drops`)": own.track_ldjson_price_data == "accepted",
    }
    watch.omitted += [words for words, had in left.items() if had]


def _translate_filters(filters: list[str], watch: WatchBuilder) -> None:
    """All of them or none, since a part that is left out would be a missed change."""
    xpaths = [re.sub("^xpath1?:", "", one) for one in filters if one.startswith(("/", "xpath:", "xpath1:"))]
    queries = [one.partition(":")[2] for one in filters if one.startswith(("json:", "jq:", "jqraw:"))]
    if not (xpaths or queries):
        watch.select = ", ".join(filters)
    elif len(xpaths) == len(filters):
        watch.select = ("" if xpaths[0].startswith(("/", "(")) else "xpath:") + " | ".join(xpaths)
    elif len(filters) == 1 and (path := to_json_path(queries[0])) is not None:
        watch.select = path
    else:
        watch.omitted.append(f"its filters {quote_excerpt(' and '.join(filters))} (so all of it is watched)")


def _join_alternatives(rules: list[str], setting: str, watch: WatchBuilder) -> str:
    """All of them or none, for the same reason."""
    choices = [_rule_to_texts(rule, wildcards=False) for rule in rules]
    texts = [text for choice in choices for text in choice or ()]
    if all(choices) and len(texts) <= MAX_CONDITION_TEXTS and all(len(text) <= MAX_TEXT_LENGTH for text in texts):
        return " or ".join(map(quote_text, texts))
    watch.omitted.append(f"{setting} {quote_excerpt(' or '.join(rules))}")
    return ""


def _rule_to_texts(rule: str, wildcards: bool) -> list[str] | None:
    pattern = re.fullmatch(r"/(.*)/[a-z]*", rule, re.IGNORECASE)
    return regex_to_texts(pattern[1], wildcards) if pattern else [rule]


def _translate_restock(restock: Restock, watch: WatchBuilder) -> None:
    if restock.in_stock_processing != "off" or not restock.follow_price_changes:
        watch.omitted.append('its restock detection (a watch with `when gone "Sold out"` does that)')
    if not restock.follow_price_changes:
        return
    low = restock.price_change_min
    high = restock.price_change_max
    watch.clauses.append(
        f"when below {_format_number(low)}" if low else f"when above {_format_number(high)}" if high else "when drops"
    )
    if bool(low) == bool(high):
        watch.omitted.append("its upper limit for the price" if high else "alerts when the price rises")
    if restock.price_change_threshold_percent:
        watch.omitted.append("its threshold in per cent")


def _format_number(number: Decimal) -> str:
    """Exactly three digits after the point would be read as thousands."""
    text = f"{number.normalize():f}"
    return text + "0" * (len(text.partition(".")[2]) == 3)


def _translate_schedule(own: Watch, settings: Settings, watch: WatchBuilder) -> None:
    chosen = (
        settings.requests if own.time_between_check_use_default or not own.time_between_check.total_seconds else own
    )
    asked = chosen.time_between_check.total_seconds
    every = (
        IntervalSchedule(seconds=min(max(asked, MIN_INTERVAL), MAX_INTERVAL))
        if asked
        else IntervalSchedule(seconds=3 * 3600)
    )
    watch.clauses.append(str(every))
    if asked and asked != every.seconds:
        watch.omitted.append(f"its interval (so it is checked {every})")
    if chosen.time_schedule_limit.enabled:
        watch.omitted.append("its days and hours")


_OLD_STORE_FILE = "url-watches.json"
_NEW_STORE_FILE = "changedetection.json"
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
