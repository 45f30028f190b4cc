"""The base class that describes an integration. Every process imports it, so it must do no I/O."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from shared.interfaces.action import BaseAction
from shared.interfaces.connection import BaseConnection
from shared.watches import Spec

# Takes a source and an item id, and returns whether the item was there when the task last read that source.
HasItem = Callable[[str, str], bool]


class Integration:
    """Describes one outside service. `shared/registry.py` holds one instance of each subclass.

    A subclass overrides only what applies to its service. The defaults suit sources written as `scheme:NAME`.
    """

    kind: ClassVar[str]  # the `kind` of its connections in watchgate.toml
    title: ClassVar[str]  # its name in messages
    connection_type: ClassVar[type[BaseConnection]]
    action_types: ClassVar[tuple[type[BaseAction], ...]] = ()

    # The parts that do I/O, each as "module:name". A process imports only those that it uses.
    reader: ClassVar[str | None] = None  # a subclass of `Reader`
    tool_reader: ClassVar[str | None] = None  # a subclass of `ToolReader`
    writer: ClassVar[str | None] = None  # a dict from each action's `type` to its `ActionHandler`
    webhook: ClassVar[str | None] = None  # a subclass of `WebhookVerifier`
    # For the doctor: a function (connection, access, timeout) that returns a status line or raises UserError.
    probe: ClassVar[str | None] = None
    token_renewal: ClassVar[str | None] = None  # a function (connection, access) that is called once a day
    tool_lister: ClassVar[str | None] = None  # for `watchgate tools`: a function (connection) that returns TOML
    login: ClassVar[str | None] = None  # for `watchgate login`: a function (connection, accesses, scopes)

    # The sources that its reader polls: those written as `scheme:…`, and links to these hosts.
    scheme: ClassVar[str | None] = None
    hosts: ClassVar[tuple[str, ...]] = ()

    source_forms: ClassVar[tuple[str, ...]] = ()  # the ways to write a source, for error messages
    # A regex for naming a source in plain words; its group becomes the NAME of `scheme:NAME`.
    source_phrase: ClassVar[str | None] = None
    source_may_have_spaces: ClassVar[bool] = False
    name_suffix: ClassVar[str] = ""  # the end of a `display_name`, which people may leave out when they name the watch
    # Says which source a `{listing}` such as `issues` needs, for error messages.
    listing_hint: ClassVar[str | None] = None

    # Whether one check's changes are separate messages in order of arrival, so that a later one can supersede another.
    changes_are_messages: ClassVar[bool] = False

    # A personal source needs its owner's consent in any public channel. Other private sources need it only in shared
    # channels. Set its `private_content` to a noun, such as "mail".
    is_personal: ClassVar[bool] = False

    @property
    def private_content(self) -> str:
        """How the bot refers to this service's content when it asks an owner for consent to post it."""
        return f"what I read in {self.title}"

    # The bot calls the following methods to parse and show a watch's sentence.

    def parse_source(self, text: str) -> str | None:
        """Return the typed source in the form in which it is stored, or None if it is not for this integration."""
        scheme, _, name = text.partition(":")
        return f"{self.scheme}:{name}" if scheme.lower() == self.scheme and name else None

    def source_from_link(self, url: str) -> tuple[str, str | None] | None:
        """Return the source and listing that a web link refers to, or None if the link is not for this integration.

        This is used when the sentence has clauses that do not apply to a web page.
        """
        return None

    def resolve_source(self, source: str, connections: Mapping[str, Any]) -> dict[str, str]:
        """Return the `Spec` fields, such as `using`, that follow from the source, or raise UserError.

        `connections` holds this integration's connections that the watch's owner may use, by name.
        """
        return {}

    def display_name(self, source: str) -> str | None:
        """Return a title for a watch that has no name, or None to show the source itself."""
        return None

    # The following methods decide what a task may read.

    def match_source(self, allowed: Spec, source: str, has_item: HasItem) -> Spec | None:
        """Return what the worker reads when a task asks for `source`, or None if `allowed` does not include it.

        `source` comes from the model, so this method is what keeps a task within its contract.
        """
        return allowed if source == allowed.source else None

    def canonical_source(self, source: str) -> str:
        """Return the source as `match_source` spells it. Override this if a source has several spellings."""
        return source

    def item_id(self, link: str) -> str | None:
        """Return the id of the item that a link points to, if the worker can read that item alone for a task."""
        return None

    def source_keyword(self, source: str) -> str:
        """Return the word that a task request must contain for the bot to accept that it names this source."""
        return source.partition(":")[2].partition("#")[0]

    def keyword_in(self, word: str) -> str | None:
        """Return the `source_keyword` in one word of a task request, such as the repository in a link, or None."""
        return word.removeprefix(f"{self.scheme}:") if self.scheme else None
