"""The settings of one tool, as in `[connections.NAME.tools.TOOL]`, apart from those that only HTTP has."""

from collections.abc import Iterable
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, StringConstraints, model_validator

from shared.errors import UserError
from shared.interfaces.connection import EFFECTS, Access, lowercase
from shared.json_schema import validate_schema
from shared.schedules import parse_duration
from shared.templates import SECRET_PREFIX, placeholders_in
from shared.text import did_you_mean, join_words
from shared.values import ArgumentName, ToolName, Value
from shared.where import Where, parse_where

MAX_FOLLOW_SECONDS = 30 * 86_400
_JSON_TYPES = ("string", "integer", "number", "boolean", "array", "object")
_PARAM_KEYWORDS = frozenset({"type", "default", "optional"})

Arguments = dict[str, JsonValue]
Schema = dict[str, Any]


def _validate_effect(effect: str) -> str:
    if effect not in ("read", *EFFECTS):
        raise ValueError(f"must be one of read, {', '.join(EFFECTS)}")
    return effect


def _parse_condition(text: Any) -> Where:
    if not isinstance(text, str):
        raise ValueError("""must be a condition in quotation marks, such as 'state is "live"'""")
    if name := next(placeholders_in(text), None):
        raise ValueError(
            f"cannot use the placeholder ${{{name}}}. Name a field of the answer, as in 'state is \"live\"'"
        )
    try:
        return parse_where(text)
    except UserError as error:
        raise ValueError(str(error).removesuffix(".")) from None


def _expand_type_name(schema: Any) -> Any:
    return {"type": schema} if isinstance(schema, str) else schema


def _validate_param(schema: Schema) -> Schema:
    """JSON Schema ignores a misspelt keyword, and its own messages about these mistakes are hard to understand."""
    if isinstance(schema.get("required"), bool):
        raise ValueError("takes no required. A param is required unless it has a default, or optional = true")
    if isinstance(schema.get("type"), str) and schema["type"] not in (*_JSON_TYPES, "null"):
        raise ValueError(f"its type must be {join_words(_JSON_TYPES, 'or')}")
    for key in schema.keys() - _PARAM_KEYWORDS:
        if hint := did_you_mean(key, [keyword for keyword in _PARAM_KEYWORDS if abs(len(keyword) - len(key)) < 2]):
            raise ValueError(f"{key} is not a setting of a param.{hint}")
    return validate_schema(schema)


def _refuse_whole_schema(params: Any) -> Any:
    if isinstance(params, dict) and params.get("type") == "object" and "properties" in params:
        raise ValueError('must have a schema for each argument, as in { NAME = { type = "string" } }, not one for all')
    return params


def _split_at_commas(paths: Any) -> Any:
    return [path.strip() for path in paths.split(",")] if isinstance(paths, str) else paths


_Condition = Annotated[Where, BeforeValidator(_parse_condition)]
_Path = Annotated[str, StringConstraints(min_length=1, max_length=500)]
_Paths = Annotated[tuple[_Path, ...], BeforeValidator(_split_at_commas)]
_Param = Annotated[Schema, BeforeValidator(_expand_type_name), AfterValidator(_validate_param)]
_Params = Annotated[dict[ArgumentName, _Param], BeforeValidator(_refuse_whole_schema)]


class OtherTool(Value):
    """A call of another tool of the same connection. Its `args` may use the first call's arguments and result."""

    tool: ToolName
    args: dict[ArgumentName, JsonValue] = {}

    @property
    def templates(self) -> JsonValue:
        return self.args


class Follow(OtherTool):
    """The read tool that shows how an action ends."""

    done: _Condition
    failed: _Condition | None = None
    within: Annotated[int, BeforeValidator(parse_duration), Field(ge=1, le=MAX_FOLLOW_SECONDS)] = 3600  # seconds


class Tool(Value):
    effect: Annotated[str, BeforeValidator(lowercase), AfterValidator(_validate_effect)]
    description: Annotated[str, StringConstraints(max_length=4000)] = ""
    # A JSON Schema for each argument. It is required unless it has a `default`, or `optional = true`.
    params: _Params | None = None  # None if only the server knows them
    fixed: dict[ArgumentName, JsonValue] = {}
    ok: _Condition | None = None

    items: _Path | None = None
    where: _Condition | None = None  # which items count, for a service that cannot filter them itself
    id: _Paths = ()  # the fields that together identify an item
    show: _Paths = ()

    result: Annotated[str, StringConstraints(max_length=500)] | None = None
    undo: OtherTool | None = None
    follow: Follow | None = None

    @model_validator(mode="after")
    def _settings_fit_the_effect(self) -> Self:
        if self.access == "read":
            misplaced = [name for name in ("result", "undo", "follow") if getattr(self, name)]
        else:
            misplaced = [name for name in ("items", "where", "id", "show", "next_page") if getattr(self, name, None)]
        if misplaced:
            raise ValueError(f'{misplaced[0]} does not go with effect = "{self.effect}"')
        return self

    @property
    def access(self) -> Access:
        return "read" if self.effect == "read" else "write"

    @property
    def result_placeholders(self) -> list[str]:
        """The parts of an answer that are kept for `undo` and `follow`, such as "result.id"."""
        templates = [step.templates for step in (self.undo, self.follow) if step]
        return list(dict.fromkeys(filter(is_result_placeholder, placeholders_in(templates))))

    @property
    def undo_needs(self) -> tuple[str, ...] | None:
        """The parts of an answer without which there can be no undo, or None if the tool has no `undo`."""
        return tuple(filter(is_result_placeholder, placeholders_in(self.undo.templates))) if self.undo else None

    def check_placeholders(self, arguments: Iterable[str]) -> None:
        """Raise ValueError for a placeholder that would never have a value."""
        known = set(arguments)
        templates: dict[str, JsonValue] = {"result": self.result, "follow": self.follow.args if self.follow else None}
        if isinstance(self.undo, OtherTool):
            templates["undo"] = self.undo.args
        for setting, template in templates.items():
            for name in placeholders_in(template):
                if not (name in known or is_result_placeholder(name)) and (self.params is not None or "." in name):
                    raise unknown_placeholder(setting, name, known)


def is_result_placeholder(name: str) -> bool:
    return name == "result" or name.startswith(("result.", "result["))


def unknown_placeholder(setting: str, name: str, known: Iterable[str]) -> ValueError:
    if name == "page":
        hint = " Set next_page, which gives it its value"
    elif name.isupper():
        hint = f" An environment variable is written ${{env.{name}}}"
    elif setting in ("result", "undo", "follow") and not name.startswith(SECRET_PREFIX):
        hint = f" A field of the answer is written ${{result.{name.rpartition('.')[2]}}}"
    else:
        hint = ""
    hint = did_you_mean(name, known) or hint
    return ValueError(f"{setting} uses ${{{name}}}, which is not one of its params.{hint}".removesuffix("."))
