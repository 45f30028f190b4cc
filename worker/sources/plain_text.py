"""What the sources that read files ask first: is it text, is it a real answer, and do the clauses fit?"""

import re

from shared.errors import UserError
from shared.reading.amounts import Amount, main_amount
from shared.reading.errors import SourceError
from shared.reading.matching import fold_text, has_any_phrase
from shared.text.decoding import decode_text
from shared.watches import Spec
from worker.sources.base import ErrorPageError, NotFoundPageError
from worker.web.client import Document

_CONTROL_CHARACTERS = re.compile("[\x00-\x06\x0e-\x19\x1c-\x1f]")
_ERROR_MESSAGE = re.compile(
    r"(?:http(?:/[\d.]+)? )?(?:[45]\d\d\W{1,3})?(?:sorry\W+)?(?:"
    r"(?:(?:fatal|internal|server|database|application|proxy|unexpected|unknown) )*(?:error|exception|fehler|erreur)"
    r"(?: ?[:!.]| code| [45]\d\d| establishing| connecting|$)|an? (?:\w+ ){0,2}error (?:has )?occurred"
    r"|(?:(?:the|this) )?(?:service|server|site|backend) (?:is )?(?:temporarily |currently )?"
    r"(?:unavailable|(?:too )?busy|overloaded|(?:down for|under) maintenance)|temporarily unavailable"
    r"|(?P<missing>(?:(?:page|file) )?not found\W*$)|(?:forbidden|unauthori[sz]ed)\W*(?::|$)|bad (?:gateway|request)"
    r"|gateway time-?out|access denied|too many (?:requests|connections)|no healthy upstream|something went wrong"
    r"|upstream (?:connect error|request timeout)|(?:request|connection) (?:timed out|timeout|refused|failed)"
    r"|(?:could not|cannot|unable to|failed to) connect|(?:invalid|missing|expired) (?:api key|(?:access )?token)"
    r"|(?:database|db) (?:connection )?(?:error|failed|(?:is )?unavailable)|sqlstate\["
    r"|authentication (?:required|failed)|.*(?:(?:try again|retry) later|(?:rate limit|quota) exceeded))"
)
_HEALTHY_WORDS = {"ok", "up", "healthy", "pong", "alive", "ready", "pass"}


def is_text(document: Document) -> bool:
    """By what is in it, since servers send anything as text/plain."""
    start = document_text(Document(document.url, headers=document.headers, body=document.body[:4096]))
    return (
        len(_CONTROL_CHARACTERS.findall(start.rstrip("\0"))) <= len(start) // 50
        and start.count("\ufffd") <= len(start) / 3
    )


def document_text(document: Document) -> str:
    text = decode_text(document.body, document.headers.get("content-type"), document.url)
    return text.removesuffix("\x1a")  # how DOS ends a file


def reject_clauses(spec: Spec, kind: str, *clauses: str) -> None:
    given = {"select": spec.select, "by": spec.by, "with links": spec.links, "new only": spec.new_only}
    for clause in clauses:
        if given[clause]:
            raise SourceError(f"it is a {kind}, where “{clause}” has no meaning. Leave that out.", permanent=True)


def reject_empty_or_error(lines: list[str], spec: Spec) -> None:
    """Nothing at all, or a server's short excuse, unless that is what the watch waits for."""
    if not lines:
        raise SourceError("the answer is empty.")
    if len(lines) > 3 or len(text := " ".join(lines)) > 300 or not (error := _ERROR_MESSAGE.match(fold_text(text))):
        return
    if condition := spec.condition:
        if condition.test in ("contains", "is") and has_any_phrase(text, condition.words):
            return
        if condition.test == "not" and _HEALTHY_WORDS & set(map(fold_text, condition.words)):
            return
    cause = f"the server sent an error message: “{text}”."
    raise NotFoundPageError(cause) if error["missing"] else ErrorPageError(cause)


def read_amount(text: str, spec: Spec) -> Amount | None:
    try:
        return main_amount(text) if spec.is_numeric else None
    except UserError as problem:
        cause = str(problem)
        raise SourceError(cause[:1].lower() + cause[1:], permanent=True) from None
