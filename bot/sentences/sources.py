"""What a watch looks at, in one spelling."""

import re

import httpx

from bot.sentences.reader import QUOTED, Mismatch, Reader
from bot.sentences.sentence import Draft
from shared.addresses import without_secrets
from shared.errors import Problem
from shared.text import shorten

MOST, LONGEST = 100, 2_000
ADDRESS = r"[\w.+'-]{1,64}@[\w-]+(?:\.[\w-]+)+"

REPO = r"([a-z0-9][a-z0-9-]*/[\w.-]+?)(?:\.git)?"
_GITHUB = re.compile(rf"github:{REPO}/?(#\d{{1,10}})?|{REPO}(#\d{{1,10}})", re.IGNORECASE | re.ASCII)
_MAIL = re.compile(rf"mail:({ADDRESS}|\w[\w.-]*)(/[^\x00-\x1f]+)?|(?:mailto:)?({ADDRESS})", re.IGNORECASE)
_URL = re.compile(r"(?:([a-z][a-z0-9+.-]*)://)?([^/?#]*)(.*)", re.IGNORECASE | re.DOTALL)
_HOST = re.compile(
    r"(?:(?P<local>localhost|\d{1,3}(?:\.\d{1,3}){3}|\[[0-9a-f:.]+\])"
    r"|(?:[^\s.:@,$\[\]]+\.)+(?:[^\W\d_][^\s.:@,\[\]_]+)\.?|[a-z][\w-]*(?=:\d\d))(?::(?P<port>\d+))?"
)


def source(reader: Reader, draft: Draft) -> None:
    """After the first clause, only a whole URL is another source: a word with a dot in it may be a slip."""
    if not (draft.sources or draft.editing) and (box := reader.take(r"(?:the )?([a-z0-9][\w-]*) (?:in|mail)box")):
        return add(draft, f"mail:{box[1]}")
    text = reader.token(rf"{QUOTED}|[^\x01-\x03 ]+").text
    if re.fullmatch("mail:.+/", text, re.IGNORECASE) and reader.sees(QUOTED):  # a folder with spaces
        text += reader.token(QUOTED).text
    found = normalise(text)
    if "://" not in text:
        is_field = reader.sees(r"[<>=≠≤≥!]=*") and (draft.sources or draft.editing)
        if is_field or (draft.sources and (draft.said or draft.ends)):
            raise Mismatch
    return add(draft, found)


def add(draft: Draft, found: str) -> None:
    if found not in draft.sources:
        draft.sources.append(found)
    if len(draft.sources) > MOST:
        raise Problem(f"That is more than {MOST} addresses. Send them in parts, or use `watchgate import`.")


def normalise(text: str) -> str:
    if len(text) > LONGEST:
        if re.match(r"https?://|[\w-]+\.[\w.-]+/", text[:300], re.IGNORECASE):
            raise Problem(f"That address is too long: {LONGEST:,} characters at most.")
        raise Mismatch
    if found := _GITHUB.fullmatch(text):
        return f"github:{found[1] or found[3]}{found[2] or found[4] or ''}".lower()
    if found := _MAIL.fullmatch(text):
        return f"mail:{(found[1] or found[3]).lower()}{found[2] or ''}"
    if text.lower().startswith(("github:", "mail:")):
        raise Problem("Write that source as `github:OWNER/REPO`, `github:OWNER/REPO#12` or `mail:CONNECTION/FOLDER`.")
    return _url(text)


def _url(text: str) -> str:
    parts = _URL.fullmatch(text)
    assert parts
    scheme, host, rest = (parts[1] or "").lower(), parts[2].lower(), parts[3]
    if "@" in host and (scheme or ":" in host.rpartition("@")[0]):
        raise Problem(
            "That address holds a user name or password, which everyone who sees the watch could read. "
            "Ask the operator for a connection that has them, and add `using CONNECTION`."
        )
    if not scheme:
        bare = _HOST.fullmatch(host)
        if not bare:
            raise Mismatch
        port = bare["port"]
        scheme = "http" if port != "443" and (bare["local"] or port) else "https"
    if scheme not in ("http", "https"):
        raise Problem(f"I cannot read “{shorten(text, 100)}”: an address starts with http:// or https://.")
    url = f"{scheme}://{host}" + re.sub(r"[\s<>|\x00-\x1f]", _percent, rest)
    if len(url) > LONGEST or not _valid(url, host):
        shown = shorten(without_secrets(text if parts[1] else url), 100)
        raise Problem(f"“{shown}” is not a valid web address. Copy it from the browser's address bar.")
    return url


def _percent(char: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in char[0].encode())


def _valid(url: str, host: str) -> bool:
    try:
        parsed = httpx.URL(url)
        named = bool(parsed.host)
    except (httpx.InvalidURL, UnicodeError):
        return False
    return named and 0 <= (parsed.port or 0) < 65_536 and not re.search(r"[\s<>|,;%\\\"'&=*!$(){}^`]|\.\.|^\.", host)
