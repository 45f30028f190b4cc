"""Turn import entries into the watches to create, without any I/O.

An import has no connection to Slack, so users and channels must be given by id.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime

from bot.grammar import specs, tools
from bot.grammar.parser import parse_sentence
from cli.import_export.entries import ImportedWatch, ImportEntry
from shared.config import Config
from shared.errors import UserError
from shared.protocol.mandates import MandateSettings
from shared.text import reveal_invisible, shorten
from shared.values import hash_of, is_user_id

_USER_ID = re.compile(r"(?:https://\S+/team/|<?@)?([UW][A-Z0-9_]{1,30})(?:(?:\|[^<>]*)?>|/)?")
_CHANNEL_ID = re.compile(
    r"(?:https://\S+/(?:archives|client/\w+)/|<?[#@])?([CGDUW][A-Z0-9_]{1,30})(?:(?:\|[^<>]*)?>|/)?"
)


def parse_user_id(text: str) -> str:
    if match := _USER_ID.fullmatch(text.strip()):
        return match[1]
    raise UserError(
        f"“{reveal_invisible(shorten(text, 80))}” is not a member's id, such as U012AB3CD. "
        "In Slack, open their profile, then ⋮ and “Copy member ID”."
    )


def parse_channel_id(text: str) -> str:
    if match := _CHANNEL_ID.fullmatch(text.strip()):
        return match[1]
    raise UserError(
        f"“{reveal_invisible(shorten(text, 80))}” is not a channel's id, such as C012AB3CD "
        "(in a sentence, <#C012AB3CD>). In Slack, click the channel's name: the id is at the bottom."
    )


@dataclass(frozen=True)
class PlannedWatch:
    location: str
    imported: ImportedWatch
    settings: MandateSettings
    key: str  # a hash of the sentence, not of the settings, since `for 3 days` gives a new end time in each run
    duplicate_index: int  # how many earlier lines of an export have the same settings


@dataclass
class ImportPlanner:
    owner: str | None
    channel: str | None
    zone: str
    config: Config
    now: datetime
    _export_counts: Counter[MandateSettings] = field(default_factory=Counter)

    def plan_entry(self, entry: ImportEntry) -> list[PlannedWatch]:
        imported = entry.read()
        owner = imported.owner or self.owner
        if owner is None:
            raise UserError("It names no owner. Pass --user.")
        context = specs.SpecContext(owner, self.config, lambda text: (parse_channel_id(text), False))
        text = tools.add_tool_scheme(imported.sentence, context.tool_connections())
        sentence = parse_sentence(text, self.now, self.zone, escaped=False, user=owner)
        channel = _resolve_channel(sentence.channel or imported.channel or self.channel, owner)
        if sentence.act and is_user_id(channel) and channel != owner:
            raise UserError(
                "Its cards would go to the direct messages of somebody who is not its owner. Name a channel."
            )
        plans = []
        for source in sentence.sources:
            settings = MandateSettings(
                owner=owner, channel=channel, spec=specs.new_spec(sentence, source, self.zone, context)
            )
            duplicates = self._export_counts[settings]
            if entry.from_export:
                self._export_counts[settings] += 1
            key = hash_of([owner, channel, imported.sentence, source, settings.spec.zone, duplicates])
            plans.append(PlannedWatch(entry.location, imported, settings, key, duplicates))
        return plans


def _resolve_channel(text: str | None, owner: str) -> str:
    if text is None:
        raise UserError("It names no channel. Pass --channel.")
    if text == "me" or text.startswith("D"):  # the bot cannot post into other people's direct messages
        return owner
    return parse_channel_id(text)
