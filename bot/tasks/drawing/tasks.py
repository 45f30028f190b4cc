"""A task's one message. The goal and the contract are the gate's; all else is the worker's word, and is quoted."""

import re
from datetime import datetime

from bot.drawing.blocks import (
    Drawn,
    Json,
    Part,
    body,
    bold,
    drawn,
    footnote,
    line,
    link,
    moment,
    place,
    quote,
    styled,
    user,
)
from bot.tasks import budgets
from bot.tasks.drawing.buttons import task_buttons
from bot.tasks.states import STOPPED, asks, is_running, spent
from shared.addresses import without_secrets
from shared.contracts import Contract
from shared.mandates import Mandate
from shared.spending import dollars
from shared.tables.tasks import Task
from shared.tasks import ENDED, Step, TaskState
from shared.text import count, shorten, visible

MOST_STEPS = 15
LONGEST_ADDRESS = 2000  # a secret that is cut short may no longer look like one

_STATES = {
    TaskState.PLANNED: "🗓️ Planned",
    TaskState.EXECUTING: "⚙️ Executing",
    TaskState.VERIFYING: "🔎 Verifying",
    TaskState.AWAITING_APPROVAL: "⏳ Awaiting approval",
    TaskState.WAITING: "💤 Waiting",
    TaskState.BLOCKED: "🚧 Blocked",
    TaskState.COMPLETED: "✅ Completed",
    TaskState.FAILED: "❌ Failed",
}
_ORDINARY = str.maketrans({"\t": "    ", "\r": "", "\xa0": " ", "\u202f": " ", "\ufe0f": ""})
_ADDRESS = re.compile(r"https?://[^\s<>|\"”)]+")
_MARKS = {"todo": "○", "doing": "▶", "verified": "✓", "invalidated": "↻"}


def draw_task(mandate: Mandate, contract: Contract, task: Task, now: datetime) -> Drawn:
    status, running = task.status, is_running(mandate, task)
    waits = running and task.state is TaskState.WAITING and status.until and 2000 < status.until.year < 3000
    until = f" until {moment(status.until, mandate.spec.zone)} at the latest" if waits and status.until else None
    return drawn(
        body(
            line(bold(f"Task #{task.label}"), " for ", user(mandate.owner)),
            line(told(contract.goal, 700)),
            quote(link(status.link, told(status.title, 200))) if task.run and status.title else None,
        ),
        body(line(bold("Plan")), _plan(status.plan)) if status.plan else None,
        body(
            line(bold(state(mandate, task)), until),
            quote(told(status.question if asks(mandate, task) else status.doing, 700)),
        ),
        footnote(_spending(contract, task, now)),
        task_buttons(mandate, contract, task, now) if running else None,
    )


def draw_line(mandate: Mandate, task: Task, zone: str) -> Json | None:
    plan, goal = task.status.plan, mandate.spec.title
    verified = sum(step.state == "verified" for step in plan)
    return line(
        bold(f"#{task.label} "),
        told(" ".join(((task.run and task.status.title) or goal).split()), 100),
        " · ",
        *place(mandate.channel),
        f" · {state(mandate, task)}",
        f" {moment(task.changed_at, zone)}" if task.state in ENDED else None,
        f" · {verified} of {len(plan)} verified" if plan and task.state not in ENDED else None,
        f" · {dollars(int(budgets.used(task, task.changed_at)['cost']))}",
    )


def state(mandate: Mandate, task: Task) -> str:
    if task.state is TaskState.FAILED and task.status.doing.startswith(STOPPED):
        return "⏹️ Stopped"
    if task.state in ENDED:
        return _STATES[task.state]
    if not mandate.active:
        return "⏹️ Ended"
    return "⏸️ Paused" if task.paused else "💬 Waiting for an answer" if asks(mandate, task) else _STATES[task.state]


def told(text: str, limit: int) -> str:
    return shorten(legible(shorten(text.strip(), limit + LONGEST_ADDRESS)), limit)


def legible(text: str) -> str:
    """With hidden characters spelled out, but for those of ordinary prose, and without the secrets of addresses."""
    return visible(_ADDRESS.sub(lambda address: without_secrets(address[0]), text).translate(_ORDINARY))


def _plan(plan: list[Step]) -> Json | None:
    """A long plan is shown from just before its first open step."""
    first_open = next((index for index, step in enumerate(plan) if step.state != "verified"), len(plan))
    start = max(min(first_open - 3, len(plan) - MOST_STEPS), 0)
    parts: list[Part] = [f"✓ {count(start, 'earlier step')}\n" if start else None]
    for index, step in enumerate(plan[start : start + MOST_STEPS]):
        text = f"{_MARKS[step.state]} {told(' '.join(step.title.split()), 150)}"
        parts += ["\n" * bool(index), bold(text) if step.state == "doing" else text]
        parts.append(styled(" (outdated)", "italic") if step.state == "invalidated" else None)
    later = len(plan) - start - MOST_STEPS
    return quote(*parts, f"\n… and {count(later, 'more step')}" if later > 0 else None)


def _spending(contract: Contract, task: Task, now: datetime) -> str:
    used, parts = budgets.used(task, now), []
    for name, limit in budgets.allowed(contract, task):
        amount = dollars(int(used["cost"])) if name == "dollars" else f"{round(used[name], 1):,g}"
        words = f"{amount} of {budgets.in_words(name, limit)}"
        parts.append(f"*{words}*" if name == spent(task) else words)
    if refused := used["refused"]:
        parts.append(f"{refused:,g} refused as outside the contract")
    return " · ".join(parts)
