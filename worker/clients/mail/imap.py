"""A mailbox over IMAP. Folders are only ever examined and mails only peeked at, so no flag changes."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, NamedTuple

from imapclient.datetime_util import format_criteria_date  # type: ignore[import-untyped]

from shared.connections.mail import Access, MailConnection
from shared.errors import Problem
from shared.mail.words import as_line, folder_key
from shared.text import shorten
from worker.clients.mail.failures import Misdirected
from worker.clients.mail.headers import FIELDS, Head
from worker.clients.mail.imap_client import BROKEN, Client, explained
from worker.clients.mail.sockets import Deadline

AT_ONCE = 300  # UIDs in one command, which servers limit to some 8,000 characters
HEAD = ["INTERNALDATE", "RFC822.SIZE", f"BODY.PEEK[HEADER.FIELDS ({' '.join(FIELDS)})]<0.65536>"]

_SENT = re.compile(
    "(?:inbox[./])?(?:sent(?: items| messages| mail)?|gesendet(?:e elemente|e objekte)?|(?:éléments )?envoyés"
    "|(?:elementos )?enviados|posta inviata|verzonden(?: items)?)"
)
_DISCARDED = re.compile(
    "(?:inbox[./])?(?:trash|deleted(?: items| messages)?|junk(?: e-?mail)?|spam|papierkorb|gelöschte elemente|corbeille"
    "|papelera|cestino|prullenbak)"
)


class Opened(NamedTuple):
    name: str
    validity: int
    mails: int


class Mailbox:
    def __init__(self, connection: MailConnection, access: Access, deadline: Deadline) -> None:
        self.connection, self.access, self.deadline = connection, access, deadline
        self.server = connection.server("imap")
        self._client: Any = None
        self._opened: Opened | None = None

    def connect(self) -> None:
        """Or connect again, and go on in the same folder."""
        self.close()
        self._client = Client(self.connection, self.deadline)
        self._client.enter(self.access)
        if (before := self._opened) and self.examine(before.name).validity != before.validity:
            raise Problem("The server renumbered the folder while it was being read.")

    def close(self) -> None:
        if client := self._client:
            self._client = None
            client.leave()

    def find(self, folder: str) -> str:
        """The server's name for a folder, which may be typed in any case and with / between levels."""
        if folder == "INBOX" or folder in self.folders:
            return folder
        for name, (_, delimiter) in self.folders.items():
            if folder_key(folder) in (folder_key(name), folder_key(name.replace(delimiter, "/"))):
                return name
        allowed = sorted(name for name in self.folders if self.connection.allows(name, recipient=False))
        raise Misdirected(f"The mailbox has no folder “{folder}”. It has: {shorten(as_line(', '.join(allowed)), 300)}.")

    @property
    def sent(self) -> str | None:
        marked = [name for name, (flags, _) in self.folders.items() if b"\\sent" in flags]
        named = [name for name in self.folders if _SENT.fullmatch(folder_key(name))]
        return next(iter(marked + named), None)

    @property
    def folders_in_use(self) -> list[str]:
        """All but the trash and the spam."""
        return [
            name
            for name, (flags, _) in self.folders.items()
            if not flags & {b"\\trash", b"\\junk"} and not _DISCARDED.fullmatch(folder_key(name))
        ]

    def holds(self, folder: str, message_id: str | None, uid: int | None = None) -> bool:
        """`uid` is where the mail was last seen. Some servers' searches miss a mail that has only just come."""
        self.examine(folder)
        alike = self.search(f"UNDELETED UID {uid}") if uid else []
        if message_id:
            alike += self.search(f"UNDELETED {naming(message_id.strip('<>'), 'Message-ID')}")
        return any(head.message_id == message_id for head in self.heads(alike))

    def examine(self, name: str) -> Opened:
        state = self._client.select_folder(name, readonly=True)
        if b"UIDVALIDITY" not in state:
            raise Problem(f"The mail server {self.server} gives its mails no lasting numbers (UIDVALIDITY).")
        self._opened = Opened(name, state[b"UIDVALIDITY"], state.get(b"EXISTS", 0))
        return self._opened

    def search(self, criteria: str) -> list[int]:
        return sorted(self._client.search(criteria)) if self._opened and self._opened.mails else []

    def fetch(self, uids: Sequence[int], what: list[str]) -> dict[int, dict[bytes, Any]]:
        """Without those that have gone meanwhile."""
        found: dict[int, dict[bytes, Any]] = {}
        for start in range(0, len(uids), AT_ONCE):
            found |= self._client.fetch(list(uids[start : start + AT_ONCE]), what)
        return found

    def heads(self, uids: Sequence[int]) -> list[Head]:
        return [head_of(uid, fetched) for uid, fetched in self.fetch(uids, HEAD).items()]

    def file(self, folder: str, message: bytes) -> None:
        self._client.append(folder, message, [b"\\Seen"])

    @cached_property
    def folders(self) -> dict[str, tuple[set[bytes], str]]:
        """Each with its flags, and the mark between its levels."""
        listed = ((name, {flag.lower() for flag in flags}, mark) for flags, mark, name in self._client.list_folders())
        absent = {b"\\noselect", b"\\nonexistent"}
        return {name: (flags, (mark or b"/").decode()) for name, flags, mark in listed if not flags & absent}


@contextmanager
def mailbox(connection: MailConnection, access: Access, deadline: Deadline) -> Iterator[Mailbox]:
    """Signed in. Whatever goes wrong with the server is raised as a Problem."""
    box = Mailbox(connection, access, deadline)
    try:
        box.connect()
        yield box
    except BROKEN as error:
        raise explained(error, box.server, deadline) from error
    finally:
        box.close()


def since(moment: float) -> str:
    """Finds all that was stored from then on, and a day more: SINCE knows no time zone."""
    return f"SINCE {format_criteria_date(datetime.fromtimestamp(moment, UTC) - timedelta(days=1)).decode()}"


def naming(message_id: str, *headers: str) -> str:
    """Finds the mails with it in one of these headers. The library would not quote the % or ( that an id may hold."""
    escaped = re.sub(r'["\\]', r"\\\g<0>", message_id)
    return "OR " * (len(headers) - 1) + " ".join(f'HEADER {header} "{escaped}"' for header in headers)


def head_of(uid: int, fetched: dict[bytes, Any]) -> Head:
    stored: datetime | None = fetched.get(b"INTERNALDATE")
    return Head(content_of(fetched), uid, stored.timestamp() if stored else 0, fetched.get(b"RFC822.SIZE") or 0)


def content_of(fetched: dict[bytes, Any]) -> bytes:
    """Servers differ in how they spell the name of what was asked for."""
    return next((data for name, data in fetched.items() if name.startswith(b"BODY[") and isinstance(data, bytes)), b"")
