"""The gate's operations. They work on its database and keys, so they need neither Slack nor a running gate."""

import json
from datetime import UTC, datetime
from pathlib import Path

from cli.home import operator_settings
from gate import freezing, keycheck, ledger, receipts
from gate.store import Gate
from gate.tables import open_gate_database
from gate.timeline import timeline
from shared.config import Config
from shared.errors import Problem
from shared.grants import load_public_keys
from shared.pairing import Mismatch
from shared.proposals import Card, State
from shared.settings import Settings
from shared.text import count, read_text_file, shorten, visible, visible_json


def verify_ledger(earlier: str | None) -> None:
    if earlier is not None and not earlier.strip().startswith("eyJ"):
        earlier = read_text_file(Path(earlier))
    settings = _gates_settings()
    with _open(settings).read() as tx:
        length = ledger.verify(tx, earlier and "".join(earlier.split()))
        try:
            keycheck.verify_bookmark(tx.session, settings)
        except Mismatch as mismatch:
            raise ledger.Broken(str(mismatch)) from None
    print(f"The ledger is whole: {length:,} {'entry' if length == 1 else 'entries'}.")
    if earlier is None:
        print("To find a cut-off tail too, keep `watchgate ledger head` elsewhere and pass it as --head.")


def print_head() -> None:
    with _gate().read() as tx:
        if not ledger.verify(tx):
            raise Problem("The ledger is still empty, so it has no head.")
        print(tx.head.signed)


def print_timeline(mandate: int | None, since: datetime | None, until: datetime | None) -> None:
    with _gate().read() as tx:
        if mandate is not None:
            tx.mandate(mandate)
        lines = [f"{_line(card, at)}\n    {_undo(card)}" for at, card in timeline(tx, mandate, since, until)]
    print("\n".join(lines) or "Nothing was done in that period.")


def print_receipt(proposal: str) -> None:
    with _gate().read() as tx:
        print(visible_json(receipts.export(tx, proposal.strip("` ").lower())))


def verify_receipt(file: Path, keys: Path | None) -> None:
    public = load_public_keys(keys or _pinned_keys())
    try:
        receipt = dict(json.loads(read_text_file(file), object_pairs_hook=_each_name_once))
        approvers = receipts.verify(receipt, public)
    except (ValueError, TypeError, RecursionError) as error:
        raise ledger.Broken(f"{file} is not a receipt: {visible(shorten(str(error), 200))}.") from None
    approved = f"approved by {', '.join(approvers)}" if approvers else "no grant was signed"
    print(f"The receipt is valid. Proposal {receipt['id']}: {receipt['result']['state']}; {approved}.")


def set_frozen(frozen: bool) -> None:
    with _checked_gate().write() as tx:
        flying = freezing.set_frozen(tx, frozen, freezing.OPERATOR)
    print("Frozen: no grant can be claimed until `watchgate thaw`." if frozen else "Thawed: grants can be claimed.")
    print(f"In flight: {count(len(flying), 'action')}.")
    for card in flying:
        waits = "has not started, and waits" if frozen else "starts now"
        print(_line(card, card.changed_at))
        print(f"    It {waits if card.state is State.GRANTED else 'has started, and cannot be stopped'}.")


def print_keys() -> None:
    print(json.dumps(_gate().keys.jwks(), indent=2))


def rotate_keys() -> None:
    with _checked_gate().write() as tx:
        kid = tx.keys.rotate()
        tx.append("key rotated", None, kid=kid, by=freezing.OPERATOR)
    print(f"The gate now signs with key {kid}. Earlier public keys stay published, so old receipts still verify.")
    print("An executor with a home of its own needs the new keys/public.json; `watchgate keys` prints it.")


def _gate() -> Gate:
    return _open(_gates_settings())


def _checked_gate() -> Gate:
    """For the commands that write. Freezing a database that was emptied would look like success."""
    settings = _gates_settings()
    with open_gate_database(settings.gate_database) as db, db.read() as session:
        keycheck.verify(session, settings)
    return _open(settings)


def _open(settings: Settings) -> Gate:
    return Gate(settings, Config())  # none of this depends on the policy, and a slip in it must not hold up a freeze


def _gates_settings() -> Settings:
    settings = operator_settings()
    if not (settings.signing_key.exists() and (settings.gate_database_url or (settings.home / "gate.db").exists())):
        raise Problem(
            f"{settings.home} does not hold the gate's key and database. "
            "Run this with the gate's WATCHGATE_HOME, and its WATCHGATE_GATE_DATABASE_URL if it has one."
        )
    return settings


def _pinned_keys() -> Path:
    try:
        return operator_settings().public_keys
    except Problem:
        raise Problem("Pass the gate's public keys as --keys FILE. `watchgate keys` prints them.") from None


def _each_name_once(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """A person might read the first of two, where the last is the one that is checked."""
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("a name is used twice")
    return found


def _line(card: Card, at: datetime) -> str:
    proposal, how = card.proposal, "allowed without a press" if card.standing else "approved"
    return visible(
        f"{at.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC  #{proposal.mandate}  {proposal.id}  {card.state}  "
        f"{proposal.action.intent()} ({proposal.shown_destination}), {how} by {', '.join(card.approved_by)}"
    )


def _undo(card: Card) -> str:
    if card.can_undo:
        return "It can be undone: press Undo on its card."
    if card.state is State.DONE:
        if card.followed:
            return "Its undo is done or proposed."
        return card.proposal.action.undo_note if card.proposal.action.reversibility == "irreversible" else _BY_HAND
    return "There is nothing to undo." if card.state is State.NOT_DONE else "Check at the destination."


_BY_HAND = "It can be undone only by hand, since the executor did not see what it made."
