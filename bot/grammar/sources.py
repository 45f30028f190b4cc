"""Parse and normalise the source of a watch: a URL, or an integration's address such as `github:OWNER/REPO`."""

import re

import httpx

from bot.grammar.calls import read_call
from bot.grammar.reader import QUOTED, NoMatch, TokenReader
from bot.grammar.sentence import SentenceBuilder
from bot.grammar.tokens import Token
from shared.errors import UserError
from shared.registry import INTEGRATIONS, integration_of
from shared.text import join_words, shorten
from shared.text.url_secrets import mask_url
from shared.tools.sources import ToolSource
from shared.watches import TOOL_SCHEME

MAX_SOURCES = 100
MAX_SOURCE_LENGTH = 2_000

_URL = re.compile(r"(?:([a-z][a-z0-9+.-]*)://)?([^/?#]*)(.*)", re.IGNORECASE | re.DOTALL)
_HOST = re.compile(
    r"(?:(?P<local>localhost|\d{1,3}(?:\.\d{1,3}){3}|\[[0-9a-f:.]+\])"
    r"|(?:[^\s.:@,$\[\]]+\.)+(?:[^\W\d_][^\s.:@,\[\]_]+)\.?|[a-z][\w-]*(?=:\d\d))(?::(?P<port>\d+))?"
)


def read_source(reader: TokenReader, builder: SentenceBuilder) -> None:
    """Read a source. After the first clause only a full URL counts, since a word with a dot in it may be a typo."""
    if not (builder.sources or builder.editing):
        for integration in INTEGRATIONS.values():
            if integration.source_phrase and (match := reader.accept(integration.source_phrase)):
                return add_source(builder, f"{integration.scheme}:{match[1]}")
    token = reader.expect_token(rf"{QUOTED}|[^\x01-\x03 ]+")
    if token.call:
        return add_source(builder, source_of(token))
    text = token.text
    if may_have_spaces(text) and re.fullmatch("[^:]+:.+/", text) and reader.peek(QUOTED):  # mail:support/"Old mail"
        text += reader.expect_token(QUOTED).text
    source = normalise_source(text)
    if "://" not in text:
        is_field = reader.peek(r"[<>=≠≤≥!]=*") and (builder.sources or builder.editing)
        if is_field or (builder.sources and (builder.clauses or builder.end_times)):
            raise NoMatch
    return add_source(builder, source)


def add_source(builder: SentenceBuilder, source: str) -> None:
    if source not in builder.sources:
        builder.sources.append(source)
    if len(builder.sources) > MAX_SOURCES:
        raise UserError(f"That is more than {MAX_SOURCES} URLs. Send them in parts, or use `watchgate import`.")


def normalise_source(text: str) -> str:
    """Return the canonical form of a source. Raise NoMatch if the text is not one, and UserError if it is invalid."""
    if len(text) > MAX_SOURCE_LENGTH:
        if re.match(r"https?://|[\w-]+\.[\w.-]+/", text[:300], re.IGNORECASE):
            raise UserError(f"That URL is too long: {MAX_SOURCE_LENGTH:,} characters at most.")
        raise NoMatch
    if found := read_call(text, 0, escaped=False):
        if text[found[1] :].strip():
            raise UserError(f"Write that source as `{TOOL_SCHEME}CONNECTION/TOOL(NAME=VALUE)`.")
        return _tool_source(found[0])
    for integration in INTEGRATIONS.values():
        if source := integration.parse_source(text):
            return source
    if any(text.lower().startswith(f"{integration.scheme}:") for integration in INTEGRATIONS.values()):
        forms = sorted(form for integration in INTEGRATIONS.values() for form in integration.source_forms)
        raise UserError(f"Write that source as {join_words([f'`{form}`' for form in forms], 'or')}.")
    return _normalise_url(text)


def _tool_source(call: ToolSource) -> str:
    source = str(call) if call.tool else f"{TOOL_SCHEME}{call.connection}"
    if len(source) > MAX_SOURCE_LENGTH:
        raise UserError(f"The arguments of {call.title} are too long: {MAX_SOURCE_LENGTH:,} characters at most.")
    return source


def source_of(token: Token) -> str:
    return _tool_source(token.call) if token.call else normalise_source(token.text)


def source_examples() -> list[str]:
    """Return one way to write a source of each integration, for hints and error messages."""
    return [
        f"`{integration.source_forms[0]}`" if integration.source_forms else f"a {integration.title} link"
        for integration in INTEGRATIONS.values()
        if integration.source_forms or integration.hosts
    ]


def may_have_spaces(text: str) -> bool:
    integration = integration_of(text.lower())
    return integration is not None and integration.source_may_have_spaces


def _normalise_url(text: str) -> str:
    parts = _URL.fullmatch(text)
    assert parts
    scheme = (parts[1] or "").lower()
    host = parts[2].lower()
    rest = parts[3]
    if "@" in host and (scheme or ":" in host.rpartition("@")[0]):
        raise UserError(
            "That URL contains a user name or password, which everyone who sees the watch could read. "
            "Ask the operator for a connection that has them, and add `using CONNECTION`."
        )
    if not scheme:
        host_match = _HOST.fullmatch(host)
        if not host_match:
            raise NoMatch
        scheme = _default_scheme(host_match)
    if scheme in ("webcal", "webcals"):  # a calendar's subscription link
        scheme = "https" if scheme == "webcals" else _default_scheme(_HOST.fullmatch(host))
    if scheme not in ("http", "https"):
        raise UserError(f"I cannot read “{shorten(text, 100)}”: a URL starts with http:// or https://.")
    url = f"{scheme}://{host}" + re.sub(r"[\s<>|\x00-\x1f]", _percent_encode, rest)
    if len(url) > MAX_SOURCE_LENGTH or not _is_valid_url(url, host):
        shown = shorten(mask_url(text if parts[1] else url), 100)
        raise UserError(f"“{shown}” is not a valid URL. Copy it from the browser's address bar.")
    return url


def _default_scheme(host: re.Match[str] | None) -> str:
    return "http" if host and host["port"] != "443" and (host["local"] or host["port"]) else "https"


def _percent_encode(char: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in char[0].encode())


def _is_valid_url(url: str, host: str) -> bool:
    try:
        parsed = httpx.URL(url)
        has_host = bool(parsed.host)
    except (httpx.InvalidURL, UnicodeError):
        return False
    return has_host and 0 <= (parsed.port or 0) < 65_536 and not re.search(r"[\s<>|,;%\\\"'&=*!$(){}^`]|\.\.|^\.", host)


def resolve_listing(builder: SentenceBuilder) -> None:
    """Work out the final sources and listing (such as `releases`), which links and several clauses can all affect."""
    if (prereleases := builder.clauses.pop("prereleases", None)) is not None:
        builder.set_clauses(listing="releases")
        builder.clauses["listing"] = "prereleases" if prereleases else "releases"
    if any(builder.clauses.get(key) for key in ("listing", "until_closed", "labels", "senders", "subjects")):
        _replace_links(builder)
    listing = builder.clauses.get("listing")
    if listing and not all(_has_listings(source) for source in builder.sources):
        hints = [integration.listing_hint for integration in INTEGRATIONS.values() if integration.listing_hint]
        raise UserError(f"`{listing}` needs {', or '.join(hints).format(listing=listing)}.")


def _replace_links(builder: SentenceBuilder) -> None:
    """Replace web links with their integration's sources, for a sentence whose clauses do not apply to web pages."""
    typed_listing = builder.clauses.get("listing")
    sources = []
    for link in builder.sources:
        matches = (integration.source_from_link(link) for integration in INTEGRATIONS.values())
        source, listing = next(filter(None, matches), (link, None))
        sources.append(source)
        if listing and not typed_listing:
            builder.set_clauses(listing=listing)
    builder.sources = list(dict.fromkeys(sources))


def _has_listings(source: str) -> bool:
    integration = integration_of(source)
    return integration is not None and integration.listing_hint is not None
