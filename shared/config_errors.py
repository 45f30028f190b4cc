"""Say what is wrong in watchgate.toml, and on which line. No message repeats a value, since it may be a secret."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import BaseModel, ValidationError

from shared.errors import UserError
from shared.registry import INTEGRATIONS
from shared.templates import SECRET_PREFIX, placeholders_in
from shared.text import did_you_mean, join_words, read_text_file, shorten
from shared.toml_lines import KeyPath, find_lines
from shared.tools.connection import ToolDefinitionError

MAX_LISTED_ERRORS = 5

# What other programs call a setting, where the spelling gives no hint.
_OTHER_NAMES = {
    "path": ("url", "endpoint", "route"),
    "body": ("json", "data", "payload"),
    "params": ("parameters", "args", "arguments", "input", "inputschema", "input_schema", "schema"),
    "args": ("params", "arguments"),
    "url": ("base_url", "host"),
    "id": ("key", "by"),
    "show": ("fields",),
    "next_page": ("next", "cursor", "pagination"),
    "within": ("timeout",),
    "done": ("until", "ok"),
    "effect": ("type", "kind"),
    "kind": ("type",),
}
_EXPECTED_TYPES = {
    "string": "a text in quotation marks",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "tuple": 'a list, such as ["a", "b"]',
}
_TABLE_EXAMPLES = {
    "tools": '{ NAME = { effect = "read" } }',
    "params": '{ NAME = { type = "string" } }',
    "undo": '{ method = "DELETE", path = "/tickets/${result.id}" } or { tool = "NAME" }',
    "follow": """{ tool = "NAME", done = 'state is "live"' }""",
}


class SettingsFile:
    """The text of a settings file that is valid TOML."""

    def __init__(self, path: Path, text: str) -> None:
        self.path = path
        self._lines = find_lines(text)
        self._values = dict(_walk(tomllib.loads(text)))

    def line_of(self, setting: KeyPath) -> int:
        """Return the line of a setting, or of its table if it is not there."""
        return self._lines.get(self.existing_part(setting), 1)

    def existing_part(self, setting: KeyPath) -> KeyPath:
        """Leave out the steps that are not in the file, such as the names that pydantic gives a union's members."""
        path: KeyPath = ()
        for step in setting:
            table = self._values[path]
            if (*path, step) in self._values:
                path = (*path, step)
            elif path == ("connections",) and isinstance(table, dict):  # their names are kept in lower case
                path += tuple(name for name in table if name.lower() == step)[:1]
        return path

    def value_at(self, setting: KeyPath) -> Any:
        return self._values.get(setting)

    def find_subject(self, setting: KeyPath, message: str) -> KeyPath:
        """Return the part of a table that a message is about: what has the placeholder, variable or key it names."""
        table = self.existing_part(setting)
        below = {path: value for path, value in self._values.items() if path[: len(table)] == table != path}
        words = re.findall(r"\$\{[^}]*\}?|[\w-]+", message)
        keys = (path for word in words for path in ((*table, word), (*table, "params", word)) if path in below)
        named = next(keys, table)
        marks = [word for word in words if word.startswith("${") or word.isupper()]
        holders = [path for mark in marks for path, value in below.items() if _mentions(value, mark)]
        return next((path for path in holders if path[: len(named)] == named), next(iter(holders), named))


def cite_line(path: Path, setting: KeyPath, message: str) -> str:
    """Put the file and line in front of a message about a setting of a file that was loaded without error."""
    file = SettingsFile(path, read_text_file(path))
    variables = " ".join(re.findall(r"\b[A-Z][A-Z0-9_]+\b", message))  # its other words may be a service's
    return f"{path}, line {file.line_of(file.find_subject(setting, variables))}: {message}"


@contextmanager
def citing_line(path: Path) -> Iterator[None]:
    """Add to a UserError about a variable the line that names the variable."""
    try:
        yield
    except UserError as error:
        raise UserError(cite_line(path, (), str(error))) from None


def syntax_error(path: Path, text: str, error: tomllib.TOMLDecodeError) -> UserError:
    lines = text.rstrip().split("\n")
    position = re.search(r" \(at (?:line (\d+), column (\d+)|end of document)\)$", str(error))
    cause = str(error)[: position.start()] if position else str(error)
    if position and position[1]:
        number = int(position[1])
        cause += f" (column {position[2]})"
    else:  # what was never closed started after the last line up to which the file is valid
        starts = [index for index, line in enumerate(lines) if re.search(r"['\"\[{]", line)]
        number = next((index + 1 for index in starts[::-1] if _is_toml("\n".join(lines[:index]))), len(lines))
    line = "".join(lines[number - 1 : number])
    hint = ' It has curly quotes; use straight ones (").' if set(line) & set("“”„‘’") else ""
    if "\u00a0" in line:
        hint += " It has a no-break space, as text copied from a web page may; use an ordinary one."
    return UserError(f"{path}, line {number}: this is not valid TOML: {cause}.{hint or _syntax_hint(line, cause)}")


def _syntax_hint(line: str, cause: str) -> str:
    if line.lstrip().startswith("```"):
        return " Remove the lines with ```, which are Markdown's."
    if re.search(r"=\s*\$\{", line):
        return ' Put a placeholder in quotation marks, as in "${name}".'
    if re.search(r'\{\s*"?\w+"?\s*:', line) and "'='" in cause:
        return ' A table is written { name = "value" }, with = in place of the colon of JSON.'
    if line.partition("#")[0].rstrip().endswith(("{", ",")) and "{" in line:
        return " A table in braces must be on one line. For a long one, use a header or dotted keys."
    if line.count('"') > 2 and cause.startswith("Expected newline"):
        return """ Put a text that has quotation marks in single ones, as in 'state is "live"'."""
    if cause.startswith(("Cannot overwrite", "Cannot declare")):
        return " It is already set further up."
    return " A text needs quotation marks." if cause.startswith("Invalid value") else ""


def validation_error(file: SettingsFile, root: type[BaseModel], error: ValidationError) -> UserError:
    problems = [_describe(file, root, detail) for detail in error.errors()]
    # A misspelt setting is also missing, which needs no message of its own.
    suggested = {(*path[:-1], name) for path, text in problems for name in re.findall("Did you mean “(.*)”", text)}
    by_line = sorted({(file.line_of(path), text) for path, text in problems if path not in suggested})
    messages = [f"line {line}: {text}" for line, text in by_line[:MAX_LISTED_ERRORS]]
    return UserError("\n".join(f"{file.path}, {message}" for message in messages))


def _describe(file: SettingsFile, root: type[BaseModel], detail: Any) -> tuple[KeyPath, str]:
    """Return the setting at which to point, and the message."""
    steps = list(detail["loc"])
    if steps[0] == "connections" and len(steps) > 2 and steps[2] != "[key]":
        del steps[2]  # pydantic inserts the connection's kind here
    cause = detail.get("ctx", {}).get("error")
    if isinstance(cause, ToolDefinitionError):
        steps += ["tools", cause.tool]
    path = file.existing_part(tuple(steps))
    name = _dotted(path)
    match detail["type"]:
        case "extra_forbidden":
            return path, f"{name} is not a setting.{_suggest_setting(file, root, path)}"
        case "missing":
            return (*path, steps[-1]), f"{name}.{steps[-1]} is required."
        case "dict_type" | "model_type" | "model_attributes_type":
            example = '{ effect = "read" }' if path[-2:-1] == ("tools",) else '{ name = "value" }'
            return path, f"{name}: must be a table, such as {_TABLE_EXAMPLES.get(str(path[-1]), example)}."
        case "union_tag_not_found" if set(file.value_at(path)) <= {"tools", "login", "oauth"}:
            others = [other.lower() for other in file.value_at(path[:1]) if other != path[-1]]
            return path, f"there is no [{name}] with a kind.{did_you_mean(str(path[-1]), others)}"
        case "union_tag_invalid" | "union_tag_not_found":
            kinds = join_words([f'"{kind}"' for kind in INTEGRATIONS], "or")
            return (*path, "kind"), f"{name}.kind must be {kinds}."
        case "string_pattern_mismatch" if steps[-1] == "[key]":
            return path, f"{name} is not a valid name. Use letters, digits, _ and -, with no spaces."
    message = _plain_message(detail)
    path = file.find_subject(path, message) if cause else path
    return path, f"{name}: {message}{'' if message.endswith(('.', '?')) else '.'}"


def _plain_message(detail: Any) -> str:
    kind, _, problem = detail["type"].partition("_")
    if kind in _EXPECTED_TYPES and problem.endswith(("type", "parsing", "from_float")):
        return f"must be {_EXPECTED_TYPES[kind]}"
    if detail["type"] == "invalid-json-value":
        return "must be something that JSON can hold. Put a date or time in quotation marks"
    if detail["type"] == "string_pattern_mismatch":
        return "is empty, or has a character that is not allowed there"
    return re.sub("^(?:Input|String) should ", "must ", detail["msg"].removeprefix("Value error, "))


def _suggest_setting(file: SettingsFile, root: type[BaseModel], path: KeyPath) -> str:
    typed = str(path[-1])
    known = _settings_of(file, root, path[:-1])
    if typed.lower() in known or not any(typed in _settings_of(file, root, path[:end]) for end in range(len(path) - 1)):
        return _nearest_setting(typed, known) or f" The settings here are {shorten(join_words(known, 'and'), 400)}."
    if hint := _nearest_setting(typed, [name for name in known if name in _OTHER_NAMES]):
        return hint
    end = max(end for end in range(len(path) - 1) if typed in _settings_of(file, root, path[:end]))
    return f" It belongs {f'directly under [{_dotted(path[:end])}]' if end else 'at the top level'}."


def _nearest_setting(typed: str, known: list[str]) -> str:
    meant = next((name for name in known if typed.lower() in _OTHER_NAMES.get(name, ())), typed)
    return did_you_mean(meant, set(known) - {typed})


def _settings_of(file: SettingsFile, root: type[BaseModel], table: KeyPath) -> list[str]:
    """Return the settings that the models allow in this table."""
    types: list[Any] = [root]
    for end, step in enumerate(table, 1):
        types = [option for type_ in types for option in _alternatives(_type_below(type_, step))]
        if end == 2 and table[0] == "connections":
            kind = str(file.value_at((*table[:2], "kind"))).strip().lower()
            types = [INTEGRATIONS[kind].connection_type]
    return list(dict.fromkeys(name for type_ in types for name in _fields_of(type_)))


def _fields_of(type_: Any) -> dict[str, Any]:
    fields = getattr(type_, "model_fields", {})
    return {field.alias or name: field.annotation for name, field in fields.items()}


def _type_below(type_: Any, step: str | int) -> Any:
    if get_origin(type_) in (dict, Mapping):
        return get_args(type_)[1]
    return get_args(type_)[0] if get_origin(type_) in (tuple, list) else _fields_of(type_).get(str(step))


def _alternatives(type_: Any) -> Iterator[Any]:
    if get_origin(type_) is Annotated:
        yield from _alternatives(get_args(type_)[0])
    elif get_origin(type_) in (None, dict, Mapping, tuple, list, Literal):
        yield type_
    else:
        for member in get_args(type_):
            yield from _alternatives(member)


def _dotted(path: KeyPath) -> str:
    return ".".join(step if re.fullmatch(r"[\w-]+", step) else f'"{step}"' for step in path if isinstance(step, str))


def _walk(value: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    yield path, value
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _walk(child, (*path, key))


def _mentions(value: Any, mark: str) -> bool:
    """Return whether a value uses this placeholder or names this variable."""
    if not isinstance(value, str):
        return False
    names = [value.strip(), *placeholders_in(value)]
    return any(mark in (name, f"${{{name}}}", name.removeprefix(SECRET_PREFIX)) for name in names)


def _is_toml(text: str) -> bool:
    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        return False
    return True
