"""The fields of changedetection.io's store that bear on what a watch means."""

from decimal import Decimal
from fnmatch import fnmatchcase
from typing import Any

from pydantic import AliasChoices, BaseModel, Field, model_validator

from shared.schedules import SECONDS_PER_UNIT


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
