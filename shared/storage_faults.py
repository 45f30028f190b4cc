"""The ways in which a whole database fails, as opposed to one statement."""

import sqlite3
from typing import Literal

import sqlalchemy as sa

StorageFault = Literal["away", "full", "read-only", "locked", "damaged"]

# Each completes "The database …". They name no path or host, so they may be shown in Slack.
FAULT_DESCRIPTIONS: dict[StorageFault, str] = {
    "away": "does not answer",
    "full": "cannot be written, because its disk is full or failing",
    "read-only": "is read-only",
    "locked": "is kept locked by another program",
    "damaged": "is damaged",
}

_SQLITE_FAULTS: dict[int, StorageFault] = {
    sqlite3.SQLITE_BUSY: "locked",
    sqlite3.SQLITE_READONLY: "read-only",
    sqlite3.SQLITE_IOERR: "full",  # also what a quota or a limit on the file's size gives
    sqlite3.SQLITE_FULL: "full",
    sqlite3.SQLITE_CANTOPEN: "away",
    sqlite3.SQLITE_CORRUPT: "damaged",
    sqlite3.SQLITE_NOTADB: "damaged",
}
# By the start of the SQLSTATE.
_POSTGRES_FAULTS: dict[str, StorageFault] = {
    "08": "away",
    "57P": "away",
    "25006": "read-only",
    "42501": "read-only",  # the user has lost the privilege
    "53100": "full",
    "58": "full",
    "XX001": "damaged",
    "XX002": "damaged",
}


def classify_fault(error: sa.exc.DBAPIError) -> StorageFault | None:
    """None for an error that concerns only its own transaction, such as a deadlock."""
    if code := getattr(error.orig, "sqlite_errorcode", None):
        return _SQLITE_FAULTS.get(code & 0xFF)
    if state := getattr(error.orig, "sqlstate", None):
        return next((fault for start, fault in _POSTGRES_FAULTS.items() if state.startswith(start)), None)
    return "away" if isinstance(error, sa.exc.OperationalError) else None


def explain_fault(error: Exception) -> str | None:
    """For the operator. None for any other error."""
    if isinstance(error, sa.exc.DBAPIError) and (fault := classify_fault(error)):
        return f"A database {FAULT_DESCRIPTIONS[fault]} ({str(error.orig).splitlines()[0]}). Run `watchgate doctor`."
    return None
