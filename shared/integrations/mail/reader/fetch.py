"""Fetch mails in such a way that a damaged or very large one does not block the others."""

import secrets
from collections.abc import Sequence
from typing import Any

from shared.integrations.mail.client.imap import (
    HEADER_FETCH_ITEMS,
    IMAP_ERRORS,
    Mailbox,
    fetched_content,
    is_transient,
    message_id_criteria,
    parse_fetched_headers,
    since_criteria,
)
from shared.integrations.mail.client.parsing import MessageHeaders
from shared.integrations.mail.reader.body import MessageBody, attachment_names, parse_body
from shared.logs import log

MAX_FULL_FETCH_BYTES = 500_000  # for a larger mail, only the text parts are fetched
MAX_TEXT_BYTES = 5_000_000
MAX_TEXT_PARTS = 50
MAX_ORIGINAL_AGE = 90 * 24 * 3600  # seconds; searching a whole folder's headers can be slow
MAX_ORIGINAL_CANDIDATES = 50
MAX_COMPARED_ORIGINALS = 5  # for a reply that does not say which mail it answers


def fetch_headers_tolerantly(mailbox: Mailbox, uids: Sequence[int]) -> list[MessageHeaders]:
    """Fetch the mails' headers. A mail that cannot be fetched is included with empty headers and a size of 0."""
    return [
        parse_fetched_headers(uid, fetched)
        for uid, fetched in sorted(_fetch_skipping_damaged(mailbox, uids, HEADER_FETCH_ITEMS).items())
    ]


def fetch_body(mailbox: Mailbox, headers: MessageHeaders, *, with_original: bool) -> MessageBody:
    """Fetch a mail's text. `with_original` allows looking up the mail that it quotes, to find answers inside."""
    names: list[str] = []
    data = _fetch_section(mailbox, headers.uid, "", MAX_FULL_FETCH_BYTES)
    truncated = len(data) >= MAX_FULL_FETCH_BYTES
    if truncated:
        fetched = _fetch_skipping_damaged(mailbox, [headers.uid], ["BODYSTRUCTURE"])
        structure = fetched.get(headers.uid, {}).get(b"BODYSTRUCTURE")
        names = attachment_names(structure)
        parts = _TextPartFetcher(mailbox, headers.uid)
        text = parts.assemble(structure, "") if _is_multipart(structure) else parts.fetch("")
        data = text or b"\r\n"  # a mail with only attachments has empty text, and must not count as unreadable
        truncated = parts.truncated
    originals = _fetch_originals(mailbox, headers) if with_original and headers.is_reply else []
    bodies = (_parse_tolerantly(data, headers, truncated, names, original) for original in originals or [b""])
    return max(bodies, key=lambda body: body.similarity)


def _parse_tolerantly(
    data: bytes, headers: MessageHeaders, truncated: bool, names: list[str], original: bytes = b""
) -> MessageBody:
    try:
        return parse_body(data, headers, truncated=truncated, attachments=names, original=original)
    except Exception:  # noqa: BLE001 - no malformed mail may stop the watch, whatever error it causes
        log.exception("a mail could not be read", uid=headers.uid)
        return parse_body(b"", headers, truncated=False, attachments=names)


def _fetch_originals(mailbox: Mailbox, reply: MessageHeaders) -> list[bytes]:
    """Return the start of each mail that `reply` may answer, from Sent or else from the open folder.

    If the connection does not allow Sent, only Watchgate's own mails are read there. The text is never shown.
    """

    def fetch_matches(*, only_own: bool) -> list[bytes]:
        return [
            _fetch_section(mailbox, original.uid, "", MAX_FULL_FETCH_BYTES)
            for original in _find_originals(mailbox, reply)
            if not only_own or original.is_sent_by_watchgate(mailbox.connection.address)
        ]

    try:
        if sent := mailbox.sent_folder:
            with mailbox.visiting(sent):
                if originals := fetch_matches(only_own=not mailbox.connection.allows(sent, recipient=False)):
                    return originals
        return fetch_matches(only_own=False)
    except IMAP_ERRORS as error:  # the read credential may have no access to Sent
        if is_transient(error):
            raise
        mailbox.connect()
        return []


def _find_originals(mailbox: Mailbox, reply: MessageHeaders) -> list[MessageHeaders]:
    """Search the open folder by Message-ID, and then by recipient and subject.

    Some clients do not name the mail that they answer, and some providers replace our id.
    """
    since = since_criteria(max(reply.internal_date - MAX_ORIGINAL_AGE, 0))

    def search(value: str, *names: str) -> list[MessageHeaders]:
        uids = mailbox.search(f"{since} {message_id_criteria(value, *names)}") if value and value.isascii() else []
        return mailbox.fetch_headers(uids[-MAX_ORIGINAL_CANDIDATES:])

    for message_id in reply.references[-1:]:
        for headers in search(message_id.strip("<>"), "Message-ID"):
            if headers.message_id == message_id:
                return [headers]
    same_subject = [
        headers
        for headers in search(reply.sender.address, "To", "Cc")
        if reply.sender.address.lower() in headers.recipients
        and headers.base_subject == reply.base_subject
        and headers.fingerprint != reply.fingerprint
    ]
    if not reply.references:
        return sorted(same_subject, key=lambda headers: -headers.uid)[:MAX_COMPARED_ORIGINALS]
    own = [
        headers
        for headers in same_subject
        if headers.is_sent_by_watchgate(mailbox.connection.address)
        and headers.references[-1:] == reply.references[-2:-1]
    ]
    return own if len(own) == 1 else []  # a similar mail would make our own words look like answers


class _TextPartFetcher:
    """Fetches a large mail's text parts without its attachments. Apple Mail can put text after an attachment."""

    def __init__(self, mailbox: Mailbox, uid: int) -> None:
        self._mailbox = mailbox
        self._uid = uid
        self._bytes_left = MAX_TEXT_BYTES
        self._parts_left = MAX_TEXT_PARTS
        self.truncated = False

    def assemble(self, structure: Any, section: str) -> bytes:
        """Rebuild a part as MIME from its BODYSTRUCTURE.

        `section` is its IMAP part number, or "" for the whole mail.
        """
        if _is_multipart(structure):
            boundary = secrets.token_hex().encode()
            prefix = f"{section}." if section else ""
            parts = [self.assemble(part, f"{prefix}{number}") for number, part in enumerate(structure[0], 1)]
            body = b"".join(b"--%b\r\n%b\r\n" % (boundary, part) for part in parts if part)
            header = b"Content-Type: multipart/%b; boundary=%b\r\n\r\n" % (structure[1], boundary)
            return b"%b%b--%b--\r\n" % (header, body, boundary) if body else b""
        kind = structure[0].lower() if structure and isinstance(structure[0], bytes) else b"text"
        if kind != b"message" and (kind != b"text" or attachment_names(structure)):
            return b""
        content = self.fetch(section)
        if not content:
            return b""
        return _fetch_section(self._mailbox, self._uid, f"{section}.MIME", MAX_FULL_FETCH_BYTES) + content

    def fetch(self, section: str) -> bytes:
        if self._bytes_left <= 0 or self._parts_left <= 0:
            self.truncated = True
            return b""
        content = _fetch_section(self._mailbox, self._uid, section, self._bytes_left)
        self._bytes_left -= len(content)
        self._parts_left -= 1
        self.truncated |= self._bytes_left <= 0
        return content


def _is_multipart(structure: Any) -> bool:
    return bool(structure) and isinstance(structure[0], list)


def _fetch_section(mailbox: Mailbox, uid: int, section: str, max_bytes: int) -> bytes:
    fetched = _fetch_skipping_damaged(mailbox, [uid], [f"BODY.PEEK[{section}]<0.{max_bytes}>"])
    return fetched_content(fetched.get(uid, {}))


def _fetch_skipping_damaged(
    mailbox: Mailbox, uids: Sequence[int], items: list[str], tries: int = 2
) -> dict[int, dict[bytes, Any]]:
    """Fetch the mails, and return no items for one that the server cannot serve.

    Dovecot disconnects at a damaged mail, so reconnect and bisect to find it. A mail is skipped only if it fails twice
    while signing in still works.
    """
    try:
        return mailbox.fetch(uids, items)
    except (*IMAP_ERRORS, RecursionError) as error:
        if is_transient(error):
            raise
    mailbox.connect()
    if half := len(uids) // 2:
        first_half = _fetch_skipping_damaged(mailbox, uids[:half], items)
        return first_half | _fetch_skipping_damaged(mailbox, uids[half:], items)
    return _fetch_skipping_damaged(mailbox, uids, items, tries - 1) if tries > 1 else {uids[0]: {}}
