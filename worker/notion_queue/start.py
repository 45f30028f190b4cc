"""Choosing the next card, and claiming it."""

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
from worker.notion_queue.mirror import ASSIGNEE_NAME
from worker.notion_queue.reader import QueueReader
from worker.notion_queue.state import QueueStep

RETRY_DELAY = timedelta(minutes=5)


def check_can_start(step: QueueStep) -> bool:
    queue = step.queue
    mandate = step.gate_status.mandate
    hindrance = ""
    step.due_at = None
    if not (step.watch_active and mandate.active and mandate.spec.is_notion_queue):
        return False
    if not step.gate_status.allowed and queue.allowed != mandate.version:  # its card waits for the approvers
        step.poll_again(step.last_user_action_at)
        return False
    if not step.gate_status.allowed:
        hindrance = f"Its permission has ended. Any `/watch edit {mandate.id} …` asks the approvers for a new one."
    elif has_model(step.db) is False:
        hindrance = f"No model is set up. {NO_MODEL_HINT}"
    if hindrance not in ("", queue.told):
        step.notify(f"It takes no more cards. {hindrance}")
    queue.allowed = mandate.version
    queue.told = hindrance
    return not hindrance


def assign_next_page(step: QueueStep, reader: QueueReader) -> None:
    spec = step.gate_status.mandate.spec
    assert spec.then
    board = reader.fetch_board(spec.then.target or "")
    laid = queue.detect_board_layouts(board, reader.settings)
    foci = build_filters(board, spec, _load_pinned_names(step))
    _propose_missing_columns(step, board, laid)
    pages = [page for source, layout in laid.items() for page in reader.list_unfinished(source, layout)]
    pages = [page for page in pages if page.source in laid and foci[page.source].matches(page)]
    orphans = [page for page in pages if _has_expired_assignment(page, laid[page.source], step.now)]
    for page in (*orphans, *queue.waiting_pages(pages, laid, foci)):
        claim = _new_assignment(step, page, page in orphans)
        card = reader.fetch_page(claim.board, page.id) if claim else None  # a listing may lag behind
        if claim and card and card.page.digest == page.digest:
            step.assignment, step.due_at = claim, step.now
            if claim.action == "recover":
                _recover_expired(step, claim, page, card.layout, reader.settings.retries)
            return


def _new_assignment(step: QueueStep, page: NotionPage, orphan: bool) -> QueueAssignment | None:
    mandate = step.gate_status.mandate
    assert mandate.spec.contract
    with step.db.read() as session:
        earlier = session.exec(
            select(QueueAssignment).where(QueueAssignment.page == page.id).order_by(col(QueueAssignment.id))
        ).all()
        runs = session.exec(select(func.max(QueueAssignment.run)).where(QueueAssignment.watch == mandate.id)).one()
    last = next((one for one in reversed(earlier) if one.ending != "declined"), None)
    # Notion's times are whole minutes, within which a card can leave Todo and come back just as it was.
    version = hash_of([page.edited.isoformat(), page.digest, last.id if last and not orphan else 0])[:32]
    claim = QueueAssignment(
        page=page.id,
        version=version,
        action="recover" if orphan else "run",
        watch=mandate.id,
        run=(runs or 0) + 1,
        connection=mandate.spec.using or "",
        board=page.board,
        title=page.title,
        changed_at=step.now,
        expires_at=step.now + timedelta(hours=mandate.spec.contract.budgets.hours),
    )
    if any(one.stage != "ended" or (one.version, one.action) == (version, claim.action) for one in earlier):
        return None
    if last is None:
        return claim
    if last.ending == "released" and not orphan and step.now < last.changed_at + RETRY_DELAY:
        step.due_at = min(last.changed_at + RETRY_DELAY, step.due_at or datetime.max.replace(tzinfo=UTC))
        return None
    claim.ours = last.ours
    if last.ending not in ("complete", "failed"):  # whoever puts one of those back asks for it to be done again
        claim.acted = last.acted
        claim.retries = last.retries + (last.ending == "released" and not orphan)
    elif orphan:  # only its last status is missing
        claim.ending = last.ending
        claim.cause = last.cause
    return claim


def _has_expired_assignment(page: NotionPage, layout: QueueLayout, now: datetime) -> bool:
    """Whether it bears a claim of ours that has run out, and nobody has touched it since."""
    held = {role: page.cell(column.id).text for role, column in layout.mirror_columns.items()}
    if layout.status_of(page) != layout.in_progress or not held.get("claim_expires_at"):
        return False
    end = parse_date_range(held["claim_expires_at"])[-1]
    end = end if isinstance(end, datetime) else datetime.combine(end, time.max, UTC)
    return page.edited <= end < now and (held.get("claimed_by") or ASSIGNEE_NAME).startswith(ASSIGNEE_NAME)


def _recover_expired(
    step: QueueStep, claim: QueueAssignment, page: NotionPage, layout: QueueLayout, retries: int
) -> None:
    held = {role: [page.cell(column.id).text] for role, column in layout.mirror_columns.items()}
    claim.ours = held | {"last_error": claim.ours.get("last_error", [])}
    if claim.ending:
        step.set_stage("closing")
    else:
        retry_or_fail(step, EXPIRED_CAUSE, retries)


def _propose_missing_columns(step: QueueStep, board: Board, laid: dict[str, QueueLayout]) -> None:
    mandate = step.gate_status.mandate
    then = step.gate_status.mandate.spec.then
    assert then
    assert then.target
    for source, layout in laid.items():
        if layout.missing_columns and step.queue.offered != then.target:
            where = {"connection": then.connection, "board": then.target, "source": source}
            action = AddColumns.model_validate(
                where | {"source_name": board.sources[source].name, "columns": layout.missing_columns}
            )
            reason = "With these the board would show each card's claim, retries and error. The queue works without."
            key = f"columns:{source}"
            evidence = Evidence(link=mandate.spec.link)
            step.requests.append(
                Draft(key=key, mandate=mandate.id, subject=key, action=action, reason=reason, evidence=evidence)
            )
    step.queue.offered = then.target


def _load_pinned_names(step: QueueStep) -> NameResolver:
    """So that a label is followed through a rename, as the watch's checks follow it."""
    with step.db.read() as session:
        cursor = session.get_one(Watch, step.queue.watch).cursor
    position = Cursor.model_validate_json(cursor).position if cursor else None
    pins = NotionPosition.model_validate_json(position).pins if position and '"pins"' in position else {}
    return NameResolver(pins)
