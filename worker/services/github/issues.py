"""Reading what happened to a repository's issues or pull requests, or to one of them.

Issues are compared with their copy. Events say who did it, and what an issue was like that the copy lacks.
"""

from collections.abc import Callable
from datetime import datetime, timedelta
from functools import cached_property, partial

from worker.clients.github.client import Client, since
from worker.clients.github.objects import LABELLING, SWITCHING, Event, Issue, IssueComment
from worker.services.github.kept import NEVER, KeptIssue, Position, Stream
from worker.services.github.telling import Teller
from worker.sources.base import Item

MOST_KEPT = 500
SAME_UPDATE = timedelta(seconds=5)  # an issue's update time may lag that of the event or comment that caused it


class Issues:
    """One check. It leaves `position` as the next one needs it, and its changes with the teller."""

    def __init__(self, github: Client, position: Position, teller: Teller, seen: Callable[[], list[Item]]) -> None:
        self.position = position
        self._github, self._before, self._teller, self._seen = github, position, teller, seen
        self._pulls = teller.spec.listing == "pulls"
        self._root = position.path if position.number else f"{position.path}/issues"

    def baseline(self) -> list[KeptIssue]:
        """Only the first page, however many there are."""
        newest = []
        if not self._before.number:
            newest = self._github.get(f"{self._root}?state=all&per_page=1").read(list[Issue])
        issues = self._issues(whole=False)
        if self._pulls and not any(map(self._watched, issues)):  # a token that may not read them is just shown none
            self._github.get(f"{self._before.path}/pulls?per_page=1")
        began, highest = self.position.issues.newest, max((one.number for one in issues + newest), default=0)
        self.position = self.position.but(began=began, highest=highest, comments=Stream(newest=began))
        self._comments()
        return [self._kept(issue) for issue in issues if self._watched(issue)]

    def check(self) -> list[KeptIssue] | None:
        """The copy, unless it is as it was."""
        if self._before.number:  # a closing comment must not be missed, as there may be no further check
            issues, comments = self._issues(), self._comments()
        else:  # an action on a comment needs its issue as it was after that comment
            comments, issues = self._comments(), self._issues()
        if not issues and not comments:
            return None
        was = KeptIssue.among(self._seen())
        copy = dict(was)
        if self._before.number and issues:  # a transfer gives it another number
            copy = {self._kept(issues[0]).id: one for one in was.values()}
        for issue in sorted(filter(self._watched, issues), key=lambda one: (one.updated_at, one.number)):
            if self._is_unexplained(issue, copy, comments):
                self._teller.unexplained(self._kept(issue))
            self._compare(issue, copy)
        for comment, edited in comments:
            key = f"issue:{comment.number}"
            unseen = key not in copy and not self._before.number and comment.on_pull == self._pulls
            # A comment may be listed though its issue is hidden as spam, or has become a discussion.
            if unseen and (its := self._github.find(f"{self._root}/{comment.number}", Issue)):
                self._compare(its, copy)
            if key in copy:
                self._teller.comment(copy[key], comment, edited)
        return None if copy == was else self._trimmed(copy)

    def _issues(self, whole: bool = True) -> list[Issue]:
        """Without `since`, the address stays the same and its ETag holds. Newest first, an issue that is touched
        meanwhile pushes the others down, so that one may come twice and none is skipped."""
        before = self._before
        query = "" if before.number else "?state=all&sort=updated&direction=desc&per_page=100"
        first = self._github.get(self._root + query, before.issues.etag)
        if first.unchanged:
            return []
        if before.number:
            issues = [first.read(Issue)]
            kept = self._kept(issues[0])
            ended = None if kept.state == "open" else f"the {kept.noun} was {kept.state}"
            self.position = self.position.but(ended=ended)
        elif whole:
            issues = self._github.listing(first, Issue, lambda one: one.updated_at < before.start)
            issues = [one for one in issues if one.updated_at >= before.start]
        else:
            issues = first.read(list[Issue])
        newest = max([before.issues.newest, *(one.updated_at for one in issues)])
        self.position = self.position.but(issues=Stream(newest=newest, etag=first.etag))
        return issues

    def _comments(self) -> list[tuple[IssueComment, bool]]:
        """Those not yet told, each with whether it is only an edit."""
        if not (self._before.number or self._teller.spec.edits):
            return []
        was = self.position.comments
        order = "" if self._before.number else "sort=updated&direction=desc&"
        first = self._github.get(f"{self._root}/comments?{order}{since(was.start)}&per_page=100", was.etag)
        if first.unchanged:
            return []
        listed = self._github.listing(first, IssueComment)
        comments = [one for one in listed if one.updated_at >= was.start]
        fresh = [one for one in comments if one.updated_at > was.told.get(one.id, NEVER)]
        now = Stream(newest=max([was.newest, *(one.updated_at for one in comments)]))
        told = {
            key: at for key, at in (was.told | {one.id: one.updated_at for one in fresh}).items() if at >= now.start
        }
        # One issue's comments come oldest first, so a new one leaves a full first page as it was.
        etag = first.etag if order or len(listed) < first.page_size else None
        self.position = self.position.but(comments=Stream(newest=now.newest, etag=etag, told=told))
        return [(one, one.id in was.told or one.created_at < was.start) for one in sorted(fresh, key=lambda c: c.id)]

    def _compare(self, issue: Issue, copy: dict[str, KeptIssue]) -> None:
        kept = self._kept(issue)
        before = copy.get(kept.id)
        if before and before.as_read.updated_at > issue.updated_at:  # from a replica that lags
            return
        copy[kept.id] = kept
        if before is None and issue.number > self._before.highest:
            self._teller.opened(kept)
            before = kept.model_copy(update={"state": "open"})
        events = partial(self._events_of, issue.number)
        if before is None:
            touched = self._is_news(issue.updated_at)
            before = _rewound(kept, events(), self._is_news(issue.closed_at)) if touched else kept
        self._teller.issue(before, kept, events, issue.closed_by)

    def _is_unexplained(
        self, issue: Issue, copy: dict[str, KeptIssue], comments: list[tuple[IssueComment, bool]]
    ) -> bool:
        """An edit of the description leaves no event, so outside the copy only the update time shows it."""
        if not self._teller.spec.edits or f"issue:{issue.number}" in copy or issue.number > self._before.highest:
            return False
        if self._before.number or not self._is_news(issue.updated_at):
            return False
        causes = [event.created_at for event in self._events_of(issue.number)]
        causes += [comment.updated_at for comment, _ in comments if comment.number == issue.number]
        return not causes or issue.updated_at - max(causes) > SAME_UPDATE

    def _events_of(self, number: int) -> list[Event]:
        return [one for one in self._events if self._before.number or (one.issue and one.issue.number == number)]

    @cached_property
    def _events(self) -> list[Event]:
        first, before = self._github.get(f"{self._root}/events?per_page=100"), self._before
        events = self._github.listing(first, Event, lambda one: not before.number and one.created_at < before.start)
        return [event for event in events if self._is_news(event.created_at)]

    def _is_news(self, moment: datetime | None) -> bool:
        return moment is not None and moment >= self._before.start and moment > self._before.began

    def _trimmed(self, copy: dict[str, KeptIssue]) -> list[KeptIssue]:
        """Whatever lies within the overlap stays, or it would be told again."""
        ordered = sorted(copy.values(), key=lambda one: one.as_read.updated_at, reverse=True)
        room = max(MOST_KEPT, sum(one.as_read.updated_at >= self.position.start for one in ordered))
        highest = max([self.position.highest, *(one.number for one in ordered[room:])])
        self.position = self.position.but(highest=highest)
        return ordered[:room]

    def _watched(self, issue: Issue) -> bool:
        return bool(self._before.number) or (issue.pull_request is not None) == self._pulls

    def _kept(self, issue: Issue) -> KeptIssue:
        return KeptIssue.of(issue, self._before.repository)


def _rewound(issue: KeptIssue, events: list[Event], just_closed: bool) -> KeptIssue:
    """The issue as it was before these events."""
    state, labels, title = "open" if just_closed else issue.state, set(issue.labels), issue.title
    for event in sorted(events, key=lambda one: (one.created_at, one.id), reverse=True):
        if event.event in SWITCHING:
            state = "open" if event.event == "closed" else "closed"
        elif event.event in LABELLING and event.label:
            labels = labels - {event.label.name} if event.event == "labeled" else labels | {event.label.name}
        elif event.rename:
            title = " ".join(event.rename.old.split())
    return issue.model_copy(update={"state": state, "labels": tuple(sorted(labels)), "title": title})
