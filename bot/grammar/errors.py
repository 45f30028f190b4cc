"""Build the error that lists the words that were not understood and suggests what may have been meant."""

import re
from difflib import get_close_matches
from itertools import groupby

from bot.grammar.datetimes import MONTHS
from bot.grammar.reader import TokenReader
from bot.grammar.sentence import MAX_RULE_LENGTH
from shared.errors import UserError
from shared.schedules import WEEKDAY_NAMES
from shared.text import reveal_invisible, shorten

NO_SOURCE_HINT = "Start with what to watch, as in `/watch example.com/news every 1h`."

_EXAMPLE_RULE = "the deadline moves"
_CLAUSE_EXAMPLES = {
    "select": 'select ".price"',
    "ignore": 'ignore "Last updated"',
    "by": 'by "id"',
    "using": "using CONNECTION",
    "below": "when below 100",
    "above": "when above 100",
    "contains": 'when contains "in stock"',
    "gone": 'when gone "sold out"',
    "label": 'label "bug"',
    "from": 'from "Ada"` or `from @example.com',
    "subject": 'subject "invoice"',
    "moves": 'when moves from "Doing" to "Blocked"',
    "when": 'when contains "in stock"',
    "if": f'if "{_EXAMPLE_RULE}"',
    "every": "every 10m` or `every weekday at 9am",
    "cron": 'cron "0 9 * * 1-5"',
    "adaptive": "adaptive 1m to 1d",
    "until": "until 3 Feb",
    "for": 'for 3 days` or `for "a keyword"',
    "ping": "ping @someone",
    "named": 'named "Printer"',
    "then": "then call CONNECTION` or `then call CONNECTION/TOOL(NAME=VALUE)",
    "show": 'show "key", "summary"',
    "added": "when added",
    "removed": "when removed",
    "pages": "all pages",
}
# Hints for words where a spelling suggestion would not help.
_SPECIAL_HINTS = {
    "pick": "To run a Notion board's rows as tasks, write `then run`, as in `tagged bot then run`.",
    "fires": "To hear of each alert that fires, write `when added`.",
    "ping": "I can only ping the people you name, not an item's owner. Write `ping me` or `ping @someone`.",
}
_COMPARISON_WORDS = {"below", "above", "contains", "gone"}
_WORDS_ENDING_RULE = {*_CLAUSE_EXAMPLES, "→", "in", "to", "once", "hourly", "daily", "weekly"} - _COMPARISON_WORDS
_VOCABULARY = (
    *_CLAUSE_EXAMPLES,
    *("with", "without", "links", "edits", "only", "browser", "price", "drops", "exists", "down", "changes", "change"),
    *("seconds", "minutes", "minute", "hours", "hour", "days", "day", "weeks", "week", "month", "weekday", "weekdays"),
    *("hourly", "daily", "weekly", "monthly", "weekends", "today", "tomorrow", "least", "once", "closed", "forever"),
    *("digest", "call", "post", "email", "reply", "comment", "update", "issues", "pulls", "releases", "privately"),
    *("prereleases", "labelled", "tagged", "titled", "overdue", "something", "where"),
    *(name.lower() for name in (*WEEKDAY_NAMES, *MONTHS)),
)
# Ordinary words that resemble a keyword, but are not typos.
_COMMON_WORDS = {
    "the",
    "there",
    "they",
    "them",
    "than",
    "that",
    "one",
    "owner",
    "any",
    "new",
    "while",
    "never",
}
_NON_ENGLISH_WORDS = {
    "wenn", "bis", "unter", "über", "alle", "jeden", "ist", "quand", "chaque", "lorsque", "cuando", "cada",
}  # fmt: skip


class UnknownWordsError(UserError):
    """The sentence contains words outside the grammar, and no other error was found."""

    def __init__(self, message: str, phrases: list[str], lacks_source: bool) -> None:
        super().__init__(message)
        self.phrases = phrases
        self.lacks_source = lacks_source


def suggest_spelling(word: str, choices: tuple[str, ...] = _VOCABULARY) -> str | None:
    """Return the keyword that `word` is probably a misspelling of, if any."""
    if not 3 <= len(word) <= 12 or word in _COMMON_WORDS or word in choices:
        return None
    return next(iter(get_close_matches(word, choices, n=1, cutoff=0.74 if len(word) <= 4 else 0.8)), None)


def unknown_words_error(reader: TokenReader, positions: list[int], advice: str = "") -> UnknownWordsError:
    """Build the error for the tokens at `positions`. `advice` replaces the closing pointer to the help."""
    runs = [
        [position for _, position in run] for _, run in groupby(enumerate(positions), lambda pair: pair[1] - pair[0])
    ]
    phrases = list(dict.fromkeys(reader.typed_text(run[0], run[-1] + 1) for run in runs))
    words = [
        reader.tokens[position].text.lower() for position in positions[:40] if reader.tokens[position].kind == "word"
    ]
    suggestions = list(dict.fromkeys(filter(None, map(suggest_spelling, words))))[:3]
    # `when` is sorted last, since any other keyword gives a more specific example.
    example = next(
        (_CLAUSE_EXAMPLES[word] for word in sorted(words, key="when".__eq__) if word in _CLAUSE_EXAMPLES), None
    )
    special_hints = [text for word, text in _SPECIAL_HINTS.items() if word in words]
    special_hints += _hints_from_context(reader, positions[0])
    if "if" in words:
        special_hints.insert(
            0, f'A rule for the model needs quotation marks: write `if "{_unquoted_rule(reader, positions)}"`.'
        )
    if _NON_ENGLISH_WORDS.intersection(words):
        hint = 'I read sentences in English only, as in `when below 100` or `when gone "Sold out"`.'
    elif suggestions:
        hint = f"Did you mean {' and '.join(f'“{word}”' for word in suggestions)}?"
    elif example and not (advice or special_hints):
        hint = f"I know forms like `{example}`."
    else:
        hint = ""
    listed = shorten(reveal_invisible(", ".join(f"“{phrase}”" for phrase in phrases)), 2_000)
    message = filter(None, (f"I did not understand {listed}.", hint, *special_hints, advice or "See `/watch help`."))
    return UnknownWordsError(" ".join(message), phrases, lacks_source=advice == NO_SOURCE_HINT)


def _hints_from_context(reader: TokenReader, position: int) -> list[str]:
    """Return the hints that depend on the first unknown word and what stands before it."""
    before = [token.text.lower() if token.kind == "word" else "" for token in reader.tokens[:position]]
    word = reader.tokens[position].text
    if re.match(r"tools?(:|$)", word, re.IGNORECASE):
        return ["Write a tool as `tool:CONNECTION/TOOL(NAME=VALUE)`. `tool:CONNECTION` lists that connection's tools."]
    if "call" in before[-2:]:
        return ["To call a tool, write `then call CONNECTION/TOOL(NAME=VALUE)`."]
    if {"where", "show"} & set(before[-4:]):
        return ["A field or value of several words needs quotation marks."]
    if title := re.match(r"([\w-]+)(?:__([\w.-]+)|/([\w.-]+)\()", word):
        return [f"Write a tool as `tool:{title[1]}/{title[2] or title[3]}`."]
    return []


def _unquoted_rule(reader: TokenReader, positions: list[int]) -> str:
    """Return the words from `if` up to the next real clause. Some of them may have been parsed as a clause."""
    tokens = reader.tokens
    start = end = next(position for position in positions if tokens[position].text.lower() == "if") + 1
    for token in tokens[start:]:
        if token.kind != "word" or (end not in positions and token.text.lower() in _WORDS_ENDING_RULE):
            break
        end += 1
    rule = re.sub(r"(?i)(?:,| and| -)+$", "", reader.typed_text(start, end))
    return reveal_invisible(rule) if 0 < len(rule) <= MAX_RULE_LENGTH and "`" not in rule else _EXAMPLE_RULE
