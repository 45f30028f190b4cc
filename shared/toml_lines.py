"""Find the line on which each table, key and element of a valid TOML file stands, which `tomllib` does not tell."""

import re
import tomllib
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

KeyPath = tuple[str | int, ...]

_TOKEN = re.compile(
    r'"""(?:[^"\\]|\\.|"(?!""))*"{3,5}'
    r"|'''.*?'{3,5}"
    r'|"(?:[^"\\]|\\.)*"'
    r"|'[^']*'"
    r"|#[^\n]*"
    r"""|[^\s"'#=.,\[\]{}]+"""
    r"|[^ \t]",
    re.DOTALL,
)


class _Token(NamedTuple):
    text: str
    line: int


def find_lines(text: str) -> dict[KeyPath, int]:
    """Return the line for every path. A table's line is that of its header, or else the first that mentions it."""
    return _Scanner(text).scan()


def _tokens(text: str) -> Iterator[_Token]:
    line = 1
    for token in _TOKEN.findall(text):
        if not token.startswith("#"):
            yield _Token(token, line)
        line += token.count("\n")
    yield _Token("\n", line)


@lru_cache(maxsize=256)
def _unquote(key: str) -> str:
    return next(iter(tomllib.loads(f"{key} = 0"))) if key.startswith(('"', "'")) else key


class _Scanner:
    def __init__(self, text: str) -> None:
        self._remaining = list(_tokens(text))[::-1]
        self._lines: dict[KeyPath, int] = {}
        self._array_lengths = Counter[KeyPath]()  # of the arrays of tables

    def scan(self) -> dict[KeyPath, int]:
        table: KeyPath = ()
        while self._remaining:
            if self._take("["):
                table = self._read_header()
            elif not self._take("\n", "]"):
                self._read_value(self._read_key(table, "="))
        return self._lines

    def _take(self, *texts: str) -> bool:
        """Consume the next token if it is one of these."""
        return self._remaining[-1].text in texts and bool(self._remaining.pop())

    def _read_header(self) -> KeyPath:
        line = self._remaining[-1].line
        is_array = self._take("[")
        path = self._read_key((), "]")
        if is_array:
            self._array_lengths[path] += 1
            path = (*path, self._array_lengths[path] - 1)
        self._lines[path] = line
        return path

    def _read_key(self, path: KeyPath, end: str) -> KeyPath:
        while not self._take(end):
            if not self._take("."):
                token = self._remaining.pop()
                path = (*path, _unquote(token.text))
                self._lines.setdefault(path, token.line)
            elif path in self._array_lengths:
                path = (*path, self._array_lengths[path] - 1)
        return path

    def _read_value(self, path: KeyPath) -> None:
        self._lines.setdefault(path, self._remaining[-1].line)
        if self._take("["):
            index = 0
            while not self._take("]"):
                if not self._take(",", "\n"):
                    self._read_value((*path, index))
                    index += 1
        elif self._take("{"):
            while not self._take("}"):
                if not self._take(",", "\n"):
                    self._read_value(self._read_key(path, "="))
        else:
            while self._remaining[-1].text not in (",", "]", "}", "\n"):
                self._remaining.pop()
