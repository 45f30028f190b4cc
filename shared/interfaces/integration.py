"""What every process knows about an integration. No I/O."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from shared.interfaces.action import BaseAction
from shared.interfaces.connection import BaseConnection
from shared.watches import Spec

# Whether the source, as a task last read it, has the item with this id.
HasItem = Callable[[str, str], bool]


class Integration:
    """A subclass overrides only what applies to its service. The defaults suit sources written as `scheme:NAME`."""

    kind: ClassVar[str]  # the `kind` of its connections in watchgate.toml
    title: ClassVar[str]  # its name in messages
    connection_type: ClassVar[type[BaseConnection]]
    action_types: ClassVar[tuple[type[BaseAction], ...]] = ()

    # The parts that do I/O, each as "module:name". A process imports only those that it uses.
    reader: ClassVar[str | None] = None  # a subclass of `Reader`
    writer: ClassVar[str | None] = None  # a dict from each action's `type` to its `ActionHandler`
    webhook: ClassVar[str | None] = None  # a subclass of `WebhookVerifier`
    probe: ClassVar[str | None] = None  # a function (connection, access, timeout) that returns what it found
    token_renewal: ClassVar[str | None] = None  # a function (connection, access) that is called once a day

    # The sources that its reader polls: those written as `scheme:…`, and links to these hosts.
    scheme: ClassVar[str | None] = None
    hosts: ClassVar[tuple[str, ...]] = ()

    source_forms: ClassVar[tuple[str, ...]] = ()  # the ways to write a source, for error messages
    source_phrase: ClassVar[str | None] = None  # a pattern for naming a source in words; its group follows `scheme:`
    source_may_have_spaces: ClassVar[bool] = False
    listing_hint: ClassVar[str | None] = None  # what a `{listing}` such as `issues` needs, if its sources have listings

    # Whether the changes that one check finds are separate messages in order, so that a later one can outdate another.
    changes_are_messages: ClassVar[bool] = False

    # A personal source needs its owner's consent in any public channel; other private ones only in shared channels.
    is_personal: ClassVar[bool] = False

    @property
    def private_content(self) -> str:
        """What the bot calls its content when it asks an owner who may read it."""
        return f"what I read in {self.title}"

    # Sentences

    def parse_source(self, text: str) -> str | None:
        """The stored spelling of a typed source, or None if the text is not one of its sources."""
        scheme, _, name = text.partition(":")
        return f"{self.scheme}:{name}" if scheme.lower() == self.scheme and name else None

    def source_from_link(self, url: str) -> tuple[str, str | None] | None:
        """The source and listing that a web link stands for, in a sentence whose clauses make no sense for a page."""
        return None

    def resolve_source(self, source: str, connections: Mapping[str, Any]) -> dict[str, str]:
        """The fields of a `Spec` that follow from the source and the connections that its owner may use."""
        return {}

    def display_name(self, source: str) -> str | None:
        """A better title than the address for a watch that has no name."""
        return None

    # Tasks

    def match_source(self, allowed: Spec, source: str, has_item: HasItem) -> Spec | None:
        """What to read when a task asks for `source`, or None if that is outside the `allowed` source."""
        return allowed if source == allowed.source else None

    def canonical_source(self, source: str) -> str:
        """The spelling that `match_source` returns, where a source has several."""
        return source

    def item_id(self, link: str) -> str | None:
        """The id of the item that a link points to, if a task can read that item alone."""
        return None

    def source_keyword(self, source: str) -> str:
        """The word that a request must contain to count as naming this source."""
        return source.partition(":")[2].partition("#")[0]

    def keyword_in(self, word: str) -> str | None:
        """The `source_keyword` that a word of a request stands for, such as the one in a link."""
        return word.removeprefix(f"{self.scheme}:") if self.scheme else None
