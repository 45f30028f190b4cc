"""The base class for a `[connections.NAME]` table in watchgate.toml, and field types for its subclasses."""

from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from shared.errors import UserError
from shared.values import UserId, Value
from shared.watches import AllowedAction, Spec

EFFECTS = ("record", "message", "payment", "signature", "deletion", "trade", "transfer")

Access = Literal["read", "write"]
ACCESSES: tuple[Access, ...] = ("read", "write")


def url_origin(url: str) -> tuple[str, str | None, int]:
    """Return the URL's scheme, host and port."""
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


def _validate_url(url: str) -> str:
    scheme, host, _ = url_origin(url)
    if scheme not in ("http", "https") or not host or not (url.isascii() and url.isprintable()) or " " in url:
        raise ValueError("must be a URL such as https://shop.example/orders, in ASCII and without spaces")
    if urlsplit(url).username is not None:
        raise ValueError("must hold no password; name a variable in write_headers_env instead")
    return url


def lowercase(value: Any) -> Any:
    """Prepare a setting that is one of a fixed set of words."""
    return value.strip().lower() if isinstance(value, str) else value


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _member_ids_validator(keyword: str | None = None) -> BeforeValidator:
    """Return a validator that accepts Slack member ids, or else `keyword`, such as "everyone"."""

    def parse(value: Any) -> Any:
        values = _as_list(value)
        ids = [str(id_).strip().upper() for id_ in values] if isinstance(values, list | tuple) else [""]
        if keyword and ids == [keyword.upper()]:
            return keyword
        if not all(id_[:1] in ("U", "W") and id_.replace("_", "").isalnum() and id_.isascii() for id_ in ids):
            alternative = f'"{keyword}" or ' if keyword else ""
            raise ValueError(f'must be {alternative}member ids such as ["U012AB3CD"] (profile > Copy member ID)')
        return tuple(dict.fromkeys(ids))

    return BeforeValidator(parse)


def validate_env_var(name: str) -> str:
    # Require upper case to catch a token that was pasted by mistake: variable names appear in logs and on cards.
    if not (name.isascii() and name.isidentifier() and name.isupper()):
        raise ValueError("must be the name of an environment variable, in capitals, and not the secret itself")
    return name


def _validate_effect(effect: str) -> str:
    if effect not in EFFECTS:
        raise ValueError(f"must be one of {', '.join(EFFECTS)}")
    return effect


OneOrMany = BeforeValidator(_as_list)
MemberIds = Annotated[tuple[UserId, ...], _member_ids_validator()]
Url = Annotated[str, StringConstraints(strip_whitespace=True), AfterValidator(_validate_url)]
EnvVarName = Annotated[str, AfterValidator(validate_env_var)]
HeaderName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]+$")]
Effect = Annotated[str, BeforeValidator(lowercase), AfterValidator(_validate_effect)]


class StandingLimits(Value):
    """The limits of a standing permission, under which a watch acts without a button press."""

    per_day: int = Field(ge=1, le=10_000)
    days: int = Field(ge=1, le=366)


class BaseConnection(Value):
    """The settings that all connections share: who may use one, who approves, and what it may reach.

    A subclass sets `kind` to a literal and adds its own settings. Where a method takes `name`, that is the connection's
    name in watchgate.toml, for use in error messages.
    """

    kind: str
    users: Annotated[Literal["everyone"] | tuple[UserId, ...], _member_ids_validator("everyone")]
    approvers: Annotated[Literal["owner"] | tuple[UserId, ...], _member_ids_validator("owner")] = ()
    quorum: int = Field(1, ge=1)
    self_approve: bool = True
    only: Annotated[tuple[str, ...] | None, OneOrMany] = None  # glob patterns for the allowed targets; None allows all
    standing: StandingLimits | None = None
    write_token_env: EnvVarName | None = None
    hook_secret_env: EnvVarName | None = None

    @model_validator(mode="after")
    def _quorum_can_be_met(self) -> Self:
        approvers = 1 if self.approvers == "owner" else len(self.approvers)
        if approvers and self.quorum > approvers:
            raise ValueError(f"quorum is {self.quorum}, which is more than the number of approvers")
        if self.approvers == "owner" and not self.self_approve:
            raise ValueError('with approvers = "owner" and self_approve = false, nobody could approve')
        return self

    def set_name(self, name: str) -> None:
        """Called once, with the connection's name in watchgate.toml. Override it if anything is stored by that name."""

    def credential_variables(self, access: Access) -> list[str]:
        """Return the environment variables that hold the credentials for reading or for writing.

        `watchgate up` passes those for reading only to the worker, and those for writing only to the executor. Override
        this if the settings are not called `ACCESS_token_env` or `ACCESS_headers_env`.
        """
        token = getattr(self, f"{access}_token_env", None)
        headers = getattr(self, f"{access}_headers_env", {})
        return [name for name in (token, *headers.values()) if name]

    @property
    def accesses_in_use(self) -> list[Access]:
        """Whether it reads, writes or does both. The doctor tests each."""
        with_credentials = [access for access in ACCESSES if self.credential_variables(access)]
        return with_credentials or ["write" if self.approvers else "read"]

    def credential_headers(self, access: Access, read: Callable[[str], str]) -> dict[str, str]:
        """Return the headers that `ACCESS_token_env` and `ACCESS_headers_env` give. `read` looks up a variable."""
        token = getattr(self, f"{access}_token_env", None)
        bearer = {"Authorization": f"Bearer {read(token)}"} if token else {}
        return bearer | {name: read(variable) for name, variable in getattr(self, f"{access}_headers_env", {}).items()}

    def headers_for(self, access: Access) -> dict[str, str]:
        """Return the headers, credentials included, that the worker sends when it fetches a URL through this
        connection.
        """
        return {}

    @property
    def reads_only_public_data(self) -> bool:
        """Whether everything that it reads is public, so that the bot may post it without the owner's consent."""
        return False

    def rate_limit_keys(self, name: str) -> list[str]:
        """Return texts of which the `rate_limit_key` of every watch that uses this connection contains one.

        The bot uses them to narrow its search for the watches that a webhook concerns.
        """
        return [f"connection {name}"]

    def standing_limits(self, then: AllowedAction) -> StandingLimits | None:
        """Return the limits of a standing permission for this action, or None if the gate must not allow one."""
        return None

    def standing_destination(self, target: str | None) -> str:
        """Describe where the actions under a standing permission go, for the card that asks for the permission."""
        raise UserError(f"A connection of kind {self.kind} allows nothing without a press.")

    def check_can_read(self, name: str, spec: Spec) -> None:
        """Raise UserError unless the watch can be read through this connection. Override it to support watches.

        Check the source, `only`, and any clause that the reader would ignore. The bot calls this to choose a
        connection, and the gate before it issues a mandate.
        """
        raise UserError(f"The connection “{name}” is of kind {self.kind}, and nothing can be read through it.")

    def target_of(self, spec: Spec) -> str | None:
        """Return the repository, board or folder that a watch reads, spelled as in `BaseAction.target`.

        The bot makes it the target of a `then` that acts on the changed item.
        """
        return None

    def check_target(self, name: str, target: str) -> None:
        """Raise UserError if `only` excludes the target. The bot, the gate and the executor each check this."""
        if self.only is not None and not any(fnmatchcase(target.lower(), pattern.lower()) for pattern in self.only):
            raise UserError(f"The connection “{name}” is limited to {', '.join(self.only) or 'nothing'}, not {target}.")
