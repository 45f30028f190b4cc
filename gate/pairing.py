"""Check that the keys, the gate's database and the main database belong together.

Keys and ledger: the ledger's head names the key that signed it, and a bookmark file beside the keys records the newest
ledger entry. This detects a database that was emptied or replaced by an older copy, on which an action could run twice.

The two databases: `describe_gate` and `store_stamp` are the gate's side of `shared/jobs/pairing_check.py`.
"""

import json
from datetime import datetime
from pathlib import Path

import jwt
from pydantic import AwareDatetime, ValidationError
from sqlmodel import Session, col, func, select

from gate.keys import Keyring, write_atomically
from gate.store import Gate
from gate.tables import AnsweredRequest, LedgerEntry, LedgerHead, MandateRow, StampRow
from shared.database import insert_new
from shared.protocol.pairing import GatePairingState, MandateOutline, PairingError, PairingQuery, PairingStamp
from shared.settings import Settings
from shared.values import Value


class LedgerBookmark(Value, extra="ignore"):
    """The newest ledger entry that the gate has seen, stored beside the keys."""

    seq: int
    hash: str
    at: AwareDatetime


def describe_gate(session: Session, query: PairingQuery) -> GatePairingState:
    stamp = session.get(StampRow, 1)
    head = session.get(LedgerHead, 1) or LedgerHead()
    request = query.last_request
    mandates = {}
    if query.with_mandates:
        rows = session.exec(select(MandateRow))
        mandates = {
            row.id: MandateOutline(version=row.version, active=row.active, owner=row.owner, channel=row.channel)
            for row in rows
        }
    return GatePairingState(
        stamp=PairingStamp(installation=stamp.installation, generation=stamp.generation) if stamp else None,
        ledger_seq=head.seq,
        ledger_hash=head.hash,
        hash_at_asked_seq=_ledger_hash_at(session, query.ledger_seq),
        knows_last_request=request is None
        or bool(session.get(AnsweredRequest, f"request:{request.mandate}:{request.key}")),
        last_mandate=session.exec(select(func.max(MandateRow.id))).one() or 0,
        mandates=mandates,
    )


def _ledger_hash_at(session: Session, seq: int) -> str | None:
    return session.exec(select(LedgerEntry.hash).where(LedgerEntry.seq == seq)).first() if seq else ""


def store_stamp(session: Session, stamp: PairingStamp) -> None:
    insert_new(session, StampRow(installation=stamp.installation, generation=stamp.generation))
    row = session.get_one(StampRow, 1, with_for_update=True)
    # Stamps from two bots may arrive out of order.
    if row.installation != stamp.installation or row.generation < stamp.generation:
        row.installation = stamp.installation
        row.generation = stamp.generation


def bookmark_file(settings: Settings) -> Path:
    return settings.keys_dir / "ledger.json"


def verify_keys_and_bookmark(session: Session, settings: Settings) -> None:
    """Raise PairingError on a mismatch. Call this before opening the gate, which would create a missing key."""
    verify_bookmark(session, settings)
    verify_keys(session, settings)


def verify_bookmark(session: Session, settings: Settings) -> None:
    bookmark = _read_bookmark(settings)
    if bookmark is None:
        return
    entry_hash = _ledger_hash_at(session, bookmark.seq)
    if entry_hash == bookmark.hash or _was_restored_since(session, bookmark.at):
        return
    length = (session.get(LedgerHead, 1) or LedgerHead()).seq
    if length == 0 and settings.gate_database_url and (settings.home / "gate.db").exists():
        state = f"is empty, while {settings.home / 'gate.db'} is still there (`watchgate move` moves its data over)"
    elif length == 0:
        state = "is empty"
    elif entry_hash is None:
        state = f"is an older copy, with {length:,}"
    else:
        state = "holds another ledger"
    raise PairingError(
        f"The keys in {settings.keys_dir} belong to a ledger that had reached entry {bookmark.seq:,}, "
        f"but the gate's database {state}."
    )


def verify_keys(session: Session, settings: Settings) -> None:
    signer = head_signing_key_id(session)
    if signer is None:
        return
    keys = Keyring(settings)
    published = [key["kid"] for key in keys.jwks()["keys"]]
    current = keys.signing_key_id()
    if signer != current and signer not in published:
        raise PairingError(f"The gate's ledger was signed with a key that is not in {settings.public_keys_path}.")
    # Keys are published before use, newest last. A missing signing key is fine: a new one is made, as in a rotation.
    if current and current != signer and current not in published[published.index(signer) :]:
        raise PairingError(f"{settings.signing_key_file} is an earlier key, or one of another installation.")


def head_signing_key_id(session: Session) -> str | None:
    """Return the id of the key that signed the head, or None if it names none (which the gate treats as tampering)."""
    try:
        return jwt.get_unverified_header((session.get(LedgerHead, 1) or LedgerHead()).signed).get("kid")
    except jwt.PyJWTError:
        return None


def advance_bookmark(gate: Gate, settings: Settings) -> None:
    """Move the bookmark to the ledger's head. Raise PairingError if the database was swapped while the gate ran."""
    with gate.db.read() as session:
        verify_bookmark(session, settings)
        head = session.get(LedgerHead, 1) or LedgerHead()
    bookmark = _read_bookmark(settings)
    if head.seq and (bookmark is None or bookmark.hash != head.hash):
        new = LedgerBookmark(seq=head.seq, hash=head.hash, at=gate.clock())
        write_atomically(bookmark_file(settings), new.model_dump_json().encode(), 0o600)


def _read_bookmark(settings: Settings) -> LedgerBookmark | None:
    try:
        return LedgerBookmark.model_validate_json(bookmark_file(settings).read_bytes())
    except FileNotFoundError:
        return None
    except ValidationError:
        raise PairingError(f"{bookmark_file(settings)} is damaged.") from None


def _was_restored_since(session: Session, moment: datetime) -> bool:
    """Return whether the ledger records a restore after `moment`.

    A restore shortens the ledger on purpose. It removes the bookmark in its own home, but not those of other gates.
    """
    restores = select(LedgerEntry.body).where(
        col(LedgerEntry.mandate).is_(None), col(LedgerEntry.body).contains('"kind":"restored"')
    )
    entries = map(json.loads, session.exec(restores))
    return any(entry["kind"] == "restored" and datetime.fromisoformat(entry["at"]) > moment for entry in entries)
