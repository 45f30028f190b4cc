"""Which of a board's own columns and options make it a queue. The worker and the executor each work it out."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from shared.errors import UserError
from shared.integrations.notion.client.models import Column, DataSource, NotionPage, normalize_name
from shared.integrations.notion.config import NotionQueueSettings
from shared.text import shorten

MIRROR_COLUMNS = {  # by their settings, with their usual names and their types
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
    todo: str  # these four are its options
    in_progress: str
    complete: str
    failed: str | None
    priority: Column | None
    mirror_columns: dict[str, Column]  # by their settings
    missing_columns: dict[str, str]  # the types of the mirror columns that could be added, by name

    def status_of(self, page: NotionPage) -> str | None:
        return next(iter(page.cell(self.status.id).ids), None)

    def can_move(self, origin: str | None, goal: str) -> bool:
        if origin == self.todo:
            return goal == self.in_progress
        return origin == self.in_progress and goal in (self.todo, self.complete, self.failed)


def detect_layout(source: DataSource, settings: NotionQueueSettings) -> QueueLayout:
    """Raises a Problem, in words for the watch's owner, where it cannot be a queue."""
    status = _find_status_column(source, settings)
    chosen = dict[str, str]()
    for role in sorted(
        _OPTION_NAMES_BY_ROLE, key=lambda role: not getattr(settings, role)
    ):  # what is set goes before a guess
        free = {id_: name for id_, name in status.options.items() if id_ not in chosen.values()}
        if found := _find_id_by_name(free, getattr(settings, role) or _OPTION_NAMES_BY_ROLE[role]):
            chosen[role] = found
    for role, group in zip(("todo", "in_progress", "complete"), (*status.groups, (), (), ()), strict=False):
        others = [
            one
            for one in group
            if one not in chosen.values() and not _find_id_by_name({one: status.options[one]}, _CANCELLED_NAMES)
        ]
        # Of several, one may be a backlog that nobody means to have worked at.
        if role not in chosen and others and not getattr(settings, role) and (role != "todo" or len(others) == 1):
            chosen[role] = others[0]
        if role not in chosen:
            there = shorten(", ".join(f"“{name}”" for name in status.options.values()), 150)
            raise UserError(f"none of “{status.name}” ({there}) is known to mean `{role}`. {_setting_hint(role)}")
    mirrors = {}
    missing = {}
    for role, (usual, kind) in MIRROR_COLUMNS.items():
        names = getattr(settings, role) or (usual,)
        if column := _find_column(source.columns_of_type(kind), names):
            mirrors[role] = column
        elif not _find_column(source.columns.values(), names[:1]):
            missing[names[0]] = kind
    priority = _find_column(
        source.columns_of_type("select", "status", "number"), settings.priority or ("priority", "prio")
    )
    options = chosen["todo"], chosen["in_progress"], chosen["complete"], chosen.get("failed")
    return QueueLayout(status, *options, priority, mirrors, missing)


def _find_status_column(source: DataSource, settings: NotionQueueSettings) -> Column:
    statuses = source.columns_of_type("status")
    choices = source.columns_of_type("status", "select")
    found = (
        _find_column(choices, settings.status)
        if settings.status
        else _find_column(statuses or choices, STATUS_COLUMN_NAMES)
    )
    if not (found or settings.status):
        likely = statuses or [
            column for column in choices if _find_id_by_name(column.options, _OPTION_NAMES_BY_ROLE["todo"])
        ]
        found = likely[0] if len(likely) == 1 else None
    if found is None:
        raise UserError(f"no status or select column is known to hold the cards' status. {_setting_hint('status')}")
    return found


def _setting_hint(setting: str) -> str:
    return f"The operator can name it as `{setting}` in the connection's `queue` settings."


def _find_column(columns: Iterable[Column], words: Sequence[str]) -> Column | None:
    by_id = {column.id: column for column in columns}
    return by_id.get(_find_id_by_name({id_: column.name for id_, column in by_id.items()}, words) or "")


def _find_id_by_name(names: Mapping[str, str], words: Sequence[str]) -> str | None:
    """The id of the name that is the earliest of these words."""
    for word in words:
        for reading in (str.strip, normalize_name):
            if ids := [id_ for id_, name in names.items() if reading(word) and reading(name) == reading(word)]:
                return min(ids)
    return None
