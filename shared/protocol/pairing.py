"""The requests and responses that check whether the main database and the gate's database belong together."""

from typing import Annotated

from pydantic import Field

from shared.errors import UserError
from shared.values import ChannelId, Id, Key, UserId, Value

_NonNegativeInt = Annotated[int, Field(ge=0, le=2**31 - 1)]


class PairingError(UserError):
    """The two databases and the keys do not belong together."""

    RECOVERY_HINT = (
        "Put the right data back or correct the settings, go back to a backup with `watchgate restore FILE`, "
        "or run `watchgate reconcile`, which saves a copy and keeps only the watches that the gate knows."
    )

    def __str__(self) -> str:
        return f"{super().__str__()} {self.RECOVERY_HINT}"


class PairingStamp(Value):
    """A marker kept in both databases. The main one stores it first, so the gate's copy is never the newer one."""

    installation: Key  # random, and the same for as long as the two databases are used together
    generation: _NonNegativeInt


class RequestKey(Value):
    mandate: Id
    key: Key


class PairingQuery(Value):
    ledger_seq: _NonNegativeInt = 0  # the newest ledger entry that the main database knows of
    last_request: RequestKey | None = None  # a request that the main database records as answered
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
    mandates: dict[int, MandateOutline]  # empty unless the query sets `with_mandates`
