"""GitHub as a source: a repository's issues, pull requests or releases, or one issue.

One poll: where the repository is now, what changed there, and what a failure means.

Reading one issue, comment or release again. Polling shows no deletion, and without `with edits` no edit.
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
from shared.reading.changes import Change, Item, Verdict
from shared.reading.errors import SourceAuthError, SourceError, SourceMissingError, SourceRateLimitError
from shared.reading.matching import fold_text
from shared.text import shorten
from shared.watches import MODEL_WRITTEN_ACTIONS, Spec


def _reread_change(
    github: GitHubClient, at: GitHubPosition, teller: ChangeCollector, change: Change
) -> Change | OutdatedChange:
    """`teller` is a new one. It describes and filters the item as it would if the item had just appeared."""
    kind, _, id_ = change.item.partition(":")
    comment = re.search(r"#issuecomment-([0-9]+)$", change.link or "")
    root = f"/repos/{at.repository}/{kind}s"
    found = False
    with suppress(MovedError):  # the poll before this has followed a renamed repository, so the issue was transferred
        if kind == "release":
            found = _reread_release(github, f"{root}/{id_}", teller)
        elif at.number in (None, int(id_)) and (issue := github.get_or_none(f"{root}/{id_}", Issue)):
            kept = StoredIssue.from_api(issue, at.repository)
            if comment:
                found = _reread_comment(github, f"{root}/comments/{comment[1]}", kept, teller)
            elif change.kind == "edited":  # polling shows what has happened to its state or labels since
                return change
            else:
                teller.add_opened_issue(kept)
                found = True
    if not found:
        github.get(f"{root}?per_page=1")  # raises if the 404 was for a token that has lost its access
        return OutdatedChange(f"Gone: {'a comment on ' if comment else ''}{change.title}")
    if kind == "release" and change.kind == "edited":
        return change
    if teller.filtered:
        return OutdatedChange(f"{change.title} no longer passes the watch's filters.")
    return next(
        (now for now in teller.changes if _content_key(now, bool(comment)) != _content_key(change, bool(comment))),
        change,
    )


def _reread_release(github: GitHubClient, path: str, teller: ChangeCollector) -> bool:
    release = github.get_or_none(path, Release)
    if release is None or release.draft:
        return False
    teller.compare_release(None, StoredRelease.from_api(release, teller.spec.listing == "prereleases"))
    return True


def _reread_comment(github: GitHubClient, path: str, issue: StoredIssue, teller: ChangeCollector) -> bool:
    comment = github.get_or_none(path, IssueComment)
    if comment:
        teller.add_comment(issue, comment, edited=False)
    return comment is not None


def _content_key(change: Change, is_comment: bool) -> object:
    """The title and text, without the lines that say who wrote or labelled it."""
    if "as_read" in change.facts and not is_comment:
        return IssueSnapshot.model_validate_json(change.facts["as_read"]).wording
    return change.title, change.new.partition("\n")[2]


SMALL_PAGES_DURATION = timedelta(days=1)  # after GitHub has timed out on full ones


class GitHubReader(Reader):
    request_interval = 0.1  # GitHub allows 900 reads a minute
    _login: str | None = None

    def poll(self, spec: Spec, position: str | None, seen: Callable[[], list[Item]], now: datetime) -> PollResult:
        try:
            repository, number = parse_github_source(spec)
        except UserError as problem:
            raise SourceError(str(problem), permanent=True) from None
        at = (
            GitHubPosition.model_validate_json(position)
            if position
            else GitHubPosition(repository=repository, number=number)
        )
        with self._open_client(spec, at) as github:
            if now - at.page_size_since < SMALL_PAGES_DURATION:
                github.page_size = at.page_size
            try:
                return self._poll_at(github, spec, at, cache(seen) if position else None, now)
            except MovedError:
                github.follow_redirects = True
                moved = self._follow_move(github, spec, at)
                poll = self._poll_at(github, spec, moved, cache(seen) if position else None, now)
                return replace(poll, remark=_move_remark(spec, at, moved))

    def read_again(self, spec: Spec, position: str, change: Change, now: datetime) -> Change | OutdatedChange:
        at = GitHubPosition.model_validate_json(position)
        with self._open_client(spec, at) as github:
            return _reread_change(github, at, self._new_collector(github, spec, at, now), change)

    @staticmethod
    def item_to_change(item: Item) -> Change | None:
        if item.id == LABELS_ITEM_ID:
            return None
        if item.id.startswith("issue:"):
            return appeared_change(StoredIssue.model_validate_json(item.marks["kept"]))
        release = StoredRelease.model_validate_json(item.marks["kept"])
        return appeared_change(release) if release.watched else None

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
        """A baseline leaves out an issue's comments. Polled from the beginning of time, they all count as new."""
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
    def _open_client(self, spec: Spec, at: GitHubPosition) -> Iterator[GitHubClient]:
        try:
            self.connection.check_target(spec.using, at.repository)
            with GitHubClient(self.connection.api_url, self.read_token(), POLL_TIMEOUT, self.wait_for_turn) as github:
                try:
                    yield github
                except GitHubStatusError as error:
                    if error.status == 404:
                        raise self._not_found_error(github, error, spec, at) from None
                    raise
        except UserError as problem:
            raise SourceError(str(problem), permanent=True) from None
        except GitHubStatusError as error:
            raise self._source_error(error, spec, at) from None
        except GitHubError as error:
            raise SourceError(str(error)) from None

    def _poll_at(
        self, github: GitHubClient, spec: Spec, at: GitHubPosition, seen: Callable[[], list[Item]] | None, now: datetime
    ) -> PollResult:
        teller = self._new_collector(github, spec, at, now)
        reader: IssuePoll | ReleasePoll
        if spec.listing in RELEASE_LISTINGS:
            reader = ReleasePoll(github, at, teller, seen or list, now)
        else:
            reader = IssuePoll(github, at, teller, seen or list)
        kept: Sequence[StoredEntry] | None = reader.check() if seen else reader.baseline()
        keep = None if kept is None else [one.to_item() for one in kept]
        changes = teller.changes
        if spec.then and spec.then.action == "update" and (changes or keep is not None):
            known = json.dumps([label.name for label in github.list_all(f"/repos/{at.repository}/labels", Label)])
            keep = [item for item in (seen() if keep is None and seen else keep or []) if item.id != LABELS_ITEM_ID]
            keep.append(Item(id=LABELS_ITEM_ID, text=known))
            changes = [change.model_copy(update={"facts": change.facts | {"known": known}}) for change in changes]
        position = reader.position
        if github.timed_out:
            position = position.replace(page_size=github.page_size, page_size_since=now)
        return PollResult(
            position=position.model_dump_json(exclude_defaults=True),
            summary=None if kept is None else _summarize(spec, position, kept),
            changes=changes,
            filtered=teller.filtered,
            items_to_store=keep,
            end_reason=position.ended if spec.until_closed else None,
        )

    def _new_collector(self, github: GitHubClient, spec: Spec, at: GitHubPosition, now: datetime) -> ChangeCollector:
        written = self.list_own_writes if self.connection.write_token_env else lambda _: ()
        own = GitHubOwnWrites(written, at.start, lambda: now - (github.server_time or now))
        return ChangeCollector(spec, bool(at.number), lambda: self._own_login(github), own)

    def _own_login(self, github: GitHubClient) -> str:
        """The account of a connection that can write, whose markers are trusted."""
        if self._login is None:
            both = self.connection.read_token_env and self.connection.write_token_env
            self._login = github.get_login() if both else ""
        return self._login

    def _follow_move(self, github: GitHubClient, spec: Spec, at: GitHubPosition) -> GitHubPosition:
        """Where a renamed repository or a transferred issue is now."""
        answer = github.get(at.api_path)
        number = None
        if at.number:
            issue = answer.parse(Issue)
            name = issue.repository_url.rpartition("/repos/")[2].lower()
            number = issue.number
        else:
            name = answer.parse(Repository).full_name.lower()
        if not re.fullmatch(REPOSITORY_PATTERN, name):
            raise GitHubError("it has moved, and GitHub does not say where to.")
        try:
            self.connection.check_target(spec.using, name)
        except UserError as problem:
            raise UserError(f"{at.name} has moved. {problem}") from None
        return at.replace(repository=name, number=number, probes=())

    def _not_found_error(
        self, github: GitHubClient, error: GitHubStatusError, spec: Spec, at: GitHubPosition
    ) -> SourceError:
        """GitHub answers 404 for what is absent, for what the token may not read, and at times by mistake."""
        if not error.from_api:
            return SourceError(f"{error} That is not GitHub's API. Is the connection's api_url right?", permanent=True)
        if github.get_or_none(f"/repos/{at.repository}", Repository) is None:
            token = self.connection.read_token_env
            access = f"the token in {token} may read it" if token else "the connection has a read_token_env"
            return SourceMissingError(
                f"GitHub has no {at.repository}. Check the spelling and, if it is private, that {access}."
            )
        if at.number and error.path.endswith(at.api_path):
            return SourceMissingError(f"{at.repository} has no #{at.number}, or the token may not read it.")
        return SourceError(
            f"{at.repository} exists, but GitHub answered 404 for its {error.path.rpartition('/')[2]}. "
            f"That may pass. {_permission_hint(spec, at)}"
        )

    def _source_error(self, error: GitHubStatusError, spec: Spec, at: GitHubPosition) -> SourceError:
        token = self.connection.read_token_env
        if error.retry_after is not None:
            advice = "" if token else " A read_token_env raises it from 60 to 5,000 requests an hour."
            return SourceRateLimitError(f"GitHub's rate limit is reached.{advice}", wait=error.retry_after)
        match error.status:
            case 401:
                return SourceAuthError(
                    f"GitHub rejected the token in {token}." if token else "GitHub wants a read_token_env."
                )
            case 403:  # about this repository alone, so the connection's other watches go on
                return SourceError(f"{error} {_permission_hint(spec, at)}", permanent=True)
            case 410:
                return SourceMissingError(f"{at.name} was deleted, or its repository has issues turned off. {error}")
        return SourceError(str(error))


def _permission_hint(spec: Spec, at: GitHubPosition) -> str:
    pulls = " and Pull requests" if spec.listing == "pulls" else ""
    need = "Contents" if spec.listing in RELEASE_LISTINGS else f"Issues{pulls}"
    return f"The token needs read access to {need} of {at.repository}."


def _move_remark(spec: Spec, at: GitHubPosition, moved: GitHubPosition) -> str | None:
    if moved.name == at.name:
        return None
    acts = spec.then and spec.then.action in MODEL_WRITTEN_ACTIONS
    advice = " To act there, the watch has to be edited to name it." if acts else ""
    return f"{at.name} is now {moved.name}, and the watch follows it.{advice}"


def _summarize(spec: Spec, at: GitHubPosition, kept: Sequence[StoredEntry]) -> str:
    if issues := [one for one in kept if isinstance(one, StoredIssue)]:
        issue = max(issues, key=lambda one: one.number)
        return shorten(f"{'' if at.number else 'Latest: '}{issue.heading} ({issue.status_text})", 300)
    if releases := [one for one in kept if isinstance(one, StoredRelease) and one.watched]:
        return shorten(f"Latest: {max(releases, key=lambda one: one.published_at).title}", 300)
    what = "releases" if spec.listing in RELEASE_LISTINGS else "pull requests" if spec.listing == "pulls" else "issues"
    return f"No recent {what}"
