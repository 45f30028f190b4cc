"""Build the writes that show an assignment's progress on its row, and the task's brief from the row. No I/O."""

from datetime import UTC, datetime

from shared.integrations.notion.actions import WriteTaskResult, WriteTaskStatus
from shared.integrations.notion.properties import Cell, PropertyEdit, to_storable_text
from shared.integrations.notion.state import describe_page
from shared.tables.notion_queue import QueueAssignment
from shared.text import reveal_invisible, shorten
from worker.notion_queue.reader import QueuePage

ASSIGNEE_NAME = "Watchgate"
# A paragraph must fit on an approval card, together with the page's title.
_MAX_PARAGRAPH_LENGTH = 2400
_MAX_PARAGRAPHS = 8
_UNASSIGNED_VALUES = {"claimed_by": "", "claimed_at": "", "claim_expires_at": ""}


def build_start_update(assignment: QueueAssignment, row: QueuePage, now: datetime) -> WriteTaskStatus | None:
    values = {
        "claimed_by": f"{ASSIGNEE_NAME} #{assignment.watch}",
        "claimed_at": _format_date(now),
        "claim_expires_at": _format_date(assignment.expires_at),
        "run_id": assignment.label,
        "retry_count": str(assignment.retries),
        "completed_at": "",
    }
    if not assignment.retries:
        values["last_error"] = ""
    return _build_update(assignment, row, row.layout.in_progress, values)


def build_extension_update(assignment: QueueAssignment, row: QueuePage) -> WriteTaskStatus | None:
    return _build_update(assignment, row, None, {"claim_expires_at": _format_date(assignment.expires_at)})


def build_finish_update(assignment: QueueAssignment, row: QueuePage, now: datetime) -> WriteTaskStatus | None:
    """Return the write that sets the row's final status. A row that someone has moved keeps its status."""
    layout = row.layout
    error = {"last_error": shorten(" ".join(to_storable_text(assignment.cause).split()), 400)}
    match assignment.ending:
        case "complete":
            new_status = layout.complete
            values = {"claim_expires_at": "", "completed_at": _format_date(now), "last_error": ""}
        case "failed":
            new_status = layout.failed or layout.in_progress
            values = {"claim_expires_at": ""} | error
        case "released":
            new_status = layout.todo
            values = _UNASSIGNED_VALUES | error | {"retry_count": str(assignment.retries + 1)}
        case _:
            return _build_update(assignment, row, None, _UNASSIGNED_VALUES)
    if row.status not in (layout.in_progress, new_status):
        return _build_update(assignment, row, None, _UNASSIGNED_VALUES)
    return _build_update(assignment, row, new_status, values)


def page_has_assignment(assignment: QueueAssignment, row: QueuePage) -> bool:
    """Return whether the row's run id is that of this assignment."""
    column = row.layout.tracking_columns.get("run_id")
    return column is not None and row.page.cell(column.id).text == assignment.label


def build_result_write(assignment: QueueAssignment, row: QueuePage) -> WriteTaskResult:
    fields = {
        "connection": assignment.connection,
        "board": assignment.board,
        "page": assignment.page,
        "title": row.page.title,
    }
    return WriteTaskResult.model_validate(fields | {"text": assignment.result[0]})


def result_paragraphs(label: str, summary: str, artifacts: dict[str, str]) -> list[str]:
    """Split a task's result into numbered paragraphs, each of which is appended by one action."""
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
    total = len(pieces)
    numbers = [f" ({index} of {total})" if total > 1 else "" for index in range(1, total + 1)]
    return [f"{ASSIGNEE_NAME}, run {label}{number}: {piece}" for number, piece in zip(numbers, pieces, strict=True)]


def build_task_brief(assignment: QueueAssignment, row: QueuePage, body: str) -> str:
    """Return the text that the model is given about the row, including what earlier runs have done."""
    queue_columns = [row.layout.status, *row.layout.tracking_columns.values()]
    other_columns = {id_: column for id_, column in row.source.columns.items() if column not in queue_columns}
    parts = [describe_page(row.page, row.source.model_copy(update={"columns": other_columns})), body]
    if assignment.acted:
        warning = "An earlier run for this card has carried out these actions, or may have. This run can propose none."
        parts.insert(0, "\n".join([warning, *assignment.acted]))
    return "\n\n".join(filter(None, parts))


def _build_update(
    assignment: QueueAssignment, row: QueuePage, new_status: str | None, values: dict[str, str]
) -> WriteTaskStatus | None:
    """Return a write that sets the status and tracking columns, or None if nothing would change.

    Cells that a person has filled in are left alone. For the others, the old and the new value are both recorded in
    `assignment.ours`, because the write may or may not happen.
    """
    page = row.page
    status = row.layout.status
    edits = []
    wanted = [(status, Cell(names=(status.options[new_status],), ids=(new_status,)))] if new_status else []
    for role, text in values.items():
        if column := row.layout.tracking_columns.get(role):
            current = page.cell(column.id).text
            if current in ("", "0", *assignment.ours.get(role, ())):  # a template may start a number at 0
                wanted.append((column, Cell(names=(text,) if text else ())))
                assignment.ours = assignment.ours | {role: [current, text]}
    for column, new in wanted:
        if (old := page.cell(column.id)).key != new.key:
            edits.append(PropertyEdit(column=column.id, name=column.name, type=column.type, old=old, new=new))
    if not edits:
        return None
    return WriteTaskStatus(
        connection=assignment.connection, board=assignment.board, page=page.id, title=page.title, edits=tuple(edits)
    )


def _format_date(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(" ", "minutes")
