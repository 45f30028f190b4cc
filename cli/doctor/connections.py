"""Each connection's credentials. One that can write is only signed in with."""

import os
import socket
from functools import partial

from bot.hooks.receiver import WEBHOOK_VERIFIERS
from cli.doctor.probes import REQUEST_TIMEOUT, Probe, missing_error
from cli.doctor.slack import _check_slack_token
from shared.config import Config
from shared.connections import Connection, HttpConnection, SlackConnection, url_origin
from shared.connections.github import GithubConnection
from shared.connections.mail import Access, MailConnection
from shared.connections.notion import NotionConnection
from shared.errors import UserError
from shared.settings import Settings, read_secret
from shared.tls import shared_ssl_context
from worker.clients.github.answers import GitHubError
from worker.clients.github.client import GitHubClient
from worker.clients.mail.failures import SignInError
from worker.clients.mail.imap import open_mailbox
from worker.clients.mail.sockets import SocketDeadline
from worker.clients.notion.api import NotionClient, NotionError
from worker.executor.mail.smtp import check_smtp_sign_in

_POSTING_SCOPES = [("chat:write", f"{kind}:read", f"{kind}:history") for kind in ("channels", "groups")]


def connection_probes(settings: Settings, config: Config) -> list[Probe]:
    found: list[Probe] = []
    for name, connection in config.connections.items():
        accesses: list[Access] = ["read", "write"]
        without_credentials: list[Access] = ["write" if connection.approvers else "read"]
        for access in [one for one in accesses if connection.credential_variables(one)] or without_credentials:
            found.append((f"{name} ({access})", partial(_probe_connection, settings, connection, access)))
        if connection.hook_secret_env:
            found.append(
                (
                    f"{name} (webhooks)",
                    partial(_probe_webhook_secret, settings, connection.kind, connection.hook_secret_env),
                )
            )
    return found


def _probe_connection(settings: Settings, connection: Connection, access: Access) -> str:
    variables = connection.credential_variables(access)
    _require_variables(settings, variables)
    match connection:
        case HttpConnection():
            return _probe_http(connection, access)
        case SlackConnection():
            return _check_slack_token(read_secret(variables[0]), connection.api_url, variables[0], *_POSTING_SCOPES)
        case GithubConnection():
            return _probe_github(connection, variables)
        case NotionConnection():
            return _probe_notion(connection, access, variables)
        case MailConnection():
            return _probe_mail(connection, access)


def _probe_webhook_secret(settings: Settings, kind: str, variable: str) -> str:
    if kind not in WEBHOOK_VERIFIERS:
        raise UserError(f"A connection of kind {kind} has no webhooks. Remove hook_secret_env.")
    _require_variables(settings, [variable])
    WEBHOOK_VERIFIERS[kind](read_secret(variable))
    return f"{variable} is set; only the sender can try it"


def _require_variables(settings: Settings, variables: list[str]) -> None:
    if unset := [name for name in variables if not os.environ.get(name, "").strip()]:
        raise missing_error(settings, f"{unset[0]} is not set. Set it, or correct its name in watchgate.toml.")


def _probe_http(connection: HttpConnection, access: Access) -> str:
    """Any request might be taken for an order."""
    connection.headers_for(access)
    scheme, host, port = url_origin(connection.url)
    try:
        with socket.create_connection((host, port), REQUEST_TIMEOUT) as sock:
            if scheme == "https":
                shared_ssl_context().wrap_socket(sock, server_hostname=host).close()
    except OSError as error:
        if cause := getattr(error, "verify_message", None):
            raise UserError(
                f"Its certificate is refused: {cause}. For a private authority, set SSL_CERT_FILE."
            ) from None
        raise UserError(f"Cannot connect to {host}:{port} ({error.strerror or error}). Check its url.") from None
    return f"{host}:{port} takes a connection; no request was sent"


def _probe_github(connection: GithubConnection, variables: list[str]) -> str:
    try:
        with GitHubClient(
            connection.api_url, read_secret(variables[0]) if variables else None, REQUEST_TIMEOUT
        ) as client:
            if not variables:
                client.get("/meta")
                return "GitHub answers; with no token, only public repositories can be read"
            if not (login := client.get_login()):
                client.get("/installation/repositories?per_page=1")
    except GitHubError as error:
        raise UserError(
            f"{str(error)[0].upper()}{str(error)[1:]} Check {' and '.join([*variables, 'api_url'])}."
        ) from None
    return f"{variables[0]} is accepted, as {login or 'an app'}"


def _probe_notion(connection: NotionConnection, access: Access, variables: list[str]) -> str:
    if not variables:
        raise UserError(f"It names no token. Add {access}_token_env.")
    try:
        with NotionClient(connection.api_url, read_secret(variables[0]), REQUEST_TIMEOUT) as api:
            name = api.get("users/me").get("name")
    except NotionError as error:
        raise UserError(f"{error} Check {variables[0]} and api_url.") from None
    return f"{variables[0]} is accepted, as {name or 'an integration'}"


def _probe_mail(connection: MailConnection, access: Access) -> str:
    servers, lack = [], ""
    try:
        with SocketDeadline(2 * REQUEST_TIMEOUT) as deadline:
            if access == "write":
                check_smtp_sign_in(connection, deadline)
                servers.append(connection.server("smtp"))
            try:
                if connection.imap:
                    with open_mailbox(connection, access, deadline) as box:
                        if not box.folders:  # Exchange signs in even where it then refuses every command
                            raise UserError("The mailbox shows no folder.")
                        servers.append(box.server)
            except UserError as problem:
                if access == "read" or connection.should_copy_to_sent:
                    raise
                lack = f"; it can send, but not reply. {problem}"
    except SignInError as refusal:
        raise UserError(f"{refusal} Check {' and '.join(connection.credential_variables(access))}, and user.") from None
    except UserError as problem:
        raise UserError(f"{problem} Check the connection's servers in watchgate.toml.") from None
    return f"signed in at {' and '.join(map(str, servers))}{lack}"
