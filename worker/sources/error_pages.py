"""For `when down`: detect an error that a server sends with a success status."""

import re

from shared.reading.errors import SourceError
from shared.text import shorten
from shared.watches import Spec
from worker.sources import detect_source
from worker.sources.base import BotCheckError, ErrorPageError
from worker.sources.json import JsonSource
from worker.sources.json.display import unquoted_text
from worker.sources.json.envelopes import error_response_message
from worker.sources.json.parsing import JsonValue, load_canonical
from worker.sources.page import PageSource
from worker.sources.page.phrases import STATUS_PAGE_TOPIC
from worker.sources.text import TextSource
from worker.web.client import Document

_MAX_BODY_BYTES = 500_000  # error pages are small, and a larger response is not worth parsing at every check
_MAX_TEXT_LENGTH = 2000  # a longer page that contains an error message may be an article about that error

_UNHEALTHY = re.compile(
    r"(?:status: ?)?(?:down|unhealthy|unavailable|out_of_service|fail|error|not ok|maintenance)", re.I
)
_CRASH_MESSAGE = re.compile(
    r"error establishing a database connection|(?:database|db|sql|mysql) (?:connection )?(?:error|failed)(?::|\W*$)"
    r"|(?:could not|cannot|unable to|failed to) connect to (?:the )?(?:database|db|mysql|postgres)"
    r"|traceback \(most recent call last\)|fatal(?: error)?: |sqlstate\[|ora-\d{5}: ",
    re.I,
)


def find_reported_error(document: Document, spec: Spec) -> str | None:
    """Return the error that a response reports, if it consists of little else.

    Raise BotCheckError for a bot check, which shows neither that the site is up nor that it is down.
    """
    if len(document.body) > _MAX_BODY_BYTES:
        return None
    try:
        source = detect_source(document)
        if not isinstance(source, PageSource | JsonSource | TextSource):
            return None
        plain_spec = Spec(source=spec.source)
        items = source.read(document, plain_spec).items
    except ErrorPageError as error:
        return str(error)
    except BotCheckError:
        raise
    except SourceError:  # an empty response, a sign-in page or an app that needs JavaScript: the server is up
        return None
    if isinstance(source, JsonSource):
        message = _find_error_in_json(load_canonical(items[0].text))
    else:
        message = _find_error_in_text(source.text(items, plain_spec), spec)
    return message and f"it reports an error ({shorten(message, 200)})."


def _find_error_in_json(value: JsonValue) -> str | None:
    """Return the message of an error response, or of a health report whose overall status is bad."""
    if not isinstance(value, dict):
        return value if isinstance(value, str) and _UNHEALTHY.fullmatch(value) else None
    for key, child in value.items():
        is_status = key.lower() in ("status", "health") and isinstance(child, str)
        if (is_status and _UNHEALTHY.fullmatch(unquoted_text(child))) or (key.lower() == "healthy" and child is False):
            return error_response_message(value) or f"{key}: {unquoted_text(child)}"
    return error_response_message(value)


def _find_error_in_text(text: str, spec: Spec) -> str | None:
    """Return a health check's one-word failure, or a crash message among the site's own headings and menus."""
    if _UNHEALTHY.fullmatch(text):
        return text
    lines = text.splitlines()
    # A status page reports the errors of other services.
    if len(text) > _MAX_TEXT_LENGTH or STATUS_PAGE_TOPIC.search(f"{spec.masked_source} {lines[:1]}"):
        return None
    return next(filter(_CRASH_MESSAGE.match, lines), None)
