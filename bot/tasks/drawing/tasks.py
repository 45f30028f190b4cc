"""A task's one message. The goal and the contract are the gate's; all else is the worker's word, and is quoted."""

import re
from datetime import datetime

from bot.drawing.blocks import (
    Inline,
    Json,
    Rendered,
    bold,
    channel_mention,
    footnote,
    format_time,
    line,
    link,
    quote,
    render,
    rich_text,
    styled,
    user_mention,
)
from bot.tasks import budgets
from bot.tasks.drawing.buttons import _task_buttons
from bot.tasks.states import STOPPED_PREFIX, has_open_question, is_running, spent_budget
from shared.addresses import mask_url
from shared.contracts import Contract
from shared.mandates import Mandate
from shared.spending import format_dollars
from shared.tables.tasks import Task
from shared.tasks import ENDED_STATES, PlanStep, TaskState
from shared.text import pluralise, reveal_invisible, shorten

_MAX_SHOWN_STEPS = 15
_MAX_URL_LENGTH = 2000  # a secret that is cut short may no longer look like one

_STATE_LABELS = {
    TaskState.PLANNED: "🗓️ Planned",
    TaskState.EXECUTING: "⚙️ Executing",
    TaskState.VERIFYING: "🔎 Verifying",
    TaskState.AWAITING_APPROVAL: "⏳ Awaiting approval",
    TaskState.WAITING: "💤 Waiting",
    TaskState.BLOCKED: "🚧 Blocked",
    TaskState.COMPLETED: "✅ Completed",
    TaskState.FAILED: "❌ Failed",
}
_HARMLESS_CHARACTERS = str.maketrans({"\t": "    ", "\r": "", "\xa0": " ", "\u202f": " ", "\ufe0f": ""})
_URL_PATTERN = re.compile(r"https?://[^\s<>|\"”)]+")
_STEP_ICONS = {"todo": "○", "doing": "▶", "verified": "✓", "invalidated": "↻"}


def render_task(mandate: Mandate, contract: Contract, task: Task, now: datetime) -> Rendered:
    status, running = task.status, is_running(mandate, task)
    waits = running and task.state is TaskState.WAITING and status.until and 2000 < status.until.year < 3000
    until = f" until {format_time(status.until, mandate.spec.zone)} at the latest" if waits and status.until else None
    return render(
        rich_text(
            line(bold(f"Task #{task.label}"), " for ", user_mention(mandate.owner)),
            line(sanitise_and_shorten(contract.goal, 700)),
            quote(link(status.link, sanitise_and_shorten(status.title, 200))) if task.run and status.title else None,
        ),
        rich_text(line(bold("Plan")), _render_plan(status.plan)) if status.plan else None,
        rich_text(
            line(bold(_state_label(mandate, task)), until),
            quote(sanitise_and_shorten(status.question if has_open_question(mandate, task) else status.doing, 700)),
        ),
        footnote(_format_budget_usage(contract, task, now)),
        _task_buttons(mandate, contract, task, now) if running else None,
    )


def render_task_line(mandate: Mandate, task: Task, zone: str) -> Json | None:
    plan, goal = task.status.plan, mandate.spec.title
    verified = sum(step.state == "verified" for step in plan)
    return line(
        bold(f"#{task.label} "),
        sanitise_and_shorten(" ".join(((task.run and task.status.title) or goal).split()), 100),
        " · ",
        *channel_mention(mandate.channel),
        f" · {_state_label(mandate, task)}",
        f" {format_time(task.changed_at, zone)}" if task.state in ENDED_STATES else None,
        f" · {verified} of {len(plan)} verified" if plan and task.state not in ENDED_STATES else None,
        f" · {format_dollars(int(budgets.budget_usage(task, task.changed_at)['cost']))}",
    )


def _state_label(mandate: Mandate, task: Task) -> str:
    if task.state is TaskState.FAILED and task.status.doing.startswith(STOPPED_PREFIX):
        return "⏹️ Stopped"
    if task.state in ENDED_STATES:
        return _STATE_LABELS[task.state]
    if not mandate.active:
        return "⏹️ Ended"
    return (
        "⏸️ Paused"
        if task.paused
        else "💬 Waiting for an answer"
        if has_open_question(mandate, task)
        else _STATE_LABELS[task.state]
    )


def sanitise_and_shorten(text: str, limit: int) -> str:
    return shorten(sanitise_text(shorten(text.strip(), limit + _MAX_URL_LENGTH)), limit)


def sanitise_text(text: str) -> str:
    """With hidden characters spelled out, but for those of ordinary prose, and without the secrets of addresses."""
    return reveal_invisible(
        _URL_PATTERN.sub(lambda address: mask_url(address[0]), text).translate(_HARMLESS_CHARACTERS)
    )


def _render_plan(plan: list[PlanStep]) -> Json | None:
    """A long plan is shown from just before its first open step."""
    first_open = next((index for index, step in enumerate(plan) if step.state != "verified"), len(plan))
    start = max(min(first_open - 3, len(plan) - _MAX_SHOWN_STEPS), 0)
    parts: list[Inline] = [f"✓ {pluralise(start, 'earlier step')}\n" if start else None]
    for index, step in enumerate(plan[start : start + _MAX_SHOWN_STEPS]):
        text = f"{_STEP_ICONS[step.state]} {sanitise_and_shorten(' '.join(step.title.split()), 150)}"
        parts += ["\n" * bool(index), bold(text) if step.state == "doing" else text]
        parts.append(styled(" (outdated)", "italic") if step.state == "invalidated" else None)
    later = len(plan) - start - _MAX_SHOWN_STEPS
    return quote(*parts, f"\n… and {pluralise(later, 'more step')}" if later > 0 else None)


def _format_budget_usage(contract: Contract, task: Task, now: datetime) -> str:
    used, parts = budgets.budget_usage(task, now), []
    for name, limit in budgets.current_budgets(contract, task):
        amount = format_dollars(int(used["cost"])) if name == "dollars" else f"{round(used[name], 1):,g}"
        words = f"{amount} of {budgets.format_budget(name, limit)}"
        parts.append(f"*{words}*" if name == spent_budget(task) else words)
    if refused := used["refused"]:
        parts.append(f"{refused:,g} refused as outside the contract")
    return " · ".join(parts)
