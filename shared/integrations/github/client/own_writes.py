"""Telling Watchgate's labels, closings and reopenings from those of people, who may use the same account.

These events carry no marker, so they are matched with the gate's record of what executors have written.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

from shared.integrations.github.actions import IssueAction, IssueStateAction, LabelAction
from shared.integrations.github.client.models import IssueEvent
from shared.interfaces.reader import ListOwnWrites

MAX_CLAIM_TO_WRITE = timedelta(seconds=90)  # more than an executor can take, with room for the error in `skew`


@dataclass
class GitHubOwnWrites:
    list_own_writes: ListOwnWrites  # the actions that were claimed since a time, by our clock
    start: datetime  # no earlier event is asked about; by GitHub's clock
    clock_skew: Callable[[], timedelta]  # how far our clock is ahead of GitHub's

    def has_written_to(self, issue: str) -> bool:
        """Whether any event of this issue, as in "acme/proxy#12", can be ours. The gate is asked once for all."""
        return issue.lower() in self._written_issues

    def is_own_event(self, issue: str, event: IssueEvent, events: Sequence[IssueEvent], me: str) -> bool:
        """One write explains one event, so a person's repeat of it is not ours.

        `events` are all of the issue's. `me` is the account that Watchgate acts as, if that is known.
        """
        if not self.has_written_to(issue):
            return False
        since = event.created_at - MAX_CLAIM_TO_WRITE
        earlier = [other for other in events if other.created_at >= since and other.id < event.id]
        repeats = sum(
            _event_effect(other) == _event_effect(event) and other.actor.login in (event.actor.login, me)
            for other in earlier
        )
        writes = sum(
            _event_effect(event) in _action_effects(action)
            for action in self.list_own_writes(since + self.clock_skew())
            if isinstance(action, IssueAction) and action.issue.lower() == issue.lower()
        )
        return writes > repeats

    @cached_property
    def _written_issues(self) -> set[str]:
        actions = self.list_own_writes(self.start - MAX_CLAIM_TO_WRITE + self.clock_skew())
        return {action.issue.lower() for action in actions if isinstance(action, LabelAction | IssueStateAction)}


def _event_effect(event: IssueEvent) -> tuple[str, str]:
    return event.event, event.label.name.casefold() if event.label else ""


def _action_effects(action: IssueAction) -> list[tuple[str, str]]:
    if isinstance(action, IssueStateAction):
        return [("closed" if action.state == "closed" else "reopened", "")]
    if isinstance(action, LabelAction):
        added = [("labeled", label.casefold()) for label in action.add]
        return added + [("unlabeled", label.casefold()) for label in action.remove]
    return []
