"""Find and mask the secrets in URLs, and restore them for fetching.

A watched URL is complete only in the fetch, in exports and in backups. Everything else gets `mask_url(url)`. `UrlMasks`
lets a model work with URLs whose secrets it never sees.
"""

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from urllib.parse import quote, quote_plus, unquote, unquote_plus, urlsplit

MASK = "…"
# How many of one URL's secrets are searched for in other text. Each costs a pass over that text.
MAX_SECRETS_SEARCHED = 50
# A shorter secret could be an ordinary word or number, so it is masked only where it follows its name.
MIN_UNIQUE_SECRET_LENGTH = 8
# Only this many characters at the end of a name are matched, because the patterns for names take quadratic time.
MAX_NAME_LENGTH = 60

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

# These match a parameter's name, or the path segment before a value, after conversion to snake case.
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
# The ids in Notion's links look like secret keys, but are not, and masking them would break the links. The hosts are
# listed here because this module is below the integrations, and because any page may link to Notion.
_NOTION_HOST = re.compile(r"(?:.*\.)?notion\.(?:so|site|com)")

Span = tuple[int, int]

_URL_IN_TEXT = re.compile(r"""https?://[^\s<>|"“”`\\]*[^\s<>|"“”`\\.,;:!?)'’]""", re.I)


@lru_cache(maxsize=4096)
def mask_url(url: str) -> str:
    """Return the URL with `…` in place of each part that looks secret. Anything but an HTTP URL is left unchanged."""
    for start, end in reversed(_secret_spans(url)):
        url = url[:start] + MASK + url[end:]
    return url


def mask_secrets_of(text: str, *urls: str) -> str:
    """Mask these URLs' secrets in a text that may repeat them, such as an error, a link or a page."""
    for url in urls:
        if pattern := _secrets_pattern(url):
            text = pattern.sub(MASK, text)
    return text


def mask_urls_in_text(text: str) -> str:
    """Mask the secrets of every URL that appears in the text."""
    return re.sub(r"https?://[^\s<>“”]*[^\s<>“”.,)]", lambda url: mask_url(url[0]), text)


def restore_secrets(typed: str, original: str) -> str:
    """Put the secrets of `original` back into a URL that was copied from its masked form and perhaps edited.

    Only the query may differ, so that a secret never goes to a server or path that its owner did not choose.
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
    """Return whether a whole parameter value or path segment of the URL is the mask."""
    return re.search(rf"[/=?](?:{MASK}|{quote(MASK)})(?:$|[/?#&;.@])", url, re.I) is not None


def unquote_masks(url: str) -> str:
    return re.sub(quote(MASK), MASK, url, flags=re.I)


class UrlMasks:
    """Masks the secrets of the URLs that a user wrote before a model sees them, and restores them afterwards.

    URLs that differ only in their secrets, such as two shared documents, get numbered masks: `…`, `…2`.
    """

    def __init__(self, *texts: str) -> None:
        urls = dict.fromkeys(url for text in texts for url in _URL_IN_TEXT.findall(text))
        counts = Counter[str]()
        self._masks: dict[str, str] = {}
        for url in urls:
            if (masked := mask_url(url)) != url:
                counts[masked] += 1
                self._masks[url] = MASK if counts[masked] == 1 else f"{MASK}{counts[masked]}"

    def hide(self, text: str) -> str:
        for url in sorted(self._masks, key=len, reverse=True):
            text = text.replace(url, self._masked_url(url))
        return mask_secrets_of(text, *self._masks)

    def restore(self, url: str) -> str:
        """Return the URL to fetch. A secret is restored only for the server that it was written for."""
        url = unquote_masks(url)
        if MASK not in url:
            return url
        for original in self._masks:
            if url.partition("#")[0] == self._masked_url(original).partition("#")[0]:
                return original
        for original, mask in self._masks.items():
            if set(re.findall(rf"{MASK}\d*", url)) == {mask}:
                restored = _with_secrets_of(original, url.replace(mask, MASK))
                if MASK not in restored:
                    return restored
        return url

    def restore_all(self, text: str) -> str:
        return _URL_IN_TEXT.sub(lambda match: self.restore(match[0]), text)

    def _masked_url(self, url: str) -> str:
        return mask_url(url).replace(MASK, self._masks[url])


def _with_secrets_of(original: str, url: str) -> str:
    """Restore the secrets of `original` in `url`. A key in the query also applies to the server's other paths."""
    restored = restore_secrets(url, original)
    try:
        original_parts, parts = urlsplit(original), urlsplit(url)
    except ValueError:
        return url
    if MASK in restored and (original_parts.scheme, original_parts.netloc) == (parts.scheme, parts.netloc):
        return restore_secrets(url, original_parts._replace(path=parts.path).geturl())
    return restored


def _before_query(url: str) -> str:
    return re.split("[?#]", url, maxsplit=1)[0]


def _text_before_secret(url: str, start: int) -> str:
    """Return the label of the secret at `start`: its `name=`, or the previous path segment with its slash."""
    return url[max(url.rfind(separator, 0, start - 1) for separator in "/?#&;") + 1 : start]


@lru_cache(maxsize=4096)
def _secrets_pattern(url: str) -> re.Pattern[str] | None:
    """Compile a pattern that finds the URL's secrets in other text, in any encoding. None if it has no secrets."""
    patterns = []
    for start, end in sorted(_secret_spans(url), key=lambda span: span[0] - span[1])[:MAX_SECRETS_SEARCHED]:
        secret = url[start:end]
        spellings = {secret, unquote(secret), unquote_plus(secret), quote(secret, safe=""), quote_plus(unquote(secret))}
        any_spelling = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))
        # As in ?key=temperature.
        is_word = _text_before_secret(url, start) == "key=" and secret.isalpha() and secret.islower()
        if len(unquote(secret)) < MIN_UNIQUE_SECRET_LENGTH or is_word:
            patterns.append(rf"(?<={re.escape(_text_before_secret(url, start))})(?:{any_spelling})(?![\w-])")
        elif secret.replace(".", "").isdecimal():  # do not match inside another number, and keep stored JSON valid
            patterns.append(rf"(?<![\d.,:\[-]){any_spelling}(?!\d)")
        else:
            patterns += [any_spelling, *_truncated_patterns(secret)]
    return re.compile("|".join(patterns)) if patterns else None


def _truncated_patterns(secret: str) -> list[str]:
    """Return patterns for a secret that was cut: its start before an ellipsis, and its end after one."""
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
    for segment in _PATH_SEGMENT.finditer(parts.string, *parts.span("path")):
        name, equals, value = segment[0].partition("=")
        if equals and value.strip("="):  # as in `;jsessionid=…`
            if _is_secret_parameter(name, value, parts):
                yield segment.end() - len(value), segment.end()
        else:
            stem = _EXTENSION.sub("", segment[0])
            if _is_secret_segment(_to_snake_case(previous), unquote(stem), parts):
                yield segment.start(), segment.start() + len(stem)
        previous = segment[0]


def _secrets_in_parameters(parts: re.Match[str]) -> Iterator[Span]:
    for parameter in _PARAMETER.finditer(parts.string, *parts.span("rest")):
        name, _, value = parameter[0].partition("=")
        if not value.strip("="):
            name = ""
            value = parameter[0]
        if _is_secret_parameter(name, value, parts):
            yield parameter.end() - len(value), parameter.end()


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
    if inner := _URL_PARTS.fullmatch(value):  # the URL of a proxy or reader service can contain another URL
        return value.count("://") > 3 or bool(_secret_spans(inner[0]))
    return _looks_secret(name, value, parts)


def _could_be_a_key(value: str) -> bool:
    """Return whether a value has a digit but is neither a number nor a short code such as the voucher `SUMMER26`."""
    if value.isdigit() or not re.search(r"\d", value):
        return False
    return len(value) >= 12 or (len(value) >= MIN_UNIQUE_SECRET_LENGTH and len(_CHUNK.findall(value)) > 2)


def _is_id(name: str, parts: re.Match[str]) -> bool:
    return bool(_ID_NAME.fullmatch(name) or _NOTION_HOST.fullmatch(parts["host"].lower()))


def _looks_secret(name: str, value: str, parts: re.Match[str]) -> bool:
    """Return whether an unlabelled value looks like a secret. Ids look random too, so the context decides."""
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


@lru_cache(maxsize=8)  # called with the whole path once for each of its segments
def _suggests_private_use(text: str) -> bool:
    return _PRIVATE_USE.search(text.lower()) is not None


def _is_random(run: str) -> bool:
    """Return whether a run of letters and digits is neither a number nor mostly words (`AnnualReport2026Final`)."""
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
