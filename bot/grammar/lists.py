"""Parse `where …` and `show …`, which name the fields of a list's items."""

from itertools import dropwhile

from bot.grammar.clauses import FILLER_WORDS, FIXED_CLAUSES, ClauseParser
from bot.grammar.reader import QUOTED, NoMatch, TokenReader
from bot.grammar.schedules import read_schedule
from bot.grammar.sentence import SentenceBuilder
from shared.errors import UserError
from shared.text import shorten
from shared.where import Word, read_where, starts_test

# Another clause, which would otherwise be read as a test or a value: `and when above 5`, `and for at least 10m`.
_AFTER_WHERE = (
    r"when(?:ever)?|then|where|[\x02-\x04]|(?:only )?if \S+|(?:tell|notify|alert) (?:me|us)"
    r"|(?:and|,) (?:if|until|'?till?|for|it|(?:stop|end|expires?) after \d+(?: ?[a-z]+))(?! [<>=!])"
)
_IN_A_LIST = r"\S+ (?:, \S+ )*(?:, )?or"  # `where plan is free, daily or weekly`
# Other clauses that have the form of a test, such as `for at least 5m` and `subject contains "x"`.
_LOOKS_LIKE_A_TEST = "for|until|'?till?|(?:the )?price|labels?|subjects?|stop|end|expires?|please"
_NOT_A_FIELD = "(?! [<>=!≠])"  # `show > 3` is a condition on a field of that name
_FIELD = rf"{QUOTED}|(?:the )?[\w$@.][^\x01-\x04 ]*"
# Words that start another clause. Those that are also common names of fields count only before a quotation.
_AFTER_SHOW = (
    "when(?:ever)?|where|then|if|until|'?till?|for|in|into|only|no|not|but|with|without|using|by|keyed|select|show"
    "|ignor(?:e|ing)|unignore|named|called|ping|notify|tell|give up|any change"
    "|(?:stop|ends?|expires?) (?:after|in|on|at)|below|above|under|over|contains|drops|overdue|exists"
    rf"|(?:name|labels?|labell?ed|tagged|subject|titled?|from|sender|gone|timezone|css|xpath) {QUOTED}"
    r"|from \S*@\S+|(?:time ?)?zone (?:utc|\S+/)\S*"
    r"|(?:post|send|report)(?: it)? (?:in|to)|(?:to|cc|mention|tag|alert|call) [\x02-\x04]|\S+ [<>=]|\S+://\S+"
    r"|utc\S*|gmt\S*|(?:africa|america|asia|australia|europe|pacific|us|etc)/\S+|\S+ time"
)


def _read_where(reader: TokenReader, builder: SentenceBuilder) -> None:
    start = reader.position
    words = []
    depth = 0
    while not (reader.at_end or reader.peek(_AFTER_WHERE)):
        token = reader.expect_token(r"\S+")
        depth += {"(": 1, ")": -1}.get(token.parenthesis, 0)
        words.append(Word(token.parenthesis or token.text, token.kind == "quoted"))
        if not depth and words[-1] == Word(",") and _starts_fixed_clause(reader) and not reader.peek(_IN_A_LIST):
            break
    where, length = read_where(words)
    reader.position = start + length
    builder.set_clauses(where=where)
    _refuse_detached_test(reader, words[length:])


def _refuse_detached_test(reader: TokenReader, rest: list[Word]) -> None:
    """Refuse `where a is 1 b > 2`, whose second test would otherwise become the watch's condition."""
    reader.accept("(?:, )*(?:and|,)")
    rest = list(dropwhile(lambda word: not word.quoted and word.text.lower() in ("(", ")", ",", "and", "or"), rest))
    if starts_test(rest, 0) and not (_starts_fixed_clause(reader) or reader.peek(_LOOKS_LIKE_A_TEST)):
        raise UserError(
            f"The test of “{shorten(rest[0].text, 60)}” is not joined to `where`. Put `and` or `or` before it, "
            "with any parentheses after `where`. For the watch's condition, put `when` before it."
        )


def _read_show(reader: TokenReader, builder: SentenceBuilder) -> None:
    if not reader.peek(_FIELD) or reader.peek("when|where|then|every|each"):
        raise UserError('Name the fields to show, as in `show "key", "summary"`.')
    fields = [reader.expect_token(_FIELD).text]
    while field := reader.attempt(_read_next_field):
        fields.append(field)
    builder.set_clauses(show=tuple(dict.fromkeys((*builder.clauses.pop("show", ()), *fields))))


def _read_next_field(reader: TokenReader) -> str:
    if not reader.peek(QUOTED):
        reader.expect(", and|and|[,&+]")
    if _starts_clause(reader):
        raise NoMatch
    return reader.expect_token(_FIELD).text


def _starts_clause(reader: TokenReader) -> bool:
    is_filler = reader.peek(FILLER_WORDS) and not reader.peek("(?:check|watch)(?! (?:it|every|each|hourly|daily) )")
    return bool(is_filler or reader.peek(_AFTER_SHOW)) or _starts_fixed_clause(reader)


def _starts_fixed_clause(reader: TokenReader) -> bool:
    """Return whether a schedule follows, or a clause without an argument."""
    start = reader.position
    is_schedule = reader.attempt(read_schedule) is not None
    reader.position = start
    return is_schedule or any(map(reader.peek, FIXED_CLAUSES))


LIST_PARSERS: list[tuple[str, ClauseParser]] = [
    (f"(?:but )?(?:only )?(?:(?:for )?(?:the )?(?:items|rows|entries|ones|those) )?where{_NOT_A_FIELD}", _read_where),
    (f"(?:only )?show(?:ing)?{_NOT_A_FIELD}(?: me)?(?: only| just)?(?: (?:the )?(?:fields|columns))?", _read_show),
]
