"""What every service does. Unlike a web source it makes its own requests, through a connection's read credential."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Protocol

from shared.errors import UserError
from shared.interfaces.action import BaseAction
from shared.reading.changes import Change, Item, Verdict
from shared.reading.errors import SourceAuthError
from shared.settings import read_secret
from shared.watches import Spec

POLL_TIMEOUT = 45  # seconds for all the requests of one check, well within its lease

# The actions that executors have begun since a time, oldest first, without those that ended as not done.
ListOwnWrites = Callable[[datetime], Sequence[BaseAction]]


@dataclass(frozen=True)
class PollResult:
    position: str  # where the next poll starts; stored only if this check is
    summary: str | None = None  # what the confirmation and `show` say of it; none to leave that as it was
    changes: list[Change] = field(default_factory=list)  # those that pass the watch's filters; none for a baseline
    filtered: list[Change] = field(default_factory=list)  # those that do not
    items_to_store: list[Item] | None = None  # the whole local copy, or none if it is as it was
    remark: str | None = None  # something that the watch's owner should know, which is no change
    end_reason: str | None = None  # why there is nothing more to watch, as in "the issue was closed"
    has_more: bool = False  # there are more changes than one poll reads


@dataclass(frozen=True)
class OutdatedChange:
    """The item of a change is gone, or is no longer one that the watch is about."""

    reason: str


class TaskSnapshot(Protocol):
    """A source as a task has read it."""

    @property
    def text(self) -> str: ...

    @property
    def marks(self) -> Mapping[str, str]:
        """A hash of each item by its id, and under "body" one of the text that belongs to no item."""

    @property
    def items(self) -> Mapping[str, Change]:
        """The items that can be acted on, by their ids."""


class Reader(ABC):
    """One for each connection in a worker, shared by its threads."""

    request_interval = 0.0  # seconds between two requests, across all workers

    def __init__(self, connection: Any, turn: Callable[[], None], written: ListOwnWrites = lambda _: ()) -> None:
        """`turn` is called before each request, and returns when it may be made."""
        self.connection = connection
        self.wait_for_turn = turn
        self.list_own_writes = written

    def read_token(self) -> str | None:
        """What the connection's `read_token_env` holds, if it names one."""
        try:
            return read_secret(variable) if (variable := self.connection.read_token_env) else None
        except UserError as problem:
            raise SourceAuthError(str(problem)) from None

    @abstractmethod
    def poll(self, spec: Spec, position: str | None, seen: Callable[[], list[Item]], now: datetime) -> PollResult:
        """Raises Refusal for a refused credential, Throttled for a rate limit, and Unreadable for any other failure.

        `when contains` and `if` are applied to the changes afterwards. Every other condition is for the service.
        """

    @abstractmethod
    def read_again(self, spec: Spec, position: str, change: Change, now: datetime) -> Change | OutdatedChange:
        """Read the changed item itself, for what polling does not show: a deletion, or an edit that is not watched.

        Returns `change` if that is still true, and otherwise the change as it would read now. `position` is that of
        a poll just before. Raises as `poll` does.
        """

    @staticmethod
    @abstractmethod
    def item_to_change(item: Item) -> Change | None:
        """A stored item as if it had just appeared, for trying a rule. None for one that is only bookkeeping."""

    @staticmethod
    @abstractmethod
    def action_prompt(spec: Spec, seen: Callable[[], list[Item]]) -> str:
        """Tells the model what a verdict's `text` and `settings` are to hold for this watch's `then`."""

    @staticmethod
    @abstractmethod
    def build_action(spec: Spec, change: Change, verdict: Verdict) -> BaseAction | None:
        """What the model's suggestion comes to, always on the changed item itself. None if it is invented or empty."""

    # Tasks read a source once, with no earlier state, and later look for their own actions in it.

    @staticmethod
    def task_position(spec: Spec) -> str | None:
        """The position from which a task polls, if a baseline would leave something out."""
        return None

    @staticmethod
    def prepare_for_task(poll: PollResult, items: dict[str, Change]) -> tuple[dict[str, Change], list[str]]:
        """The items with the `facts` that `build_action` needs, and the lines of text that belong to no item."""
        return items, []

    @staticmethod
    def shows_action(action: BaseAction, item: str, snapshot: TaskSnapshot) -> bool | None:
        """Whether the source shows that the action on this item was done. None if it cannot tell."""
        return None

    @staticmethod
    def side_effects(action: BaseAction, item: str, old: TaskSnapshot, new: TaskSnapshot) -> set[str]:
        """The keys of `marks`, besides the item's own, that the action has changed."""
        return set()
