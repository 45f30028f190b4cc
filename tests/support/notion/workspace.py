"""The contents of the stand-in's workspace, with methods for what people do in Notion's app."""

import itertools
import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

CAPABILITIES = frozenset({"read", "update", "insert", "read comments", "insert comments", "users"})
_numbers = itertools.count(1)


def new_id():
    return str(uuid.uuid5(uuid.NAMESPACE_OID, str(next(_numbers))))


def status(todo, doing, complete):
    return "status", [*todo, *doing, *complete], {"To-do": todo, "In progress": doing, "Complete": complete}


def select(*options):
    return "select", options


def multi_select(*options):
    return "multi_select", options


TASK_COLUMNS = {
    "Stage": status(["Not started"], ["Doing", "Blocked 🚧"], ["Shipped"]),
    "Priority": select("Low", "High"),
    "Tags": multi_select("bot", "billing"),
    "Owner": "people",
    "Due": "date",
    "Notes": "rich_text",
    "Points": "number",
    "Edited": "last_edited_time",
}


@dataclass(eq=False)
class User:
    """A person, or an integration if it has a token."""

    name: str
    token: str | None = None
    capabilities: frozenset = CAPABILITIES
    shared: set = field(default_factory=set)  # the boards and pages shared with it, including their contents
    id: str = field(default_factory=new_id)


class Column:
    def __init__(self, name, type_, options=(), groups=None):
        self.id = "title" if type_ == "title" else f"%3A{next(_numbers)}%40"
        self.name = name
        self.type = type_
        self.options = {new_id(): option for option in options}
        self.groups = {
            group: [self.option(option_name) for option_name in names] for group, names in (groups or {}).items()
        }

    def option(self, name):
        return {option: id_ for id_, option in self.options.items()}[name]


class NotionObject:
    def __init__(self, workspace, parent, by=None):
        self.workspace = workspace
        self.parent = parent
        self.id = new_id()
        self.in_trash = False
        self.children = []
        self.touch(by)
        self.creator, self.created = self.editor, self.edited
        workspace.objects[self.id] = self
        if parent:
            parent.children.append(self)

    def touch(self, by):
        self.editor = by or self.workspace.ann
        self.edited = self.workspace.now.replace(second=0, microsecond=0)

    def trash(self, by=None, in_trash=True):
        self.in_trash = in_trash
        self.touch(by)

    def live_children(self, kind):
        return [child for child in self.children if isinstance(child, kind) and not child.in_trash]

    @property
    def hex(self):
        return self.id.replace("-", "")


class Comment(NotionObject):
    text = ""


class Block(NotionObject):
    def __init__(self, parent, text, by=None, type_="paragraph", **extra):
        super().__init__(parent.workspace, parent, by)
        self.type = type_
        self.extra = extra
        self.edit(text, by)

    def edit(self, text, by=None):
        self.text = text
        self.touch(by)

    def touch(self, by):
        super().touch(by)
        self.parent.touch(by)

    def write(self, text, **options):
        return Block(self, text, **options)


class Page(NotionObject):
    """A page. Its values are plain Python: text, an option's name, a list of names or users, or one or two dates."""

    def __init__(self, workspace, parent, by=None):
        super().__init__(workspace, parent, by)
        self.columns = parent.columns if isinstance(parent, DataSource) else [Column("title", "title")]
        self.values = {column: next(iter(column.options)) for column in self.columns if column.type == "status"}

    def edit(self, values=(), by=None, **more):
        for name, value in dict(values, **more).items():
            column = _column(self.columns, name)
            if column.type in ("status", "select", "multi_select") and value:
                value = [*map(column.option, value)] if column.type == "multi_select" else column.option(value)
            self.values[column] = value
        self.touch(by)
        return self

    def __getitem__(self, name):
        column = _column(self.columns, name)
        value = self.values.get(column)
        if column.type == "multi_select":
            return [column.options[id_] for id_ in value or () if id_ in column.options]
        return column.options.get(value) if column.type in ("status", "select") else value

    def write(self, text, **options):
        return Block(self, text, **options)

    @property
    def body(self):
        return [block.text for block in self.live_children(Block)]

    @property
    def comments(self):
        return [comment.text for comment in self.live_children(Comment)]

    @property
    def link(self):
        return f"https://www.notion.so/example/A-Page-{self.hex}?pvs=4"


class DataSource(NotionObject):
    def __init__(self, board, name, columns):
        super().__init__(board.workspace, board)
        self.name = name
        self.columns = [Column("Name", "title")]
        for column, kind in columns.items():
            self.add_column(column, kind)

    def add(self, title, values=(), by=None, **more):
        return Page(self.workspace, self, by).edit(values, by, **{self.columns[0].name: title}, **more)

    @property
    def pages(self):
        return self.live_children(Page)

    def column(self, name):
        return _column(self.columns, name)

    def add_column(self, name, kind):
        self.columns.append(Column(name, *([kind] if isinstance(kind, str) else kind)))

    def rename_column(self, name, to):
        self.column(name).name = to

    def delete_column(self, name):
        self.columns.remove(self.column(name))

    def rename_option(self, column, name, to):
        self.column(column).options[self.column(column).option(name)] = to

    def delete_option(self, column, name):
        del self.column(column).options[self.column(column).option(name)]


class Board(NotionObject):
    """A database. Unknown attributes go to its first data source, as in `board.add(...)` and `board.pages`."""

    def __init__(self, workspace, name, columns):
        super().__init__(workspace, None)
        self.name = name
        self.link = f"https://www.notion.so/example/Tasks-{self.hex}?v={uuid.UUID(new_id()).hex}&pvs=4"
        self.add_source(name, columns)

    def add_source(self, name, columns):
        return DataSource(self, name, columns)

    def __getattr__(self, name):
        return getattr(self.children[0], name)


class Workspace:
    def __init__(self, clock=lambda: datetime.now(UTC)):
        self.clock = clock
        self.ahead = timedelta()
        self.objects = {}
        self.users = []
        self.ann, self.bob = self.user("Ann"), self.user("Bob")
        self.reader = self.user("Watchgate reader", "ntn_read", frozenset({"read", "users"}))
        self.writer = self.user("Watchgate writer", "ntn_write")

    @property
    def now(self):
        return self.clock() + self.ahead

    def wait(self, **duration):
        self.ahead += timedelta(**duration)

    def user(self, *args):
        self.users.append(User(*args))
        return self.users[-1]

    def board(self, name="Team Tasks", columns=TASK_COLUMNS, shared=True):
        return self.share(Board(self, name, columns), shared)

    def page(self, title, shared=True):
        return self.share(Page(self, None).edit(title=title), shared)

    def share(self, target, shared=True):
        for integration in (self.reader, self.writer):
            if shared:
                integration.shared.add(target)
            else:
                integration.shared.discard(target)
        return target


def _column(columns, name):
    return {column.name: column for column in columns}[name]
