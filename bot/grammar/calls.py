"""Read a tool's name and arguments, as in `tool:tracker/tickets(project="OPS")` or `call pager/page(level=2)`.

Arguments are read from the text and not from tokens, since every character of a value matters. Their types are not
known yet, so an unquoted word becomes a number only if it would be written in the same way again: `2.10` stays text.
"""

import json
import re
from contextlib import suppress
from typing import NoReturn

from pydantic import JsonValue

from bot.grammar.markup import SLACK_MARKUP, as_typed
from bot.grammar.quotations import (
    DOUBLE_QUOTES,
    EXACT_QUOTATION,
    QUOTE_FAMILY,
    QUOTE_MARKS,
    decode_json_quotation,
)
from shared.errors import UserError
from shared.text import shorten
from shared.text.characters import INVISIBLE_IN_COMMANDS
from shared.tools.sources import ToolSource

MAX_DEPTH = 20  # of lists and objects in a value

_SPACE = rf"[\s{INVISIBLE_IN_COMMANDS}]*+"
_NAME = r"[A-Za-z0-9_](?:[A-Za-z0-9_.-]{0,126}[A-Za-z0-9_-])?+"
_ARGUMENT_NAME = r"[A-Za-z0-9_$@][A-Za-z0-9_.-]{0,127}+"
_NAMED = rf"[{QUOTE_MARKS}]?({_ARGUMENT_NAME})[{QUOTE_MARKS}]?{_SPACE}(?:={{1,2}}|:(?!//))"
_NEXT_WITHOUT_COMMA = rf"\s++{_ARGUMENT_NAME}{_SPACE}="
_NAMED_ARGUMENTS = rf"{_SPACE}\({_SPACE}(?:\)|{_NAMED})"
_SCHEME = rf"(?i:tools?){_SPACE}:(?!\d\d+\b)(?://)?{_SPACE}"  # tool:8080 is a host with a port
_TITLE = re.compile(
    rf"(?P<code>`)?(?P<scheme>{_SCHEME})?(?P<connection>{_NAME})(?:{_SPACE}/{_SPACE}(?P<tool>{_NAME})|/)?(?![\w/@])"
)
# A piece of an unquoted value. Commas and brackets inside markup or double quotes are only text.
_PIECE = re.compile(rf"{SLACK_MARKUP.pattern}|[{DOUBLE_QUOTES}][^{DOUBLE_QUOTES}]{{0,500}}[{DOUBLE_QUOTES}]|\s+|.")
_ESCAPE = re.compile(r'\\(u[0-9a-fA-F]{4}|["“”\\/nrt])')
_QUOTE_IN_QUERY = re.compile(r"[=~:(\[{] ?[“”„‘’‚]|\\[“”]")


def read_call(text: str, start: int, escaped: bool, previous: str = "") -> tuple[ToolSource, int] | None:
    """Return the tool that is named at `start` and where it ends, or None. `previous` is the word before it.

    The tool's name is empty if only a connection was typed.
    """
    if not (title := _TITLE.match(text, start)):
        return None
    reader = _ArgumentReader(text, title.end(), escaped)
    has_arguments = reader.peek(_NAMED_ARGUMENTS)
    if title["tool"]:
        is_tool = title["scheme"] or previous == "call"
        has_arguments = has_arguments or reader.peek(r"\(")
    else:
        is_called = previous == "call" and has_arguments and reader.peek(r"\(")  # not `call shop (state = done)`
        is_tool = is_called or (title["scheme"] and previous in ("", "call"))
    if not is_tool:
        return None
    arguments = reader.read_arguments() if has_arguments else {}
    if stray := reader.peek(rf"[,?]?{_SPACE}({_ARGUMENT_NAME})=(?![=\s])"):  # it would be read as a condition
        raise UserError(
            f"Put the arguments in parentheses, as in `({stray[1]}=…)`. For a condition, write `where` or `when` first."
        )
    if title["code"] and not reader.accept("`"):
        return None
    connection, tool = title["connection"], title["tool"]
    if not tool:  # models and MCP clients write tracker__tickets
        connection, _, tool = connection.partition("__")
    return ToolSource(connection, tool, arguments), reader.position


class _ArgumentReader:
    """`ends` are the characters that can follow a value, and `brackets` close the lists and objects around it."""

    def __init__(self, text: str, position: int, escaped: bool) -> None:
        self.text = text
        self.position = position
        self.escaped = escaped

    def peek(self, pattern: str) -> re.Match[str] | None:
        return re.compile(pattern).match(self.text, self.position)

    def accept(self, pattern: str) -> re.Match[str] | None:
        if match := self.peek(f"{_SPACE}(?:{pattern})"):
            self.position = match.end()
        return match

    def read_arguments(self) -> dict[str, JsonValue]:
        arguments: dict[str, JsonValue] = {}
        self.accept(r"\(")
        while not self.accept(r"\)"):
            if not (name := self.accept(_NAMED)):
                self._fail('Name each argument, as in `(project="OPS", limit=5)`.')
            if name[1] in arguments:
                raise UserError(f"`{name[1]}` is given twice.")
            if self.peek(rf"{_SPACE}[,)]"):
                raise UserError(f'`{name[1]}` has no value. For an empty text, write `{name[1]}=""`.')
            arguments[name[1]] = self._read_value(",)", "")
            if not (self.accept(r",|(?=\))") or self.peek(_NEXT_WITHOUT_COMMA)):
                self._fail(f"After the value of `{name[1]}`, I expected a comma or `)`.")
        return arguments

    def _fail(self, advice: str) -> NoReturn:
        if rest := self._as_typed(self.text[self.position :]).strip():
            raise UserError(f"I cannot read the arguments from “{shorten(rest, 40)}” on. {advice}")
        raise UserError("The arguments are not closed. Add `)`, and put a value with brackets in quotation marks.")

    def _read_value(self, ends: str, brackets: str) -> JsonValue:
        if len(brackets) > MAX_DEPTH:
            raise UserError(f"That value is nested too deeply: {MAX_DEPTH} levels at most.")
        self.accept("")
        start = self.position
        if self.peek(rf"[\[{{]{_SPACE}\$?[{QUOTE_MARKS}]"):
            return self._read_collection(brackets)
        if self.peek(r"[\[{]"):  # this may also be text, such as `[ALERT] down` or `{job="api"}`
            with suppress(UserError):
                collection = self._read_collection(brackets)
                if self.peek(_value_end(ends)):
                    return collection
            self.position = start
        is_quoted = self.peek(rf"\$?[{QUOTE_MARKS}]")
        text = self._read_text(ends)
        return text if is_quoted else _literal(text, is_json="}" in brackets)

    def _read_collection(self, brackets: str) -> JsonValue:
        values: list[JsonValue] = []
        keys = []
        closing = "]" if self.text[self.position] == "[" else "}"
        self.position += 1
        while not self.accept(re.escape(closing)):
            if closing == "}":
                keys.append(self._read_text(":"))
                if not self.accept(":"):
                    self._fail('Write an object as `{"name": "value"}`.')
            values.append(self._read_value(f",{closing}", brackets + closing))
            if not self.accept(f",|(?={re.escape(closing)})"):
                self._fail(f"I expected a comma or `{closing}`.")
        if len(set(keys)) < len(keys):
            raise UserError(f"The key “{shorten(max(keys, key=keys.count), 60)}” is given twice.")
        return values if closing == "]" else dict(zip(keys, values, strict=True))

    def _read_text(self, ends: str) -> str:
        if exact := self.accept(f"({EXACT_QUOTATION})"):
            return decode_json_quotation(self._as_typed(exact[1]))
        if opening := self.accept(f"([{QUOTE_MARKS}])"):
            return _decode_quotation(opening[1], self._as_typed(self._read_quotation(opening[1], ends)))
        if not (text := self._as_typed(self._read_unquoted(ends)).strip()):
            self._fail("A value is missing there.")
        return _straighten(text).replace("\u00a0", " ")

    def _read_quotation(self, opening: str, ends: str) -> str:
        """Read up to the closing mark. A straight mark is closed by a curly one only if nothing else closes it."""
        start = self.position
        family = QUOTE_FAMILY[opening]
        searches = [(family, _value_end(ends)), (family, "")]  # after the last, the caller says what is missing
        if opening.isascii():
            searches.insert(0, (opening, _value_end(ends)))
        for marks, followed_by in searches:
            if (end := self._find_mark(marks, followed_by)) is not None:
                self.position = end + 1
                return self.text[start:end]
        shown = shorten(self._as_typed(self.text[start - 1 :]), 30)
        raise UserError(f"The quotation that starts with {shown} is not closed. Add the closing mark.")

    def _find_mark(self, marks: str, followed_by: str) -> int | None:
        """Find the first mark with this after it. Escaped marks and inner pairs, as in `{job="api"}`, do not count."""
        nested = False
        for mark in re.compile(rf"\\.|({marks})").finditer(self.text, self.position):
            if not mark[1]:
                continue
            if not nested and re.compile(followed_by).match(self.text, mark.end()):
                return mark.start()
            nested = not nested and not self.text[mark.start() - 1].isalnum()
        return None

    def _read_unquoted(self, ends: str) -> str:
        """Read up to the end of the value. An argument may have brackets, and commas before anything but a name."""
        start = self.position
        depth = 0
        has_equals = False
        while piece := _PIECE.match(self.text, self.position):
            if depth == 0 and piece[0] in (*ends, *")]}"):
                if not (")" in ends and piece[0] == "," and not self.peek(rf",{_SPACE}(?:\)|{_NAMED})")):
                    break
            elif depth == 0 and ")" in ends and not has_equals and self.peek(_NEXT_WITHOUT_COMMA):
                break
            depth += (piece[0] in ("(", "[", "{")) - (piece[0] in (")", "]", "}"))
            has_equals |= piece[0] == "="
            self.position = piece.end()
        return self.text[start : self.position]

    def _as_typed(self, text: str) -> str:
        """Undo Slack's markup. A link with its own text gives its URL, since a tool cannot use the text."""
        if not self.escaped:
            return text
        return as_typed(SLACK_MARKUP.sub(lambda link: link[1] if "://" in link[1] else link[0], text))


def _value_end(ends: str) -> str:
    return rf"{_SPACE}[{re.escape(ends)}]" + (f"|{_NEXT_WITHOUT_COMMA}" if ")" in ends else "")


def _literal(word: str, is_json: bool) -> JsonValue:
    """Return what an unquoted word stands for. Inside an object, every number of JSON is one."""
    if re.fullmatch(r"true|false|null|-?[0-9]{1,40}(\.[0-9]{1,40})?([eE][+-]?[0-9]{1,2})?", word):
        with suppress(ValueError):
            value: JsonValue = json.loads(word)
            if is_json or json.dumps(value) == word:
                return value
    return word


def _decode_quotation(opening: str, text: str) -> str:
    """Read the escapes of JSON in double quotes, unless a backslash shows that this is a pattern or a Windows path."""
    text = text.replace("\u00a0", " ")
    if opening in "«»‹›":  # French puts spaces inside these marks
        text = text.strip()
    if not opening.isascii():
        text = _straighten(text)
    if opening in DOUBLE_QUOTES and "\\" not in _ESCAPE.sub("", text) and not re.match(r"[A-Za-z]:\\\w", text):
        parts = _ESCAPE.split(text)  # every other part is an escape without its backslash
        encoded = (
            f"\\{part}" if index % 2 and part.isascii() else json.dumps(part)[1:-1] for index, part in enumerate(parts)
        )
        return decode_json_quotation(f'$"{"".join(encoded)}"')
    return re.sub(rf"\\(?={QUOTE_FAMILY[opening]})", "", text)


def _straighten(text: str) -> str:
    """Undo a phone's curly quotation marks in a query, which needs straight ones."""
    return text.translate(str.maketrans("“”„‘’‚", "\"\"\"'''")) if _QUOTE_IN_QUERY.search(text) else text
