"""How an action is carried out. A performer is only ever handed a verified grant."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from datetime import datetime
from typing import Any, Generic, TypeVar

from shared.grants import Grant
from shared.interfaces.reader import ListOwnWrites
from shared.protocol.claims import ActionResult
from shared.values import utcnow

A = TypeVar("A")
ACTION_TIMEOUT = 30  # seconds for one action, well before the gate calls a silent claim unknown

# The statuses with which a server turns a request away before it acts. Any other may come after the effect, such as
# a redirect to a receipt, or a proxy's time-out (408 and 499).
REJECTED_STATUSES = frozenset(range(400, 500)) - {408, 499}


class ActionHandler(ABC, Generic[A]):
    def __init__(
        self,
        grant: Grant,
        connection: Any,
        written: ListOwnWrites = lambda _: (),
        clock: Callable[[], datetime] = utcnow,
    ) -> None:
        """`written` gives the actions that were claimed on this connection since a time."""
        if type(grant) is not Grant:
            raise TypeError("only a verified grant can be acted on")
        self.grant = grant
        self.action: A = grant.action  # type: ignore[assignment]
        self.connection = connection
        self.own_writes = written
        self.clock = clock

    def check_target(self) -> None:
        """Raise a Problem if the target is no longer as the card showed it. Only reads.

        It runs before the claim, and for an action with an exclusive key again after it.
        """

    @abstractmethod
    def act(self) -> ActionResult:
        """Write, with no retry."""

    def find_marker(self) -> ActionResult | None:
        """Proof that an action with an unknown outcome was done. Finding none proves nothing."""
        return None
