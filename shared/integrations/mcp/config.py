"""The settings of an MCP connection: a command that starts a local server, or the URL of a remote one."""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from shared.errors import UserError
from shared.fields import as_text
from shared.interfaces.connection import ACCESSES, Access, EnvVarName, HeaderName, Url, validate_env_var
from shared.settings import read_secret, read_variable
from shared.templates import SECRET_PREFIX, Values, fill_text, placeholders_in
from shared.text import join_words, visible_json
from shared.text.url_secrets import MASK, mask_urls_in_text
from shared.tools.connection import ToolConnection

_LOCAL_SETTINGS = ("env", "read_env", "write_env")
_REMOTE_SETTINGS = ("headers", "read_token_env", "write_token_env", "read_headers_env", "write_headers_env")
_SECRET_NAME = r"[\w-]*(?:token|secret|passw(?:or)?d|key|authorization)"
_VARIABLE = re.compile(r"\$?([A-Z_][A-Z0-9_]*)")
_SECRET_IN_ARGUMENT = re.compile(rf"(^{_SECRET_NAME}[=:] ?).+|(://[^/:@]*:)[^/]+(?=@)", re.IGNORECASE)


def _split_command(command: Any) -> Any:
    return shlex.split(command) if isinstance(command, str) else command


def _parse_variables(variables: Any) -> Any:
    """Turn each way of writing `read_env` into a table from the server's variable to a template of its value."""
    if isinstance(variables, str):
        variables = variables.replace(",", " ").split()
    if isinstance(variables, list) and all(isinstance(entry, str) for entry in variables):
        entries = (entry.partition("=") for entry in variables)
        variables = {name.strip(): value.strip() or validate_env_var(name) for name, _, value in entries}
    if not isinstance(variables, dict):
        raise ValueError('must be a list of names, or a table such as { GITHUB_TOKEN = "GITHUB_READ" }')
    return {name: _as_template(as_text(value)) for name, value in variables.items()}


def _as_template(value: str) -> str:
    if variable := _VARIABLE.fullmatch(value):
        return f"${{{variable[1]}}}"
    names = {name: validate_env_var(re.sub("^env[.:]", "", name)) for name in placeholders_in(value)}
    return fill_text(value, {name: f"${{{variable}}}" for name, variable in names.items()})


def _refuse_written_secrets(table: dict[str, str]) -> dict[str, str]:
    for name, value in table.items():
        if re.fullmatch(_SECRET_NAME, name, re.IGNORECASE) and not any(placeholders_in(value)):
            raise ValueError(f"{name} is a secret, so name a variable for it in the settings for reading and writing")
    return table


def _mask(words: tuple[str, ...]) -> Iterator[str]:
    """Hide the passwords and keys in a command or a URL."""
    for before, word in pairwise(("", *words)):
        if re.fullmatch(f"-{_SECRET_NAME}", before, re.IGNORECASE):
            yield MASK
        else:
            yield _SECRET_IN_ARGUMENT.sub(rf"\1\2{MASK}", mask_urls_in_text(word))


_Text = Annotated[str, BeforeValidator(as_text), StringConstraints(pattern=r"^[^\x00]*$")]
_Command = Annotated[tuple[_Text, ...], BeforeValidator(_split_command), Field(min_length=1)]
_ServerVariable = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
_Environment = Annotated[dict[_ServerVariable, _Text], AfterValidator(_refuse_written_secrets)]
_Variables = Annotated[_Environment, BeforeValidator(_parse_variables)]


class McpConnection(ToolConnection):
    kind: Literal["mcp"]

    command: _Command | None = None
    env: _Environment = {}  # plain values, for both the worker's server and the executor's
    read_env: _Variables = {}
    write_env: _Variables = {}

    url: Url | None = None
    headers: dict[HeaderName, Annotated[_Text, StringConstraints(pattern=r"^[!-~]([ -~]*[!-~])?$")]] = {}
    read_token_env: EnvVarName | None = None
    read_headers_env: dict[HeaderName, EnvVarName] = {}
    write_headers_env: dict[HeaderName, EnvVarName] = {}

    _name: str = ""

    @model_validator(mode="after")
    def _is_local_or_remote(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("needs either command, for a local server, or url, for a remote one")
        if self.command and (misplaced := [name for name in _REMOTE_SETTINGS if getattr(self, name)]):
            raise ValueError(f"{misplaced[0]} is for a url. A command gets its variables from read_env and write_env")
        if self.url and (misplaced := [name for name in _LOCAL_SETTINGS if getattr(self, name)]):
            raise ValueError(f"{misplaced[0]} is for a command. A url takes read_token_env and write_token_env")
        shared_by_both: list[Any] = [*(self.command or ()), self.url, *self.env.values(), *self.headers.values()]
        if secret := next((name for name in placeholders_in(shared_by_both) if name.startswith(SECRET_PREFIX)), None):
            settings = "read_env and write_env" if self.command else "read_token_env and write_token_env"
            raise ValueError(f"${{{secret}}} would reach both the worker and the executor. Use {settings}")
        return self

    @model_validator(mode="after")
    def _has_only_settings_that_apply(self) -> Self:
        if self.standing and not any(tool.effect == "record" for tool in self.tools.values()):
            raise ValueError('standing needs a tool with effect = "record"; every other effect needs a press each time')
        if self.only is not None:
            raise ValueError("only does not apply to MCP. Limit it with tools and fixed")
        return self

    @property
    def name(self) -> str:
        """The connection's name in watchgate.toml, under which its logins are stored."""
        return self._name

    def set_name(self, name: str) -> None:
        self._name = name

    @property
    def server(self) -> str:
        """The command or the URL, without anything that looks like a secret."""
        return " ".join(visible_json(word) if re.search(r"\s|^$", word) else word for word in _mask(self._words))

    @property
    def _words(self) -> tuple[str, ...]:
        return self.command or (str(self.url),)

    def _secrets_in_server(self) -> list[str]:
        """Return what `server` hides, since a server may repeat it in an error."""
        patterns = (re.escape(word).replace(MASK, "(.*)") for word in _mask(self._words))
        matches = (re.fullmatch(pattern, word, re.DOTALL) for pattern, word in zip(patterns, self._words, strict=True))
        return [secret for match in matches if match for secret in match.groups()]

    def describe_call(self, tool: str, values: Values, *, undo: bool = False) -> tuple[str, str]:
        destination = f"{tool} on {self.server}"
        parts = [destination, visible_json(dict(sorted(values.items())))]
        if names := self.fixed_where_taken(tool):
            parts.append(f"The connection's fixed {join_words(names, 'or')} is left out if the tool does not take it.")
        return destination, "\n\n".join(parts)

    def fixed_where_taken(self, tool: str) -> list[str]:
        """Return the connection's fixed arguments of which only the server knows whether this tool takes them."""
        definition = self.tools[tool]
        return [name for name in self.fixed if name not in definition.fixed and name not in (definition.params or ())]

    def standing_destination(self, target: str | None) -> str:
        return f"{target} on {self.server}"

    @property
    def accesses_in_use(self) -> list[Access]:
        of_tools = {tool.access for tool in self.tools.values()}
        return [access for access in ACCESSES if access in of_tools or self.credential_variables(access)] or ["read"]

    def _variables(self, access: Access) -> dict[str, str]:
        return self.read_env if access == "read" else self.write_env

    def credential_variables(self, access: Access) -> list[str]:
        return [*super().credential_variables(access), *placeholders_in(list(self._variables(access).values()))]

    def secret_values(self, access: Access) -> list[str]:
        values = self._secrets_in_server()
        for variable in self.credential_variables(access):
            with suppress(UserError):
                value = read_variable(variable)
                values += [value, value.rpartition(" ")[2]]  # a header's variable may start with "Basic " or "token "
        return values

    def environment_for(self, access: Access) -> dict[str, str]:
        """Return the variables that the operator gives a local server. Raise UserError if one of them is not set."""
        secrets = {variable: read_variable(variable) for variable in self.credential_variables(access)}
        return self.env | {name: fill_text(value, secrets) for name, value in self._variables(access).items()}

    def headers_for(self, access: Access) -> dict[str, str]:
        return self.headers | self.credential_headers(access, read_secret)
