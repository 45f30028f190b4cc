"""The stand-in's repositories, issues and comments. Tests call their methods to act as GitHub users."""

from dataclasses import dataclass
from types import SimpleNamespace

from tests.support.github import payloads


class Repository:
    def __init__(self, github_server, name, labels, private):
        self.server = github_server
        self.id = next(github_server.ids)
        self.name = name
        self.private = private
        self.labels = {label: next(github_server.ids) for label in labels}
        self.issues = {}
        self.releases = []
        self.events = []
        self.former_names = []
        self.archived = False
        self.gone = {}  # by number: the issue if it was transferred, None if it was deleted
        self.members = {"carol"}

    def open(self, title, body=None, by="alice", labels=(), pull=False, draft=False):
        issue = Issue(self, title, body, by, pull)
        issue.draft = draft
        for label in labels:
            issue.label(label, by)
        return issue

    def release(self, tag, body="", by="carol", prerelease=False, draft=False, name=None, place=0):
        """Add a release at index `place` of the listing, as GitHub guarantees no order.

        Set its attributes to edit it.
        """
        fields = {"name": name, "body": body, "by": by, "prerelease": prerelease, "draft": draft, "downloads": 0}
        release = SimpleNamespace(id=next(self.server.ids), tag=tag, at=self.server.tick(), **fields)
        self.releases.insert(place, release)
        return release

    def rename(self, name):
        self.former_names.append(self.name.lower())
        self.name = name

    def find_label(self, label):
        return next((known for known in self.labels if known.lower() == label.lower()), None)

    def adopt(self, issue):
        """Give an issue the next number in this repository."""
        issue.repository = self
        issue.number = len(self.issues) + len(self.gone) + 1
        self.issues[issue.number] = issue


class Issue:
    def __init__(self, repository, title, body, by, pull):
        self.server = repository.server
        self.title = title
        self.body = body
        self.by = by
        self.pull = pull
        self.id = next(self.server.ids)
        self.labels = []
        self.assignees = []
        self.comments = []
        self.events = []
        self.locked = False
        self.state = "open"
        self.reason = None
        self.closed_at = None
        self.closed_by = None
        self.merged_at = None
        self.created_at = self.updated_at = self.server.tick()
        self.hidden = False  # as GitHub hides spam; other people's comments on it are still listed
        repository.adopt(self)

    def comment(self, body, by="bob"):
        self.updated_at = self.server.tick()
        self.comments.append(Comment(self, next(self.server.ids), body, by, self.updated_at, self.updated_at))
        return self.comments[-1]

    def edit(self, title=None, body=None, by="alice"):
        self.updated_at = self.server.tick()
        if title:
            self._event("renamed", by, rename={"from": self.title, "to": title})
        self.title = title or self.title
        self.body = body or self.body

    def label(self, label, by="carol"):
        """Add a label. Like GitHub, this creates it if it does not exist."""
        label = self.repository.find_label(label) or label
        self.repository.labels.setdefault(label, next(self.server.ids))
        if label not in self.labels:
            self.labels.append(label)
            self._event("labeled", by, label={"name": label, "color": "ededed"})

    def unlabel(self, label, by="carol"):
        self.labels.remove(label)
        self._event("unlabeled", by, label={"name": label, "color": "ededed"})

    def assign(self, login, by="carol"):
        self.assignees.append(login)
        self._event("assigned", by, assignee=payloads.user(self.server, login), assigner=payloads.user(self.server, by))

    def close(self, by="carol", reason="completed"):
        self._event("closed", by)
        self.state = "closed"
        self.closed_at = self.updated_at
        self.closed_by = by
        self.reason = None if self.pull else reason

    def set_draft(self, draft, by="alice"):
        self._event("convert_to_draft" if draft else "ready_for_review", by)
        self.draft = draft

    def merge(self, by="carol"):
        self._event("merged", by)
        self.close(by)
        self.merged_at = self.closed_at

    def reopen(self, by="carol"):
        self._event("reopened", by)
        self.state = "open"
        self.closed_at = None
        self.reason = None if self.pull else "reopened"

    def delete(self):
        self.repository.gone[self.number] = None
        del self.repository.issues[self.number]

    def transfer(self, repository):
        self.repository.gone[self.number] = self.repository.issues.pop(self.number)
        repository.adopt(self)
        self.updated_at = self.server.tick()

    def _event(self, kind, by, **extra_fields):
        self.updated_at = self.server.tick()
        event = SimpleNamespace(
            id=next(self.server.ids), issue=self, kind=kind, by=by, at=self.updated_at, extra_fields=extra_fields
        )
        self.events.append(event)
        self.repository.events.append(event)


@dataclass(eq=False)
class Comment:
    issue: Issue
    id: int
    body: str
    by: str
    created_at: object
    updated_at: object

    def edit(self, body):
        self.body = body
        self.updated_at = self.issue.updated_at = self.issue.server.tick()

    def delete(self):
        self.issue.comments.remove(self)
        self.issue.updated_at = self.issue.server.tick()
