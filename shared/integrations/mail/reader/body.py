"""Extract a mail's new text and the names of its attachments from its MIME parts."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from email.message import Message
from html import unescape
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode

from shared.integrations.mail.client.parsing import (
    MessageHeaders,
    decode_header_line,
    decode_labelled,
    decode_raw_header,
    parse_message,
)
from shared.integrations.mail.fields import clean_text
from shared.integrations.mail.reader.comparison import Answer, Comparison
from shared.integrations.mail.reader.inline_answers import MAX_QUOTATION_LENGTH, WORD, coloured_answers, signed_answers
from shared.integrations.mail.reader.quotes import SplitMail, quoted_text, split_quoted_lines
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
    "h1",
    "h2",
    "h3",
    "h4",
    "h5",
    "h6",
    "header",
    "hr",
    "li",
    "ol",
    "p",
    "pre",
    "section",
    "table",
    "tr",
    "ul",
}
_HIDDEN_TAGS = {"head", "script", "style", "template", "title"}
_HIDDEN_STYLE = re.compile(
    r"(?:^|;)\s*(?:display\s*:\s*none|visibility\s*:\s*hidden|(?:opacity|max-height)\s*:\s*0(?![.\d]))", re.I
)
_IMAGE_DESCRIPTION = re.compile(r"^\[[^\[\]\n]*\]$", re.M)  # as Outlook writes an image in plain text
_MAX_MULTIPARTS = 50
_MAX_QUOTATIONS = 3  # the last ones of a mail, which are searched for answers
_MAX_STUB_WORDS = 50
_LINK_TARGET = re.compile(r"""href=["']?(https?://[^\s"'<>]+)""", re.I)
_QUOTED_URL = re.compile(r"https?://[^\s<>()\[\]]+")
_URL = re.compile(r"https?://\S+")
_SIGNATURE_TYPES = ("application/pgp-signature", "application/pkcs7-signature", "application/x-pkcs7-signature")


class MessageBody(NamedTuple):
    text: str
    is_complete: bool
    with_questions: str  # the text, with the quoted line above each bare answer that was found inside a quotation
    similarity: float  # of its quotation to the original, from 0 to 1


@dataclass
class _BodyParts:
    texts: list[str] = field(default_factory=list)
    richer_texts: list[str] = field(default_factory=list)  # other versions of `texts`, which may say more
    html: list[str] = field(default_factory=list)
    forwarded: list[str] = field(default_factory=list)
    attachments: list[str] = field(default_factory=list)


def parse_body(
    data: bytes, headers: MessageHeaders, *, truncated: bool, attachments: list[str], original: bytes = b""
) -> MessageBody:
    """Return the mail's text without quoted mail, followed by the names of its attachments.

    `truncated` means that some text is missing from `data`. `attachments` names those that were left out of `data`.
    `original` is the mail that this one replies to, if it is known.
    """
    if parts := _read_parts(data):
        note = "(It is too large to be read in full.)" if truncated else ""
    else:
        parts = _BodyParts()
        note = "(Its text could not be read.)"
    lines, quotations = _split_mail(parts.texts, headers)
    if parts.richer_texts:
        known = _words("\n".join(parts.texts))
        richer = _split_mail(parts.richer_texts, headers)
        lines += [line for line in richer.own if not _words(line) <= known]
        quotations = quotations or richer.quotations
    own_text = "\n".join(lines)
    original_parts = _read_parts(original) or _BodyParts()
    answers: list[Answer] = []
    similarity = 0.0
    for quotation in filter(None, (quoted_text(quoted, headers) for quoted in quotations[-_MAX_QUOTATIONS:])):
        marked = signed_answers(quotation, headers.sender.name) or coloured_answers(
            quotation, own_text, "".join(parts.html)
        )
        comparison = _compare(original_parts, quotation, headers)
        answers += comparison.answers(marked) if comparison.similarity else map(Answer, marked)
        similarity = max(similarity, comparison.similarity)
    if not quotations and _was_sent_to(original, headers.sender.address) and len(own_text) <= MAX_QUOTATION_LENGTH:
        comparison = _compare(original_parts, own_text, headers)
        if comparison.is_full_copy:  # quoted in a way that we do not know
            lines, similarity = comparison.additions(), comparison.similarity

    def compose(answer_lines: Iterable[str]) -> str:
        text = _normalize_whitespace("\n".join([*lines, *answer_lines, *parts.forwarded]))
        return "\n".join(filter(None, (text, _attachments_line(attachments or parts.attachments), note)))

    with_questions = compose(f"> {question}\n{text}" if question else text for text, question in answers)
    return MessageBody(compose(answer.text for answer in answers), not note, with_questions, similarity)


def _read_parts(data: bytes) -> _BodyParts | None:
    # Limit the number of multiparts, because the parser's work for each line grows with their nesting depth.
    if not data or data.lower().count(b"multipart/") > _MAX_MULTIPARTS:
        return None
    parts = _BodyParts()
    _collect_parts(parse_message(data), parts)
    return parts


def _join_texts(texts: list[str]) -> str:
    return INVISIBLE_IN_EMAILS.sub("", clean_text("\n".join(texts)))


def _split_mail(texts: list[str], headers: MessageHeaders) -> SplitMail:
    lines = _join_texts(texts).split("\n")
    if headers.prefix_kind == "forward":
        return SplitMail(lines, [])
    return split_quoted_lines(lines, headers, reply=headers.is_reply)


def _was_sent_to(original: bytes, address: str) -> bool:
    """Return whether somebody else wrote the mail to `address`. A thread of notifications repeats without quoting."""
    headers = MessageHeaders(original)
    return address.lower() in headers.recipients - {headers.sender.address.lower()}


def _compare(original: _BodyParts, quotation: str, headers: MessageHeaders) -> Comparison:
    """Compare a quotation with the version of the original, plain or rich, that it resembles most."""
    html = "".join(original.html)
    if "<img" in html.lower():
        quotation = _IMAGE_DESCRIPTION.sub("", quotation)
    link_targets = set(map(unescape, _LINK_TARGET.findall(html)))

    def without_link_targets(text: str) -> str:  # which some clients write out
        return _QUOTED_URL.sub(lambda url: "" if url[0] in link_targets else url[0], text)

    comparisons = []
    for version in filter(None, (original.richer_texts, original.texts or [""])):
        own_lines = split_quoted_lines(_join_texts(version).split("\n"), headers, reply=True).own
        comparisons.append(Comparison(without_link_targets("\n".join(own_lines)), without_link_targets(quotation)))
    return max(comparisons, key=lambda comparison: comparison.similarity)


def _collect_parts(part: Message, parts: _BodyParts) -> None:
    kind = part.get_content_type()
    name = _attachment_name(part)
    children = [child for child in part.get_payload() if isinstance(child, Message)] if part.is_multipart() else []
    if kind == "multipart/alternative":
        _choose_alternative(children, parts)
    elif kind == "message/rfc822" and children:
        inner = _BodyParts()
        _collect_parts(children[0], inner)
        headers = [
            f"{header}: {decode_header_line(decode_raw_header(children[0].get(header, '')))}"
            for header in ("From", "Subject")
        ]
        parts.forwarded += ["", "Attached mail:", *headers, *inner.texts, *inner.forwarded]
        parts.attachments += inner.attachments
    elif children:
        # The rest of a bounce is a copy of our own mail.
        for child in children[:1] if kind == "multipart/report" else children:
            _collect_parts(child, parts)
    elif name or part.get_content_disposition() == "attachment" or not _is_text(kind):
        if kind not in _SIGNATURE_TYPES and not (part["Content-ID"] and not name):
            parts.attachments.append(name or f"({decode_header_line(decode_raw_header(kind))})")
    else:
        _add_text(part, parts)


def _choose_alternative(alternatives: list[Message], parts: _BodyParts) -> None:
    """Use the first alternative that has text, usually the plain one, unless it is a stub in place of the last.

    Attachments are collected from all alternatives.
    """
    options = [_BodyParts() for _ in alternatives]
    for alternative, option in zip(alternatives, options, strict=True):
        _collect_parts(alternative, option)
        parts.attachments += option.attachments
        parts.html += option.html
    if with_text := [option for option in options if "".join(option.texts).strip()]:
        plain, rich = with_text[0], with_text[-1]
        chosen = rich if plain is rich or _is_stub(plain, rich) else plain
        parts.texts += chosen.texts
        parts.forwarded += chosen.forwarded
        parts.richer_texts += rich.richer_texts if chosen is rich else rich.texts


def _is_stub(plain: _BodyParts, rich: _BodyParts) -> bool:
    """Return whether the plain version is much shorter than the rich one, or is short and says something else."""
    plain_text, rich_text = ("\n".join(version.texts).strip() for version in (plain, rich))
    if 2 * len(plain_text) < len(rich_text):
        return True
    plain_words, rich_words = _words(plain_text), _words(rich_text)
    if len(rich_words) < len(plain_words) and "<img" in "".join(rich.html).lower():  # its message may be a picture
        return False
    shared = len(plain_words & rich_words)
    return len(plain_words) <= _MAX_STUB_WORDS and 2 * shared < min(len(plain_words), len(rich_words))


def _words(text: str) -> set[str]:
    return set(WORD.findall(_URL.sub("", INVISIBLE_IN_EMAILS.sub("", text)).casefold()))


def _is_text(kind: str) -> bool:
    # A multipart gets here only if it has no boundary, and is then read as text.
    return kind in ("text/plain", "text/html", "text/enriched") or kind.startswith("multipart/")


def _add_text(part: Message, parts: _BodyParts) -> None:
    encoding = part.get("Content-Transfer-Encoding", "").strip().lower()
    if encoding:
        part.replace_header("Content-Transfer-Encoding", encoding)  # the library does not expect a trailing space
    data = part.get_payload(decode=True)
    label = part.get_content_charset()
    assert isinstance(data, bytes)
    text = decode_labelled(data, label) if label else decode_text(data)
    if part.get_content_type() == "text/html":
        parts.html.append(text)
        text = _html_body_to_text(text)
    elif str(part.get_param("format", "")).lower() == "flowed":
        text = _unwrap_flowed(clean_text(text), "" if str(part.get_param("delsp", "")).lower() == "yes" else " ")
    parts.texts.append(clean_text(text))


def _unwrap_flowed(text: str, separator: str) -> str:
    """Join the lines of format=flowed text, where a trailing space continues a line. Quoted lines are left alone."""
    lines = text.split("\n")
    return "".join(
        line.removeprefix(" ")[:-1] + separator
        if line.endswith(" ") and line != "-- " and line[0] != ">" and following[:1] != ">"
        else line + "\n"
        for line, following in zip(lines, [*lines[1:], ""], strict=True)
    )


def _normalize_whitespace(text: str) -> str:
    lines = (" ".join(line.split()) for line in clean_text(text).split("\n"))
    return re.sub("\n{3,}", "\n\n", "\n".join(lines)).strip()


def _html_body_to_text(html: str) -> str:
    """Convert an HTML body to the plain text that a mail client would write, with > before quoted lines."""
    if estimate_depth(html, html.count("<")) is None:
        return html_text.strip_html(html)  # too deeply nested to parse quickly, so only strip the tags
    lines = [[""]]  # each line is a quote prefix followed by pieces of text
    root = LexborHTMLParser(html).root
    stack: list[tuple[LexborNode | None, int, bool]] = [(root, 0, False)]  # a node of None marks the end of a block
    while stack:
        node, quote_depth, verbatim = stack.pop()
        if node is None or node.tag in _BLOCK_TAGS:
            if lines[-1][1:]:
                lines.append([""])
            if node is None:
                continue
        if node.tag == "-text":
            pieces = (node.text_content or "").split("\n") if verbatim else [node.text_content]
            for index, text in enumerate(pieces):
                if index > 0:
                    lines.append([""])
                if text and (text.strip() or lines[-1][1:]):
                    lines[-1][0] = "> " * min(quote_depth, 2)
                    lines[-1].append(text)
        elif node.tag == "br":
            lines.append([""])
        elif (
            node.is_element_node
            and node.tag not in _HIDDEN_TAGS
            and "hidden" not in node.attrs
            and not _HIDDEN_STYLE.search(node.attrs.get("style") or "")
        ):
            if node.tag in ("td", "th") and lines[-1][1:]:
                lines[-1].append(" ")
            if node.tag in _BLOCK_TAGS:
                stack.append((None, quote_depth, verbatim))
            child_depth = quote_depth + 1 if _is_quote(node) else quote_depth
            child_verbatim = verbatim or node.tag == "pre"
            stack += [(child, child_depth, child_verbatim) for child in reversed(list(node.iter(include_text=True)))]
    return "\n".join(" ".join("".join(line).split()) for line in lines)


def _is_quote(node: LexborNode) -> bool:
    """Return whether the element quotes an earlier mail. Gmail also uses a borderless blockquote just to indent."""
    if node.tag == "blockquote":
        return not re.search(r"border:\s*none", node.attrs.get("style") or "") or node.attrs.get("type") == "cite"
    return "yahoo_quoted" in (node.attrs.get("class") or "")


def attachment_names(structure: object) -> list[str]:
    """Return the names of the attachments in an IMAP BODYSTRUCTURE."""
    if not isinstance(structure, tuple | list) or not structure:
        return []
    if not isinstance(structure[0], bytes):
        return [name for part in structure for name in attachment_names(part)]
    parameters = b"; ".join(b'%b="%b"' % pair for pair in _part_parameters(structure) if b"name" in pair[0].lower())
    name = _attachment_name(
        parse_message(b"Content-Type: a/b; %b\nContent-Disposition: attachment; %b\n" % (parameters, parameters))
    )
    return [name] if name else []


def _part_parameters(part: tuple[object, ...] | list[object]) -> Iterator[tuple[bytes, bytes]]:
    """Yield the names and values of a BODYSTRUCTURE part's Content-Type and Content-Disposition parameters."""
    dispositions = [entry[1] for entry in part[7:] if isinstance(entry, tuple) and len(entry) == 2]
    for parameters in (*part[2:3], *dispositions):
        if isinstance(parameters, tuple) and all(isinstance(value, bytes) for value in parameters):
            yield from zip(parameters[::2], (value.replace(b'"', b"'") for value in parameters[1::2]), strict=False)


def _attachment_name(part: Message) -> str:
    name = part.get_param("filename", "", "Content-Disposition") or part.get_param("name", "")
    if isinstance(name, tuple):
        return decode_header_line(decode_labelled(name[2].encode("latin-1", "surrogateescape"), name[0]))
    return decode_header_line(decode_raw_header(name))


def _attachments_line(names: list[str]) -> str:
    return "Attached: " + ", ".join(names) if names else ""
