"""Letting a model work with addresses whose secrets it never sees.

Finding the secrets in a web address, so that it can be shown without them.

A watched address is whole only in the fetch, in exports and in backups. Everything else gets `without_secrets(url)`.
"""

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from urllib.parse import quote, quote_plus, unquote, unquote_plus, urlsplit

MASK = "…"
MAX_SECRETS_SEARCHED = 50  # secrets of one address that are looked for in other text, since each costs a pass over it
MIN_UNIQUE_SECRET_LENGTH = (
    8  # a shorter secret could be an ordinary word or number, so it is not searched for on its own
)
MAX_NAME_LENGTH = 60  # characters at the end of a name that are looked at; the patterns for names take quadratic time

_URL_PARTS = re.compile(r"https?://(?:(?P<user>[^/?#]*)@)?(?P<host>[^/?#]*)(?P<path>[^?#]*)(?P<rest>.*)", re.I | re.S)
_PATH_SEGMENT = re.compile(r"[^/?#&;]+")
_PARAMETER = re.compile(r"[^?#&;]+")
_EXTENSION = re.compile(r"\.[a-z][a-z0-9]{1,4}$")
_CHUNK = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")
_PRONOUNCEABLE = re.compile(r"(?=.{3})(?!.*[^aeiouy]{5})(?=.*[aeiouy])[a-z]+", re.I)
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.I)
_HEX = re.compile(r"(?=.*[a-f])(?=.*[0-9])[0-9a-f]{16,}", re.I)
_VENDOR_TOKEN = re.compile(
    r"(?<![A-Za-z0-9])(?:eyJ[\w-]{8,}\.[\w-]{8}|(?:gh[pousr]|github_pat|[sr]k_(?:live|test)|ntn|secret|shpat)_\w{12}"
    r"|(?:xox[a-z]|xapp|glpat|glft|sk-(?:ant|proj|live|test))-[\w-]{8}|AIza[\w-]{30}|A[KS]IA[A-Z0-9]{16}|bot\d{5,}:[\w-]{8})"
)

# These match a parameter's name, or the path segment before a value, in lower case with `_` between its words.
_SECRET_NAME = re.compile(
    r"(?:.*_)?(?:\w*(?:token|secret|passw(?:or)?d|passphrase|passcode|signature|credential|sess(?:ion)?_?id|key)s?"
    r"|pass|pwd?|creds|o?auth|authorization|sig|hmac|jwt|bearer|otp|pin|tok|apik|(?:access|auth|api)_?code)"
    r"(?:_(?:id|value|v?\d+))?"
)
_HARMLESS_NAME = re.compile(
    r"(?:sort|order|group|filter|search|project|issue|product|category|page|next_page)_?(?:key|token)s?"
    r"|(?:.*_)?(?:mon|don|tur|whis|hoc|joc|hot)keys?"
)
_AMBIGUOUS_NAME = re.compile(
    r"(?:.*_)?(?:app_?id|client_id|code|sid|session|ticket|access|api|sign|hash|private|k|pat|licen[sc]e)"
)
_KEY_NAME = re.compile(r".*(?:key|token|secret|password)")
_PLAIN_WORDS = re.compile(r"[A-Z]?[a-z]+(?:[-_][A-Z]?[a-z]+)*|[\d.]+")
_ID_NAME = re.compile(
    r"(?:.*_)?(?:id|uuid|sku|asin|p|dp|v|q|query|search|ref|h|sha|sha256|rev|revision|commit|tree|blob|raw|compare|tag"
    r"|product|item|itm|listing|offer|variant|article|post|story|stories|news|content|page|job|event|incident|issue"
    r"|package|dataset|record|channel|list|playlist|video|show|episode|album|artist|track|tx|block|address|component"
    r"|order|project|category|categories|collection)s?|utm_\w+|\w+clid"
)
_PRIVATE_USE = re.compile(
    r"(?<![a-z])(?:private|secret|token|key|auth|feed|rss|atom|ical|ics|calendar|(?:web)?hook|ping|share|invite|export"
    r"|download|api|v\d)s?(?![a-z])"
)
_NOTION_HOST = re.compile(r"(?:.*\.)?notion\.(?:so|site|com)")

Span = tuple[int, int]


@lru_cache(maxsize=4096)
def mask_url(url: str) -> str:
    """The address with `…` in place of each secret-looking part. Anything but a web address is returned as it is."""
    for start, end in reversed(_secret_spans(url)):
        url = url[:start] + MASK + url[end:]
    return url


def mask_secrets_of(text: str, *urls: str) -> str:
    """The text without the secrets of these addresses, for an error, a link or a page that may repeat them."""
    for url in urls:
        if pattern := _secrets_pattern(url):
            text = pattern.sub(MASK, text)
    return text


def mask_urls_in_text(text: str) -> str:
    """The text with every address in it shown without its secrets."""
    return re.sub(r"https?://[^\s<>“”]*[^\s<>“”.,)]", lambda url: mask_url(url[0]), text)


def restore_secrets(typed: str, original: str) -> str:
    """Put the secrets of `original` back into an address that was copied from its shown form, and perhaps changed.

    A secret is never sent to another server or path than its owner chose, so only the query may differ.
    """
    typed = re.sub(quote(MASK), MASK, typed, flags=re.I) if is_masked(typed) else typed
    if typed == mask_url(original):
        return original
    if _before_query(typed) != _before_query(mask_url(original)):
        return typed
    path = _before_query(original)
    typed = path + typed.removeprefix(_before_query(typed))
    for start, end in _secret_spans(original):
        label = _text_before_secret(original, start)
        if masked := re.search(f"(?<=[?#&;]){re.escape(label)}({MASK})", typed):
            typed = typed[: masked.start(1)] + original[start:end] + typed[masked.end(1) :]
    return typed


def is_masked(url: str) -> bool:
    """Whether a whole value or path segment of the address is the mask."""
    return re.search(rf"[/=?](?:{MASK}|{quote(MASK)})(?:$|[/?#&;.@])", url, re.I) is not None


def _before_query(url: str) -> str:
    return re.split("[?#]", url, maxsplit=1)[0]


def _text_before_secret(url: str, start: int) -> str:
    """What stands before the secret at `start`: its `name=`, or the previous path segment with its slash."""
    return url[max(url.rfind(mark, 0, start - 1) for mark in "/?#&;") + 1 : start]


@lru_cache(maxsize=4096)
def _secrets_pattern(url: str) -> re.Pattern[str] | None:
    patterns = []
    for start, end in sorted(_secret_spans(url), key=lambda span: span[0] - span[1])[:MAX_SECRETS_SEARCHED]:
        secret = url[start:end]
        spellings = {secret, unquote(secret), unquote_plus(secret), quote(secret, safe=""), quote_plus(unquote(secret))}
        either = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))
        is_word = (
            _text_before_secret(url, start) == "key=" and secret.isalpha() and secret.islower()
        )  # as in ?key=temperature
        if len(unquote(secret)) < MIN_UNIQUE_SECRET_LENGTH or is_word:
            patterns.append(rf"(?<={re.escape(_text_before_secret(url, start))})(?:{either})(?![\w-])")
        elif secret.replace(".", "").isdecimal():  # not within another number, and stored JSON must stay valid
            patterns.append(rf"(?<![\d.,:\[-]){either}(?!\d)")
        else:
            patterns += [either, *_truncated_patterns(secret)]
    return re.compile("|".join(patterns)) if patterns else None


def _truncated_patterns(secret: str) -> list[str]:
    """Patterns for the start of a secret where a text was shortened, and for its end where an excerpt begins."""
    start = re.escape(secret[:MIN_UNIQUE_SECRET_LENGTH])
    end = re.escape(secret[-MIN_UNIQUE_SECRET_LENGTH:])
    rest = f"[{re.escape(''.join(sorted(set(secret))))}]{{0,{len(secret) - MIN_UNIQUE_SECRET_LENGTH}}}"
    return [f"{start}{rest}(?:{MASK}|$)", f"{MASK}{rest}{end}"]


def _secret_spans(url: str) -> list[Span]:
    parts = _URL_PARTS.fullmatch(url)
    if parts is None:
        return []
    user = [parts.span("user")] if parts["user"] else []
    spans = [*user, *_secrets_in_path(parts), *_secrets_in_parameters(parts)]
    return [(start, end) for start, end in spans if url[start:end] != MASK]


def _secrets_in_path(parts: re.Match[str]) -> Iterator[Span]:
    previous = ""
    for piece in _PATH_SEGMENT.finditer(parts.string, *parts.span("path")):
        name, equals, value = piece[0].partition("=")
        if equals and value.strip("="):  # as in `;jsessionid=…`
            if _is_secret_parameter(name, value, parts):
                yield piece.end() - len(value), piece.end()
        else:
            stem = _EXTENSION.sub("", piece[0])
            if _is_secret_segment(_to_snake_case(previous), unquote(stem), parts):
                yield piece.start(), piece.start() + len(stem)
        previous = piece[0]


def _secrets_in_parameters(parts: re.Match[str]) -> Iterator[Span]:
    for piece in _PARAMETER.finditer(parts.string, *parts.span("rest")):
        name, _, value = piece[0].partition("=")
        if not value.strip("="):
            name = ""
            value = piece[0]
        if _is_secret_parameter(name, value, parts):
            yield piece.end() - len(value), piece.end()


def _is_secret_segment(previous: str, value: str, parts: re.Match[str]) -> bool:
    is_labelled = (_SECRET_NAME.fullmatch(previous) and not _HARMLESS_NAME.fullmatch(previous)) or previous == "private"
    if is_labelled and _KEY_NAME.fullmatch(previous) and len(value) >= 6 and not _PLAIN_WORDS.fullmatch(value):
        return True
    if is_labelled and re.search(r"(?=[a-z]*\d)(?=\d*[a-z])[a-z\d]{8}", value, re.I):
        return True
    return _looks_secret(previous, value, parts)


def _is_secret_parameter(name: str, value: str, parts: re.Match[str]) -> bool:
    name = _to_snake_case(unquote(name))
    value = unquote(value)
    if _HARMLESS_NAME.fullmatch(name):
        return False
    if _SECRET_NAME.fullmatch(name):
        return True
    if _AMBIGUOUS_NAME.fullmatch(name) and _could_be_a_key(value):
        return True
    if len(value) >= 20 and _HEX.fullmatch(value) and not _is_id(name, parts):
        return True
    if inner := _URL_PARTS.fullmatch(value):  # a proxy's or a reader's address holds another address
        return value.count("://") > 3 or bool(_secret_spans(inner[0]))
    return _looks_secret(name, value, parts)


def _could_be_a_key(value: str) -> bool:
    """Neither a number nor a short word with one, such as the voucher `SUMMER26`."""
    if value.isdigit() or not re.search(r"\d", value):
        return False
    return len(value) >= 12 or (len(value) >= MIN_UNIQUE_SECRET_LENGTH and len(_CHUNK.findall(value)) > 2)


def _is_id(name: str, parts: re.Match[str]) -> bool:
    return bool(_ID_NAME.fullmatch(name) or _NOTION_HOST.fullmatch(parts["host"].lower()))


def _looks_secret(name: str, value: str, parts: re.Match[str]) -> bool:
    """Whether a value that is not labelled as a secret is one. Ids look random too, so their context decides."""
    if _VENDOR_TOKEN.search(value):
        return True
    host = parts["host"].lower()
    if _is_id(name, parts):
        return False
    runs = re.findall(r"[A-Za-z0-9]{16,}", value)
    if _UUID.search(value) or any(map(_HEX.fullmatch, runs)):
        if "git" in host and len(value) == 40:  # a commit
            return False
        is_bare_key = len(value) >= 32 and value.isalnum()
        return is_bare_key or _suggests_private_use(f"{host}{parts['path']}") or _suggests_private_use(name)
    is_base64 = len(value) >= 20 and re.fullmatch(r"[A-Za-z0-9_+/=-]+", value) and _changes_case_often(value)
    return bool(is_base64) or any(map(_is_random, runs))


@lru_cache(maxsize=8)  # it is asked about the whole path for each of its segments
def _suggests_private_use(text: str) -> bool:
    return _PRIVATE_USE.search(text.lower()) is not None


def _is_random(run: str) -> bool:
    """Whether letters and digits are neither a number nor mostly words, as `AnnualReport2026Final` is."""
    chunks = _CHUNK.findall(run)
    numbers = [chunk for chunk in chunks if chunk.isdigit()]
    readable = [*filter(_PRONOUNCEABLE.fullmatch, chunks), *(number for number in numbers if len(number) > 3)]
    if len(chunks) <= 2:
        return False
    return len("".join(readable)) < 0.6 * len(run) or len(chunks) > len(run) / 3 or len(numbers) > 3


def _changes_case_often(value: str) -> bool:
    return len(re.findall(r"[a-z0-9][A-Z]", value)) >= len(value) / 10 and _is_random(re.sub(r"[\W_]", "", value))


def _to_snake_case(name: str) -> str:
    return "_".join(_CHUNK.findall(name[-MAX_NAME_LENGTH:])).lower()


_URL_IN_TEXT = re.compile(r"""https?://[^\s<>|"“”`\\]*[^\s<>|"“”`\\.,;:!?)'’]""", re.I)


class UrlMasks:
    """The addresses with secrets that a person wrote in some texts, each with the form in which a model is shown it.

    Addresses that differ in their secrets alone, such as two shared documents, get numbered masks: `…`, `…2`.
    """

    def __init__(self, *texts: str) -> None:
        found = dict.fromkeys(url for text in texts for url in _URL_IN_TEXT.findall(text))
        seen = Counter[str]()
        self._masks: dict[str, str] = {}
        for url in found:
            if (shown := mask_url(url)) != url:
                seen[shown] += 1
                self._masks[url] = MASK if seen[shown] == 1 else f"{MASK}{seen[shown]}"

    def hide(self, text: str) -> str:
        for url in sorted(self._masks, key=len, reverse=True):
            text = text.replace(url, self._masked_url(url))
        return mask_secrets_of(text, *self._masks)

    def restore(self, address: str) -> str:
        """The address to fetch. A secret goes to the server that it was written for, and to no other."""
        address = unquote_masks(address)
        if MASK not in address:
            return address
        for url in self._masks:
            if address.partition("#")[0] == self._masked_url(url).partition("#")[0]:
                return url
        for url, mask in self._masks.items():
            if set(re.findall(rf"{MASK}\d*", address)) == {mask}:
                restored = _with_secrets_of(url, address.replace(mask, MASK))
                if MASK not in restored:
                    return restored
        return address

    def restore_all(self, text: str) -> str:
        return _URL_IN_TEXT.sub(lambda found: self.restore(found[0]), text)

    def _masked_url(self, url: str) -> str:
        return mask_url(url).replace(MASK, self._masks[url])


def unquote_masks(address: str) -> str:
    return re.sub(quote(MASK), MASK, address, flags=re.I)


def _with_secrets_of(original: str, address: str) -> str:
    """A key in the query also serves the server's other paths."""
    restored = restore_secrets(address, original)
    try:
        given, asked = urlsplit(original), urlsplit(address)
    except ValueError:
        return address
    if MASK in restored and (given.scheme, given.netloc) == (asked.scheme, asked.netloc):
        return restore_secrets(address, given._replace(path=asked.path).geturl())
    return restored
