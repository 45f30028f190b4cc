"""Get OAuth2 access tokens with client credentials or a refresh token, and keep them until they expire."""

import base64
import fcntl
import hmac
import os
import re
import tempfile
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from ssl import SSLContext
from typing import Any, Literal
from urllib.parse import quote

from cryptography.fernet import Fernet, InvalidToken

from shared.errors import UserError
from shared.logs import log
from shared.settings import load_settings
from shared.text import reveal_invisible, shorten

TOKEN_TIMEOUT = 20  # seconds

ClientAuth = Literal["body", "basic"]

_CLIENT_REFUSALS = ("invalid_client", "unauthorized_client")
_REFUSALS = (*_CLIENT_REFUSALS, "invalid_grant", "invalid_scope", "interaction_required", "unsupported_grant_type")
_EXPIRY_MARGIN = 120  # seconds before its expiry at which an access token is renewed
_DEFAULT_LIFETIME = 600  # seconds


class OAuthRefusedError(UserError):
    """The provider refused the client or the refresh token, and someone has to fix it."""


class OAuthRateLimitError(UserError):
    def __init__(self, retry_after: float) -> None:
        super().__init__("The token endpoint is rate limiting requests.")
        self.retry_after = retry_after


@dataclass(frozen=True)
class OAuthClient:
    token_url: str
    client_id: str
    secret: str | None = field(default=None, repr=False)
    refresh_token: str | None = field(default=None, repr=False)  # as configured; None for client credentials
    scope: str | None = None
    audience: str | None = None
    auth: ClientAuth | None = None  # where the secret goes; None tries both


class _RefreshTokenStore:
    """Stores the refresh token that a provider has issued to replace the configured one.

    Microsoft's refresh tokens last 90 days, and each use returns a new one. The file is encrypted with a key derived
    from the configured token, so only a process that has that variable can read it. It is in no database, backup or
    export.
    """

    def __init__(self, configured: str, client: str) -> None:
        """The file's name depends on the configured token and the client, so changing either starts a new file."""

        def derive(purpose: str) -> bytes:
            return hmac.digest(configured.encode(errors="surrogateescape"), f"{purpose} {client}".encode(), "sha256")

        self._file = load_settings().home / "oauth" / derive("name").hex()[:32]
        self._cipher = Fernet(base64.urlsafe_b64encode(derive("key")))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other processes from using the same token at once. Some providers then revoke all of them."""
        with ExitStack() as stack:
            with suppress(OSError):  # `save` reports a folder that cannot be written
                self._file.parent.mkdir(mode=0o700, exist_ok=True)
                lock = os.open(self._file.with_name(f".{self._file.name}.lock"), os.O_CREAT | os.O_WRONLY, 0o600)
                stack.callback(os.close, lock)
                fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def load(self) -> str | None:
        try:
            return self._cipher.decrypt(self._file.read_bytes()).decode()
        except (OSError, InvalidToken):
            return None

    def save(self, token: str) -> bool:
        """Replace the stored token atomically, and return whether that succeeded."""
        try:
            with tempfile.NamedTemporaryFile(dir=self._file.parent, delete=False) as temporary:
                temporary.write(self._cipher.encrypt(token.encode()))
                temporary.flush()
                os.fsync(temporary.fileno())
            Path(temporary.name).replace(self._file)
        except OSError as error:
            log.warning(
                "could not store a renewed refresh token, so it will be lost when this process ends", error=str(error)
            )
            return False
        return True


class Tokens:
    """This process's tokens for one client. Get an instance from `tokens_for`."""

    def __init__(self, client: OAuthClient) -> None:
        self._client = client
        self._auth = client.auth
        self._lock = threading.Lock()
        self._access_token = ""
        self._expires_at = 0.0
        self._unsaved_refresh_token: str | None = None  # the newest one, if it could not be stored
        self._issued: deque[str] = deque(maxlen=8)  # an answer may still hold one that was just replaced

    @property
    def cached(self) -> str | None:
        """The access token, unless it is about to expire."""
        return self._access_token if time.time() < self._expires_at else None

    @property
    def secrets(self) -> list[str]:
        return [*filter(None, (self._client.secret, self._client.refresh_token)), *self._issued.copy()]

    def get(self, timeout: float = TOKEN_TIMEOUT, verify: SSLContext | None = None) -> str:
        """Return a valid access token, and request one if need be. Raise UserError if that fails."""
        deadline = time.monotonic() + timeout
        if not self._lock.acquire(timeout=timeout):
            raise UserError("The token endpoint did not respond in time.")
        try:
            if not self.cached:
                self._renew(deadline, verify)
            return self._access_token
        finally:
            self._lock.release()

    def discard(self, token: str) -> None:
        """Forget an access token that the service has rejected."""
        if token == self._access_token:
            self._expires_at = 0

    def _renew(self, deadline: float, verify: SSLContext | None) -> None:
        if self._client.refresh_token:
            body = self._refresh(self._client.refresh_token, deadline, verify)
        else:
            body = self._request({"grant_type": "client_credentials"}, deadline, verify)
        self._access_token = body["access_token"]
        self._issued.append(self._access_token)
        expires_in = re.fullmatch(r"([0-9]{1,9})(?:\.[0-9]+)?", str(body.get("expires_in")))
        lifetime = int(expires_in[1]) if expires_in else _DEFAULT_LIFETIME
        self._expires_at = time.time() + lifetime - min(_EXPIRY_MARGIN, lifetime / 2)

    def _refresh(self, configured: str, deadline: float, verify: SSLContext | None) -> dict[str, Any]:
        def request(token: str) -> dict[str, Any]:
            return self._request({"grant_type": "refresh_token", "refresh_token": token}, deadline, verify)

        store = _RefreshTokenStore(configured, f"{self._client.token_url} {self._client.client_id}")
        with store.locked():
            # Read the file each time, because another worker with the same home directory may have replaced the token.
            stored = store.load() or configured
            newest = self._unsaved_refresh_token or stored
            try:
                body = request(newest)
            except OAuthRefusedError:
                if newest == configured:
                    raise
                newest = configured
                body = request(configured)
            newest = str(body.get("refresh_token") or newest)
            self._issued.append(newest)
            if newest != stored:
                self._unsaved_refresh_token = None if store.save(newest) else newest
        return body

    def _request(self, grant: dict[str, str], deadline: float, verify: SSLContext | None) -> dict[str, Any]:
        auth = self._auth or "body"
        status, body = _post(self._client, grant, auth, deadline, verify)
        if self._auth is None and self._client.secret and _may_want_basic_auth(status, body):
            auth = "basic"
            status, body = _post(self._client, grant, auth, deadline, verify)
        _check_response(status, body, [*self.secrets, *filter(None, [grant.get("refresh_token")])])
        self._auth = auth
        return body


_tokens: dict[OAuthClient, Tokens] = {}


def tokens_for(client: OAuthClient) -> Tokens:
    return _tokens.get(client) or _tokens.setdefault(client, Tokens(client))


def _post(
    client: OAuthClient, grant: dict[str, str], auth: ClientAuth, deadline: float, verify: SSLContext | None
) -> tuple[int, dict[str, Any]]:
    """Return the status and the JSON object of the response."""
    from shared.http import DeadlineClient, NoResponseError, parse_retry_after  # the gate has no other use for httpx

    fields = grant | {"scope": client.scope, "audience": client.audience}
    headers = {"Accept": "application/json"}
    if client.secret and auth == "basic":
        # Both are form-encoded (RFC 6749, 2.3.1). Not every server decodes them, so as little as possible is escaped.
        pair = ":".join(quote(part, safe="!#$&'()*,/;=?@[]^{|}") for part in (client.client_id, client.secret))
        headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
    else:
        fields |= {"client_id": client.client_id, "client_secret": client.secret}
    form = {name: value for name, value in fields.items() if value}
    http = DeadlineClient("The token endpoint", round(deadline - time.monotonic(), 1), verify=verify)
    try:
        response = http.request_once("POST", client.token_url, data=form, headers=headers)
    except NoResponseError as error:
        raise UserError(str(error)) from None
    if response.status_code == 429:
        raise OAuthRateLimitError(parse_retry_after(response.headers.get("Retry-After")) or 0)
    try:
        return response.status_code, dict(response.json())
    except (ValueError, TypeError, RecursionError):
        return response.status_code, {}


def _may_want_basic_auth(status: int, body: dict[str, Any]) -> bool:
    return status == 401 or (status < 500 and body.get("error") in (*_CLIENT_REFUSALS, "invalid_request"))


def _check_response(status: int, body: dict[str, Any], secrets: list[str]) -> None:
    """Unless the response holds an access token, raise an error that has none of the secrets."""
    token = body.get("access_token")
    if 200 <= status < 300 and isinstance(token, str) and re.fullmatch("[!-~]+", token):
        return
    text = ": ".join(str(body[name]) for name in ("error", "error_description") if body.get(name))
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "…")
    detail = f"“{reveal_invisible(shorten(' '.join(text.split()), 200))}”" if text else "no access token"
    if status == 401 or (status < 500 and body.get("error") in _REFUSALS):
        raise OAuthRefusedError(f"The token endpoint refused the refresh token or the client: {detail}.")
    raise UserError(f"The token endpoint answered {status}, with {detail}.")
