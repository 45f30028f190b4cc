"""For `when down`: an error that a server sends with a status that says all is well."""

from shared.watches import Spec
from worker.failures import Unreadable
from worker.sources import detect
from worker.sources.base import BotCheck, ErrorPage, Item
from worker.sources.data import Json
from worker.sources.data.envelopes import outage_reported
from worker.sources.data.parsing import restored
from worker.sources.page import Page
from worker.sources.text import Text
from worker.web.client import Document

LARGEST = 500_000  # bytes; an error page says little, and a larger answer is not worth parsing at every check


def error_shown(document: Document, spec: Spec) -> str | None:
    """What the answer says is wrong, if it is an error and nothing else. Raises BotCheck, which shows neither."""
    if len(document.body) > LARGEST:
        return None
    try:
        source = detect(document)
        if not isinstance(source, Page | Json | Text):
            return None
        items = source.read(document, Spec(source=spec.source)).items
    except ErrorPage as error:
        return str(error)
    except BotCheck:
        raise
    except Unreadable:  # an empty answer, a sign-in page or an app that needs JavaScript: the server is up
        return None
    return _reported(items[0]) if isinstance(source, Json) else None


def _reported(value: Item) -> str | None:
    said = outage_reported(restored(value.text))
    return said and f"it reports an error ({said})."
