"""The base class for polling a service, and the types that it returns.

Unlike the parser of a web source, a reader makes its own requests, with the connection's read credential.
"""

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

POLL_TIMEOUT = 45  # seconds for all requests of one check, well within the check's lease

# Returns the actions that executors have started since a time, oldest first, except those that ended as not done. A
# reader uses it to avoid reporting Watchgate's own writes as changes.
ListOwnWrites = Callable[[datetime], Sequence[BaseAction]]


@dataclass(frozen=True)
class PollResult:
    """What one call of `Reader.poll` found."""

    position: str  # passed to the next poll, but only if this check's result is stored
    summary: str | None = None  # shown in the confirmation and by `show`; None keeps the previous summary
    changes: list[Change] = field(default_factory=list)  # those that pass the watch's filters; empty for a baseline
    filtered: list[Change] = field(default_factory=list)  # those that the filters rejected
    items_to_store: list[Item] | None = None  # replaces all stored items; None leaves them unchanged
    remark: str | None = None  # a notice for the watch's owner that is not a change
    end_reason: str | None = None  # ends the watch and says why, as in "the issue was closed"
    has_more: bool = False  # more changes are waiting than one poll reads


@dataclass(frozen=True)
class OutdatedChange:
    """The result of `Reader.read_again` when the changed item is gone or no longer matches the watch."""

    reason: str


class TaskSnapshot(Protocol):
    """The content of a source at the time when a task read it."""

    @property
    def text(self) -> str: ...

    @property
    def marks(self) -> Mapping[str, str]:
        """A hash of each item by its id. The key "body" has the hash of the text outside any item."""

    @property
    def items(self) -> Mapping[str, Change]:
        """The items that can be acted on, by their ids."""


class Reader(ABC):
    """Polls one service. A worker has one reader for each connection, and its threads share it."""

    request_interval = 0.0  # minimum seconds between two requests, across all workers

    def __init__(
        self, connection: Any, wait_for_turn: Callable[[], None], list_own_writes: ListOwnWrites = lambda _: ()
    ) -> None:
        """A subclass must call `wait_for_turn` before each request. It blocks until the rate limit allows one."""
        self.connection = connection
        self.wait_for_turn = wait_for_turn
        self.list_own_writes = list_own_writes

    def read_token(self) -> str | None:
        """Return the token that `read_token_env` names, if any. Raise SourceAuthError if the variable is unusable."""
        try:
            return read_secret(variable) if (variable := self.connection.read_token_env) else None
        except UserError as error:
            raise SourceAuthError(str(error)) from None

    @abstractmethod
    def poll(self, spec: Spec, position: str | None, seen: Callable[[], list[Item]], now: datetime) -> PollResult:
        """Return the changes since `position`. The worker calls this for each check, and when a task reads the source.

        `position` is None for the first poll, which records a baseline and reports no changes. `seen` loads the items
        that earlier polls stored. The worker applies `when contains` and `if` afterwards; the reader must apply every
        other condition and filter itself. `shared.item_lists` does that for `where`, `show` and the like.

        Raise SourceAuthError for a rejected credential, SourceRateLimitError for a rate limit, and SourceError for any
        other failure.
        """

    @abstractmethod
    def read_again(self, spec: Spec, position: str, change: Change, now: datetime) -> Change | OutdatedChange:
        """Read a changed item again, for the worker's recheck before an approved action runs.

        This catches what polling misses: a deletion, or an edit that is not watched. Return `change` if it still holds,
        an updated change if the item was edited, or OutdatedChange. `position` comes from a poll just before. Raise the
        same errors as `poll`.
        """

    @staticmethod
    @abstractmethod
    def item_to_change(item: Item) -> Change | None:
        """Return a stored item as if it had just appeared, or None if the item is only bookkeeping.

        The worker uses this to show a source to a task.
        """

    @classmethod
    def current_items(cls, spec: Spec, position: str, items: list[Item]) -> list[Change]:
        """Return the stored items on which to try a rule. Override it if they include some that `where` leaves out."""
        return list(filter(None, map(cls.item_to_change, items)))

    @staticmethod
    @abstractmethod
    def action_prompt(spec: Spec, seen: Callable[[], list[Item]]) -> str:
        """Return the part of the prompt that tells the model what to put in a verdict's `text` and `settings`.

        The worker calls this when the watch's `then` acts on the changed item.
        """

    @staticmethod
    @abstractmethod
    def build_action(spec: Spec, change: Change, verdict: Verdict) -> BaseAction | None:
        """Turn the model's verdict into an action for the worker to propose. Return None if it is empty or invalid.

        The action's target must come from `change`, never from the model.
        """

    # The following methods are optional. A task reads a source with no earlier state, and later reads it again to
    # verify its own actions.

    @staticmethod
    def task_position(spec: Spec) -> str | None:
        """Return the position from which a task polls. Override this if a baseline leaves something out."""
        return None

    @staticmethod
    def prepare_for_task(poll: PollResult, items: dict[str, Change]) -> tuple[dict[str, Change], list[str]]:
        """Return the items for a task, with the `facts` that `build_action` needs, and any lines outside the items."""
        return items, []

    @staticmethod
    def shows_action(action: BaseAction, item: str, snapshot: TaskSnapshot) -> bool | None:
        """Return whether the snapshot shows that a task's action on `item` was done, or None if it cannot show that."""
        return None

    @staticmethod
    def side_effects(action: BaseAction, item: str, old: TaskSnapshot, new: TaskSnapshot) -> set[str]:
        """Return the other keys of `marks` that the action changed, so that a task does not take them for outside
        edits.
        """
        return set()
