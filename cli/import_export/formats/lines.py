"""Read lists of sentences or URLs, one per line, as people type and paste them."""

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

# Matches any line but a blank one, a comment or a horizontal rule.
_CONTENT_LINE = re.compile(r"^(?![^\S\n]*+(?:#|//))[^\w\n]*+\w.*", re.MULTILINE)
_BULLETS = re.compile(r"(?:[-–—*+•◦▪●·‣>]\s*|\[[ xX]?\]\s+|\(?\d{1,5}[.):]?\s+|\d{1,5}[.)](?=https?:|www\.)){0,4}")
_WRAPPED = re.compile(r'"((?:[^"]|"")*+)"[,;]*|`([^`]*)`|<(\w+://[^<>\s]*)>[,;.]?')
_MARKDOWN_LINK = re.compile(r"\[(.{0,300}?)\]\((https?://(?:[^\s()]|\([^\s()]*\))++)\)(.*)")
_URL = re.compile(r"(.{0,300}?)[\"'“<(]?(https?://[^\s\"“”<>]+)[\"”>]?(.*)", re.IGNORECASE)
_BARE_DOMAIN = re.compile(r"()((?:[\w-]+\.)+[^\W\d_]{2,}(?:[:/?]\S*)?)(\s.*)")
_TOOL = re.compile(r"^\W*(?:\d+[.)] )?(?:watch )?tool: ?[\w.-]+/|\bthen call [\w.-]+/", re.IGNORECASE)
_CLAUSE_KEYWORDS = ("every", "when", "select", "ignore", "until", "below", "above", "contains", "adaptive")
_CLAUSE_HINT = re.compile(
    rf"(?<![\w-])(?:{'|'.join(_CLAUSE_KEYWORDS)}|if|then|cron|ping|named|using|once|/watch)\b"
    r"|\b(?:in|for|with|by) [#<\d]"
    r"|[<>=]|://|\w [\"“„]|\b\d+ ?(?:[smhd]|min|minutes?|hours?|days?)\b",
    re.IGNORECASE,
)


def numbered_lines(text: str) -> list[tuple[str, str]]:
    """Return the location and text of each line that has content."""
    lines = []
    number = 1
    position = 0
    for line in islice(_CONTENT_LINE.finditer(text), MAX_ENTRIES + 1):
        number = number + text.count("\n", position, line.start())
        position = line.start()
        lines.append((f"line {number}", line[0]))
    check_entry_count(len(lines))
    return lines


def read_lines(lines: list[tuple[str, str]]) -> list[ImportEntry]:
    """Return an entry for each line.

    Words next to a URL count as a title or tags only if most lines have such words. Otherwise they are parsed as
    clauses, so that a typo is reported.
    """
    # Skip headings, such as “Sites to watch:”.
    lines = [(location, _strip_decoration(line)) for location, line in lines if not re.fullmatch(r"[^.:]+:\s*", line)]
    extra_words = [words for _, line in lines if (words := _split_url(line)[1])][:_SAMPLE_SIZE]
    labelled = sum(not _looks_like_clauses(words) for words in extra_words) > len(extra_words) / 2
    return [ImportEntry(location, partial(_read_line, line, labelled)) for location, line in lines]


def _read_line(line: str, labelled: bool) -> ImportedWatch:
    if link := _MARKDOWN_LINK.fullmatch(line):
        rest = link[3].strip(" -–—:,;.")
        builder = WatchBuilder(link[2], link[1])
        if rest and _looks_like_clauses(rest):
            builder.clauses.append(rest)
        elif rest:
            builder.omitted.append(f"the words {quote_excerpt(rest)}")
        return builder.build()
    url, words = _split_url(line)
    if labelled and words and not _looks_like_clauses(words):
        return without_title(url, words)
    return ImportedWatch(url if url and not words else line)


def names_tool(line: str) -> bool:
    """Return whether the line is a sentence with a tool, whose commas and URLs belong to its arguments."""
    return _TOOL.search(line) is not None


def without_title(url: str, words: str) -> ImportedWatch:
    return WatchBuilder(url, omitted=[f"the words {quote_excerpt(words)}, taken for a title or tags"]).build()


def _strip_decoration(line: str) -> str:
    """Remove bullets, surrounding quotes and a trailing comment."""
    line = line.strip().strip("\u200b")
    if len(line) > MAX_SENTENCE_LENGTH:
        return line
    if bullets := _BULLETS.match(line):
        line = line[bullets.end() :]
    if wrapped := _WRAPPED.fullmatch(line):
        line = wrapped[wrapped.lastindex or 0].replace('""', '"').strip()
    for comment in islice(re.finditer(r"\s(?:#|//)(?:\s|$)", line), 50):
        try:
            tokenize(line[: comment.start()], escaped=False)
        except UserError:  # the comment marker is inside quotes
            continue
        return line[: comment.start()].rstrip()
    return line


def _split_url(line: str) -> tuple[str, str]:
    """Return the line's first URL and the words around it."""
    if len(line) > 10_000 or names_tool(line) or not (match := _URL.fullmatch(line) or _BARE_DOMAIN.fullmatch(line)):
        return "", ""
    before, url, after = match.groups()
    words = f"{before.strip(' -–—:,;|')} {after.strip(' -–—:,;|')}".strip().removesuffix("[]").strip()
    if not words and line != url:
        return (line if line[0] in "\"'“(" else url), ""
    return url.rstrip(",;:)" if words and "(" not in url else ",;:"), words


@lru_cache(maxsize=4096)
def _looks_like_clauses(words: str) -> bool:
    """Return whether the words are clauses of a sentence, or seem to be mistyped ones."""
    if _CLAUSE_HINT.search(words) or (" " in words and suggest_spelling(words.split()[0].lower(), _CLAUSE_KEYWORDS)):
        return True
    return are_clauses(words)


def are_clauses(words: str) -> bool:
    try:
        parse_sentence(f"https://example.com {words}", utcnow(), "UTC", escaped=False)
    except UserError:
        return False
    return True
