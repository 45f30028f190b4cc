"""Sign in to a mail server with a password or an OAuth2 refresh token."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from shared.integrations.mail.client.errors import ServerBusyError, SignInError
from shared.integrations.mail.client.sockets import SocketDeadline, tls_context
from shared.integrations.mail.config import MailConnection
from shared.interfaces.connection import Access
from shared.oauth import TOKEN_TIMEOUT, OAuthClient, OAuthRateLimitError, OAuthRefusedError, Tokens, tokens_for
from shared.settings import strip_quotes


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


def sign_in(
    connection: MailConnection, access: Access, deadline: SocketDeadline, authenticate: Callable[[Credential], None]
) -> None:
    """Get the credential and pass it to `authenticate`, which raises SignInError if the server rejects it."""
    user = connection.user_for(access)
    if variable := getattr(connection, f"{access}_password_env"):
        return authenticate(Credential(user, _read_secret(variable), is_bearer=False))
    tokens = _tokens(connection, access)

    def use(token: str) -> None:
        try:
            authenticate(Credential(user, token, is_bearer=True))
        except SignInError:
            tokens.discard(token)
            raise

    if cached := tokens.cached:
        with suppress(SignInError):  # it may have been revoked early
            return use(cached)
    return use(_access_token(tokens, connection, deadline.seconds_left))


def renew_refresh_token(connection: MailConnection, access: Access) -> None:
    """Use the refresh token, if there is one, so that the provider does not revoke it for inactivity."""
    if getattr(connection, f"{access}_token_env"):
        _access_token(_tokens(connection, access), connection, TOKEN_TIMEOUT)


def _tokens(connection: MailConnection, access: Access) -> Tokens:
    if not (variable := getattr(connection, f"{access}_token_env")):
        raise SignInError(f"The connection names no credential with which to {access}.")
    secret_variable = getattr(connection, f"{access}_client_secret_env")
    client = OAuthClient(
        connection.token_url or "",
        connection.client_id or "",
        refresh_token=_read_secret(variable),
        secret=_read_secret(secret_variable) if secret_variable else None,
        auth="body",
    )
    return tokens_for(client)


def _access_token(tokens: Tokens, connection: MailConnection, timeout: float) -> str:
    try:
        return tokens.get(timeout, tls_context(connection.ca_file))
    except OAuthRefusedError as error:
        raise SignInError(str(error)) from None
    except OAuthRateLimitError as error:
        raise ServerBusyError(str(error)) from None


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
