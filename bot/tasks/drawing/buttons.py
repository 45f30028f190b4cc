"""The buttons of a running task."""

from datetime import datetime

from bot.drawing.blocks import (
    Json,
    button,
    buttons,
    plain,
)
from bot.tasks import budgets
from bot.tasks.states import asks, spent
from shared.contracts import Contract
from shared.mandates import Mandate
from shared.tables.tasks import Task
from shared.tasks import TaskState
from shared.text import shorten


def task_button(label: str, text: str) -> Json:
    """A button that stands for typing `/task TEXT`."""
    return button(label, f"task:{text.split()[0]}", text)


def switch_button(label: str, task: Task) -> Json:
    """Pause or Resume. It says what it was drawn from, so that an old one undoes nothing that came later."""
    return task_button(label, f"{label.lower()} #{task.label}|{task.steering.switches}")


def answer_button(task: Task) -> Json:
    return button("Answer", "answer", task.label, "primary")


def extend_button(contract: Contract, task: Task, name: str, now: datetime) -> Json:
    """It names the new limit, so that two presses extend once."""
    limit = budgets.in_words(name, budgets.base(contract, task, name, now) + budgets.usual_extension(contract, name))
    return task_button(shorten(f"Extend to {limit}", 75), shorten(f"extend #{task.label} to {limit}", 200)) | {
        "style": "primary"
    }


def task_buttons(mandate: Mandate, contract: Contract, task: Task, now: datetime) -> Json | None:
    name, number = spent(task), f"#{task.label}"
    sure = {
        "title": plain(f"Stop task {number}?"),
        "text": plain("It cannot be started again, and its open cards are withdrawn."),
        "confirm": plain("Stop it"),
        "deny": plain("Go back"),
        "style": "danger",
    }
    halted = task.paused or task.state is TaskState.BLOCKED
    return buttons(
        answer_button(task) if asks(mandate, task) else None,
        extend_button(contract, task, name, now) if name else None,
        switch_button("Resume", task) if task.paused or (halted and not name) else None,
        None if halted else switch_button("Pause", task),
        task_button("Stop", f"stop {number}") | {"style": "danger", "confirm": sure},
    )
