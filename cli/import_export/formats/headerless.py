"""Read lines without a header, where a comma after a URL may start a title, or belong to the URL."""

import re
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

from cli.import_export.entries import ImportedWatch, ImportEntry, WatchBuilder, quote_excerpt
from cli.import_export.formats import lines
from shared.errors import UserError

_Verdict = Literal["title", "address", "unclear"]

_MAX_LINE_LENGTH = 10_000
_MAX_SEPARATORS = 100
_UNQUOTED_URL = re.compile(
    r"""(?<![^\s,;|])(?:https?://|(?:[\w-]++\.)++[^\W\d_]{2,}+(?=[,;|，；/:?]))\S*""", re.IGNORECASE
)
_SEPARATOR = re.compile(r"[,;|，；](?=[^\s,;|])")
_DECLARED_DELIMITER = re.compile(r'"?sep=."?\s*', re.IGNORECASE)  # a first line that Excel understands
_SECOND_URL = re.compile(r"https?://|www\.")
_URL_SYNTAX = re.compile(r"=|%[\dA-Fa-f]{2}|://|^_|\.(?:s?html?|php|aspx?|jsp|json|xml|csv|pdf|png|jpe?g)\b")


class _Split(NamedTuple):
    """A line, cut at the separator that may end its URL."""

    url: str
    rest: str
    verdict: _Verdict


def read_rows(numbered: list[tuple[str, str]]) -> list[ImportEntry]:
    """Return an entry for each line. One that can be read in two ways is refused, unless the other lines settle it."""
    numbered = [(location, line) for location, line in numbered if not _DECLARED_DELIMITER.fullmatch(line)]
    splits = {location: _split_title(line.strip()) for location, line in numbered}
    is_table = all(splits.values()) and any(split and split.verdict == "title" for split in splits.values())
    return [
        replace(entry, read=partial(_read_row, split, is_table))
        if (split := splits[entry.location]) and (is_table or split.verdict != "address")
        else entry
        for entry in lines.read_lines(numbered)
    ]


def _read_row(split: _Split, is_table: bool) -> ImportedWatch:
    # If the other rows have titles, an unclear ending is one too, and one that looks like part of the URL may be.
    if split.verdict == ("address" if is_table else "unclear"):
        raise UserError(
            f"{quote_excerpt(split.rest)} may be a title, or the end of the URL. Put quotation marks around the URL."
        )
    if _has_clauses(split.rest):
        return WatchBuilder(split.url, clauses=[split.rest]).build()
    return lines.without_title(split.url, split.rest)


def _split_title(line: str) -> _Split | None:
    """Return None if the line has no URL with a separator in it or attached to it."""
    url = _UNQUOTED_URL.search(line) if len(line) <= _MAX_LINE_LENGTH and not lines.names_tool(line) else None
    separators = list(_SEPARATOR.finditer(line, *url.span())) if url else []
    if not (url and separators) or line.lower().startswith("/watch") or _has_clauses(line[url.end() :]):
        return None
    for separator in separators[:_MAX_SEPARATORS]:
        address = line[url.start() : separator.start()].rstrip(",;|")
        rest = line[separator.end() :]
        if _SECOND_URL.match(rest):
            return None
        is_in_row = line[: url.start()].rstrip().endswith(separator[0])
        if (verdict := _judge(address, rest, is_in_row)) != "address":
            may_be_sentence = line[url.end() :] and lines.are_clauses(line[url.end() :])
            return _Split(address, rest, "unclear" if may_be_sentence else verdict)
    return _Split(address, rest, "address")


def _judge(address: str, rest: str, is_in_row: bool) -> _Verdict:
    """Judge what follows a separator. `is_in_row` says that the same separator also stands before the URL."""
    word = re.split(r"[\s,;|]", rest)[0]
    if not re.search(r"[/?]", address.rpartition("://")[2]):  # a host has no separator, but another host may follow
        return "address" if "." in word and word.islower() else "title"
    if word.startswith('"'):
        return "title"
    shape = _shape(word)
    is_list = shape == _shape(re.split(r"[/=,;|@]", address)[-1]) and ("?" in address or shape == "number")
    if _URL_SYNTAX.search(word):
        return "address"
    if _URL_SYNTAX.search(_SECOND_URL.split(rest.split()[0])[0]):  # as in “lamp,oak,12.html”
        return "unclear" if shape == "name" and not is_list else "address"
    if is_list:
        return "unclear" if shape != "number" and (is_in_row or " " in rest) else "address"
    if is_in_row or " " in rest or (shape == "name" and "/" not in word):
        return "title"
    return "address" if "/" in word and word.islower() else "unclear"


def _shape(word: str) -> str:
    """Return what kind of word this is. The items of a list in a URL, such as `id,name`, are of one kind."""
    if re.fullmatch(r"-?\d[\d.]*[a-z]?", word):
        return "number"
    if word.isascii() and (word.islower() or word.isupper()):
        return "lower case" if word.islower() else "upper case"
    return "name"


def _has_clauses(words: str) -> bool:
    """Return whether a URL is followed by clauses. A single word such as “daily” could as well end a title."""
    return len(words.split()) > 1 and lines.are_clauses(words)
