"""What a GitHub watch stores between checks: its position, and copies of issues, comments or releases."""

import json
import re
from datetime import UTC, datetime, timedelta
from typing import Self
from urllib.parse import unquote

from pydantic import AwareDatetime

from shared.integrations.github.actions import IssueSnapshot
from shared.integrations.github.client.models import Issue, IssueComment, Release, User
from shared.item_lists import Fields
from shared.reading.changes import Item
from shared.values import Value

POLL_OVERLAP = timedelta(minutes=5)  # longer than a check takes, and longer than GitHub's replicas lag
NEVER = datetime(2000, 1, 1, tzinfo=UTC)
LABELS_ITEM_ID = "labels"  # the id of the item that lists the repository's labels
COMMENT_ID_PREFIX = "comment:"


class ListingPosition(Value):
    """How far a listing has been read, by GitHub's clock."""

    newest: AwareDatetime = NEVER
    etag: str | None = None
    told: dict[int, AwareDatetime] = {}  # the update time of each reported comment within the overlap, by id

    @property
    def start(self) -> datetime:
        return self.newest - POLL_OVERLAP


class ReleasePageProbe(Value):
    """A page of releases at the last poll, for detecting cheaply whether it has changed."""

    url: str
    etag: str | None
    digest: str  # a hash of the page's releases


class GitHubPosition(Value):
    """Where the next poll starts. It is stored as JSON, so its fields must not be renamed."""

    repository: str  # its current name, which differs from the watch's source after a rename
    number: int | None
    began: AwareDatetime = NEVER  # the time of the baseline; nothing up to then is reported
    highest: int = 0  # issues up to this number are not new, even if they are not stored
    issues: ListingPosition = ListingPosition()
    comments: ListingPosition = ListingPosition()
    ended: str | None = None  # why a single issue has ended, while it is closed
    probes: tuple[ReleasePageProbe, ...] = ()
    read_whole: AwareDatetime = NEVER  # when all releases, or all recent issues, were last read
    page_size: int = 100  # the page size that worked after GitHub last timed out
    page_size_since: AwareDatetime = NEVER  # when that timeout happened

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
    """The stored copy of an issue or release. Its JSON is in the item's mark "kept"."""

    id: str
    title: str
    body: str
    author: User
    link: str | None

    @property
    def heading(self) -> str:
        return self.title

    def to_item(self) -> Item:
        return Item(id=self.id, text=self.title, marks={"kept": self.model_dump_json()})

    @classmethod
    def from_items(cls, items: list[Item]) -> dict[str, Self]:
        return {item.id: cls.model_validate_json(item.marks["kept"]) for item in items if "kept" in item.marks}


class StoredIssue(StoredEntry):
    repository: str
    number: int
    pull: bool
    state: str  # open, closed or merged
    reason: str | None
    labels: tuple[str, ...]
    as_read: IssueSnapshot
    draft: bool | None = None  # None if an earlier release stored it
    assignees: tuple[str, ...] = ()
    milestone: str = ""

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
            draft=bool(issue.draft),
            state="merged" if issue.merged else issue.state,
            reason=issue.state_reason if issue.state == "closed" and not issue.pull_request else None,
            labels=tuple(sorted(label.name for label in issue.labels)),
            assignees=tuple(sorted(user.login for user in issue.assignees or ())),
            milestone=issue.milestone.title if issue.milestone else "",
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
        if self.draft and self.state == "open":
            return "draft"
        return self.state + (f" as {self.reason.replace('_', ' ')}" if self.reason else "")

    @property
    def fields(self) -> Fields:
        """A value for each of `config.ISSUE_FIELDS`."""
        return {
            "number": self.number,
            "title": self.title,
            "state": self.state,
            "author": self.author.login,
            "labels": list(self.labels),
            "assignees": list(self.assignees),
            "milestone": self.milestone or None,
            "draft": bool(self.draft),
            "comments": self.as_read.comments,
            "link": self.link,
            "body": self.body,
        }

    @property
    def facts(self) -> dict[str, str]:
        """The details that `suggestions.build_action` needs, which are attached to each change."""
        return {
            "repository": self.repository,
            "number": str(self.number),
            "state": self.state,
            "kind": self.noun,
            "reason": self.reason or "",
            "labels": json.dumps(self.labels),
            "as_read": self.as_read.model_dump_json(),
        }


class StoredRelease(StoredEntry):
    prerelease: bool
    watched: bool  # False for a pre-release that is stored only to detect its promotion
    published_at: AwareDatetime
    name: str = ""  # set only if the title is the tag followed by this name
    last_final: "StoredRelease | None" = None  # for a pre-release, the final release that it took the place of
    deleted: bool = False  # it stays stored, in case it is made again

    @property
    def heading(self) -> str:
        return f"{self.title.removesuffix(self.name)}– {self.name}" if self.name else self.title

    @property
    def tag(self) -> str:
        """The tag as the link spells it, or else the id."""
        return (self.link or "").partition("/releases/tag/")[2] or self.id

    @property
    def fields(self) -> Fields:
        """A value for each of `config.RELEASE_FIELDS`."""
        return {
            "tag": unquote(self.tag),
            "title": self.heading,
            "author": self.author.login,
            "prerelease": self.prerelease,
            "published": self.published_at.isoformat(),
            "link": self.link,
            "body": self.body,
        }

    def following(self, before: "StoredRelease") -> Self:
        """Return the copy to store in place of `before`."""
        last_final = before.last_final if before.prerelease else before
        return self.model_copy(update={"last_final": last_final}) if self.prerelease else self

    @classmethod
    def from_api(cls, release: Release, prereleases: bool) -> Self:
        name = " ".join(release.name.split())
        tag = release.tag_name
        return cls(
            id=f"release:{release.id}",
            title=name if tag in name else f"{tag} {name}".strip(),
            name="" if tag in name else name,
            body=clean_markdown(release.body),
            author=release.author,
            link=safe_link(release.html_url),
            prerelease=release.prerelease,
            watched=prereleases or not release.prerelease,
            published_at=release.published_at or NEVER,
        )


def comment_to_item(comment: IssueComment) -> Item:
    """Return the stored copy of a comment, with which a later edit is compared."""
    marks = {"updated": comment.updated_at.astimezone(UTC).isoformat()}
    return Item(id=f"{COMMENT_ID_PREFIX}{comment.id}", text=clean_markdown(comment.body), marks=marks)


def clean_markdown(markdown: str) -> str:
    """Remove empty lines, and the HTML comments that issue templates leave and GitHub does not show."""
    *closed, rest = markdown.split("-->")
    text = "".join(piece.partition("<!--")[0] if "<!--" in piece else f"{piece}-->" for piece in closed) + rest
    return "\n".join(filter(None, (" ".join(line.split()) for line in text.splitlines())))


def safe_link(url: str) -> str | None:
    """Return the URL, or None if it is not safe to use as a link in Slack."""
    return url if re.fullmatch(r"https?://[^\s<>|]{1,1900}", url) else None
