"""Which sources are private, and which readers of a channel need their owner's consent. No I/O."""

from collections.abc import Iterable
from typing import Literal

from bot.slack.workspace import Channel
from shared.config import Config
from shared.integrations.github.config import GithubConnection
from shared.text.url_secrets import mask_url
from shared.values import Value, hash_of
from shared.watches import Spec, integration_of

PrivateSourceKind = Literal["mail", "github", "notion", "page"]

WORKSPACE, GRID, OUTSIDERS = "workspace", "grid", "outsiders"  # readers; each other organisation is one too, by its id

_SOURCE_DESCRIPTIONS: dict[PrivateSourceKind, str] = {
    "mail": "mail",
    "github": "what I read on GitHub with a token",
    "notion": "what I read in Notion",
    "page": "pages that I read signed in or with a key",
}


class PrivateSource(Value):
    kind: PrivateSourceKind
    digest: str  # of its connection and address


class Exposure(Value):
    """That one group of a channel's readers gets to see one private source."""

    channel: str
    source: PrivateSource
    readers: str


def sources_of(spec: Spec) -> list[tuple[str, str | None]]:
    """Each source of a watch or task, with its connection."""
    of_tasks = spec.contract.reads if spec.contract else ()
    return [(spec.source, spec.using), *((read.source, read.using) for read in of_tasks)]


def private_sources(spec: Spec, config: Config) -> set[PrivateSource]:
    return {
        PrivateSource.model_validate(
            {"kind": integration_of(source) or "page", "digest": hash_of([using, source])[:16]}
        )
        for source, using in sources_of(spec)
        if _is_private(source, using, config)
    }


def readers_of(channel: Channel) -> set[str]:
    """Those who can read it, besides the workspace's own people who were invited."""
    readers = set()
    if not channel.private:
        readers |= {WORKSPACE, GRID} if channel.across_workspaces else {WORKSPACE}
    if channel.external:
        readers |= {OUTSIDERS, *channel.organisations}
    return readers


def find_exposures(sources: Iterable[PrivateSource], channel: str, readers: Iterable[str]) -> set[Exposure]:
    """Mail needs consent for any of these readers, and other private sources for other organisations."""
    return {
        Exposure(channel=channel, source=source, readers=group)
        for source in sources
        for group in readers
        if source.kind == "mail" or group not in (WORKSPACE, GRID)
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
    """Whether it is read with credentials: a connection's, or a key in its address."""
    if using or integration_of(source):
        return not _is_anonymous_github(config.connections.get(using or ""))
    return mask_url(source) != source


def _is_anonymous_github(connection: object) -> bool:
    if not isinstance(connection, GithubConnection):
        return False
    return connection.read_token_env is None and connection.api_url == "https://api.github.com"
