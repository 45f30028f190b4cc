"""The operator's commands for the gate. They use its database and keys directly, so no process has to be running.

They are separate from their definitions in `gate_commands.py`, so that the gate's code is imported only when one runs.
"""

import json
from datetime import UTC, datetime
from pathlib import Path

from cli.home import operator_settings
from gate import freeze, ledger, pairing
from gate.queries import action_timeline
from gate.store import Gate
from gate.tables import open_gate_database
from shared.config import Config
from shared.errors import UserError
from shared.grants import load_public_keys
from shared.protocol.pairing import PairingError
from shared.protocol.proposals import Card, ProposalState
from shared.settings import Settings
from shared.text import pluralise, read_text_file, reveal_invisible, shorten, visible_json

_MANUAL_UNDO_HINT = "It can be undone only by hand, since the executor did not learn what it created."


def verify_ledger(earlier_head: str | None) -> None:
    """Verify the ledger. `earlier_head` is a signed head (a JWT), or the path of a file that holds one."""
    if earlier_head is not None and not earlier_head.strip().startswith("eyJ"):
        earlier_head = read_text_file(Path(earlier_head))
    settings = _gate_settings()
    with _create_gate(settings).read() as tx:
        length = ledger.verify_ledger(tx, earlier_head and "".join(earlier_head.split()))
        try:
            pairing.verify_bookmark(tx.session, settings)
        except PairingError as mismatch:
            raise ledger.VerificationError(str(mismatch)) from None
    print(f"The ledger is intact: {length:,} {'entry' if length == 1 else 'entries'}.")
    if earlier_head is None:
        print(
            "To also detect entries removed from the end, keep `watchgate ledger head` elsewhere and pass it as --head."
        )


def print_ledger_head() -> None:
    with _open_gate().read() as tx:
        if not ledger.verify_ledger(tx):
            raise UserError("The ledger is still empty, so it has no head.")
        print(tx.head.signed)


def print_timeline(mandate: int | None, since: datetime | None, until: datetime | None) -> None:
    with _open_gate().read() as tx:
        if mandate is not None:
            tx.mandate(mandate)
        lines = [
            f"{_format_action(card, at)}\n    {_undo_hint(card)}"
            for at, card in action_timeline(tx, mandate, since, until)
        ]
    print("\n".join(lines) or "Nothing was done in that period.")


def print_receipt(proposal: str) -> None:
    with _open_gate().read() as tx:
        print(visible_json(ledger.export_receipt(tx, proposal.strip("` ").lower())))


def verify_receipt(file: Path, keys: Path | None) -> None:
    public_keys = load_public_keys(keys or _default_public_keys())
    try:
        receipt = dict(json.loads(read_text_file(file), object_pairs_hook=_reject_duplicate_keys))
        approvers = ledger.verify_receipt(receipt, public_keys)
    except (ValueError, TypeError, RecursionError) as error:
        raise ledger.VerificationError(
            f"{file} is not a receipt: {reveal_invisible(shorten(str(error), 200))}."
        ) from None
    approved = f"approved by {', '.join(approvers)}" if approvers else "no grant was signed"
    print(f"The receipt is valid. Proposal {receipt['id']}: {receipt['result']['state']}; {approved}.")


def set_frozen(frozen: bool) -> None:
    with _open_verified_gate().write() as tx:
        in_flight = freeze.set_frozen(tx, frozen, freeze.OPERATOR)
    print("Frozen: no grant can be claimed until `watchgate thaw`." if frozen else "Thawed: grants can be claimed.")
    print(f"In flight: {pluralise(len(in_flight), 'action')}.")
    for card in in_flight:
        print(_format_action(card, card.changed_at))
        if card.state is not ProposalState.GRANTED:
            print("    It has started, and cannot be stopped.")
        elif frozen:
            print("    It has not started, and is on hold.")
        else:
            print("    It starts now.")


def print_keys() -> None:
    print(json.dumps(_open_gate().keys.jwks(), indent=2))


def rotate_keys() -> None:
    with _open_verified_gate().write() as tx:
        kid = tx.keys.rotate()
        tx.append_to_ledger("key rotated", None, kid=kid, by=freeze.OPERATOR)
    print(f"The gate now signs with key {kid}. Earlier public keys stay published, so old receipts still verify.")
    print("An executor with a home of its own needs the new keys/public.json; `watchgate keys` prints it.")


def _open_gate() -> Gate:
    return _create_gate(_gate_settings())


def _open_verified_gate() -> Gate:
    """Open the gate for writing, after checking its keys. Freezing an emptied database would look like success."""
    settings = _gate_settings()
    with open_gate_database(settings.gate_database) as db, db.read() as session:
        pairing.verify_keys_and_bookmark(session, settings)
    return _create_gate(settings)


def _create_gate(settings: Settings) -> Gate:
    # These commands need no policy, and an error in watchgate.toml must not block a freeze.
    return Gate(settings, Config())


def _gate_settings() -> Settings:
    settings = operator_settings()
    if not (
        settings.signing_key_file.exists() and (settings.gate_database_url or (settings.home / "gate.db").exists())
    ):
        raise UserError(
            f"{settings.home} does not hold the gate's key and database. "
            "Run this with the gate's WATCHGATE_HOME, and its WATCHGATE_GATE_DATABASE_URL if it has one."
        )
    return settings


def _default_public_keys() -> Path:
    try:
        return operator_settings().public_keys_path
    except UserError:
        raise UserError("Pass the gate's public keys as --keys FILE. `watchgate keys` prints them.") from None


def _reject_duplicate_keys(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """Build a JSON object, refusing duplicate keys: a person might read the first, while the last is verified."""
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError("a name is used twice")
    return fields


def _format_action(card: Card, at: datetime) -> str:
    proposal = card.proposal
    how = "allowed in advance" if card.standing else "approved"
    return reveal_invisible(
        f"{at.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC  #{proposal.mandate}  {proposal.id}  {card.state}  "
        f"{proposal.action.heading()} ({proposal.masked_destination}), {how} by {', '.join(card.approved_by)}"
    )


def _undo_hint(card: Card) -> str:
    if card.can_undo:
        return "It can be undone: press Undo on its card."
    if card.state is ProposalState.DONE:
        if card.followed:
            return "Its undo is done or proposed."
        action = card.proposal.action
        return action.describe_undo() if action.reversibility == "irreversible" else _MANUAL_UNDO_HINT
    return "There is nothing to undo." if card.state is ProposalState.NOT_DONE else "Check at the destination."
