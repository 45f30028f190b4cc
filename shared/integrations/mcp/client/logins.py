"""The OAuth tokens that `watchgate login` has stored.

Each login is a folder, `logins/CONNECTION/SIDE`, with the SDK's SQLite file in it. The SDK locks a login while it
refreshes it, so several processes can share one.
"""

from pathlib import Path
from typing import Literal

import anyio
import httpx2
from mcp.client.oauth import (
    AuthorizationHandler,
    FileOAuthStore,
    OAuthApp,
    OAuthError,
    OAuthUnavailableError,
    ServerSettings,
    UserAuth,
)

from shared.integrations.mcp.client.errors import CredentialError, ServerError
from shared.integrations.mcp.config import McpConnection
from shared.interfaces.connection import Access
from shared.settings import load_settings
from shared.text import join_words
from shared.tls import shared_ssl_context

Side = Literal["read", "write", "both"]


def folder_of(connection: McpConnection, side: Side) -> Path:
    return load_settings().logins_dir / connection.name / side


def side_in_use(connection: McpConnection, access: Access) -> Side | None:
    """Return the stored login that serves this access. A credential in the settings takes precedence."""
    if connection.url is None or connection.credential_variables(access):
        return None
    sides: list[Side] = [access, "both"]
    return next((side for side in sides if folder_of(connection, side).exists()), None)


def stored_login(connection: McpConnection, access: Access) -> UserAuth | None:
    side = side_in_use(connection, access)
    return open_login(connection, folder_of(connection, side)) if side else None


def open_login(
    connection: McpConnection,
    folder: Path,
    sign_in: AuthorizationHandler | None = None,
    scopes: list[str] | None = None,
) -> UserAuth:
    assert connection.url
    app = OAuthApp(
        "Watchgate",
        store=FileOAuthStore(folder, encryption_key=None),
        authorization_handler=sign_in,
        server_settings={connection.url: ServerSettings(scopes=scopes)},
        http_client_factory=lambda: httpx2.AsyncClient(verify=shared_ssl_context(), trust_env=False),
    )
    return app.auth(connection.url, user_id="watchgate")


def advice(connection: McpConnection, access: Access) -> str:
    """Say what to do about a refused or missing credential."""
    if variables := connection.credential_variables(access):
        return f"Check {join_words(variables, 'and')}."
    side = side_in_use(connection, access)
    command = f"watchgate login {connection.name}{f' --{side}' if side == access else ''}"
    return f"Run `{command}` to sign in again." if side else f"Run `{command}`, or set {access}_token_env."


def explain_oauth_error(error: OAuthError, connection: McpConnection, access: Access) -> ServerError:
    if isinstance(error, OAuthUnavailableError):
        return ServerError(f"The login could not be renewed: {error}.")
    return CredentialError(f"The login has expired, or does not allow this. {advice(connection, access)}")


def renew_login(connection: McpConnection, access: Access) -> None:
    """Refresh an expired access token, so that the refresh token does not go unused for months."""
    if login := stored_login(connection, access):
        try:
            anyio.run(login.get_access_token)
        except OAuthError as error:
            raise explain_oauth_error(error, connection, access) from None
