"""Queries to the gate and their responses: for tasks, digests, the watchdog and the operator's statistics."""

from datetime import datetime

from pydantic import AwareDatetime, Field

from shared.actions import Action
from shared.database import StorageFault
from shared.protocol.mandates import Mandate
from shared.protocol.messages import MessageLocation
from shared.protocol.proposals import Card, ProposalState
from shared.values import ChannelId, Id, Key, Name, Value

# Slack errors that only a person can fix, each with its explanation for users.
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


class MandateQuery(Value):
    """The worker's query for a mandate's status, and for the outcomes of the drafts with these keys."""

    mandate: Id
    keys: list[Key] = Field([], max_length=200)


class DraftOutcome(Value):
    """The state of a draft's proposal, or of its latest successor after edits and retries."""

    state: ProposalState | None  # None if the draft did not become a proposal
    cause: str = ""
    action: Action | None = None  # the current action, which people may have edited


class MandateStatus(Value):
    mandate: Mandate
    allowed: bool  # it has a valid standing permission
    fates: dict[str, DraftOutcome]  # outcomes by draft key, omitting drafts that have not reached the gate


class WritesQuery(Value):
    """A query for the actions that may have been carried out through a connection since a given time.

    Other connections of the same kind are included. They may reach the same issue or Notion page, and two watches would
    otherwise react to each other's actions.
    """

    connection: Name
    since: AwareDatetime


class ChannelPeriod(Value):
    channel: ChannelId
    since: AwareDatetime
    until: AwareDatetime
    after: int = Field(0, ge=0, le=2**31 - 1)  # the last mandate id of the previous page


class ChannelSpan(Value):
    """The time during which a watch posted to one channel."""

    mandate: Mandate
    since: AwareDatetime
    moved_at: AwareDatetime | None = None
    ended_at: AwareDatetime | None = None
    reason: str = ""

    def covers(self, at: datetime) -> bool:
        """Return whether `at` is in the span. A watch's end is ignored: its last changes may be stored just after."""
        return self.since <= at and (self.moved_at is None or at < self.moved_at)


class LocatedCard(Value):
    card: Card
    place: MessageLocation | None


class ChannelHistory(Value):
    """The gate's record of a channel in a period. A digest shows only watches that are listed here."""

    stays: list[ChannelSpan]
    cards: list[LocatedCard]  # unsettled cards, and those that were settled in the period
    after: Id | None = None  # where the next page starts


class GateHealth(Value):
    executor_at: AwareDatetime | None  # when an executor last asked for work
    granted_at: AwareDatetime | None  # when the oldest claimable grant was signed
    undeliverable: dict[int, str]  # Slack's error, by mandate
    undelivered_since: AwareDatetime | None = None  # when the oldest new, deliverable message was queued
    fault: StorageFault | None = None  # of the gate's database


class GateStatistics(Value):
    proposals: dict[ProposalState, int]
    undelivered_messages: int
    frozen: bool
