"""Try each read tool that needs no argument, as a check would, and compare its settings with its answer.

No other tool is ever called. A connection with `login` is signed in once, for itself and all its tools.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from tempfile import TemporaryDirectory

from pydantic import JsonValue

from cli.doctor.probes import TOTAL_TIMEOUT, Probe, ProbeSkipped, unset_variables
from shared.config import Config
from shared.config_errors import cite_line
from shared.database import Database
from shared.errors import UserError
from shared.fields import as_text, find_values, get_value
from shared.interfaces.sign_in import WebConnection
from shared.reading.errors import SourceAuthError, SourceError
from shared.settings import Settings
from shared.tables.watches import SignInRow
from shared.text import did_you_mean, join_words, pluralise, shorten
from shared.tools.arguments import MissingArgumentsError
from shared.tools.connection import ToolConnection
from shared.tools.definitions import Tool
from shared.tools.sources import ToolSource
from shared.values import utcnow
from shared.watches import Spec
from worker.checks.evaluate import evaluate_check
from worker.checks.fetch import Fetcher
from worker.checks.paging.json_pages import find_lists, load_json
from worker.web.client import Document, error_for_status
from worker.web.guard import AddressGuard

TOOL_TIMEOUT = TOTAL_TIMEOUT - 3  # seconds
_SAMPLE_SIZE = 50  # the items in which field names are looked for
_MAX_DEPTH = 6


class _WrongSetting(Exception):
    def __init__(self, setting: str, cause: str) -> None:
        super().__init__(cause)
        self.setting = setting


def tool_probes(settings: Settings, config: Config, resources: ExitStack) -> list[Probe]:
    """`resources` gets what must be closed afterwards, such as the servers that were started."""
    # The fetcher records sign-ins in a database, and the doctor must not create or change the real one.
    db = resources.enter_context(Database(f"sqlite:///{resources.enter_context(TemporaryDirectory())}/doctor.db"))
    SignInRow.metadata.create_all(db.engine)
    fetcher = Fetcher(db, AddressGuard.from_settings(settings), config, contact=settings.contact)
    resources.callback(fetcher.close)
    sign_ins: list[Probe] = [
        (f"{name} (login)", partial(_probe_login, settings, fetcher, name, connection))
        for name, connection in config.connections.items()
        if isinstance(connection, WebConnection) and connection.login
    ]
    return sign_ins + [
        (f"{name}/{tool}", partial(_probe_tool, settings, fetcher, connection, ToolSource(name, tool)))
        for name, connection in config.connections.items()
        if isinstance(connection, ToolConnection)
        for tool, definition in connection.tools.items()
        if definition.access == "read"
    ]


def _probe_login(settings: Settings, fetcher: Fetcher, name: str, connection: WebConnection) -> str:
    if unset := unset_variables(connection.credential_variables("read")):
        raise ProbeSkipped(f"not tried, since {unset[0]} is not set")
    try:
        fetcher.sign_in(name).result()
    except SourceError as error:
        raise UserError(cite_line(settings.config_file, ("connections", name, "login"), str(error))) from None
    return "signed in"


def _probe_tool(settings: Settings, fetcher: Fetcher, connection: ToolConnection, source: ToolSource) -> str:
    if missing := connection.missing_arguments(source.tool, {}):
        raise ProbeSkipped(f"not tried, since it needs {join_words([f'`{name}`' for name in missing], 'and')}")
    place: tuple[str, ...] = ("connections", source.connection, "tools", source.tool)
    spec = Spec(source=str(source), using=source.connection)
    try:
        document = fetcher.fetch(0, spec, None, {}).result(TOOL_TIMEOUT)
        if not document.is_success:
            raise error_for_status(document)
        found = _describe_answer(connection.tools[source.tool], document)
        evaluate_check(spec, None, document, list, utcnow())
    except _WrongSetting as error:
        place, cause = (*place, error.setting), str(error)
    except SourceAuthError as error:
        place, cause = place[:2], f"{error} Check the connection's credential for reading."
    except SourceError as error:
        cause = str(error)
        if isinstance(error.__cause__, MissingArgumentsError) and connection.tools[source.tool].params is None:
            raise ProbeSkipped(f"not tried, since {cause.removesuffix('.')}") from None
        if unset := [name for name in unset_variables(connection.credential_variables("read")) if name in cause]:
            raise ProbeSkipped(f"not tried, since {unset[0]} is not set") from None
    except TimeoutError:
        cause = f"it did not answer in full within {TOOL_TIMEOUT} seconds."
    else:
        return found
    raise UserError(cite_line(settings.config_file, place, cause))


def _describe_answer(tool: Tool, document: Document) -> str:
    if document.media_type != "application/json":
        return f"it answers with {pluralise(len(document.body.splitlines()), 'line')} of {document.media_type}"
    answer = load_json(document)
    if tool.items and not _may_have(answer, tool.items):
        lists = [path for path, value in _fields_in(answer) if isinstance(value, list)]
        advice = " The answer is itself the list, so leave items out." if isinstance(answer, list) else ""
        raise _WrongSetting("items", f"the answer has no “{tool.items}”.{advice or _suggest(tool.items, lists)}")
    if tool.items and not isinstance(get_value(answer, tool.items), dict | list | None):
        raise _WrongSetting("items", f"“{tool.items}” in the answer is not a list.")
    _check_next_page(getattr(tool, "next_page", None), answer)
    [items] = find_lists([answer], tool.items)
    is_one_record = isinstance(answer, dict) and any(_may_have(answer, path) for path in (*tool.id, *tool.show))
    if items is None or (not tool.items and isinstance(answer, dict) and (is_one_record or not tool.id)):
        record = get_value(answer, tool.items) if tool.items else answer
        if not tool.items:
            _check_fields(tool, [record])
        fields = join_words(list(record), "and") if isinstance(record, dict) else ""
        return f"it answers with JSON{f' that has {shorten(fields, 200)}' if fields else ''}"
    if not items:
        return "it answers with an empty list" + (", so id and show were not tested" if tool.id or tool.show else "")
    _check_fields(tool, items)
    return f"it answers with {pluralise(len(items), 'item')}"


def _check_next_page(path: str | None, answer: JsonValue) -> None:
    """The last page may lack this field, so only another of nearly the same name shows a mistake."""
    if path and not _may_have(answer, path):
        parent, _, name = path.rpartition(".")
        holder = get_value(answer, parent)
        if isinstance(holder, dict) and (hint := did_you_mean(name, holder)):
            raise _WrongSetting("next_page", f"the answer has no “{path}”.{hint}")


def _check_fields(tool: Tool, items: list[JsonValue]) -> None:
    for setting, paths in (("id", tool.id), ("show", tool.show)):
        for path in paths:
            if not any(_may_have(item, path) for item in items):
                known = [name for item in items[:_SAMPLE_SIZE] for name, _ in _fields_in(item)]
                raise _WrongSetting(setting, f"no item has the field “{path}”.{_suggest(path, known)}")
    ids = {tuple(as_text(get_value(item, path)) for path in tool.id) for item in items}
    if tool.id and len(ids) < len(items):
        raise _WrongSetting("id", f"several items have the same {join_words(tool.id, 'and')}. Name more fields in id.")


def _may_have(value: JsonValue, path: str) -> bool:
    """A field below one that is empty may well exist, as `assignee.name` does once there is an assignee."""
    parents = (path[:end] for end, char in enumerate(path) if char in ".[" and end)
    return bool(find_values(value, path)) or any(find_values(value, parent) in ([None], [[]]) for parent in parents)


def _fields_in(value: JsonValue, prefix: str = "", depth: int = _MAX_DEPTH) -> Iterator[tuple[str, JsonValue]]:
    if isinstance(value, list) and depth:
        for element in value[:1]:
            yield from _fields_in(element, prefix, depth - 1)
    elif isinstance(value, dict) and depth:
        for key, child in value.items():
            yield prefix + key, child
            yield from _fields_in(child, f"{prefix}{key}.", depth - 1)


def _suggest(path: str, known: list[str]) -> str:
    """Name the field that is spelled almost the same, or that has this name at another level, or else all."""
    known = sorted(dict.fromkeys(known), key=lambda name: name.count("."))
    moved = [name for name in known if name.rpartition(".")[2] == path.rpartition(".")[2]]
    if hint := did_you_mean(path, moved or known) or (moved and f" Did you mean “{moved[0]}”?"):
        return hint
    return f" There is {shorten(join_words(known, 'and'), 300)}." if known else ""
