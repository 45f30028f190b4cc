"""What the sources that read files ask first: is it text, is it a real answer, and do the clauses fit?"""

import re

from shared.amounts import Amount, one_amount
from shared.errors import Problem
from shared.watches import Spec
from worker.failures import Unreadable
from worker.matching import folded, has_any
from worker.sources.base import ErrorPage, NotFoundPage
from worker.sources.decoding import decode
from worker.web.client import Document

_CONTROLS = re.compile("[\x00-\x06\x0e-\x19\x1c-\x1f]")
_ERROR = re.compile(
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
_WELL = {"ok", "up", "healthy", "pong", "alive", "ready", "pass"}


def is_text(document: Document) -> bool:
    """By what is in it, since servers send anything as text/plain."""
    start = text_of(Document(document.url, headers=document.headers, body=document.body[:4096]))
    return len(_CONTROLS.findall(start.rstrip("\0"))) <= len(start) // 50 and start.count("\ufffd") <= len(start) / 3


def text_of(document: Document) -> str:
    return decode(document).removesuffix("\x1a")  # how DOS ends a file


def refuse_clauses(spec: Spec, kind: str, *clauses: str) -> None:
    given = {"select": spec.select, "by": spec.by, "with links": spec.links, "new only": spec.new_only}
    for clause in clauses:
        if given[clause]:
            raise Unreadable(f"it is a {kind}, where “{clause}” has no meaning. Leave that out.", hopeless=True)


def refuse_non_answers(lines: list[str], spec: Spec) -> None:
    """Nothing at all, or a server's short excuse, unless that is what the watch waits for."""
    if not lines:
        raise Unreadable("the answer is empty.")
    if len(lines) > 3 or len(text := " ".join(lines)) > 300 or not (error := _ERROR.match(folded(text))):
        return
    if condition := spec.condition:
        if condition.test in ("contains", "is") and has_any(text, condition.words):
            return
        if condition.test == "not" and _WELL & set(map(folded, condition.words)):
            return
    cause = f"the server sent an error message: “{text}”."
    raise NotFoundPage(cause) if error["missing"] else ErrorPage(cause)


def amount_in(text: str, spec: Spec) -> Amount | None:
    try:
        return one_amount(text) if spec.numeric else None
    except Problem as problem:
        cause = str(problem)
        raise Unreadable(cause[:1].lower() + cause[1:], hopeless=True) from None
