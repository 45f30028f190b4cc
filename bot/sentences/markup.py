"""Undoing what Slack does to typed text."""

import re
from urllib.parse import unquote

from shared.errors import UserError
from shared.text import shorten

SLACK_MARKUP = re.compile(r"<((?:[#@!]\w|[a-zA-Z][a-zA-Z+.-]{1,20}://|mailto:|tel:)[^<>|]*)(?:\|([^<>]*))?>")


def undo_autolinks(text: str) -> str:
    """Take back the links that Slack made, which may have swallowed a closing mark or the next address."""
    return SLACK_MARKUP.sub(lambda found: link_as_typed(found[1], found[2]) or found[0], text)


def link_as_typed(target: str, label: str | None) -> str | None:
    """None for a mention, a channel, or a link that was pasted with words of its own."""
    if target[0] in "#@!":
        return None
    if target.startswith(("mailto:", "tel:")):
        return label or target.partition(":")[2]
    if not label:
        return target
    parts = [target, *label.split("|")]
    for cut in (1, len(parts) // 2):  # an address with bars of its own has them in its label too
        address, shown = "|".join(parts[:cut]), "|".join(parts[cut:])
        if _comparable_url(address) == _comparable_url(shown):
            return address
        if _comparable_url(address) == _comparable_url(f"http://{shown}"):
            return shown
    if re.search(r"\s", parts[1]) or _is_shortened_url(label, target):  # a typed address ends at a space
        return None
    raise UserError(
        f"I cannot tell whether “{shorten(unescape(parts[1]), 60)}” is a link's text, or belongs to its address "
        "after a `|`. Paste the plain address, and write `%7C` for each `|` in it."
    )


def as_typed(quoted: str) -> str:
    return unescape(SLACK_MARKUP.sub(_markup_as_typed, quoted))


def unescape(text: str) -> str:
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def _is_shortened_url(label: str, url: str) -> bool:
    """Slack may show an address without its scheme, and with a gap."""
    shown, whole = (re.sub(r"^(https?://)?(www\.)?", "", _comparable_url(one)) for one in (label, url))
    start, gap, end = shown.replace("...", "…").partition("…")
    return bool(start) and whole.startswith(start) and whole.endswith(end) if gap else shown == whole


def _comparable_url(url: str) -> str:
    url = re.sub(r"xn--([a-z0-9-]{1,59})", _decode_punycode, url.lower())
    return unquote(url).removesuffix("/")


def _decode_punycode(label: re.Match[str]) -> str:
    try:
        return label[1].encode().decode("punycode")
    except UnicodeError:
        return label[0]


def _markup_as_typed(found: re.Match[str]) -> str:
    target, label = found[1], found[2]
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
