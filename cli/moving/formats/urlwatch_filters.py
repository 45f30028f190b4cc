"""urlwatch's filters, as far as clauses say the same."""

import re
from collections.abc import Iterator

from cli.moving.formats.translation import WatchBuilder, quote_excerpt, regex_to_texts, to_json_path
from shared.errors import UserError

# What a filter's value is called when it is written as a mapping.
_MAIN_OPTION = {"css": "selector", "xpath": "path", "jq": "query", "grep": "re", "grepi": "re"}
_MAIN_OPTION |= {f"element-by-{name}": name for name in ("id", "class", "tag")}
# These only bring a document into a form that can be compared, which Watchgate does by itself.
_BUILT_IN_FILTERS = {
    "html2text",
    "pdf2text",
    "csv2text",
    "beautify",
    "format-json",
    "pretty-xml",
    "strip",
    "striplines",
}
_BUILT_IN_FILTERS |= {"sha1sum", "hexdump", "reverse"}
_ADDED_LINES_PATTERNS = {"grep": r"\^(?:\\\+|\[@?\\?\+@?\])(?:\.\*)?", "grepi": r"\^(?:\\?-|\[\\?-\])(?:\.\*)?"}


def _translate_filters(filters: object, watch: WatchBuilder) -> None:
    chain = ""  # the kind of selector so far, which a later one can narrow only if it is of the same kind
    for kind, value, options in _iter_filters(filters):
        if kind == "grepi" and "<" not in value and (texts := regex_to_texts(value, wildcards=True)):
            watch.ignore += texts
        elif kind in _MAIN_OPTION and kind not in _ADDED_LINES_PATTERNS:
            language, select = _to_selector(kind, value)
            if select is None or (chain and (chain != language or not _can_narrow(language, watch.select, select))):
                watch.omitted.append(f"the filter {kind} {quote_excerpt(value)}")
                chain = "broken"
            else:
                watch.select, chain = f"{watch.select}{' ' * (chain == 'css')}{select}", language
                watch.omitted += [
                    f"the option {quote_excerpt(option)} of {kind}" for option in options if option != "method"
                ]
        elif kind in _ADDED_LINES_PATTERNS:
            watch.omitted.append(f"the filter {kind} {quote_excerpt(value)} (so more lines count)")
        elif kind not in _BUILT_IN_FILTERS:
            watch.omitted.append(f"the filter {quote_excerpt(kind)}")


def _translate_diff_filters(filters: object, watch: WatchBuilder) -> None:
    for kind, value, _ in _iter_filters(filters):
        if kind in _ADDED_LINES_PATTERNS and re.fullmatch(_ADDED_LINES_PATTERNS[kind], value):
            watch.clauses.append("new only")
        elif kind not in _BUILT_IN_FILTERS:
            watch.omitted.append(f"the diff filter {quote_excerpt(kind)}")


def _iter_filters(filters: object) -> Iterator[tuple[str, str, list[str]]]:
    """Each filter's kind, its value, and the names of its other options."""
    if isinstance(filters, str):  # the older spelling, `css:.price,html2text`
        filters = [dict([part.strip().partition(":")[::2]]) for part in filters.split(",") if part.strip()]
    for one in filters if isinstance(filters, list) else [filters] if filters else []:
        if not isinstance(one, str | dict):
            raise UserError("One of its filters is not written as urlwatch writes them.")
        for kind, given in ({one: ""} if isinstance(one, str) else one).items():
            options = dict(given) if isinstance(given, dict) else {_MAIN_OPTION.get(kind): given}
            value = options.pop(_MAIN_OPTION.get(kind), "")
            yield kind, value.strip() if isinstance(value, str) else "", list(map(str, options))


def _to_selector(kind: str, value: str) -> tuple[str, str | None]:
    if not value:
        return kind, None
    match kind:
        case "jq":
            return kind, to_json_path(value)
        case "xpath":
            return kind, value if value.startswith(("/", "(")) else f"xpath:{value}"
        case "element-by-id" | "element-by-class":
            name, sign = ("id", "#") if kind.endswith("id") else ("class", ".")
            if re.fullmatch(r"[A-Za-z_][\w-]*", value):
                return "css", sign + value
            return "css", None if re.search(r'["\\]', value) else f'[{name}="{value}"]'
    return "css", value


def _can_narrow(language: str, outer: str, inner: str) -> bool:
    return language == "jq" or (language == "css" and "," not in outer + inner)
