"""From an entry to the watches that it asks for. No I/O."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime

from bot import terms
from bot.sentences.parser import parse_sentence
from cli.moving.entries import ImportedWatch, ImportEntry
from cli.moving.ids import parse_channel_id
from shared.config import Config
from shared.errors import UserError
from shared.mandates import MandateSettings
from shared.values import hash_of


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
        asker = terms.SpecContext(owner, self.config, lambda typed: (parse_channel_id(typed), False))
        if sentence.act and channel[0] in "UW" and channel != owner:
            raise UserError(
                "Its cards would go to the direct messages of somebody who is not its owner. Name a channel."
            )
        plans = []
        for source in sentence.sources:
            asked = MandateSettings(
                owner=owner, channel=channel, spec=terms.new_spec(sentence, source, self.zone, asker)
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
