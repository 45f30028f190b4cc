"""For `when down`: an error that a server sends with a status that says all is well."""

import re

from shared.text import shorten
from shared.watches import Spec
from worker.failures import Unreadable
from worker.sources import detect
from worker.sources.base import BotCheck, ErrorPage
from worker.sources.data import Json
from worker.sources.data.envelopes import complaint
from worker.sources.data.parsing import Data, restored
from worker.sources.data.showing import bare
from worker.sources.page import Page
from worker.sources.page.phrases import TROUBLE
from worker.sources.text import Text
from worker.web.client import Document

LARGEST = 500_000  # bytes; an error page says little, and a larger answer is not worth parsing at every check
BRIEF = 2000  # characters of text; a longer page with an error message in it may be about that error

_UNHEALTHY = re.compile(
    r"(?:status: ?)?(?:down|unhealthy|unavailable|out_of_service|fail|error|not ok|maintenance)", re.I
)
_CRASH = re.compile(
    r"error establishing a database connection|(?:database|db|sql|mysql) (?:connection )?(?:error|failed)(?::|\W*$)"
    r"|(?:could not|cannot|unable to|failed to) connect to (?:the )?(?:database|db|mysql|postgres)"
    r"|traceback \(most recent call last\)|fatal(?: error)?: |sqlstate\[|ora-\d{5}: ",
    re.I,
)


def error_shown(document: Document, spec: Spec) -> str | None:
    """What the answer says is wrong, if it is an error and little else. Raises BotCheck, which shows neither."""
    if len(document.body) > LARGEST:
        return None
    try:
        source = detect(document)
        if not isinstance(source, Page | Json | Text):
            return None
        plain = Spec(source=spec.source)
        items = source.read(document, plain).items
    except ErrorPage as error:
        return str(error)
    except BotCheck:
        raise
    except Unreadable:  # an empty answer, a sign-in page or an app that needs JavaScript: the server is up
        return None
    said = _in_json(restored(items[0].text)) if isinstance(source, Json) else _in_text(source.text(items, plain), spec)
    return said and f"it reports an error ({shorten(said, 200)})."


def _in_json(value: Data) -> str | None:
    """An error, or a health report whose overall status is bad."""
    if not isinstance(value, dict):
        return value if isinstance(value, str) and _UNHEALTHY.fullmatch(value) else None
    for key, child in value.items():
        is_status = key.lower() in ("status", "health") and isinstance(child, str)
        if (is_status and _UNHEALTHY.fullmatch(bare(child))) or (key.lower() == "healthy" and child is False):
            return complaint(value) or f"{key}: {bare(child)}"
    return complaint(value)


def _in_text(text: str, spec: Spec) -> str | None:
    """A health check's one word, or a program's error message amid the site's own heading and menus."""
    if _UNHEALTHY.fullmatch(text):
        return text
    lines = text.splitlines()
    if len(text) > BRIEF or TROUBLE.search(f"{spec.shown_source} {lines[:1]}"):  # a status page tells of others' errors
        return None
    return next(filter(_CRASH.match, lines), None)
