"""Whether a source lies within a contract, and under which name it is then known. No I/O."""

import re
from collections.abc import Callable

from pydantic import ValidationError
from yarl import URL

from shared.errors import UserError
from shared.integrations.github.config import parse_github_source
from shared.integrations.mail.config import folder_of
from shared.integrations.notion.ids import extract_notion_id, notion_url
from shared.text import shorten
from shared.text.url_secrets import unquote_masks
from shared.watches import AllowedSource, Contract, Spec, integration_of
from worker.tasks.state import OutOfScope

# Whether a board, as it was read, holds a card.
BoardContains = Callable[[str, str], bool]

_ISSUE_URL = re.compile(r"https://github\.com/([^/]+/[^/]+)/(?:issues|pull)/(\d+)/?(?:#.*)?")
_LISTING = re.compile(r"(\S+)(?:\s+(issues|pulls|releases|prereleases))?")


def resolve_in_contract(contract: Contract, source: str, holds: BoardContains = lambda board, card: False) -> Spec:
    for readable in sorted(contract.reads, key=lambda one: one.using is None):
        try:
            if spec := _match_readable(readable, source.strip(), holds):
                return spec
        except (UserError, ValidationError, ValueError):
            continue
    raise OutOfScope(f"“{shorten(source, 200)}” is not among what the contract allows to be read.")


def source_name(spec: Spec) -> str:
    return " ".join(filter(None, (spec.source, spec.listing)))


def is_same_host(allowed: str, asked: str) -> bool:
    """With or without www, and https where http is allowed, but not the other way round."""
    one, other = URL(allowed), URL(asked)
    hosts = {(url.raw_host or "").removeprefix("www.") for url in (one, other)}
    ports = one.port == other.port or (one.is_default_port() and other.is_default_port())
    return len(hosts) == 1 and ports and other.scheme in (one.scheme, "https") and not (other.user or other.password)


def _match_readable(readable: AllowedSource, source: str, holds: BoardContains) -> Spec | None:
    allowed = Spec(source=readable.source, using=readable.using)
    match allowed.integration:
        case "github":
            return _match_repository(allowed, source)
        case "mail":
            box = source.partition("/")[0].strip().lower() == allowed.source.partition("/")[0].strip().lower()
            return allowed if box and folder_of(Spec(source=source)).lower() == folder_of(allowed).lower() else None
        case "notion":
            board, asked = extract_notion_id(allowed.source), extract_notion_id(source)
            if board and asked and (asked == board or holds(notion_url(board), asked)):
                return Spec(source=notion_url(asked), using=readable.using)
            return None
    url = str(URL(source if "://" in source else f"{URL(allowed.source).scheme}://{source}").with_fragment(None))
    url = unquote_masks(url)
    if is_same_host(allowed.source, url) and not integration_of(url):
        return Spec(
            source=url if URL(url).raw_path != "/" or "?" in url else f"{url.rstrip('/')}/", using=allowed.using
        )
    return None


def _match_repository(allowed: Spec, source: str) -> Spec | None:
    issue = _ISSUE_URL.fullmatch(source)
    if not (words := _LISTING.fullmatch(f"github:{issue[1]}#{issue[2]}" if issue else source)):
        return None
    (repository, only), (asked, number) = parse_github_source(allowed), parse_github_source(Spec(source=words[1]))
    if asked != repository or only not in (None, number):
        return None
    listing = None if number or words[2] == "issues" else words[2]
    source = f"github:{repository}" + (f"#{number}" if number else "")
    return Spec.model_validate({"source": source, "using": allowed.using, "listing": listing})
