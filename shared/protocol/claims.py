"""The requests and responses with which the executor claims a grant and reports its outcome."""

from typing import Annotated, Literal

from pydantic import AwareDatetime, StringConstraints

from shared.values import Key, ShortText, Value

MAX_REFERENCE_LENGTH = 4000


class GrantOffer(Value):
    """A grant for the executor to claim. With `reconcile`, it only looks for proof that the action was done."""

    proposal: Key
    token: str
    reconcile: bool = False
    connection: str = ""  # chooses the executor's queue, and nothing else


class ClaimRequest(Value):
    proposal: Key
    token: str
    attempt: Key


class ClaimAccepted(Value):
    deadline: AwareDatetime  # the action must have started by then


class ActionResult(Value):
    outcome: Literal["done", "not done", "unknown"]
    cause: ShortText = ""
    excerpt: Annotated[str, StringConstraints(max_length=1000)] = ""  # the start of a tool's answer, without secrets
    # Identifies what was created, for an undo: an id or, for a tool, parts of its answer as JSON.
    reference: Annotated[str, StringConstraints(pattern=r"^[ -~]+$", max_length=MAX_REFERENCE_LENGTH)] | None = None


class ActionReport(Value):
    proposal: Key
    attempt: Key | None  # None without a claim: the executor declined the grant, or found proof that it was done
    result: ActionResult
