"""Receipts: the way from a change to its effect, taken from the ledger, and checkable with the public keys alone."""

from typing import Any

from gate import ledger
from gate.ledger import VerificationError
from gate.store import Transaction
from shared.errors import UserError
from shared.grants import GRANT_JWT_TYPE, PublicKeys, SignatureError, verify_signed
from shared.proposals import ProposalState
from shared.values import hash_of

RECEIPT_JWT_TYPE = "watchgate-receipt+jwt"

Receipt = dict[str, Any]  # plain JSON, so that it verifies whatever becomes of our types


def export_receipt(tx: Transaction, proposal: str) -> Receipt:
    ledger.verify_ledger(tx)  # the gate does not sign for entries that it did not write
    entries = ledger.entries_for_proposal(tx, proposal)
    if not entries:
        raise UserError(f"The gate knows no proposal {proposal}. Its id stands at the foot of its card.")
    card = entries[0]["facts"]["record"]
    last = next((entry for entry in reversed(entries) if entry["kind"] in list(ProposalState)), None)
    granted: dict[str, Any] = next((entry["facts"] for entry in entries if "grant" in entry["facts"]), {})
    permission = ledger.entries_for_proposal(tx, granted["standing"]) if granted.get("standing") else []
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
        },
        "entries": entries,
    }
    return receipt | {
        "signature": tx.keys.sign(RECEIPT_JWT_TYPE, {"digest": hash_of(receipt), "at": tx.now.isoformat()})
    }


def verify_receipt(receipt: Receipt, keys: PublicKeys) -> list[str]:
    """Who approved, if the gate signed all of this and its parts agree."""
    content = {name: value for name, value in receipt.items() if name != "signature"}
    try:
        if verify_signed(str(receipt.get("signature")), RECEIPT_JWT_TYPE, keys)["digest"] != hash_of(content):
            raise SignatureError("it was changed after the gate signed it")
        grant = verify_signed(receipt["grant"], GRANT_JWT_TYPE, keys) if receipt["grant"] else None
    except SignatureError as error:
        raise VerificationError(f"The receipt is not valid: {error}.") from None
    if grant is None:
        return []
    card, voted_on = receipt["card"], hash_of(receipt["permission"] or receipt["card"])
    if (grant["digest"], grant["action"], grant["destination"]) != (
        hash_of(card),
        card["action"],
        card["destination"],
    ):
        raise VerificationError("The receipt is not valid: its grant is not for what the card showed.")
    voters = {vote["by"] for vote in receipt["votes"] if vote["digest"] == voted_on}
    if not grant["approvers"] or not voters.issuperset(grant["approvers"]):
        raise VerificationError("The receipt is not valid: its grant names approvers who did not vote on this card.")
    return list(grant["approvers"])
