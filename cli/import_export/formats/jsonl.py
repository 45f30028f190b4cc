"""Watchgate's own export format, in JSON Lines. Watches are stored as sentences, which later versions must accept."""

import json
import re
from datetime import datetime
from functools import partial

from pydantic import AwareDatetime, ValidationError

from bot.grammar.writer import format_sentence
from cli.import_export.entries import ImportedWatch, ImportEntry
from shared.errors import UserError, describe_validation_error
from shared.protocol.mandates import Mandate
from shared.values import ChannelId, UserId, Value

FORMAT_VERSION = 1
FORMAT_PATTERN = re.compile(r'^[^\S\n]*\{[^{\n]*"sentence"\s*:', re.MULTILINE)


class _Versioned(Value, extra="ignore"):
    version: int = FORMAT_VERSION


class _ExportLine(_Versioned, extra="forbid"):
    owner: UserId | None = None
    channel: ChannelId | None = None
    sentence: str
    paused: bool = False
    snoozed_until: AwareDatetime | None = None


def format_export_line(mandate: Mandate, paused: bool, snoozed_until: datetime | None = None) -> str:
    line = _ExportLine(
        owner=mandate.owner,
        channel=mandate.channel,
        sentence=format_sentence(mandate.spec),
        paused=paused,
        snoozed_until=snoozed_until,
    )
    return json.dumps(line.model_dump(mode="json", exclude_none=True))


def read_export_lines(lines: list[tuple[str, str]]) -> list[ImportEntry]:
    return [ImportEntry(location, partial(_read_line, line), from_export=True) for location, line in lines]


def _read_line(text: str) -> ImportedWatch:
    try:
        if (version := _Versioned.model_validate_json(text).version) != FORMAT_VERSION:
            raise UserError(
                f"It is of version {version}, and this Watchgate reads version {FORMAT_VERSION}. Upgrade it."
            )
        line = _ExportLine.model_validate_json(text)
    except ValidationError as error:
        raise UserError(f"It is not a line of `watchgate export` ({describe_validation_error(error)}).") from None
    return ImportedWatch(
        line.sentence, paused=line.paused, snoozed_until=line.snoozed_until, owner=line.owner, channel=line.channel
    )
