"""Verify the ledger, and export and verify receipts.

A receipt is the signed history of one proposal, from the change to the action's outcome. It is built from the ledger,
and can be verified with the public keys alone.
"""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

from sqlmodel import col, func, select

from gate.store import HEAD_JWT_TYPE, Transaction
from gate.tables import LedgerEntry, LedgerHead
from shared.errors import UserError
from shared.grants import GRANT_JWT_TYPE, PublicKeys, SignatureError, verify_signed
from shared.protocol.proposals import ProposalState
from shared.values import hash_of

RECEIPT_JWT_TYPE = "watchgate-receipt+jwt"
Receipt = dict[str, Any]  # plain JSON, so that old receipts still verify after our types change


class VerificationError(UserError):
    """The ledger or a receipt failed verification."""

    exit_status = 1


def verify_ledger(tx: Transaction, earlier: str | None = None) -> int:
    """Return the number of entries. Raise VerificationError unless they are all as the gate wrote them.

    Anyone who can write to the database can remove the newest entries and put an older signed head back. That can only
    be detected with a head that was saved elsewhere, passed as `earlier`.
    """
    keys = tx.keys.public_keys()
    heads = [_verify_head(tx.head.signed, keys, "The ledger's head")] if tx.head.signed else []
    length = heads[0]["seq"] if heads else 0
    if earlier is not None:
        heads.append(_verify_head(earlier, keys, "The earlier head"))
        if heads[-1]["seq"] > length:
            raise VerificationError(
                f"The ledger was cut off: it ends at entry {length}, but once had {heads[-1]['seq']}."
            )
    seq = 0
    previous = ""
    for seq, entry in enumerate(_iter_entries(tx, length), 1):
        _check_entry(entry, seq, previous)
        if any(head["seq"] == seq and head["hash"] != entry.hash for head in heads):
            raise VerificationError(
                f"Entry {seq}, or one before it, was rewritten: it is not the one that the gate signed."
            )
        previous = entry.hash
    if seq < length:
        raise VerificationError(
            f"The ledger was cut off: it ends at entry {seq}, but its signed head is entry {length}."
        )
    # Read the head and the entries in one statement, since the gate may have appended more in the meantime.
    first_unsigned = select(func.min(LedgerEntry.seq)).where(
        ~col(LedgerEntry.seq).between(1, select(LedgerHead.seq).scalar_subquery())
    )
    if tx.session.exec(first_unsigned).one() is not None or (tx.head.seq, tx.head.hash) != (length, previous):
        raise VerificationError(
            f"The ledger has entries that the gate did not sign: its signed head is entry {length}."
        )
    return length


def entries_for_proposal(tx: Transaction, proposal: str) -> list[dict[str, Any]]:
    entries = (
        select(LedgerEntry.body)
        .where(LedgerEntry.proposal == proposal, LedgerEntry.seq <= tx.head.seq)
        .order_by(col(LedgerEntry.seq))
    )
    return [json.loads(body) for body in tx.session.exec(entries)]


def _iter_entries(tx: Transaction, length: int) -> Iterator[LedgerEntry]:
    entries = select(LedgerEntry).where(col(LedgerEntry.seq).between(1, length)).order_by(col(LedgerEntry.seq))
    return iter(tx.session.exec(entries.execution_options(yield_per=1000)))


def _check_entry(entry: LedgerEntry, seq: int, previous: str) -> None:
    if entry.seq != seq:
        raise VerificationError(f"Entry {seq} was removed.")
    try:
        body = json.loads(entry.body)
        body_seq = body["seq"]
        body_previous = body["previous"]
        body_ids = (body["mandate"], body["proposal"])
    except (ValueError, KeyError, TypeError):
        raise VerificationError(f"Entry {seq} was changed.") from None
    if body_seq != seq:
        raise VerificationError(f"Entries were reordered or removed: entry {body_seq} is where entry {seq} should be.")
    if hashlib.sha256(entry.body.encode()).hexdigest() != entry.hash or body_ids != (entry.mandate, entry.proposal):
        raise VerificationError(f"Entry {seq} was changed.")
    if body_previous != previous:
        raise VerificationError(f"Entry {seq - 1} was changed: it is not the one that entry {seq} follows.")


def _verify_head(head: str, keys: PublicKeys, name: str) -> Any:
    try:
        return verify_signed(head, HEAD_JWT_TYPE, keys)
    except SignatureError as error:
        raise VerificationError(f"{name} is not valid: {error}.") from None


def export_receipt(tx: Transaction, proposal: str) -> Receipt:
    verify_ledger(tx)  # the gate must not sign entries that it did not write
    entries = entries_for_proposal(tx, proposal)
    if not entries:
        raise UserError(f"The gate knows no proposal {proposal}. A proposal's id is at the bottom of its card.")
    card = entries[0]["facts"]["record"]
    last = next((entry for entry in reversed(entries) if entry["kind"] in list(ProposalState)), None)
    granted: dict[str, Any] = next((entry["facts"] for entry in entries if "grant" in entry["facts"]), {})
    permission = entries_for_proposal(tx, granted["standing"]) if granted.get("standing") else []
    receipt = {
        "version": 1,
        "id": proposal,
        "change": card["evidence"] | {"seen_at": card["seen_at"]},
        "verdict": card["reason"],
        "card": card,
        "permission": permission[0]["facts"]["record"] if permission else None,
        "votes": [
            {"by": entry["facts"]["by"], "at": entry["at"], "digest": entry["facts"]["digest"]}
            for entry in permission or entries
            if entry["kind"] == "approved"
        ],
        "grant": granted.get("grant"),
        "result": {
            "state": last["kind"] if last else ProposalState.QUEUED.value,
            "at": (last or entries[0])["at"],
            "cause": last["facts"].get("cause", "") if last else "",
            **_tool_results(entries),
        },
        "entries": entries,
    }
    return receipt | {
        "signature": tx.keys.sign(RECEIPT_JWT_TYPE, {"digest": hash_of(receipt), "at": tx.now.isoformat()})
    }


def _tool_results(entries: list[Any]) -> dict[str, Any]:
    """Return the excerpt of a tool's answer and the end of its `follow`, where there are any."""
    results = {}
    for entry in entries:
        if "excerpt" in entry["facts"]:
            results["answer"] = entry["facts"]["excerpt"]
        elif entry["kind"] == "followed":
            results["follow"] = entry["facts"] | {"at": entry["at"]}
    return results


def verify_receipt(receipt: Receipt, keys: PublicKeys) -> list[str]:
    """Return the approvers. Raise VerificationError unless the gate signed the receipt and its parts agree."""
    content = {name: value for name, value in receipt.items() if name != "signature"}
    try:
        if verify_signed(str(receipt.get("signature")), RECEIPT_JWT_TYPE, keys)["digest"] != hash_of(content):
            raise SignatureError("it was changed after the gate signed it")
        grant = verify_signed(receipt["grant"], GRANT_JWT_TYPE, keys) if receipt["grant"] else None
    except SignatureError as error:
        raise VerificationError(f"The receipt is not valid: {error}.") from None
    if grant is None:
        return []
    card = receipt["card"]
    voted_on = hash_of(receipt["permission"] or receipt["card"])
    shown = (hash_of(card), card["action"], card["destination"])
    if (grant["digest"], grant["action"], grant["destination"]) != shown:
        raise VerificationError("The receipt is not valid: its grant is not for what the card showed.")
    voters = {vote["by"] for vote in receipt["votes"] if vote["digest"] == voted_on}
    if not grant["approvers"] or not voters.issuperset(grant["approvers"]):
        raise VerificationError("The receipt is not valid: its grant names approvers who did not vote on this card.")
    return list(grant["approvers"])
