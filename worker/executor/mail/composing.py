"""The bytes of a mail."""

from email.header import Header
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import format_datetime

from shared.actions.mail import EmailAction
from shared.values import utcnow
from worker.clients.mail.headers import MARKER_HEADER, MessageHeaders

_MAX_REFERENCES = 20


def _compose_message(mail: EmailAction, sender: str, message_id: str, original: MessageHeaders | None) -> bytes:
    """Headers are written here: the library would decode what looks encoded in a subject, and encode a long id."""
    headers = {"From": sender} | {name: ",\r\n ".join(named) for name, named in mail.recipients.items() if named}
    headers |= {"Subject": _encode_subject(mail.subject), "Date": format_datetime(utcnow()), "Message-ID": message_id}
    headers[MARKER_HEADER] = message_id
    if original and original.message_id:
        root, *rest = dict.fromkeys([*original.references, original.message_id])
        headers |= {"In-Reply-To": original.message_id, "References": "\r\n ".join([root, *rest[-_MAX_REFERENCES:]])}
    headers["Auto-Submitted"] = "auto-replied" if original else "auto-generated"
    headers["X-Auto-Response-Suppress"] = "OOF, AutoReply"  # Exchange's own; bounces are still wanted
    body = EmailMessage(SMTP)
    body.set_content(mail.text, charset="utf-8", cte="quoted-printable")
    return "".join(f"{name}: {value}\r\n" for name, value in headers.items()).encode("ascii") + body.as_bytes()


def _encode_subject(subject: str) -> str:
    if subject.isascii() and "=?" not in subject:
        return subject
    return Header(subject, "utf-8", header_name="Subject").encode(linesep="\r\n")
