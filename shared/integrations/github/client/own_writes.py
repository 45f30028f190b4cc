"""Distinguish Watchgate's label and state changes from those of people, who may use the same GitHub account.

These events cannot carry a marker, so they are matched against the gate's record of what executors have written.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

from shared.integrations.github.actions import IssueAction, IssueStateAction, LabelAction
from shared.integrations.github.client.models import IssueEvent
from shared.interfaces.reader import ListOwnWrites

MAX_CLAIM_TO_WRITE = timedelta(seconds=90)  # longer than an executor can take, with a margin for error in `clock_skew`


@dataclass
class GitHubOwnWrites:
    list_own_writes: ListOwnWrites  # takes a time by our clock
    start: datetime  # the time of the earliest event that will be asked about, by GitHub's clock
    clock_skew: Callable[[], timedelta]  # how far our clock is ahead of GitHub's

    def has_written_to(self, issue: str) -> bool:
        """Return whether we recently changed an issue, named as in "acme/proxy#12".

        One gate query covers all issues.
        """
        return issue.lower() in self._written_issues

    def is_own_event(self, issue: str, event: IssueEvent, events: Sequence[IssueEvent], own_login: str) -> bool:
        """Return whether Watchgate caused the event.

        Each write accounts for only one event, so a person who repeats it is not mistaken for us. `events` are all of
        the issue's events. `own_login` is the account that Watchgate acts as, or "" if that is unknown.
        """
        if not self.has_written_to(issue):
            return False
        since = event.created_at - MAX_CLAIM_TO_WRITE
        earlier = [other for other in events if other.created_at >= since and other.id < event.id]
        repeats = sum(
            _event_effect(other) == _event_effect(event) and other.actor.login in (event.actor.login, own_login)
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
