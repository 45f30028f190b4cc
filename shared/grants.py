"""Verify grants. A grant is an approved proposal that the gate has signed, as a JWT."""

import json
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

import jwt
from jwt.utils import base64url_decode, base64url_encode
from pydantic import ValidationError

from shared.actions import Action
from shared.errors import UserError, describe_validation_error
from shared.text import read_text_file
from shared.values import Key, Value

GRANT_JWT_TYPE = "watchgate-grant+jwt"
PublicKeys = dict[str, jwt.PyJWK]


class SignatureError(UserError):
    """A signed token is not valid. The message is a clause, for the caller to put into a sentence."""


class GrantClaims(Value):
    version: Literal[1]
    aud: Literal["watchgate-executor"]
    jti: Key  # the proposal's id
    iat: int
    exp: int
    digest: str  # the hash of the proposal
    mandate: int
    action: Action
    destination: str
    effect: str
    approvers: list[str]
    standing: bool  # whether it was granted under a standing permission
    policy: str  # the version of the configuration
    epoch: int  # changes when the gate is restored from a backup


class Grant(GrantClaims):
    """Claims whose signature has been verified. Only `verify_grant` creates one."""

    token: str


def verify_grant(token: str, keys: PublicKeys, now: datetime | None) -> Grant:
    """Verify a token's signature, and only then parse it. Raise SignatureError if it is not a valid grant.

    With `now=None` the expiry is not checked. Use that only to read a grant, never to act on it.
    """
    try:
        claims = GrantClaims.model_validate(verify_signed(token, GRANT_JWT_TYPE, keys))
    except ValidationError as error:
        raise SignatureError(f"it is not a grant of this version ({describe_validation_error(error)})") from None
    if now is not None and now.timestamp() >= claims.exp:
        raise SignatureError("it has expired")
    return Grant(**dict(claims), token=token)


def verify_signed(token: str, kind: str, keys: PublicKeys) -> Any:
    """Return the content of a compact JWS. Raise SignatureError unless it has type `kind` and a key signed it."""
    try:
        header = jwt.get_unverified_header(token)
        key = keys.get(header.get("kid", ""))
        if key is None:
            raise SignatureError("it was signed with a key that is not among the gate's public keys")
        content = jwt.api_jws.decode(token, key.key, algorithms=["EdDSA"])
        signature = token.rpartition(".")[2].encode()
        if base64url_encode(base64url_decode(signature)) != signature:  # base64 ignores the unused last bits
            raise SignatureError("its signature does not match")
    except (jwt.PyJWTError, ValueError):
        raise SignatureError("its signature does not match") from None
    if header.get("typ") != kind:
        raise SignatureError("it was signed for another purpose")
    return json.loads(content)


def load_public_keys(path: Path) -> PublicKeys:
    try:
        return {key["kid"]: jwt.PyJWK(key) for key in json.loads(read_text_file(path))["keys"]}
    except (ValueError, KeyError, TypeError, AttributeError, jwt.PyJWTError):
        raise UserError(f"{path} does not hold the gate's public keys. `watchgate keys` prints them.") from None
