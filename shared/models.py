"""The tables `[models]` and `[budgets]` of watchgate.toml."""

from ipaddress import ip_address
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, StringConstraints, field_validator, model_validator

from shared.connections.base import EnvVarName, Url
from shared.text import did_you_mean
from shared.values import Value

BudgetScope = Literal["watch", "user", "workspace"]
BudgetPeriod = Literal["day", "month"]


def _parse_dollars(value: Any) -> Any:
    number = value.strip().removeprefix("$") if isinstance(value, str) else value
    if isinstance(number, bool) or (isinstance(number, str) and not number.replace(".", "", 1).isdecimal()):
        raise ValueError("must be a number of US dollars, such as 2.50")
    return number


def _lowercase(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


Dollars = Annotated[float, BeforeValidator(_parse_dollars), Field(ge=0, le=1_000_000)]
ModelName = Annotated[str, BeforeValidator(_lowercase), StringConstraints(min_length=1, max_length=200)]
Effort = Annotated[Literal["low", "medium", "high", "xhigh", "max"], BeforeValidator(_lowercase)]


class ModelPrice(Value):
    """Dollars for a million tokens, which is also micro-dollars for one."""

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None  # as `input` unless given


DEFAULT_MODEL = "claude-opus-5-5"
REFUSAL_FALLBACKS = ("claude-opus-5", "claude-opus-4-8")  # those that Anthropic names for the default model
MIN_MODEL_TIMEOUT, MAX_MODEL_TIMEOUT = 120, 600  # seconds
_TOKENS_PER_SECOND = 40  # less than half of what Opus usually writes
_LOCAL_DOMAINS = (".localhost", ".local", ".localdomain", ".internal", ".lan", ".home.arpa", ".svc", ".ts.net")

FREE_PRICE = ModelPrice(input=0, output=0)
ASSUMED_PRICE = ModelPrice(input=10, output=50)  # for a server that may charge: more than most models cost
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
        """A key can stand for an account also at a local address, as with a gateway to a paid provider."""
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
    def _names_ignore_case(cls, named: Any) -> Any:
        if isinstance(named, dict) and len(set(map(_lowercase, named))) < len(named):
            raise ValueError("two names differ only in letter case")
        return named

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
        # A slip in the name would leave the model that was meant at its old price, or a server at none.
        for name in self.prices.keys() - {*PRICES, *self.servers, *self.decision_models, self.condense}:
            hint = did_you_mean(name, known - {name})
            raise ValueError(f"prices has “{name}”, which is not in use.{hint} Correct the name, or remove it")
        return self

    @property
    def decision_models(self) -> list[str]:
        default = (DEFAULT_MODEL, *(name for name in self.servers if name != self.condense))
        return list(dict.fromkeys(self.decide or default))

    def refusal_fallbacks(self, name: str) -> tuple[str, ...]:
        """The models that are asked only when this one declines. An operator who lists the models gets no others."""
        return REFUSAL_FALLBACKS if name == DEFAULT_MODEL and self.decide is None else ()

    def timeout(self, name: str, max_tokens: int) -> float:
        """Seconds for one answer: enough for the longest that is allowed. Of a server's speed nothing is known."""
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
