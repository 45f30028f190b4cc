"""Decides which sources are private, and which of a channel's readers need the owner's consent. No I/O."""

from collections.abc import Iterable

from bot.slack.workspace import Channel
from shared.config import Config
from shared.registry import INTEGRATIONS, integration_of
from shared.text.url_secrets import mask_url
from shared.values import Value, hash_of
from shared.watches import TOOL_SCHEME, Spec

# Groups of readers. Each external organisation is also a group, named by its id.
WORKSPACE = "workspace"
GRID = "grid"
OUTSIDERS = "outsiders"

_WEB_PAGE = "page"
_TOOL = "tool"
_SOURCE_DESCRIPTIONS = {
    **{kind: integration.private_content for kind, integration in INTEGRATIONS.items()},
    _WEB_PAGE: "pages that I read signed in or with a key",
    _TOOL: "the answers of tools",
}


class PrivateSource(Value):
    kind: str  # the integration's kind, "page" or "tool"
    digest: str  # a hash of the connection and the source's address

    @property
    def is_personal(self) -> bool:
        return self.kind in INTEGRATIONS and INTEGRATIONS[self.kind].is_personal


class Exposure(Value):
    """One private source that is visible to one group of a channel's readers."""

    channel: str
    source: PrivateSource
    readers: str


def sources_of(spec: Spec) -> list[tuple[str, str | None]]:
    """Return each source of a watch or task, with the name of its connection.

    A tool that it may call counts too, since the card shows its answer.
    """
    task_reads = [(read.source, read.using) for read in spec.contract.reads] if spec.contract else []
    calls = [then for then in spec.allowed_actions if then.tool]
    tools = [(f"{TOOL_SCHEME}{then.connection}/{then.tool}", then.connection) for then in calls]
    return [(spec.source, spec.using), *task_reads, *tools]


def private_sources(spec: Spec, config: Config) -> set[PrivateSource]:
    private = set()
    for source, using in sources_of(spec):
        if _is_private(source, using, config):
            private.add(PrivateSource(kind=_kind_of(source), digest=hash_of([using, source])[:16]))
    return private


def readers_of(channel: Channel) -> set[str]:
    """Return the groups that can read a channel, apart from invited members of the workspace."""
    readers = set()
    if not channel.private:
        readers |= {WORKSPACE, GRID} if channel.across_workspaces else {WORKSPACE}
    if channel.external:
        readers |= {OUTSIDERS, *channel.organisations}
    return readers


def find_exposures(sources: Iterable[PrivateSource], channel: str, readers: Iterable[str]) -> set[Exposure]:
    """Return the exposures that need consent: personal sources to any group, and others to external organisations."""
    return {
        Exposure(channel=channel, source=source, readers=group)
        for source in sources
        for group in readers
        if source.is_personal or group not in (WORKSPACE, GRID)
    }


def exposure_fingerprint(exposed: Iterable[Exposure]) -> str:
    return hash_of(sorted(map(hash_of, exposed)))[:16]


def describe_readers(exposed: Iterable[Exposure]) -> str:
    readers = {exposure.readers for exposure in exposed}
    names = []
    if readers & {WORKSPACE, GRID}:
        names.append("everybody in several workspaces" if GRID in readers else "everybody in the workspace")
    if readers - {WORKSPACE, GRID}:
        names.append("people of other organisations")
    return " and ".join(names)


def describe_sources(exposed: Iterable[Exposure]) -> str:
    kinds = {exposure.source.kind for exposure in exposed}
    return " and ".join(name for kind, name in _SOURCE_DESCRIPTIONS.items() if kind in kinds)


def _kind_of(source: str) -> str:
    if integration := integration_of(source):
        return integration.kind
    return _TOOL if source.startswith(TOOL_SCHEME) else _WEB_PAGE


def _is_private(source: str, using: str | None, config: Config) -> bool:
    """Whether a source is read with credentials, either a connection's or a key in its URL."""
    if using or integration_of(source):
        connection = config.connections.get(using or "")
        return not (connection and connection.reads_only_public_data)
    return mask_url(source) != source
