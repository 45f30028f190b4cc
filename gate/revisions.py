"""Reading a mandate's earlier versions from the ledger."""

import json
from datetime import datetime

from sqlmodel import col, select

from gate.store import Tx
from gate.tables import Entry, MandateRow
from shared.mandates import Mandate
from shared.revisions import Revision
from shared.watches import Spec, same_part


def revisions(tx: Tx, id_: int) -> list[Revision]:
    """Every version of the mandate, oldest first. Only the last one can be active."""
    current = tx.mandate(id_).view()
    bodies = select(Entry.body).where(Entry.mandate == id_, col(Entry.proposal).is_(None)).order_by(col(Entry.seq))
    found = []
    for entry in map(json.loads, tx.session.exec(bodies)):
        if entry["kind"] == "authorised":
            version, terms = entry["facts"]["version"], entry["facts"]["terms"]
            mandate = current if version == current.version else Mandate(id=id_, version=version, active=False, **terms)
            found.append(Revision(mandate=mandate, since=entry["at"]))
    return found


def at_version(tx: Tx, mandate: MandateRow, version: int) -> Mandate:
    earlier = [] if version == mandate.version else revisions(tx, mandate.id)
    return next((each.mandate for each in earlier if each.mandate.version == version), mandate.view())


def at_time(tx: Tx, mandate: MandateRow, time: datetime) -> Mandate:
    versions = [] if mandate.version == 1 else revisions(tx, mandate.id)
    return next((each.mandate for each in reversed(versions) if each.since <= time), mandate.view())


def is_superseded(before: Mandate, now: Mandate) -> bool:
    """Whether what was read under the first terms may be for other readers than those of the second."""
    moved = before.channel != now.channel
    return before.spec.source != now.spec.source or (moved and not same_part(before.spec, now.spec))


def same_occasion(before: Spec, after: Spec) -> bool:
    """Whether what was worth proposing under the first terms still is under the second."""
    return all(getattr(before, name) == getattr(after, name) for name in ("lens", "condition", "thens"))
