"""Fetching mails so that one which the server cannot serve blocks no other."""

import secrets
from collections.abc import Sequence
from typing import Any

from shared.integrations.mail.client.imap import (
    HEADER_FETCH_ITEMS,
    IMAP_ERRORS,
    Mailbox,
    fetched_content,
    is_transient,
    parse_fetched_headers,
)
from shared.integrations.mail.client.parsing import MessageHeaders
from shared.integrations.mail.reader.body import MessageBody, attachment_names, parse_body
from shared.logs import log

MAX_FULL_FETCH_BYTES = 500_000  # bytes; of a larger mail only the text is fetched
MAX_TEXT_BYTES = 5_000_000
MAX_TEXT_PARTS = 50


def fetch_headers_tolerantly(box: Mailbox, uids: Sequence[int]) -> list[MessageHeaders]:
    """One that could not be fetched is there, with no headers and no size."""
    return [
        parse_fetched_headers(uid, fetched)
        for uid, fetched in sorted(_fetch_skipping_damaged(box, uids, HEADER_FETCH_ITEMS).items())
    ]


def fetch_body(box: Mailbox, head: MessageHeaders) -> MessageBody:
    names: list[str] = []
    data = _fetch_section(box, head.uid, "", MAX_FULL_FETCH_BYTES)
    if cut := len(data) >= MAX_FULL_FETCH_BYTES:
        structure = _fetch_skipping_damaged(box, [head.uid], ["BODYSTRUCTURE"]).get(head.uid, {}).get(b"BODYSTRUCTURE")
        names = attachment_names(structure)
        parts = _TextPartFetcher(box, head.uid)
        text = parts.assemble(structure, "") if _is_multipart(structure) else parts.fetch("")
        data = text or b"\r\n"  # a mail of attachments alone has no text, and is not unreadable for that
        cut = parts.truncated
    try:
        return parse_body(data, head, truncated=cut, attachments=names)
    except Exception:  # noqa: BLE001 - a stranger's bytes must not stop the watch, whatever they trip up
        log.exception("a mail could not be read", uid=head.uid)
        return parse_body(b"", head, truncated=False, attachments=names)


class _TextPartFetcher:
    """A large mail without its attachments. Text may follow an attachment, as Apple Mail writes it."""

    def __init__(self, box: Mailbox, uid: int) -> None:
        self._box = box
        self._uid = uid
        self._bytes_left = MAX_TEXT_BYTES
        self._parts_left = MAX_TEXT_PARTS
        self.truncated = False

    def assemble(self, structure: Any, section: str) -> bytes:
        """The part with this BODYSTRUCTURE as MIME. `section` is its IMAP part number, and empty for the mail."""
        if _is_multipart(structure):
            boundary = secrets.token_hex().encode()
            prefix = f"{section}." if section else ""
            parts = [self.assemble(part, f"{prefix}{number}") for number, part in enumerate(structure[0], 1)]
            inside = b"".join(b"--%b\r\n%b\r\n" % (boundary, part) for part in parts if part)
            header = b"Content-Type: multipart/%b; boundary=%b\r\n\r\n" % (structure[1], boundary)
            return b"%b%b--%b--\r\n" % (header, inside, boundary) if inside else b""
        kind = structure[0].lower() if structure and isinstance(structure[0], bytes) else b"text"
        if kind != b"message" and (kind != b"text" or attachment_names(structure)):
            return b""
        content = self.fetch(section)
        return content and _fetch_section(self._box, self._uid, f"{section}.MIME", MAX_FULL_FETCH_BYTES) + content

    def fetch(self, section: str) -> bytes:
        if self._bytes_left <= 0 or self._parts_left <= 0:
            self.truncated = True
            return b""
        content = _fetch_section(self._box, self._uid, section, self._bytes_left)
        self._bytes_left, self._parts_left = self._bytes_left - len(content), self._parts_left - 1
        self.truncated |= self._bytes_left <= 0
        return content


def _is_multipart(structure: Any) -> bool:
    return bool(structure) and isinstance(structure[0], list)


def _fetch_section(box: Mailbox, uid: int, section: str, most: int) -> bytes:
    return fetched_content(_fetch_skipping_damaged(box, [uid], [f"BODY.PEEK[{section}]<0.{most}>"]).get(uid, {}))


def _fetch_skipping_damaged(
    box: Mailbox, uids: Sequence[int], what: list[str], tries: int = 2
) -> dict[int, dict[bytes, Any]]:
    """Dovecot hangs up at a damaged mail. A mail is given up only if that happens twice, and signing in works."""
    try:
        return box.fetch(uids, what)
    except (*IMAP_ERRORS, RecursionError) as error:
        if is_transient(error):
            raise
    box.connect()
    if half := len(uids) // 2:
        return _fetch_skipping_damaged(box, uids[:half], what) | _fetch_skipping_damaged(box, uids[half:], what)
    return _fetch_skipping_damaged(box, uids, what, tries - 1) if tries > 1 else {uids[0]: {}}
