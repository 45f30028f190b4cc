"""The state of a task, and the data about it that the worker and the bot exchange."""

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
    BLOCKED = "blocked"  # only a person can resume it
    COMPLETED = "completed"
    FAILED = "failed"


ENDED_STATES = (TaskState.COMPLETED, TaskState.FAILED)


class PlanStep(Value):
    id: int
    title: str
    state: Literal["todo", "doing", "verified", "invalidated"] = "todo"


class BudgetUsage(Value):
    """How much of each budget has been used, apart from time."""

    cost: int = 0  # in millionths of a dollar
    steps: int = 0
    reads: int = 0
    writes: int = 0
    questions: int = 0
    refused: int = 0  # attempts outside the contract


class TaskStatus(Value):
    """What a task's Slack message shows. The worker writes it, so the bot only displays it and does not trust it."""

    title: str = ""  # the title of the Notion row that the task works on
    link: str | None = None
    plan: list[PlanStep] = []
    doing: str = ""  # the last step, what the task is waiting for, or why it is blocked or has failed
    question: str = ""  # the question that is waiting for an answer
    spent: str | None = None  # the field of TaskBudgets that is used up, if that blocks the task
    used: BudgetUsage = BudgetUsage()
    until: AwareDatetime | None = None  # when a wait ends at the latest


class TaskControls(Value):
    """People's input to a task. The bot writes it, and the task's next step applies it."""

    answers: list[str] = []  # answers to its question, or advice given on resuming; cleared once applied
    budgets: TaskBudgets | None = None  # replaces the contract's budgets once a person has extended one
    switches: int = 0  # the number of pauses and resumes; buttons from before the latest one are outdated


class TaskUpdate(Value):
    """Asks the bot to post the task's message, or to render it again from the task's row."""

    kind: Literal["task"] = "task"
    run: int


class TaskNotice(Value):
    """A reply in the thread of the task's message."""

    kind: Literal["task news"] = "task news"
    run: int
    about: Literal["milestone", "question", "artifact", "invalidated", "blocked", "completed", "failed", "steered"]
    title: str = ""
    text: str = ""
    by: UserId | None = None  # the user who steered someone else's task; `title` says how
