"""Detect which columns and options of a board serve as its task queue.

The worker and the executor each detect the layout themselves, so the executor need not trust the worker.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from shared.errors import UserError
from shared.integrations.notion.client.models import Column, DataSource, NotionPage, normalize_name
from shared.integrations.notion.config import NotionQueueSettings
from shared.text import shorten

TRACKING_COLUMNS = {  # the tracking columns: setting name -> (default column name, type)
    "claimed_by": ("ClaimedBy", "rich_text"),
    "claimed_at": ("ClaimedAt", "date"),
    "claim_expires_at": ("ClaimExpiresAt", "date"),
    "run_id": ("RunId", "rich_text"),
    "retry_count": ("RetryCount", "number"),
    "last_error": ("LastError", "rich_text"),
    "completed_at": ("CompletedAt", "date"),
}
STATUS_COLUMN_NAMES = ("status", "stage", "state")
DONE_NAMES = ("done", "complete", "completed", "finished", "shipped", "closed", "resolved")
_CANCELLED_NAMES = ("cancelled", "canceled", "archived", "won't do")
_OPTION_NAMES_BY_ROLE = {
    "failed": ("failed", "error", "blocked", "stuck"),
    "todo": ("to do", "ready", "queued", "up next", "not started"),
    "in_progress": ("in progress", "doing", "running", "started"),
    "complete": DONE_NAMES,
}


@dataclass(frozen=True)
class QueueLayout:
    status: Column
    todo: str  # this and the next three are ids of status options
    in_progress: str
    complete: str
    failed: str | None
    priority: Column | None
    tracking_columns: dict[str, Column]  # by setting name
    missing_columns: dict[str, str]  # name -> type of the tracking columns that could be added

    def status_of(self, page: NotionPage) -> str | None:
        return next(iter(page.cell(self.status.id).ids), None)

    def can_move(self, origin: str | None, goal: str) -> bool:
        """Return whether a queue may move a row from the status `origin` to `goal`."""
        if origin == self.todo:
            return goal == self.in_progress
        return origin == self.in_progress and goal in (self.todo, self.complete, self.failed)


def detect_layout(source: DataSource, settings: NotionQueueSettings) -> QueueLayout:
    """Return the data source's queue layout. Raise UserError, worded for the watch's owner, if it has none."""
    status = _find_status_column(source, settings)
    chosen = dict[str, str]()
    # Configured names are matched first, so that a guess cannot take their option.
    for role in sorted(_OPTION_NAMES_BY_ROLE, key=lambda role: not getattr(settings, role)):
        unused = {id_: name for id_, name in status.options.items() if id_ not in chosen.values()}
        if found := _find_id_by_name(unused, getattr(settings, role) or _OPTION_NAMES_BY_ROLE[role]):
            chosen[role] = found
    for role, group in zip(("todo", "in_progress", "complete"), (*status.groups, (), (), ()), strict=False):
        candidates = [
            option
            for option in group
            if option not in chosen.values()
            and not _find_id_by_name({option: status.options[option]}, _CANCELLED_NAMES)
        ]
        # Fall back on the status group. With several to-do options, one may be a backlog that should not be run, so do
        # not guess.
        if (
            role not in chosen
            and candidates
            and not getattr(settings, role)
            and (role != "todo" or len(candidates) == 1)
        ):
            chosen[role] = candidates[0]
        if role not in chosen:
            listed = shorten(", ".join(f"“{name}”" for name in status.options.values()), 150)
            raise UserError(
                f"it is unclear which option of “{status.name}” ({listed}) means `{role}`. {_setting_hint(role)}"
            )
    tracking = {}
    missing = {}
    for role, (default_name, kind) in TRACKING_COLUMNS.items():
        names = getattr(settings, role) or (default_name,)
        if column := _find_column(source.columns_of_type(kind), names):
            tracking[role] = column
        elif not _find_column(source.columns.values(), names[:1]):
            missing[names[0]] = kind
    priority = _find_column(
        source.columns_of_type("select", "status", "number"), settings.priority or ("priority", "prio")
    )
    options = chosen["todo"], chosen["in_progress"], chosen["complete"], chosen.get("failed")
    return QueueLayout(status, *options, priority, tracking, missing)


def _find_status_column(source: DataSource, settings: NotionQueueSettings) -> Column:
    statuses = source.columns_of_type("status")
    choices = source.columns_of_type("status", "select")
    if settings.status:
        found = _find_column(choices, settings.status)
    else:
        found = _find_column(statuses or choices, STATUS_COLUMN_NAMES)
    if not (found or settings.status):
        likely = statuses or [
            column for column in choices if _find_id_by_name(column.options, _OPTION_NAMES_BY_ROLE["todo"])
        ]
        found = likely[0] if len(likely) == 1 else None
    if found is None:
        raise UserError(f"no status or select column was recognised as the rows' status. {_setting_hint('status')}")
    return found


def _setting_hint(setting: str) -> str:
    return f"The operator can name it as `{setting}` in the connection's `queue` settings."


def _find_column(columns: Iterable[Column], words: Sequence[str]) -> Column | None:
    by_id = {column.id: column for column in columns}
    return by_id.get(_find_id_by_name({id_: column.name for id_, column in by_id.items()}, words) or "")


def _find_id_by_name(names: Mapping[str, str], words: Sequence[str]) -> str | None:
    """Return the id whose name matches the earliest of `words`, preferring an exact match."""
    for word in words:
        for normalize in (str.strip, normalize_name):
            if ids := [id_ for id_, name in names.items() if normalize(word) and normalize(name) == normalize(word)]:
                return min(ids)
    return None
