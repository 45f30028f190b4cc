"""From an entry to the watches that it asks for. No I/O.

People and channels. There is no Slack to ask for a name, so only an id will do.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime

from bot.grammar import specs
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


@dataclass(frozen=True)
class PlannedWatch:
    location: str
    imported: ImportedWatch
    terms: MandateSettings
    key: str  # of the words and not of the terms, since `for 3 days` ends at another time in each run
    duplicate_index: int  # how many earlier lines of an export have the same terms


@dataclass
class ImportPlanner:
    owner: str | None
    channel: str | None
    zone: str
    config: Config
    now: datetime
    _export_counts: Counter[MandateSettings] = field(default_factory=Counter)

    def plan_entry(self, entry: ImportEntry) -> list[PlannedWatch]:
        wanted = entry.read()
        owner = wanted.owner or self.owner
        if owner is None:
            raise UserError("It names no owner. Pass --user.")
        sentence = parse_sentence(wanted.sentence, self.now, self.zone, escaped=False, user=owner)
        channel = _resolve_channel(sentence.channel or wanted.channel or self.channel, owner)
        asker = specs.SpecContext(owner, self.config, lambda typed: (parse_channel_id(typed), False))
        if sentence.act and is_user_id(channel) and channel != owner:
            raise UserError(
                "Its cards would go to the direct messages of somebody who is not its owner. Name a channel."
            )
        plans = []
        for source in sentence.sources:
            asked = MandateSettings(
                owner=owner, channel=channel, spec=specs.new_spec(sentence, source, self.zone, asker)
            )
            twins = self._export_counts[asked]
            if entry.from_export:
                self._export_counts[asked] += 1
            key = hash_of([owner, channel, wanted.sentence, source, asked.spec.zone, twins])
            plans.append(PlannedWatch(entry.location, wanted, asked, key, twins))
        return plans


def _resolve_channel(typed: str | None, owner: str) -> str:
    if typed is None:
        raise UserError("It names no channel. Pass --channel.")
    if typed == "me" or typed.startswith("D"):  # the bot cannot post into other people's direct messages
        return owner
    return parse_channel_id(typed)
