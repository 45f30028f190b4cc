"""Parse `where …` and `show …`, which name the fields of a list's items."""

from bot.grammar.clauses import FILLER_WORDS, FIXED_CLAUSES, ClauseParser
from bot.grammar.reader import QUOTED, NoMatch, TokenReader
from bot.grammar.schedules import read_schedule
from bot.grammar.sentence import SentenceBuilder
from shared.errors import UserError
from shared.where import Word, read_where

# Another clause, which would otherwise be read as a test or a value: `and when above 5`, `and for at least 10m`.
_AFTER_WHERE = (
    "when(?:ever)?|then|where"
    r"|(?:and|,) (?:if|until|'?till?|for|it|(?:stop|end|expires?) after \d+(?: ?[a-z]+))(?! [<>=!])"
)
_FIELD = rf"{QUOTED}|(?:the )?[\w$@.][^\x01-\x04 ]*"
# Words that start another clause. Those that are also common names of fields count only before a quotation.
_AFTER_SHOW = (
    "when(?:ever)?|where|then|if|until|'?till?|for|in|into|only|no|not|but|with|without|using|by|keyed|select|show"
    "|ignor(?:e|ing)|unignore|named|called|ping|notify|tell|give up|below|above|under|over|contains|drops|overdue"
    rf"|(?:name|labels?|labell?ed|tagged|subject|titled?|from|sender|gone|timezone|css|xpath) {QUOTED}"
    r"|\S+(?: it)?(?: (?:in|to))? [\x02-\x04]|\S+ [<>=]|\S+://\S+"
    r"|utc\S*|gmt\S*|(?:africa|america|asia|australia|europe|pacific|us|etc)/\S+|\S+ time"
)


def _read_where(reader: TokenReader, builder: SentenceBuilder) -> None:
    start = reader.position
    words = []
    while not (reader.at_end or reader.peek(_AFTER_WHERE) or reader.peek(r"[\x02-\x04]")):
        token = reader.expect_token(r"\S+")
        words.append(Word(token.parenthesis or token.text, token.kind == "quoted"))
    where, length = read_where(words)
    reader.position = start + length
    builder.set_clauses(where=where)


def _read_show(reader: TokenReader, builder: SentenceBuilder) -> None:
    if not reader.peek(_FIELD) or (_starts_clause(reader) and not reader.peek(r"\S+ (?:,|and)")):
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
    start = reader.position
    is_schedule = reader.attempt(read_schedule) is not None
    reader.position = start
    return is_schedule or any(map(reader.peek, (_AFTER_SHOW, FILLER_WORDS, *FIXED_CLAUSES)))


LIST_PARSERS: list[tuple[str, ClauseParser]] = [
    ("(?:but )?(?:only )?(?:(?:for )?(?:the )?(?:items|rows|entries|ones|those) )?where", _read_where),
    ("(?:only )?show(?:ing)?(?: me)?(?: only| just)?(?: (?:the )?(?:fields|columns))?", _read_show),
]
