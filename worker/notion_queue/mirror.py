"""What a claim comes to on its card, and what a card comes to for its task. No I/O."""

from datetime import UTC, datetime

from shared.integrations.notion.actions import WriteTaskResult, WriteTaskStatus
from shared.integrations.notion.properties import Cell, PropertyEdit, to_storable_text
from shared.integrations.notion.state import describe_page
from shared.tables.notion_queue import QueueAssignment
from shared.text import reveal_invisible, shorten
from worker.notion_queue.reader import QueuePage

ASSIGNEE_NAME = "Watchgate"
# one has to fit on a card, with the page's title
_MAX_PARAGRAPH_LENGTH = 2400
_MAX_PARAGRAPHS = 8
_UNASSIGNED_VALUES = {"claimed_by": "", "claimed_at": "", "claim_expires_at": ""}


def build_start_update(claim: QueueAssignment, card: QueuePage, now: datetime) -> WriteTaskStatus | None:
    values = {
        "claimed_by": f"{ASSIGNEE_NAME} #{claim.watch}",
        "claimed_at": _format_date(now),
        "claim_expires_at": _format_date(claim.expires_at),
        "run_id": claim.label,
        "retry_count": str(claim.retries),
        "completed_at": "",
    }
    return _build_update(claim, card, card.layout.in_progress, values if claim.retries else values | {"last_error": ""})


def build_extension_update(claim: QueueAssignment, card: QueuePage) -> WriteTaskStatus | None:
    return _build_update(claim, card, None, {"claim_expires_at": _format_date(claim.expires_at)})


def build_finish_update(claim: QueueAssignment, card: QueuePage, now: datetime) -> WriteTaskStatus | None:
    layout = card.layout
    error = {"last_error": shorten(" ".join(to_storable_text(claim.cause).split()), 400)}
    match claim.ending:
        case "complete":
            goal = layout.complete
            values = {"claim_expires_at": "", "completed_at": _format_date(now), "last_error": ""}
        case "failed":
            goal = layout.failed or layout.in_progress
            values = {"claim_expires_at": ""} | error
        case "released":
            goal = layout.todo
            values = _UNASSIGNED_VALUES | error | {"retry_count": str(claim.retries + 1)}
        case _:
            return _build_update(claim, card, None, _UNASSIGNED_VALUES)
    if card.status not in (layout.in_progress, goal):
        return _build_update(claim, card, None, _UNASSIGNED_VALUES)
    return _build_update(claim, card, goal, values)


def page_has_assignment(claim: QueueAssignment, card: QueuePage) -> bool:
    """Whether the card bears this very claim."""
    column = card.layout.mirror_columns.get("run_id")
    return column is not None and card.page.cell(column.id).text == claim.label


def build_result_write(claim: QueueAssignment, card: QueuePage) -> WriteTaskResult:
    where = {"connection": claim.connection, "board": claim.board, "page": claim.page, "title": card.page.title}
    return WriteTaskResult.model_validate(where | {"text": claim.result[0]})


def result_paragraphs(label: str, summary: str, artifacts: dict[str, str]) -> list[str]:
    text = "\n\n".join([summary, *(f"{name}:\n{content}" for name, content in artifacts.items())])
    pieces = list[str]()
    rest = to_storable_text(text).expandtabs(4).replace("\r", "").strip()
    while rest and len(pieces) < _MAX_PARAGRAPHS:
        end = _MAX_PARAGRAPH_LENGTH
        while len(reveal_invisible(rest[:end])) > _MAX_PARAGRAPH_LENGTH:
            end //= 2
        if len(rest) > end:
            end = max(rest.rfind("\n", end // 2, end), 0) or max(rest.rfind(" ", end // 2, end), 0) or end
        pieces.append(rest[:end].rstrip())
        rest = rest[end:].lstrip()
    if rest:
        pieces[-1] += "\n(The rest is in the task's thread in Slack.)"
    numbers = [f" ({one} of {len(pieces)})" * (len(pieces) > 1) for one in range(1, len(pieces) + 1)]
    return [f"{ASSIGNEE_NAME}, run {label}{number}: {piece}" for number, piece in zip(numbers, pieces, strict=True)]


def build_task_brief(claim: QueueAssignment, card: QueuePage, body: str) -> str:
    own = [card.layout.status, *card.layout.mirror_columns.values()]
    theirs = {id_: column for id_, column in card.source.columns.items() if column not in own}
    parts = [describe_page(card.page, card.source.model_copy(update={"columns": theirs})), body]
    if claim.acted:
        lead = "An earlier run for this card has carried out these actions, or may have. This run can propose none."
        parts.insert(0, "\n".join([lead, *claim.acted]))
    return "\n\n".join(filter(None, parts))


def _build_update(
    claim: QueueAssignment, card: QueuePage, goal: str | None, values: dict[str, str]
) -> WriteTaskStatus | None:
    """Leaves out each cell that holds a person's words, and notes in the claim what the others may hold from now on."""
    page = card.page
    status = card.layout.status
    edits = []
    wanted = [(status, Cell(names=(status.options[goal],), ids=(goal,)))] if goal else []
    for role, text in values.items():
        if column := card.layout.mirror_columns.get(role):
            held = page.cell(column.id).text
            if held in ("", "0", *claim.ours.get(role, ())):  # a template may start a number at 0
                wanted.append((column, Cell(names=(text,) if text else ())))
                claim.ours = claim.ours | {role: [held, text]}
    for column, new in wanted:
        if (old := page.cell(column.id)).key != new.key:
            edits.append(PropertyEdit(column=column.id, name=column.name, type=column.type, old=old, new=new))
    if not edits:
        return None
    return WriteTaskStatus(
        connection=claim.connection, board=claim.board, page=page.id, title=page.title, edits=tuple(edits)
    )


def _format_date(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(" ", "minutes")
