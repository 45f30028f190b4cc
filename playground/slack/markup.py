"""Slack's handling of text: escaping what users type, and finding whom a message notifies."""

import re

from playground.slack.schema import Json, nested_objects
from playground.slack.workspace import Workspace

_BROADCASTS = ("here", "channel", "everyone")
# Slack links a bare host only if it knows the top-level domain. These are some that it knows.
_TOP_LEVEL_DOMAINS = "com|org|net|edu|gov|io|dev|app|ai|co|info|biz|me|eu|us|uk|de|fr|nl|ch|jp|so|site|shop|example"
_URL_TAIL = r"""[^\s<>"“”]*[^\s<>"“”.,;:!?')]"""
_ESCAPABLE = re.compile(
    rf"(?P<url>https?://{_URL_TAIL})"
    r"|(?P<mail>(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+)"
    rf"|(?P<host>(?<![\w./@:#-])(?:[a-z0-9-]+\.)+(?:{_TOP_LEVEL_DOMAINS})(?![\w-]|\.\w)(?::\d+)?(?:/(?:{_URL_TAIL})?)?)"
    r"|(?P<name>(?<![\w/])[#@][\w.-]*\w)"
    r"|[&<>]",
    re.IGNORECASE,
)
_MENTION = re.compile(r"<(?:@([UW]\w+)|!(here|channel|everyone)|!subteam\^(\w+))(?:\|[^>]*)?>")
_BARE_MENTION = re.compile(r"(?<![\w/])@([\w.-]*\w)")


def escape_command(workspace: Workspace, text: str) -> str:
    """Escape a command's text as Slack does for an app with `should_escape`."""

    def mark(match: re.Match[str]) -> str:
        word = match[0].replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        marked = {"url": f"<{word}>", "mail": f"<mailto:{word}|{word}>", "host": f"<http://{word}|{word}>"}
        return _link_name(workspace, word) if match["name"] else marked.get(match.lastgroup or "", word)

    return _ESCAPABLE.sub(mark, text)


def _link_name(workspace: Workspace, word: str) -> str:
    name = word[1:].lower()
    if word[0] == "#":
        linked = next(
            (channel for channel in workspace.channels.values() if channel.name == name and not channel.direct), None
        )
        return f"<#{linked.id}|{'' if linked.private else name}>" if linked else word
    if name in _BROADCASTS:
        return f"<!{name}>"
    if name in workspace.groups:
        return f"<!subteam^{workspace.groups[name]}|@{name}>"
    return next((f"<@{user['id']}|{name}>" for user in workspace.users.values() if user["name"].lower() == name), word)


def bracket_urls(text: str) -> str:
    return re.sub(rf"<[^>]*>|(https?://{_URL_TAIL})", lambda match: f"<{match[1]}>" if match[1] else match[0], text)


def find_pings(workspace: Workspace, message: Json, link_names: bool) -> list[str]:
    """Return whom a message notifies. Unclear cases, such as the fallback text of blocks, count as a ping."""
    pings = _find_mentions(workspace, message["text"], link_names)
    for part in nested_objects(message.get("blocks", [])):
        if part.get("type") in ("mrkdwn", "markdown"):
            pings += _find_mentions(workspace, part["text"], not part.get("verbatim"))
        pings += [part[name] for name in ("user_id", "usergroup_id", "range") if name in part]
    return list(dict.fromkeys(pings))


def _find_mentions(workspace: Workspace, text: str, link_names: bool) -> list[str]:
    if link_names:
        text = _BARE_MENTION.sub(
            lambda match: match[0] if match[1] in workspace.users else _link_name(workspace, match[0]), text
        )
    return ["".join(groups) for groups in _MENTION.findall(text)]
