"""Reading a mandate's earlier versions from the ledger."""

import json
from datetime import datetime

from sqlmodel import col, select

from gate.store import Transaction
from gate.tables import LedgerEntry, MandateRow
from shared.protocol.mandates import Mandate, MandateRevision
from shared.watches import Spec, reads_same_part


def load_revisions(tx: Transaction, id_: int) -> list[MandateRevision]:
    """Every version of the mandate, oldest first. Only the last one can be active."""
    current = tx.mandate(id_).to_mandate()
    bodies = (
        select(LedgerEntry.body)
        .where(LedgerEntry.mandate == id_, col(LedgerEntry.proposal).is_(None))
        .order_by(col(LedgerEntry.seq))
    )
    found = []
    for entry in map(json.loads, tx.session.exec(bodies)):
        if entry["kind"] == "authorised":
            version = entry["facts"]["version"]
            terms = entry["facts"]["terms"]
            mandate = current if version == current.version else Mandate(id=id_, version=version, active=False, **terms)
            found.append(MandateRevision(mandate=mandate, since=entry["at"]))
    return found


def mandate_at_version(tx: Transaction, mandate: MandateRow, version: int) -> Mandate:
    earlier = [] if version == mandate.version else load_revisions(tx, mandate.id)
    return next((each.mandate for each in earlier if each.mandate.version == version), mandate.to_mandate())


def mandate_at_time(tx: Transaction, mandate: MandateRow, time: datetime) -> Mandate:
    versions = [] if mandate.version == 1 else load_revisions(tx, mandate.id)
    return next((each.mandate for each in reversed(versions) if each.since <= time), mandate.to_mandate())


def mandate_to_show(earlier: Mandate, mandate: MandateRow) -> Mandate:
    """The current mandate, or the earlier one if the source has changed since: their readers may differ."""
    current = mandate.to_mandate()
    return earlier if has_source_changed(earlier, current) else current


def has_source_changed(before: Mandate, now: Mandate) -> bool:
    """Whether what was read under the first terms may be for other readers than those of the second."""
    moved = before.channel != now.channel
    return before.spec.source != now.spec.source or (moved and not reads_same_part(before.spec, now.spec))


def has_same_trigger_and_actions(before: Spec, after: Spec) -> bool:
    """Whether what was worth proposing under the first terms still is under the second."""
    return all(getattr(before, name) == getattr(after, name) for name in ("read_key", "condition", "allowed_actions"))
