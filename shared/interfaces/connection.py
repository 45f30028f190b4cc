"""What all connections have: who may use them, and who approves."""

from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from shared.errors import UserError
from shared.values import UserId, Value
from shared.watches import Spec

EFFECTS = ("record", "message", "payment", "signature", "deletion", "trade", "transfer")

Access = Literal["read", "write"]


def url_origin(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


def _validate_url(url: str) -> str:
    scheme, host, _ = url_origin(url)
    if scheme not in ("http", "https") or not host or not (url.isascii() and url.isprintable()) or " " in url:
        raise ValueError("must be a URL such as https://shop.example/orders, in ASCII and without spaces")
    if urlsplit(url).username is not None:
        raise ValueError("must hold no password; name a variable in write_headers_env instead")
    return url


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _member_ids_validator(word: str | None = None) -> BeforeValidator:
    def read(value: Any) -> Any:
        ids = (
            [str(one).strip().upper() for one in listed]
            if isinstance(listed := _as_list(value), list | tuple)
            else [""]
        )
        if word and ids == [word.upper()]:
            return word
        if not all(one[:1] in ("U", "W") and one.replace("_", "").isalnum() and one.isascii() for one in ids):
            either = f'"{word}" or ' if word else ""
            raise ValueError(f'must be {either}member ids such as ["U012AB3CD"] (profile > Copy member ID)')
        return tuple(dict.fromkeys(ids))

    return BeforeValidator(read)


def _validate_env_var(name: str) -> str:
    # Most tokens would pass for a name in lower case, and a name is shown in logs and on cards.
    if not (name.isascii() and name.isidentifier() and name.isupper()):
        raise ValueError("must be the name of an environment variable, in capitals, and not the secret itself")
    return name


def _validate_effect(effect: str) -> str:
    if effect.strip().lower() not in EFFECTS:
        raise ValueError(f"must be one of {', '.join(EFFECTS)}")
    return effect.strip().lower()


OneOrMany = BeforeValidator(_as_list)
MemberIds = Annotated[tuple[UserId, ...], _member_ids_validator()]
Url = Annotated[str, StringConstraints(strip_whitespace=True), AfterValidator(_validate_url)]
EnvVarName = Annotated[str, AfterValidator(_validate_env_var)]
HeaderName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]+$")]
Effect = Annotated[str, AfterValidator(_validate_effect)]


class StandingLimits(Value):
    """How much a watch may do without a press, once the approvers have allowed it."""

    per_day: int = Field(ge=1, le=10_000)
    days: int = Field(ge=1, le=366)


class BaseConnection(Value):
    kind: str
    users: Annotated[Literal["everyone"] | tuple[UserId, ...], _member_ids_validator("everyone")]
    approvers: Annotated[Literal["owner"] | tuple[UserId, ...], _member_ids_validator("owner")] = ()
    quorum: int = Field(1, ge=1)
    self_approve: bool = True
    only: Annotated[tuple[str, ...] | None, OneOrMany] = None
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

    def credential_variables(self, access: Access) -> list[str]:
        """The variables that hold this connection's credentials for reading or for writing."""
        token = getattr(self, f"{access}_token_env", None)
        headers = getattr(self, f"{access}_headers_env", {})
        return [name for name in (token, *headers.values()) if name]

    def headers_for(self, access: Access) -> dict[str, str]:
        """The headers, credentials included, to send when a web address is requested through this connection."""
        return {}

    @property
    def reads_only_public_data(self) -> bool:
        """Whether anybody could read what it reads, so that showing it needs no consent."""
        return False

    def rate_limit_key_part(self, name: str) -> str:
        """Text that is in the `rate_limit_key` of every watch that uses it. It narrows the search for those watches."""
        return f"connection {name}"

    def standing_limits(self, verb: str) -> StandingLimits | None:
        """How much `then VERB` may do without a button press once the approvers have agreed, if that is possible."""
        return None

    def standing_destination(self, target: str | None) -> str:
        """Where the actions under a standing permission go, as its card shows it."""
        raise UserError(f"A connection of kind {self.kind} allows nothing without a press.")

    def check_can_read(self, name: str, spec: Spec) -> None:
        """Raise a Problem unless a watch with these terms may and can be read through this connection."""
        raise UserError(f"The connection “{name}” is of kind {self.kind}, and nothing can be read through it.")

    def target_of(self, spec: Spec) -> str | None:
        """The repository, board or folder that a watch reads, as actions name their target."""
        return None

    def check_target(self, name: str, target: str) -> None:
        if self.only is not None and not any(fnmatchcase(target.lower(), one.lower()) for one in self.only):
            raise UserError(f"The connection “{name}” is limited to {', '.join(self.only) or 'nothing'}, not {target}.")
