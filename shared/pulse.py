"""What the gate tells the bot's watchdog."""

from pydantic import AwareDatetime

from shared.storage_faults import StorageFault
from shared.values import Value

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
