"""The versions of a mandate, as the gate's ledger records them.

Mandates: what one watch may ask for. The gate holds them, and their id is the watch's number.
"""

from typing import Literal

from pydantic import AwareDatetime, Field

from shared.values import ChannelId, Id, Key, ShortText, UserId, Value
from shared.watches import Spec


class Person(Value):
    """Somebody as Slack describes them at this moment."""

    id: UserId
    kind: Literal["member", "guest", "external", "deactivated", "bot"] = "member"
    admin: bool = False


class MandateSettings(Value):
    owner: UserId
    channel: ChannelId
    spec: Spec


class Mandate(MandateSettings):
    id: Id
    version: int
    active: bool


class MandateRequest(Value):
    """Asks for a new mandate, or for new terms in place of `version`."""

    key: Key
    by: Person | Literal["operator"]
    owner: Person
    channel: ChannelId
    spec: Spec
    version: int | None = None


class EndMandateRequest(Value):
    by: UserId | Literal["watch"]
    reason: ShortText


class MandateIds(Value):
    ids: list[Id] = Field(max_length=100)


class SearchScope(Value):
    """Selects the mandates of one person and of the channels that they are in."""

    owner: UserId
    channels: list[ChannelId] = Field(max_length=20_000)
    id: Id | None = None
    tasks: bool = False  # in a search for mandates: those of tasks, in place of those of watches


class MandateRevision(Value):
    mandate: Mandate
    since: AwareDatetime
