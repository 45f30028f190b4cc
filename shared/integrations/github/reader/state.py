"""What a GitHub watch remembers between checks: its position, and its copy of issues or releases."""

import json
import re
from datetime import UTC, datetime, timedelta
from typing import Self

from pydantic import AwareDatetime

from shared.integrations.github.actions import IssueSnapshot
from shared.integrations.github.client.models import Issue, Release, User
from shared.reading.changes import Item
from shared.values import Value

POLL_OVERLAP = timedelta(minutes=5)  # longer than a check, and than GitHub's replicas lag
NEVER = datetime(2000, 1, 1, tzinfo=UTC)
LABELS_ITEM_ID = "labels"  # the id of the item that lists the repository's labels


class ListingPosition(Value):
    """How far a listing was read, by GitHub's clock."""

    newest: AwareDatetime = NEVER
    etag: str | None = None
    told: dict[int, AwareDatetime] = {}  # the comments within the overlap, and when each was last updated

    @property
    def start(self) -> datetime:
        return self.newest - POLL_OVERLAP


class ReleasePageProbe(Value):
    """A page of releases as it was."""

    url: str
    etag: str | None
    digest: str


class GitHubPosition(Value):
    repository: str  # where it is now, which need not be what the watch says
    number: int | None
    began: AwareDatetime = NEVER  # whatever happened up to then is backlog
    highest: int = 0  # an issue up to this number is not new, though the copy may lack it
    issues: ListingPosition = ListingPosition()
    comments: ListingPosition = ListingPosition()
    ended: str | None = None  # how the one issue ended, while it is closed
    probes: tuple[ReleasePageProbe, ...] = ()
    read_whole: AwareDatetime = NEVER
    page_size: int = 100  # what GitHub could serve when it last timed out, and when that was
    page_size_since: AwareDatetime = NEVER

    @property
    def name(self) -> str:
        return self.repository + (f"#{self.number}" if self.number else "")

    @property
    def api_path(self) -> str:
        return f"/repos/{self.repository}" + (f"/issues/{self.number}" if self.number else "")

    @property
    def start(self) -> datetime:
        return max(self.issues.start, self.began)

    def replace(self, **changed: object) -> Self:
        return self.model_copy(update=changed)


class StoredEntry(Value):
    id: str
    title: str
    body: str
    author: User
    link: str | None

    def to_item(self) -> Item:
        return Item(id=self.id, text=self.title, marks={"kept": self.model_dump_json()})

    @classmethod
    def from_items(cls, items: list[Item]) -> dict[str, Self]:
        return {item.id: cls.model_validate_json(item.marks["kept"]) for item in items if item.id != LABELS_ITEM_ID}


class StoredIssue(StoredEntry):
    repository: str
    number: int
    pull: bool
    state: str  # open, closed or merged
    reason: str | None
    labels: tuple[str, ...]
    as_read: IssueSnapshot

    @classmethod
    def from_api(cls, issue: Issue, repository: str) -> Self:
        return cls(
            id=f"issue:{issue.number}",
            title=" ".join(issue.title.split()),
            body=clean_markdown(issue.body),
            author=issue.user,
            link=safe_link(issue.html_url),
            repository=repository,
            number=issue.number,
            pull=issue.pull_request is not None,
            state="merged" if issue.merged else issue.state,
            reason=issue.state_reason if issue.state == "closed" and not issue.pull_request else None,
            labels=tuple(sorted(label.name for label in issue.labels)),
            as_read=IssueSnapshot(updated_at=issue.updated_at, wording=issue.content_hash, comments=issue.comments),
        )

    @property
    def heading(self) -> str:
        return f"#{self.number} {self.title}"

    @property
    def noun(self) -> str:
        return "pull request" if self.pull else "issue"

    @property
    def status_text(self) -> str:
        if self.pull and self.state == "closed":
            return "closed without merging"
        return self.state + (f" as {self.reason.replace('_', ' ')}" if self.reason else "")

    @property
    def facts(self) -> dict[str, str]:
        plainly = {"repository": self.repository, "number": str(self.number), "state": self.state, "kind": self.noun}
        return plainly | {
            "reason": self.reason or "",
            "labels": json.dumps(self.labels),
            "as_read": self.as_read.model_dump_json(),
        }


class StoredRelease(StoredEntry):
    prerelease: bool
    watched: bool  # a pre-release that is not, is kept only to see it promoted
    published_at: AwareDatetime

    @classmethod
    def from_api(cls, release: Release, prereleases: bool) -> Self:
        name = " ".join(release.name.split())
        tag = release.tag_name
        return cls(
            id=f"release:{release.id}",
            title=name if tag in name else f"{tag} {name}".strip(),
            body=clean_markdown(release.body),
            author=release.author,
            link=safe_link(release.html_url),
            prerelease=release.prerelease,
            watched=prereleases or not release.prerelease,
            published_at=release.published_at or NEVER,
        )


def clean_markdown(markdown: str) -> str:
    """Without empty lines, and without the HTML comments that templates leave and GitHub does not show."""
    *closed, rest = markdown.split("-->")
    text = "".join(piece.partition("<!--")[0] if "<!--" in piece else f"{piece}-->" for piece in closed) + rest
    return "\n".join(filter(None, (" ".join(line.split()) for line in text.splitlines())))


def safe_link(url: str) -> str | None:
    return url if re.fullmatch(r"https?://[^\s<>|]{1,1900}", url) else None
