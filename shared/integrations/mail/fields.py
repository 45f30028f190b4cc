"""Field types for outgoing mail, and functions that clean text for them.

None of these types can hold a second header or a second recipient, which prevents header injection.
"""

import re
import unicodedata
from typing import Annotated

from pydantic import AfterValidator, StringConstraints

from shared.text import shorten
from shared.text.characters import SURROGATES
from shared.text.email_addresses import is_email_address

MAX_SUBJECT_LENGTH = 250
MAX_RECIPIENTS = 10  # applies to To and Cc separately
MESSAGE_ID_PATTERN = r"<[!-;=?-~]{1,500}>"


_LINE_BREAK = re.compile("\r\n|[\r\x0b\x0c\x85\u2028\u2029]")
_CONTROL_CHARS = re.compile(f"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029{SURROGATES}]")


def clean_text(text: str) -> str:
    """Normalise line breaks, and remove all control characters except newline and tab."""
    return _CONTROL_CHARS.sub("", _LINE_BREAK.sub("\n", text))


def clean_line(text: str) -> str:
    return " ".join(clean_text(text).split())


def clean_subject(text: str) -> str:
    return shorten(clean_line(text), MAX_SUBJECT_LENGTH)


def folder_key(folder: str) -> str:
    """Return a folder's name in the form in which names are compared."""
    return unicodedata.normalize("NFC", folder).casefold()


def _validate_address(text: str) -> str:
    if not is_email_address(text):
        raise ValueError("must be one plain address in ASCII, such as support@example.com")
    return text


def _validate_line(text: str) -> str:
    if text != clean_line(text):
        raise ValueError("must be one line, with single spaces and no control characters")
    return text


def _validate_text(text: str) -> str:
    if not text.strip() or text != clean_text(text):
        raise ValueError("must be some text without control characters")
    return text


EmailAddress = Annotated[str, AfterValidator(_validate_address)]
Subject = Annotated[str, StringConstraints(min_length=1, max_length=MAX_SUBJECT_LENGTH), AfterValidator(_validate_line)]
BodyText = Annotated[str, AfterValidator(_validate_text)]
MessageId = Annotated[str, StringConstraints(pattern=f"^{MESSAGE_ID_PATTERN}$")]
Folder = Annotated[str, StringConstraints(pattern=r"^[^\x00-\x1f]+$", max_length=500)]
