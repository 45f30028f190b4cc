"""The sentence for another tool's watch, and the settings that it leaves behind."""

import re
from dataclasses import dataclass, field

from bot.sentences.reader import Mismatch
from bot.sentences.sources import normalise
from bot.sentences.writer import quoted
from cli.moving.entries import Wanted
from shared.errors import Problem
from shared.text import shorten

LONGEST_TEXT, LONGEST_NAME, MOST_IGNORED, MOST_WORDS = 500, 80, 50, 20
CREDENTIALS = "its headers or cookies (put them in a connection, and add `using CONNECTION`)"

_JSON_PATH = re.compile(r"""\$?(?:\.?\[(?:-?\d+|\*|"[^"\\]*"|'[^'\\]*')?\]|\.(?:[\w-]+|\*|"[^"\\]*"))*""")
_LITERAL = r"\\[^\w\s]|\\ |[^\\.^$*+?{}\[\]()|]"


@dataclass
class Translation:
    address: str
    name: str = ""
    select: str = ""
    ignore: list[str] = field(default_factory=list)
    clauses: list[str] = field(default_factory=list)
    without: list[str] = field(default_factory=list)
    paused: bool = False

    def wanted(self) -> Wanted:
        words, without = [quoted(self._source())], list(self.without)
        if len(self.select) > LONGEST_TEXT:
            without.append(f"its selector (longer than {LONGEST_TEXT} characters)")
        elif self.select:
            words.append(f"select {quoted(self.select, after='select')}")
        ignore = list(dict.fromkeys(self.ignore))
        kept = [text for text in ignore if len(text) <= LONGEST_TEXT][:MOST_IGNORED]
        if left := len(ignore) - len(kept):
            without.append(f"{left} of its texts to ignore ({MOST_IGNORED} at most, of {LONGEST_TEXT} characters)")
        words += [*(f"ignore {quoted(text)}" for text in kept), *dict.fromkeys(self.clauses)]
        name = " ".join(re.sub(r"[\x00-\x1f\x7f\ud800-\udfff]", " ", self.name).split())
        if name and name != self.address.strip():
            words.append(f"named {quoted(name if len(name) <= LONGEST_NAME else name[: LONGEST_NAME - 1] + '…')}")
        return Wanted(" ".join(words), tuple(dict.fromkeys(without)), self.paused)

    def _source(self) -> str:
        if not (address := self.address.strip()):
            raise Problem("It has no address.")
        try:
            return normalise(address)
        except Mismatch:
            raise Problem(f"{shown(address)} is not a web address.") from None


def shown(text: str) -> str:
    return f"“{shorten(text, 80)}”"


def json_path(query: str) -> str | None:
    """The path that a jq query or a JSONPath is, if it is no more than that."""
    parts = [part.strip() for part in query[: LONGEST_TEXT + 1].split("|")]
    parts = [part for part in parts if part not in (".", "$")]
    return "".join(parts) if all(map(_JSON_PATH.fullmatch, parts)) else None


def plain_texts(pattern: str, wildcards: bool) -> list[str] | None:
    """The texts that a regular expression looks for, if it is no more than that. `ignore` also has `*` for anything."""
    pattern = pattern.removeprefix("(?i)")
    if grouped := re.fullmatch(r"\((?:\?:)?([^()]*)\)", pattern):
        pattern = grouped[1]
    texts = []
    for choice in re.split(r"(?<!\\)\|", pattern):
        pieces = re.split(r"(?<!\\)\.\*\??", re.sub(r"^\^?\.\*|(?<!\\)\.\*\$?$", "", choice))
        if not all(re.fullmatch(f"(?:{_LITERAL})+", piece) for piece in pieces) or (len(pieces) > 1 and not wildcards):
            return None
        text = "*".join(re.sub(r"\\(.)", r"\1", piece) for piece in pieces).strip()
        texts.append(f"*{text}*" if len(pieces) > 1 else text)  # a rule with `*` has to cover the whole line
    return texts if all(text.strip("* ") for text in texts) else None
