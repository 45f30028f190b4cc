"""The signing key, the current and past public keys, and each role's token."""

import json
import os
import secrets
from pathlib import Path
from typing import Any, get_args

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from jwt.algorithms import OKPAlgorithm

from shared.errors import UserError
from shared.grants import PublicKeys, load_public_keys
from shared.settings import Role, Settings
from shared.values import canonical_json, hash_of


class Keyring:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._private_key_file = settings.signing_key_file
        self._cached_key: tuple[bytes, Ed25519PrivateKey, str] | None = None

    def create_missing(self) -> None:
        self._settings.keys_dir.mkdir(parents=True, exist_ok=True, mode=0o700)
        if not self._private_key_file.exists():
            self.rotate()
        self._publish(self._current_key()[0])
        for role in get_args(Role):
            if not self._settings.token_file(role).exists():
                write_atomically(self._settings.token_file(role), secrets.token_urlsafe(32).encode(), 0o600)

    def tokens(self) -> dict[Role, str]:
        return {role: self._settings.token_file(role).read_text().strip() for role in get_args(Role)}

    def sign(self, kind: str, content: Any) -> str:
        key, kid = self._current_key()
        return jwt.api_jws.encode(canonical_json(content), key, "EdDSA", headers={"kid": kid, "typ": kind})

    def rotate(self) -> str:
        """Switch to a new signing key and return its id. The old private key is destroyed; its public key stays."""
        key = Ed25519PrivateKey.generate()
        self._publish(key)
        pem = key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        write_atomically(self._private_key_file, pem, 0o600)
        return _jwk(key)["kid"]

    def signing_key_id(self) -> str | None:
        return self._current_key()[1] if self._private_key_file.exists() else None

    def jwks(self) -> dict[str, list[dict[str, str]]]:
        file = self._settings.public_keys_path
        try:
            return {"keys": json.loads(file.read_bytes())["keys"] if file.exists() else []}
        except (ValueError, KeyError, TypeError):
            raise UserError(
                f"{file} does not hold public keys. Restore it, or remove it to get the current one."
            ) from None

    def public_keys(self) -> PublicKeys:
        return load_public_keys(self._settings.public_keys_path)

    def _publish(self, key: Ed25519PrivateKey) -> None:
        published = self.jwks()["keys"]
        if _jwk(key) not in published:
            write_atomically(
                self._settings.public_keys_path, json.dumps({"keys": [*published, _jwk(key)]}, indent=2).encode(), 0o644
            )

    def _current_key(self) -> tuple[Ed25519PrivateKey, str]:
        pem = self._private_key_file.read_bytes()  # read on every use, so that a rotation needs no restart
        if self._cached_key is None or self._cached_key[0] != pem:
            try:
                key = serialization.load_pem_private_key(pem, None)
            except (ValueError, TypeError):
                key = None
            if not isinstance(key, Ed25519PrivateKey):
                raise UserError(
                    f"{self._private_key_file} is not an Ed25519 key. Restore it, or remove it to get a new one."
                )
            self._cached_key = pem, key, _jwk(key)["kid"]
        return self._cached_key[1:]


def _jwk(key: Ed25519PrivateKey) -> dict[str, str]:
    public = OKPAlgorithm.to_jwk(key.public_key(), as_dict=True)
    return public | {"kid": hash_of(public)[:16], "use": "sig", "alg": "EdDSA"}


def write_atomically(path: Path, data: bytes, mode: int) -> None:
    """Replace a file atomically. The temporary file has `mode` from the start, so a secret is never exposed."""
    temporary = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        with os.fdopen(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
