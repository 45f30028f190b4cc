"""Who may read a private source: what its owner has allowed, and asking them when a channel has more readers.

A worker can write the main database, so consent is a sealed record. Losing one only makes the bot ask again.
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

CHANNEL_CACHE_TTL = timedelta(seconds=20)  # for so long, a channel that was too open is taken to be so still
REMIND_AFTER = timedelta(days=7)
WARNING_TTL = timedelta(days=1)


class ConsentQuestion(Value):
    owner: str
    fingerprint: str  # of the exposures that it asks about
    at: AwareDatetime
    unanswerable: bool = False  # the owner has left


class Consent(Value):
    """All that is known of one watch or task."""

    allowed: frozenset[Exposure] = frozenset()
    earlier_sources: frozenset[PrivateSource] = frozenset()  # its history and its waiting messages may quote them
    moved_from: frozenset[str] = frozenset()  # what these channels may not read goes to the owner
    questions: dict[str, ConsentQuestion] = {}  # the open ones, by channel


class AudienceGuard:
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
        self._warned: dict[tuple[str, str], tuple[datetime, set[str]]] = {}  # the readers, by person and channel

    # When a watch or task is made or edited.

    def exposure_warning(self, user: str, spec: Spec, channel: str, old: Mandate | None, confirmed: bool) -> str | None:
        """Why these terms need an `anyway`. A confirmation does not cover readers who came after its warning."""
        consent = Consent()
        sources = private_sources(spec, self._config)
        if old:
            consent = self.load_consent(old.id)
            before = private_sources(old.spec, self._config)
            if not confirmed and (old.channel, before, old.spec.then) == (channel, sources, spec.then):
                return None
            sources |= before | consent.earlier_sources
        warnings = []
        for place in _destinations(spec, channel) if sources else ():
            now = self.clock()
            readers = readers_of(self._fetch_channel(place))
            at, warned_of = self._warned.get((user, place), (now, readers))
            exposed = find_exposures(sources, place, readers) - consent.allowed
            if exposed and not (confirmed and (readers <= warned_of or now - at > WARNING_TTL)):
                warnings.append(_format_warning(exposed, place, is_own=place == channel))
            if exposed:
                self._warned[user, place] = now, readers
        return " ".join([*warnings, "Nothing was done."]) if warnings else None

    def accept_warning(self, user: str, mandate: Mandate) -> None:
        """After `anyway`: allow the readers whom `warning` has just seen."""
        sources = self.all_private_sources(mandate, self.load_consent(mandate.id))
        for place in _destinations(mandate.spec, mandate.channel) if sources else ():
            if (user, place) in self._warned:
                self.allow(mandate.id, place, find_exposures(sources, place, self._warned[user, place][1]))

    def remember_sources(self, old: Mandate) -> None:
        """Before an edit, after which its terms may no longer name them."""
        if sources := private_sources(old.spec, self._config):
            self._update_consent(old.id, lambda consent: {"earlier_sources": consent.earlier_sources | sources})

    # When something is to be shown.

    def may_be_private(self, mandate: Mandate) -> bool:
        """No I/O. An edited watch may have read a private source before."""
        return mandate.version > 1 or bool(private_sources(mandate.spec, self._config))

    def load_consent(self, id_: int) -> Consent:
        with self._db.read() as session:
            return self._records.get(session, id_) or Consent()

    def all_private_sources(self, mandate: Mandate, consent: Consent) -> set[PrivateSource]:
        return private_sources(mandate.spec, self._config) | consent.earlier_sources

    def needing_consent(
        self, sources: set[PrivateSource], channel: str, consent: Consent, known: dict[str, Channel]
    ) -> set[Exposure] | None:
        """What still needs consent in this channel, or None if Slack shows the bot no such channel.

        `known` has the channels that the caller has just asked Slack about, and is added to. An older answer is used
        only if it holds the message back, since held messages keep asking.
        """
        if not sources or is_direct_channel(channel):
            return set()
        if channel in self._channel_cache and channel not in known:
            at, seen = self._channel_cache[channel]
            still = find_exposures(sources, channel, readers_of(seen)) - consent.allowed
            if still and seen.visible and abs(self.clock() - at) < CHANNEL_CACHE_TTL:
                return still
        seen = known[channel] = known.get(channel) or self._fetch_channel(channel)
        return find_exposures(sources, channel, readers_of(seen)) - consent.allowed if seen.visible else None

    def filter_private(self, mandates: Iterable[Mandate]) -> list[Mandate]:
        return [
            mandate for mandate, consent in self._with_consent(mandates) if self.all_private_sources(mandate, consent)
        ]

    def filter_not_allowed(self, mandates: Iterable[Mandate], channel: str) -> list[Mandate]:
        """Those whose messages would be held in this channel. Slack is asked at most once."""
        private = [pair for pair in self._with_consent(mandates) if self.all_private_sources(*pair)]
        if not private or is_direct_channel(channel):
            return []
        try:
            seen = self._fetch_channel(channel)
        except UserError as problem:
            raise SlackUnavailable(str(problem)) from None
        readers = readers_of(seen) if seen.visible else ()
        return [
            mandate
            for mandate, consent in private
            if find_exposures(self.all_private_sources(mandate, consent), channel, readers) - consent.allowed
        ]

    def filter_visible(self, user: str, mandates: Iterable[Mandate]) -> list[Mandate]:
        """Without other people's mail in a channel that anybody can join, until its owner has allowed that."""
        mandates = list(mandates)
        others = [mandate for mandate in mandates if mandate.owner != user and self._mailboxes(mandate.spec)]
        hidden = {
            mandate.id
            for channel in {mandate.channel for mandate in others}
            for mandate in self.filter_not_allowed((other for other in others if other.channel == channel), channel)
            if not self._may_use_mailboxes(user, mandate)
        }
        return [mandate for mandate in mandates if mandate.id not in hidden]

    def may_see_filtered(self, user: str, mandate: Mandate) -> bool:
        """A channel is shown the mails that a watch picks, and not the rest of the mailbox."""
        return user == mandate.owner or self._may_use_mailboxes(user, mandate)

    def held_ids(self, mandates: Iterable[Mandate]) -> set[int]:
        """Those with messages that wait for their owner's answer."""
        return {
            mandate.id
            for mandate, consent in self._with_consent(mandates)
            if consent.questions.keys() & {mandate.channel, *_post_targets(mandate.spec)}
        }

    # Asking the owner.

    def ask_owner(
        self, mandate: Mandate, channel: str, exposed: set[Exposure], asked: ConsentQuestion | None
    ) -> ConsentQuestion:
        """Send the question unless it is open already. It is repeated weekly, for a new owner, and for more readers."""
        now = self.clock()
        about = exposure_fingerprint(exposed)
        if asked and (asked.owner, asked.fingerprint) == (mandate.owner, about) and now - asked.at < REMIND_AFTER:
            return asked
        gone = self._workspace.fetch_profile(mandate.owner).person.kind not in ("member", "guest")
        question = ConsentQuestion(owner=mandate.owner, fingerprint=about, at=now, unanswerable=gone)
        with self._db.write(lock="consent") as session:
            consent = self._records.get(session, mandate.id) or Consent()
            if (meanwhile := consent.questions.get(channel)) and meanwhile != asked:  # for another of its messages
                return meanwhile
            self._store_consent(session, mandate.id, consent, questions=consent.questions | {channel: question})
            if not gone:
                key = f"audience:{mandate.id}:{channel}:{about}:{now.timestamp()}"
                self._replies.queue_direct(
                    session, key, mandate.owner, render_consent_question(mandate, channel, exposed)
                )
        return question

    def allow(self, id_: int, channel: str, exposed: set[Exposure]) -> None:
        """With nothing exposed, this only closes the question."""
        self._update_consent(
            id_, lambda consent: {"allowed": consent.allowed | exposed} | _without_question(consent, channel)
        )

    def redirect_to_owner(self, id_: int, channel: str) -> None:
        self._update_consent(
            id_, lambda consent: {"moved_from": consent.moved_from | {channel}} | _without_question(consent, channel)
        )

    def _fetch_channel(self, channel: str) -> Channel:
        seen = self._workspace.fetch_channel(channel)
        self._channel_cache[channel] = self.clock(), seen
        return seen

    def _with_consent(self, mandates: Iterable[Mandate]) -> list[tuple[Mandate, Consent]]:
        mandates = list(mandates)
        with self._db.read() as session:
            stored = self._records.get_many(session, (mandate.id for mandate in mandates))
        return [(mandate, stored.get(mandate.id) or Consent()) for mandate in mandates]

    def _mailboxes(self, spec: Spec) -> list[str]:
        return [using or "" for source, using in sources_of(spec) if is_personal(source)]

    def _may_use_mailboxes(self, user: str, mandate: Mandate) -> bool:
        """Whoever is named as a user may read them anyway. Of `everyone`, somebody has to adopt an orphaned watch."""
        connections = [self._config.connections.get(name) for name in self._mailboxes(mandate.spec)]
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
                footnote(f"The card needs its approval all the same. {withdrawal} withdraws it."),
            )
        # The executor would refuse this card, which says that the channel is not shared, so Allow would not help.
        ways = [
            "The card was made for a channel that is not shared, so it cannot be posted.",
            f"{withdrawal} withdraws it.",
        ]
        if noun == "watch":
            ways.append(f"To post there all the same, type its `then post` again after `/watch edit {mandate.id}`.")
        return render(holding, footnote(" ".join(ways)))
    ways = ["Nothing is lost: what I hold follows as soon as you have chosen."]
    if noun == "watch" and mandate.active:
        ways.append(f"`/watch edit {mandate.id} in #channel` moves it to another channel.")
    if mandate.spec.allowed_actions:
        ways.append("In your direct messages, only you can see and approve its cards.")
    return render(
        paragraph(
            f"🔒 I am holding the messages of your {noun} ", *watch_title(mandate), *trusted_markup(f". {readers}")
        ),
        button_row(allow, button("Move it to my direct messages", "audience:move", value)),
        footnote(" ".join(ways)),
    )


def _was_shared_since(spec: Spec, channel: str, exposed: set[Exposure]) -> bool:
    """Whether other organisations came to the channel of a `then post` after that clause was typed."""
    known = any(then.target == channel and then.external for then in spec.allowed_actions)
    return not known and any(exposure.readers == OUTSIDERS for exposure in exposed)


def _format_warning(exposed: set[Exposure], channel: str, is_own: bool) -> str:
    readers = f"In <#{channel}>, {describe_readers(exposed)} can read"
    if not is_own:
        return f"{readers} {describe_sources(exposed)}, once a post is approved. Name another channel."
    if any(exposure.source.is_personal for exposure in exposed):
        return f"{readers} the mail that I show. Send this in a private channel, or add `in dm`."
    return f"{readers} {describe_sources(exposed)}. Send this in a channel that is not shared, or add `in dm`."


def _destinations(spec: Spec, channel: str) -> list[str]:
    """The channels that get to see what a watch or task reads."""
    return [place for place in dict.fromkeys([channel, *_post_targets(spec)]) if not is_direct_channel(place)]


def _post_targets(spec: Spec) -> list[str]:
    return [then.target for then in spec.allowed_actions if then.action == "post" and then.target]


def _without_question(consent: Consent, channel: str) -> dict[str, Any]:
    return {"questions": {place: question for place, question in consent.questions.items() if place != channel}}
