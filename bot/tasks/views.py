"""What a task tells in its thread.

A contract, whole, with nothing in it hidden.

A task's one message. The goal and the contract are the gate's; all else is the worker's word, and is quoted.

The buttons of a running task.

How a contract, a task and its news look.
"""

import re
from collections.abc import Collection
from datetime import datetime

from bot.tasks import budgets
from bot.tasks.budgets import format_budget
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
    name = spent_budget(task)
    number = f"#{task.label}"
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
    status = task.status
    running = is_running(mandate, task)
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
    used = budgets.budget_usage(task, now)
    parts = []
    for name, limit in budgets.current_budgets(contract, task):
        amount = format_dollars(int(used["cost"])) if name == "dollars" else f"{round(used[name], 1):,g}"
        words = f"{amount} of {budgets.format_budget(name, limit)}"
        parts.append(f"*{words}*" if name == spent_budget(task) else words)
    if refused := used["refused"]:
        parts.append(f"{refused:,g} refused as outside the contract")
    return " · ".join(parts)


_MAX_SHOWN_REJECTED_LINES = 8


def render_contract_draft(draft: ContractDraft) -> Rendered:
    digest = draft.content_hash
    left_out = draft.left_out
    more = f"And {len(left_out) - _MAX_SHOWN_REJECTED_LINES} more." if left_out[_MAX_SHOWN_REJECTED_LINES:] else None
    return render(
        header("Start this task?"),
        rich_text(line(bold("Goal")), quote(reveal_invisible(mask_urls_in_text(draft.contract.goal)))),
        rich_text(
            *render_contract(draft.contract, draft.suggested),
            labelled_line("Reports in", *channel_mention(draft.channel)),
        ),
        rich_text(
            line(bold("⚠️ Left out")),
            *(
                line("• ", code(reveal_invisible(one.line)), f" {reveal_invisible(one.cause).replace('`', '')}")
                for one in left_out[:_MAX_SHOWN_REJECTED_LINES]
            ),
            line(more),
        )
        if left_out
        else None,
        paragraph(bold("✉️ To be mailed, give your address under Edit."), " As it stands, the task cannot mail you.")
        if draft.needs_address
        else None,
        button_row(
            button("Start", "draft:start", digest, None if draft.needs_address else "primary"),
            button("Edit", "draft:edit", digest, "primary" if draft.needs_address else None),
            button("Cancel", "draft:cancel", digest),
        ),
        footnote("Once it has started, the contract cannot change. Each action still needs its approval."),
    )


def render_contract(contract: Contract, suggested: Collection[AllowedSource | AllowedAction] = ()) -> list[Json | None]:
    def marked(part: AllowedSource | AllowedAction) -> list[Inline]:
        return [" ⚠️ ", styled("the model's own suggestion", "italic")] if part in suggested else []

    return [
        *_render_list("Not to do", [[sanitise_text(one)] for one in contract.non_goals], ""),
        *_render_list("May read", [[*_render_readable(one), *marked(one)] for one in contract.reads], "nothing"),
        *_render_list("May propose", [[*_render_action(one), *marked(one)] for one in contract.actions], "nothing"),
        *_render_list("Done when", [_render_criterion(one) for one in contract.criteria], ""),
        labelled_line("Budgets", " · ".join(format_budget(name, amount) for name, amount in contract.budgets)),
    ]


def _render_list(name: str, entries: list[list[Inline]], none: str) -> list[Json | None]:
    if len(entries) > 1:
        return [line(bold(f"{name}:")), *(line("• ", *entry) for entry in entries)]
    return [labelled_line(name, *entries[0]) if entries else labelled_line(name, none) if none else None]


def _render_readable(one: AllowedSource) -> list[Inline]:
    if integration_of(one.source):
        return [code(sanitise_text(one.source))]
    return ["every page of ", code(reveal_invisible(one.source.rstrip("/"))), one.using and f" using {one.using}"]


def _render_action(then: AllowedAction) -> list[Inline]:
    if then.action == "call":
        return ["call ", code(then.connection)]
    if then.action == "post":
        return ["post in ", *channel_mention(then.target or ""), ", which other organisations read" * then.external]
    verb = {"reply": "reply in", "comment": "comment on"}.get(then.action, then.action)
    return [f"{verb} ", code(reveal_invisible(then.target or "")), f" through {then.connection}"]


def _render_criterion(one: Criterion) -> list[Inline]:
    subject = sanitise_text(one.subject)
    match one.kind:
        case "artifact":
            words = ", ".join(f"“{reveal_invisible(word)}”" for word in one.words)
            return [code(subject), " is written", words and f", with {words}"]
        case "read":
            return [code(subject), " was read"]
        case "effect":
            return ["an approved ", code(subject), " is done"]
        case "review":
            return [f"a review confirms: {subject}"]


_MAX_PART_LENGTH = 3500
_MAX_ARTIFACT_PARTS = 60
BROADCAST_KINDS = ("blocked", "completed", "failed", "steered")


def render_task_notification(mandate: Mandate, task: Task, news: TaskNotice) -> list[Rendered]:
    """One message, or for an artifact as many as it takes."""
    if news.about == "artifact":
        return _render_artifact(news)
    owner = user_mention(mandate.owner)
    name = bold(f"task #{task.label}")
    number = task.label
    heading: list[Inline]
    after = None
    match news.about:
        case "milestone":
            heading = ["✓ ", bold("Milestone")]
        case "invalidated":
            heading = ["↻ ", bold("Outdated"), ", and to be done again"]
        case "question":
            heading = ["💬 ", owner, ", ", name, " asks:"]
            after = button_row(_answer_button(task))
        case "blocked":
            way = (
                f"`/task extend {number}` gives it more"
                if spent_budget(task)
                else f"`/task resume {number}` goes on, with any advice that you add"
            )
            heading = ["🚧 ", owner, ", ", name, " is blocked."]
            after = footnote(f"{way}, and `/task stop {number}` ends it.")
        case "steered":
            heading = [
                "🎛️ ",
                owner,
                ", ",
                user_mention(news.by) if news.by else "somebody",
                f" {sanitise_and_shorten(news.title, 40)} ",
                name,
                ".",
            ]
            return [render(rich_text(line(*heading), quote(sanitise_and_shorten(news.text, _MAX_PART_LENGTH))))]
        case "completed":
            heading = ["✅ ", owner, ", ", name, " is completed."]
        case "failed":
            stopped = news.text.startswith(STOPPED_PREFIX)
            heading = ["⏹️ " if stopped else "❌ ", owner, ", ", name, " was stopped." if stopped else " has failed."]
    title = sanitise_and_shorten(news.title, 300)
    text = sanitise_and_shorten(news.text, _MAX_PART_LENGTH)
    return [render(rich_text(line(*heading), quote(bold(title), "\n" if title and text else None, text)), after)]


def _render_artifact(news: TaskNotice) -> list[Rendered]:
    longest = _MAX_PART_LENGTH * _MAX_ARTIFACT_PARTS
    parts = split_text(shorten(sanitise_text(shorten(news.text, longest)), longest), _MAX_PART_LENGTH)
    return [
        render(
            rich_text(
                line(
                    "📄 ",
                    code(sanitise_and_shorten(news.title, 200)),
                    f" part {number} of {len(parts)}" if parts[1:] else None,
                ),
                code_block(part),
            )
        )
        for number, part in enumerate(parts, 1)
    ]
