"""The parts of GitHub's answers that we use, and the marker in our comments."""

import re
from typing import Annotated, Any, Literal

from pydantic import AwareDatetime, BaseModel, BeforeValidator, Field

from shared.values import hash_of

# kinds of event
LABEL_EVENTS = ("labeled", "unlabeled")
STATE_EVENTS = ("closed", "reopened")


def _storable(text: Any) -> Any:
    """JSON can carry what a database cannot: NUL, and half of a surrogate pair."""
    return re.sub("[\0\ud800-\udfff]", "\ufffd", text) if isinstance(text, str) else text or ""


def comment_marker(proposal: str) -> str:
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


class PullRequestInfo(BaseModel):
    merged_at: AwareDatetime | None = None


class Issue(HasId):
    """Or a pull request, which GitHub lists among the issues."""

    number: int
    title: StorableText
    body: StorableText = ""
    user: UserOrGhost
    state: Literal["open", "closed"]
    state_reason: str | None = None
    labels: list[Label]
    comments: int
    pull_request: PullRequestInfo | None = None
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
        """Only on a last line of its own: a reply that quotes us has it after a `>`."""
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
    rename: TitleChange | None = None
    issue: IssueRef | None = None  # only in the events of a whole repository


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
    found = [
        event
        for event in events
        if event.event in kinds and (not label or (event.label and event.label.name.casefold() == label.casefold()))
    ]
    return max(found, key=lambda event: (event.created_at, event.id), default=None)
