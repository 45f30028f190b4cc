"""What follows from a watch's earlier versions: where a message goes, and how much history its channel may see.

A channel that a watch moves to may see what it reads then, but no other source or part of one that it read before.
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
    """The index of the earliest version whose findings the present channel may see."""
    start = 0
    mixed = False
    for index in range(1, len(versions)):
        before = versions[index - 1]
        after = versions[index]
        mixed = mixed or not reads_same_part(before.spec, after.spec)
        if mixed and before.channel != after.channel:
            start = index
            mixed = False
    return start


def _load_history(gate: GateClient, mandate: Mandate) -> tuple[list[MandateRevision], int]:
    """An edited watch's revisions, and the index of the first visible one. An unedited one needs no request."""
    revisions = gate.get_revisions(mandate.id) if mandate.version > 1 else []
    return revisions, first_visible_index([revision.mandate for revision in revisions])


def visible_history_start(gate: GateClient, mandate: Mandate) -> MandateRevision | None:
    """The move before which the watch's history is hidden, if there was one."""
    revisions, start = _load_history(gate, mandate)
    return revisions[start] if start else None


def source_history_start(gate: GateClient, mandate: Mandate) -> datetime | None:
    """When the visible history of the present source begins, unless that is all of the watch's history."""
    revisions, start = _load_history(gate, mandate)
    for index, revision in enumerate(revisions[:-1]):
        if not is_same_source(revision.mandate.spec, mandate.spec):
            start = max(start, index + 1)
    return revisions[start].since if start else None


def without_hidden_cards(gate: GateClient, cards: list[Card]) -> list[Card]:
    """The cards, without those from the hidden part of their watches' history."""
    renewed = {card.mandate.id: card.mandate for card in cards if card.proposal.mandate_version < card.mandate.version}
    first = {
        id_: start.mandate.version
        for id_, mandate in renewed.items()
        if (start := visible_history_start(gate, mandate))
    }
    return [card for card in cards if card.proposal.mandate_version >= first.get(card.mandate.id, 1)]


def hidden_mandate_at(gate: GateClient, mandate: Mandate, time: datetime) -> Mandate | None:
    """The watch's terms at this time, if that lies in the hidden part of its history."""
    revisions, start = _load_history(gate, mandate)
    return revision_at(revisions, time).mandate if start and time < revisions[start].since else None


def revision_at(revisions: Sequence[MandateRevision], time: datetime) -> MandateRevision:
    return next((revision for revision in reversed(revisions) if revision.since <= time), revisions[0])


def mandate_for_delivery(gate: GateClient, row: Outbox, mandate: Mandate, message: OutboxMessage) -> Mandate:
    """The terms under which an outbox row is drawn and posted. If its old channel is gone, the owner gets it."""
    if row.version not in (None, mandate.version):
        earlier = (revision.mandate for revision in gate.get_revisions(mandate.id))
        mandate = next((version for version in earlier if version.version == row.version), mandate)
    stranded = row.version is not None and row.error in _CHANNEL_GONE_ERRORS
    if stranded or (isinstance(message, ControlNotice) and message.direct):
        return mandate.model_copy(update={"channel": mandate.owner})
    return mandate
