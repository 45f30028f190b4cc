"""From a document's bytes to its text, as a browser would decode them."""

import codecs
import re
from collections.abc import Iterator

import webencodings

from worker.web.client import Document

# The standard's prescan stops after 1,024 bytes, but a browser starts again when it meets a later <meta>.
_PRESCAN = 65_536
_MARKS = {codecs.BOM_UTF8: "utf-8-sig", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
_WIDER = {"gbk": "gb18030", "euc-jp": "euc_jis_2004", "iso-2022-jp": "iso2022_jp_ext"}  # than Python's of that name

_CHARSET = re.compile(r"""charset\s*=[\s"']*([\w.:-]+)""", re.I)
_DECLARATION = re.compile(r"""\s*<\?xml\s[^>]*?encoding\s*=\s*["']([\w.:-]+)""")
_META = re.compile(
    r"<!--.*?(?:-->|\Z)|<!\[CDATA\[.*?(?:]]>|\Z)|<script\b.*?(?:</script|\Z)|<meta[\s/]([^>]*)", re.I | re.S
)
_ATTRIBUTE = re.compile(r"""([\w-]+)(?:\s*=\s*("[^"]*"|'[^']*'|\S*))?""")
_WIDE = re.compile(rb"(?:[\t-~]\0){4}|(?P<big>(?:\0[\t-~]){4})")


def decode_document(document: Document) -> str:
    """Bytes that are not valid in the encoding become U+FFFD, so the text can always be stored."""
    return document.body.decode(_codec(document), "replace")


def _codec(document: Document) -> str:
    body = document.body
    for mark, codec in _MARKS.items():
        if body.startswith(mark):
            return codec
    if wide := _WIDE.match(body):
        return "utf-16-be" if wide["big"] else "utf-16-le"
    for label in _CHARSET.findall(document.headers.get("content-type", "")):
        if known := _known(label):
            return known
    for label in _declared(body[:_PRESCAN].decode("latin-1"), document.media_type):
        if known := _known(label):
            return "utf-8" if known.startswith("utf-16") else known  # what could be read as ASCII is not UTF-16
    return _guessed(body)


def _known(label: str) -> str | None:
    encoding = webencodings.lookup(label)
    if encoding is None or encoding.name in ("replacement", "x-user-defined"):
        return None
    return _WIDER.get(encoding.name, encoding.codec_info.name)


def _declared(start: str, media_type: str) -> Iterator[str]:
    declaration = [match[1]] if (match := _DECLARATION.match(start)) else []
    if "xml" in media_type:
        yield from declaration
    if media_type == "text/html" or start.lstrip().startswith("<"):
        for tag in _META.finditer(start):
            attributes = {name.lower(): value.strip("\"' ") for name, value in _ATTRIBUTE.findall(tag[1] or "")}
            if "charset" in attributes:
                yield attributes["charset"].rstrip("\"'/")
            elif attributes.get("http-equiv", "").lower() == "content-type":
                yield from _CHARSET.findall(tag[1])
    yield from declaration


def _guessed(body: bytes) -> str:
    """UTF-8, also with a stray byte or cut short, unless most of what is not ASCII is not UTF-8 either."""
    text = body.decode("utf-8", "replace")
    broken = text.count("\ufffd") - body.count("\ufffd".encode())
    return "cp1252" if broken and 2 * broken > len(text) - len(text.encode("ascii", "ignore")) else "utf-8"
