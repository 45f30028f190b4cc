"""A mail's new text and the names of its attachments."""

import re
from dataclasses import dataclass, field
from email.message import Message
from typing import NamedTuple

from shared.mail.words import clean_text
from worker.clients.mail.decoding import decode_bytes, decode_header_line, decode_raw_header, parse_message
from worker.clients.mail.headers import MessageHeaders
from worker.services.mail.attachments import _attachment_name, _attachments_line
from worker.services.mail.markup import _html_body_to_text
from worker.services.mail.quotes import strip_quoted_lines

_MAX_MULTIPARTS = 50
_INVISIBLE_CHARS = dict.fromkeys(map(ord, "\u00ad\u034f\u200b\u2060\ufeff"))
_MENTIONS_HTML_VERSION = re.compile(r"\bhtml\b|\bbrowser\b", re.I)
_SIGNATURE_TYPES = ("application/pgp-signature", "application/pkcs7-signature", "application/x-pkcs7-signature")


class MessageBody(NamedTuple):
    text: str
    is_complete: bool


@dataclass
class _BodyParts:
    texts: list[str] = field(default_factory=list)
    forwarded: list[str] = field(default_factory=list)
    attachments: list[str] = field(default_factory=list)


def parse_body(data: bytes, head: MessageHeaders, *, truncated: bool, attachments: list[str]) -> MessageBody:
    """`cut` says that some of the text is missing. `names` are those of attachments that were left out of `data`."""
    found = _BodyParts()
    if (
        data and data.lower().count(b"multipart/") <= _MAX_MULTIPARTS
    ):  # the parser's work for a line grows with the depth
        _collect_parts(parse_message(data), found)
        note = "(It is too large to be read in full.)" if truncated else ""
    else:
        note = "(Its text could not be read.)"
    lines = clean_text("\n".join(found.texts)).translate(_INVISIBLE_CHARS).split("\n")
    if head.prefix_kind != "forward":
        lines = strip_quoted_lines(lines, reply=bool(head.references or head.prefix_kind))
    text = _normalize_whitespace("\n".join([*lines, *found.forwarded]))
    return MessageBody(
        "\n".join(filter(None, (text, _attachments_line(attachments or found.attachments), note))), not note
    )


def _collect_parts(part: Message, found: _BodyParts) -> None:
    kind, name = part.get_content_type(), _attachment_name(part)
    children = [child for child in part.get_payload() if isinstance(child, Message)] if part.is_multipart() else []
    if kind == "multipart/alternative":
        _choose_alternative(children, found)
    elif kind == "message/rfc822" and children:
        inner = _BodyParts()
        _collect_parts(children[0], inner)
        headers = [
            f"{one}: {decode_header_line(decode_raw_header(children[0].get(one, '')))}" for one in ("From", "Subject")
        ]
        found.forwarded += ["", "Attached mail:", *headers, *inner.texts, *inner.forwarded]
        found.attachments += inner.attachments
    elif children:
        for child in children[:1] if kind == "multipart/report" else children:  # a bounce encloses our own mail
            _collect_parts(child, found)
    elif name or part.get_content_disposition() == "attachment" or not _is_text(kind):
        if kind not in _SIGNATURE_TYPES and not (part["Content-ID"] and not name):
            found.attachments.append(name or f"({decode_header_line(decode_raw_header(kind))})")
    else:
        found.texts.append(_part_text(part))


def _choose_alternative(alternatives: list[Message], found: _BodyParts) -> None:
    """The first that says it all. The plain one is often only a teaser for the HTML, which may hold the attachments."""
    options = [_BodyParts() for _ in alternatives]
    for alternative, option in zip(alternatives, options, strict=True):
        _collect_parts(alternative, option)
        found.attachments += option.attachments
    said = [(text, option) for option in options if (text := "".join(option.texts).strip())]
    longest = max((len(text) for text, _ in said), default=0)
    real = [
        option
        for text, option in said
        if 2 * len(text) >= longest and (len(text) > 300 or not _MENTIONS_HTML_VERSION.search(text))
    ]
    for option in (real or [option for _, option in reversed(said)])[:1]:
        found.texts += option.texts
        found.forwarded += option.forwarded


def _is_text(kind: str) -> bool:
    return kind in ("text/plain", "text/html", "text/enriched") or kind.startswith("multipart/")  # with no boundary


def _part_text(part: Message) -> str:
    encoding = part.get("Content-Transfer-Encoding", "").strip().lower()
    if encoding:
        part.replace_header("Content-Transfer-Encoding", encoding)  # the library does not expect a trailing space
    data, label = part.get_payload(decode=True), part.get_content_charset()
    assert isinstance(data, bytes)
    if part.get_content_type() == "text/html":
        declared = re.search(rb"""<meta[^<>]{0,200}charset=["']?([\w-]+)""", data[:4000], re.I)
        return _html_body_to_text(decode_bytes(data, label or (declared[1].decode() if declared else None)))
    text = clean_text(decode_bytes(data, label))
    if str(part.get_param("format", "")).lower() == "flowed":
        return _unwrap_flowed(text, "" if str(part.get_param("delsp", "")).lower() == "yes" else " ")
    return text


def _unwrap_flowed(text: str, gap: str) -> str:
    """In flowed text a line that ends in a space goes on. Quoted lines can stay as they are."""
    lines = text.split("\n")
    return "".join(
        line.removeprefix(" ")[:-1] + gap
        if line.endswith(" ") and line != "-- " and line[0] != ">" and following[:1] != ">"
        else line + "\n"
        for line, following in zip(lines, [*lines[1:], ""], strict=True)
    )


def _normalize_whitespace(text: str) -> str:
    lines = (" ".join(line.split()) for line in clean_text(text).split("\n"))
    return re.sub("\n{3,}", "\n\n", "\n".join(lines)).strip()
