"""Tasks. The model proposes the next step; this code owns the goal, the state, the budgets and the right to stop."""

from worker.tasks.lifecycle import TaskOutcome, create_task, load_task_outcome, stop_task

__all__ = ["TaskOutcome", "create_task", "load_task_outcome", "stop_task"]
