"""What a watch's words come to in each data source: which columns count, and what its condition looks for."""

from dataclasses import dataclass, field
from datetime import datetime
from zoneinfo import ZoneInfo

from shared.ignore_rules import is_exact, text_of_rule
from shared.notion.cells import CHOICES, COMPUTED, moments
from shared.watches import Spec
from worker.clients.notion import layout
from worker.clients.notion.boards import Board, Column, DataSource, Page
from worker.clients.notion.names import letters
from worker.failures import Unreadable
from worker.matching import has_any, is_ignored
from worker.services.notion.names import Pinned, listing, named, names_of

MOVING = ("moves", "is")
DUE = ("due", "due date", "deadline")
OWNER = ("owner", "assignee", "assigned to", "assign", "responsible")
DONE = (*layout.DONE, "cancelled", "canceled")


@dataclass
class Focus:
    spec: Spec
    source: DataSource
    columns: list[Column]  # those whose changes are told
    watched: Column | None = None  # the one that `select` or the condition is about
    origin: str | None = None  # options of that column
    goals: list[str] = field(default_factory=list)
    labels: set[tuple[str, str]] = field(default_factory=set)  # columns with options
    ignored: dict[str, list[Column]] = field(default_factory=dict)  # by the rule that hides them

    def admits(self, page: Page) -> bool:
        labelled = not self.spec.labels or any(option in page.cell(column).ids for column, option in self.labels)
        return labelled and (not self.spec.subjects or has_any(page.title, self.spec.subjects))

    def at_goal(self, page: Page) -> bool:
        return self.watched is not None and any(goal in page.cell(self.watched.id).ids for goal in self.goals)

    def moved(self, old: Page | None, new: Page) -> bool:
        """A new page has moved from nowhere to where it is."""
        assert self.watched
        was, is_now = set(old.cell(self.watched.id).ids if old else ()), set(new.cell(self.watched.id).ids)
        arrived = (is_now - was).intersection(self.goals) if self.goals else old and was != is_now
        return bool(arrived) and (self.origin is None or self.origin in was - is_now)

    def overdue(self, page: Page, now: datetime) -> str | None:
        """Its due date, if that has passed. A day lasts to its end, in the watch's zone."""
        if self.watched is None or not (text := page.cell(self.watched.id).text):
            return None
        due = moments(text)[-1]
        passed = due < now if isinstance(due, datetime) else due < now.astimezone(ZoneInfo(self.spec.zone)).date()
        return due.isoformat() if passed and not self._done(page) else None

    def _done(self, page: Page) -> bool:
        stage = stage_of(self.source)
        if stage and (cell := page.cell(stage.id)).ids:
            finished = cell.ids[0] in stage.groups[-1] if stage.groups else letters(cell.text) in DONE
            if finished:
                return True
        boxes = self.source.of_type("checkbox")
        return any(letters(box.name) in DONE and page.cell(box.id).text == "Yes" for box in boxes)


def stage_of(source: DataSource) -> Column | None:
    selects = source.of_type("select")
    ending = [column for column in selects if any(letters(name) in DONE for name in column.options.values())]
    return next(iter(source.of_type("status") or _called(selects, layout.STAGE) or ending), None)


def owner_of(source: DataSource) -> Column | None:
    people = source.of_type("people")
    return next(iter(_called(people, OWNER) or people), None)


def focus_on(board: Board, spec: Spec, pinned: Pinned, has_text: bool = False) -> dict[str, Focus]:
    """A data source that lacks what the watch is about is left out. If all do, that is a failure."""
    foci = {id_: focus for id_, source in board.sources.items() if (focus := _focus(source, spec, pinned))}
    columns = [column for source in board.sources.values() for column in source.columns.values()]
    ignored = map(text_of_rule, spec.ignore)
    unknown = [name for name in ignored if not (has_text or "*" in name or pinned.knows(f"ignore {name}"))]
    if spec.select and not pinned.knows(f"select {spec.select}"):
        unknown = [spec.select]
    elif not foci:
        raise Unreadable(_lack(spec, columns), hopeless=True)
    if unknown:
        there = listing(dict.fromkeys(column.name for column in columns))
        raise Unreadable(f"there is no column “{unknown[0]}”. The columns are {there}.", hopeless=True)
    return foci


def _focus(source: DataSource, spec: Spec, pinned: Pinned) -> Focus | None:
    names = names_of(source.columns.values())
    focus = Focus(spec, source, [column for column in source.columns.values() if column.type not in COMPUTED])
    for rule in spec.ignore:
        name = text_of_rule(rule)  # a rule that became exact keeps its pin
        by_name = pinned.column(source, f"ignore {name}", named(name, names), needed="")
        is_pattern = "*" in name and not (by_name and is_exact(rule))
        hidden = [
            column for column in focus.columns if column == by_name or (is_pattern and is_ignored(column.name, (rule,)))
        ]
        focus.ignored[rule] = hidden
        focus.columns = [column for column in focus.columns if column not in hidden]
    for column in source.of_type(*CHOICES):
        labels = (pinned.option(source, column, label, needed="") for label in spec.labels)
        focus.labels |= {(column.id, option) for option in labels if option}
    if spec.select:
        focus.watched = pinned.column(source, f"select {spec.select}", named(spec.select, names))
    elif spec.test in (*MOVING, "overdue"):
        guess = _due_column(source) if spec.test == "overdue" else _moving_column(source, spec)
        focus.watched = pinned.column(source, str(spec.condition), guess.id if guess else None)
    else:
        return focus
    if focus.watched is None or (spec.test == "overdue" and focus.watched.type != "date"):
        return None
    focus.columns, focus.ignored = [focus.watched], {}
    if spec.condition and spec.test in MOVING:
        options = [pinned.option(source, focus.watched, word) for word in _words(spec)]
        if None in options or focus.watched.type not in CHOICES:
            return None
        focus.origin = options.pop() if spec.condition.origin else None
        focus.goals = list(filter(None, options))
    return focus


def _words(spec: Spec) -> list[str]:
    return list(filter(None, (*spec.condition.words, spec.condition.origin))) if spec.condition else []


def _moving_column(source: DataSource, spec: Spec) -> Column | None:
    columns = filter(None, (stage_of(source), *source.of_type("status", "select")))
    return next((column for column in columns if all(named(word, column.options) for word in _words(spec))), None)


def _due_column(source: DataSource) -> Column | None:
    dates = source.of_type("date")
    return next(iter(_called(dates, DUE) or (dates if len(dates) == 1 else ())), None)


def _called(columns: list[Column], words: tuple[str, ...]) -> list[Column]:
    return [column for word in words for column in columns if has_any(column.name, [word])]


def _lack(spec: Spec, columns: list[Column]) -> str:
    if spec.test == "overdue":
        dates = listing(column.name for column in columns if column.type == "date")
        return f'name the column that holds the due date, with select "COLUMN". The date columns are {dates}.'
    choices = [column for column in columns if column.type in ("status", "select") and column.options]
    there = " ".join(f"“{column.name}” has {listing(column.options.values())}." for column in choices[:3])
    where = f"“{spec.select}” is no column" if spec.select else "there is no status or select column"
    wanted = f" with {listing(_words(spec))}" if _words(spec) else " with options"
    return f"{where}{wanted}. {there}".strip()
