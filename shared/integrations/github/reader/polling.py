"""Fetch what has changed since the last poll: `IssuePoll` for issues and pull requests, `ReleasePoll` for releases.

Issues are compared with their stored copies. Events show who made a change, and the earlier state of an issue that is
not stored. Releases need another method, because GitHub lists them in no guaranteed order and has no `since` for them.
"""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property, partial
from itertools import islice

from shared.integrations.github.client import GitHubClient, GitHubResponse, MovedError, since_param
from shared.integrations.github.client.models import (
    ASSIGNEE_EVENTS,
    DRAFT_EVENTS,
    LABEL_EVENTS,
    MILESTONE_EVENTS,
    STATE_EVENTS,
    Issue,
    IssueComment,
    IssueEvent,
    Release,
)
from shared.integrations.github.reader.changes import ChangeCollector
from shared.integrations.github.reader.state import (
    COMMENT_ID_PREFIX,
    NEVER,
    GitHubPosition,
    ListingPosition,
    ReleasePageProbe,
    StoredIssue,
    StoredRelease,
    comment_to_item,
)
from shared.item_lists import tracks_items
from shared.reading.changes import Item
from shared.values import hash_of

MAX_STORED_ISSUES = 500
MAX_STORED_COMMENTS = 300
MAX_DELETIONS_PER_POLL = 20  # each costs a request
_BY_UPDATE = "?state=all&sort=updated&direction=desc&per_page=100"
_UPDATE_TIME_LAG = timedelta(seconds=5)  # an issue's update time may lag that of the event or comment that caused it
MAX_RELEASES_READ = 500
_MIN_SECONDS_PER_PAGE = 15  # enough for one more page, on which GitHub spends at most 10 seconds
MAX_STORED_RELEASES = 1000
FULL_READ_INTERVAL = timedelta(days=1)


class IssuePoll:
    """One poll of issues or pull requests. It advances `position`, and adds its changes to the collector."""

    def __init__(
        self,
        github: GitHubClient,
        position: GitHubPosition,
        collector: ChangeCollector,
        load_items: Callable[[], list[Item]],
        now: datetime,
    ) -> None:
        self.position = position
        self._now = now
        self._first_page: GitHubResponse | None = None  # of the issues, unless it is unchanged
        self._github = github
        self._previous = position
        self._collector = collector
        self._load_items = load_items
        self._new_comments: dict[str, Item] = {}
        self._watches_pulls = collector.spec.listing == "pulls"
        self._base_path = position.api_path if position.number else f"{position.api_path}/issues"

    def baseline(self) -> list[StoredIssue]:
        """Return the issues to store at the first poll. Only the last updated are read, however many there are."""
        newest = []
        if not self._previous.number:
            newest = self._github.get(f"{self._base_path}?state=all&per_page=1").parse(list[Issue])
        issues = self._fetch_issues(all_pages=False)
        if tracks_items(self._collector.spec):  # events do not show every field's earlier value, so store more
            issues, _ = self._read_recent(is_full_read=True)
        if self._watches_pulls and not any(map(self._is_watched, issues)):
            # GitHub silently omits pull requests that the token may not read. This request raises an error instead.
            self._github.get(f"{self._previous.api_path}/pulls?per_page=1")
        began = self.position.issues.newest
        highest = max((issue.number for issue in issues + newest), default=0)
        self.position = self.position.replace(began=began, highest=highest, comments=ListingPosition(newest=began))
        self._remember_comments(self._fetch_existing_comments())
        self._remember_comments([comment for comment, _ in self._fetch_comments()])
        return [self._to_stored(issue) for issue in issues if self._is_watched(issue)]

    def check(self) -> list[StoredIssue] | None:
        """Collect the changes. Return the issues to store, or None if the stored ones are up to date."""
        if self._previous.number:
            # Read the comments last so as not to miss a closing comment, since there may be no further check.
            issues = self._fetch_issues()
            comments = self._fetch_comments()
        else:
            # Read the issues last, because an action on a comment needs the issue's state after that comment.
            comments = self._fetch_comments()
            issues = self._fetch_issues()
        is_full_read = self._now - self._previous.read_whole >= FULL_READ_INTERVAL
        finds_deletions = self._collector.spec.tests_items and bool(self._first_page or is_full_read)
        if not (issues or comments or finds_deletions):
            return None
        stored_before = StoredIssue.from_items(self._load_items())
        stored = dict(stored_before)
        if self._previous.number and issues:  # a transferred issue gets a new number
            stored = {self._to_stored(issues[0]).id: entry for entry in stored_before.values()}
        for issue in sorted(filter(self._is_watched, issues), key=lambda issue: (issue.updated_at, issue.number)):
            if self._is_unexplained(issue, stored, comments):
                self._collector.add_unexplained_update(self._to_stored(issue))
            self._compare(issue, stored)
        for comment, edited in comments:
            key = f"issue:{comment.issue_number}"
            should_fetch = (
                key not in stored and not self._previous.number and comment.is_on_pull_request == self._watches_pulls
            )
            # A comment may be listed though its issue is hidden as spam, or has become a discussion.
            if should_fetch and (
                parent := self._github.get_or_none(f"{self._base_path}/{comment.issue_number}", Issue)
            ):
                self._compare(parent, stored)
            if key in stored:
                before = self._stored_comments.get(f"{COMMENT_ID_PREFIX}{comment.id}") if edited else None
                self._collector.add_comment(stored[key], comment, edited, before.text if before else None)
        if finds_deletions:
            self._remove_deleted(stored, *self._read_recent(is_full_read))
        self._remember_comments([comment for comment, _ in comments])
        return None if stored == stored_before and not self._new_comments else self._trim_stored(stored)

    def comments_to_store(self) -> list[Item]:
        """Return the most recently updated comments, up to the limit."""
        comments = (self._stored_comments | self._new_comments).values()
        return sorted(comments, key=lambda item: (item.marks["updated"], item.id))[-MAX_STORED_COMMENTS:]

    @cached_property
    def _stored_comments(self) -> dict[str, Item]:
        items = self._load_items() if self._collector.spec.edits else []
        return {item.id: item for item in items if item.id.startswith(COMMENT_ID_PREFIX)}

    def _remember_comments(self, comments: list[IssueComment]) -> None:
        for comment in comments if self._collector.spec.edits else ():
            if self._previous.number or comment.is_on_pull_request == self._watches_pulls:
                item = comment_to_item(comment)
                self._new_comments[item.id] = item

    def _fetch_existing_comments(self) -> list[IssueComment]:
        """Return an issue's first comments or a repository's latest, so that their first edit can be compared."""
        if not self._collector.spec.edits:
            return []
        order = "" if self._previous.number else "sort=updated&direction=desc&"
        pages = self._github.iter_pages(self._github.get(f"{self._base_path}/comments?{order}per_page=100"))
        page_count = MAX_STORED_COMMENTS // 100 if self._previous.number else 1
        return [comment for page in islice(pages, page_count) for comment in page.parse(list[IssueComment])]

    def _fetch_issues(self, all_pages: bool = True) -> list[Issue]:
        """Return the recently updated issues.

        The URL has no `since`, so that it stays the same and its ETag remains valid. The order is newest first, so an
        issue that is updated while we page through pushes the others down: one may come twice, but none is skipped.
        """
        previous = self._previous
        query = "" if previous.number else _BY_UPDATE
        first = self._github.get(self._base_path + query, previous.issues.etag)
        if first.not_modified:
            return []
        self._first_page = first
        if previous.number:
            issues = [first.parse(Issue)]
            stored = self._to_stored(issues[0])
            ended = None if stored.state == "open" else f"the {stored.noun} was {stored.state}"
            self.position = self.position.replace(ended=ended)
        elif all_pages:
            issues = self._github.collect_pages(first, Issue, lambda issue: issue.updated_at < previous.start)
            issues = [issue for issue in issues if issue.updated_at >= previous.start]
        else:
            issues = first.parse(list[Issue])
        newest = max([previous.issues.newest, *(issue.updated_at for issue in issues)])
        self.position = self.position.replace(issues=ListingPosition(newest=newest, etag=first.etag))
        return issues

    def _read_recent(self, is_full_read: bool) -> tuple[list[Issue], datetime]:
        """Return the first page of issues, or as many as are stored, and the time after which none is left out."""
        pages = []
        for page in self._github.iter_pages(self._first_page or self._github.get(self._base_path + _BY_UPDATE)):
            pages.append(page)
            has_enough = not is_full_read or sum(read.page_size for read in pages) >= MAX_STORED_ISSUES
            if has_enough or self._github.seconds_left < _MIN_SECONDS_PER_PAGE:
                break
        if is_full_read:
            self.position = self.position.replace(read_whole=self._now)
        issues = [issue for page in pages for issue in page.parse(list[Issue])]
        return issues, issues[-1].updated_at if issues and pages[-1].next_url else NEVER

    def _remove_deleted(self, stored: dict[str, StoredIssue], listed: list[Issue], complete_after: datetime) -> None:
        """Collect the issues that were deleted or transferred. They leave no event, but are missing from the list."""
        numbers = {issue.number for issue in listed}
        missing = [
            issue
            for issue in stored.values()
            if issue.number not in numbers and issue.as_read.updated_at > complete_after
        ]
        for issue in missing[:MAX_DELETIONS_PER_POLL]:
            with suppress(MovedError):
                if self._github.get_or_none(f"{self._base_path}/{issue.number}", Issue):
                    continue
            self._collector.add_deleted(stored.pop(issue.id))
        if len(missing) > MAX_DELETIONS_PER_POLL:
            self.position = self.position.replace(read_whole=NEVER)

    def _fetch_comments(self) -> list[tuple[IssueComment, bool]]:
        """Return the comments that have not been reported yet, each with whether it is an edit of an older comment."""
        if not (self._previous.number or self._collector.spec.edits):
            return []
        previous = self.position.comments
        order = "" if self._previous.number else "sort=updated&direction=desc&"
        first = self._github.get(
            f"{self._base_path}/comments?{order}{since_param(previous.start)}&per_page=100", previous.etag
        )
        if first.not_modified:
            return []
        listed = self._github.collect_pages(first, IssueComment)
        comments = [comment for comment in listed if comment.updated_at >= previous.start]
        unreported = [comment for comment in comments if comment.updated_at > previous.told.get(comment.id, NEVER)]
        current = ListingPosition(newest=max([previous.newest, *(comment.updated_at for comment in comments)]))
        reported = previous.told | {comment.id: comment.updated_at for comment in unreported}
        reported = {id_: updated_at for id_, updated_at in reported.items() if updated_at >= current.start}
        # A single issue's comments are listed oldest first, so a new one does not change the ETag of a full first page.
        etag = first.etag if order or len(listed) < first.page_size else None
        self.position = self.position.replace(comments=ListingPosition(newest=current.newest, etag=etag, told=reported))
        return [
            (comment, comment.id in previous.told or comment.created_at < previous.start)
            for comment in sorted(unreported, key=lambda comment: comment.id)
        ]

    def _compare(self, issue: Issue, stored: dict[str, StoredIssue]) -> None:
        """Collect the issue's changes, and update its copy in `stored`."""
        current = self._to_stored(issue)
        before = stored.get(current.id)
        if before and before.as_read.updated_at > issue.updated_at:  # outdated data from a lagging replica
            return
        stored[current.id] = current
        if before is None and issue.number > self._previous.highest:
            self._collector.add_opened_issue(current)
            before = current.model_copy(update={"state": "open"})
        events = partial(self._events_of, issue.number)
        if before is None:
            before = current
            if self._is_since_last_poll(issue.updated_at):
                before = _issue_before_events(current, events(), self._is_since_last_poll(issue.closed_at))
        elif before.pull and before.draft is None and before.as_read.updated_at < issue.updated_at:
            later = [event for event in events() if event.created_at > before.as_read.updated_at]
            before = before.model_copy(update={"draft": _issue_before_events(current, later, False).draft})
        self._collector.compare_issue(before, current, events, issue.closed_by)

    def _is_unexplained(
        self, issue: Issue, stored: dict[str, StoredIssue], comments: list[tuple[IssueComment, bool]]
    ) -> bool:
        """Return whether an issue that is not stored was updated without an event or comment that explains it.

        Editing a description leaves no event, so for such an issue the update time is the only sign of it.
        """
        if not self._collector.spec.edits or f"issue:{issue.number}" in stored or issue.number > self._previous.highest:
            return False
        if self._previous.number or not self._is_since_last_poll(issue.updated_at):
            return False
        causes = [event.created_at for event in self._events_of(issue.number)]
        causes += [comment.updated_at for comment, _ in comments if comment.issue_number == issue.number]
        return not causes or issue.updated_at - max(causes) > _UPDATE_TIME_LAG

    def _events_of(self, number: int) -> list[IssueEvent]:
        return [
            event for event in self._events if self._previous.number or (event.issue and event.issue.number == number)
        ]

    @cached_property
    def _events(self) -> list[IssueEvent]:
        first = self._github.get(f"{self._base_path}/events?per_page=100")
        previous = self._previous
        events = self._github.collect_pages(
            first, IssueEvent, lambda event: not previous.number and event.created_at < previous.start
        )
        return [event for event in events if self._is_since_last_poll(event.created_at)]

    def _is_since_last_poll(self, moment: datetime | None) -> bool:
        return moment is not None and moment >= self._previous.start and moment > self._previous.began

    def _trim_stored(self, stored: dict[str, StoredIssue]) -> list[StoredIssue]:
        """Return the newest issues, up to the limit. All within the overlap stay, or they would be reported again."""
        ordered = sorted(stored.values(), key=lambda issue: issue.as_read.updated_at, reverse=True)
        limit = max(MAX_STORED_ISSUES, sum(issue.as_read.updated_at >= self.position.start for issue in ordered))
        highest = max([self.position.highest, *(issue.number for issue in ordered[limit:])])
        self.position = self.position.replace(highest=highest)
        return ordered[:limit]

    def _is_watched(self, issue: Issue) -> bool:
        return bool(self._previous.number) or (issue.pull_request is not None) == self._watches_pulls

    def _to_stored(self, issue: Issue) -> StoredIssue:
        return StoredIssue.from_api(issue, self._previous.repository)


def _issue_before_events(issue: StoredIssue, events: list[IssueEvent], just_closed: bool) -> StoredIssue:
    """Reconstruct the issue as it was before these events."""
    state = "open" if just_closed else issue.state
    labels = set(issue.labels)
    title = issue.title
    draft = issue.draft
    assignees = set(issue.assignees)
    milestone = issue.milestone
    for event in sorted(events, key=lambda event: (event.created_at, event.id), reverse=True):
        if event.event in STATE_EVENTS:
            state = "open" if event.event == "closed" else "closed"
        elif event.event in LABEL_EVENTS and event.label:
            labels = labels - {event.label.name} if event.event == "labeled" else labels | {event.label.name}
        elif event.event in DRAFT_EVENTS:
            draft = event.event == "ready_for_review"
        elif event.event in ASSIGNEE_EVENTS and event.assignee:
            login = event.assignee.login
            assignees = assignees - {login} if event.event == "assigned" else assignees | {login}
        elif event.event in MILESTONE_EVENTS and event.milestone:
            milestone = "" if event.event == "milestoned" else event.milestone.title
        elif event.rename:
            title = " ".join(event.rename.old.split())
    earlier = {"state": state, "title": title, "draft": draft, "milestone": milestone}
    return issue.model_copy(update=earlier | {"labels": tuple(sorted(labels)), "assignees": tuple(sorted(assignees))})


class ReleasePoll:
    """One poll of releases. It advances `position`, and adds its changes to the collector.

    A new release changes the first page or shifts the last, wherever it is listed, so usually only those two are
    probed. A pre-release that is promoted on a page in between is found by the daily full read.
    """

    def __init__(
        self,
        github: GitHubClient,
        position: GitHubPosition,
        collector: ChangeCollector,
        load_items: Callable[[], list[Item]],
        now: datetime,
    ) -> None:
        self.position = position
        self._github = github
        self._collector = collector
        self._load_items = load_items
        self._now = now

    def baseline(self) -> list[StoredRelease]:
        releases, has_more = self._fetch_all()
        # A deletion can bring an older, unseen release into view, and it must not count as new.
        if has_more and releases:
            self.position = self.position.replace(began=releases[-1].published_at)
        return releases

    def check(self) -> list[StoredRelease] | None:
        """Collect the changes. Return the releases to store, or None if the stored ones are up to date."""
        if self._probes_unchanged() and self._now - self.position.read_whole < FULL_READ_INTERVAL:
            return None
        stored = StoredRelease.from_items(self._load_items())
        releases, has_more = self._fetch_all()
        listed = {release.id: release for release in releases}
        by_age = sorted(stored.values(), key=lambda release: release.published_at)
        unlisted = {release.tag: release for release in by_age if release.id not in listed}
        for release in releases:
            before = stored.get(release.id)
            if before is None and release.published_at > self.position.began:
                before = unlisted.pop(release.tag, None)
                if before is None:
                    self._collector.add_release(release)
            if before:
                self._collector.compare_release(before, release)
                listed[release.id] = release.following(before)
        complete_after = releases[0].published_at if has_more and releases else NEVER
        for tag, release in unlisted.items():
            if not release.deleted and release.published_at > complete_after:
                self._collector.add_deleted(release)
                unlisted[tag] = release.model_copy(update={"deleted": True})
        current = [*unlisted.values(), *listed.values()]
        return None if all(stored.get(release.id) == release for release in current) else current[-MAX_STORED_RELEASES:]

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
        """Return the published releases, oldest first, and whether more pages were left unread."""
        first = self._github.get(f"{self.position.api_path}/releases?per_page=100")
        pages = []
        for page in self._github.iter_pages(first):
            pages.append(page)
            rows_read = sum(fetched.page_size for fetched in pages)
            if rows_read >= MAX_RELEASES_READ or self._github.seconds_left < _MIN_SECONDS_PER_PAGE:
                break
        probes = tuple(_make_probe(page) for page in pages[:1] + pages[1:][-1:])  # the first and the last page
        self.position = self.position.replace(probes=probes, read_whole=self._now)
        published = {
            release.id: release for page in pages for release in page.parse(list[Release]) if not release.draft
        }
        releases = [
            StoredRelease.from_api(release, self._collector.spec.listing == "prereleases")
            for release in published.values()
        ]
        return sorted(releases, key=lambda release: release.published_at), bool(pages[-1].next_url)


def _make_probe(page: GitHubResponse) -> ReleasePageProbe:
    """Hash the page's releases. The ETag alone is not enough, because it changes with every download count."""
    content_hash = hash_of([release.model_dump(mode="json") for release in page.parse(list[Release])])
    return ReleasePageProbe(url=page.url, etag=page.etag, digest=content_hash[:16])
