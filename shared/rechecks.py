"""What the gate and the worker say to each other about the fresh check of an approved proposal."""

from typing import Any, Literal

from pydantic import Field

from shared.mandates import Mandate
from shared.proposals import Evidence, ProposalBasis, WorkerRequest
from shared.text import shorten
from shared.values import Key, ShortText, Value

RecheckOutcome = Literal[
    "same",
    "changed",  # the condition still holds, with another value
    "false",  # the source no longer supports the proposal
    "missing",  # the page or the value is not there, which may be for a while only
    "failed",
]


class RecheckResult(Value):
    proposal: Key
    outcome: RecheckOutcome
    reading: ShortText = ""  # or why there is none
    retry_after: float = Field(0, ge=0)  # seconds for which the source asked to be left alone
    request: WorkerRequest | None = None  # what a check with this reading asks of the gate


class Recheck(Value):
    """Asks the worker to read again what an approved proposal rests on."""

    proposal: Key
    mandate: Mandate
    subject: Key
    basis: ProposalBasis | None  # none for a proposal of the first release
    evidence: Evidence

    def result(self, outcome: RecheckOutcome, reading: str, **more: Any) -> RecheckResult:
        return RecheckResult(proposal=self.proposal, outcome=outcome, reading=shorten(reading, 500), **more)
