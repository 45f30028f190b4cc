"""Tracks who may read a private source, and asks its owner for consent when a channel gains readers.

A worker can write the main database, so consent is stored in sealed records. If a record is lost, the bot only asks
again.
"""

from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from typing import Any

from pydantic import AwareDatetime
from sqlmodel import Session

from bot.delivery.privacy import (
    OUTSIDERS,
    Exposure,
    PrivateSource,
    describe_readers,
    describe_sources,
    exposure_fingerprint,
    find_exposures,
    private_sources,
    readers_of,
    sources_of,
)
from bot.delivery.replies import ReplyQueue
from bot.sealing import SealedRecords
from bot.slack.workspace import Channel, SlackUnavailable, Workspace
from bot.views.blocks import Rendered, button, button_row, footnote, paragraph, render, trusted_markup
from bot.views.watches import watch_title
from shared.config import Config
from shared.database import Database
from shared.errors import UserError
from shared.protocol.client import GateClient
from shared.protocol.mandates import Mandate
from shared.registry import is_personal
from shared.values import Value, is_direct_channel, utcnow
from shared.watches import Spec

CHANNEL_CACHE_TTL = timedelta(seconds=20)  # how long a lookup that held a message back is reused
REMIND_AFTER = timedelta(days=7)
WARNING_TTL = timedelta(days=1)


class ConsentQuestion(Value):
    """An open request for an owner's consent to one channel's readers."""

    owner: str
    fingerprint: str  # of the exposures that it asks about
    at: AwareDatetime
    unanswerable: bool = False  # the owner has left


class Consent(Value):
    """The consent state of one watch or task."""

    allowed: frozenset[Exposure] = frozenset()
    # Sources from before an edit. The history and queued messages may still quote them.
    earlier_sources: frozenset[PrivateSource] = frozenset()
    moved_from: frozenset[str] = frozenset()  # messages that these channels may not read go to the owner
    questions: dict[str, ConsentQuestion] = {}  # the open questions, by channel


class AudienceGuard:
    """Decides whether a channel or person may see what a watch or task reads, and records the owner's consent."""

    def __init__(
        self,
        db: Database,
        gate: GateClient,
        workspace: Workspace,
        config: Config,
        secret: str,
        clock: Callable[[], datetime] = utcnow,
    ) -> None:
        self._db = db
        self._gate = gate
        self._workspace = workspace
        self._config = config
        self.clock = clock
        self._records = SealedRecords("consent", secret, Consent)
        self._replies = ReplyQueue(db, secret, workspace, clock)
        self._channel_cache: dict[str, tuple[datetime, Channel]] = {}
        # By user and channel: when the user was last warned, and about which readers.
        self._warned: dict[tuple[str, str], tuple[datetime, set[str]]] = {}

    # When a watch or task is created or edited.

    def exposure_warning(self, user: str, spec: Spec, channel: str, old: Mandate | None, confirmed: bool) -> str | None:
        """Return a warning if the spec exposes a private source and so needs `anyway`, or else None.

        A confirmation does not cover readers who joined after its warning.
        """
        consent = Consent()
        sources = private_sources(spec, self._config)
        if old:
            consent = self.load_consent(old.id)
            before = private_sources(old.spec, self._config)
            if not confirmed and (old.channel, before, old.spec.then) == (channel, sources, spec.then):
                return None
            sources |= before | consent.earlier_sources
        warnings = []
        for destination in _destinations(spec, channel) if sources else ():
            now = self.clock()
            readers = readers_of(self._fetch_channel(destination))
            warned_at, warned_readers = self._warned.get((user, destination), (now, readers))
            exposed = find_exposures(sources, destination, readers) - consent.allowed
            if not exposed:
                continue
            is_accepted = confirmed and (readers <= warned_readers or now - warned_at > WARNING_TTL)
            if not is_accepted:
                warnings.append(_format_warning(exposed, destination, is_home_channel=destination == channel))
            self._warned[user, destination] = now, readers
        return " ".join([*warnings, "Nothing was done."]) if warnings else None

    def accept_warning(self, user: str, mandate: Mandate) -> None:
        """After `anyway`, allow the readers that `exposure_warning` has just warned about."""
        sources = self.all_private_sources(mandate, self.load_consent(mandate.id))
        for destination in _destinations(mandate.spec, mandate.channel) if sources else ():
            if (user, destination) in self._warned:
                _, readers = self._warned[user, destination]
                self.allow(mandate.id, destination, find_exposures(sources, destination, readers))

    def remember_sources(self, old: Mandate) -> None:
        """Record the private sources before an edit, since the new spec may no longer name them."""
        if sources := private_sources(old.spec, self._config):
            self._update_consent(old.id, lambda consent: {"earlier_sources": consent.earlier_sources | sources})

    # When something is about to be shown.

    def may_be_private(self, mandate: Mandate) -> bool:
        """A quick test without I/O. An edited watch always counts, since it may have read a private source before."""
        return mandate.version > 1 or bool(private_sources(mandate.spec, self._config))

    def load_consent(self, id_: int) -> Consent:
        with self._db.read() as session:
            return self._records.get(session, id_) or Consent()

    def all_private_sources(self, mandate: Mandate, consent: Consent) -> set[PrivateSource]:
        return private_sources(mandate.spec, self._config) | consent.earlier_sources

    def needing_consent(
        self, sources: set[PrivateSource], channel: str, consent: Consent, fetched: dict[str, Channel]
    ) -> set[Exposure] | None:
        """Return the exposures that still need consent in a channel, or None if the bot cannot see the channel.

        `fetched` holds the channels that the caller has just looked up in Slack, and this call adds to it. An older
        lookup is reused only if it holds the message back, since held messages are retried often.
        """
        if not sources or is_direct_channel(channel):
            return set()
        if channel in self._channel_cache and channel not in fetched:
            cached_at, cached = self._channel_cache[channel]
            exposed = find_exposures(sources, channel, readers_of(cached)) - consent.allowed
            if exposed and cached.visible and abs(self.clock() - cached_at) < CHANNEL_CACHE_TTL:
                return exposed
        info = fetched[channel] = fetched.get(channel) or self._fetch_channel(channel)
        return find_exposures(sources, channel, readers_of(info)) - consent.allowed if info.visible else None

    def filter_private(self, mandates: Iterable[Mandate]) -> list[Mandate]:
        return [
            mandate for mandate, consent in self._with_consent(mandates) if self.all_private_sources(mandate, consent)
        ]

    def filter_not_allowed(self, mandates: Iterable[Mandate], channel: str) -> list[Mandate]:
        """Return the mandates whose messages would be held in this channel. Calls Slack at most once."""
        private = [pair for pair in self._with_consent(mandates) if self.all_private_sources(*pair)]
        if not private or is_direct_channel(channel):
            return []
        try:
            info = self._fetch_channel(channel)
        except UserError as error:
            raise SlackUnavailable(str(error)) from None
        readers = readers_of(info) if info.visible else ()
        return [
            mandate
            for mandate, consent in private
            if find_exposures(self.all_private_sources(mandate, consent), channel, readers) - consent.allowed
        ]

    def filter_visible(self, user: str, mandates: Iterable[Mandate]) -> list[Mandate]:
        """Hide others' watches and tasks on personal sources if their channel has readers the owner has not allowed."""
        mandates = list(mandates)
        others = [mandate for mandate in mandates if mandate.owner != user and self._personal_connections(mandate.spec)]
        hidden = {
            mandate.id
            for channel in {mandate.channel for mandate in others}
            for mandate in self.filter_not_allowed((other for other in others if other.channel == channel), channel)
            if not self._may_use_personal_sources(user, mandate)
        }
        return [mandate for mandate in mandates if mandate.id not in hidden]

    def may_see_filtered(self, user: str, mandate: Mandate) -> bool:
        """Whether the user may see filtered-out changes. A channel sees only the matches from a personal source."""
        return user == mandate.owner or self._may_use_personal_sources(user, mandate)

    def held_ids(self, mandates: Iterable[Mandate]) -> set[int]:
        """Return the ids of the mandates whose messages are waiting for the owner's consent."""
        return {
            mandate.id
            for mandate, consent in self._with_consent(mandates)
            if consent.questions.keys() & {mandate.channel, *_post_targets(mandate.spec)}
        }

    # Asking the owner.

    def ask_owner(
        self, mandate: Mandate, channel: str, exposed: set[Exposure], previous: ConsentQuestion | None
    ) -> ConsentQuestion:
        """Ask the owner for consent, unless the question is already open.

        The question is repeated weekly, and whenever the owner or the readers change.
        """
        now = self.clock()
        fingerprint = exposure_fingerprint(exposed)
        is_same = previous and previous.owner == mandate.owner and previous.fingerprint == fingerprint
        if previous and is_same and now - previous.at < REMIND_AFTER:
            return previous
        owner_has_left = self._workspace.fetch_profile(mandate.owner).person.kind not in ("member", "guest")
        question = ConsentQuestion(owner=mandate.owner, fingerprint=fingerprint, at=now, unanswerable=owner_has_left)
        with self._db.write(lock="consent") as session:
            consent = self._records.get(session, mandate.id) or Consent()
            current = consent.questions.get(channel)
            if current and current != previous:  # another message of this mandate has just asked
                return current
            self._store_consent(session, mandate.id, consent, questions=consent.questions | {channel: question})
            if not owner_has_left:
                key = f"audience:{mandate.id}:{channel}:{fingerprint}:{now.timestamp()}"
                self._replies.queue_direct(
                    session, key, mandate.owner, render_consent_question(mandate, channel, exposed)
                )
        return question

    def allow(self, id_: int, channel: str, exposed: set[Exposure]) -> None:
        """Record consent to the exposures and close the channel's question. An empty set only closes the question."""
        self._update_consent(
            id_, lambda consent: {"allowed": consent.allowed | exposed} | _without_question(consent, channel)
        )

    def redirect_to_owner(self, id_: int, channel: str) -> None:
        """Close the channel's question, and send the messages that it may not read to the owner from now on."""
        self._update_consent(
            id_, lambda consent: {"moved_from": consent.moved_from | {channel}} | _without_question(consent, channel)
        )

    def _fetch_channel(self, channel: str) -> Channel:
        info = self._workspace.fetch_channel(channel)
        self._channel_cache[channel] = self.clock(), info
        return info

    def _with_consent(self, mandates: Iterable[Mandate]) -> list[tuple[Mandate, Consent]]:
        mandates = list(mandates)
        with self._db.read() as session:
            stored = self._records.get_many(session, (mandate.id for mandate in mandates))
        return [(mandate, stored.get(mandate.id) or Consent()) for mandate in mandates]

    def _personal_connections(self, spec: Spec) -> list[str]:
        return [using or "" for source, using in sources_of(spec) if is_personal(source)]

    def _may_use_personal_sources(self, user: str, mandate: Mandate) -> bool:
        """Whether the user has access to all the mandate's personal sources through their connections.

        A user who is listed by name may read them anyway. `everyone` counts only once the owner is deactivated, since
        somebody has to be able to take over the watch.
        """
        connections = [self._config.connections.get(name) for name in self._personal_connections(mandate.spec)]
        users = [connection.users if connection else () for connection in connections]
        if not all(listed == "everyone" or user in listed for listed in users):
            return False
        return "everyone" not in users or self._workspace.fetch_profile(mandate.owner).person.kind == "deactivated"

    def _update_consent(self, id_: int, changes: Callable[[Consent], dict[str, Any]]) -> None:
        with self._db.write(lock="consent") as session:
            consent = self._records.get(session, id_) or Consent()
            self._store_consent(session, id_, consent, **changes(consent))

    def _store_consent(self, session: Session, id_: int, consent: Consent, **changes: Any) -> None:
        self._records.put(session, id_, consent.model_copy(update=changes))


def render_consent_question(mandate: Mandate, channel: str, exposed: set[Exposure]) -> Rendered:
    noun = mandate.spec.noun
    value = f"{mandate.id} {channel} {exposure_fingerprint(exposed)}"
    allow = button("Allow it there", "audience:allow", value)
    readers = f"In <#{channel}>, {describe_readers(exposed)} can read {describe_sources(exposed)}."
    if channel != mandate.channel:
        holding = paragraph(
            f"🔒 I am holding a card of your {noun} ",
            *watch_title(mandate),
            *trusted_markup(f", which would post. {readers}"),
        )
        withdrawal = f"`/watch edit {mandate.id} then nothing`" if noun == "watch" else f"`/task stop {mandate.id}`"
        if not _was_shared_since(mandate.spec, channel, exposed):
            return render(
                holding,
                button_row(allow),
                footnote(f"The card will still need approval. {withdrawal} withdraws it."),
            )
        # The executor would refuse this card, which says that the channel is not shared, so Allow would not help.
        hints = [
            "The card was made for a channel that is not shared, so it cannot be posted.",
            f"{withdrawal} withdraws it.",
        ]
        if noun == "watch":
            hints.append(f"To post there anyway, type its `then post` again after `/watch edit {mandate.id}`.")
        return render(holding, footnote(" ".join(hints)))
    hints = ["Nothing is lost: I will send the held messages as soon as you choose."]
    if noun == "watch" and mandate.active:
        hints.append(f"`/watch edit {mandate.id} in #channel` moves it to another channel.")
    if mandate.spec.allowed_actions:
        hints.append("In your direct messages, only you can see and approve its cards.")
    return render(
        paragraph(
            f"🔒 I am holding the messages of your {noun} ", *watch_title(mandate), *trusted_markup(f". {readers}")
        ),
        button_row(allow, button("Move it to my direct messages", "audience:move", value)),
        footnote(" ".join(hints)),
    )


def _was_shared_since(spec: Spec, channel: str, exposed: set[Exposure]) -> bool:
    """Whether the target channel of a `then post` was shared with other organisations after that clause was typed."""
    was_external = any(then.target == channel and then.external for then in spec.allowed_actions)
    return not was_external and any(exposure.readers == OUTSIDERS for exposure in exposed)


def _format_warning(exposed: set[Exposure], channel: str, is_home_channel: bool) -> str:
    readers = f"In <#{channel}>, {describe_readers(exposed)} can read"
    if not is_home_channel:
        return f"{readers} {describe_sources(exposed)}, once a post is approved. Name another channel."
    if personal := [exposure for exposure in exposed if exposure.source.is_personal]:
        shown = f"the {describe_sources(personal)} that I show"
        return f"{readers} {shown}. Send this in a private channel, or add `in dm`."
    return f"{readers} {describe_sources(exposed)}. Send this in a channel that is not shared, or add `in dm`."


def _destinations(spec: Spec, channel: str) -> list[str]:
    """Return the channels that will see what a watch or task reads, leaving out direct messages."""
    return [target for target in dict.fromkeys([channel, *_post_targets(spec)]) if not is_direct_channel(target)]


def _post_targets(spec: Spec) -> list[str]:
    return [then.target for then in spec.allowed_actions if then.action == "post" and then.target]


def _without_question(consent: Consent, channel: str) -> dict[str, Any]:
    return {"questions": {id_: question for id_, question in consent.questions.items() if id_ != channel}}
