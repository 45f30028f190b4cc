"""Parse a mail's headers: their encodings, their addresses, and what they imply for threads and replies.

The worker drafts a reply by these rules, and the executor applies them again to the original mail. Real mail is often
malformed, so the parsing is lenient.
"""

import binascii
import codecs
import re
from contextlib import suppress
from datetime import UTC
from email.message import Message
from email.parser import BytesParser
from email.policy import Compat32
from email.utils import parsedate_to_datetime
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import idna
from w3lib.encoding import html_body_declared_encoding, resolve_encoding

from shared.integrations.mail.fields import MAX_RECIPIENTS, MESSAGE_ID_PATTERN, clean_line, clean_subject
from shared.text import replace_surrogates
from shared.text.email_addresses import is_email_address
from shared.values import hash_of

_MAX_HEADER_LENGTH = 16_000
_SUPERSET_CODECS = {"gbk": "gb18030", "euc_jp": "euc_jis_2004", "iso2022_jp": "iso2022_jp_ext"}
_MAIL_ONLY_CODECS = {"utf-7": "utf-7", "unicode-1-1-utf-7": "utf-7", "iso-2022-kr": "iso2022_kr", "cp850": "cp850"}
_MAIL_ONLY_CODECS |= {"cp932": "cp932", "cp936": "gb18030", "cp949": "cp949", "hz-gb-2312": "hz"}
_ENCODED_WORD = re.compile(r"=\?([\w.:-]{1,40})(?:\*[\w-]{0,20})?\?([bq])\?([^?]*)\?=", re.I)
_ENCODED_WORD_RUN = re.compile(rf"{_ENCODED_WORD.pattern}(?:\s*{_ENCODED_WORD.pattern})*", re.I)

_ADDRESS_TOKEN = re.compile(
    r'"(?:[^"\\]|\\.)*+"|\([^()]*+\)|<[^<>]*+>|=\?[^?\s]++\?[bqBQ]\?[^?]*+\?=|[,;:]|[^\s"(<,;:]++|\S'
)


_AUTO_REPLY_HEADERS = ("X-Autoreply", "X-Autorespond", "X-Failed-Recipients")
_MAILING_LIST_HEADERS = ("List-Id", "List-Unsubscribe")
MARKER_HEADER = "X-Watchgate-ID"  # repeats our Message-ID, which Outlook.com and Amazon SES replace with their own
FETCHED_HEADERS = (
    "From",
    "To",
    "Cc",
    "Reply-To",
    "Subject",
    "Date",
    "Message-ID",
    "In-Reply-To",
    "References",
    "Received",
    "Content-Type",
    "Return-Path",
    "Auto-Submitted",
    "Precedence",
    MARKER_HEADER,
    *_AUTO_REPLY_HEADERS,
    *_MAILING_LIST_HEADERS,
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


class _RawHeaderPolicy(Compat32):
    """Returns headers undecoded.

    The standard library's parsers raise on some malformed ones and are slow on long ones.
    """

    def header_fetch_parse(self, name: str, value: str) -> str:
        return re.sub("[\r\n]", "", value[:_MAX_HEADER_LENGTH])


def parse_message(data: bytes, *, headers_only: bool = False) -> Message:
    return BytesParser(policy=_RawHeaderPolicy()).parsebytes(data.removeprefix(codecs.BOM_UTF8), headers_only)


def decode_labelled(data: bytes, label: str | None) -> str:
    """Decode bytes by their MIME charset label, which follows other rules than the web's.

    Emails are often wrongly labelled ASCII, Latin-1 or UTF-8, so the bytes decide between those.
    Stored fingerprints and signed reply subjects depend on this result, so it must not rely on a library's guess.
    """
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace")
    codec = _codec_for(label or "")
    if codec in ("utf-8", "cp1252"):
        text = data.decode("utf-8-sig", "replace")
        non_ascii_count = len(text) - len(text.encode("ascii", "ignore"))
        return data.decode("cp1252", "replace") if 2 * text.count("\ufffd") > non_ascii_count else text
    return replace_surrogates(data.decode(codec, "replace"))  # UTF-7 can encode a lone surrogate


def decode_raw_header(raw: str, label: str | None = None) -> str:
    """Decode the non-ASCII bytes in a header, which the parser left as surrogates."""
    return raw if raw.isascii() else decode_labelled(raw.encode(errors="surrogateescape"), label)


def decode_header_line(raw: str) -> str:
    """Return the header as one line, with its RFC 2047 encoded words decoded."""
    return clean_line(_ENCODED_WORD_RUN.sub(_decode_word_run, raw))


def _codec_for(label: str) -> str:
    label = label.strip("\"' ").lower()
    if label in _MAIL_ONLY_CODECS:
        return _MAIL_ONLY_CODECS[label]
    # Accept only the labels that HTML allows. `resolve_encoding` alone also accepts Python's codec names, which would
    # change stored fingerprints.
    codec = label.isascii() and html_body_declared_encoding(f'<meta charset="{label}">') and resolve_encoding(label)
    if not codec or codec in ("replacement", "x-user-defined"):
        return "utf-8"
    return _SUPERSET_CODECS.get(codec, codec)


def _decode_word_run(run: re.Match[str]) -> str:
    """Decode adjacent encoded words. Their bytes are joined first, because senders split them mid-character."""
    by_charset = groupby(_ENCODED_WORD.finditer(run[0]), lambda word: word[1].lower())
    return "".join(decode_labelled(b"".join(map(_encoded_word_bytes, words)), label) for label, words in by_charset)


def _encoded_word_bytes(word: re.Match[str]) -> bytes:
    data = word[3].encode(errors="replace")
    try:
        return binascii.a2b_qp(data, header=True) if word[2] in "qQ" else binascii.a2b_base64(data + b"==")
    except binascii.Error:
        return data


class NamedAddress(NamedTuple):
    name: str
    address: str


def _parse_addresses(raw: str) -> list[NamedAddress]:
    """Parse an address list. "Doe, Jane <…>" is one person, even without quotes.

    The list is split before names are decoded, so that an encoded name cannot pose as an address.
    """
    addresses: list[NamedAddress] = []
    tokens: list[str] = []
    has_address = False
    for token in [*_ADDRESS_TOKEN.findall(raw), ","]:
        if token in (",", ";") and has_address:
            addresses.append(_parse_address(tokens))
        elif token != ";" and not (token == ":" and not has_address and ";" in raw):  # drop a group's name
            tokens.append(token)
            has_address = has_address or _is_angle_address(token) or _is_bare_address(token)
            continue
        tokens = []
        has_address = False
    if addresses:
        return addresses
    name = _display_name(tokens[:-1])
    return [NamedAddress(name, "")] if name else []


def ascii_domain(domain: str) -> str:
    with suppress(UnicodeError):
        return domain.lower() if domain.isascii() else idna.encode(domain, uts46=True).decode()
    return domain


def _parse_address(tokens: list[str]) -> NamedAddress:
    raw = [*filter(_is_bare_address, tokens), *filter(_is_angle_address, tokens)][-1]
    local, at, domain = clean_line(raw.strip("<>'")).removeprefix("mailto:").rpartition("@")
    return NamedAddress(_display_name([token for token in tokens if token != raw]), local + at + ascii_domain(domain))


def _display_name(tokens: list[str]) -> str:
    words = (
        re.sub(r"\\(.)", r"\1", token[1:-1]) if token[0] + token[-1] in ('""', "()") else token for token in tokens
    )
    return decode_header_line(re.sub(" ([,:])", r"\1", " ".join(words))).strip(", ")


def _is_angle_address(token: str) -> bool:
    return token[0] + token[-1] == "<>"


def _is_bare_address(token: str) -> bool:
    return "@" in token and token[0] not in '"(<' and not token.startswith("=?")


def own_message_id(proposal: str, address: str) -> str:
    """Return the Message-ID of the mail that Watchgate sends for a proposal."""
    return f"<watchgate.{proposal}@{address.rpartition('@')[2].lower()}>"


def base_subject_of(subject: str) -> str:
    """Return the subject in lower case, without prefixes such as "Re:" and "Fwd:"."""
    position = 0
    while prefix := _SUBJECT_PREFIX.match(subject, position):
        position = prefix.end()
    return subject[position:].casefold()


class MessageHeaders:
    """The parsed headers of one mail."""

    def __init__(self, data: bytes, uid: int = 0, internal_date: float = 0, size: int = 0) -> None:
        """`internal_date` is the time at which the server says that it stored the mail."""
        self.uid = uid
        self.internal_date = internal_date
        self.size = size
        self._message = parse_message(data, headers_only=True)
        self.subject = decode_header_line(self._get("Subject"))
        self.sender = next(iter(_parse_addresses(self._get("From"))), NamedAddress("", ""))
        self.message_id = next(iter(self._message_ids("Message-ID")), None)
        self.marker_or_message_id = next(iter(self._message_ids(MARKER_HEADER)), self.message_id)
        self.references = list(dict.fromkeys(self._message_ids("References") + self._message_ids("In-Reply-To")[:1]))

    @cached_property
    def fingerprint(self) -> str:
        """A hash that identifies the mail in any folder and under any UID."""
        return hash_of([self._get(name) for name in ("Message-ID", "From", "Date", "Subject", "Received")])[:16]

    @cached_property
    def arrived_at(self) -> int:
        """When the mail arrived, as a Unix time.

        The newest Received header is our own server's. Unlike `internal_date`, it survives a move to another server.
        """
        for raw in (self._get("Received").rpartition(";")[2], self._get("Date")):
            with suppress(ValueError, OverflowError):
                moment = parsedate_to_datetime(raw)
                return int(min(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp(), self.internal_date))
        return int(self.internal_date)

    @property
    def prefix_kind(self) -> str | None:
        """The kind of prefix that the subject has: "reply", "forward" or None."""
        prefix = _SUBJECT_PREFIX.match(self.subject)
        if not prefix:
            return None
        return "reply" if prefix[1] else "forward"

    @property
    def is_reply(self) -> bool:
        return self.prefix_kind != "forward" and bool(self.references or self.prefix_kind)

    @cached_property
    def base_subject(self) -> str:
        return base_subject_of(self.subject)

    @cached_property
    def recipients(self) -> set[str]:
        """The addresses in To and Cc, in lower case."""
        return {address.lower() for header in ("To", "Cc") for address in self.addresses_in(header)}

    @property
    def reply_subject(self) -> str:
        return clean_subject(self.subject if self.subject.lower().startswith("re:") else f"Re: {self.subject}")

    @property
    def is_automatic(self) -> bool:
        """Whether this is an auto-reply, a bounce or a similar generated mail."""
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
        """Whether the mail must not be replied to: it is automatic, from a mailing list, or from a no-reply address."""
        is_bulk = self._get("Precedence").lower() in ("bulk", "list", "junk")
        is_from_list = any(map(self._get, _MAILING_LIST_HEADERS))
        return self.is_automatic or is_bulk or is_from_list or any(map(_NO_REPLY_ADDRESS.search, self.reply_to))

    @cached_property
    def reply_to(self) -> list[str]:
        return self.addresses_in("Reply-To") or self.addresses_in("From")

    def addresses_in(self, header: str) -> list[str]:
        addresses = [entry.address for entry in _parse_addresses(self._get(header)) if entry.address]
        return list({address.lower(): address for address in addresses}.values())

    def is_sent_by_watchgate(self, address: str) -> bool:
        without_proposal = re.sub(r"^<watchgate\.\w+@", "<watchgate.@", self.marker_or_message_id or "")
        return without_proposal == own_message_id("", address)

    def is_from(self, address: str) -> bool:
        """Return whether both From and Reply-To are `address`.

        A contact form sends from our address with the visitor in Reply-To, and that mail counts as the visitor's.
        """
        return {sender.lower() for sender in (self.sender.address, *self.reply_to)} == {address.lower()}

    def reply_recipients(self, address: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Return To and Cc for a reply from `address`. To is empty if the mail must not or cannot be replied to."""
        to = [recipient for recipient in self.reply_to if recipient.lower() != address.lower()]
        if (
            self.is_robot
            or self.is_sent_by_watchgate(address)
            or len(to) > MAX_RECIPIENTS
            or not (to and all(map(is_email_address, to)))
        ):
            return (), ()
        excluded = {recipient.lower() for recipient in (address, *to)}
        cc = [
            recipient
            for recipient in self.addresses_in("Cc")
            if recipient.lower() not in excluded and is_email_address(recipient)
        ]
        return tuple(to), tuple(cc) if len(cc) <= MAX_RECIPIENTS else ()

    def _get(self, name: str) -> str:
        return decode_raw_header(self._message.get(name, ""), self._charset).strip()

    @cached_property
    def _charset(self) -> str | None:
        """The charset of headers that contain raw non-UTF-8 bytes. Such senders use the same charset as in the body."""
        raw = (self._message.get("Subject", "") + self._message.get("From", "")).encode(errors="surrogateescape")
        label = re.search(r'charset="?((?!utf)[\w-]+)', self._message.get("Content-Type", ""), re.I)
        return label[1] if label and "\ufffd" in raw.decode(errors="replace") else None

    def _message_ids(self, name: str) -> list[str]:
        raw = self._get(name)
        if "<" not in raw:
            raw = " ".join(f"<{id_}>" for id_ in raw.split())
        return re.findall(MESSAGE_ID_PATTERN, raw)
