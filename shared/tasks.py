"""Tasks: where one stands, and what the worker and the bot tell each other of it."""

from enum import StrEnum
from typing import Literal

from pydantic import AwareDatetime

from shared.values import UserId, Value
from shared.watches import TaskBudgets


class TaskState(StrEnum):
    PLANNED = "planned"
    EXECUTING = "executing"
    VERIFYING = "verifying"
    AWAITING_APPROVAL = "awaiting approval"
    WAITING = "waiting"  # for a time, an answer, or a change in a source
    BLOCKED = "blocked"  # only a person can get it going again
    COMPLETED = "completed"
    FAILED = "failed"


ENDED_STATES = (TaskState.COMPLETED, TaskState.FAILED)


class PlanStep(Value):
    id: int
    title: str
    state: Literal["todo", "doing", "verified", "invalidated"] = "todo"


class BudgetUsage(Value):
    """Of each budget but time."""

    cost: int = 0  # in millionths of a dollar
    steps: int = 0
    reads: int = 0
    writes: int = 0
    questions: int = 0
    refused: int = 0  # attempts outside the contract


class TaskStatus(Value):
    """What a task's message shows. The worker writes it, so it is only ever shown."""

    title: str = ""  # of the Notion card that it works on
    link: str | None = None
    plan: list[PlanStep] = []
    doing: str = ""  # the last step, what it waits for, or why it is blocked or has failed
    question: str = ""  # that waits for an answer
    spent: str | None = None  # the field of Allowance that blocks it
    used: BudgetUsage = BudgetUsage()
    until: AwareDatetime | None = None  # when a wait ends at the latest


class TaskControls(Value):
    """What people have told a task. The bot writes it, and the next step takes it up."""

    answers: list[str] = []  # to its question, or as advice on resuming; emptied once taken
    budgets: TaskBudgets | None = None  # in place of the contract's, once a person has extended one
    switches: int = 0  # how often people have paused or resumed it. A button from before the last time is outdated


class TaskUpdate(Value):
    """Have the task's one message posted, or drawn anew from its row."""

    kind: Literal["task"] = "task"
    run: int


class TaskNotice(Value):
    """For the thread of that message."""

    kind: Literal["task news"] = "task news"
    run: int
    about: Literal["milestone", "question", "artifact", "invalidated", "blocked", "completed", "failed", "steered"]
    title: str = ""
    text: str = ""
    by: UserId | None = None  # who has steered somebody else's task; `title` says how
