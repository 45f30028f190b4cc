"""The lists on the admin pages. Each has a query, and a function that turns a row into table cells."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa
from sqlmodel import Session, col

from bot.web.admin import dead_letters
from shared.jobs.lateness import OVERDUE_AFTER
from shared.tables.digests import DigestMessage
from shared.tables.notion_queue import QueueAssignment
from shared.tables.queues import GateRequestRow, Outbox
from shared.tables.spending import ModelCall, format_dollars
from shared.tables.tasks import TASK_FIRST_DUE_AT, Task
from shared.tables.watches import CheckRow, ConnectionState, Watch
from shared.tasks import TaskState
from shared.text.url_secrets import mask_urls_in_text

_BOARD_WRITE_OVERDUE = timedelta(minutes=15)
MIN_REPEATED_FAILURES = 3
DAY = timedelta(days=1)
WEEK = timedelta(days=7)

Cell = str | int | datetime | None
Cells = tuple[Cell, ...]


@dataclass(frozen=True)
class AdminList:
    title: str
    description: str
    headings: tuple[str, ...]
    query: Callable[[datetime], sa.Select[Any]]
    cells: Callable[[Session, sa.Row[Any]], Cells]
    shows_problems: bool = True  # any row in the list needs attention

    def count(self, session: Session, now: datetime) -> int:
        rows = self.query(now).order_by(None).subquery()
        return session.connection().execute(sa.select(sa.func.count()).select_from(rows)).scalar_one()

    def page(self, session: Session, now: datetime, start: int, size: int) -> list[Cells]:
        rows = session.connection().execute(self.query(now).offset(start).limit(size)).all()
        return [tuple(map(_without_secrets, self.cells(session, row))) for row in rows]


def _without_secrets(cell: Cell) -> Cell:
    """Mask the secrets in URLs, which a task's goal, a Notion page's title or an error may quote."""
    return mask_urls_in_text(cell) if isinstance(cell, str) else cell


def _watch_label(session: Session, number: int | str | None) -> str:
    watch = session.get(Watch, int(number)) if str(number).isdecimal() and number else None
    if watch:
        return f"#{number} {watch.spec.title}"
    return f"#{number}" if number else "no watch"


def _stuck_tasks_query(now: datetime) -> sa.Select[Any]:
    stuck = (col(Task.state) == TaskState.BLOCKED) | (
        col(Task.due_at).is_not(None) & (now - OVERDUE_AFTER > TASK_FIRST_DUE_AT)
    )
    return sa.select(col(Task.id)).where(stuck, ~col(Task.paused)).order_by(col(Task.changed_at), col(Task.id))


def _stuck_task_cells(session: Session, row: sa.Row[Any]) -> tuple[str, str, str, datetime | None]:
    task = session.get_one(Task, row.id)
    name = f"#{task.label} {task.status.title}"
    if task.state is TaskState.BLOCKED:
        return name, task.state, task.status.doing, task.changed_at
    first_due = session.scalar(sa.select(TASK_FIRST_DUE_AT).where(col(Task.id) == task.id))
    return name, task.state, "No worker has taken its next step.", first_due


def _stuck_assignments_query(now: datetime) -> sa.Select[Any]:
    """Select claims that are expired or stuck. Every stage except `running` takes only a write or two to the board."""
    is_overdue = (col(QueueAssignment.stage) != "running") & (
        col(QueueAssignment.changed_at) < now - _BOARD_WRITE_OVERDUE
    )
    stuck = sa.select(QueueAssignment).where(
        sa.text("stage != 'ended'"), is_overdue | (col(QueueAssignment.expires_at) < now)
    )
    return stuck.order_by(col(QueueAssignment.changed_at), col(QueueAssignment.id))


def _stuck_assignment_cells(_: Session, row: sa.Row[Any]) -> tuple[str, str, str, int, datetime, datetime]:
    return f"#{row.watch}.{row.run} {row.title}", row.connection, row.stage, row.tries, row.changed_at, row.expires_at


def _dead_letter_cells(session: Session, row: sa.Row[Any]) -> Cells:
    dead_letter = dead_letters.load_dead_letter(session, row)
    return dead_letter.id, _watch_label(session, dead_letter.watch), dead_letter.error, dead_letter.at


def _paused_connections_query(now: datetime) -> sa.Select[Any]:
    paused = col(ConnectionState.refused_at).is_not(None) | (col(ConnectionState.spared_until) > now)
    return sa.select(ConnectionState).where(paused).order_by(col(ConnectionState.name))


def _connection_cells(_: Session, row: sa.Row[Any]) -> Cells:
    if row.refused_at:
        return row.name, "Its credential was refused. Fix it, and restart.", row.refused_at, None
    return row.name, "The service asked for fewer requests.", None, row.spared_until


def _failed_checks_query(now: datetime) -> sa.Select[Any]:
    failed = col(CheckRow.outcome) == sa.literal_column("'failed'")  # a literal, so that the partial index is used
    return (
        sa.select(CheckRow)
        .where(failed, col(CheckRow.at) > now - DAY)
        .order_by(col(CheckRow.at).desc(), col(CheckRow.watch_id))
    )


def _retried_work_query(_: datetime) -> sa.Select[Any]:
    def select_kind(kind: str, subject: Any, failures: Any, due: Any, error: Any) -> Any:
        columns = sa.literal(kind).label("kind"), sa.cast(subject, sa.Text).label("subject"), failures.label("failures")
        listed = sa.select(*columns, due.label("due"), sa.cast(error, sa.Text).label("error"))
        return listed.where(due.is_not(None), failures >= MIN_REPEATED_FAILURES)

    rows = sa.union_all(
        select_kind("message", Outbox.mandate, Outbox.failures, Outbox.due_at, Outbox.error),
        select_kind(
            "draft", GateRequestRow.mandate, GateRequestRow.failures, GateRequestRow.due_at, GateRequestRow.error
        ),
        select_kind("digest", DigestMessage.channel, DigestMessage.failures, DigestMessage.due_at, DigestMessage.error),
        select_kind("judgement", Watch.id, Watch.judge_failures, Watch.judge_at, "The model is not responding."),
        select_kind("check", Watch.id, Watch.failures, Watch.due_at, ""),
    ).subquery()
    return sa.select(rows).order_by(rows.c.failures.desc(), rows.c.kind, rows.c.subject)


def _retried_work_cells(session: Session, row: sa.Row[Any]) -> Cells:
    last = None
    if row.kind == "check":
        last = session.get(CheckRow, (int(row.subject), session.get_one(Watch, int(row.subject)).checks))
    subject = f"channel {row.subject}" if row.kind == "digest" else _watch_label(session, row.subject)
    return row.kind, subject, last.detail if last else row.error, row.failures, row.due


def _costliest_calls_query(now: datetime) -> sa.Select[Any]:
    calls = sa.select(ModelCall).where(col(ModelCall.at) > now - WEEK, col(ModelCall.cost) > 0)
    return calls.order_by(col(ModelCall.cost).desc(), col(ModelCall.id))


def _model_call_cells(session: Session, row: sa.Row[Any]) -> Cells:
    input_tokens = row.input_tokens + row.cache_read_tokens + row.cache_write_tokens
    purpose = row.purpose if row.outcome == "answered" else f"{row.purpose} ({row.outcome})"
    return (
        format_dollars(row.cost),
        _watch_label(session, row.watch_id),
        purpose,
        row.model,
        input_tokens,
        row.output_tokens,
        row.at,
    )


def _active_watches_query(_: datetime) -> sa.Select[Any]:
    return sa.select(col(Watch.id)).where(col(Watch.state) == "active").order_by(col(Watch.id).desc())


def _watch_cells(session: Session, row: sa.Row[Any]) -> Cells:
    watch = session.get_one(Watch, row.id)
    last = session.get(CheckRow, (watch.id, watch.checks))
    checked = (last.outcome, last.at) if last else ("not yet", None)
    return _watch_label(session, watch.id), watch.reading, watch.owner, *checked, watch.planned_at


LISTS = {
    "dead-letters": AdminList(
        "Dead letters",
        "These are not retried until you run watchgate retry.",
        ("Id", "Watch", "Error", "From"),
        lambda _: dead_letters.dead_letters_query(),
        _dead_letter_cells,
    ),
    "tasks": AdminList(
        "Stuck tasks",
        "Blocked, or overdue for a step.",
        ("Task", "State", "Why", "Since"),
        _stuck_tasks_query,
        _stuck_task_cells,
    ),
    "claims": AdminList(
        "Stuck claims",
        "Notion rows whose claim has expired, or is waiting for a write to the board.",
        ("Row", "Connection", "Stage", "Tries", "Since", "Expires"),
        _stuck_assignments_query,
        _stuck_assignment_cells,
    ),
    "connections": AdminList(
        "Paused connections",
        "Their watches are on hold.",
        ("Connection", "Why", "Since", "Until"),
        _paused_connections_query,
        _connection_cells,
    ),
    "retried": AdminList(
        "Repeatedly failing work",
        f"It has failed {MIN_REPEATED_FAILURES} times or more in a row, and is still being tried.",
        ("Work", "Watch", "Error", "Failures", "Next try"),
        _retried_work_query,
        _retried_work_cells,
    ),
    "failures": AdminList(
        "Recent failures",
        "Checks that failed in the last 24 hours.",
        ("Watch", "Error", "Check", "When"),
        _failed_checks_query,
        lambda session, row: (_watch_label(session, row.watch_id), row.detail, row.number, row.at),
    ),
    "dearest": AdminList(
        "Costliest model calls",
        "Calls to a model in the last 7 days.",
        ("Cost", "Watch", "Purpose", "Model", "Tokens in", "Tokens out", "When"),
        _costliest_calls_query,
        _model_call_cells,
        shows_problems=False,
    ),
    "watches": AdminList(
        "Active watches",
        "The newest first.",
        ("Watch", "Reading", "Owner", "Last check", "When", "Next"),
        _active_watches_query,
        _watch_cells,
        shows_problems=False,
    ),
}
