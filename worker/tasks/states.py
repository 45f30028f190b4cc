"""The moves that a task's state may make, and the ways in which a step ends early."""

from dataclasses import dataclass

from shared.tables.tasks import Task
from shared.tasks import TaskState

_INTERRUPTED_STATES = {TaskState.WAITING, TaskState.BLOCKED, TaskState.FAILED}

_TRANSITIONS = {
    TaskState.PLANNED: {TaskState.EXECUTING, *_INTERRUPTED_STATES},
    TaskState.EXECUTING: {TaskState.VERIFYING, TaskState.AWAITING_APPROVAL, *_INTERRUPTED_STATES},
    TaskState.VERIFYING: {TaskState.COMPLETED, TaskState.EXECUTING, TaskState.AWAITING_APPROVAL, *_INTERRUPTED_STATES},
    TaskState.AWAITING_APPROVAL: {TaskState.EXECUTING, TaskState.VERIFYING, *_INTERRUPTED_STATES},
    TaskState.WAITING: {TaskState.EXECUTING, TaskState.VERIFYING, TaskState.AWAITING_APPROVAL, *_INTERRUPTED_STATES},
    TaskState.BLOCKED: {TaskState.EXECUTING, TaskState.FAILED},
}


def transition(task: Task, state: TaskState) -> None:
    if state is not task.state and state not in _TRANSITIONS.get(task.state, ()):
        raise RuntimeError(f"a task cannot go from {task.state} to {state}")
    task.state = state


@dataclass(eq=False)
class StepError(Exception):
    """The step came to nothing, and the model is told why. Those with the same `key` count as the same error."""

    cause: str
    key: str = ""
    retryable: bool = False  # another run might not meet it
    delay: float = 0  # seconds before the next step


class OutOfScope(StepError):
    """Of the contract."""


@dataclass(eq=False)
class TaskBlocked(Exception):
    cause: str
    spent_budget: str | None = None
    retryable: bool = False
