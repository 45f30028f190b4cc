"""Connections: the outside accounts and endpoints that the operator set up, and who may use them."""

from typing import Annotated, get_args

from pydantic import Field

from shared.connections.base import BaseConnection, Effect, url_origin
from shared.connections.github import GithubConnection
from shared.connections.http import HttpConnection
from shared.connections.mail import MailConnection
from shared.connections.notion import NotionConnection
from shared.connections.slack import SlackConnection

_AnyConnection = HttpConnection | SlackConnection | GithubConnection | MailConnection | NotionConnection

Connection = Annotated[_AnyConnection, Field(discriminator="kind")]
CONNECTION_TYPES: tuple[type[BaseConnection], ...] = get_args(_AnyConnection)

__all__ = [
    "CONNECTION_TYPES",
    "BaseConnection",
    "Connection",
    "Effect",
    "HttpConnection",
    "SlackConnection",
    "url_origin",
]
