"""Use a watch's earlier versions to decide where a message goes and how much history its channel may see.

When a watch moves to another channel, that channel may see the history of what the watch reads at the time of the move.
It may not see anything from a source, or a part of a source, that the watch read earlier.
"""

from collections.abc import Sequence
from datetime import datetime

from shared.jobs.outbox import ControlNotice, OutboxMessage
from shared.protocol.client import GateClient
from shared.protocol.mandates import Mandate, MandateRevision
from shared.protocol.proposals import Card
from shared.tables.queues import Outbox
from shared.watches import Spec, reads_same_part

_CHANNEL_GONE_ERRORS = ("is_archived", "not_in_channel", "channel_not_found")


def is_same_source(first: Spec, second: Spec) -> bool:
    return (first.source, first.using) == (second.source, second.using)


def first_visible_index(versions: Sequence[Mandate]) -> int:
    """Return the index of the earliest version whose results the current channel may see."""
    start = 0
    source_changed = False
    for index in range(1, len(versions)):
        before = versions[index - 1]
        after = versions[index]
        source_changed = source_changed or not reads_same_part(before.spec, after.spec)
        if source_changed and before.channel != after.channel:
            start = index
            source_changed = False
    return start


def _load_history(gate: GateClient, mandate: Mandate) -> tuple[list[MandateRevision], int]:
    """Return a watch's revisions and the index of the first visible one. Unedited watches need no gate request."""
    revisions = gate.get_revisions(mandate.id) if mandate.version > 1 else []
    return revisions, first_visible_index([revision.mandate for revision in revisions])


def visible_history_start(gate: GateClient, mandate: Mandate) -> MandateRevision | None:
    """Return the revision before which the history is hidden, or None if all of it is visible."""
    revisions, start = _load_history(gate, mandate)
    return revisions[start] if start else None


def source_history_start(gate: GateClient, mandate: Mandate) -> datetime | None:
    """Return when the visible history of the current source begins, or None if that is the watch's whole history."""
    revisions, start = _load_history(gate, mandate)
    for index, revision in enumerate(revisions[:-1]):
        if not is_same_source(revision.mandate.spec, mandate.spec):
            start = max(start, index + 1)
    return revisions[start].since if start else None


def without_hidden_cards(gate: GateClient, cards: list[Card]) -> list[Card]:
    """Drop the cards that belong to the hidden part of their watch's history."""
    edited = {card.mandate.id: card.mandate for card in cards if card.proposal.mandate_version < card.mandate.version}
    first_visible = {
        id_: start.mandate.version for id_, mandate in edited.items() if (start := visible_history_start(gate, mandate))
    }
    return [card for card in cards if card.proposal.mandate_version >= first_visible.get(card.mandate.id, 1)]


def hidden_mandate_at(gate: GateClient, mandate: Mandate, time: datetime) -> Mandate | None:
    """Return the mandate that applied at `time` if that is in the hidden part of the history, otherwise None."""
    revisions, start = _load_history(gate, mandate)
    return revision_at(revisions, time).mandate if start and time < revisions[start].since else None


def revision_at(revisions: Sequence[MandateRevision], time: datetime) -> MandateRevision:
    """Return the revision that applied at `time`, or the first one if `time` is before them all."""
    return next((revision for revision in reversed(revisions) if revision.since <= time), revisions[0])


def mandate_for_delivery(gate: GateClient, row: Outbox, mandate: Mandate, message: OutboxMessage) -> Mandate:
    """Return the mandate version under which an outbox row is rendered and posted.

    A row that was queued before its watch moved is pinned to the earlier version, and so goes to that version's
    channel. It goes to the owner instead if that channel is gone. So does a direct notice.
    """
    if row.version not in (None, mandate.version):
        versions = (revision.mandate for revision in gate.get_revisions(mandate.id))
        mandate = next((version for version in versions if version.version == row.version), mandate)
    channel_gone = row.version is not None and row.error in _CHANNEL_GONE_ERRORS
    if channel_gone or (isinstance(message, ControlNotice) and message.direct):
        return mandate.model_copy(update={"channel": mandate.owner})
    return mandate
