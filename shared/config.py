"""Load and validate watchgate.toml: connections, policy, models, budgets, retention and the browser."""

import tomllib
from functools import cached_property
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, StringConstraints, ValidationError, field_validator, model_validator

from shared.config_errors import SettingsFile, syntax_error, validation_error
from shared.interfaces.connection import Effect, EnvVarName, MemberIds, OneOrMany, Url, lowercase
from shared.registry import Connection
from shared.text import did_you_mean, read_text_file
from shared.values import Name, Value, hash_of

BudgetScope = Literal["watch", "user", "workspace"]
BudgetPeriod = Literal["day", "month"]
DEFAULT_MODEL = "claude-opus-5-5"
REFUSAL_FALLBACKS = ("claude-opus-5", "claude-opus-4-8")  # the fallbacks that Anthropic recommends for it
MIN_MODEL_TIMEOUT = 120  # seconds
MAX_MODEL_TIMEOUT = 600
_TOKENS_PER_SECOND = 40  # less than half of Opus's usual output speed
_LOCAL_DOMAINS = (".localhost", ".local", ".localdomain", ".internal", ".lan", ".home.arpa", ".svc", ".ts.net")
_VERBATIM_SETTINGS = ("schema", "params", "body", "form", "fixed", "args")
ALWAYS_FORBIDDEN = ("trade", "transfer")


def _parse_dollars(value: Any) -> Any:
    number = value.strip().removeprefix("$") if isinstance(value, str) else value
    if isinstance(number, bool) or (isinstance(number, str) and not number.replace(".", "", 1).isdecimal()):
        raise ValueError("must be a number of US dollars, such as 2.50")
    return number


Dollars = Annotated[float, BeforeValidator(_parse_dollars), Field(ge=0, le=1_000_000)]
ModelName = Annotated[str, BeforeValidator(lowercase), StringConstraints(min_length=1, max_length=200)]
Effort = Annotated[Literal["low", "medium", "high", "xhigh", "max"], BeforeValidator(lowercase)]
RetentionDays = Annotated[int, Field(ge=8, le=36_500)]  # a weekly digest needs a full week of history


class ModelPrice(Value):
    """US dollars per million tokens, which equals micro-dollars per token."""

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None  # defaults to `input`


FREE_PRICE = ModelPrice(input=0, output=0)
ASSUMED_PRICE = ModelPrice(input=10, output=50)  # for a server that may charge; higher than most real prices
PRICES = {
    "claude-opus-5-5": ModelPrice(input=4, output=20, cache_read=0.2),
    "claude-opus-5-6": ModelPrice(input=4, output=20, cache_read=0.2),
    "claude-opus-5": ModelPrice(input=5, output=25, cache_read=0.5),
    "claude-opus-4-8": ModelPrice(input=5, output=25, cache_read=0.5),
    "claude-sonnet-5-5": ModelPrice(input=2, output=10, cache_read=0.2),
    "claude-sonnet-5-6": ModelPrice(input=2, output=10, cache_read=0.1),
    "claude-haiku-5-5": ModelPrice(input=0.1, output=0.5, cache_read=0.01),
    "claude-haiku-4-5": ModelPrice(input=1, output=5, cache_read=0.1),
}


class ModelServer(Value):
    """One model on an OpenAI-compatible server."""

    url: Url
    model: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    key_env: EnvVarName | None = None

    @field_validator("url", mode="before")
    @classmethod
    def _no_secret(cls, url: Any) -> Any:
        if isinstance(url, str) and set(url) & set("@?"):
            raise ValueError("must hold no password and no query; name a variable in key_env instead")
        return url

    @property
    def endpoint(self) -> str:
        base = self.url.rstrip("/").removesuffix("/chat/completions")
        return f"{base}{'' if urlsplit(self.url).path.strip('/') else '/v1'}/chat/completions"

    @property
    def may_charge(self) -> bool:
        """Whether calls may cost money. A local server that needs a key may be a gateway to a paid provider."""
        host = (urlsplit(self.url).hostname or "").rstrip(".")
        try:
            local = not ip_address(host).is_global
        except ValueError:
            local = "." not in host or host.endswith(_LOCAL_DOMAINS)
        return self.key_env is not None or not local


class ModelsConfig(Value):
    decide: Annotated[tuple[ModelName, ...], Field(min_length=1)] | None = None
    condense: ModelName | None = None
    effort: Effort | None = None
    max_tokens: int | None = Field(None, ge=256, le=64_000)
    timeout_seconds: float | None = Field(None, gt=0, le=MAX_MODEL_TIMEOUT)
    prices: dict[ModelName, ModelPrice] = {}
    servers: dict[ModelName, ModelServer] = {}

    @field_validator("decide", mode="before")
    @classmethod
    def _one_or_several(cls, names: Any) -> Any:
        return names.replace(",", " ").split() if isinstance(names, str) else names

    @field_validator("prices", "servers", mode="before")
    @classmethod
    def _names_ignore_case(cls, table: Any) -> Any:
        if isinstance(table, dict) and len(set(map(lowercase, table))) < len(table):
            raise ValueError("two names differ only in letter case")
        return table

    @model_validator(mode="after")
    def _every_model_has_a_price(self) -> Self:
        known = {*PRICES, *self.prices, *self.servers}
        for setting, names in (("decide", self.decide or ()), ("condense", [self.condense] if self.condense else ())):
            for name in names:
                if not self.has_price(name):
                    raise ValueError(
                        f"{setting} names “{name}”, which has no known price.{did_you_mean(name, known)} Give its "
                        f'input and output prices under [models.prices."{name}"], or its url under '
                        f'[models.servers."{name}"]'
                    )
        # A typo in the name would leave the intended model at its default price, or a server without one.
        if unused := self.prices.keys() - {*PRICES, *self.servers, *self.decision_models, self.condense}:
            name = next(iter(unused))
            hint = did_you_mean(name, known - {name})
            raise ValueError(f"prices has “{name}”, which is not in use.{hint} Correct the name, or remove it")
        return self

    @property
    def decision_models(self) -> list[str]:
        default = (DEFAULT_MODEL, *(name for name in self.servers if name != self.condense))
        return list(dict.fromkeys(self.decide or default))

    def refusal_fallbacks(self, name: str) -> tuple[str, ...]:
        """Return the models to try if this one refuses. There are none if the operator has listed the models."""
        return REFUSAL_FALLBACKS if name == DEFAULT_MODEL and self.decide is None else ()

    def timeout(self, name: str, max_tokens: int) -> float:
        """Return the seconds to wait for an answer of `max_tokens`. A server of unknown speed gets the maximum."""
        if self.timeout_seconds:
            return self.timeout_seconds
        if name in self.servers:
            return MAX_MODEL_TIMEOUT
        return min(max(MIN_MODEL_TIMEOUT, max_tokens // _TOKENS_PER_SECOND), MAX_MODEL_TIMEOUT)

    def has_price(self, name: str) -> bool:
        return name in PRICES or name in self.prices or name in self.servers

    def price(self, name: str) -> ModelPrice:
        if name in self.prices:
            return self.prices[name]
        if name in self.servers:
            return ASSUMED_PRICE if self.servers[name].may_charge else FREE_PRICE
        return PRICES[name]


class Budgets(Value):
    watch_per_day: Dollars = 1
    watch_per_month: Dollars = 5
    user_per_day: Dollars = 3
    user_per_month: Dollars = 20
    workspace_per_day: Dollars = 10
    workspace_per_month: Dollars = 100

    def limit(self, scope: BudgetScope, period: BudgetPeriod) -> float:
        return float(getattr(self, f"{scope}_per_{period}"))


class Policy(Value):
    admins: MemberIds = ()
    forbidden: Annotated[tuple[Effect, ...], OneOrMany] = ()
    card_days: float = Field(3, gt=0, le=90)
    cards_per_day: int = Field(20, ge=1)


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

    @field_validator("connections", mode="before")
    @classmethod
    def _kinds_ignore_case(cls, connections: Any) -> Any:
        if not isinstance(connections, dict):
            return connections
        return {
            name: table | {"kind": lowercase(table["kind"])} if isinstance(table, dict) and "kind" in table else table
            for name, table in connections.items()
        }

    @field_validator("connections")
    @classmethod
    def _names_ignore_case(cls, connections: dict[str, Any]) -> dict[str, Any]:
        lowered = {name.lower(): connection for name, connection in connections.items()}
        if len(lowered) < len(connections):
            raise ValueError("two connections have names that differ only in letter case")
        for name, connection in lowered.items():
            connection.set_name(name)
        return lowered

    @cached_property
    def version(self) -> str:
        """A hash of the settings that affect approvals."""
        return hash_of(self.model_dump(mode="json", exclude={"models", "budgets", "retention", "browser"}))[:16]

    @property
    def webhook_secret_variables(self) -> set[str]:
        return {connection.hook_secret_env for connection in self.connections.values() if connection.hook_secret_env}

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
        return Config.model_validate(_strip_spaces(tomllib.loads(text)))
    except tomllib.TOMLDecodeError as error:
        raise syntax_error(path, text, error) from None
    except ValidationError as error:
        raise validation_error(SettingsFile(path, text), Config, error) from None


def _strip_spaces(value: Any) -> Any:
    """Remove the spaces around every text, except in a JSON Schema and in what a tool sends."""
    if isinstance(value, dict):
        return {key: item if key in _VERBATIM_SETTINGS else _strip_spaces(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_strip_spaces, value))
    return value.strip() if isinstance(value, str) else value
