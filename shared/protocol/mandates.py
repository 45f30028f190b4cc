"""Mandates, and the requests about them.

A mandate says what one watch may propose. The gate stores it, and its id is the watch's number.
"""

from typing import Literal

from pydantic import AwareDatetime, Field

from shared.values import ChannelId, Id, Key, ShortText, UserId, Value
from shared.watches import Spec


class Person(Value):
    """A Slack user, as Slack describes them at the time of the request."""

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
    """A request for a new mandate, or for a replacement of version `version` of an existing one."""

    key: Key  # makes the request idempotent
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
    tasks: bool = False  # search for the mandates of tasks instead of watches


class MandateRevision(Value):
    """One version of a mandate, as recorded in the ledger."""

    mandate: Mandate
    since: AwareDatetime
