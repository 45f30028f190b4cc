"""What the gate counts for the operator.

What the gate tells the bot's watchdog.

What the gate knows of a channel's period. A digest shows no watch that is not in this record.

What the worker may ask the gate, and the answers.
"""

from datetime import datetime

from pydantic import AwareDatetime, Field

from shared.actions import Action
from shared.database import StorageFault
from shared.protocol.mandates import Mandate
from shared.protocol.messages import MessageLocation
from shared.protocol.proposals import Card, ProposalState
from shared.values import ChannelId, Id, Key, Name, Value


class MandateQuery(Value):
    """The worker asks what holds for a mandate, and what became of some of its drafts."""

    mandate: Id
    keys: list[Key] = Field([], max_length=200)


class DraftOutcome(Value):
    """Of a draft's proposal, or of the latest that people made from it."""

    state: ProposalState | None  # none where the gate refused the draft, or remembered its rejection
    cause: str = ""
    action: Action | None = None  # as it stands, since people may have edited it


class MandateStatus(Value):
    mandate: Mandate
    allowed: bool  # its approvers have given their standing permission, and it still holds
    fates: dict[str, DraftOutcome]  # by key, without the drafts that have not reached the gate


class WritesQuery(Value):
    """The worker asks which actions may have been carried out through a connection since a time.

    Other connections of its kind count too. They may lead to the same issue or card, and two watches would otherwise
    answer each other's actions.
    """

    connection: Name
    since: AwareDatetime


class ChannelPeriod(Value):
    channel: ChannelId
    since: AwareDatetime
    until: AwareDatetime
    after: int = Field(0, ge=0, le=2**31 - 1)  # the last mandate of the page before


class ChannelSpan(Value):
    """The time in which a watch told in one channel."""

    mandate: Mandate
    since: AwareDatetime
    moved_at: AwareDatetime | None = None
    ended_at: AwareDatetime | None = None
    reason: str = ""

    def covers(self, at: datetime) -> bool:
        """Also after its end, since its last changes may be stored a moment later."""
        return self.since <= at and (self.moved_at is None or at < self.moved_at)


class LocatedCard(Value):
    card: Card
    place: MessageLocation | None


class ChannelHistory(Value):
    stays: list[ChannelSpan]
    cards: list[LocatedCard]  # those that are not settled, and those that were settled in the period
    after: Id | None = None  # where the next page starts


UNDELIVERABLE_REASONS = {
    "is_archived": "the channel is archived",
    "not_in_channel": "I am not in the channel",
    "channel_not_found": "I am not in the channel, or it is gone",
    "restricted_action": "the workspace does not let me post there",
    "restricted_action_read_only_channel": "the channel is read-only",
    "restricted_action_thread_only_channel": "the channel takes only threads",
    "restricted_action_non_threadable_channel": "the channel takes no threads",
    "ekm_access_denied": "an administrator has suspended posting",
    "messages_tab_disabled": "the app's Messages tab is switched off",
    "missing_scope": "the app lacks a scope",
    "user_disabled": "the account is deactivated",
}


class GateHealth(Value):
    executor_at: AwareDatetime | None  # when one last asked for work
    granted_at: AwareDatetime | None  # of the oldest grant that could be claimed and is not
    undeliverable: dict[int, str]  # Slack's error, by mandate
    undelivered_since: AwareDatetime | None = None  # of the oldest new card or notice that is not held for a person
    fault: StorageFault | None = None  # of the gate's database


class GateStatistics(Value):
    proposals: dict[ProposalState, int]
    parcels: int  # that wait to be delivered
    frozen: bool
