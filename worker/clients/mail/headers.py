"""What a mail's headers say. The worker drafts by these rules, and the executor applies them again to the original."""

import re
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from functools import cached_property

from shared.mail.words import MAX_RECIPIENTS, MESSAGE_ID_PATTERN, clean_subject, is_email_address
from shared.values import hash_of
from worker.clients.mail.addresses import NamedAddress, _parse_addresses
from worker.clients.mail.decoding import decode_header_line, decode_raw_header, parse_message

_AUTO_REPLY_HEADERS = ("X-Autoreply", "X-Autorespond", "X-Failed-Recipients")
_MAILING_LIST_HEADERS = ("List-Id", "List-Unsubscribe")
MARKER_HEADER = "X-Watchgate-ID"  # repeats our Message-ID, which Outlook.com and Amazon SES replace with their own
FETCHED_HEADERS = (
    *("From", "To", "Cc", "Reply-To", "Subject", "Date", "Message-ID", "In-Reply-To", "References", "Received"),
    *(
        "Content-Type",
        "Return-Path",
        "Auto-Submitted",
        "Precedence",
        MARKER_HEADER,
        *_AUTO_REPLY_HEADERS,
        *_MAILING_LIST_HEADERS,
    ),
)

_REPLY_PREFIXES = "re|aw|antw|sv|vs|odp|ynt|rif|res|r|atb|vá|απ|отв|ответ|回复|回覆|答复|返信|회신|답장"
_FORWARD_PREFIXES = "fwd?|wg|tr|rv|enc|i|vb|vl|pd|doorst|ilt|fs|πρθ|пересл|转发|轉寄|転送|전달"
_SUBJECT_PREFIX = re.compile(
    rf"(?:\[[^\]]{{1,40}}\] ?)?(?:({_REPLY_PREFIXES})|{_FORWARD_PREFIXES})(?:\[\d+\]|\(\d+\))? ?[:：] ?", re.I
)
_NO_REPLY_ADDRESS = re.compile(
    r"(?:^|[._+-])(?:no[._-]?reply|do[._-]?not[._-]?reply|ne[._-]?pas[._-]?repondre|no[._-]?responder)\d*[._+@-]", re.I
)
_DAEMON_ADDRESS = re.compile(r"(?:mailer-daemon|postmaster|bounces?)(?:[+@-]|$)", re.I)
_AUTO_REPLY_SUBJECT = re.compile(
    r"(?:auto(?:matic)?[ -]?(?:reply|response)|out of (?:the )?office(?: auto ?reply)?|undeliverable|unzustellbar"
    r"|automatische antwort|abwesenheitsnotiz|réponse automatique|respuesta automática|risposta automatica"
    r"|automatisch antwoord|resposta automática) ?(?::|$)",
    re.I,
)


def own_message_id(proposal: str, address: str) -> str:
    return f"<watchgate.{proposal}@{address.rpartition('@')[2].lower()}>"


class MessageHeaders:
    def __init__(self, data: bytes, uid: int = 0, stored: float = 0, size: int = 0) -> None:
        """`stored` is when the server says that it stored the mail."""
        self.uid, self.internal_date, self.size = uid, stored, size
        self._message = parse_message(data, headers_only=True)
        self.subject = decode_header_line(self._get("Subject"))
        self.sender = next(iter(_parse_addresses(self._get("From"))), NamedAddress("", ""))
        self.message_id = next(iter(self._message_ids("Message-ID")), None)
        self.marker_or_message_id = next(iter(self._message_ids(MARKER_HEADER)), self.message_id)
        self.references = list(dict.fromkeys(self._message_ids("References") + self._message_ids("In-Reply-To")[:1]))

    @cached_property
    def fingerprint(self) -> str:
        """The same in any folder, under any UID."""
        return hash_of([self._get(name) for name in ("Message-ID", "From", "Date", "Subject", "Received")])[:16]

    @cached_property
    def arrived_at(self) -> int:
        """The last Received line is our own server's, and unlike `stored` it outlasts a move to another server."""
        for written in (self._get("Received").rpartition(";")[2], self._get("Date")):
            with suppress(ValueError, OverflowError):
                moment = parsedate_to_datetime(written)
                return int(min(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp(), self.internal_date))
        return int(self.internal_date)

    @property
    def prefix_kind(self) -> str | None:
        """Whether its subject calls it a "reply" or a "forward"."""
        found = _SUBJECT_PREFIX.match(self.subject)
        return None if not found else "reply" if found[1] else "forward"

    @property
    def base_subject(self) -> str:
        position = 0
        while found := _SUBJECT_PREFIX.match(self.subject, position):
            position = found.end()
        return self.subject[position:].casefold()

    @property
    def reply_subject(self) -> str:
        return clean_subject(self.subject if self.subject.lower().startswith("re:") else f"Re: {self.subject}")

    @property
    def is_automatic(self) -> bool:
        """An auto-reply, a bounce or the like: nobody wrote it."""
        return bool(
            re.match(r"(?!no\b)\w", self._get("Auto-Submitted"), re.I)
            or any(self._get(name).lower() not in ("", "no") for name in _AUTO_REPLY_HEADERS)
            or self._get("Precedence").lower() == "auto_reply"
            or self._get("Return-Path").replace(" ", "") == "<>"
            or self._message.get_content_type() == "multipart/report"
            or _DAEMON_ADDRESS.match(self.sender.address)
            or _AUTO_REPLY_SUBJECT.match(self.subject)
        )

    @property
    def is_robot(self) -> bool:
        listed = any(map(self._get, _MAILING_LIST_HEADERS)) or self._get("Precedence").lower() in (
            "bulk",
            "list",
            "junk",
        )
        return self.is_automatic or listed or any(map(_NO_REPLY_ADDRESS.search, self.reply_to))

    @cached_property
    def reply_to(self) -> list[str]:
        return self.addresses_in("Reply-To") or self.addresses_in("From")

    def addresses_in(self, header: str) -> list[str]:
        found = [party.address for party in _parse_addresses(self._get(header)) if party.address]
        return list({address.lower(): address for address in found}.values())

    def is_sent_by_watchgate(self, address: str) -> bool:
        return re.sub(r"^<watchgate\.\w+@", "<watchgate.@", self.marker_or_message_id or "") == own_message_id(
            "", address
        )

    def is_from(self, address: str) -> bool:
        """A contact form writes in our name but asks for answers to the visitor, whose mail it is."""
        return {one.lower() for one in (self.sender.address, *self.reply_to)} == {address.lower()}

    def reply_recipients(self, address: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """To and Cc for a reply from `address`. Nobody is in To where it is not to be answered, or cannot be."""
        to = [one for one in self.reply_to if one.lower() != address.lower()]
        if (
            self.is_robot
            or self.is_sent_by_watchgate(address)
            or len(to) > MAX_RECIPIENTS
            or not (to and all(map(is_email_address, to)))
        ):
            return (), ()
        taken = {one.lower() for one in (address, *to)}
        cc = [one for one in self.addresses_in("Cc") if one.lower() not in taken and is_email_address(one)]
        return tuple(to), tuple(cc) if len(cc) <= MAX_RECIPIENTS else ()

    def _get(self, name: str) -> str:
        return decode_raw_header(self._message.get(name, ""), self._charset).strip()

    @cached_property
    def _charset(self) -> str | None:
        """Of headers that were not encoded at all: such senders write them as they write the body."""
        raw = (self._message.get("Subject", "") + self._message.get("From", "")).encode(errors="surrogateescape")
        label = re.search(r'charset="?((?!utf)[\w-]+)', self._message.get("Content-Type", ""), re.I)
        return label[1] if label and "\ufffd" in raw.decode(errors="replace") else None

    def _message_ids(self, name: str) -> list[str]:
        written = self._get(name)
        return re.findall(
            MESSAGE_ID_PATTERN, written if "<" in written else " ".join(f"<{one}>" for one in written.split())
        )
