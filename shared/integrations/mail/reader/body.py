"""A mail's new text and the names of its attachments.

The names of a mail's attachments.

An HTML mail as the plain text that its client would have written, with > before what it quotes.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from email.message import Message
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode

from shared.integrations.mail.client.parsing import (
    MessageHeaders,
    decode_header_bytes,
    decode_header_line,
    decode_raw_header,
    parse_message,
)
from shared.integrations.mail.fields import clean_text
from shared.integrations.mail.reader.quotes import strip_quoted_lines
from shared.reading import html_text
from shared.reading.html_nesting import estimate_depth
from shared.text.characters import INVISIBLE_IN_EMAILS
from shared.text.decoding import decode_text

_BLOCK_TAGS = {
    "address",
    "article",
    "blockquote",
    "center",
    "dd",
    "div",
    "dt",
    "footer",
    "header",
    "hr",
    "li",
    "ol",
    "p",
}
_BLOCK_TAGS |= {"h1", "h2", "h3", "h4", "h5", "h6", "pre", "section", "table", "tr", "ul"}
_HIDDEN_TAGS = {"head", "script", "style", "template", "title"}
_HIDDEN_STYLE = re.compile(r"(?:^|;)\s*display\s*:\s*none", re.I)


def _html_body_to_text(html: str) -> str:
    if estimate_depth(html, html.count("<")) is None:
        return html_text.strip_html(html)  # too tangled to parse in good time, so its tags are only stripped
    lines = [[""]]
    root = LexborHTMLParser(html).root
    waiting: list[tuple[LexborNode | None, int, bool]] = [(root, 0, False)]  # with no node: the end of a block
    while waiting:
        node, depth, verbatim = waiting.pop()
        if node is None or node.tag in _BLOCK_TAGS:
            if lines[-1][1:]:
                lines.append([""])
            if node is None:
                continue
        if node.tag == "-text":
            for number, words in enumerate((node.text_content or "").split("\n") if verbatim else [node.text_content]):
                lines += [[""]] * bool(number)
                if words and (words.strip() or lines[-1][1:]):
                    lines[-1][0] = "> " if depth else ""
                    lines[-1].append(words)
        elif node.tag == "br":
            lines.append([""])
        elif (
            node.is_element_node
            and node.tag not in _HIDDEN_TAGS
            and not _HIDDEN_STYLE.search(node.attrs.get("style") or "")
        ):
            if node.tag in ("td", "th") and lines[-1][1:]:
                lines[-1].append(" ")
            if node.tag in _BLOCK_TAGS:
                waiting.append((None, depth, verbatim))
            inside = depth + _is_quote(node), verbatim or node.tag == "pre"
            waiting += [(child, *inside) for child in reversed(list(node.iter(include_text=True)))]
    return "\n".join(" ".join("".join(line).split()) for line in lines)


def _is_quote(node: LexborNode) -> bool:
    """Gmail also indents with a blockquote, which then has no border."""
    if node.tag == "blockquote":
        return not re.search(r"border:\s*none", node.attrs.get("style") or "") or node.attrs.get("type") == "cite"
    return "yahoo_quoted" in (node.attrs.get("class") or "")


def attachment_names(structure: object) -> list[str]:
    """The attachments in a BODYSTRUCTURE, where each part has its parameters as lists of names and values."""
    if not isinstance(structure, tuple | list) or not structure:
        return []
    if not isinstance(structure[0], bytes):
        return [name for part in structure for name in attachment_names(part)]
    written = b"; ".join(b'%b="%b"' % pair for pair in _part_parameters(structure) if b"name" in pair[0].lower())
    name = _attachment_name(
        parse_message(b"Content-Type: a/b; %b\nContent-Disposition: attachment; %b\n" % (written, written))
    )
    return [name] if name else []


def _part_parameters(part: tuple[object, ...] | list[object]) -> Iterator[tuple[bytes, bytes]]:
    dispositions = [one[1] for one in part[7:] if isinstance(one, tuple) and len(one) == 2]
    for listed in (*part[2:3], *dispositions):
        if isinstance(listed, tuple) and all(isinstance(one, bytes) for one in listed):
            yield from zip(listed[::2], (value.replace(b'"', b"'") for value in listed[1::2]), strict=False)


def _attachment_name(part: Message) -> str:
    name = part.get_param("filename", "", "Content-Disposition") or part.get_param("name", "")
    if isinstance(name, tuple):
        return decode_header_line(decode_header_bytes(name[2].encode("latin-1", "surrogateescape"), name[0]))
    return decode_header_line(decode_raw_header(name))


def _attachments_line(names: list[str]) -> str:
    return "Attached: " + ", ".join(names) if names else ""


_MAX_MULTIPARTS = 50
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
    lines = INVISIBLE_IN_EMAILS.sub("", clean_text("\n".join(found.texts))).split("\n")
    if head.prefix_kind != "forward":
        lines = strip_quoted_lines(lines, reply=bool(head.references or head.prefix_kind))
    text = _normalize_whitespace("\n".join([*lines, *found.forwarded]))
    return MessageBody(
        "\n".join(filter(None, (text, _attachments_line(attachments or found.attachments), note))), not note
    )


def _collect_parts(part: Message, found: _BodyParts) -> None:
    kind = part.get_content_type()
    name = _attachment_name(part)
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
    data = part.get_payload(decode=True)
    label = part.get_content_charset("us-ascii")
    assert isinstance(data, bytes)
    # US-ASCII is the default in MIME, and scripts that send UTF-8 often leave it in place.
    text = decode_text(data, None if label == "us-ascii" else f"charset={label}")
    if part.get_content_type() == "text/html":
        return _html_body_to_text(text)
    text = clean_text(text)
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
