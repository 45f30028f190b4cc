"""A mail's new text and the names of its attachments."""

import re
from dataclasses import dataclass, field
from email.message import Message
from typing import NamedTuple

from shared.mail.words import as_text
from worker.clients.mail.decoding import decode, header_text, parse, unescaped
from worker.clients.mail.headers import Head
from worker.services.mail.attachments import name_of, named
from worker.services.mail.markup import text_of
from worker.services.mail.quotes import new_lines

_MOST_NESTS = 50
_UNSEEN = dict.fromkeys(map(ord, "\u00ad\u034f\u200b\u2060\ufeff"))
_POINTS_TO_HTML = re.compile(r"\bhtml\b|\bbrowser\b", re.I)
_SIGNATURES = ("application/pgp-signature", "application/pkcs7-signature", "application/x-pkcs7-signature")


class Body(NamedTuple):
    text: str
    whole: bool


@dataclass
class _Found:
    texts: list[str] = field(default_factory=list)
    forwarded: list[str] = field(default_factory=list)
    names: list[str] = field(default_factory=list)


def read(data: bytes, head: Head, *, cut: bool, names: list[str]) -> Body:
    """`cut` says that some of the text is missing. `names` are those of attachments that were left out of `data`."""
    found = _Found()
    if data and data.lower().count(b"multipart/") <= _MOST_NESTS:  # the parser's work for a line grows with the depth
        _collect(parse(data), found)
        note = "(It is too large to be read in full.)" if cut else ""
    else:
        note = "(Its text could not be read.)"
    lines = as_text("\n".join(found.texts)).translate(_UNSEEN).split("\n")
    if head.prefix != "forward":
        lines = new_lines(lines, reply=bool(head.references or head.prefix))
    text = _tidy("\n".join([*lines, *found.forwarded]))
    return Body("\n".join(filter(None, (text, named(names or found.names), note))), not note)


def _collect(part: Message, found: _Found) -> None:
    kind, name = part.get_content_type(), name_of(part)
    children = [child for child in part.get_payload() if isinstance(child, Message)] if part.is_multipart() else []
    if kind == "multipart/alternative":
        _choose(children, found)
    elif kind == "message/rfc822" and children:
        inner = _Found()
        _collect(children[0], inner)
        headers = [f"{one}: {header_text(unescaped(children[0].get(one, '')))}" for one in ("From", "Subject")]
        found.forwarded += ["", "Attached mail:", *headers, *inner.texts, *inner.forwarded]
        found.names += inner.names
    elif children:
        for child in children[:1] if kind == "multipart/report" else children:  # a bounce encloses our own mail
            _collect(child, found)
    elif name or part.get_content_disposition() == "attachment" or not _is_text(kind):
        if kind not in _SIGNATURES and not (part["Content-ID"] and not name):
            found.names.append(name or f"({header_text(unescaped(kind))})")
    else:
        found.texts.append(_text(part))


def _choose(alternatives: list[Message], found: _Found) -> None:
    """The first that says it all. The plain one is often only a teaser for the HTML, which may hold the attachments."""
    options = [_Found() for _ in alternatives]
    for alternative, option in zip(alternatives, options, strict=True):
        _collect(alternative, option)
        found.names += option.names
    said = [(text, option) for option in options if (text := "".join(option.texts).strip())]
    longest = max((len(text) for text, _ in said), default=0)
    real = [
        option
        for text, option in said
        if 2 * len(text) >= longest and (len(text) > 300 or not _POINTS_TO_HTML.search(text))
    ]
    for option in (real or [option for _, option in reversed(said)])[:1]:
        found.texts += option.texts
        found.forwarded += option.forwarded


def _is_text(kind: str) -> bool:
    return kind in ("text/plain", "text/html", "text/enriched") or kind.startswith("multipart/")  # with no boundary


def _text(part: Message) -> str:
    encoding = part.get("Content-Transfer-Encoding", "").strip().lower()
    if encoding:
        part.replace_header("Content-Transfer-Encoding", encoding)  # the library does not expect a trailing space
    data, label = part.get_payload(decode=True), part.get_content_charset()
    assert isinstance(data, bytes)
    if part.get_content_type() == "text/html":
        declared = re.search(rb"""<meta[^<>]{0,200}charset=["']?([\w-]+)""", data[:4000], re.I)
        return text_of(decode(data, label or (declared[1].decode() if declared else None)))
    text = as_text(decode(data, label))
    if str(part.get_param("format", "")).lower() == "flowed":
        return _unwrapped(text, "" if str(part.get_param("delsp", "")).lower() == "yes" else " ")
    return text


def _unwrapped(text: str, gap: str) -> str:
    """In flowed text a line that ends in a space goes on. Quoted lines can stay as they are."""
    lines = text.split("\n")
    return "".join(
        line.removeprefix(" ")[:-1] + gap
        if line.endswith(" ") and line != "-- " and line[0] != ">" and following[:1] != ">"
        else line + "\n"
        for line, following in zip(lines, [*lines[1:], ""], strict=True)
    )


def _tidy(text: str) -> str:
    lines = (" ".join(line.split()) for line in as_text(text).split("\n"))
    return re.sub("\n{3,}", "\n\n", "\n".join(lines)).strip()
