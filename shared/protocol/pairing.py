"""What the main database and the gate tell each other, to find out whether they belong together."""

from typing import Annotated

from pydantic import Field

from shared.errors import UserError
from shared.values import ChannelId, Id, Key, UserId, Value

_NonNegativeInt = Annotated[int, Field(ge=0, le=2**31 - 1)]


class PairingError(UserError):
    """The two databases and the keys are not one set."""

    RECOVERY_HINT = (
        "Put the right data back or correct the settings, go back to a backup with `watchgate restore FILE`, "
        "or run `watchgate reconcile`, which saves a copy and keeps only the watches that the gate knows."
    )

    def __str__(self) -> str:
        return f"{super().__str__()} {self.RECOVERY_HINT}"


class PairingStamp(Value):
    """The main database stores each new stamp first, and the gate second. So the gate's is never the newer one."""

    installation: Key  # random, and the same for as long as the two databases are used together
    generation: _NonNegativeInt


class RequestKey(Value):
    mandate: Id
    key: Key


class PairingQuery(Value):
    ledger_seq: _NonNegativeInt = 0  # the last entry that the main database has heard of
    last_request: RequestKey | None = None  # one that the main database has had an answer to
    with_mandates: bool = False


class MandateOutline(Value):
    version: int
    active: bool
    owner: UserId
    channel: ChannelId


class GatePairingState(Value):
    stamp: PairingStamp | None
    ledger_seq: int
    ledger_hash: str
    hash_at_asked_seq: str | None  # None if the ledger is shorter
    knows_last_request: bool
    last_mandate: int
    mandates: dict[int, MandateOutline]  # only when asked for
