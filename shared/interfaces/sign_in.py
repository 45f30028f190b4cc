"""The settings with which a connection signs in: `[connections.NAME.login]` and `[connections.NAME.oauth]`."""

import re
from abc import abstractmethod
from typing import Annotated, Any, Self
from urllib.parse import urljoin

from pydantic import BeforeValidator, Field, StringConstraints, field_validator, model_validator

from shared.fields import as_text
from shared.interfaces.connection import (
    ACCESSES,
    Access,
    BaseConnection,
    EnvVarName,
    Url,
    lowercase,
    url_origin,
    validate_env_var,
)
from shared.oauth import ClientAuth, OAuthClient, Tokens, tokens_for
from shared.settings import read_secret, read_variable
from shared.templates import SECRET_PREFIX, fill_text, placeholders_in
from shared.values import Value

_USUAL_OAUTH_NAMES = {"client_secret": "client_secret_env", "refresh_token": "token_env"}
_PASSWORD_NAME = re.compile(r"pass|pwd|secret|token|kennwort|(?<![a-z])(?:pw|pin|key)(?![a-z])", re.IGNORECASE)


def _join_list(value: Any) -> Any:
    return " ".join(map(str, value)) if isinstance(value, list) else value


def _number_as_text(value: Any) -> Any:
    return as_text(value) if isinstance(value, int) else value


_Text = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[^\x00-\x1f]+$")]
_ClientId = Annotated[_Text, BeforeValidator(_number_as_text)]
_Scope = Annotated[_Text, BeforeValidator(_join_list)]


class LoginSettings(Value):
    url: Url
    fields: dict[str, Annotated[str, BeforeValidator(_number_as_text)]] = Field(min_length=1, repr=False)

    @field_validator("fields")
    @classmethod
    def _passwords_are_in_variables(cls, fields: dict[str, str]) -> dict[str, str]:
        for name, value in fields.items():
            for placeholder in placeholders_in(value):
                if not placeholder.startswith(SECRET_PREFIX):
                    raise ValueError(f"{name} can use no other placeholder than ${{env.NAME}}")
                try:
                    validate_env_var(placeholder.removeprefix(SECRET_PREFIX))
                except ValueError as error:
                    raise ValueError(f"what follows ${{env. {error}") from None
        if not any(placeholders_in(list(fields.values()))) or any(
            re.search("passw|pwd", name, re.IGNORECASE) and not _variables_in(value) for name, value in fields.items()
        ):
            raise ValueError('the password must come from a variable, as in "${env.PORTAL_PASSWORD}"')
        return fields

    @property
    def variables(self) -> list[str]:
        return [variable for value in self.fields.values() for variable in _variables_in(value)]

    @property
    def password_variables(self) -> list[str]:
        """The variables whose values are removed from what is read. A user name may well be part of the content."""
        named_so = [
            variable
            for name, value in self.fields.items()
            for variable in _variables_in(value)
            if _PASSWORD_NAME.search(f"{name} {variable}")
        ]
        return named_so or self.variables

    def field_values(self) -> dict[str, str]:
        """Return what is typed into the form. Raise UserError if a variable is not set."""
        values = {SECRET_PREFIX + variable: read_variable(variable) for variable in self.variables}
        return {name: fill_text(value, values) for name, value in self.fields.items()}


def _variables_in(value: str) -> list[str]:
    return [placeholder.removeprefix(SECRET_PREFIX) for placeholder in placeholders_in(value)]


class OAuthSettings(Value):
    """With a refresh token for reading or writing, that is used. Otherwise the client signs in as itself."""

    token_url: Url
    client_id: _ClientId | None = None
    read_client_id: _ClientId | None = None
    write_client_id: _ClientId | None = None
    read_client_secret_env: EnvVarName | None = None
    write_client_secret_env: EnvVarName | None = None
    read_token_env: EnvVarName | None = None  # a refresh token, as for mail
    write_token_env: EnvVarName | None = None
    scope: _Scope | None = None
    read_scope: _Scope | None = None
    write_scope: _Scope | None = None
    audience: _Text | None = None
    client_auth: Annotated[ClientAuth, BeforeValidator(lowercase)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _explain_usual_names(cls, settings: Any) -> Any:
        """Other programs do not keep reading and writing apart, so their names for these settings are tried first."""
        for name, value in settings.items() if isinstance(settings, dict) else ():
            if ours := _USUAL_OAUTH_NAMES.get(name.removesuffix("_env")):
                raise ValueError(f"has no {name}. Name the variable in read_{ours} to read, and in write_{ours} to act")
            has_placeholder = isinstance(value, str) and any(placeholders_in(value))
            if name == "client_id_env" or (has_placeholder and not name.endswith("_env")):
                raise ValueError(f"{name.removesuffix('_env')} is not taken from a variable. Write its value here")
        return settings

    @model_validator(mode="after")
    def _names_a_client(self) -> Self:
        if not any(map(self.variables, ACCESSES)):
            raise ValueError(
                "needs read_client_secret_env or write_client_secret_env, "
                "or a refresh token in read_token_env or write_token_env"
            )
        if any(self.variables(access) and not self._setting(access, "client_id") for access in ACCESSES):
            raise ValueError("needs client_id")
        return self

    def variables(self, access: Access) -> list[str]:
        variables = (self._setting(access, name) for name in ("client_secret_env", "token_env"))
        return [variable for variable in variables if variable]

    def client(self, access: Access) -> OAuthClient:
        """Raise UserError if a variable is not set."""
        secret, refresh_token = (
            read_secret(variable) if (variable := self._setting(access, name)) else None
            for name in ("client_secret_env", "token_env")
        )
        client_id = self._setting(access, "client_id") or ""
        scope = self._setting(access, "scope")
        return OAuthClient(self.token_url, client_id, secret, refresh_token, scope, self.audience, self.client_auth)

    def _setting(self, access: Access, name: str) -> str | None:
        value: str | None = getattr(self, f"{access}_{name}") or getattr(self, name, None)
        return value


class WebConnection(BaseConnection):
    """The base class of a connection to a web site, which may have to sign in."""

    url: Url
    login: LoginSettings | None = None
    oauth: OAuthSettings | None = None

    @model_validator(mode="before")
    @classmethod
    def _login_url_may_be_a_path(cls, settings: Any) -> Any:
        match settings:
            case {"url": str(base), "login": {"url": str(path)} as login} if path.startswith("/"):
                return {**settings, "login": {**login, "url": urljoin(base, path)}}
        return settings

    @model_validator(mode="after")
    def _sign_in_can_work(self) -> Self:
        urls = {"login.url": self.login and self.login.url, "oauth.token_url": self.oauth and self.oauth.token_url}
        for setting, url in urls.items():
            if url and url_origin(url)[0] == "http" and url_origin(self.url)[0] == "https":
                raise ValueError(f"{setting} must begin with https://, as the connection's url does")
        if self.login and self.oauth_variables("read"):
            raise ValueError("can read with login or with oauth, but not with both")
        return self

    @property
    def signs_in_to_read(self) -> bool:
        return bool(self.login or self.oauth_variables("read"))

    def oauth_variables(self, access: Access) -> list[str]:
        return self.oauth.variables(access) if self.oauth else []

    def oauth_tokens(self, access: Access) -> Tokens | None:
        """Return None if OAuth is not used for this access. Raise UserError if one of its variables is not set."""
        return tokens_for(self.oauth.client(access)) if self.oauth and self.oauth.variables(access) else None

    @abstractmethod
    def secret_values(self, access: Access) -> list[str]:
        """Return this process's secrets for the connection, which are removed from what is read."""
