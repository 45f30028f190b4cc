"""Fetching mails so that one which the server cannot serve blocks no other."""

import secrets
from collections.abc import Sequence
from typing import Any

from shared.logs import log
from worker.clients.mail.headers import Head
from worker.clients.mail.imap import HEAD, Mailbox, content_of, head_of
from worker.clients.mail.imap_client import BROKEN, is_passing
from worker.services.mail.attachments import names_in
from worker.services.mail.body import Body, read

MOST_AT_ONCE = 500_000  # bytes; of a larger mail only the text is fetched
MOST_TEXT = 5_000_000
MOST_PARTS = 50


def heads(box: Mailbox, uids: Sequence[int]) -> list[Head]:
    """One that could not be fetched is there, with no headers and no size."""
    return [head_of(uid, fetched) for uid, fetched in sorted(_around_faults(box, uids, HEAD).items())]


def body(box: Mailbox, head: Head) -> Body:
    names: list[str] = []
    data = _section(box, head.uid, "", MOST_AT_ONCE)
    if cut := len(data) >= MOST_AT_ONCE:
        structure = _around_faults(box, [head.uid], ["BODYSTRUCTURE"]).get(head.uid, {}).get(b"BODYSTRUCTURE")
        names, parts = names_in(structure), _TextParts(box, head.uid)
        text = parts.assemble(structure, "") if _is_multipart(structure) else parts.fetch("")
        data = text or b"\r\n"  # a mail of attachments alone has no text, and is not unreadable for that
        cut = parts.cut
    try:
        return read(data, head, cut=cut, names=names)
    except Exception:  # noqa: BLE001 - a stranger's bytes must not stop the watch, whatever they trip up
        log.exception("a mail could not be read", uid=head.uid)
        return read(b"", head, cut=False, names=names)


class _TextParts:
    """A large mail without its attachments. Text may follow an attachment, as Apple Mail writes it."""

    def __init__(self, box: Mailbox, uid: int) -> None:
        self._box, self._uid = box, uid
        self._bytes_left, self._parts_left = MOST_TEXT, MOST_PARTS
        self.cut = False

    def assemble(self, structure: Any, section: str) -> bytes:
        """The part with this BODYSTRUCTURE as MIME. `section` is its IMAP part number, and empty for the mail."""
        if _is_multipart(structure):
            boundary, prefix = secrets.token_hex().encode(), f"{section}." if section else ""
            parts = [self.assemble(part, f"{prefix}{number}") for number, part in enumerate(structure[0], 1)]
            inside = b"".join(b"--%b\r\n%b\r\n" % (boundary, part) for part in parts if part)
            header = b"Content-Type: multipart/%b; boundary=%b\r\n\r\n" % (structure[1], boundary)
            return b"%b%b--%b--\r\n" % (header, inside, boundary) if inside else b""
        kind = structure[0].lower() if structure and isinstance(structure[0], bytes) else b"text"
        if kind != b"message" and (kind != b"text" or names_in(structure)):
            return b""
        content = self.fetch(section)
        return content and _section(self._box, self._uid, f"{section}.MIME", MOST_AT_ONCE) + content

    def fetch(self, section: str) -> bytes:
        if self._bytes_left <= 0 or self._parts_left <= 0:
            self.cut = True
            return b""
        content = _section(self._box, self._uid, section, self._bytes_left)
        self._bytes_left, self._parts_left = self._bytes_left - len(content), self._parts_left - 1
        self.cut |= self._bytes_left <= 0
        return content


def _is_multipart(structure: Any) -> bool:
    return bool(structure) and isinstance(structure[0], list)


def _section(box: Mailbox, uid: int, section: str, most: int) -> bytes:
    return content_of(_around_faults(box, [uid], [f"BODY.PEEK[{section}]<0.{most}>"]).get(uid, {}))


def _around_faults(box: Mailbox, uids: Sequence[int], what: list[str], tries: int = 2) -> dict[int, dict[bytes, Any]]:
    """Dovecot hangs up at a damaged mail. A mail is given up only if that happens twice, and signing in works."""
    try:
        return box.fetch(uids, what)
    except (*BROKEN, RecursionError) as error:
        if is_passing(error):
            raise
    box.connect()
    if half := len(uids) // 2:
        return _around_faults(box, uids[:half], what) | _around_faults(box, uids[half:], what)
    return _around_faults(box, uids, what, tries - 1) if tries > 1 else {uids[0]: {}}
