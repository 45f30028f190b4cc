"""Connections: the outside accounts and endpoints that the operator set up, and who may use them."""

from typing import Annotated, get_args

from pydantic import Field

from shared.integrations.github.config import GithubConnection
from shared.integrations.http.config import HttpConnection
from shared.integrations.mail.config import MailConnection
from shared.integrations.notion.config import NotionConnection
from shared.integrations.slack.config import SlackConnection
from shared.interfaces.connection import BaseConnection, Effect, url_origin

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
