"""What the gate and the executor say to each other about a grant."""

from typing import Literal

from pydantic import AwareDatetime

from shared.values import Key, ShortText, Value


class GrantOffer(Value):
    """Work for the executor: a grant to claim, or one with an unknown outcome whose marker is to be looked for."""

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
    reference: Key | None = None  # what was made, for undoing it


class ActionReport(Value):
    proposal: Key
    attempt: Key | None  # none where the executor holds no claim: it declined the grant, or found a marker
    result: ActionResult
