"""Settings from environment variables, read once per process."""

import os
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, ValidationError, field_validator, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from shared.errors import UserError

Role = Literal["bot", "worker", "executor"]
Port = Annotated[int, Field(ge=1, le=65535)]

_URL_SCHEMES = {
    "database_url": ("postgresql", "postgres", "postgresql+psycopg", "sqlite"),
    "gate_database_url": ("postgresql", "postgres", "postgresql+psycopg", "sqlite"),
    "redis_url": ("redis", "rediss", "unix"),
    "ping_url": ("https", "http"),
    "gate_url": ("http", "https"),
    "slack_api_url": ("http", "https"),
    "anthropic_base_url": ("http", "https"),
}


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="WATCHGATE_", frozen=True)

    home: Path = Path("~/.watchgate")
    host: str = "127.0.0.1"
    port: Port = 8420
    gate_host: str = "127.0.0.1"
    gate_port: Port = 8421
    gate_url: str | None = None
    public_keys_file: Path | None = None
    gate_token: SecretStr | None = None
    admin_token: SecretStr | None = None
    database_url: str | None = Field(None, repr=False)
    gate_database_url: str | None = Field(None, repr=False)
    redis_url: str | None = Field(None, repr=False)
    allow_networks: Annotated[tuple[IPv4Network | IPv6Network, ...], NoDecode] = ()
    refuse_ports: Annotated[tuple[Port, ...], NoDecode] = ()
    contact: Annotated[str, Field(pattern=r"^[ -~]{1,200}$")] | None = None  # for the User-Agent header
    operators_channel: Annotated[str, Field(pattern=r"^[CGUW][A-Z0-9_]+$")] | None = None
    ping_url: str | None = Field(None, repr=False)
    slack_bot_token: SecretStr | None = Field(None, validation_alias="SLACK_BOT_TOKEN")
    slack_app_token: SecretStr | None = Field(None, validation_alias="SLACK_APP_TOKEN")
    slack_signing_secret: SecretStr | None = Field(None, validation_alias="SLACK_SIGNING_SECRET")
    slack_api_url: str = Field("https://slack.com/api/", validation_alias="SLACK_API_URL")
    anthropic_api_key: SecretStr | None = Field(None, validation_alias="ANTHROPIC_API_KEY")
    anthropic_base_url: str = Field("https://api.anthropic.com", validation_alias="ANTHROPIC_BASE_URL", repr=False)

    @field_validator("home")
    @classmethod
    def _make_absolute(cls, home: Path) -> Path:
        return home.expanduser().absolute()

    @field_validator("allow_networks", mode="before")
    @classmethod
    def _parse_networks(cls, value: Any) -> Any:
        return [ip_network(part, strict=False) for part in _split_list(value)] if isinstance(value, str) else value

    @field_validator("refuse_ports", mode="before")
    @classmethod
    def _parse_ports(cls, value: Any) -> Any:
        return _split_list(value) if isinstance(value, str) else value

    @field_validator("anthropic_api_key")
    @classmethod
    def _require_header_safe(cls, key: SecretStr | None) -> SecretStr | None:
        if key and not all("!" <= char <= "~" for char in key.get_secret_value()):
            raise ValueError("holds a space, a line break or another character that no key has")
        return key or None

    @field_validator(*_URL_SCHEMES)
    @classmethod
    def _validate_url(cls, url: str | None, info: Any) -> str | None:
        schemes = _URL_SCHEMES[info.field_name]
        if url is None:
            return None
        try:
            parts = urlsplit(url)
            _ = parts.port
        except ValueError:
            raise ValueError("is not a valid URL; check its host and port") from None
        if parts.scheme not in schemes:
            raise ValueError(f"must start with {schemes[0]}://")
        url = parts.scheme + url[len(parts.scheme) :]  # database drivers know their scheme only in lower case
        return url.rstrip("/") + "/" if info.field_name == "slack_api_url" else url

    @model_validator(mode="before")
    @classmethod
    def _strip_quotes(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Remove spaces and quotation marks. A variable with nothing else in it counts as unset."""
        stripped = {name: strip_quotes(value) if isinstance(value, str) else value for name, value in values.items()}
        return {name: value for name, value in stripped.items() if value != ""}

    @property
    def main_database(self) -> str:
        return self.database_url or f"sqlite:///{self.home / 'watchgate.db'}"

    @property
    def gate_database(self) -> str:
        return self.gate_database_url or f"sqlite:///{self.home / 'gate.db'}"

    @property
    def gate_address(self) -> str:
        return self.gate_url or local_url(self.gate_host, self.gate_port)

    @property
    def config_file(self) -> Path:
        return self.home / "watchgate.toml"

    @property
    def keys_dir(self) -> Path:
        return self.home / "keys"

    @property
    def logins_dir(self) -> Path:
        return self.home / "logins"

    @property
    def signing_key_file(self) -> Path:
        return self.keys_dir / "signing.pem"

    @property
    def public_keys_path(self) -> Path:
        return self.public_keys_file or self.keys_dir / "public.json"

    @property
    def admin_token_file(self) -> Path:
        return self.home / "admin.token"

    def token_file(self, role: Role) -> Path:
        return self.keys_dir / f"{role}.token"

    def token(self, role: Role) -> str:
        if self.gate_token:
            return self.gate_token.get_secret_value()
        try:
            return self.token_file(role).read_text().strip()
        except OSError:
            raise UserError(
                f"The {role} has no token for the gate. Start `watchgate gate` once, "
                f"then set WATCHGATE_GATE_TOKEN to the content of keys/{role}.token in the gate's home."
            ) from None


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        detail = error.errors()[0]
        name = str(detail["loc"][0]).upper()
        variable = name if name.startswith(("SLACK_", "ANTHROPIC_")) else f"WATCHGATE_{name}"
        raise UserError(f"{variable}: {detail['msg'].removeprefix('Value error, ')}.") from None


def read_variable(variable: str) -> str:
    """Return the value of an environment variable that watchgate.toml names. Raise if it is not set."""
    value = strip_quotes(os.environ.get(variable, ""))
    if not value:
        raise UserError(f"watchgate.toml names the variable {variable}, which is not set.")
    return value


def read_secret(variable: str) -> str:
    """Return a credential that is sent in a header. Raise if it is unusable."""
    value = read_variable(variable)
    if not (value.isascii() and value.isprintable()):
        raise UserError(f"The variable {variable} holds a line break or another character that a header cannot carry.")
    return value


def local_url(host: str, port: int) -> str:
    """Return the URL at which a server that listens on `host` can be reached from the same machine."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def strip_quotes(value: str) -> str:
    value = value.strip()
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] and value[0] in "\"'" else value


def _split_list(value: str) -> list[str]:
    return value.replace(",", " ").replace(";", " ").split()
