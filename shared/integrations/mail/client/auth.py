"""Sign in to a mail server with a password or an OAuth2 refresh token."""

import base64
import hmac
import os
import re
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cryptography.fernet import Fernet, InvalidToken

from shared.errors import UserError
from shared.http import DeadlineClient, NoResponseError, ResponseTooLargeError, UntrustedCertificateError
from shared.integrations.mail.client.errors import ServerBusyError, SignInError, quote_server_text
from shared.integrations.mail.client.sockets import SocketDeadline, tls_context
from shared.integrations.mail.config import MailConnection
from shared.interfaces.connection import Access
from shared.logs import log
from shared.settings import load_settings, strip_quotes

_OAUTH_REFUSALS = ("invalid_grant", "invalid_client", "unauthorized_client", "invalid_scope", "interaction_required")
_EXPIRY_MARGIN = 120  # seconds before its expiry at which an access token is renewed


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

    def load(self) -> str | None:
        try:
            return self._cipher.decrypt(self._file.read_bytes()).decode()
        except (OSError, InvalidToken):
            return None

    def save(self, token: str) -> bool:
        """Replace the stored token atomically, and return whether that succeeded."""
        try:
            self._file.parent.mkdir(mode=0o700, exist_ok=True)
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


@dataclass(frozen=True)
class Credential:
    user: str
    secret: str = field(repr=False)
    is_bearer: bool

    @property
    def sasl_response(self) -> bytes:
        """The SASL response: for XOAUTH2 if this is a bearer token, and otherwise for PLAIN."""
        template = "user={}\1auth=Bearer {}\1\1" if self.is_bearer else "\0{}\0{}"
        return template.format(self.user, self.secret).encode(errors="surrogateescape")


@dataclass(repr=False)
class _TokenState:
    store: _RefreshTokenStore
    unsaved_refresh_token: str | None = None  # the newest refresh token, if it could not be stored
    access_token: str = ""
    expires_at: float = 0
    lock: threading.Lock = field(default_factory=threading.Lock)


_token_cache: dict[tuple[str, ...], _TokenState] = {}


def sign_in(
    connection: MailConnection, access: Access, deadline: SocketDeadline, authenticate: Callable[[Credential], None]
) -> None:
    """Get the credential and pass it to `authenticate`, which raises SignInError if the server rejects it."""
    user = connection.user_for(access)
    if variable := getattr(connection, f"{access}_password_env"):
        return authenticate(Credential(user, _read_secret(variable), is_bearer=False))
    tokens, form = _oauth_state_and_form(connection, access)
    renewed = _renew_access_token(tokens, connection, form, deadline)
    try:
        return authenticate(Credential(user, tokens.access_token, is_bearer=True))
    except SignInError:
        tokens.expires_at = 0
        if renewed:
            raise
    _renew_access_token(tokens, connection, form, deadline)  # a cached access token may have been revoked early
    return authenticate(Credential(user, tokens.access_token, is_bearer=True))


def renew_refresh_token(connection: MailConnection, access: Access) -> None:
    """Use the refresh token, if there is one, so that the provider does not revoke it for inactivity."""
    if getattr(connection, f"{access}_token_env"):
        tokens, form = _oauth_state_and_form(connection, access)
        with SocketDeadline(30) as deadline:
            _renew_access_token(tokens, connection, form, deadline)


def _oauth_state_and_form(connection: MailConnection, access: Access) -> tuple[_TokenState, dict[str, str]]:
    """Return this process's cached tokens for the credential, and the form that requests an access token."""
    if not (variable := getattr(connection, f"{access}_token_env")):
        raise SignInError(f"The connection names no credential with which to {access}.")
    form = {
        "grant_type": "refresh_token",
        "refresh_token": _read_secret(variable),
        "client_id": connection.client_id or "",
    }
    if variable := getattr(connection, f"{access}_client_secret_env"):
        form["client_secret"] = _read_secret(variable)
    key = (connection.token_url or "", *form.values())
    if key not in _token_cache:
        store = _RefreshTokenStore(form["refresh_token"], f"{connection.token_url} {connection.client_id}")
        _token_cache.setdefault(key, _TokenState(store))
    return _token_cache[key], form


def _read_secret(variable: str) -> str:
    """Read a secret from the environment. Unlike one for an HTTP header, it may contain non-ASCII characters."""
    value = strip_quotes(os.environ.get(variable, ""))
    # An app password as copied from Google's page.
    if "\xa0" in value and re.fullmatch(r"[a-z]{4}(?:\s[a-z]{4}){3}", value):
        value = "".join(value.split())
    if not value:
        raise SignInError(f"watchgate.toml names the variable {variable}, which is not set.")
    if re.search("[\x00-\x1f]", value):
        raise SignInError(f"The variable {variable} holds a line break or another control character.")
    return value


def _renew_access_token(
    tokens: _TokenState, connection: MailConnection, form: dict[str, str], deadline: SocketDeadline
) -> bool:
    """Request a new access token unless the cached one is still valid. Return whether one was requested."""
    if not tokens.lock.acquire(timeout=deadline.seconds_left):
        raise UserError("The token endpoint did not respond in time.")
    try:
        if time.time() < tokens.expires_at:
            return False
        # Read the file each time, because another worker with the same home directory may have stored a newer token.
        newest = tokens.unsaved_refresh_token or tokens.store.load() or form["refresh_token"]
        try:
            body = _request_token(connection, form | {"refresh_token": newest}, deadline)
        except SignInError:
            if newest == form["refresh_token"]:
                raise
            newest = form["refresh_token"]
            body = _request_token(connection, form, deadline)
        newest = str(body.get("refresh_token") or newest)
        if newest != (tokens.store.load() or form["refresh_token"]):
            tokens.unsaved_refresh_token = None if tokens.store.save(newest) else newest
        tokens.access_token = body["access_token"]
        expires_in = str(body.get("expires_in"))
        lifetime = int(expires_in) if re.fullmatch("[0-9]{1,9}", expires_in) else 600
        tokens.expires_at = time.time() + lifetime - _EXPIRY_MARGIN
        return True
    finally:
        tokens.lock.release()


def _request_token(connection: MailConnection, form: dict[str, str], deadline: SocketDeadline) -> dict[str, Any]:
    client = DeadlineClient("The token endpoint", deadline.seconds_left, verify=tls_context(connection.ca_file))
    headers = {"Accept": "application/json"}
    try:
        response = client.request_once("POST", connection.token_url or "", data=form, headers=headers)
    except UntrustedCertificateError:
        raise UserError("The token endpoint has a certificate that was not accepted.") from None
    except ResponseTooLargeError as error:
        raise UserError(str(error)) from None
    except NoResponseError:
        raise UserError("The token endpoint did not respond.") from None
    try:
        body = dict(response.json())
    except (ValueError, TypeError):
        body = {}
    if response.status_code == 429:
        raise ServerBusyError("The token endpoint is rate limiting requests.")
    error_text = ": ".join(str(body[name]) for name in ("error", "error_description") if body.get(name))
    detail = "no access token"
    if error_text:
        detail = quote_server_text(error_text, form["refresh_token"], form.get("client_secret", ""))
    if response.status_code < 500 and body.get("error") in _OAUTH_REFUSALS:
        raise SignInError(f"The token endpoint refused the refresh token or the client: {detail}.")
    token = body.get("access_token")
    if not (response.is_success and isinstance(token, str) and re.fullmatch("[!-~]+", token)):
        raise UserError(f"The token endpoint answered {response.status_code}, with {detail}.")
    return body
