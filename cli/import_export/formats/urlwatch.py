"""Read urlwatch's job list, and translate its filters into clauses.

Commands, headers and cookies may hold secrets, so no message repeats them.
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

# The option that holds a filter's main value, when the filter is written as a mapping.
_MAIN_OPTION = {"css": "selector", "xpath": "path", "jq": "query", "grep": "re", "grepi": "re"}
_MAIN_OPTION |= {f"element-by-{name}": name for name in ("id", "class", "tag")}
# These filters only normalise a document for comparison, which Watchgate does anyway.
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
# These keys control reporting and error handling, not what counts as a change.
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


def _translate_filters(filters: object, builder: WatchBuilder) -> None:
    chain = ""  # the selector language so far; only a selector in the same language can narrow it
    for kind, value, options in _iter_filters(filters):
        if kind == "grepi" and "<" not in value and (texts := regex_to_texts(value, wildcards=True)):
            builder.ignore += texts
        elif kind in _MAIN_OPTION and kind not in _ADDED_LINES_PATTERNS:
            language, select = _to_selector(kind, value)
            if select is None or (chain and (chain != language or not _can_narrow(language, builder.select, select))):
                builder.omitted.append(f"the filter {kind} {quote_excerpt(value)}")
                chain = "broken"
            else:
                separator = " " if chain == "css" else ""
                builder.select = f"{builder.select}{separator}{select}"
                chain = language
                builder.omitted += [
                    f"the option {quote_excerpt(option)} of {kind}" for option in options if option != "method"
                ]
        elif kind in _ADDED_LINES_PATTERNS:
            builder.omitted.append(f"the filter {kind} {quote_excerpt(value)} (so more lines count)")
        elif kind not in _BUILT_IN_FILTERS:
            builder.omitted.append(f"the filter {quote_excerpt(kind)}")


def _translate_diff_filters(filters: object, builder: WatchBuilder) -> None:
    for kind, value, _ in _iter_filters(filters):
        if kind in _ADDED_LINES_PATTERNS and re.fullmatch(_ADDED_LINES_PATTERNS[kind], value):
            builder.clauses.append("new only")
        elif kind not in _BUILT_IN_FILTERS:
            builder.omitted.append(f"the diff filter {quote_excerpt(kind)}")


def _iter_filters(filters: object) -> Iterator[tuple[str, str, list[str]]]:
    """Yield each filter's kind, its main value, and the names of its other options."""
    if isinstance(filters, str):  # the older syntax, `css:.price,html2text`
        filters = [dict([part.strip().partition(":")[::2]]) for part in filters.split(",") if part.strip()]
    elif not isinstance(filters, list):
        filters = [filters] if filters else []
    for entry in filters:
        if not isinstance(entry, str | dict):
            raise UserError("One of its filters is not in urlwatch's format.")
        for kind, argument in ({entry: ""} if isinstance(entry, str) else entry).items():
            options = dict(argument) if isinstance(argument, dict) else {_MAIN_OPTION.get(kind): argument}
            value = options.pop(_MAIN_OPTION.get(kind), "")
            yield kind, value.strip() if isinstance(value, str) else "", list(map(str, options))


def _to_selector(kind: str, value: str) -> tuple[str, str | None]:
    """Return the filter's selector language, and its selector, or None if that cannot be translated."""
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


class _Loader(yaml.BaseLoader):
    """A YAML loader that builds only strings, lists and mappings, whatever the tags say."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            raise UserError("It has a key twice. Is a line of `---` missing between two jobs?")
        return {key: value for key, value in mapping.items() if value not in ("null", "~")}


def read_urlwatch_jobs(text: str) -> list[ImportEntry]:
    """Return an entry for each job. Jobs are parsed separately, so that a syntax error affects only one."""
    documents = re.split(r"^(?:---|\.\.\.)(?=\s|$)", text, maxsplit=2 * MAX_ENTRIES + 2, flags=re.MULTILINE)
    entries = []
    number = 1
    for document in documents:
        if first := re.search(r"^[^\S\n]*+[^\s#%]", document, re.MULTILINE):
            line = number + document.count("\n", 0, first.start())
            entries.append(ImportEntry(f"line {line}", partial(_read_job, document, number)))
        number += document.count("\n")
    check_entry_count(len(entries))
    return entries


def _read_job(document: str, number: int) -> ImportedWatch:
    job = _load_job(document, number)
    if "command" in job:
        raise UserError("It runs a command, and Watchgate runs none.")
    if job.get("data") or _get_string(job, "method").upper() not in ("", "GET"):
        raise UserError("It sends data, or uses a method other than GET, and a watch only reads.")
    builder = WatchBuilder(_get_string(job, "url") or _get_string(job, "navigate"), _get_string(job, "name"))
    builder.paused = _get_string(job, "enabled").lower() in _FALSE_VALUES
    if "navigate" in job:
        builder.clauses.append("in browser")
    if job.get("headers") or job.get("cookies"):
        builder.omitted.append(OMITTED_CREDENTIALS)
    _translate_filters(job.get("filter"), builder)
    _translate_diff_filters(job.get("diff_filter"), builder)
    for key, value in job.items():
        if (
            key not in _SUPPORTED_KEYS | _IGNORED_KEYS
            and value
            and not (isinstance(value, str) and value.lower() in _FALSE_VALUES)
        ):
            builder.omitted.append(f"the setting {quote_excerpt(key)}")
    return builder.build()


def _load_job(document: str, number: int) -> dict[str, Any]:
    if len(document) > MAX_JOB_LENGTH:
        raise UserError(f"It is longer than {MAX_JOB_LENGTH:,} characters.")
    try:
        job = yaml.load(document.replace("\u00a0", " "), _Loader)  # text pasted from a web page has no-break spaces
    except (yaml.YAMLError, RecursionError, ValueError) as error:  # not shown, since its text quotes the line
        mark = getattr(error, "problem_mark", None)
        where = f" at line {number + mark.line}, column {mark.column + 1}" if mark else ""
        raise UserError(f"It is not valid YAML{where}. Check the indentation and the quotation marks.") from None
    if not isinstance(job, dict):
        raise UserError("It is not a job. urlwatch's jobs are keys with values, and a line of `---` between two jobs.")
    return job


def _get_string(job: dict[str, Any], key: str) -> str:
    if not isinstance(value := job.get(key, ""), str):
        raise UserError(f"Its `{key}` is not a string.")
    return value
