"""The errand in which the model drafts a task's contract."""

from typing import Literal

from shared.values import Value


class ContractRequest(Value):
    kind: Literal["contracting"] = "contracting"
    user: str
    text: str
    today: str
    connections: list[str]  # those that are open to the user, each in a line


class ContractText(Value):
    """A contract in the notation of its form, as the model or a person wrote it. Nothing in it has been checked."""

    goal: str = ""
    non_goals: list[str] = []
    reads: list[str] = []
    actions: list[str] = []
    criteria: list[str] = []
    budgets: list[str] = []
