"""From a mail's bytes to text, whatever it claims about their encoding."""

import binascii
import codecs
import re
from email.message import Message
from email.parser import BytesParser
from email.policy import Compat32
from itertools import groupby

import webencodings

from shared.mail.words import clean_line
from shared.text import replace_surrogates

_MAX_HEADER_LENGTH = 16_000
_SUPERSET_CODECS = {
    "gbk": "gb18030",
    "euc-jp": "euc_jis_2004",
    "iso-2022-jp": "iso2022_jp_ext",
}  # than Python's of that name
_MAIL_ONLY_CODECS = {"utf-7": "utf-7", "unicode-1-1-utf-7": "utf-7", "iso-2022-kr": "iso2022_kr", "cp850": "cp850"}
_MAIL_ONLY_CODECS |= {"cp932": "cp932", "cp936": "gb18030", "cp949": "cp949", "hz-gb-2312": "hz"}
_ENCODED_WORD = re.compile(r"=\?([\w.:-]{1,40})(?:\*[\w-]{0,20})?\?([bq])\?([^?]*)\?=", re.I)
_ENCODED_WORD_RUN = re.compile(rf"{_ENCODED_WORD.pattern}(?:\s*{_ENCODED_WORD.pattern})*", re.I)


class _RawHeaderPolicy(Compat32):
    """Hands headers over undecoded. The library's own readers raise on some odd ones, and are slow on long ones."""

    def header_fetch_parse(self, name: str, value: str) -> str:
        return re.sub("[\r\n]", "", value[:_MAX_HEADER_LENGTH])


def parse_message(data: bytes, *, headers_only: bool = False) -> Message:
    return BytesParser(policy=_RawHeaderPolicy()).parsebytes(data.removeprefix(codecs.BOM_UTF8), headers_only)


def decode_bytes(data: bytes, label: str | None) -> str:
    """Many senders call everything ASCII, Latin-1 or UTF-8. Between those, the bytes decide."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace")
    codec = _codec_for(label or "")
    if codec in ("utf-8", "cp1252"):
        text = data.decode("utf-8-sig", "replace")
        foreign = len(text) - len(text.encode("ascii", "ignore"))
        return data.decode("cp1252", "replace") if 2 * text.count("\ufffd") > foreign else text
    return replace_surrogates(data.decode(codec, "replace"))  # UTF-7 can spell half a character


def decode_raw_header(written: str, label: str | None = None) -> str:
    """A header's bytes beyond ASCII, which the parser left as surrogates."""
    return written if written.isascii() else decode_bytes(written.encode(errors="surrogateescape"), label)


def decode_header_line(written: str) -> str:
    """One line, with its encoded words decoded."""
    return clean_line(_ENCODED_WORD_RUN.sub(_decode_word_run, written))


def _codec_for(label: str) -> str:
    label = label.strip("\"' ").lower()
    if label in _MAIL_ONLY_CODECS:
        return _MAIL_ONLY_CODECS[label]
    encoding = webencodings.lookup(label) if label.isascii() else None
    if encoding is None or encoding.name in ("replacement", "x-user-defined"):
        return "utf-8"
    return _SUPERSET_CODECS.get(encoding.name, encoding.codec_info.name)


def _decode_word_run(run: re.Match[str]) -> str:
    """Joined before they are decoded, as senders split words in the middle of a character."""
    alike = groupby(_ENCODED_WORD.finditer(run[0]), lambda word: word[1].lower())
    return "".join(decode_bytes(b"".join(map(_encoded_word_bytes, words)), label) for label, words in alike)


def _encoded_word_bytes(word: re.Match[str]) -> bytes:
    data = word[3].encode(errors="replace")
    try:
        return binascii.a2b_qp(data, header=True) if word[2] in "qQ" else binascii.a2b_base64(data + b"==")
    except binascii.Error:
        return data
