"""Conditions on the fields of an item, such as `priority.name is "High" and age > 2`.

`where` in a sentence uses them, and so do a tool's `ok`, `done` and `failed`.
"""

import json
import operator
import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Literal, NamedTuple
from unicodedata import normalize

from pydantic import Field, JsonValue, StringConstraints

from shared.errors import UserError
from shared.fields import as_text, find_values, name_of, unwrap
from shared.quantities import NUMBER, comparable_numbers, is_duration, is_same_number, normalize_limit
from shared.text import shorten
from shared.values import Value

MAX_TESTS = 20
MAX_DEPTH = 5  # of parentheses
MAX_LENGTH = 500  # of a path or a value

Operator = Literal["is", "contains", "starts with", "ends with", ">", ">=", "<", "<=", "is empty"]

_NOT = "(?:does not|doesn't|do not|don't|not)"
_IS_NOT = "(?:is not|isn't|are not|aren't)"
# The ways to write each operator, and whether they negate it. The first that matches is taken.
_OPERATORS: list[tuple[str, Operator, bool]] = [
    (f"{_IS_NOT} (?:empty|missing|null|blank)|exists|is (?:set|present)", "is empty", True),
    (f"(?:is|are) (?:empty|missing|null|blank)|{_NOT} exist|{_IS_NOT} (?:set|present)", "is empty", False),
    (">=|=>|≥|(?:is )?at least", ">=", False),
    ("<=|=<|≤|(?:is )?at most", "<=", False),
    ("(?:is )?(?:>|above|over|after|(?:more|greater|higher) than)", ">", False),
    ("(?:is )?(?:<|below|under|before|(?:less|fewer|lower) than)", "<", False),
    (f"{_NOT} (?:contains?|includes?|have|has)", "contains", True),
    ("contains?|includes?|has|have", "contains", False),
    (f"{_NOT} (?:start|begin)s? with", "starts with", True),
    ("(?:start|begin)s? with", "starts with", False),
    (f"{_NOT} ends? with", "ends with", True),
    ("ends? with", "ends with", False),
    (f"(?:{_IS_NOT}|not) in(?= [(\\0])", "is", True),
    ("(?:is |are )?in(?= [(\\0])", "is", False),
    (f"{_IS_NOT}(?: one of)?|{_NOT} equal|!==?|≠", "is", True),
    ("(?:is|are)(?: one of)?|equals?|={1,3}", "is", False),
]
_NEGATED = {
    "is": "is not",
    "contains": "does not contain",
    "starts with": "does not start with",
    "ends with": "does not end with",
    "is empty": "is not empty",
}
_COMPARISONS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
_CONNECTIVES = ("and", "or", "not", ",", "(", ")")
_SIGNS = {"&": "and", "&&": "and", "||": "or"}
_BOOLEANS = {"yes": "true", "no": "false"}
# Fields in which 1.10 is not 1.1, and 007 is not 7.
_CODE_FIELD = re.compile(r"version|(?<![a-z])(?:tag|release|build|code|sku|zip)(?![a-z])", re.IGNORECASE)
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_WORD = re.compile(r""""((?:[^"\\]|\\.)*)"|'([^']*)'|[“„]([^“”]*)[“”]|([<>=!≠≤≥]+|[,()]|[^\s<>=!≠≤≥,()]+)""")

_Text = Annotated[str, StringConstraints(max_length=MAX_LENGTH)]


class Word(NamedTuple):
    text: str
    quoted: bool = False


class FieldTest(Value):
    path: _Text
    operator: Operator
    values: tuple[_Text, ...] = Field((), max_length=MAX_TESTS)  # any one of them is a match
    negated: bool = False

    def holds_for(self, item: JsonValue) -> bool:
        """If the field is a list, the test holds if it does for any element, and its negation if for none."""
        found = [value for value in _flatten(find_values(item, self.path)) if value is not None]
        if self.operator == "is empty":
            return all(value in ("", {}) for value in found) != self.negated
        texts = [*map(as_text, found), *filter(None, map(name_of, found))]
        is_code = bool(_CODE_FIELD.search(self.path))
        matches = (_matches(text, self.operator, typed, is_code) for text in texts for typed in self.values)
        return any(matches) != self.negated

    def compares_date_with_duration(self, item: JsonValue) -> bool:
        """Return whether this test can never hold, as `created > 3d` cannot."""
        has_duration = self.operator in _COMPARISONS and any(map(is_duration, self.values))
        return has_duration and any(_DATE.match(as_text(value)) for value in find_values(item, self.path))

    def __str__(self) -> str:
        path = self.path if re.fullmatch(r"\w+(?:\.\w+)*", self.path) else json.dumps(self.path, ensure_ascii=False)
        values = (value if NUMBER.fullmatch(value) else json.dumps(value, ensure_ascii=False) for value in self.values)
        return f"{path} {self.wording} {' or '.join(values)}".rstrip()

    @property
    def wording(self) -> str:
        return _NEGATED[self.operator] if self.negated else self.operator


_Groups = list[tuple[FieldTest, ...]]


class Where(Value):
    """Holds if all tests of any one group hold, so `and` binds more tightly than `or`."""

    groups: tuple[Annotated[tuple[FieldTest, ...], Field(min_length=1)], ...] = Field(min_length=1)

    def holds_for(self, item: JsonValue) -> bool:
        return any(all(test.holds_for(item) for test in group) for group in self.groups)

    @property
    def paths(self) -> list[str]:
        return list(dict.fromkeys(test.path for group in self.groups for test in group))

    def __str__(self) -> str:
        return " or ".join(" and ".join(map(str, group)) for group in self.groups)


def parse_where(text: str) -> Where:
    """Parse a whole text as a condition, or raise UserError."""
    words = [
        Word(match[4]) if match[4] else Word(re.sub(r'\\(["\\])', r"\1", match[match.lastindex or 0]), quoted=True)
        for match in _WORD.finditer(text)
    ]
    if any(not word.quoted and set(word.text) & set("\"'“”") and not word.text.endswith("n't") for word in words):
        raise UserError("Each quotation in a condition must be closed.")
    where, end = read_where(words)
    if end < len(words):
        raise UserError(f"I do not understand “{shorten(' '.join(word.text for word in words[end:]), 80)}”.")
    return where


def read_where(words: Sequence[Word]) -> tuple[Where, int]:
    """Read the condition with which `words` begin. Return it with the number of words that it takes."""
    if (found := _read_groups(words, 0, depth=0)) is None:
        raise UserError(
            'Write a field, a test and a value, as in `level is "High"` or `age > 2`. '
            "A field of several words needs quotation marks."
        )
    return Where(groups=tuple(found[0])), found[1]


def starts_test(words: Sequence[Word], start: int) -> bool:
    start = _skip_article(words, start)
    return _is_operand(words, start) and _read_operator(words, start + 1) is not None


def _skip_article(words: Sequence[Word], start: int) -> int:
    return start + (_keyword_at(words, start) in ("the", "its", "their") and not _read_operator(words, start + 1))


def _read_groups(words: Sequence[Word], start: int, depth: int) -> tuple[_Groups, int] | None:
    """Read tests joined by `and` and `or`. Parentheses are multiplied out: `(a or b) and c` is `a and c or b and c`."""
    if (first := _read_part(words, start, depth)) is None:
        return None
    finished: _Groups = []
    current, position = first
    while (connective := _keyword_at(words, position)) in ("and", "or", ","):
        if connective == "," and _keyword_at(words, position + 1) in ("and", "or"):
            connective, following = _keyword_at(words, position + 1), position + 2
        else:
            following = position + 1
        more = _read_part(words, following, depth) or _read_same_field(words, following, current[-1][-1], connective)
        if more is None:
            break
        groups, position = more
        if connective == "or":
            finished, current = finished + current, groups
        else:
            current = [left + right for left in current for right in groups]
        if sum(map(len, finished + current)) > MAX_TESTS:
            raise UserError(
                f"That condition is too long: {MAX_TESTS} tests at most, with its parentheses multiplied out."
            )
    return finished + current, position


def _read_part(words: Sequence[Word], start: int, depth: int) -> tuple[_Groups, int] | None:
    """Read one test, or several in parentheses."""
    if _keyword_at(words, start) != "(":
        test = _read_test(words, start)
        return ([(test[0],)], test[1]) if test else None
    if depth == MAX_DEPTH:
        raise UserError(f"That condition has more than {MAX_DEPTH} levels of parentheses.")
    inner = _read_groups(words, start + 1, depth + 1)
    return inner and (inner[0], _skip_closing(words, inner[1]))


def _read_same_field(words: Sequence[Word], start: int, last: FieldTest, connective: str) -> tuple[_Groups, int] | None:
    """Read a test that leaves out its field, as in `age > 1 and < 5`. After `and`, another kind is another clause."""
    if (found := _read_operator(words, start)) is None:
        return None
    is_alike = found[0] == last.operator != "is empty" or {found[0], last.operator} <= _COMPARISONS.keys()
    test = _read_test([Word(last.path, quoted=True), *words[start:]], 0) if is_alike or connective == "or" else None
    return ([(test[0],)], start + test[1] - 1) if test else None


def _skip_closing(words: Sequence[Word], position: int) -> int:
    if _keyword_at(words, position) != ")":
        raise UserError(
            f"A parenthesis in the condition is not closed after “{shorten(words[position - 1].text, 60)}”."
        )
    return position + 1


def _read_test(words: Sequence[Word], start: int) -> tuple[FieldTest, int] | None:
    if _keyword_at(words, start) == "not" and (starts_test(words, start + 1) or _keyword_at(words, start + 1) == "("):
        raise UserError('Put `not` after the field, as in `level is not "Low"` or `title does not contain "test"`.')
    start = _skip_article(words, start)
    if not _is_operand(words, start) or (found := _read_operator(words, start + 1)) is None:
        return None
    operator_, negated, position = found
    values: list[str] = []
    if operator_ in _COMPARISONS and _is_operand(words, position):
        limit, position = _read_limit(operator_, words, position)
        values = [limit]
    elif operator_ not in ("is empty", *_COMPARISONS):
        values, position = _read_values(words, position)
    if not values and operator_ != "is empty":
        raise UserError(
            f"The test of “{shorten(words[start].text, 60)}” needs a value, in quotation marks if it is text."
        )
    if len(values) > MAX_TESTS or any(len(text) > MAX_LENGTH for text in (words[start].text, *values)):
        raise UserError(f"That condition is too long: {MAX_TESTS} values of {MAX_LENGTH} characters at most.")
    return FieldTest(path=words[start].text, operator=operator_, values=tuple(values), negated=negated), position


def _read_limit(operator_: Operator, words: Sequence[Word], position: int) -> tuple[str, int]:
    """Read a number, a duration or a date, and return it with the next position. Its unit may be a word of its own."""
    text = words[position].text
    if limit := normalize_limit(f"{text} {_keyword_at(words, position + 1)}") if position + 1 < len(words) else None:
        return limit, position + 2
    if limit := text if _DATE.match(text) else normalize_limit(text):
        return limit, position + 1
    raise UserError(f"`{operator_}` needs a number or a date such as 2027-03-01, not “{shorten(text, 60)}”.")


def _read_values(words: Sequence[Word], position: int) -> tuple[list[str], int]:
    """Read `"a", "b" or c`, or `(a, b, c)`."""
    values = []
    if _keyword_at(words, position) == "(":
        while _keyword_at(words, position) in ("(", ",", "or") and _is_operand(words, position + 1):
            word = words[position + 1]
            values += [word.text] if word.quoted else word.text.split(",")  # a sentence has `1,2` as one word
            position += 2
        return values, _skip_closing(words, position)
    following = position if _is_operand(words, position) else None
    while following is not None:
        values.append(words[following].text)
        position = following + 1
        following = _next_alternative(words, position)
    return values, position


def _read_operator(words: Sequence[Word], start: int) -> tuple[Operator, bool, int] | None:
    upcoming = "".join(f"{_keyword_at(words, position)} " for position in range(start, start + 5))
    for pattern, operator_, negated in _OPERATORS:
        if match := re.match(f"(?:{pattern}) ", upcoming):
            return operator_, negated, start + match[0].count(" ")
    return None


def _next_alternative(words: Sequence[Word], position: int) -> int | None:
    """Return the position of the next value in `"a", "b" or c`, unless another test or clause begins there."""
    after_comma = position + (_keyword_at(words, position) == ",")
    has_or = _keyword_at(words, after_comma) == "or"
    following = after_comma + has_or
    if following == position or not _is_operand(words, following) or starts_test(words, following):
        return None
    if (found := _read_operator(words, following)) and found[2] < len(words) and words[found[2]].quoted:
        return None  # `is "a" or contains "b"`
    if has_or or words[following].quoted:
        return following
    rest = [_keyword_at(words, index) for index in range(following + 1, following + 2 * MAX_TESTS)]
    return following if re.match(r"(, \S+ )*(, )?or ", " ".join(rest)) else None


def _keyword_at(words: Sequence[Word], position: int) -> str:
    if position >= len(words):
        return ""
    if words[position].quoted:
        return "\0"
    text = words[position].text.lower().replace("’", "'")
    return _SIGNS.get(text, text)


def _is_operand(words: Sequence[Word], position: int) -> bool:
    return position < len(words) and _keyword_at(words, position) not in _CONNECTIVES


def _flatten(values: list[JsonValue]) -> Iterator[JsonValue]:
    for value in map(unwrap, values):
        if isinstance(value, list):
            yield from _flatten(value)
        else:
            yield value


def _matches(found: str, operator_: Operator, typed: str, is_code: bool) -> bool:
    if operator_ in _COMPARISONS:
        compare = _COMPARISONS[operator_]
        if _DATE.match(typed):
            found, typed = found.strip().casefold(), typed.casefold()
            return bool(_DATE.match(found) and compare(found[: len(typed)], typed))
        return (numbers := comparable_numbers(found, typed)) is not None and bool(compare(*numbers))
    found, typed = (" ".join(normalize("NFKC", text).casefold().split()) for text in (found, typed))
    match operator_:
        case "contains":
            return typed in found
        case "starts with":
            return found.startswith(typed)
        case "ends with":
            return found.endswith(typed)
    return found in (typed, _BOOLEANS.get(typed)) or (not is_code and is_same_number(found, typed))
