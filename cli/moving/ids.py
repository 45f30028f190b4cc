"""People and channels. There is no Slack to ask for a name, so only an id will do."""

import re

from shared.errors import UserError
from shared.text import reveal_invisible, shorten

_USER_ID = re.compile(r"(?:https://\S+/team/|<?@)?([UW][A-Z0-9_]{1,30})(?:(?:\|[^<>]*)?>|/)?")
_CHANNEL_ID = re.compile(
    r"(?:https://\S+/(?:archives|client/\w+)/|<?[#@])?([CGDUW][A-Z0-9_]{1,30})(?:(?:\|[^<>]*)?>|/)?"
)


def parse_user_id(typed: str) -> str:
    if found := _USER_ID.fullmatch(typed.strip()):
        return found[1]
    raise UserError(
        f"“{reveal_invisible(shorten(typed, 80))}” is not a member's id, such as U012AB3CD. "
        "In Slack, open their profile, then ⋮ and “Copy member ID”."
    )


def parse_channel_id(typed: str) -> str:
    if found := _CHANNEL_ID.fullmatch(typed.strip()):
        return found[1]
    raise UserError(
        f"“{reveal_invisible(shorten(typed, 80))}” is not a channel's id, such as C012AB3CD (in a sentence, <#C012AB3CD>). "
        "In Slack, click the channel's name: the id is at the bottom."
    )
