"""GitHub: watching issues, pull requests and releases, and commenting on, labelling and closing issues."""

import re

from shared.integrations.github.actions import ACTION_TYPES
from shared.integrations.github.config import GitHubConnection, parse_github_source
from shared.interfaces.integration import HasItem, Integration
from shared.watches import Spec

_REPO = r"([a-z0-9][a-z0-9-]*/[\w.-]+?)(?:\.git)?"
_TYPED_SOURCE = re.compile(rf"github:{_REPO}/?(#\d{{1,10}})?|{_REPO}(#\d{{1,10}})", re.IGNORECASE | re.ASCII)
_TYPED_LINK = re.compile(
    rf"https?://(?:www\.)?github\.com/{_REPO}"
    r"(?:/(?:issues|pull)/(?P<number>\d{1,10})(?:[/?#].*)?|/(?P<listing>issues|pulls|releases))?/?",
    re.IGNORECASE | re.ASCII,
)

# The two forms in which a task can ask to read something.
_ISSUE_LINK = re.compile(r"https://github\.com/([^/]+/[^/]+)/(?:issues|pull)/(\d+)/?(?:#.*)?")
_SOURCE_AND_LISTING = re.compile(r"(\S+)(?:\s+(issues|pulls|releases|prereleases))?")


class GitHub(Integration):
    kind = "github"
    title = "GitHub"
    connection_type = GitHubConnection
    action_types = ACTION_TYPES

    reader = "shared.integrations.github.reader:GitHubReader"
    writer = "shared.integrations.github.writer:HANDLERS"
    webhook = "shared.integrations.github.webhook:GitHubVerifier"
    probe = "shared.integrations.github.probe:probe"

    scheme = "github"
    source_forms = ("github:OWNER/REPO", "github:OWNER/REPO#12")
    listing_hint = "a repository, as in `/watch github:OWNER/REPO {listing}`"
    private_content = "what I read on GitHub with a token"

    def parse_source(self, text: str) -> str | None:
        match = _TYPED_SOURCE.fullmatch(text)
        return f"github:{match[1] or match[3]}{match[2] or match[4] or ''}".lower() if match else None

    def source_from_link(self, url: str) -> tuple[str, str | None] | None:
        match = _TYPED_LINK.fullmatch(url)
        if not match:
            return None
        return _source(match[1].lower(), match["number"]), match["listing"] and match["listing"].lower()

    def match_source(self, allowed: Spec, source: str, has_item: HasItem) -> Spec | None:
        """A repository includes its issues, pull requests and releases. A single issue includes only itself."""
        link = _ISSUE_LINK.fullmatch(source)
        match = _SOURCE_AND_LISTING.fullmatch(_source(link[1], link[2]) if link else source)
        if not match:
            return None
        allowed_repository, allowed_number = parse_github_source(allowed)
        repository, number = parse_github_source(Spec(source=match[1]))
        if repository != allowed_repository or allowed_number not in (None, number):
            return None
        listing = None if number or match[2] == "issues" else match[2]
        return Spec.model_validate({"source": _source(repository, number), "using": allowed.using, "listing": listing})

    def keyword_in(self, word: str) -> str | None:
        match = re.search(r"(?:github\.com/|^github:)([^/]+/[^/#]+)", word)
        return match[1] if match else None


def _source(repository: str, number: int | str | None) -> str:
    return f"github:{repository}#{number}" if number else f"github:{repository}"
