"""A person's free text, without what Slack did to it."""

import re
from contextlib import suppress

from bot.sentences.markup import SLACK_MARKUP, link_as_typed, unescape
from shared.errors import UserError


def strip_slack_markup(text: str, channels: dict[str, str]) -> str:
    """A link keeps its address, and a private channel, which Slack sends without its name, gets that back."""

    def plain(found: re.Match[str]) -> str:
        target, label = found[1], found[2]
        if target[0] == "#":
            return f"#{channels.get(target[1:]) or label or target[1:]}"
        if target[0] in "@!":
            return f"@{(label or target[1:]).removeprefix('@')}"
        with suppress(UserError):
            if link := link_as_typed(target, label):
                return link
        return f"{label} ({target})"

    return unescape(SLACK_MARKUP.sub(plain, text)).replace("\0", "").strip()
