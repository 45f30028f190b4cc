"""A task's contract: what it is for, what it may read and propose, when it is done, and what it may use up."""

from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from shared.values import Name, Value

Phrase = Annotated[str, StringConstraints(min_length=1, max_length=500)]


class AllowedAction(Value):
    """One kind of action that may be proposed, and where."""

    action: Literal["call", "post", "email", "reply", "comment", "update", "run"]
    connection: Name
    target: Phrase | None = None  # a channel, address, folder, repository or board
    external: bool = False


class AllowedSource(Value):
    """Every page of one web host, or one repository, mail folder or Notion board."""

    source: Annotated[
        str, StringConstraints(min_length=1, max_length=2000)
    ]  # as a watch names it; a host as its root URL
    using: Name | None = None


class Criterion(Value):
    """One of the checks that define done. All but `review` are decided by code."""

    kind: Literal[
        "artifact",  # `subject` is its name, and it has all of `words`
        "read",  # `subject` is a source, or the start of one, that was really read
        "effect",  # `subject` is an action's verb, and one such action is done
        "review",  # `subject` is a statement, for a separate review of the evidence
    ]
    subject: Phrase
    words: tuple[Phrase, ...] = Field((), max_length=10)


class TaskBudgets(Value):
    """A task's budgets."""

    dollars: float = Field(3, gt=0, le=1000)
    hours: float = Field(72, gt=0, le=24 * 90)
    steps: int = Field(60, ge=1, le=2000)
    reads: int = Field(40, ge=0, le=2000)
    writes: int = Field(3, ge=0, le=200)  # proposals
    questions: int = Field(3, ge=0, le=50)


class Contract(Value):
    goal: Annotated[str, StringConstraints(min_length=1, max_length=2000)]
    non_goals: tuple[Phrase, ...] = Field((), max_length=10)
    reads: tuple[AllowedSource, ...] = Field((), max_length=20)
    actions: tuple[AllowedAction, ...] = Field((), max_length=10)
    criteria: tuple[Criterion, ...] = Field(min_length=1, max_length=12)
    budgets: TaskBudgets = TaskBudgets()
