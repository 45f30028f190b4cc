"""Telling Watchgate's labels, closings and reopenings from those of people, who may use the same account.

These events carry no marker, so they are matched with the gate's record of what executors have written.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

from shared.actions import Action
from shared.actions.github.base import OnIssue
from shared.actions.github.updates import Labelling, Switching
from worker.clients.github.objects import Event

CLAIM_TO_WRITE = timedelta(seconds=90)  # more than an executor can take, with room for the error in `skew`


@dataclass
class OwnWrites:
    written: Callable[[datetime], Sequence[Action]]  # the actions that were claimed since a time, by our clock
    start: datetime  # no earlier event is asked about; by GitHub's clock
    skew: Callable[[], timedelta]  # how far our clock is ahead of GitHub's

    def touched(self, issue: str) -> bool:
        """Whether any event of this issue, as in "acme/proxy#12", can be ours. The gate is asked once for all."""
        return issue.lower() in self._issues

    def made(self, issue: str, event: Event, events: Sequence[Event], me: str) -> bool:
        """One write explains one event, so a person's repeat of it is not ours.

        `events` are all of the issue's. `me` is the account that Watchgate acts as, if that is known.
        """
        if not self.touched(issue):
            return False
        since = event.created_at - CLAIM_TO_WRITE
        earlier = [other for other in events if other.created_at >= since and other.id < event.id]
        repeats = sum(
            _effect(other) == _effect(event) and other.actor.login in (event.actor.login, me) for other in earlier
        )
        writes = sum(
            _effect(event) in _effects(action)
            for action in self.written(since + self.skew())
            if isinstance(action, OnIssue) and action.issue.lower() == issue.lower()
        )
        return writes > repeats

    @cached_property
    def _issues(self) -> set[str]:
        actions = self.written(self.start - CLAIM_TO_WRITE + self.skew())
        return {action.issue.lower() for action in actions if isinstance(action, Labelling | Switching)}


def _effect(event: Event) -> tuple[str, str]:
    return event.event, event.label.name.casefold() if event.label else ""


def _effects(action: OnIssue) -> list[tuple[str, str]]:
    if isinstance(action, Switching):
        return [("closed" if action.state == "closed" else "reopened", "")]
    if isinstance(action, Labelling):
        added = [("labeled", label.casefold()) for label in action.add]
        return added + [("unlabeled", label.casefold()) for label in action.remove]
    return []
