"""What a task tells in its thread."""

from bot.drawing.blocks import (
    Inline,
    Rendered,
    bold,
    button_row,
    code,
    code_block,
    footnote,
    line,
    quote,
    render,
    rich_text,
    user_mention,
)
from bot.tasks.drawing.buttons import _answer_button
from bot.tasks.drawing.tasks import sanitise_and_shorten, sanitise_text
from bot.tasks.states import STOPPED_PREFIX, spent_budget
from shared.mandates import Mandate
from shared.tables.tasks import Task
from shared.tasks import TaskNotice
from shared.text import shorten

_MAX_PART_LENGTH, _MAX_ARTIFACT_PARTS = 3500, 60
BROADCAST_KINDS = ("blocked", "completed", "failed", "steered")


def render_task_notification(mandate: Mandate, task: Task, news: TaskNotice) -> list[Rendered]:
    """One message, or for an artifact as many as it takes."""
    if news.about == "artifact":
        return _render_artifact(news)
    owner, name, number = user_mention(mandate.owner), bold(f"task #{task.label}"), task.label
    heading: list[Inline]
    after = None
    match news.about:
        case "milestone":
            heading = ["✓ ", bold("Milestone")]
        case "invalidated":
            heading = ["↻ ", bold("Outdated"), ", and to be done again"]
        case "question":
            heading, after = ["💬 ", owner, ", ", name, " asks:"], button_row(_answer_button(task))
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
    title, text = sanitise_and_shorten(news.title, 300), sanitise_and_shorten(news.text, _MAX_PART_LENGTH)
    return [render(rich_text(line(*heading), quote(bold(title), "\n" if title and text else None, text)), after)]


def _render_artifact(news: TaskNotice) -> list[Rendered]:
    longest = _MAX_PART_LENGTH * _MAX_ARTIFACT_PARTS
    parts = _split_into_parts(shorten(sanitise_text(shorten(news.text, longest)), longest))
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


def _split_into_parts(text: str) -> list[str]:
    """At the ends of lines, where there are any."""
    parts = []
    while len(text) > _MAX_PART_LENGTH:
        end = text.rfind("\n", _MAX_PART_LENGTH // 2, _MAX_PART_LENGTH) + 1 or _MAX_PART_LENGTH
        parts.append(text[:end])
        text = text[end:]
    return [*parts, text]
