"""The reader for GitHub sources: a repository's issues, pull requests or releases, or a single issue.

A poll starts in `GitHubReader`, which also follows renames and translates errors. `polling.py` fetches what is new,
`changes.py` turns that into changes and filters them, and `state.py` defines what is stored between checks.
`lists.py` applies the list clauses, `text_diff.py` compares texts, and `versions.py` the tags and names of
releases.
"""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache

from shared.errors import UserError
from shared.integrations.github import suggestions
from shared.integrations.github.actions import CloseIssue, GitHubComment, IssueSnapshot, Relabel, ReopenIssue
from shared.integrations.github.client import GitHubClient, GitHubError, GitHubStatusError, MovedError
from shared.integrations.github.client.models import Issue, IssueComment, Label, Release, Repository
from shared.integrations.github.client.own_writes import GitHubOwnWrites
from shared.integrations.github.config import RELEASE_LISTINGS, REPOSITORY_PATTERN, parse_github_source
from shared.integrations.github.reader.changes import ChangeCollector, appeared_change
from shared.integrations.github.reader.lists import ListCollector, list_item
from shared.integrations.github.reader.polling import IssuePoll, ReleasePoll
from shared.integrations.github.reader.state import (
    LABELS_ITEM_ID,
    GitHubPosition,
    StoredEntry,
    StoredIssue,
    StoredRelease,
)
from shared.interfaces.action import BaseAction
from shared.interfaces.reader import POLL_TIMEOUT, OutdatedChange, PollResult, Reader, TaskSnapshot
from shared.item_lists import counting_changes, refresh_change, uses_fields
from shared.reading.changes import Change, Item, Verdict
from shared.reading.errors import SourceAuthError, SourceError, SourceMissingError, SourceRateLimitError
from shared.reading.matching import fold_text
from shared.text import shorten
from shared.values import hash_of
from shared.watches import MODEL_WRITTEN_ACTIONS, Spec

SMALL_PAGES_DURATION = timedelta(days=1)  # how long to keep using smaller pages after GitHub has timed out


class GitHubReader(Reader):
    request_interval = 0.1  # GitHub allows 900 reads a minute
    _login: str | None = None

    def poll(self, spec: Spec, position: str | None, seen: Callable[[], list[Item]], now: datetime) -> PollResult:
        try:
            repository, number = parse_github_source(spec)
        except UserError as error:
            raise SourceError(str(error), permanent=True) from None
        current = (
            GitHubPosition.model_validate_json(position)
            if position
            else GitHubPosition(repository=repository, number=number)
        )
        with self._open_client(spec, current) as github:
            if now - current.page_size_since < SMALL_PAGES_DURATION:
                github.page_size = current.page_size
            try:
                return self._poll_at(github, spec, current, cache(seen) if position else None, now)
            except MovedError:
                github.follow_redirects = True
                moved = self._follow_move(github, spec, current)
                poll = self._poll_at(github, spec, moved, cache(seen) if position else None, now)
                return replace(poll, remark=_move_remark(spec, current, moved))

    def read_again(self, spec: Spec, position: str, change: Change, now: datetime) -> Change | OutdatedChange:
        current = GitHubPosition.model_validate_json(position)
        with self._open_client(spec, current) as github:
            collector = self._new_collector(github, spec, current, now)
            if not isinstance(collector, ListCollector):
                return _reread_change(github, current, collector, change)
            reread = _reread_change(github, current, collector.plain(), change)
            if isinstance(reread, OutdatedChange):
                return reread
            return refresh_change(spec, change, reread, collector.to_item(_read_entry(github, spec, current, change)))

    @staticmethod
    def item_to_change(item: Item) -> Change | None:
        if "kept" not in item.marks:  # the labels, or a comment
            return None
        if item.id.startswith("issue:"):
            return appeared_change(StoredIssue.model_validate_json(item.marks["kept"]))
        release = StoredRelease.model_validate_json(item.marks["kept"])
        return appeared_change(release) if release.watched else None

    @classmethod
    def current_items(cls, spec: Spec, position: str, items: list[Item]) -> list[Change]:
        if not uses_fields(spec):
            return super().current_items(spec, position, items)
        entry_type = StoredRelease if spec.listing in RELEASE_LISTINGS else StoredIssue
        is_single_issue = bool(GitHubPosition.model_validate_json(position).number)
        entries = entry_type.from_items(items).values()
        return counting_changes(spec, (list_item(spec, entry, is_single_issue) for entry in entries))

    @staticmethod
    def action_prompt(spec: Spec, seen: Callable[[], list[Item]]) -> str:
        return suggestions.action_prompt(
            spec, next((json.loads(item.text) for item in seen() if item.id == LABELS_ITEM_ID), [])
        )

    @staticmethod
    def build_action(spec: Spec, change: Change, verdict: Verdict) -> BaseAction | None:
        return suggestions.build_action(spec, change, verdict)

    @staticmethod
    def task_position(spec: Spec) -> str | None:
        """A baseline omits an issue's comments, so start from an empty position, where they all count as new."""
        repository, number = parse_github_source(spec)
        return GitHubPosition(repository=repository, number=number).model_dump_json() if number else None

    @staticmethod
    def shows_action(action: BaseAction, item: str, snapshot: TaskSnapshot) -> bool | None:
        facts = snapshot.items[item].facts if item in snapshot.items else None
        if not facts:
            return None
        match action:
            case GitHubComment():
                return bool(json.loads(facts["as_read"])["comments"] > action.as_read.comments)
            case Relabel():
                labels = set(map(fold_text, json.loads(facts["labels"])))
                return labels >= set(map(fold_text, action.add)) and labels.isdisjoint(map(fold_text, action.remove))
            case CloseIssue() | ReopenIssue():
                return facts["state"] == action.state
        return None

    @contextmanager
    def _open_client(self, spec: Spec, position: GitHubPosition) -> Iterator[GitHubClient]:
        """Yield a client, and translate any failure in the block into a SourceError."""
        try:
            self.connection.check_target(spec.using, position.repository)
            with GitHubClient(self.connection.api_url, self.read_token(), POLL_TIMEOUT, self.wait_for_turn) as github:
                try:
                    yield github
                except GitHubStatusError as error:
                    if error.status == 404:
                        raise self._not_found_error(github, error, spec, position) from None
                    raise
        except UserError as error:
            raise SourceError(str(error), permanent=True) from None
        except GitHubStatusError as error:
            raise self._source_error(error, spec, position) from None
        except GitHubError as error:
            raise SourceError(str(error)) from None

    def _poll_at(
        self,
        github: GitHubClient,
        spec: Spec,
        start: GitHubPosition,
        seen: Callable[[], list[Item]] | None,
        now: datetime,
    ) -> PollResult:
        """Poll from `start`, or record a baseline if `seen` is None."""
        collector = self._new_collector(github, spec, start, now)
        poller: IssuePoll | ReleasePoll
        if spec.listing in RELEASE_LISTINGS:
            poller = ReleasePoll(github, start, collector, seen or list, now)
        else:
            poller = IssuePoll(github, start, collector, seen or list, now)
        entries: Sequence[StoredEntry] | None = poller.check() if seen else poller.baseline()
        items = None if entries is None else [entry.to_item() for entry in entries]
        if items is not None and isinstance(poller, IssuePoll):
            items += poller.comments_to_store()
        changes = collector.changes
        if spec.then and spec.then.action == "update" and (changes or items is not None):
            # The model may use only labels that exist, so store the repository's labels and attach them to each change.
            labels_json = json.dumps(
                [label.name for label in github.list_all(f"/repos/{start.repository}/labels", Label)]
            )
            if items is None:
                items = seen() if seen else []
            items = [item for item in items if item.id != LABELS_ITEM_ID]
            items.append(Item(id=LABELS_ITEM_ID, text=labels_json))
            changes = [change.model_copy(update={"facts": change.facts | {"known": labels_json}}) for change in changes]
        position = poller.position
        if github.timed_out:
            position = position.replace(page_size=github.page_size, page_size_since=now)
        return PollResult(
            position=position.model_dump_json(exclude_defaults=True),
            summary=None if entries is None else _summarize(spec, position, entries),
            changes=changes,
            filtered=collector.filtered,
            items_to_store=items,
            end_reason=position.ended if spec.until_closed else None,
        )

    def _new_collector(
        self, github: GitHubClient, spec: Spec, position: GitHubPosition, now: datetime
    ) -> ChangeCollector:
        list_own_writes = self.list_own_writes if self.connection.write_token_env else lambda _: ()
        own_writes = GitHubOwnWrites(list_own_writes, position.start, lambda: now - (github.server_time or now))
        collector_type = ListCollector if uses_fields(spec) else ChangeCollector
        return collector_type(spec, bool(position.number), lambda: self._own_login(github), own_writes)

    def _own_login(self, github: GitHubClient) -> str:
        """Return the account whose comment markers are trusted, or "" if the connection lacks a read or write token."""
        if self._login is None:
            has_both_tokens = self.connection.read_token_env and self.connection.write_token_env
            self._login = github.get_login() if has_both_tokens else ""
        return self._login

    def _follow_move(self, github: GitHubClient, spec: Spec, position: GitHubPosition) -> GitHubPosition:
        """Return the position with the new name of a renamed repository, or the new location of a transferred issue."""
        response = github.get(position.api_path)
        number = None
        if position.number:
            issue = response.parse(Issue)
            name = issue.repository_url.rpartition("/repos/")[2].lower()
            number = issue.number
        else:
            name = response.parse(Repository).full_name.lower()
        if not re.fullmatch(REPOSITORY_PATTERN, name):
            raise GitHubError("it has moved, and GitHub does not say where to.")
        try:
            self.connection.check_target(spec.using, name)
        except UserError as error:
            raise UserError(f"{position.name} has moved. {error}") from None
        return position.replace(repository=name, number=number, probes=())

    def _not_found_error(
        self, github: GitHubClient, error: GitHubStatusError, spec: Spec, position: GitHubPosition
    ) -> SourceError:
        """Work out why GitHub returned 404: the resource is missing, the token may not read it, or it is a glitch."""
        if not error.from_api:
            return SourceError(f"{error} That is not GitHub's API. Is the connection's api_url right?", permanent=True)
        if github.get_or_none(f"/repos/{position.repository}", Repository) is None:
            token = self.connection.read_token_env
            access = f"the token in {token} may read it" if token else "the connection has a read_token_env"
            return SourceMissingError(
                f"GitHub has no {position.repository}. Check the spelling and, if it is private, that {access}."
            )
        if position.number and error.path.endswith(position.api_path):
            return SourceMissingError(f"{position.repository} has no #{position.number}, or the token may not read it.")
        return SourceError(
            f"{position.repository} exists, but GitHub answered 404 for its {error.path.rpartition('/')[2]}. "
            f"This may be temporary. {_permission_hint(spec, position)}"
        )

    def _source_error(self, error: GitHubStatusError, spec: Spec, position: GitHubPosition) -> SourceError:
        token = self.connection.read_token_env
        if error.retry_after is not None:
            advice = "" if token else " A read_token_env raises it from 60 to 5,000 requests an hour."
            return SourceRateLimitError(f"GitHub's rate limit is reached.{advice}", wait=error.retry_after)
        match error.status:
            case 401:
                return SourceAuthError(
                    f"GitHub rejected the token in {token}."
                    if token
                    else "GitHub requires a token. Add read_token_env to the connection."
                )
            case 403:  # affects only this repository, so the connection's other watches continue
                return SourceError(f"{error} {_permission_hint(spec, position)}", permanent=True)
            case 410:
                return SourceMissingError(
                    f"{position.name} was deleted, or its repository has issues turned off. {error}"
                )
        return SourceError(str(error))


def _permission_hint(spec: Spec, position: GitHubPosition) -> str:
    pulls = " and Pull requests" if spec.listing == "pulls" else ""
    permission = "Contents" if spec.listing in RELEASE_LISTINGS else f"Issues{pulls}"
    return f"The token needs read access to {permission} of {position.repository}."


def _move_remark(spec: Spec, position: GitHubPosition, moved: GitHubPosition) -> str | None:
    if moved.name == position.name:
        return None
    has_action = spec.then and spec.then.action in MODEL_WRITTEN_ACTIONS
    advice = " To act there, the watch has to be edited to name it." if has_action else ""
    return f"{position.name} is now {moved.name}, and the watch follows it.{advice}"


def _summarize(spec: Spec, position: GitHubPosition, entries: Sequence[StoredEntry]) -> str:
    if issues := [entry for entry in entries if isinstance(entry, StoredIssue)]:
        latest = max(issues, key=lambda issue: issue.number)
        return shorten(f"{'' if position.number else 'Latest: '}{latest.heading} ({latest.status_text})", 300)
    if releases := [entry for entry in entries if isinstance(entry, StoredRelease) and entry.watched]:
        return shorten(f"Latest: {max(releases, key=lambda release: release.published_at).heading}", 300)
    if spec.listing in RELEASE_LISTINGS:
        return "No recent releases"
    return "No recent pull requests" if spec.listing == "pulls" else "No recent issues"


def _reread_change(
    github: GitHubClient, position: GitHubPosition, collector: ChangeCollector, change: Change
) -> Change | OutdatedChange:
    """Read a changed issue, comment or release again. Polling misses deletions, and without `with edits` also edits.

    `collector` must be empty. It describes and filters the item as if the item had just appeared.
    """
    kind, _, id_ = change.item.partition(":")
    comment = re.search(r"#issuecomment-([0-9]+)$", change.link or "")
    root = f"/repos/{position.repository}/{kind}s"
    found = False
    # The preceding poll has already followed any rename of the repository, so a redirect means a transferred issue.
    with suppress(MovedError):
        if kind == "release":
            found = _reread_release(github, f"{root}/{id_}", collector)
        elif position.number in (None, int(id_)) and (issue := github.get_or_none(f"{root}/{id_}", Issue)):
            stored = StoredIssue.from_api(issue, position.repository)
            if comment:
                found = _reread_comment(github, f"{root}/comments/{comment[1]}", stored, collector)
            elif change.kind == "edited":  # polling reports any later change of its state or labels
                return change
            else:
                collector.add_opened_issue(stored)
                found = True
    if not found:
        github.get(f"{root}?per_page=1")  # raises if the 404 was because the token has lost its access
        return OutdatedChange(f"Gone: {'a comment on ' if comment else ''}{change.title}")
    if kind == "release" and change.kind == "edited":
        return change
    if collector.filtered:
        return OutdatedChange(f"{change.title} no longer passes the watch's filters.")
    for current in collector.changes:
        if _content_key(current, bool(comment)) != _content_key(change, bool(comment)):
            return current
    return change


def _read_entry(
    github: GitHubClient, spec: Spec, position: GitHubPosition, change: Change
) -> StoredIssue | StoredRelease:
    kind, _, id_ = change.item.partition(":")
    response = github.get(f"/repos/{position.repository}/{kind}s/{id_}")
    if kind == "release":
        return StoredRelease.from_api(response.parse(Release), spec.listing == "prereleases")
    return StoredIssue.from_api(response.parse(Issue), position.repository)


def _reread_release(github: GitHubClient, path: str, collector: ChangeCollector) -> bool:
    """Add the release to the collector, and return whether it still exists."""
    release = github.get_or_none(path, Release)
    if release is None or release.draft:
        return False
    collector.add_release(StoredRelease.from_api(release, collector.spec.listing == "prereleases"))
    return True


def _reread_comment(github: GitHubClient, path: str, issue: StoredIssue, collector: ChangeCollector) -> bool:
    """Add the comment to the collector, and return whether it still exists."""
    comment = github.get_or_none(path, IssueComment)
    if comment:
        collector.add_comment(issue, comment, edited=False)
    return comment is not None


def _content_key(change: Change, is_comment: bool) -> object:
    """Return a key for comparing title and text, which ignores the line that names the author and labels."""
    if "as_read" in change.facts and not is_comment:
        return IssueSnapshot.model_validate_json(change.facts["as_read"]).wording
    # A waiting card may have a release's tag and name without the dash, or show only the notes that changed.
    return change.title.replace(" – ", " "), change.facts.get("notes") or hash_of(change.new.partition("\n")[2])
