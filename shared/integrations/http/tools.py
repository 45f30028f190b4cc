"""The settings of an HTTP tool, and the request that they and its arguments lead to."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self
from urllib.parse import quote, unquote, urlsplit

from pydantic import BeforeValidator, Discriminator, JsonValue, StringConstraints, Tag, field_validator, model_validator

from shared.errors import UserError
from shared.fields import as_text
from shared.interfaces.connection import HeaderName, validate_env_var
from shared.templates import SECRET_PREFIX, Values, fill, fill_table, fill_text, placeholders_in
from shared.text import did_you_mean, shorten, visible_json
from shared.tools.arguments import types_of
from shared.tools.definitions import OtherTool, Schema, Tool, is_result_placeholder, unknown_placeholder
from shared.values import Value

PAGE_PLACEHOLDER = "page"

_RESERVED_HEADERS = ("host", "content-length", "transfer-encoding", "connection")
_GRAPHQL = re.compile(r"\s*(?:(?:query|mutation)\b[^{]*)?(?<!\$)\{")
_Method = Annotated[
    Literal["GET", "POST", "PUT", "PATCH", "DELETE"],
    BeforeValidator(lambda value: value.strip().upper() if isinstance(value, str) else value),
]


@dataclass(frozen=True)
class HttpRequest:
    method: str
    url: str = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    body: str | None = field(repr=False)  # sent as UTF-8


class RequestTemplate(Value):
    method: _Method | None = None
    path: Annotated[str, StringConstraints(max_length=2000)] = ""
    query: dict[str, JsonValue] = {}
    headers: dict[HeaderName, str] = {}
    body: JsonValue = None
    form: dict[str, JsonValue] | None = None

    @field_validator("path")
    @classmethod
    def _stays_on_the_connection(cls, path: str) -> str:
        if re.match(r"\w+://|//", path) or "#" in path:
            raise ValueError("must be a path such as /api/tickets, which is added to the connection's url")
        return path if not path or path.startswith(("/", "?")) else f"/{path}"

    @field_validator("headers")
    @classmethod
    def _no_reserved_header(cls, headers: dict[str, str]) -> dict[str, str]:
        if reserved := [name for name in headers if name.lower() in _RESERVED_HEADERS]:
            raise ValueError(f"cannot set {reserved[0]}")
        return headers

    @field_validator("path", "query", "headers", "body", "form")
    @classmethod
    def _secrets_name_variables(cls, template: Any) -> Any:
        for name in placeholders_in(template):
            if name.startswith(SECRET_PREFIX):
                try:
                    validate_env_var(name.removeprefix(SECRET_PREFIX))
                except ValueError as error:
                    raise ValueError(f"NAME in ${{env.NAME}} {error}") from None
        return template

    @model_validator(mode="after")
    def _has_one_body(self) -> Self:
        if self.body is not None and self.form is not None:
            raise ValueError("has both body and form, and a request can have only one")
        if isinstance(self.body, str) and re.match(r"\s*[\[{<]", self.body):
            raise ValueError('body must be a TOML table, such as { title = "${title}" }, which is sent as JSON')
        if any(placeholders_in(list(_keys_in(self.templates)))):
            raise ValueError("a placeholder can only be a value, not the name of a field")
        return self

    @property
    def templates(self) -> JsonValue:
        return [self.path, self.query, dict(self.headers), self.body, self.form]

    @property
    def secret_variables(self) -> list[str]:
        names = placeholders_in(self.templates)
        return [name.removeprefix(SECRET_PREFIX) for name in names if name.startswith(SECRET_PREFIX)]

    def build(self, base_url: str, default_method: str, values: Values) -> HttpRequest:
        """Fill in the request. Raise UserError for a value that could lead elsewhere, or that a header cannot carry."""
        path, _, typed_query = self.path.partition("?")
        base = urlsplit(base_url)
        queries = base.query, _fill_encoded(typed_query, values), _encode_fields(fill_table(self.query, values))
        full_path = base.path.rstrip("/") + _fill_path(path, values) if path else base.path or "/"
        url = base._replace(path=full_path, query="&".join(filter(None, queries)), fragment="").geturl()
        headers = {name: _header_value(name, value) for name, value in fill_table(self.headers, values).items()}
        body = None
        if self.form is not None:
            body = _encode_fields(fill_table(self.form, values))
        elif self.body is not None:
            body = visible_json(fill(self.body, values))
        if body is not None and "content-type" not in map(str.lower, headers):
            headers["Content-Type"] = "application/json" if self.form is None else "application/x-www-form-urlencoded"
        return HttpRequest(self.method or default_method, url, headers, body)


def _kind_of_undo(undo: Any) -> str:
    return "(tool)" if isinstance(undo, OtherTool) or (isinstance(undo, dict) and "tool" in undo) else "(request)"


_Undo = Annotated[
    Annotated[OtherTool, Tag("(tool)")] | Annotated[RequestTemplate, Tag("(request)")], Discriminator(_kind_of_undo)
]


class HttpTool(Tool, RequestTemplate):
    next_page: Annotated[str, StringConstraints(min_length=1, max_length=500)] | None = None
    undo: _Undo | None = None  # type: ignore[assignment]

    @model_validator(mode="before")
    @classmethod
    def _has_no_unlisted_params(cls, settings: Any) -> Any:
        return {"params": {}} | settings if isinstance(settings, dict) else settings

    @property
    def default_method(self) -> str:
        return "GET" if self.access == "read" else "POST"

    @model_validator(mode="after")
    def _method_fits_a_read(self) -> Self:
        if self.access == "read" and self.method not in (None, "GET", "POST"):
            raise ValueError(f'a {self.method} changes something, and effect = "read" would send it without approval')
        if not self.method and self.access == "read" and (self.body is not None or self.form is not None):
            raise ValueError('a read is a GET, which has no body. Add method = "POST"')
        return self

    @property
    def all_secret_variables(self) -> list[str]:
        return [*self.secret_variables, *(self.undo.secret_variables if isinstance(self.undo, RequestTemplate) else ())]

    @property
    def used_names(self) -> set[str]:
        """The placeholders in its request, `result`, `undo` and `follow`."""
        later = [step.templates for step in (self.undo, self.follow) if step]
        return set(placeholders_in([self.templates, self.result, *later]))

    def check_placeholders(self, arguments: Iterable[str]) -> None:
        known = list(arguments)
        super().check_placeholders(known)
        if self.next_page and PAGE_PLACEHOLDER in known:
            raise ValueError("next_page sets ${page}, so no param can have that name")
        self._check_request("its request", self, [*known, PAGE_PLACEHOLDER] if self.next_page else known)
        if isinstance(self.undo, RequestTemplate):
            self._check_request("undo", self.undo, [*known, *(self.undo_needs or ())])
        if unused := self.fixed.keys() - self.used_names:
            raise unused_fixed_error(min(unused), self.used_names)
        if unused := set(self.params or ()) - self.used_names:
            raise ValueError(f"its request never uses the param {min(unused)}. Put ${{{min(unused)}}} where it belongs")

    def _check_request(self, setting: str, request: RequestTemplate, known: list[str]) -> None:
        for name in placeholders_in(request.templates):
            if is_result_placeholder(name) and name not in known:
                raise ValueError(f"${{{name}}} has a value only in result, undo and follow")
            if name not in known and not name.startswith(SECRET_PREFIX):
                raise unknown_placeholder(setting, name, known)
        document = request.body.get("query") if isinstance(request.body, dict) else None
        if isinstance(document, str) and _GRAPHQL.match(document):
            for name in placeholders_in(document):
                if name == PAGE_PLACEHOLDER or _is_free_text((self.params or {}).get(name)):
                    raise ValueError(f"${{{name}}} could change the GraphQL query. Pass it in variables")


def unused_fixed_error(name: str, used: Iterable[str]) -> ValueError:
    """A misspelt name in `fixed` would leave the argument open to everybody."""
    return ValueError(f"fixed has {name}, which no request uses.{did_you_mean(name, used)}".removesuffix("."))


def shown_secret(variable: str) -> str:
    """Return what stands for a secret on a card."""
    return _ShownSecret(f"${{{SECRET_PREFIX}{variable}}}")


def _is_free_text(schema: Schema | None) -> bool:
    is_limited = schema is None or "enum" in schema or "pattern" in schema
    return not (is_limited or set(types_of(schema or {}) or ["any"]) <= {"integer", "number", "boolean"})


def _keys_in(template: JsonValue) -> Iterable[str]:
    if isinstance(template, dict):
        yield from template
    if isinstance(template, dict | list):
        for part in template.values() if isinstance(template, dict) else template:
            yield from _keys_in(part)


class _ShownSecret(str):
    """A secret's placeholder. It is not percent-encoded, so that people can read it."""


def _encode(text: str) -> str:
    return text if isinstance(text, _ShownSecret) else quote(text, safe="")


def _fill_encoded(template: str, values: Values) -> str:
    """Fill in a part of a URL. The operator's own text is encoded only where a URL could not carry it."""
    return re.sub(r"[^!-~]|[\"<>`]", lambda char: quote(char[0]), fill_text(template, values, _encode))


def _fill_path(template: str, values: Values) -> str:
    segments = []
    for part in template.split("/"):
        segment = _fill_encoded(part, values)
        # Proxies decode an escaped slash, and then resolve the dots around it.
        if any(placeholders_in(part)) and (not segment or {".", ".."} & set(re.split(r"[/\\;]", unquote(segment)))):
            shown = f"“{shorten(unquote(segment), 80)}”" if segment else "an empty value"
            raise UserError(f"`{next(placeholders_in(part))}` is part of the address, which {shown} would change.")
        segments.append(segment)
    return "/".join(segments)


def _encode_fields(fields: dict[str, JsonValue]) -> str:
    """Encode a query or form. A list repeats its name, and null is left out."""
    return "&".join(
        f"{quote(name, safe='')}={_encode(as_text(element))}"
        for name, value in fields.items()
        for element in (value if isinstance(value, list) else [value])
        if element is not None
    )


def _header_value(name: str, value: JsonValue) -> str:
    text = as_text(value).strip()
    if not (text.isascii() and text.isprintable()):
        raise UserError(f"The header {name} would hold a line break or another character that it cannot carry.")
    return text
