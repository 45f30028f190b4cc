"""Our own JSON Lines. A watch is kept as its sentence, which later versions must go on understanding."""

import json
import re
from datetime import datetime
from functools import partial

from pydantic import AwareDatetime, ValidationError

from bot.sentences.writer import write
from cli.moving.entries import Entry, Wanted
from shared.errors import Problem, explain
from shared.mandates import Mandate
from shared.values import ChannelId, UserId, Value

VERSION = 1
SIGN = re.compile(r'^[^\S\n]*\{[^{\n]*"sentence"\s*:', re.MULTILINE)


class _Versioned(Value, extra="ignore"):
    version: int = VERSION


class _Line(_Versioned, extra="forbid"):
    owner: UserId | None = None
    channel: ChannelId | None = None
    sentence: str
    paused: bool = False
    snoozed_until: AwareDatetime | None = None


def as_line(mandate: Mandate, paused: bool, snoozed_until: datetime | None = None) -> str:
    line = _Line(
        owner=mandate.owner,
        channel=mandate.channel,
        sentence=write(mandate.spec),
        paused=paused,
        snoozed_until=snoozed_until,
    )
    return json.dumps(line.model_dump(mode="json", exclude_none=True))


def from_lines(lines: list[tuple[str, str]]) -> list[Entry]:
    return [Entry(place, partial(_read, line), exported=True) for place, line in lines]


def _read(text: str) -> Wanted:
    try:
        if (version := _Versioned.model_validate_json(text).version) != VERSION:
            raise Problem(f"It is of version {version}, and this Watchgate reads version {VERSION}. Upgrade it.")
        line = _Line.model_validate_json(text)
    except ValidationError as error:
        raise Problem(f"It is not a line of `watchgate export` ({explain(error)}).") from None
    return Wanted(
        line.sentence, paused=line.paused, snoozed_until=line.snoozed_until, owner=line.owner, channel=line.channel
    )
