"""Resolve a watch's clauses against each data source: which columns to compare, and what its condition looks for."""

from dataclasses import dataclass, field
from datetime import datetime
from zoneinfo import ZoneInfo

from shared.integrations.notion.client import queue_layout
from shared.integrations.notion.client.models import Board, Column, DataSource, NotionPage, normalize_name
from shared.integrations.notion.names import NameResolver, column_names, match_name, quote_names
from shared.integrations.notion.properties import CHOICE_TYPES, COMPUTED_TYPES, parse_date_range
from shared.integrations.notion.reader import fields
from shared.reading.errors import SourceError
from shared.reading.ignore_rules import is_exact_rule, rule_text, without_part_rules
from shared.reading.matching import has_any_phrase, is_ignored
from shared.text import did_you_mean
from shared.watches import Spec

MOVE_CONDITIONS = ("moves", "is")
_DUE_COLUMN_NAMES = ("due", "due date", "deadline")
_OWNER_COLUMN_NAMES = ("owner", "assignee", "assigned to", "assign", "responsible")
_FINISHED_NAMES = (*queue_layout.DONE_NAMES, "cancelled", "canceled")


@dataclass
class PageFilter:
    """A watch's clauses, resolved to the columns and options of one data source."""

    spec: Spec
    source: DataSource
    columns: list[Column]  # the columns whose changes are reported
    watched_column: Column | None = None  # the column that `select` or the condition refers to
    from_option: str | None = None  # this and `to_options` are option ids of the watched column
    to_options: list[str] = field(default_factory=list)
    labels: set[tuple[str, str]] = field(default_factory=set)  # pairs of column id and option id
    ignored: dict[str, list[Column]] = field(default_factory=dict)  # the columns that each ignore rule hides
    field_columns: dict[str, Column] = field(default_factory=dict)  # by the names in `where`, `show` and `${item.…}`

    def matches(self, page: NotionPage) -> bool:
        if self.spec.where and not self.spec.where.holds_for(fields.page_fields(page, self.field_columns)):
            return False
        labelled = not self.spec.labels or any(option in page.cell(column).ids for column, option in self.labels)
        return labelled and (not self.spec.subjects or has_any_phrase(page.title, self.spec.subjects))

    def is_at_target(self, page: NotionPage) -> bool:
        """Return whether the page has one of the options that the condition waits for."""
        return self.watched_column is not None and any(
            option in page.cell(self.watched_column.id).ids for option in self.to_options
        )

    def has_moved(self, old: NotionPage | None, new: NotionPage) -> bool:
        """Return whether the page made the move that the condition asks for. A new page moves from no option."""
        assert self.watched_column
        old_options = set(old.cell(self.watched_column.id).ids if old else ())
        new_options = set(new.cell(self.watched_column.id).ids)
        arrived = (
            (new_options - old_options).intersection(self.to_options)
            if self.to_options
            else old and old_options != new_options
        )
        return bool(arrived) and (self.from_option is None or self.from_option in old_options - new_options)

    def overdue_date(self, page: NotionPage, now: datetime) -> str | None:
        """Return the due date of an unfinished page if it has passed. A day ends at midnight in the watch's zone."""
        if self.watched_column is None or not (text := page.cell(self.watched_column.id).text):
            return None
        due = parse_date_range(text)[-1]
        passed = due < now if isinstance(due, datetime) else due < now.astimezone(ZoneInfo(self.spec.zone)).date()
        return due.isoformat() if passed and not self._is_done(page) else None

    def _is_done(self, page: NotionPage) -> bool:
        status = status_column(self.source)
        if status and (cell := page.cell(status.id)).ids:
            finished = (
                cell.ids[0] in status.groups[-1] if status.groups else normalize_name(cell.text) in _FINISHED_NAMES
            )
            if finished:
                return True
        boxes = self.source.columns_of_type("checkbox")
        return any(normalize_name(box.name) in _FINISHED_NAMES and page.cell(box.id).text == "Yes" for box in boxes)


def status_column(source: DataSource) -> Column | None:
    selects = source.columns_of_type("select")
    with_done_option = [
        column for column in selects if any(normalize_name(name) in _FINISHED_NAMES for name in column.options.values())
    ]
    named = _columns_named(selects, queue_layout.STATUS_COLUMN_NAMES)
    return next(iter(source.columns_of_type("status") or named or with_done_option), None)


def owner_column(source: DataSource) -> Column | None:
    people = source.columns_of_type("people")
    return next(iter(_columns_named(people, _OWNER_COLUMN_NAMES) or people), None)


def build_filters(board: Board, spec: Spec, resolver: NameResolver, has_text: bool = False) -> dict[str, PageFilter]:
    """Return a filter for each data source that has the watch's column and options. Raise SourceError if none does."""
    filters = {
        id_: page_filter
        for id_, source in board.sources.items()
        if (page_filter := _build_filter(source, spec, resolver))
    }
    columns = [column for source in board.sources.values() for column in source.columns.values()]
    ignored = map(rule_text, without_part_rules(spec.ignore))
    unknown = [name for name in ignored if not (has_text or "*" in name or resolver.has_pin(f"ignore {name}"))]
    unknown_fields = [
        path for path in spec.field_paths if not (fields.is_page_field(path) or resolver.has_pin(f"field {path}"))
    ]
    if spec.select and not resolver.has_pin(f"select {spec.select}"):
        unknown = [spec.select]
    elif unknown_fields:
        unknown = unknown_fields
    elif not filters:
        raise SourceError(_missing_column_message(spec, columns), permanent=True)
    if unknown:
        names = list(dict.fromkeys(column.name for column in columns))
        hint = f"{did_you_mean(unknown[0], names)} The columns are {quote_names(names)}."
        raise SourceError(f"there is no column “{unknown[0]}”.{hint}", permanent=True)
    return filters


def _build_filter(source: DataSource, spec: Spec, resolver: NameResolver) -> PageFilter | None:
    names = column_names(source.columns.values())
    page_filter = PageFilter(
        spec, source, [column for column in source.columns.values() if column.type not in COMPUTED_TYPES]
    )
    page_filter.field_columns = fields.resolve_fields(source, spec, resolver)
    if spec.where:
        if not all(path in page_filter.field_columns or fields.is_page_field(path) for path in spec.where.paths):
            return None
        where = fields.with_current_options(spec.where, source, page_filter.field_columns, resolver)
        page_filter.spec = spec.model_copy(update={"where": where})
    for rule in without_part_rules(spec.ignore):
        name = rule_text(rule)  # a rule keeps its pin when it is turned into an exact rule
        by_name = resolver.resolve_column(source, f"ignore {name}", match_name(name, names), needed="")
        is_pattern = "*" in name and not (by_name and is_exact_rule(rule))
        hidden = [
            column
            for column in page_filter.columns
            if column == by_name or (is_pattern and is_ignored(column.name, (rule,)))
        ]
        page_filter.ignored[rule] = hidden
        page_filter.columns = [column for column in page_filter.columns if column not in hidden]
    for column in source.columns_of_type(*CHOICE_TYPES):
        labels = (resolver.resolve_option(source, column, label, needed="") for label in spec.labels)
        page_filter.labels |= {(column.id, option) for option in labels if option}
    if spec.select:
        page_filter.watched_column = resolver.resolve_column(
            source, f"select {spec.select}", match_name(spec.select, names)
        )
    elif spec.test in (*MOVE_CONDITIONS, "overdue"):
        guess = _guess_due_column(source) if spec.test == "overdue" else _guess_move_column(source, spec)
        page_filter.watched_column = resolver.resolve_column(source, str(spec.condition), guess.id if guess else None)
    else:
        return page_filter
    if page_filter.watched_column is None or (spec.test == "overdue" and page_filter.watched_column.type != "date"):
        return None
    page_filter.columns = [page_filter.watched_column]
    page_filter.ignored = {}
    if spec.condition and spec.test in MOVE_CONDITIONS:
        options = [resolver.resolve_option(source, page_filter.watched_column, word) for word in _condition_words(spec)]
        if None in options or page_filter.watched_column.type not in CHOICE_TYPES:
            return None
        page_filter.from_option = options.pop() if spec.condition.origin else None
        page_filter.to_options = list(filter(None, options))
    return page_filter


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
    if spec.where and spec.test not in (*MOVE_CONDITIONS, "overdue"):
        return "none of its data sources has all the columns that the watch names."
    if spec.test == "overdue":
        dates = quote_names(column.name for column in columns if column.type == "date")
        return f'name the column that holds the due date, with select "COLUMN". The date columns are {dates}.'
    choices = [column for column in columns if column.type in ("status", "select") and column.options]
    available = " ".join(f"“{column.name}” has {quote_names(column.options.values())}." for column in choices[:3])
    subject = f"“{spec.select}” is not a column" if spec.select else "there is no status or select column"
    wanted = f" with {quote_names(_condition_words(spec))}" if _condition_words(spec) else " with options"
    return f"{subject}{wanted}. {available}".strip()
