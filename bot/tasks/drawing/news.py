"""What a task tells in its thread."""

from bot.drawing.blocks import Drawn, Part, body, bold, buttons, code, drawn, footnote, line, quote, user, verbatim
from bot.tasks.drawing.buttons import answer_button
from bot.tasks.drawing.tasks import legible, told
from bot.tasks.states import STOPPED, spent
from shared.mandates import Mandate
from shared.tables.tasks import Task
from shared.tasks import TaskNews
from shared.text import shorten

PART, MOST_PARTS = 3500, 60
IN_THE_CHANNEL = ("blocked", "completed", "failed", "steered")


def draw_news(mandate: Mandate, task: Task, news: TaskNews) -> list[Drawn]:
    """One message, or for an artifact as many as it takes."""
    if news.about == "artifact":
        return _artifact(news)
    owner, name, number = user(mandate.owner), bold(f"task #{task.label}"), task.label
    heading: list[Part]
    after = None
    match news.about:
        case "milestone":
            heading = ["✓ ", bold("Milestone")]
        case "invalidated":
            heading = ["↻ ", bold("Outdated"), ", and to be done again"]
        case "question":
            heading, after = ["💬 ", owner, ", ", name, " asks:"], buttons(answer_button(task))
        case "blocked":
            way = (
                f"`/task extend {number}` gives it more"
                if spent(task)
                else f"`/task resume {number}` goes on, with any advice that you add"
            )
            heading = ["🚧 ", owner, ", ", name, " is blocked."]
            after = footnote(f"{way}, and `/task stop {number}` ends it.")
        case "steered":
            heading = [
                "🎛️ ",
                owner,
                ", ",
                user(news.by) if news.by else "somebody",
                f" {told(news.title, 40)} ",
                name,
                ".",
            ]
            return [drawn(body(line(*heading), quote(told(news.text, PART))))]
        case "completed":
            heading = ["✅ ", owner, ", ", name, " is completed."]
        case "failed":
            stopped = news.text.startswith(STOPPED)
            heading = ["⏹️ " if stopped else "❌ ", owner, ", ", name, " was stopped." if stopped else " has failed."]
    title, text = told(news.title, 300), told(news.text, PART)
    return [drawn(body(line(*heading), quote(bold(title), "\n" if title and text else None, text)), after)]


def _artifact(news: TaskNews) -> list[Drawn]:
    longest = PART * MOST_PARTS
    parts = _split(shorten(legible(shorten(news.text, longest)), longest))
    return [
        drawn(
            body(
                line("📄 ", code(told(news.title, 200)), f" part {number} of {len(parts)}" if parts[1:] else None),
                verbatim(part),
            )
        )
        for number, part in enumerate(parts, 1)
    ]


def _split(text: str) -> list[str]:
    """At the ends of lines, where there are any."""
    parts = []
    while len(text) > PART:
        end = text.rfind("\n", PART // 2, PART) + 1 or PART
        parts.append(text[:end])
        text = text[end:]
    return [*parts, text]
