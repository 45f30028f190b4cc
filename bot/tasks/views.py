"""Render a task's status message and buttons, its contract, and the notices in its thread.

The goal and the contract come from the gate, and a draft shows its contract in full. Everything else comes from the
worker and is untrusted, so it is sanitised and shown as a quotation.
"""

import re
from collections.abc import Collection
from datetime import datetime

from bot.tasks import budgets
from bot.tasks.budgets import format_budget
from bot.tasks.contract_parser import RejectedLine
from bot.tasks.drafts import ContractDraft
from bot.tasks.state import STOPPED_PREFIX, has_open_question, is_running, spent_budget
from bot.views.blocks import (
    Inline,
    Json,
    Rendered,
    bold,
    button,
    button_row,
    channel_mention,
    code,
    code_block,
    footnote,
    format_time,
    header,
    line,
    link,
    paragraph,
    plain_text,
    quote,
    render,
    rich_text,
    styled,
    user_mention,
)
from bot.views.watches import labelled_line
from shared.protocol.mandates import Mandate
from shared.registry import integration_of
from shared.tables.spending import format_dollars
from shared.tables.tasks import Task
from shared.tasks import ENDED_STATES, PlanStep, TaskNotice, TaskState
from shared.text import pluralise, reveal_invisible, shorten, split_text
from shared.text.url_secrets import mask_url, mask_urls_in_text
from shared.watches import AllowedAction, AllowedSource, Contract, Criterion

_MAX_SHOWN_STEPS = 15
_MAX_URL_LENGTH = 2000  # extra text kept until URLs are masked, since a truncated secret may not be recognised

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

_MAX_SHOWN_REJECTED_LINES = 8

_MAX_PART_LENGTH = 3500
_MAX_ARTIFACT_PARTS = 60
BROADCAST_KINDS = ("blocked", "completed", "failed", "steered")


def render_task(mandate: Mandate, contract: Contract, task: Task, now: datetime) -> Rendered:
    status = task.status
    running = is_running(mandate, task)
    until = None
    if running and task.state is TaskState.WAITING and status.until and 2000 < status.until.year < 3000:
        until = f" until {format_time(status.until, mandate.spec.zone)} at the latest"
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
    plan = task.status.plan
    goal = mandate.spec.title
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
    if task.paused:
        return "⏸️ Paused"
    if has_open_question(mandate, task):
        return "💬 Waiting for an answer"
    return _STATE_LABELS[task.state]


def sanitise_and_shorten(text: str, limit: int) -> str:
    return shorten(sanitise_text(shorten(text.strip(), limit + _MAX_URL_LENGTH)), limit)


def sanitise_text(text: str) -> str:
    """Mask the secrets in URLs, and spell out invisible characters except those that are common in prose."""
    return reveal_invisible(_URL_PATTERN.sub(lambda url: mask_url(url[0]), text).translate(_HARMLESS_CHARACTERS))


def _render_plan(plan: list[PlanStep]) -> Json | None:
    """Render the plan. A long one starts shortly before its first unverified step."""
    first_open = next((index for index, step in enumerate(plan) if step.state != "verified"), len(plan))
    start = max(min(first_open - 3, len(plan) - _MAX_SHOWN_STEPS), 0)
    parts: list[Inline] = [f"✓ {pluralise(start, 'earlier step')}\n" if start else None]
    for index, step in enumerate(plan[start : start + _MAX_SHOWN_STEPS]):
        text = f"{_STEP_ICONS[step.state]} {sanitise_and_shorten(' '.join(step.title.split()), 150)}"
        if index:
            parts.append("\n")
        parts.append(bold(text) if step.state == "doing" else text)
        if step.state == "invalidated":
            parts.append(styled(" (outdated)", "italic"))
    remaining = len(plan) - start - _MAX_SHOWN_STEPS
    return quote(*parts, f"\n… and {pluralise(remaining, 'more step')}" if remaining > 0 else None)


def _format_budget_usage(contract: Contract, task: Task, now: datetime) -> str:
    used = budgets.budget_usage(task, now)
    parts = []
    for name, limit in budgets.current_budgets(contract, task):
        amount = format_dollars(int(used["cost"])) if name == "dollars" else f"{round(used[name], 1):,g}"
        words = f"{amount} of {format_budget(name, limit)}"
        parts.append(f"*{words}*" if name == spent_budget(task) else words)
    if refused := used["refused"]:
        parts.append(f"{refused:,g} refused as outside the contract")
    return " · ".join(parts)


def _command_button(label: str, text: str) -> Json:
    """Return a button that has the same effect as typing `/task TEXT`."""
    return button(label, f"task:{text.split()[0]}", text)


def _pause_resume_button(label: str, task: Task) -> Json:
    """Return a Pause or Resume button. It carries the pause/resume count, so a stale one cannot undo a later change."""
    return _command_button(label, f"{label.lower()} #{task.label}|{task.steering.switches}")


def _answer_button(task: Task) -> Json:
    return button("Answer", "answer", task.label, "primary")


def _extend_button(contract: Contract, task: Task, name: str, now: datetime) -> Json:
    """Return an Extend button. It carries the new limit rather than an increment, so two presses extend only once."""
    amount = budgets.extension_base(contract, task, name, now) + budgets.default_extension(contract, name)
    limit = format_budget(name, amount)
    label = shorten(f"Extend to {limit}", 75)
    return _command_button(label, shorten(f"extend #{task.label} to {limit}", 200)) | {"style": "primary"}


def _task_buttons(mandate: Mandate, contract: Contract, task: Task, now: datetime) -> Json | None:
    spent = spent_budget(task)
    number = f"#{task.label}"
    confirm_dialog = {
        "title": plain_text(f"Stop task {number}?"),
        "text": plain_text("It cannot be started again, and its open cards are withdrawn."),
        "confirm": plain_text("Stop it"),
        "deny": plain_text("Go back"),
        "style": "danger",
    }
    halted = task.paused or task.state is TaskState.BLOCKED
    return button_row(
        _answer_button(task) if has_open_question(mandate, task) else None,
        _extend_button(contract, task, spent, now) if spent else None,
        _pause_resume_button("Resume", task) if task.paused or (halted and not spent) else None,
        None if halted else _pause_resume_button("Pause", task),
        _command_button("Stop", f"stop {number}") | {"style": "danger", "confirm": confirm_dialog},
    )


def render_contract_draft(draft: ContractDraft) -> Rendered:
    content_hash = draft.content_hash
    address_note = None
    if draft.needs_address:
        address_note = paragraph(
            bold("✉️ To get the email, give your address under Edit."), " Without it, the task cannot email you."
        )
    return render(
        header("Start this task?"),
        rich_text(line(bold("Goal")), quote(reveal_invisible(mask_urls_in_text(draft.contract.goal)))),
        rich_text(
            *render_contract(draft.contract, draft.suggested),
            labelled_line("Reports in", *channel_mention(draft.channel)),
        ),
        _render_rejected_lines(draft.left_out),
        address_note,
        button_row(
            button("Start", "draft:start", content_hash, None if draft.needs_address else "primary"),
            button("Edit", "draft:edit", content_hash, "primary" if draft.needs_address else None),
            button("Cancel", "draft:cancel", content_hash),
        ),
        footnote("Once it has started, the contract cannot change. Each action still needs its approval."),
    )


def _render_rejected_lines(rejected: list[RejectedLine]) -> Json | None:
    if not rejected:
        return None
    lines = [
        line("• ", code(reveal_invisible(entry.line)), f" {reveal_invisible(entry.cause).replace('`', '')}")
        for entry in rejected[:_MAX_SHOWN_REJECTED_LINES]
    ]
    if len(rejected) > _MAX_SHOWN_REJECTED_LINES:
        lines.append(line(f"And {len(rejected) - _MAX_SHOWN_REJECTED_LINES} more."))
    return rich_text(line(bold("⚠️ Left out")), *lines)


def render_contract(contract: Contract, suggested: Collection[AllowedSource | AllowedAction] = ()) -> list[Json | None]:
    def suggestion_mark(part: AllowedSource | AllowedAction) -> list[Inline]:
        return [" ⚠️ ", styled("the model's own suggestion", "italic")] if part in suggested else []

    return [
        *_render_list("Out of scope", [[sanitise_text(entry)] for entry in contract.non_goals], ""),
        *_render_list(
            "May read", [[*_render_readable(entry), *suggestion_mark(entry)] for entry in contract.reads], "nothing"
        ),
        *_render_list(
            "May propose", [[*_render_action(entry), *suggestion_mark(entry)] for entry in contract.actions], "nothing"
        ),
        *_render_list("Done when", [_render_criterion(entry) for entry in contract.criteria], ""),
        labelled_line("Budgets", " · ".join(format_budget(name, amount) for name, amount in contract.budgets)),
    ]


def _render_list(name: str, entries: list[list[Inline]], empty_text: str) -> list[Json | None]:
    if len(entries) > 1:
        return [line(bold(f"{name}:")), *(line("• ", *entry) for entry in entries)]
    if entries:
        return [labelled_line(name, *entries[0])]
    return [labelled_line(name, empty_text) if empty_text else None]


def _render_readable(allowed: AllowedSource) -> list[Inline]:
    if integration_of(allowed.source):
        return [code(sanitise_text(allowed.source))]
    return [
        "every page of ",
        code(reveal_invisible(allowed.source.rstrip("/"))),
        allowed.using and f" using {allowed.using}",
    ]


def _render_action(action: AllowedAction) -> list[Inline]:
    if action.action == "call":
        return ["call ", code(action.connection)]
    if action.action == "post":
        warning = ", which other organisations read" if action.external else None
        return ["post in ", *channel_mention(action.target or ""), warning]
    verb = {"reply": "reply in", "comment": "comment on"}.get(action.action, action.action)
    return [f"{verb} ", code(reveal_invisible(action.target or "")), f" through {action.connection}"]


def _render_criterion(criterion: Criterion) -> list[Inline]:
    subject = sanitise_text(criterion.subject)
    match criterion.kind:
        case "artifact":
            words = ", ".join(f"“{reveal_invisible(word)}”" for word in criterion.words)
            return [code(subject), " is written", words and f", with {words}"]
        case "read":
            return [code(subject), " was read"]
        case "effect":
            return ["an approved ", code(subject), " is done"]
        case "review":
            return [f"a review confirms: {subject}"]


def render_task_notification(mandate: Mandate, task: Task, notice: TaskNotice) -> list[Rendered]:
    """Render a notice for the task's thread. Only an artifact can take more than one message."""
    if notice.about == "artifact":
        return _render_artifact(notice)
    owner = user_mention(mandate.owner)
    name = bold(f"task #{task.label}")
    number = task.label
    heading: list[Inline]
    footer = None
    match notice.about:
        case "milestone":
            heading = ["✓ ", bold("Milestone")]
        case "invalidated":
            heading = ["↻ ", bold("Outdated"), ", and will be redone"]
        case "question":
            heading = ["💬 ", owner, ", ", name, " asks:"]
            footer = button_row(_answer_button(task))
        case "blocked":
            if spent_budget(task):
                next_step = f"`/task extend {number}` gives it more"
            else:
                next_step = f"`/task resume {number}` resumes it, with any advice that you add"
            heading = ["🚧 ", owner, ", ", name, " is blocked."]
            footer = footnote(f"{next_step}, and `/task stop {number}` ends it.")
        case "steered":
            heading = [
                "🎛️ ",
                owner,
                ", ",
                user_mention(notice.by) if notice.by else "somebody",
                f" {sanitise_and_shorten(notice.title, 40)} ",
                name,
                ".",
            ]
            return [render(rich_text(line(*heading), quote(sanitise_and_shorten(notice.text, _MAX_PART_LENGTH))))]
        case "completed":
            heading = ["✅ ", owner, ", ", name, " is completed."]
        case "failed":
            stopped = notice.text.startswith(STOPPED_PREFIX)
            heading = ["⏹️ " if stopped else "❌ ", owner, ", ", name, " was stopped." if stopped else " has failed."]
    title = sanitise_and_shorten(notice.title, 300)
    text = sanitise_and_shorten(notice.text, _MAX_PART_LENGTH)
    return [render(rich_text(line(*heading), quote(bold(title), "\n" if title and text else None, text)), footer)]


def _render_artifact(notice: TaskNotice) -> list[Rendered]:
    max_length = _MAX_PART_LENGTH * _MAX_ARTIFACT_PARTS
    parts = split_text(shorten(sanitise_text(shorten(notice.text, max_length)), max_length), _MAX_PART_LENGTH)
    return [
        render(
            rich_text(
                line(
                    "📄 ",
                    code(sanitise_and_shorten(notice.title, 200)),
                    f" part {number} of {len(parts)}" if len(parts) > 1 else None,
                ),
                code_block(part),
            )
        )
        for number, part in enumerate(parts, 1)
    ]
