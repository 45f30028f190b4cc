"""What a task's row says that people can do for it now."""

from bot.tasks import budgets
from shared.mandates import Mandate
from shared.tables.tasks import Task
from shared.tasks import ENDED_STATES, TaskState

STOPPED_PREFIX = "Stopped by "  # how the status of a task begins that a person has stopped


def is_running(mandate: Mandate, task: Task) -> bool:
    return mandate.active and task.state not in ENDED_STATES


def has_open_question(mandate: Mandate, task: Task) -> bool:
    return is_running(mandate, task) and bool(task.status.question) and not task.steering.answers


def spent_budget(task: Task) -> str | None:
    """The budget that blocks it."""
    return task.status.spent if task.state is TaskState.BLOCKED and task.status.spent in budgets.BUDGET_NAMES else None
