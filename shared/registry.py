"""The list of integrations, and the lookups through which core code reaches them."""

from collections.abc import Callable, Mapping
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any, Union

from pydantic import Field

from shared.errors import UserError
from shared.interfaces.action import DirectAction
from shared.interfaces.connection import Access, BaseConnection
from shared.interfaces.integration import Integration
from shared.interfaces.reader import Reader
from shared.interfaces.webhook import WebhookVerifier
from shared.logs import log
from shared.tools.connection import ToolConnection
from shared.watches import TASK_SOURCE, TOOL_SCHEME, Spec, host_of

_REGISTERED = (
    "shared.integrations.http:Http",
    "shared.integrations.slack:Slack",
    "shared.integrations.mail:Mail",
    "shared.integrations.github:GitHub",
    "shared.integrations.notion:Notion",
    "shared.integrations.mcp:Mcp",
)

INTEGRATIONS: dict[str, Integration] = {class_.kind: class_() for class_ in map(resolve_name, _REGISTERED)}
CONNECTION_TYPES = tuple(integration.connection_type for integration in INTEGRATIONS.values())

# The kind of connection that adds credentials to a URL. Such a source is fetched, not polled by a reader.
WEB_CONNECTION_KIND = "http"

if TYPE_CHECKING:
    Connection = BaseConnection
else:
    Connection = Annotated[Union[CONNECTION_TYPES], Field(discriminator="kind")]  # noqa: UP007 - `|` takes no tuple

_BY_SCHEME = {integration.scheme: integration for integration in INTEGRATIONS.values() if integration.scheme}
_BY_HOST = {host: integration for integration in INTEGRATIONS.values() for host in integration.hosts}


def integration_of(source: str) -> Integration | None:
    """Return the integration that polls this source, or None for a fetched URL or a task."""
    if _is_url(source):
        return _BY_HOST.get(host_of(source))
    return _BY_SCHEME.get(source.partition(":")[0])


def is_polled(spec: Spec) -> bool:
    """Return whether an integration's reader polls the watch's source."""
    return integration_of(spec.source) is not None


def is_personal(source: str) -> bool:
    """Return whether the source is personal, as a mailbox is. See `Integration.is_personal`."""
    integration = integration_of(source)
    return integration is not None and integration.is_personal


def private_content_of(source: str) -> str:
    """Return how messages refer to a polled source's content. See `Integration.private_content`."""
    integration = integration_of(source)
    assert integration
    return integration.private_content


def is_known_source(source: str) -> bool:
    return (
        source == TASK_SOURCE or source.startswith(TOOL_SCHEME) or _is_url(source) or integration_of(source) is not None
    )


def connection_kind_for(source: str) -> str:
    """Return the kind of connection through which this source can be read."""
    integration = integration_of(source)
    return integration.kind if integration else WEB_CONNECTION_KIND


def can_read_through(connection: BaseConnection, source: str) -> bool:
    """Return whether the connection is of a kind that can read this source."""
    if source.startswith(TOOL_SCHEME):
        return isinstance(connection, ToolConnection)
    return connection.kind == connection_kind_for(source)


def shares_connection_state(spec: Spec) -> bool:
    """Return whether a rate limit or a refused credential that the watch meets applies to its whole connection."""
    return is_polled(spec) or spec.reads_tool


def rate_limit_key(spec: Spec) -> str:
    """Return what a watch's requests count against: its host if it is a URL, and otherwise its connection."""
    return f"connection {spec.using}" if shares_connection_state(spec) else host_of(spec.source)


def integrations_with(verb: str) -> list[Integration]:
    """Return the integrations that have an action for `then VERB`."""
    return [
        integration
        for integration in INTEGRATIONS.values()
        if any(action_type.verb == verb for action_type in integration.action_types)
    ]


def direct_action_type(verb: str) -> type[DirectAction]:
    """Return the action type for a verb that names its own destination, as `then post in #channel` does."""
    return next(
        action_type
        for integration in INTEGRATIONS.values()
        for action_type in integration.action_types
        if action_type.verb == verb and issubclass(action_type, DirectAction)
    )


def load_reader(source: str) -> type[Reader]:
    """Import and return the reader class for a polled source."""
    integration = integration_of(source)
    assert integration
    assert integration.reader
    reader: type[Reader] = resolve_name(integration.reader)
    return reader


def load_webhook_verifier(kind: str) -> type[WebhookVerifier] | None:
    return _load(INTEGRATIONS[kind].webhook)  # type: ignore[no-any-return]


def load_probe(kind: str) -> Callable[[Connection, Access, int], str] | None:
    return _load(INTEGRATIONS[kind].probe)  # type: ignore[no-any-return]


def renew_tokens(connections: Mapping[str, Connection], access: Access) -> None:
    """Use each refresh token once, because providers revoke those that go unused for some months."""
    for name, connection in connections.items():
        if renew := _load(INTEGRATIONS[connection.kind].token_renewal):
            try:
                renew(connection, access)
            except UserError as error:
                log.warning("could not renew a refresh token", connection=name, cause=str(error))


def _load(import_path: str | None) -> Any:
    return resolve_name(import_path) if import_path else None


def _is_url(source: str) -> bool:
    return source.startswith(("http://", "https://"))
