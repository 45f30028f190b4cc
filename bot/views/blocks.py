"""How long something took, roughly.

Building messages. A plain string is always drawn as text: only the typed parts here can link or mention.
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

_MAX_TEXT_BYTES = 3000  # chat.update refuses a text of more than 4,000 bytes, though Slack's documents say characters
_URL = re.compile(r"https?://[^\s<>|\x00-\x1f]{1,2900}")
_INLINE_MARKUP = re.compile(r"`([^`]+)`|<@([UW]\w+)>|<#([CG]\w+)>")


@dataclass(frozen=True)
class Rendered:
    blocks: list[Json]

    @property
    def text(self) -> str:
        """The same content, for notifications and screen readers."""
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
    if url is None or not _URL.fullmatch(url) or reveal_invisible(url) != url:
        return label or (url and shorten(reveal_invisible(url), 300))
    return {"type": "link", "url": url} | ({"text": label} if label else {})


def user_mention(id_: str) -> Json:
    return {"type": "user", "user_id": id_}


def mention(who: str) -> Json:
    if who.islower():
        return {"type": "broadcast", "range": who}
    return {"type": "usergroup", "usergroup_id": who} if who.startswith("S") else user_mention(who)


def channel_mention(channel: str) -> list[Inline]:
    """A mandate's channel, which is its owner's id where it tells by direct message."""
    return (
        ["a direct message to ", user_mention(channel)]
        if is_user_id(channel)
        else [{"type": "channel", "channel_id": channel}]
    )


def user_mentions(ids: list[str], joiner: str = "and", most: int = 20) -> list[Inline]:
    named: list[Inline] = [*map(user_mention, ids[:most]), *([f"{len(ids) - most} more"] if ids[most:] else [])]
    parts: list[Inline] = []
    for index, one in enumerate(named):
        parts += [None if index == 0 else f" {joiner} " if index == len(named) - 1 else ", ", one]
    return parts or ["nobody"]


def trusted_markup(text: str) -> list[Inline]:
    """Our own sentences, with `code` and mentions in them. Never for a source's text."""
    pieces = iter(_INLINE_MARKUP.split(text))
    parts: list[Inline] = [next(pieces)]
    for coded, person, channel, after in zip(pieces, pieces, pieces, pieces, strict=True):
        parts += [code(coded) if coded else user_mention(person) if person else channel_mention(channel)[0], after]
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
    elements = [one for one in lines if one]
    return {"type": "rich_text", "elements": elements} if elements else None


def paragraph(*parts: Inline) -> Json | None:
    return rich_text(line(*parts))


def plain_text(text: str) -> Json:
    return {"type": "plain_text", "text": text, "emoji": False}


def header(text: str) -> Json:
    return {"type": "header", "text": plain_text(shorten(text, 150))}


def footnote(text: str) -> Json:
    """Small print in our own words, with Slack's markup."""
    return {"type": "context", "elements": [{"type": "mrkdwn", "text": escape_mrkdwn(text), "verbatim": True}]}


def button(label: str, action_id: str, value: str, style: str | None = None) -> Json:
    return {"type": "button", "text": plain_text(label), "action_id": action_id, "value": value} | (
        {"style": style} if style else {}
    )


def command_button(label: str, text: str) -> Json | None:
    """A button that stands for typing `/watch TEXT`."""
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


def format_rough_duration(span: timedelta) -> str:
    minutes = max(round(span.total_seconds() / 60), 1)
    if minutes < 120:
        return pluralise(minutes, "minute")
    return pluralise(round(minutes / 60), "hour") if minutes < 72 * 60 else pluralise(round(minutes / 1440), "day")
