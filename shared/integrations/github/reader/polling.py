"""Reading a repository's releases. GitHub lists them in no promised order, and has no `since` for them.

Reading what happened to a repository's issues or pull requests, or to one of them.

Issues are compared with their copy. Events say who did it, and what an issue was like that the copy lacks.
"""

from collections.abc import Callable
from datetime import datetime, timedelta
from functools import cached_property, partial

from shared.integrations.github.client import GitHubClient, GitHubResponse, since_param
from shared.integrations.github.client.models import (
    LABEL_EVENTS,
    STATE_EVENTS,
    Issue,
    IssueComment,
    IssueEvent,
    Release,
)
from shared.integrations.github.reader.changes import ChangeCollector
from shared.integrations.github.reader.state import (
    NEVER,
    GitHubPosition,
    ListingPosition,
    ReleasePageProbe,
    StoredIssue,
    StoredRelease,
)
from shared.reading.changes import Item
from shared.values import hash_of

MAX_STORED_ISSUES = 500
_UPDATE_TIME_LAG = timedelta(seconds=5)  # an issue's update time may lag that of the event or comment that caused it


class IssuePoll:
    """One check. It leaves `position` as the next one needs it, and its changes with the teller."""

    def __init__(
        self, github: GitHubClient, position: GitHubPosition, teller: ChangeCollector, seen: Callable[[], list[Item]]
    ) -> None:
        self.position = position
        self._github = github
        self._previous = position
        self._collector = teller
        self._load_items = seen
        self._watches_pulls = teller.spec.listing == "pulls"
        self._base_path = position.api_path if position.number else f"{position.api_path}/issues"

    def baseline(self) -> list[StoredIssue]:
        """Only the first page, however many there are."""
        newest = []
        if not self._previous.number:
            newest = self._github.get(f"{self._base_path}?state=all&per_page=1").parse(list[Issue])
        issues = self._fetch_issues(whole=False)
        if self._watches_pulls and not any(
            map(self._is_watched, issues)
        ):  # a token that may not read them is just shown none
            self._github.get(f"{self._previous.api_path}/pulls?per_page=1")
        began = self.position.issues.newest
        highest = max((one.number for one in issues + newest), default=0)
        self.position = self.position.replace(began=began, highest=highest, comments=ListingPosition(newest=began))
        self._fetch_comments()
        return [self._to_stored(issue) for issue in issues if self._is_watched(issue)]

    def check(self) -> list[StoredIssue] | None:
        """The copy, unless it is as it was."""
        if self._previous.number:  # a closing comment must not be missed, as there may be no further check
            issues = self._fetch_issues()
            comments = self._fetch_comments()
        else:  # an action on a comment needs its issue as it was after that comment
            comments = self._fetch_comments()
            issues = self._fetch_issues()
        if not issues and not comments:
            return None
        was = StoredIssue.from_items(self._load_items())
        copy = dict(was)
        if self._previous.number and issues:  # a transfer gives it another number
            copy = {self._to_stored(issues[0]).id: one for one in was.values()}
        for issue in sorted(filter(self._is_watched, issues), key=lambda one: (one.updated_at, one.number)):
            if self._is_unexplained(issue, copy, comments):
                self._collector.add_unexplained_update(self._to_stored(issue))
            self._compare(issue, copy)
        for comment, edited in comments:
            key = f"issue:{comment.issue_number}"
            unseen = key not in copy and not self._previous.number and comment.is_on_pull_request == self._watches_pulls
            # A comment may be listed though its issue is hidden as spam, or has become a discussion.
            if unseen and (its := self._github.get_or_none(f"{self._base_path}/{comment.issue_number}", Issue)):
                self._compare(its, copy)
            if key in copy:
                self._collector.add_comment(copy[key], comment, edited)
        return None if copy == was else self._trim_stored(copy)

    def _fetch_issues(self, whole: bool = True) -> list[Issue]:
        """Without `since`, the address stays the same and its ETag holds. Newest first, an issue that is touched
        meanwhile pushes the others down, so that one may come twice and none is skipped."""
        before = self._previous
        query = "" if before.number else "?state=all&sort=updated&direction=desc&per_page=100"
        first = self._github.get(self._base_path + query, before.issues.etag)
        if first.not_modified:
            return []
        if before.number:
            issues = [first.parse(Issue)]
            kept = self._to_stored(issues[0])
            ended = None if kept.state == "open" else f"the {kept.noun} was {kept.state}"
            self.position = self.position.replace(ended=ended)
        elif whole:
            issues = self._github.collect_pages(first, Issue, lambda one: one.updated_at < before.start)
            issues = [one for one in issues if one.updated_at >= before.start]
        else:
            issues = first.parse(list[Issue])
        newest = max([before.issues.newest, *(one.updated_at for one in issues)])
        self.position = self.position.replace(issues=ListingPosition(newest=newest, etag=first.etag))
        return issues

    def _fetch_comments(self) -> list[tuple[IssueComment, bool]]:
        """Those not yet told, each with whether it is only an edit."""
        if not (self._previous.number or self._collector.spec.edits):
            return []
        was = self.position.comments
        order = "" if self._previous.number else "sort=updated&direction=desc&"
        first = self._github.get(f"{self._base_path}/comments?{order}{since_param(was.start)}&per_page=100", was.etag)
        if first.not_modified:
            return []
        listed = self._github.collect_pages(first, IssueComment)
        comments = [one for one in listed if one.updated_at >= was.start]
        fresh = [one for one in comments if one.updated_at > was.told.get(one.id, NEVER)]
        now = ListingPosition(newest=max([was.newest, *(one.updated_at for one in comments)]))
        told = {
            key: at for key, at in (was.told | {one.id: one.updated_at for one in fresh}).items() if at >= now.start
        }
        # One issue's comments come oldest first, so a new one leaves a full first page as it was.
        etag = first.etag if order or len(listed) < first.page_size else None
        self.position = self.position.replace(comments=ListingPosition(newest=now.newest, etag=etag, told=told))
        return [(one, one.id in was.told or one.created_at < was.start) for one in sorted(fresh, key=lambda c: c.id)]

    def _compare(self, issue: Issue, copy: dict[str, StoredIssue]) -> None:
        kept = self._to_stored(issue)
        before = copy.get(kept.id)
        if before and before.as_read.updated_at > issue.updated_at:  # from a replica that lags
            return
        copy[kept.id] = kept
        if before is None and issue.number > self._previous.highest:
            self._collector.add_opened_issue(kept)
            before = kept.model_copy(update={"state": "open"})
        events = partial(self._events_of, issue.number)
        if before is None:
            touched = self._is_since_last_poll(issue.updated_at)
            before = (
                _issue_before_events(kept, events(), self._is_since_last_poll(issue.closed_at)) if touched else kept
            )
        self._collector.compare_issue(before, kept, events, issue.closed_by)

    def _is_unexplained(
        self, issue: Issue, copy: dict[str, StoredIssue], comments: list[tuple[IssueComment, bool]]
    ) -> bool:
        """An edit of the description leaves no event, so outside the copy only the update time shows it."""
        if not self._collector.spec.edits or f"issue:{issue.number}" in copy or issue.number > self._previous.highest:
            return False
        if self._previous.number or not self._is_since_last_poll(issue.updated_at):
            return False
        causes = [event.created_at for event in self._events_of(issue.number)]
        causes += [comment.updated_at for comment, _ in comments if comment.issue_number == issue.number]
        return not causes or issue.updated_at - max(causes) > _UPDATE_TIME_LAG

    def _events_of(self, number: int) -> list[IssueEvent]:
        return [one for one in self._events if self._previous.number or (one.issue and one.issue.number == number)]

    @cached_property
    def _events(self) -> list[IssueEvent]:
        first = self._github.get(f"{self._base_path}/events?per_page=100")
        before = self._previous
        events = self._github.collect_pages(
            first, IssueEvent, lambda one: not before.number and one.created_at < before.start
        )
        return [event for event in events if self._is_since_last_poll(event.created_at)]

    def _is_since_last_poll(self, moment: datetime | None) -> bool:
        return moment is not None and moment >= self._previous.start and moment > self._previous.began

    def _trim_stored(self, copy: dict[str, StoredIssue]) -> list[StoredIssue]:
        """Whatever lies within the overlap stays, or it would be told again."""
        ordered = sorted(copy.values(), key=lambda one: one.as_read.updated_at, reverse=True)
        room = max(MAX_STORED_ISSUES, sum(one.as_read.updated_at >= self.position.start for one in ordered))
        highest = max([self.position.highest, *(one.number for one in ordered[room:])])
        self.position = self.position.replace(highest=highest)
        return ordered[:room]

    def _is_watched(self, issue: Issue) -> bool:
        return bool(self._previous.number) or (issue.pull_request is not None) == self._watches_pulls

    def _to_stored(self, issue: Issue) -> StoredIssue:
        return StoredIssue.from_api(issue, self._previous.repository)


def _issue_before_events(issue: StoredIssue, events: list[IssueEvent], just_closed: bool) -> StoredIssue:
    """The issue as it was before these events."""
    state = "open" if just_closed else issue.state
    labels = set(issue.labels)
    title = issue.title
    for event in sorted(events, key=lambda one: (one.created_at, one.id), reverse=True):
        if event.event in STATE_EVENTS:
            state = "open" if event.event == "closed" else "closed"
        elif event.event in LABEL_EVENTS and event.label:
            labels = labels - {event.label.name} if event.event == "labeled" else labels | {event.label.name}
        elif event.rename:
            title = " ".join(event.rename.old.split())
    return issue.model_copy(update={"state": state, "labels": tuple(sorted(labels)), "title": title})


MAX_RELEASES_READ = 500
_MIN_SECONDS_PER_PAGE = 15  # seconds: enough for one more page, on which GitHub spends 10 at most
MAX_STORED_RELEASES = 1000
FULL_READ_INTERVAL = timedelta(days=1)


class ReleasePoll:
    """One check. A new release, wherever it is listed, alters the first page or shifts the last. A promotion between
    those two pages does neither, and waits until all are read."""

    def __init__(
        self,
        github: GitHubClient,
        position: GitHubPosition,
        teller: ChangeCollector,
        seen: Callable[[], list[Item]],
        now: datetime,
    ) -> None:
        self.position = position
        self._github = github
        self._collector = teller
        self._load_items = seen
        self._now = now

    def baseline(self) -> list[StoredRelease]:
        releases, more = self._fetch_all()
        if more and releases:  # a deletion will bring up one that was never seen
            self.position = self.position.replace(began=releases[-1].published_at)
        return releases

    def check(self) -> list[StoredRelease] | None:
        if self._probes_unchanged() and self._now - self.position.read_whole < FULL_READ_INTERVAL:
            return None
        was = StoredRelease.from_items(self._load_items())
        releases, _ = self._fetch_all()
        for release in releases:
            if release.id in was or release.published_at > self.position.began:
                self._collector.compare_release(was.get(release.id), release)
        listed = {release.id: release for release in releases}
        others = sorted((one for one in was.values() if one.id not in listed), key=lambda one: one.published_at)
        return None if was | listed == was else [*others, *releases][-MAX_STORED_RELEASES:]

    def _probes_unchanged(self) -> bool:
        probes = []
        for probe in self.position.probes:
            page = self._github.get(probe.url, probe.etag)
            probes.append(probe if page.not_modified else _make_probe(page))
            if probes[-1].digest != probe.digest:
                return False
        self.position = self.position.replace(probes=tuple(probes))
        return bool(probes)

    def _fetch_all(self) -> tuple[list[StoredRelease], bool]:
        """The published ones, oldest first, and whether there are more."""
        first = self._github.get(f"{self.position.api_path}/releases?per_page=100")
        pages = []
        for page in self._github.iter_pages(first):
            pages.append(page)
            if (
                sum(read.page_size for read in pages) >= MAX_RELEASES_READ
                or self._github.seconds_left < _MIN_SECONDS_PER_PAGE
            ):
                break
        probes = tuple(_make_probe(page) for page in pages[:1] + pages[1:][-1:])
        self.position = self.position.replace(probes=probes, read_whole=self._now)
        published = {one.id: one for page in pages for one in page.parse(list[Release]) if not one.draft}
        releases = [
            StoredRelease.from_api(one, self._collector.spec.listing == "prereleases") for one in published.values()
        ]
        return sorted(releases, key=lambda one: one.published_at), bool(pages[-1].next_url)


def _make_probe(page: GitHubResponse) -> ReleasePageProbe:
    """Every download changes the ETag, since the page counts them."""
    digest = hash_of([release.model_dump(mode="json") for release in page.parse(list[Release])])
    return ReleasePageProbe(url=page.url, etag=page.etag, digest=digest[:16])
