"""Whether a source lies within a contract, and under which name it is then known. No I/O."""

import re
from collections.abc import Callable

from pydantic import ValidationError
from yarl import URL

from shared.address_masks import with_plain_masks
from shared.connections.github import address
from shared.connections.mail import folder_of
from shared.contracts import Contract, Readable
from shared.errors import Problem
from shared.notion.ids import id_in, link_to
from shared.text import shorten
from shared.watches import Spec, service_of
from worker.tasks.states import Outside

# Whether a board, as it was read, holds a card.
Holds = Callable[[str, str], bool]

_ISSUE = re.compile(r"https://github\.com/([^/]+/[^/]+)/(?:issues|pull)/(\d+)/?(?:#.*)?")
_LISTING = re.compile(r"(\S+)(?:\s+(issues|pulls|releases|prereleases))?")


def locate(contract: Contract, source: str, holds: Holds = lambda board, card: False) -> Spec:
    for readable in sorted(contract.reads, key=lambda one: one.using is None):
        try:
            if spec := _within(readable, source.strip(), holds):
                return spec
        except (Problem, ValidationError, ValueError):
            continue
    raise Outside(f"“{shorten(source, 200)}” is not among what the contract allows to be read.")


def name_of(spec: Spec) -> str:
    return " ".join(filter(None, (spec.source, spec.listing)))


def same_host(allowed: str, asked: str) -> bool:
    """With or without www, and https where http is allowed, but not the other way round."""
    one, other = URL(allowed), URL(asked)
    hosts = {(url.raw_host or "").removeprefix("www.") for url in (one, other)}
    ports = one.port == other.port or (one.is_default_port() and other.is_default_port())
    return len(hosts) == 1 and ports and other.scheme in (one.scheme, "https") and not (other.user or other.password)


def _within(readable: Readable, source: str, holds: Holds) -> Spec | None:
    allowed = Spec(source=readable.source, using=readable.using)
    match allowed.service:
        case "github":
            return _in_repository(allowed, source)
        case "mail":
            box = source.partition("/")[0].strip().lower() == allowed.source.partition("/")[0].strip().lower()
            return allowed if box and folder_of(Spec(source=source)).lower() == folder_of(allowed).lower() else None
        case "notion":
            board, asked = id_in(allowed.source), id_in(source)
            if board and asked and (asked == board or holds(link_to(board), asked)):
                return Spec(source=link_to(asked), using=readable.using)
            return None
    url = str(URL(source if "://" in source else f"{URL(allowed.source).scheme}://{source}").with_fragment(None))
    url = with_plain_masks(url)
    if same_host(allowed.source, url) and not service_of(url):
        return Spec(
            source=url if URL(url).raw_path != "/" or "?" in url else f"{url.rstrip('/')}/", using=allowed.using
        )
    return None


def _in_repository(allowed: Spec, source: str) -> Spec | None:
    issue = _ISSUE.fullmatch(source)
    if not (words := _LISTING.fullmatch(f"github:{issue[1]}#{issue[2]}" if issue else source)):
        return None
    (repository, only), (asked, number) = address(allowed), address(Spec(source=words[1]))
    if asked != repository or only not in (None, number):
        return None
    listing = None if number or words[2] == "issues" else words[2]
    source = f"github:{repository}" + (f"#{number}" if number else "")
    return Spec.model_validate({"source": source, "using": allowed.using, "listing": listing})
