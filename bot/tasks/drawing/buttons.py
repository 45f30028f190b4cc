"""The buttons of a running task."""

from datetime import datetime

from bot.drawing.blocks import Json, button, button_row, plain_text
from bot.tasks import budgets
from bot.tasks.states import has_open_question, spent_budget
from shared.contracts import Contract
from shared.mandates import Mandate
from shared.tables.tasks import Task
from shared.tasks import TaskState
from shared.text import shorten


def _command_button(label: str, text: str) -> Json:
    """A button that stands for typing `/task TEXT`."""
    return button(label, f"task:{text.split()[0]}", text)


def _pause_resume_button(label: str, task: Task) -> Json:
    """Pause or Resume. It says what it was drawn from, so that an old one undoes nothing that came later."""
    return _command_button(label, f"{label.lower()} #{task.label}|{task.steering.switches}")


def _answer_button(task: Task) -> Json:
    return button("Answer", "answer", task.label, "primary")


def _extend_button(contract: Contract, task: Task, name: str, now: datetime) -> Json:
    """It names the new limit, so that two presses extend once."""
    limit = budgets.format_budget(
        name, budgets.extension_base(contract, task, name, now) + budgets.default_extension(contract, name)
    )
    return _command_button(shorten(f"Extend to {limit}", 75), shorten(f"extend #{task.label} to {limit}", 200)) | {
        "style": "primary"
    }


def _task_buttons(mandate: Mandate, contract: Contract, task: Task, now: datetime) -> Json | None:
    name, number = spent_budget(task), f"#{task.label}"
    sure = {
        "title": plain_text(f"Stop task {number}?"),
        "text": plain_text("It cannot be started again, and its open cards are withdrawn."),
        "confirm": plain_text("Stop it"),
        "deny": plain_text("Go back"),
        "style": "danger",
    }
    halted = task.paused or task.state is TaskState.BLOCKED
    return button_row(
        _answer_button(task) if has_open_question(mandate, task) else None,
        _extend_button(contract, task, name, now) if name else None,
        _pause_resume_button("Resume", task) if task.paused or (halted and not name) else None,
        None if halted else _pause_resume_button("Pause", task),
        _command_button("Stop", f"stop {number}") | {"style": "danger", "confirm": sure},
    )
