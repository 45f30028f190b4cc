"""watchgate.toml: the connections, the policy, the models and their budgets."""

import tomllib
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError, field_validator

from shared.connections import CONNECTION_TYPES, Connection, Effect
from shared.connections.base import MemberIds, OneOrMany
from shared.errors import UserError
from shared.models import Budgets, ModelPrice, ModelsConfig, ModelServer
from shared.text import did_you_mean, read_text_file
from shared.values import Name, Value, hash_of

ALWAYS_FORBIDDEN = ("trade", "transfer")


class Policy(Value):
    admins: MemberIds = ()
    forbidden: Annotated[tuple[Effect, ...], OneOrMany] = ()
    card_days: float = Field(3, gt=0, le=90)
    cards_per_day: int = Field(20, ge=1)


RetentionDays = Annotated[int, Field(ge=8, le=36_500)]  # a weekly digest has to find its week


class Retention(Value):
    checks_days: RetentionDays = 30
    changes_days: RetentionDays = 180
    items_days: RetentionDays = 30
    messages_days: RetentionDays = 90
    verdicts_days: RetentionDays = 90
    calls_days: RetentionDays = 400
    tasks_days: RetentionDays = 90


class BrowserSettings(Value):
    sandbox: bool = True


class Config(Value):
    connections: dict[Name, Connection] = {}
    policy: Policy = Policy()
    models: ModelsConfig = ModelsConfig()
    budgets: Budgets = Budgets()
    retention: Retention = Retention()
    browser: BrowserSettings = BrowserSettings()

    @field_validator("connections")
    @classmethod
    def _names_ignore_case(cls, connections: dict[str, Any]) -> dict[str, Any]:
        lowered = {name.lower(): connection for name, connection in connections.items()}
        if len(lowered) < len(connections):
            raise ValueError("two connections have names that differ only in letter case")
        return lowered

    @cached_property
    def version(self) -> str:
        """Of what bears on approvals."""
        return hash_of(self.model_dump(mode="json", exclude={"models", "budgets", "retention", "browser"}))[:16]

    @property
    def webhook_secret_variables(self) -> set[str]:
        return {one.hook_secret_env for one in self.connections.values() if one.hook_secret_env}

    def credential_variables(self, access: Literal["read", "write"]) -> set[str]:
        keys = {server.key_env for server in self.models.servers.values() if server.key_env and access == "read"}
        return keys | {
            name for connection in self.connections.values() for name in connection.credential_variables(access)
        }


def load_config(path: Path) -> Config:
    if not path.exists():
        return Config()
    text = read_text_file(path)
    try:
        return Config.model_validate(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        hint = ' It has curly quotes; use straight ones (").' if set(text) & set("“”„‘’") else ""
        raise UserError(f"{path} is not valid TOML: {error}.{hint}") from None
    except ValidationError as error:
        raise UserError(f"{path}: " + " ".join(_describe_config_error(fault) for fault in error.errors()[:5])) from None


def _describe_config_error(fault: Any) -> str:
    path = [str(part) for part in fault["loc"]]
    if path[0] == "connections" and len(path) > 2:
        del path[2]  # pydantic puts the connection's kind here
    place = ".".join(path)
    match fault["type"]:
        case "extra_forbidden":
            sections = Policy, ModelsConfig, ModelPrice, ModelServer, Budgets, Retention, BrowserSettings
            models: tuple[type[Value], ...] = (Config, *sections, *CONNECTION_TYPES)
            known = {field.alias or name for model in models for name, field in model.model_fields.items()}
            return f"{place} is not a setting.{did_you_mean(path[-1], known - {path[-1]})}"
        case "missing":
            return f"{place} is required."
        case "union_tag_invalid" | "union_tag_not_found":
            return f'{place}.kind must be "http", "slack", "github", "mail" or "notion".'
    return f"{place}: {fault['msg'].removeprefix('Value error, ')}."
