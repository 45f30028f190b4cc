"""Decides which sources are private, and which of a channel's readers need the owner's consent. No I/O."""

from collections.abc import Iterable

from bot.slack.workspace import Channel
from shared.config import Config
from shared.registry import INTEGRATIONS, integration_of
from shared.text.url_secrets import mask_url
from shared.values import Value, hash_of
from shared.watches import Spec

# Groups of readers. Each external organisation is also a group, named by its id.
WORKSPACE = "workspace"
GRID = "grid"
OUTSIDERS = "outsiders"

_WEB_PAGE = "page"
_SOURCE_DESCRIPTIONS = {
    **{kind: integration.private_content for kind, integration in INTEGRATIONS.items()},
    _WEB_PAGE: "pages that I read signed in or with a key",
}


class PrivateSource(Value):
    kind: str  # the integration's kind, or "page"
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
    """Return each source of a watch or task, with the name of its connection."""
    task_reads = spec.contract.reads if spec.contract else ()
    return [(spec.source, spec.using), *((read.source, read.using) for read in task_reads)]


def private_sources(spec: Spec, config: Config) -> set[PrivateSource]:
    private = set()
    for source, using in sources_of(spec):
        if _is_private(source, using, config):
            integration = integration_of(source)
            kind = integration.kind if integration else _WEB_PAGE
            private.add(PrivateSource(kind=kind, digest=hash_of([using, source])[:16]))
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


def _is_private(source: str, using: str | None, config: Config) -> bool:
    """Whether a source is read with credentials, either a connection's or a key in its URL."""
    if using or integration_of(source):
        connection = config.connections.get(using or "")
        return not (connection and connection.reads_only_public_data)
    return mask_url(source) != source
