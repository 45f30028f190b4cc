"""urlwatch's list of jobs. Commands, headers and cookies may hold secrets, so no message repeats them."""

import re
from collections.abc import Hashable
from functools import partial
from typing import Any

import yaml

from cli.moving.entries import MAX_ENTRIES, ImportedWatch, ImportEntry, check_entry_count
from cli.moving.formats.translation import OMITTED_CREDENTIALS, WatchBuilder, quote_excerpt
from cli.moving.formats.urlwatch_filters import _translate_diff_filters, _translate_filters
from shared.errors import UserError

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
    found, number = [], 1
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
