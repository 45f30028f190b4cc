"""Undo what Slack does to typed text: escaping, automatic links, and the markup of mentions and channels."""

import re
from urllib.parse import unquote

from shared.errors import UserError
from shared.text import shorten

SLACK_MARKUP = re.compile(r"<((?:[#@!]\w|[a-zA-Z][a-zA-Z+.-]{1,20}://|mailto:|tel:)[^<>|]*)(?:\|([^<>]*))?>")


def undo_autolinks(text: str) -> str:
    """Undo Slack's automatic links, which may have swallowed a closing quotation mark or the next URL."""
    return SLACK_MARKUP.sub(lambda match: link_as_typed(match[1], match[2]) or match[0], text)


def link_as_typed(target: str, label: str | None) -> str | None:
    """Return the text that Slack turned into this link, or None for a mention, channel or link with its own label."""
    if target[0] in "#@!":
        return None
    if target.startswith(("mailto:", "tel:")):
        return label or target.partition(":")[2]
    if not label:
        return target
    parts = [target, *label.split("|")]
    for cut in (1, len(parts) // 2):  # a URL that contains `|` has it in its label too
        url = "|".join(parts[:cut])
        shown = "|".join(parts[cut:])
        if _comparable_url(url) == _comparable_url(shown):
            return url
        if _comparable_url(url) == _comparable_url(f"http://{shown}"):
            return shown
    if re.search(r"\s", parts[1]) or _is_shortened_url(label, target):  # a typed URL ends at a space
        return None
    raise UserError(
        f"I cannot tell whether “{shorten(unescape(parts[1]), 60)}” is a link's text, or belongs to its URL "
        "after a `|`. Paste the plain URL, and write `%7C` for each `|` in it."
    )


def as_typed(text: str) -> str:
    """Undo Slack's markup and escaping."""
    return unescape(SLACK_MARKUP.sub(_markup_as_typed, text))


def unescape(text: str) -> str:
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def _is_shortened_url(label: str, url: str) -> bool:
    """Return whether the label is Slack's short form of the URL, which may lack the scheme and have an ellipsis."""
    shown, whole = (re.sub(r"^(https?://)?(www\.)?", "", _comparable_url(text)) for text in (label, url))
    start, gap, end = shown.replace("...", "…").partition("…")
    if not gap:
        return shown == whole
    return bool(start) and whole.startswith(start) and whole.endswith(end)


def _comparable_url(url: str) -> str:
    url = re.sub(r"xn--([a-z0-9-]{1,59})", _decode_punycode, url.lower())
    return unquote(url).removesuffix("/")


def _decode_punycode(label: re.Match[str]) -> str:
    try:
        return label[1].encode().decode("punycode")
    except UnicodeError:
        return label[0]


def _markup_as_typed(match: re.Match[str]) -> str:
    target = match[1]
    label = match[2]
    if target[0] not in "#@!":
        return label or target
    sign = "#" if target[0] == "#" else "@"
    if not label and (target[0] != "!" or "^" in target):
        raise UserError(
            f"Slack took a {sign}name in your quotation for a {'private channel' if sign == '#' else 'mention'}, "
            "and did not pass the name on. "
            + ("In a selector, write `[id=name]` in place of `#name`." if sign == "#" else "Leave out the @.")
        )
    return sign + (label or target[1:]).removeprefix(sign)
