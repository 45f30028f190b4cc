"""Building blocks for Slack messages.

A plain string is always rendered as text. Only the typed elements built here can link or mention.
"""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from shared.slack import escape_mrkdwn
from shared.text import SHORTENED_SUFFIX, pluralise, reveal_invisible, shorten
from shared.values import hash_of, is_user_id

Json = dict[str, Any]
Inline = str | Json | None

_MAX_TEXT_BYTES = 3000  # chat.update refuses text over 4,000 bytes, although Slack's docs say characters
_URL = re.compile(r"https?://[^\s<>|\x00-\x1f]{1,2900}")
_INLINE_MARKUP = re.compile(r"`([^`]+)`|<@([UW]\w+)>|<#([CG]\w+)>")


@dataclass(frozen=True)
class Rendered:
    """A message that is ready to send, as Slack blocks."""

    blocks: list[Json]

    @property
    def text(self) -> str:
        """The message as plain text, for notifications and screen readers."""
        text = "\n".join(filter(None, map(_fallback_text, self.blocks))).encode(errors="replace")
        if len(text) <= _MAX_TEXT_BYTES:
            return text.decode()
        start = text[: _MAX_TEXT_BYTES - len(SHORTENED_SUFFIX.encode())].decode(errors="ignore")
        return re.sub(r"(<[^>]*|&\w*)$", "", start).rstrip() + SHORTENED_SUFFIX


def render(*blocks: Json | None) -> Rendered:
    return Rendered([block for block in blocks if block])


def styled(text: str, style: str) -> Json | None:
    return {"type": "text", "text": text, "style": {style: True}} if text else None


def bold(text: str) -> Json | None:
    return styled(text, "bold")


def code(text: str) -> Json | None:
    return styled(text, "code")


def link(url: str | None, label: str | None = None) -> Inline:
    """Return a link, or plain text if the URL is missing or not safe to link."""
    if url is None or not _URL.fullmatch(url) or reveal_invisible(url) != url:
        return label or (url and shorten(reveal_invisible(url), 300))
    return {"type": "link", "url": url} | ({"text": label} if label else {})


def with_links(text: str) -> list[Inline]:
    """Turn the URLs in a text into links. Each shows its own address, so none can pass for another."""
    parts = re.split(r"(https?://[^\s<>|“”]*[^\s<>|“”.,)])", text)
    return [link(part) if index % 2 else part for index, part in enumerate(parts)]


def with_code(text: str) -> list[Inline]:
    """Show what is between backticks as code. It cannot link or mention, so the text may quote a source."""
    parts = re.split(r"`([^`\n]+)`", text)
    return [code(part) if index % 2 else part for index, part in enumerate(parts)]


def user_mention(id_: str) -> Json:
    return {"type": "user", "user_id": id_}


def mention(target: str) -> Json:
    """Mention a user, a user group, or everyone (`here`, `channel`)."""
    if target.islower():
        return {"type": "broadcast", "range": target}
    return {"type": "usergroup", "usergroup_id": target} if target.startswith("S") else user_mention(target)


def channel_mention(channel: str) -> list[Inline]:
    """Mention a mandate's channel. For a watch that posts by direct message, that is its owner's user id."""
    if is_user_id(channel):
        return ["a direct message to ", user_mention(channel)]
    return [{"type": "channel", "channel_id": channel}]


def user_mentions(ids: list[str], joiner: str = "and", limit: int = 20) -> list[Inline]:
    """List users as in "A, B and C"."""
    names: list[Inline] = [user_mention(id_) for id_ in ids[:limit]]
    if len(ids) > limit:
        names.append(f"{len(ids) - limit} more")
    parts: list[Inline] = []
    for index, name in enumerate(names):
        if index > 0:
            parts.append(f" {joiner} " if index == len(names) - 1 else ", ")
        parts.append(name)
    return parts or ["nobody"]


def trusted_markup(text: str) -> list[Inline]:
    """Parse `code` and mentions in our own text. Never use this for text from a source."""
    pieces = iter(_INLINE_MARKUP.split(text))
    parts: list[Inline] = [next(pieces)]
    for code_text, user, channel, following_text in zip(pieces, pieces, pieces, pieces, strict=True):
        if code_text:
            parts.append(code(code_text))
        elif user:
            parts.append(user_mention(user))
        else:
            parts.append(channel_mention(channel)[0])
        parts.append(following_text)
    return parts


def format_time(at: datetime, zone: str) -> str:
    local = at.astimezone(ZoneInfo(zone))
    return f"{local:%a} {local.day} {local:%b %H:%M %Z}"


def line(*parts: Inline, kind: str = "section") -> Json | None:
    elements = [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts if part]
    return {"type": f"rich_text_{kind}", "elements": elements} if elements else None


def quote(*parts: Inline) -> Json | None:
    return line(*parts, kind="quote")


def code_block(text: str) -> Json | None:
    return line(text, kind="preformatted")


def rich_text(*lines: Json | None) -> Json | None:
    elements = [element for element in lines if element]
    return {"type": "rich_text", "elements": elements} if elements else None


def paragraph(*parts: Inline) -> Json | None:
    return rich_text(line(*parts))


def plain_text(text: str) -> Json:
    return {"type": "plain_text", "text": text, "emoji": False}


def header(text: str) -> Json:
    return {"type": "header", "text": plain_text(shorten(text, 150))}


def footnote(text: str) -> Json:
    """Small print with Slack's markup. Use it only for our own text."""
    return {"type": "context", "elements": [{"type": "mrkdwn", "text": escape_mrkdwn(text), "verbatim": True}]}


def button(label: str, action_id: str, value: str, style: str | None = None) -> Json:
    element = {"type": "button", "text": plain_text(label), "action_id": action_id, "value": value}
    return element | {"style": style} if style else element


def command_button(label: str, text: str) -> Json | None:
    """Return a button that runs `/watch TEXT`, or None if the text is too long for a button's value."""
    shown = label if len(label) <= 75 else f"{label[:74]}…"
    return button(shown, f"command:{hash_of(text)[:8]}", text) if len(text) <= 2000 else None


def button_row(*elements: Json | None) -> Json | None:
    shown = [element for element in elements if element]
    return {"type": "actions", "elements": shown} if shown else None


def render_text(text: str) -> Rendered:
    return render(paragraph(*trusted_markup(shorten(text, 3000))))


def _fallback_text(node: Json) -> str:
    match node["type"]:
        case "text" | "plain_text":
            return escape_mrkdwn(node["text"])
        case "header":
            return _fallback_text(node["text"])
        case "link":
            return escape_mrkdwn(node.get("text") or node["url"])
        case "user":
            return f"<@{node['user_id']}>"
        case "usergroup":
            return f"<!subteam^{node['usergroup_id']}>"
        case "broadcast":
            return f"<!{node['range']}>"
        case "channel":
            return f"<#{node['channel_id']}>"
        case "rich_text":
            return "\n".join(map(_fallback_text, node["elements"]))
        case "rich_text_section" | "rich_text_quote" | "rich_text_preformatted":
            return "".join(map(_fallback_text, node["elements"]))
    return ""


def format_rough_duration(duration: timedelta) -> str:
    minutes = max(round(duration.total_seconds() / 60), 1)
    if minutes < 120:
        return pluralise(minutes, "minute")
    return pluralise(round(minutes / 60), "hour") if minutes < 72 * 60 else pluralise(round(minutes / 1440), "day")
