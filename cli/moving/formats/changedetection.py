"""One watch of changedetection.io, as far as clauses say the same."""

import re
from decimal import Decimal

from bot.sentences.writer import quote_text
from cli.moving.entries import ImportedWatch
from cli.moving.formats.changedetection_store import Restock, Rules, Settings, Tag, Watch
from cli.moving.formats.translation import (
    MAX_CONDITION_TEXTS,
    MAX_TEXT_LENGTH,
    OMITTED_CREDENTIALS,
    WatchBuilder,
    quote_excerpt,
    regex_to_texts,
    to_json_path,
)
from shared.errors import UserError
from shared.schedules import MAX_INTERVAL, MIN_INTERVAL, IntervalSchedule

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
    low, high = restock.price_change_min, restock.price_change_max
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
