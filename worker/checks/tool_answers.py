"""Judge what a read tool answered, and turn it into a document without secrets. No I/O.

Answers are parsed in child processes, which get no secrets. So secrets are removed afterwards, from the finished text.
"""

import json
import re
from dataclasses import replace
from itertools import compress
from urllib.parse import urlsplit

from pydantic import JsonValue
from selectolax.lexbor import LexborHTMLParser

from shared.fields import as_text, find_values
from shared.reading.errors import SourceError
from shared.text import shorten
from shared.text.url_secrets import MASK
from shared.tools.answers import as_record, can_be_tested, excerpt_of, remove_secrets, reports_error
from shared.tools.definitions import Tool
from shared.where import Where
from worker.checks.paging.formats import JSON_HEADERS, read_json_page, read_page
from worker.checks.paging.json_pages import dump_exact, find_lists, load_json
from worker.checks.paging.page import ListSettings, Page
from worker.sources.json.parsing import is_json
from worker.sources.plain_text import document_text
from worker.web.client import Document, ListLayout, SourceUnreachableError

MAX_MESSAGE_LENGTH = 250
TEXT_HEADERS = {"content-type": "text/plain; charset=utf-8"}

# Other headers may repeat a secret, and a tool's request is never conditional.
_KEPT_HEADERS = ("content-type", "retry-after", "x-ratelimit-remaining", "cf-mitigated")
_MESSAGE_PATHS = (
    "errors.message",
    "errors.detail",
    "errorMessages",
    "error.message",
    "error.errors",
    "error_description",
    "message",
    "detail",
    "error",
    "errors",
)
_STRING_OR_MASKED_NUMBER = re.compile(rf'"[^"\\]*(?:\\.[^"\\]*)*"|([-+.\deE]*(?:{re.escape(MASK)}[-+.\deE]*)+)|[\d.]+')


def read_answer(document: Document, settings: ListSettings) -> Page:
    """Read one page of an answer that has a success status."""
    answer = _answer_in(document)
    ok = settings.ok
    fails_ok = ok and not (can_be_tested(ok, answer) and ok.holds_for(as_record(answer, ok.paths)))
    if fails_ok or reports_error(answer, ok):
        return Page(failure=_message_in(answer))
    if _is_json_answer(document):
        return read_json_page(document, answer, settings)
    if (settings.items or settings.next_page) and document.body.strip():
        return Page(failure=_message_in(answer))
    return Page() if document.is_tool_text else read_page(document, settings)


def error_for_failure(failure: str, settings: ListSettings, secrets: list[str], document: Document) -> SourceError:
    """Return the error for an answer that has a success status, but is of no use. `when down` counts it as down."""
    if (settings.items or settings.next_page) and not _is_json_answer(document):
        problem = "the answer is not JSON, which the tool's settings expect"
    elif settings.ok:
        problem = f"the answer does not meet the tool's `ok`, {settings.ok}"
    else:
        problem = "the service reported an error"
    message = _excerpt(failure, secrets)
    return SourceUnreachableError(f"{problem}: “{message}”." if message else f"{problem}.")


def normalize_answer(document: Document) -> Document:
    """Write an answer in one way, so that no escape or encoding hides a secret. An error also gets its message."""
    headers = {name: document.headers[name] for name in _KEPT_HEADERS if name in document.headers}
    body = document.body
    message = ""
    try:
        if _is_json_answer(document):
            body = dump_exact(load_json(document, exact=True))
            headers |= JSON_HEADERS
        elif document.media_type in ("", "text/plain") or not body.strip():
            body = document_text(document).encode(errors="replace")
            headers |= TEXT_HEADERS
        if not document.is_success:
            message = _message_in(_answer_in(document))
    except (SourceError, RecursionError):
        if document.is_success:
            raise SourceError("the JSON is nested too deeply.") from None
        message = _message_in(document_text(document))
    origin = "{}://{}/".format(*urlsplit(document.url))  # the path and query may hold secrets
    return Document(origin, document.status, headers, body, from_tool=True, error_message=message)


def filter_answer(document: Document, items: str | None, where: Where) -> Document:
    """Leave only the items that meet the tool's own `where`."""
    if not _is_json_answer(document):
        raise SourceError("the answer is not JSON, which the tool's `where` expects.")
    answer = load_json(document, exact=True)
    [elements] = find_lists([answer], items)
    if elements is None:
        raise SourceError("the answer has no list, which the tool's `where` expects.")
    [values] = find_lists([load_json(document)], items)
    elements[:] = compress(elements, map(where.holds_for, values or ()))
    return replace(document, body=dump_exact(answer))


def finish_answer(document: Document, tool: Tool, secrets: list[str]) -> Document:
    """Remove the secrets from a normalized answer, and add what the tool's settings say about its list."""
    text = document.body.decode(errors="surrogateescape")
    masked = remove_secrets(text, secrets)
    if masked != text and document.media_type == "application/json" and any(map(str.isdigit, secrets)):
        masked = _STRING_OR_MASKED_NUMBER.sub(lambda match: f'"{match[1]}"' if match[1] else match[0], masked)
    return replace(
        document,
        body=masked.encode(errors="surrogateescape"),
        layout=ListLayout(tool.items, tool.id, tool.show) if tool.items or tool.id or tool.show else None,
        error_message=_excerpt(document.error_message, secrets),
    )


def _is_json_answer(document: Document) -> bool:
    return not document.is_tool_text and bool(document.body.strip()) and is_json(document)


def _answer_in(document: Document) -> JsonValue:
    answer: JsonValue = load_json(document) if _is_json_answer(document) else document_text(document)
    return answer


def _message_in(answer: JsonValue) -> str:
    """Return what a service says about an error, or else its whole answer."""
    if isinstance(answer, str):
        if not answer.lstrip().startswith("<"):
            return answer
        page = LexborHTMLParser(answer)
        return (page.css_first("title, h1") or page).text(separator=" ")
    values = (value for path in _MESSAGE_PATHS for value in find_values(answer, path))
    messages = [as_text(value) for value in values if value and isinstance(value, str | list)]
    plain = [message for message in messages if not message.startswith("[{")]
    return "; ".join(dict.fromkeys(plain)) or json.dumps(answer, ensure_ascii=False)


def _excerpt(message: str, secrets: list[str]) -> str:
    return shorten(excerpt_of(message.encode(errors="replace").decode(), secrets), MAX_MESSAGE_LENGTH)
