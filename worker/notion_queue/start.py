"""Choose the next row of a queue and create its assignment."""

from datetime import UTC, datetime, time, timedelta

from sqlmodel import col, func, select

from shared.integrations.notion.actions import AddColumns
from shared.integrations.notion.client.models import Board, NotionPage
from shared.integrations.notion.client.queue_layout import QueueLayout
from shared.integrations.notion.names import NameResolver
from shared.integrations.notion.properties import parse_date_range
from shared.integrations.notion.reader import queue
from shared.integrations.notion.reader.filters import build_filters
from shared.integrations.notion.state import NotionPosition
from shared.jobs.llm import NO_MODEL_HINT, has_model
from shared.protocol.proposals import Draft, Evidence
from shared.tables.notion_queue import QueueAssignment
from shared.tables.watches import Watch
from shared.values import hash_of
from worker.checks.state import Cursor
from worker.notion_queue.finish import EXPIRED_CAUSE, retry_or_fail
from worker.notion_queue.reader import QueueReader
from worker.notion_queue.state import QueueStep
from worker.notion_queue.tracking import ASSIGNEE_NAME

RETRY_DELAY = timedelta(minutes=5)


def check_can_start(step: QueueStep) -> bool:
    """Return whether the queue may take a row. If something prevents that, notify the channel once."""
    queue = step.queue
    mandate = step.gate_status.mandate
    blocker = ""
    step.due_at = None
    if not (step.watch_active and mandate.active and mandate.spec.runs_tasks):
        return False
    # The approvers have not decided on the permission yet.
    if not step.gate_status.allowed and queue.allowed != mandate.version:
        step.poll_again(step.last_user_action_at)
        return False
    if not step.gate_status.allowed:
        blocker = f"Its permission has ended. Any `/watch edit {mandate.id} …` asks the approvers for a new one."
    elif has_model(step.db) is False:
        blocker = f"No model is set up. {NO_MODEL_HINT}"
    if blocker not in ("", queue.told):
        step.notify(f"It has stopped taking rows. {blocker}")
    queue.allowed = mandate.version
    queue.told = blocker
    return not blocker


def assign_next_page(step: QueueStep, reader: QueueReader) -> None:
    """Assign a row whose claim has expired, or else the first row that is waiting."""
    spec = step.gate_status.mandate.spec
    assert spec.then
    board = reader.fetch_board(spec.then.target or "")
    layouts = queue.detect_board_layouts(board, reader.settings)
    filters = build_filters(board, spec, _load_pinned_names(step))
    _propose_missing_columns(step, board, layouts)
    pages = [page for source, layout in layouts.items() for page in reader.list_unfinished(source, layout)]
    pages = [page for page in pages if page.source in layouts and filters[page.source].matches(page)]
    expired = [page for page in pages if _has_expired_assignment(page, layouts[page.source], step.now)]
    for page in (*expired, *queue.waiting_pages(pages, layouts, filters)):
        assignment = _new_assignment(step, page, page in expired)
        # Read it again, because a listing may be out of date.
        row = reader.fetch_page(assignment.board, page.id) if assignment else None
        if assignment and row and row.page.digest == page.digest:
            step.assignment = assignment
            step.due_at = step.now
            if assignment.action == "recover":
                _recover_expired(step, assignment, page, row.layout, reader.settings.retries)
            return


def _new_assignment(step: QueueStep, page: NotionPage, is_expired: bool) -> QueueAssignment | None:
    """Return an assignment for the row, or None if it is taken, was already tried as it is, or awaits a retry."""
    mandate = step.gate_status.mandate
    assert mandate.spec.contract
    with step.db.read() as session:
        earlier = session.exec(
            select(QueueAssignment).where(QueueAssignment.page == page.id).order_by(col(QueueAssignment.id))
        ).all()
        runs = session.exec(select(func.max(QueueAssignment.run)).where(QueueAssignment.watch == mandate.id)).one()
    last = next((other for other in reversed(earlier) if other.ending != "declined"), None)
    # Notion's times are whole minutes, and within one a row can leave Todo and return unchanged. Including the last
    # assignment makes that a new version.
    version = hash_of([page.edited.isoformat(), page.digest, last.id if last and not is_expired else 0])[:32]
    assignment = QueueAssignment(
        page=page.id,
        version=version,
        action="recover" if is_expired else "run",
        watch=mandate.id,
        run=(runs or 0) + 1,
        connection=mandate.spec.using or "",
        board=page.board,
        title=page.title,
        changed_at=step.now,
        expires_at=step.now + timedelta(hours=mandate.spec.contract.budgets.hours),
    )
    if any(
        other.stage != "ended" or (other.version, other.action) == (version, assignment.action) for other in earlier
    ):
        return None
    if last is None:
        return assignment
    if last.ending == "released" and not is_expired and step.now < last.changed_at + RETRY_DELAY:
        step.due_at = min(last.changed_at + RETRY_DELAY, step.due_at or datetime.max.replace(tzinfo=UTC))
        return None
    assignment.ours = last.ours
    if last.ending not in ("complete", "failed"):  # moving a finished row back to Todo asks for a fresh run
        assignment.acted = last.acted
        assignment.retries = last.retries
        if last.ending == "released" and not is_expired:
            assignment.retries += 1
    elif is_expired:  # the run ended, and only its final status was not written
        assignment.ending = last.ending
        assignment.cause = last.cause
    return assignment


def _has_expired_assignment(page: NotionPage, layout: QueueLayout, now: datetime) -> bool:
    """Return whether the row shows an expired claim of Watchgate's, and has not been edited since it expired."""
    values = {role: page.cell(column.id).text for role, column in layout.tracking_columns.items()}
    if layout.status_of(page) != layout.in_progress or not values.get("claim_expires_at"):
        return False
    end = parse_date_range(values["claim_expires_at"])[-1]
    end = end if isinstance(end, datetime) else datetime.combine(end, time.max, UTC)
    return page.edited <= end < now and (values.get("claimed_by") or ASSIGNEE_NAME).startswith(ASSIGNEE_NAME)


def _recover_expired(
    step: QueueStep, assignment: QueueAssignment, page: NotionPage, layout: QueueLayout, retries: int
) -> None:
    values = {role: [page.cell(column.id).text] for role, column in layout.tracking_columns.items()}
    assignment.ours = values | {"last_error": assignment.ours.get("last_error", [])}
    if assignment.ending:
        step.set_stage("closing")
    else:
        retry_or_fail(step, EXPIRED_CAUSE, retries)


def _propose_missing_columns(step: QueueStep, board: Board, layouts: dict[str, QueueLayout]) -> None:
    """Propose, once for each board, to add the tracking columns that it lacks."""
    mandate = step.gate_status.mandate
    then = step.gate_status.mandate.spec.then
    assert then
    assert then.target
    for source, layout in layouts.items():
        if layout.missing_columns and step.queue.offered != then.target:
            fields = {"connection": then.connection, "board": then.target, "source": source}
            action = AddColumns.model_validate(
                fields | {"source_name": board.sources[source].name, "columns": layout.missing_columns}
            )
            reason = "These columns show each row's claim, retries and last error. The queue also works without them."
            key = f"columns:{source}"
            evidence = Evidence(link=mandate.spec.link)
            step.requests.append(
                Draft(key=key, mandate=mandate.id, subject=key, action=action, reason=reason, evidence=evidence)
            )
    step.queue.offered = then.target


def _load_pinned_names(step: QueueStep) -> NameResolver:
    """Return the watch's name resolver, so that the queue follows a renamed label as the watch's checks do."""
    with step.db.read() as session:
        cursor = session.get_one(Watch, step.queue.watch).cursor
    position = Cursor.model_validate_json(cursor).position if cursor else None
    pins = NotionPosition.model_validate_json(position).pins if position and '"pins"' in position else {}
    return NameResolver(pins)
