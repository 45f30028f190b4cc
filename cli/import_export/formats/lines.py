"""Sentences and addresses, one a line, as people type and paste them."""

import re
from functools import lru_cache, partial
from itertools import islice

from bot.grammar.errors import suggest_spelling
from bot.grammar.parser import parse_sentence
from bot.grammar.tokens import MAX_SENTENCE_LENGTH, tokenize
from cli.import_export.entries import (
    MAX_ENTRIES,
    ImportedWatch,
    ImportEntry,
    WatchBuilder,
    check_entry_count,
    quote_excerpt,
)
from shared.errors import UserError
from shared.values import utcnow

_SAMPLE_SIZE = 200

# Not a blank line, a comment or a rule.
_CONTENT_LINE = re.compile(r"^(?![^\S\n]*+(?:#|//))[^\w\n]*+\w.*", re.MULTILINE)
_BULLETS = re.compile(r"(?:[-–—*+•◦▪●·‣>]\s*|\[[ xX]?\]\s+|\(?\d{1,5}[.):]?\s+|\d{1,5}[.)](?=https?:|www\.)){0,4}")
_WRAPPED = re.compile(r'"((?:[^"]|"")*+)"[,;]*|`([^`]*)`|<(\w+://[^<>\s]*)>[,;.]?')
_MARKDOWN_LINK = re.compile(r"\[(.{0,300}?)\]\((https?://(?:[^\s()]|\([^\s()]*\))++)\)(.*)")
_URL = re.compile(r"(.{0,300}?)[\"'“<(]?(https?://[^\s\"“”<>]+)[\"”>]?(.*)", re.IGNORECASE)
_BARE_DOMAIN = re.compile(r"()((?:[\w-]+\.)+[^\W\d_]{2,}(?:[:/?]\S*)?)(\s.*)")
_CLAUSE_KEYWORDS = ("every", "when", "select", "ignore", "until", "below", "above", "contains", "adaptive")
_CLAUSE_HINT = re.compile(
    rf"(?<![\w-])(?:{'|'.join(_CLAUSE_KEYWORDS)}|if|then|cron|ping|named|using|once|/watch)\b|\b(?:in|for|with|by) [#<\d]"
    r"|[<>=]|://|\w [\"“„]|\b\d+ ?(?:[smhd]|min|minutes?|hours?|days?)\b",
    re.IGNORECASE,
)


def numbered_lines(text: str) -> list[tuple[str, str]]:
    found = []
    number = 1
    at = 0
    for line in islice(_CONTENT_LINE.finditer(text), MAX_ENTRIES + 1):
        number = number + text.count("\n", at, line.start())
        at = line.start()
        found.append((f"line {number}", line[0]))
    check_entry_count(len(found))
    return found


def read_lines(lines: list[tuple[str, str]]) -> list[ImportEntry]:
    """Words beside an address are a title or tags only in a file where that is the rule. Elsewhere they are a slip."""
    lines = [
        (place, _strip_decoration(line)) for place, line in lines if not re.fullmatch(r"[^.:]+:\s*", line)
    ]  # a heading
    beside = [words for _, line in lines if (words := _split_address(line)[1])][:_SAMPLE_SIZE]
    labelled = sum(not _looks_like_clauses(words) for words in beside) > len(beside) / 2
    return [ImportEntry(place, partial(_read_line, line, labelled)) for place, line in lines]


def _read_line(line: str, labelled: bool) -> ImportedWatch:
    if link := _MARKDOWN_LINK.fullmatch(line):
        rest = link[3].strip(" -–—:,;.")
        named = WatchBuilder(link[2], link[1])
        if rest and _looks_like_clauses(rest):
            named.clauses.append(rest)
        elif rest:
            named.omitted.append(f"the words {quote_excerpt(rest)}")
        return named.build()
    address, words = _split_address(line)
    if labelled and words and not _looks_like_clauses(words):
        return WatchBuilder(address, omitted=[f"the words {quote_excerpt(words)}, taken for a title or tags"]).build()
    return ImportedWatch(address if address and not words else line)


def _strip_decoration(line: str) -> str:
    """Without what a list, a spreadsheet or a comment puts around it."""
    line = line.strip().strip("\u200b")
    if len(line) > MAX_SENTENCE_LENGTH:
        return line
    line = line[bullets.end() :] if (bullets := _BULLETS.match(line)) else line
    if wrapped := _WRAPPED.fullmatch(line):
        line = wrapped[wrapped.lastindex or 0].replace('""', '"').strip()
    for comment in islice(re.finditer(r"\s(?:#|//)(?:\s|$)", line), 50):
        try:
            tokenize(line[: comment.start()], escaped=False)
        except UserError:  # it is inside a quotation
            continue
        return line[: comment.start()].rstrip()
    return line


def _split_address(line: str) -> tuple[str, str]:
    """Its first address, and the words beside that."""
    if len(line) > 10_000 or not (found := _URL.fullmatch(line) or _BARE_DOMAIN.fullmatch(line)):
        return "", ""
    before, address, after = found.groups()
    words = f"{before.strip(' -–—:,;|')} {after.strip(' -–—:,;|')}".strip().removesuffix("[]").strip()
    if not words and line != address:
        return (line if line[0] in "\"'“(" else address), ""
    return address.rstrip(",;:)" if words and "(" not in address else ",;:"), words


@lru_cache(maxsize=4096)
def _looks_like_clauses(words: str) -> bool:
    """Or were meant to be."""
    if _CLAUSE_HINT.search(words) or (" " in words and suggest_spelling(words.split()[0].lower(), _CLAUSE_KEYWORDS)):
        return True
    try:
        parse_sentence(f"https://example.com {words}", utcnow(), "UTC", escaped=False)
    except UserError:
        return False
    return True
