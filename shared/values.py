"""The base class of immutable values, common id types, and canonical JSON and hashing."""

import hashlib
import json
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

UserId = Annotated[str, StringConstraints(pattern=r"^[UW][A-Z0-9_]{1,30}$")]
ChannelId = Annotated[str, StringConstraints(pattern=r"^[CGDUW][A-Z0-9_]{1,30}$")]  # a user id means that user's DM
Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,59}$")]
ToolName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}$")]
ArgumentName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_$@][A-Za-z0-9_.-]{0,127}$")]
Key = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_.:-]{1,128}$")]
Id = Annotated[int, Field(ge=1, le=2**31 - 1)]
ShortText = Annotated[str, StringConstraints(max_length=500)]


class Value(BaseModel):
    """An immutable model that refuses unknown fields."""

    # A length limit also makes pydantic refuse lone surrogates, which neither UTF-8 nor a database can hold.
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, str_max_length=50_000_000)


def is_unset(value: object) -> bool:
    """For `exclude_if`: leave a field out while it is unset, so that the hashes of stored values stay the same."""
    return not value


def canonical_json(value: Any) -> bytes:
    data = value.model_dump(mode="json") if isinstance(value, BaseModel) else value
    return json.dumps(data, sort_keys=True, separators=(",", ":"), ensure_ascii=False, allow_nan=False).encode()


def hash_of(value: Any) -> str:
    return hashlib.sha256(canonical_json(value)).hexdigest()


def utcnow() -> datetime:
    return datetime.now(UTC)


def is_user_id(id_: str) -> bool:
    """Return whether this is a Slack user id. As a destination, it means that user's direct messages with the bot."""
    return id_.startswith(("U", "W"))


def is_direct_channel(id_: str) -> bool:
    return id_.startswith("D") or is_user_id(id_)
