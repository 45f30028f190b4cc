"""A mailbox over IMAP. Folders are only ever examined and mails only peeked at, so no flag changes."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, NamedTuple

from imapclient.datetime_util import format_criteria_date  # type: ignore[import-untyped]

from shared.connections.mail import Access, MailConnection
from shared.errors import UserError
from shared.mail.words import clean_line, folder_key
from shared.text import shorten
from worker.clients.mail.failures import MailConfigError
from worker.clients.mail.headers import FETCHED_HEADERS, MessageHeaders
from worker.clients.mail.imap_client import IMAP_ERRORS, _ImapSession, _translate_imap_error
from worker.clients.mail.sockets import SocketDeadline

MAX_UIDS_PER_COMMAND = 300  # UIDs in one command, which servers limit to some 8,000 characters
HEADER_FETCH_ITEMS = ["INTERNALDATE", "RFC822.SIZE", f"BODY.PEEK[HEADER.FIELDS ({' '.join(FETCHED_HEADERS)})]<0.65536>"]

_SENT_FOLDER = re.compile(
    "(?:inbox[./])?(?:sent(?: items| messages| mail)?|gesendet(?:e elemente|e objekte)?|(?:éléments )?envoyés"
    "|(?:elementos )?enviados|posta inviata|verzonden(?: items)?)"
)
_TRASH_OR_SPAM_FOLDER = re.compile(
    "(?:inbox[./])?(?:trash|deleted(?: items| messages)?|junk(?: e-?mail)?|spam|papierkorb|gelöschte elemente|corbeille"
    "|papelera|cestino|prullenbak)"
)


class OpenFolder(NamedTuple):
    name: str
    uid_validity: int
    message_count: int


class Mailbox:
    def __init__(self, connection: MailConnection, access: Access, deadline: SocketDeadline) -> None:
        self.connection, self.access, self.deadline = connection, access, deadline
        self.server = connection.server("imap")
        self._client: Any = None
        self._open_folder: OpenFolder | None = None

    def connect(self) -> None:
        """Or connect again, and go on in the same folder."""
        self.close()
        self._client = _ImapSession(self.connection, self.deadline)
        self._client.start_session(self.access)
        if (before := self._open_folder) and self.examine(before.name).uid_validity != before.uid_validity:
            raise UserError("The server renumbered the folder while it was being read.")

    def close(self) -> None:
        if client := self._client:
            self._client = None
            client.end_session()

    def resolve_folder(self, folder: str) -> str:
        """The server's name for a folder, which may be typed in any case and with / between levels."""
        if folder == "INBOX" or folder in self.folders:
            return folder
        for name, (_, delimiter) in self.folders.items():
            if folder_key(folder) in (folder_key(name), folder_key(name.replace(delimiter, "/"))):
                return name
        allowed = sorted(name for name in self.folders if self.connection.allows(name, recipient=False))
        raise MailConfigError(
            f"The mailbox has no folder “{folder}”. It has: {shorten(clean_line(', '.join(allowed)), 300)}."
        )

    @property
    def sent_folder(self) -> str | None:
        marked = [name for name, (flags, _) in self.folders.items() if b"\\sent" in flags]
        named = [name for name in self.folders if _SENT_FOLDER.fullmatch(folder_key(name))]
        return next(iter(marked + named), None)

    @property
    def folders_in_use(self) -> list[str]:
        """All but the trash and the spam."""
        return [
            name
            for name, (flags, _) in self.folders.items()
            if not flags & {b"\\trash", b"\\junk"} and not _TRASH_OR_SPAM_FOLDER.fullmatch(folder_key(name))
        ]

    def has_message(self, folder: str, message_id: str | None, uid: int | None = None) -> bool:
        """`uid` is where the mail was last seen. Some servers' searches miss a mail that has only just come."""
        self.examine(folder)
        alike = self.search(f"UNDELETED UID {uid}") if uid else []
        if message_id:
            alike += self.search(f"UNDELETED {message_id_criteria(message_id.strip('<>'), 'Message-ID')}")
        return any(head.message_id == message_id for head in self.fetch_headers(alike))

    def examine(self, name: str) -> OpenFolder:
        state = self._client.select_folder(name, readonly=True)
        if b"UIDVALIDITY" not in state:
            raise UserError(f"The mail server {self.server} gives its mails no lasting numbers (UIDVALIDITY).")
        self._open_folder = OpenFolder(name, state[b"UIDVALIDITY"], state.get(b"EXISTS", 0))
        return self._open_folder

    def search(self, criteria: str) -> list[int]:
        return sorted(self._client.search(criteria)) if self._open_folder and self._open_folder.message_count else []

    def fetch(self, uids: Sequence[int], what: list[str]) -> dict[int, dict[bytes, Any]]:
        """Without those that have gone meanwhile."""
        found: dict[int, dict[bytes, Any]] = {}
        for start in range(0, len(uids), MAX_UIDS_PER_COMMAND):
            found |= self._client.fetch(list(uids[start : start + MAX_UIDS_PER_COMMAND]), what)
        return found

    def fetch_headers(self, uids: Sequence[int]) -> list[MessageHeaders]:
        return [parse_fetched_headers(uid, fetched) for uid, fetched in self.fetch(uids, HEADER_FETCH_ITEMS).items()]

    def append(self, folder: str, message: bytes) -> None:
        self._client.append(folder, message, [b"\\Seen"])

    @cached_property
    def folders(self) -> dict[str, tuple[set[bytes], str]]:
        """Each with its flags, and the mark between its levels."""
        listed = ((name, {flag.lower() for flag in flags}, mark) for flags, mark, name in self._client.list_folders())
        absent = {b"\\noselect", b"\\nonexistent"}
        return {name: (flags, (mark or b"/").decode()) for name, flags, mark in listed if not flags & absent}


@contextmanager
def open_mailbox(connection: MailConnection, access: Access, deadline: SocketDeadline) -> Iterator[Mailbox]:
    """Signed in. Whatever goes wrong with the server is raised as a Problem."""
    box = Mailbox(connection, access, deadline)
    try:
        box.connect()
        yield box
    except IMAP_ERRORS as error:
        raise _translate_imap_error(error, box.server, deadline) from error
    finally:
        box.close()


def since_criteria(moment: float) -> str:
    """Finds all that was stored from then on, and a day more: SINCE knows no time zone."""
    return f"SINCE {format_criteria_date(datetime.fromtimestamp(moment, UTC) - timedelta(days=1)).decode()}"


def message_id_criteria(message_id: str, *headers: str) -> str:
    """Finds the mails with it in one of these headers. The library would not quote the % or ( that an id may hold."""
    escaped = re.sub(r'["\\]', r"\\\g<0>", message_id)
    return "OR " * (len(headers) - 1) + " ".join(f'HEADER {header} "{escaped}"' for header in headers)


def parse_fetched_headers(uid: int, fetched: dict[bytes, Any]) -> MessageHeaders:
    stored: datetime | None = fetched.get(b"INTERNALDATE")
    return MessageHeaders(
        fetched_content(fetched), uid, stored.timestamp() if stored else 0, fetched.get(b"RFC822.SIZE") or 0
    )


def fetched_content(fetched: dict[bytes, Any]) -> bytes:
    """Servers differ in how they spell the name of what was asked for."""
    return next((data for name, data in fetched.items() if name.startswith(b"BODY[") and isinstance(data, bytes)), b"")
