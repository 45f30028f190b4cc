"""The settings of an HTTP connection: an endpoint to call, a site to read with credentials, or an API with tools."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from posixpath import normpath
from typing import Annotated, Any, Literal, Self
from urllib.parse import unquote, urlsplit

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from shared.errors import UserError
from shared.integrations.http.tools import (
    HttpRequest,
    HttpTool,
    RequestTemplate,
    shown_secret,
    unused_fixed_error,
)
from shared.interfaces.connection import (
    ACCESSES,
    Access,
    Effect,
    EnvVarName,
    HeaderName,
    StandingLimits,
    url_origin,
)
from shared.interfaces.sign_in import WebConnection
from shared.json_schema import validate_schema
from shared.oauth import tokens_for
from shared.settings import read_secret, read_variable
from shared.templates import SECRET_PREFIX, Values
from shared.text.url_secrets import MASK, mask_url
from shared.tools.connection import ToolConnection
from shared.values import ToolName
from shared.watches import AllowedAction, Spec

_SECRET_HEADER = re.compile("auth|key|token|secret|cookie", re.IGNORECASE)


class HttpConnection(ToolConnection, WebConnection):
    kind: Literal["http"]
    effect: Effect = "message"
    payload_schema: Annotated[dict[str, Any], AfterValidator(validate_schema)] | None = Field(None, alias="schema")
    headers: dict[HeaderName, Annotated[str, StringConstraints(pattern=r"^[!-~]([ -~]*[!-~])?$")]] = {}
    read_token_env: EnvVarName | None = None
    read_headers_env: dict[HeaderName, EnvVarName] = {}
    write_headers_env: dict[HeaderName, EnvVarName] = {}
    tools: Mapping[ToolName, HttpTool] = {}

    @model_validator(mode="after")
    def _standing_needs_record_effect(self) -> Self:
        if self.standing and "record" not in (self.effect, *(tool.effect for tool in self.tools.values())):
            raise ValueError('standing needs effect = "record"; every other effect needs a press each time')
        return self

    @model_validator(mode="after")
    def _has_one_authorization(self) -> Self:
        for access in ACCESSES:
            headers = self.headers | self.credential_headers(access, shown_secret)
            if self.oauth_variables(access) and "authorization" in map(str.lower, headers):
                raise ValueError(
                    f"oauth sets the Authorization header, so {access}_token_env or another header cannot. "
                    "A refresh token is named in the oauth table"
                )
        return self

    @model_validator(mode="after")
    def _fixed_arguments_are_used(self) -> Self:
        used = {name for tool in self.tools.values() for name in tool.used_names}
        if unused := self.fixed.keys() - used:
            raise unused_fixed_error(min(unused), used)
        return self

    def check_can_read(self, name: str, spec: Spec) -> None:
        if spec.reads_tool:
            super().check_can_read(name, spec)
        elif self.tools and self.only is None:
            raise UserError(
                f"The connection “{name}” reads only through its tools, as in `tool:{name}/TOOL`. "
                "The operator can allow other paths with `only`."
            )
        else:
            self._check_url(name, spec.source)

    def _check_url(self, name: str, url: str) -> None:
        """Allow only URLs on the connection's own origin, and only the paths that `only` lists."""
        try:
            is_same_origin = url_origin(url) == url_origin(self.url)
            path = unquote(urlsplit(url).path).replace("\\", "/") or "/"
        except ValueError:
            is_same_origin = False
            path = ""
        if not is_same_origin:
            site = "://".join(urlsplit(self.url)[:2])
            raise UserError(f"The connection “{name}” is for {site}, and its credentials are never sent elsewhere.")
        # Servers disagree about where “..” leads if it is escaped, or follows an escaped or doubled slash.
        goes_up = any(segment.partition(";")[0] == ".." for segment in path.split("/"))
        if self.only is not None and (
            goes_up or not any(fnmatchcase(normpath(path), allowed) for allowed in self.only)
        ):
            raise UserError(f"The connection “{name}” is limited to {', '.join(self.only) or 'nothing'}, not {path}.")

    def credential_variables(self, access: Access) -> list[str]:
        in_tools = [name for tool in self.tools.values() if tool.access == access for name in tool.all_secret_variables]
        in_login = self.login.variables if self.login and access == "read" else []
        return [*super().credential_variables(access), *in_tools, *in_login, *self.oauth_variables(access)]

    def secret_values(self, access: Access) -> list[str]:
        values = []
        with suppress(UserError):
            values += tokens.secrets if (tokens := self.oauth_tokens(access)) else []
        in_login = self.login.variables if self.login else []
        for variable in self.credential_variables(access):
            with suppress(UserError):
                value = read_variable(variable)
                if variable not in in_login:  # a header's variable may start with "Basic " or "token "
                    values += [value, value.rpartition(" ")[2]]
                elif self.login and variable in self.login.password_variables:
                    values.append(value)
        return values

    def headers_for(self, access: Access) -> dict[str, str]:
        return self.headers | self.credential_headers(access, read_secret)

    def build_request(self, tool: str, values: Values, *, undo: bool = False) -> HttpRequest:
        """Return the request that a tool sends, with its secrets. Raise UserError if one of them is not set."""
        return self._build(self.url, tool, values, undo, read_variable, self.headers_for(self.tools[tool].access))

    def describe_call(self, tool: str, values: Values, *, undo: bool = False) -> tuple[str, str]:
        headers = {name: MASK if _SECRET_HEADER.search(name) else value for name, value in self.headers.items()}
        headers |= self.credential_headers(self.tools[tool].access, shown_secret)
        if self.oauth_variables(self.tools[tool].access):
            headers["Authorization"] = "Bearer (OAuth access token)"
        signed, shown = (
            self._build(url, tool, values, undo, shown_secret, headers) for url in (self.url, mask_url(self.url))
        )
        lines = [f"{shown.method} {shown.url}", *(f"{name}: {value}" for name, value in shown.headers.items())]
        return f"{signed.method} {signed.url}", "\n\n".join(filter(None, ("\n".join(lines), shown.body)))

    def _build(
        self, url: str, tool: str, values: Values, undo: bool, read: Callable[[str], str], headers: dict[str, str]
    ) -> HttpRequest:
        definition = self.tools[tool]
        template = definition.undo if undo else definition
        assert isinstance(template, RequestTemplate)
        secrets = {SECRET_PREFIX + variable: read(variable) for variable in template.secret_variables}
        request = template.build(url, definition.default_method, {**values, **secrets})
        overridden = set(map(str.lower, request.headers))
        inherited = {name: value for name, value in headers.items() if name.lower() not in overridden}
        return replace(request, headers=inherited | request.headers)

    def rate_limit_keys(self, name: str) -> list[str]:
        return [*super().rate_limit_keys(name), str(urlsplit(self.url).hostname)]

    def standing_limits(self, then: AllowedAction) -> StandingLimits | None:
        if then.tool:
            return super().standing_limits(then)
        return self.standing if then.action == "call" and self.effect == "record" else None

    def standing_destination(self, target: str | None) -> str:
        tool = self.tools.get(target or "")
        return f"{tool.method or 'POST'} {self.url.rstrip('/')}{tool.path}" if tool else f"POST {self.url}"


def renew_refresh_token(connection: HttpConnection, access: Access) -> None:
    """Use the refresh token, if there is one, so that the provider does not revoke it for inactivity."""
    if connection.oauth and (client := connection.oauth.client(access)).refresh_token:
        tokens_for(client).get()
