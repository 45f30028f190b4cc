"""What a sentence asks of a repository, from clauses and addresses that each say a part of it.

What a watch looks at, in one spelling.
"""

import re

import httpx

from bot.grammar.reader import QUOTED, NoMatch, TokenReader
from bot.grammar.sentence import SentenceBuilder
from shared.errors import UserError
from shared.text import shorten
from shared.text.url_secrets import mask_url

MAX_SOURCES, MAX_SOURCE_LENGTH = 100, 2_000
EMAIL_ADDRESS = r"[\w.+'-]{1,64}@[\w-]+(?:\.[\w-]+)+"

_REPO = r"([a-z0-9][a-z0-9-]*/[\w.-]+?)(?:\.git)?"
_GITHUB = re.compile(rf"github:{_REPO}/?(#\d{{1,10}})?|{_REPO}(#\d{{1,10}})", re.IGNORECASE | re.ASCII)
_MAIL = re.compile(rf"mail:({EMAIL_ADDRESS}|\w[\w.-]*)(/[^\x00-\x1f]+)?|(?:mailto:)?({EMAIL_ADDRESS})", re.IGNORECASE)
_URL = re.compile(r"(?:([a-z][a-z0-9+.-]*)://)?([^/?#]*)(.*)", re.IGNORECASE | re.DOTALL)
_HOST = re.compile(
    r"(?:(?P<local>localhost|\d{1,3}(?:\.\d{1,3}){3}|\[[0-9a-f:.]+\])"
    r"|(?:[^\s.:@,$\[\]]+\.)+(?:[^\W\d_][^\s.:@,\[\]_]+)\.?|[a-z][\w-]*(?=:\d\d))(?::(?P<port>\d+))?"
)


def read_source(reader: TokenReader, draft: SentenceBuilder) -> None:
    """After the first clause, only a whole URL is another source: a word with a dot in it may be a slip."""
    if not (draft.sources or draft.editing) and (box := reader.accept(r"(?:the )?([a-z0-9][\w-]*) (?:in|mail)box")):
        return add_source(draft, f"mail:{box[1]}")
    text = reader.expect_token(rf"{QUOTED}|[^\x01-\x03 ]+").text
    if re.fullmatch("mail:.+/", text, re.IGNORECASE) and reader.peek(QUOTED):  # a folder with spaces
        text += reader.expect_token(QUOTED).text
    found = normalise_source(text)
    if "://" not in text:
        is_field = reader.peek(r"[<>=≠≤≥!]=*") and (draft.sources or draft.editing)
        if is_field or (draft.sources and (draft.clauses or draft.end_times)):
            raise NoMatch
    return add_source(draft, found)


def add_source(draft: SentenceBuilder, found: str) -> None:
    if found not in draft.sources:
        draft.sources.append(found)
    if len(draft.sources) > MAX_SOURCES:
        raise UserError(f"That is more than {MAX_SOURCES} addresses. Send them in parts, or use `watchgate import`.")


def normalise_source(text: str) -> str:
    if len(text) > MAX_SOURCE_LENGTH:
        if re.match(r"https?://|[\w-]+\.[\w.-]+/", text[:300], re.IGNORECASE):
            raise UserError(f"That address is too long: {MAX_SOURCE_LENGTH:,} characters at most.")
        raise NoMatch
    if found := _GITHUB.fullmatch(text):
        return f"github:{found[1] or found[3]}{found[2] or found[4] or ''}".lower()
    if found := _MAIL.fullmatch(text):
        return f"mail:{(found[1] or found[3]).lower()}{found[2] or ''}"
    if text.lower().startswith(("github:", "mail:")):
        raise UserError("Write that source as `github:OWNER/REPO`, `github:OWNER/REPO#12` or `mail:CONNECTION/FOLDER`.")
    return _normalise_url(text)


def _normalise_url(text: str) -> str:
    parts = _URL.fullmatch(text)
    assert parts
    scheme, host, rest = (parts[1] or "").lower(), parts[2].lower(), parts[3]
    if "@" in host and (scheme or ":" in host.rpartition("@")[0]):
        raise UserError(
            "That address holds a user name or password, which everyone who sees the watch could read. "
            "Ask the operator for a connection that has them, and add `using CONNECTION`."
        )
    if not scheme:
        bare = _HOST.fullmatch(host)
        if not bare:
            raise NoMatch
        port = bare["port"]
        scheme = "http" if port != "443" and (bare["local"] or port) else "https"
    if scheme not in ("http", "https"):
        raise UserError(f"I cannot read “{shorten(text, 100)}”: an address starts with http:// or https://.")
    url = f"{scheme}://{host}" + re.sub(r"[\s<>|\x00-\x1f]", _percent_encode, rest)
    if len(url) > MAX_SOURCE_LENGTH or not _is_valid_url(url, host):
        shown = shorten(mask_url(text if parts[1] else url), 100)
        raise UserError(f"“{shown}” is not a valid web address. Copy it from the browser's address bar.")
    return url


def _percent_encode(char: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in char[0].encode())


def _is_valid_url(url: str, host: str) -> bool:
    try:
        parsed = httpx.URL(url)
        named = bool(parsed.host)
    except (httpx.InvalidURL, UnicodeError):
        return False
    return named and 0 <= (parsed.port or 0) < 65_536 and not re.search(r"[\s<>|,;%\\\"'&=*!$(){}^`]|\.\.|^\.", host)


_GITHUB_URL = re.compile(
    rf"https?://(?:www\.)?github\.com/{_REPO}"
    r"(?:/(?:issues|pull)/(?P<number>\d{1,10})(?:[/?#].*)?|/(?P<listing>issues|pulls|releases))?/?",
    re.IGNORECASE | re.ASCII,
)


def resolve_github_sources(draft: SentenceBuilder) -> None:
    if (early := draft.clauses.pop("prereleases", None)) is not None:
        draft.set_clauses(listing="releases")
        draft.clauses["listing"] = "prereleases" if early else "releases"
    listing = draft.clauses.get("listing")
    if any(draft.clauses.get(key) for key in ("listing", "until_closed", "labels", "senders", "subjects")):
        pages = {source: page for source in draft.sources if (page := _GITHUB_URL.fullmatch(source))}
        draft.sources = list(
            dict.fromkeys(_github_source(pages[one]) if one in pages else one for one in draft.sources)
        )
        for page in pages.values():
            if page["listing"] and not listing:
                draft.set_clauses(listing=page["listing"].lower())
    if (listing := draft.clauses.get("listing")) and not all(source.startswith("github:") for source in draft.sources):
        raise UserError(f"`{listing}` needs a repository, as in `/watch github:OWNER/REPO {listing}`.")


def _github_source(page: re.Match[str]) -> str:
    return f"github:{page[1].lower()}" + (f"#{page['number']}" if page["number"] else "")
