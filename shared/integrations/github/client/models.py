"""The fields of GitHub's responses that we use, and the marker that identifies our own comments."""

import re
from typing import Annotated, Any, Literal

from pydantic import AwareDatetime, BaseModel, BeforeValidator, Field

from shared.values import hash_of

# Values of `IssueEvent.event`.
LABEL_EVENTS = ("labeled", "unlabeled")
STATE_EVENTS = ("closed", "reopened")
DRAFT_EVENTS = ("ready_for_review", "convert_to_draft")
ASSIGNEE_EVENTS = ("assigned", "unassigned")
MILESTONE_EVENTS = ("milestoned", "demilestoned")


def _storable(text: Any) -> Any:
    """Replace NUL and lone surrogates, which JSON allows but the database cannot store."""
    return re.sub("[\0\ud800-\udfff]", "\ufffd", text) if isinstance(text, str) else text or ""


def comment_marker(proposal: str) -> str:
    """Return the hidden last line that links a comment to its proposal."""
    return f"\n\n<!-- watchgate:{proposal} -->"


StorableText = Annotated[str, BeforeValidator(_storable)]


class User(BaseModel):
    login: StorableText = "ghost"  # GitHub's name for a deleted account
    type: str = "User"

    @property
    def is_bot(self) -> bool:
        return self.type == "Bot"


UserOrGhost = Annotated[User, BeforeValidator(lambda user: user or {})]


class Repository(BaseModel):
    full_name: str


class HasId(BaseModel):
    id: int


class Label(HasId):
    name: StorableText


class Milestone(BaseModel):
    title: StorableText


class PullRequestInfo(BaseModel):
    merged_at: AwareDatetime | None = None


class Issue(HasId):
    """An issue or a pull request. GitHub lists both as issues."""

    number: int
    title: StorableText
    body: StorableText = ""
    user: UserOrGhost
    state: Literal["open", "closed"]
    state_reason: str | None = None
    labels: list[Label]
    assignees: list[User] | None = None
    milestone: Milestone | None = None
    comments: int
    pull_request: PullRequestInfo | None = None
    draft: bool | None = None
    html_url: StorableText
    repository_url: str = ""
    updated_at: AwareDatetime
    closed_at: AwareDatetime | None = None
    closed_by: User | None = None

    @property
    def content_hash(self) -> str:
        return hash_of([self.title, self.body])[:16]

    @property
    def merged(self) -> bool:
        return bool(self.pull_request and self.pull_request.merged_at)


class IssueComment(HasId):
    body: StorableText = ""
    user: UserOrGhost
    author_association: str = "NONE"
    html_url: StorableText
    issue_url: str = Field(pattern=r"/[0-9]{1,18}$")
    created_at: AwareDatetime
    updated_at: AwareDatetime

    @property
    def issue_number(self) -> int:
        return int(self.issue_url.rpartition("/")[2])

    @property
    def is_on_pull_request(self) -> bool:
        return f"/pull/{self.issue_number}#" in self.html_url

    @property
    def has_marker(self) -> bool:
        """Whether the last line is a marker. A reply that quotes our comment has `>` before it, and does not count."""
        return bool(re.fullmatch(r"<!-- watchgate:\S+ -->", self.body.rstrip().rpartition("\n")[2]))


class LabelRef(BaseModel):
    name: StorableText


class IssueRef(BaseModel):
    number: int


class TitleChange(BaseModel):
    old: StorableText = Field(alias="from")


class IssueEvent(HasId):
    event: str
    actor: UserOrGhost
    created_at: AwareDatetime
    label: LabelRef | None = None
    assignee: User | None = None
    milestone: Milestone | None = None
    rename: TitleChange | None = None
    issue: IssueRef | None = None  # present only when the events of a whole repository are listed


class Release(HasId):
    tag_name: StorableText
    name: StorableText = ""
    body: StorableText = ""
    author: UserOrGhost
    draft: bool
    prerelease: bool
    html_url: StorableText
    published_at: AwareDatetime | None = None


def latest_event(events: list[IssueEvent], *kinds: str, label: str | None = None) -> IssueEvent | None:
    """Return the newest event of one of these kinds, optionally only among those about `label`."""
    matching = [
        event
        for event in events
        if event.event in kinds and (not label or (event.label and event.label.name.casefold() == label.casefold()))
    ]
    return max(matching, key=lambda event: (event.created_at, event.id), default=None)
