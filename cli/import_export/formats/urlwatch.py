"""urlwatch's list of jobs. Commands, headers and cookies may hold secrets, so no message repeats them.

urlwatch's filters, as far as clauses say the same.
"""

import re
from collections.abc import Hashable, Iterator
from functools import partial
from typing import Any

import yaml

from cli.import_export.entries import (
    MAX_ENTRIES,
    OMITTED_CREDENTIALS,
    ImportedWatch,
    ImportEntry,
    WatchBuilder,
    check_entry_count,
    quote_excerpt,
    regex_to_texts,
    to_json_path,
)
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
                watch.select = f"{watch.select}{' ' * (chain == 'css')}{select}"
                chain = language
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


FORMAT_PATTERN = re.compile(r"""^[ {-]*["']?(?:url|navigate|command)["']? *:(?:[^\S\n]++\S|\n +\S)""", re.MULTILINE)
MAX_JOB_LENGTH = 50_000

_SUPPORTED_KEYS = {
    "kind",
    "name",
    "url",
    "navigate",
    "filter",
    "diff_filter",
    "enabled",
    "method",
    "headers",
    "cookies",
}
# These say how to report, or how to bear with a failure, and not what counts as a change.
_IGNORED_KEYS = {
    "max_tries",
    "timeout",
    "tags",
    "user_visible_url",
    "diff_tool",
    "ignore_cached",
    "wait_until",
    "browser",
}
_IGNORED_KEYS |= {f"ignore_{name}" for name in ("connection_errors", "timeout_errors", "too_many_redirects")}
_IGNORED_KEYS |= {"ignore_incomplete_reads", "ignore_http_error_codes"}
_FALSE_VALUES = ("false", "no", "off")


class _Loader(yaml.BaseLoader):
    """Makes only texts, lists and mappings, whatever the tags say."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            raise UserError("It has a key twice. Is a line of `---` missing between two jobs?")
        return {key: value for key, value in mapping.items() if value not in ("null", "~")}


def read_urlwatch_jobs(text: str) -> list[ImportEntry]:
    """Each job is loaded alone, so that a slip in one costs no other."""
    documents = re.split(r"^(?:---|\.\.\.)(?=\s|$)", text, maxsplit=2 * MAX_ENTRIES + 2, flags=re.MULTILINE)
    found = []
    number = 1
    for document in documents:
        if first := re.search(r"^[^\S\n]*+[^\s#%]", document, re.MULTILINE):
            line = number + document.count("\n", 0, first.start())
            found.append(ImportEntry(f"line {line}", partial(_read_job, document, number)))
        number += document.count("\n")
    check_entry_count(len(found))
    return found


def _read_job(document: str, number: int) -> ImportedWatch:
    job = _load_job(document, number)
    if "command" in job:
        raise UserError("It runs a command, and Watchgate runs none.")
    if job.get("data") or _get_string(job, "method").upper() not in ("", "GET"):
        raise UserError("It sends data, or uses another method than GET, and a watch only reads.")
    watch = WatchBuilder(_get_string(job, "url") or _get_string(job, "navigate"), _get_string(job, "name"))
    watch.paused = _get_string(job, "enabled").lower() in _FALSE_VALUES
    if "navigate" in job:
        watch.clauses.append("in browser")
    if job.get("headers") or job.get("cookies"):
        watch.omitted.append(OMITTED_CREDENTIALS)
    _translate_filters(job.get("filter"), watch)
    _translate_diff_filters(job.get("diff_filter"), watch)
    for key, value in job.items():
        if (
            key not in _SUPPORTED_KEYS | _IGNORED_KEYS
            and value
            and not (isinstance(value, str) and value.lower() in _FALSE_VALUES)
        ):
            watch.omitted.append(f"the setting {quote_excerpt(key)}")
    return watch.build()


def _load_job(document: str, number: int) -> dict[str, Any]:
    if len(document) > MAX_JOB_LENGTH:
        raise UserError(f"It is longer than {MAX_JOB_LENGTH:,} characters.")
    try:
        job = yaml.load(document.replace("\u00a0", " "), _Loader)  # as pasted from a web page
    except (yaml.YAMLError, RecursionError, ValueError) as error:  # its text would quote the line
        mark = getattr(error, "problem_mark", None)
        where = f" at line {number + mark.line}, column {mark.column + 1}" if mark else ""
        raise UserError(f"It is not valid YAML{where}. Check the indentation and the quotation marks.") from None
    if not isinstance(job, dict):
        raise UserError("It is not a job. urlwatch's jobs are keys with values, and a line of `---` between two jobs.")
    return job


def _get_string(job: dict[str, Any], key: str) -> str:
    if not isinstance(value := job.get(key, ""), str):
        raise UserError(f"Its `{key}` is not a text.")
    return value
