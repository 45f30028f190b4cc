"""What a watch's words come to in each data source: which columns count, and what its condition looks for."""

from dataclasses import dataclass, field
from datetime import datetime
from zoneinfo import ZoneInfo

from shared.integrations.notion.client import queue_layout
from shared.integrations.notion.client.models import Board, Column, DataSource, NotionPage, normalize_name
from shared.integrations.notion.names import NameResolver, column_names, match_name, quote_names
from shared.integrations.notion.properties import CHOICE_TYPES, COMPUTED_TYPES, parse_date_range
from shared.reading.errors import SourceError
from shared.reading.ignore_rules import is_exact_rule, rule_text
from shared.reading.matching import has_any_phrase, is_ignored
from shared.watches import Spec

MOVE_CONDITIONS = ("moves", "is")
_DUE_COLUMN_NAMES = ("due", "due date", "deadline")
_OWNER_COLUMN_NAMES = ("owner", "assignee", "assigned to", "assign", "responsible")
_FINISHED_NAMES = (*queue_layout.DONE_NAMES, "cancelled", "canceled")


@dataclass
class PageFilter:
    spec: Spec
    source: DataSource
    columns: list[Column]  # those whose changes are told
    watched_column: Column | None = None  # the one that `select` or the condition is about
    from_option: str | None = None  # options of that column
    to_options: list[str] = field(default_factory=list)
    labels: set[tuple[str, str]] = field(default_factory=set)  # columns with options
    ignored: dict[str, list[Column]] = field(default_factory=dict)  # by the rule that hides them

    def matches(self, page: NotionPage) -> bool:
        labelled = not self.spec.labels or any(option in page.cell(column).ids for column, option in self.labels)
        return labelled and (not self.spec.subjects or has_any_phrase(page.title, self.spec.subjects))

    def is_at_target(self, page: NotionPage) -> bool:
        return self.watched_column is not None and any(
            goal in page.cell(self.watched_column.id).ids for goal in self.to_options
        )

    def has_moved(self, old: NotionPage | None, new: NotionPage) -> bool:
        """A new page has moved from nowhere to where it is."""
        assert self.watched_column
        was = set(old.cell(self.watched_column.id).ids if old else ())
        is_now = set(new.cell(self.watched_column.id).ids)
        arrived = (is_now - was).intersection(self.to_options) if self.to_options else old and was != is_now
        return bool(arrived) and (self.from_option is None or self.from_option in was - is_now)

    def overdue_date(self, page: NotionPage, now: datetime) -> str | None:
        """Its due date, if that has passed. A day lasts to its end, in the watch's zone."""
        if self.watched_column is None or not (text := page.cell(self.watched_column.id).text):
            return None
        due = parse_date_range(text)[-1]
        passed = due < now if isinstance(due, datetime) else due < now.astimezone(ZoneInfo(self.spec.zone)).date()
        return due.isoformat() if passed and not self._is_done(page) else None

    def _is_done(self, page: NotionPage) -> bool:
        stage = status_column(self.source)
        if stage and (cell := page.cell(stage.id)).ids:
            finished = cell.ids[0] in stage.groups[-1] if stage.groups else normalize_name(cell.text) in _FINISHED_NAMES
            if finished:
                return True
        boxes = self.source.columns_of_type("checkbox")
        return any(normalize_name(box.name) in _FINISHED_NAMES and page.cell(box.id).text == "Yes" for box in boxes)


def status_column(source: DataSource) -> Column | None:
    selects = source.columns_of_type("select")
    ending = [
        column for column in selects if any(normalize_name(name) in _FINISHED_NAMES for name in column.options.values())
    ]
    return next(
        iter(source.columns_of_type("status") or _columns_named(selects, queue_layout.STATUS_COLUMN_NAMES) or ending),
        None,
    )


def owner_column(source: DataSource) -> Column | None:
    people = source.columns_of_type("people")
    return next(iter(_columns_named(people, _OWNER_COLUMN_NAMES) or people), None)


def build_filters(board: Board, spec: Spec, pinned: NameResolver, has_text: bool = False) -> dict[str, PageFilter]:
    """A data source that lacks what the watch is about is left out. If all do, that is a failure."""
    foci = {id_: focus for id_, source in board.sources.items() if (focus := _build_filter(source, spec, pinned))}
    columns = [column for source in board.sources.values() for column in source.columns.values()]
    ignored = map(rule_text, spec.ignore)
    unknown = [name for name in ignored if not (has_text or "*" in name or pinned.has_pin(f"ignore {name}"))]
    if spec.select and not pinned.has_pin(f"select {spec.select}"):
        unknown = [spec.select]
    elif not foci:
        raise SourceError(_missing_column_message(spec, columns), permanent=True)
    if unknown:
        there = quote_names(dict.fromkeys(column.name for column in columns))
        raise SourceError(f"there is no column “{unknown[0]}”. The columns are {there}.", permanent=True)
    return foci


def _build_filter(source: DataSource, spec: Spec, pinned: NameResolver) -> PageFilter | None:
    names = column_names(source.columns.values())
    focus = PageFilter(
        spec, source, [column for column in source.columns.values() if column.type not in COMPUTED_TYPES]
    )
    for rule in spec.ignore:
        name = rule_text(rule)  # a rule that became exact keeps its pin
        by_name = pinned.resolve_column(source, f"ignore {name}", match_name(name, names), needed="")
        is_pattern = "*" in name and not (by_name and is_exact_rule(rule))
        hidden = [
            column for column in focus.columns if column == by_name or (is_pattern and is_ignored(column.name, (rule,)))
        ]
        focus.ignored[rule] = hidden
        focus.columns = [column for column in focus.columns if column not in hidden]
    for column in source.columns_of_type(*CHOICE_TYPES):
        labels = (pinned.resolve_option(source, column, label, needed="") for label in spec.labels)
        focus.labels |= {(column.id, option) for option in labels if option}
    if spec.select:
        focus.watched_column = pinned.resolve_column(source, f"select {spec.select}", match_name(spec.select, names))
    elif spec.test in (*MOVE_CONDITIONS, "overdue"):
        guess = _guess_due_column(source) if spec.test == "overdue" else _guess_move_column(source, spec)
        focus.watched_column = pinned.resolve_column(source, str(spec.condition), guess.id if guess else None)
    else:
        return focus
    if focus.watched_column is None or (spec.test == "overdue" and focus.watched_column.type != "date"):
        return None
    focus.columns = [focus.watched_column]
    focus.ignored = {}
    if spec.condition and spec.test in MOVE_CONDITIONS:
        options = [pinned.resolve_option(source, focus.watched_column, word) for word in _condition_words(spec)]
        if None in options or focus.watched_column.type not in CHOICE_TYPES:
            return None
        focus.from_option = options.pop() if spec.condition.origin else None
        focus.to_options = list(filter(None, options))
    return focus


def _condition_words(spec: Spec) -> list[str]:
    return list(filter(None, (*spec.condition.words, spec.condition.origin))) if spec.condition else []


def _guess_move_column(source: DataSource, spec: Spec) -> Column | None:
    columns = filter(None, (status_column(source), *source.columns_of_type("status", "select")))
    return next(
        (column for column in columns if all(match_name(word, column.options) for word in _condition_words(spec))), None
    )


def _guess_due_column(source: DataSource) -> Column | None:
    dates = source.columns_of_type("date")
    return next(iter(_columns_named(dates, _DUE_COLUMN_NAMES) or (dates if len(dates) == 1 else ())), None)


def _columns_named(columns: list[Column], words: tuple[str, ...]) -> list[Column]:
    return [column for word in words for column in columns if has_any_phrase(column.name, [word])]


def _missing_column_message(spec: Spec, columns: list[Column]) -> str:
    if spec.test == "overdue":
        dates = quote_names(column.name for column in columns if column.type == "date")
        return f'name the column that holds the due date, with select "COLUMN". The date columns are {dates}.'
    choices = [column for column in columns if column.type in ("status", "select") and column.options]
    there = " ".join(f"“{column.name}” has {quote_names(column.options.values())}." for column in choices[:3])
    where = f"“{spec.select}” is no column" if spec.select else "there is no status or select column"
    wanted = f" with {quote_names(_condition_words(spec))}" if _condition_words(spec) else " with options"
    return f"{where}{wanted}. {there}".strip()
