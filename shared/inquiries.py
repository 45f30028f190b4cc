"""What the worker may ask the gate, and the answers."""

from pydantic import AwareDatetime, Field

from shared.actions import Action
from shared.mandates import Mandate
from shared.proposals import ProposalState
from shared.values import Id, Key, Name, Value


class MandateQuery(Value):
    """The worker asks what holds for a mandate, and what became of some of its drafts."""

    mandate: Id
    keys: list[Key] = Field([], max_length=200)


class DraftOutcome(Value):
    """Of a draft's proposal, or of the latest that people made from it."""

    state: ProposalState | None  # none where the gate refused the draft, or remembered its rejection
    cause: str = ""
    action: Action | None = None  # as it stands, since people may have edited it


class MandateStatus(Value):
    mandate: Mandate
    allowed: bool  # its approvers have given their standing permission, and it still holds
    fates: dict[str, DraftOutcome]  # by key, without the drafts that have not reached the gate


class WritesQuery(Value):
    """The worker asks which actions may have been carried out through a connection since a time.

    Other connections of its kind count too. They may lead to the same issue or card, and two watches would otherwise
    answer each other's actions.
    """

    connection: Name
    since: AwareDatetime
