"""The requests and responses with which the executor claims a grant and reports its outcome."""

from typing import Literal

from pydantic import AwareDatetime

from shared.values import Key, ShortText, Value


class GrantOffer(Value):
    """A grant for the executor to claim. With `reconcile`, it only looks for proof that the action was done."""

    proposal: Key
    token: str
    reconcile: bool = False


class ClaimRequest(Value):
    proposal: Key
    token: str
    attempt: Key


class ClaimAccepted(Value):
    deadline: AwareDatetime  # the action must have started by then


class ActionResult(Value):
    outcome: Literal["done", "not done", "unknown"]
    cause: ShortText = ""
    reference: Key | None = None  # the id of what was created, for an undo


class ActionReport(Value):
    proposal: Key
    attempt: Key | None  # None without a claim: the executor declined the grant, or found proof that it was done
    result: ActionResult
