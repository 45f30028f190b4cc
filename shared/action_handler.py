"""The base class for code that carries out an action. A handler accepts only a verified grant."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from datetime import datetime
from typing import Any, Generic, TypeVar

from shared.grants import Grant
from shared.interfaces.reader import ListOwnWrites
from shared.protocol.claims import ActionResult
from shared.values import utcnow

A = TypeVar("A")
ACTION_TIMEOUT = 30  # seconds; well below the time after which the gate marks an unreported claim as unknown

# Statuses that mean that the server rejected the request without acting on it. Any other status may follow the effect,
# such as a redirect to a receipt or a proxy's timeout (408 and 499).
REJECTED_STATUSES = frozenset(range(400, 500)) - {408, 499}


class ActionHandler(ABC, Generic[A]):
    def __init__(
        self,
        grant: Grant,
        connection: Any,
        own_writes: ListOwnWrites = lambda _: (),
        clock: Callable[[], datetime] = utcnow,
    ) -> None:
        """`own_writes` returns the actions that were claimed on this connection since a given time."""
        if type(grant) is not Grant:
            raise TypeError("only a verified grant can be acted on")
        self.grant = grant
        self.action: A = grant.action  # type: ignore[assignment]
        self.connection = connection
        self.own_writes = own_writes
        self.clock = clock

    def check_target(self) -> None:
        """Raise UserError if the target is no longer as the card showed it. This must not write.

        It runs before the claim, and again after it if the action has an exclusive key.
        """

    @abstractmethod
    def act(self) -> ActionResult:
        """Carry out the action, without retries."""

    def close(self) -> None:
        """Release what `check_target` has opened. The executor always calls this, also if it did not act."""

    def find_marker(self) -> ActionResult | None:
        """Look for proof that an action with an unknown outcome was done. None means that it is still unknown.

        A marker is something that `act` leaves at the destination and that identifies this action, such as an email's
        Message-ID or the metadata of a Slack message. Without one, the handler looks for what was written.
        """
        return None
