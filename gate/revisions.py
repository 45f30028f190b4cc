"""Read a mandate's earlier versions from the ledger, and compare versions."""

import json
from datetime import datetime

from sqlmodel import col, select

from gate.store import Transaction
from gate.tables import LedgerEntry, MandateRow
from shared.protocol.mandates import Mandate, MandateRevision
from shared.watches import Spec, reads_same_part


def load_revisions(tx: Transaction, id_: int) -> list[MandateRevision]:
    """Return every version of the mandate, oldest first. Only the last one can be active."""
    current = tx.mandate(id_).to_mandate()
    bodies = (
        select(LedgerEntry.body)
        .where(LedgerEntry.mandate == id_, col(LedgerEntry.proposal).is_(None))
        .order_by(col(LedgerEntry.seq))
    )
    revisions = []
    for entry in map(json.loads, tx.session.exec(bodies)):
        if entry["kind"] == "authorised":
            version = entry["facts"]["version"]
            settings = entry["facts"]["terms"]
            mandate = (
                current if version == current.version else Mandate(id=id_, version=version, active=False, **settings)
            )
            revisions.append(MandateRevision(mandate=mandate, since=entry["at"]))
    return revisions


def mandate_at_version(tx: Transaction, mandate: MandateRow, version: int) -> Mandate:
    earlier = [] if version == mandate.version else load_revisions(tx, mandate.id)
    return next((revision.mandate for revision in earlier if revision.mandate.version == version), mandate.to_mandate())


def mandate_at_time(tx: Transaction, mandate: MandateRow, time: datetime) -> Mandate:
    versions = [] if mandate.version == 1 else load_revisions(tx, mandate.id)
    return next((revision.mandate for revision in reversed(versions) if revision.since <= time), mandate.to_mandate())


def mandate_to_show(earlier: Mandate, mandate: MandateRow) -> Mandate:
    """Return the current mandate, or `earlier` if the source has changed since, as their audiences may differ."""
    current = mandate.to_mandate()
    return earlier if has_source_changed(earlier, current) else current


def has_source_changed(before: Mandate, after: Mandate) -> bool:
    """Return whether content that was read under `before` may be meant for a different audience than `after` has."""
    moved = before.channel != after.channel
    return before.spec.source != after.spec.source or (moved and not reads_same_part(before.spec, after.spec))


def has_same_trigger_and_actions(before: Spec, after: Spec) -> bool:
    """Return whether a proposal made under `before` still applies under `after`."""
    return all(
        getattr(before, name) == getattr(after, name) for name in ("read_key", "where", "condition", "allowed_actions")
    )
