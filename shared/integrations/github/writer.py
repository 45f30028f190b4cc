"""Carry out approved actions on a GitHub issue or pull request.

Each handler checks that the issue is unchanged, writes once, and can later look for its write if the outcome was
unknown. Comments carry a marker for that. Label and state changes cannot, so the issue's events are used instead.
"""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar
from urllib.parse import quote

from shared.action_handler import ACTION_TIMEOUT, REJECTED_STATUSES, ActionHandler
from shared.errors import UserError
from shared.integrations.github.actions import (
    DeleteGitHubComment,
    GitHubComment,
    IssueAction,
    IssueStateAction,
    LabelAction,
)
from shared.integrations.github.client import (
    GitHubClient,
    GitHubError,
    GitHubStatusError,
    MovedError,
    NotSentError,
    since_param,
)
from shared.integrations.github.client.models import (
    LABEL_EVENTS,
    STATE_EVENTS,
    HasId,
    Issue,
    IssueComment,
    IssueEvent,
    User,
    comment_marker,
    latest_event,
)
from shared.integrations.github.client.own_writes import GitHubOwnWrites
from shared.protocol.claims import ActionResult
from shared.settings import read_secret
from shared.text import shorten

A = TypeVar("A", bound=IssueAction)


class _GitHubHandler(ActionHandler[A]):
    """The steps that all GitHub actions share. Redirects are never followed, because the card named the repository."""

    partly_written = False  # set once one of several requests has succeeded

    def check_target(self) -> None:
        with self._read_client() as github:
            issue = github.get(self.issue_path).parse(Issue)
            if self.action.verb:  # an undo has no verb, and applies even if the issue has changed since
                self._check_unchanged(github, issue)
            self.check_issue(github, issue)

    def act(self) -> ActionResult:
        # Always use a new connection. If the server had closed a reused one, we could not tell whether the request was
        # sent.
        with self._new_client() as github:
            try:
                return ActionResult(outcome="done", reference=str(self.write(github) or self.action.number))
            except GitHubError as error:
                cause = shorten(str(error)[0].upper() + str(error)[1:], 400)
                if self.partly_written:
                    return ActionResult(outcome="unknown", cause=f"Only a part is known to be done. {cause}")
                refused = isinstance(error, NotSentError) or (
                    isinstance(error, GitHubStatusError) and error.status in REJECTED_STATUSES
                )
                return ActionResult(outcome="not done" if refused else "unknown", cause=cause)

    def find_marker(self) -> ActionResult | None:
        with self._read_client() as github:
            reference = self.find_write(github, github.get(self.issue_path).parse(Issue))
        return (
            ActionResult(outcome="done", cause="It was found on GitHub.", reference=str(reference))
            if reference
            else None
        )

    def check_issue(self, github: GitHubClient, issue: Issue) -> None:
        """Raise UserError if the action cannot be applied to the issue in its current state."""

    @abstractmethod
    def write(self, github: GitHubClient) -> int | None:
        """Perform the write. Return the id of what it created, if anything."""

    @abstractmethod
    def find_write(self, github: GitHubClient, issue: Issue) -> int | None:
        """Return the action's reference if GitHub clearly shows that it was done, and otherwise None."""

    @property
    def issue_path(self) -> str:
        return f"/repos/{self.action.repository}/issues/{self.action.number}"

    def list_comments(self, github: GitHubClient) -> list[IssueComment]:
        return github.list_all(f"{self.issue_path}/comments", IssueComment, since_param(self.action.as_read.updated_at))

    def list_events(self, github: GitHubClient) -> list[IssueEvent]:
        return github.list_all(f"{self.issue_path}/events", IssueEvent)

    def _check_unchanged(self, github: GitHubClient, issue: Issue) -> None:
        """Raise UserError if anyone else has changed or commented on the issue since the action was drafted."""
        snapshot = self.action.as_read
        name = self.action.issue
        own_login = github.get_login()
        if issue.content_hash != snapshot.wording:
            raise UserError(f"{name} was edited after this was proposed.")
        comments = self.list_comments(github)
        own_comments = [
            comment for comment in comments if comment.has_marker and _is_own_account(comment.user, own_login)
        ]
        has_newer_comment = any(
            comment.updated_at > snapshot.updated_at for comment in comments if comment not in own_comments
        )
        # Timestamps are in whole seconds, so only the count reveals a comment from the same second.
        if has_newer_comment or issue.comments - len(own_comments) > snapshot.comments:
            raise UserError(f"{name} was commented on after this was proposed.")
        if issue.updated_at > snapshot.updated_at:
            now = self.clock()
            events = self.list_events(github)
            own_writes = GitHubOwnWrites(
                self.own_writes, snapshot.updated_at, lambda: now - (github.server_time or now)
            )
            other_events = [
                event
                for event in events
                if event.created_at > snapshot.updated_at
                and not (event.actor.login == own_login and own_writes.is_own_event(name, event, events, own_login))
            ]
            if event := latest_event(other_events, *STATE_EVENTS, *LABEL_EVENTS):
                verb = "relabelled" if event.label else event.event
                raise UserError(f"{name} was {verb} by {event.actor.login} after this was proposed.")

    def _new_client(self) -> GitHubClient:
        return GitHubClient(self.connection.api_url, read_secret(self.connection.write_token_env), ACTION_TIMEOUT)

    @contextmanager
    def _read_client(self) -> Iterator[GitHubClient]:
        try:
            with self._new_client() as github:
                yield github
        except MovedError:
            raise UserError(
                f"{self.action.issue} has been renamed or moved. Edit the watch to use its new name."
            ) from None
        except GitHubError as error:
            raise UserError(f"{self.action.issue} could not be checked first: {error}") from None


def _is_own_account(author: User, own_login: str) -> bool:
    """Return whether we are the author. A marker alone proves nothing, because anyone can copy it."""
    return author.login == own_login if own_login else author.is_bot


class IssueCommentHandler(_GitHubHandler[GitHubComment]):
    def write(self, github: GitHubClient) -> int:
        body = self.action.text + comment_marker(self.grant.jti)
        return github.write("POST", f"{self.issue_path}/comments", {"body": body}).parse(HasId).id

    def find_write(self, github: GitHubClient, issue: Issue) -> int | None:
        own_login = github.get_login()
        marker = comment_marker(self.grant.jti).strip()
        own_comments = (comment for comment in self.list_comments(github) if _is_own_account(comment.user, own_login))
        return next((comment.id for comment in own_comments if comment.body.rstrip().endswith(marker)), None)


class DeleteCommentHandler(_GitHubHandler[DeleteGitHubComment]):
    @property
    def comment_path(self) -> str:
        return f"/repos/{self.action.repository}/issues/comments/{self.action.comment}"

    def check_issue(self, github: GitHubClient, issue: Issue) -> None:
        if (comment := github.get_or_none(self.comment_path, IssueComment)) is None:
            raise UserError("The comment is gone already.")
        if not comment.has_marker or comment.body.rstrip().rpartition("\n")[0].split() != self.action.text.split():
            raise UserError("The comment was edited after it was posted, so it no longer matches the card.")

    def write(self, github: GitHubClient) -> None:
        github.write("DELETE", self.comment_path)

    def find_write(self, github: GitHubClient, issue: Issue) -> int | None:
        return None if github.get_or_none(self.comment_path, HasId) else issue.number


class LabelHandler(_GitHubHandler[LabelAction]):
    def check_issue(self, github: GitHubClient, issue: Issue) -> None:
        current_labels = {label.name.casefold() for label in issue.labels}
        for label in self.action.add:
            if label.casefold() in current_labels:
                raise UserError(f"{self.action.issue} has the label “{label}” already.")
            if not github.get_or_none(f"/repos/{self.action.repository}/labels/{quote(label, safe='')}", HasId):
                raise UserError(f"{self.action.repository} has no label “{label}”.")  # GitHub would create it
        for label in self.action.remove:
            if label.casefold() not in current_labels:
                raise UserError(f"{self.action.issue} does not have the label “{label}”.")

    def write(self, github: GitHubClient) -> None:
        """Add and remove labels separately. Replacing them all at once could remove one that someone has just added."""
        if self.action.add:
            github.write("POST", f"{self.issue_path}/labels", {"labels": list(self.action.add)})
            self.partly_written = True
        for label in self.action.remove:
            github.write("DELETE", f"{self.issue_path}/labels/{quote(label, safe='')}")
            self.partly_written = True

    def find_write(self, github: GitHubClient, issue: Issue) -> int | None:
        events = self.list_events(github)
        own_login = github.get_login()
        wanted = dict.fromkeys(self.action.add, "labeled") | dict.fromkeys(self.action.remove, "unlabeled")
        done = all(
            _is_own_event(latest_event(events, *LABEL_EVENTS, label=label), kind, own_login)
            for label, kind in wanted.items()
        )
        return issue.number if done else None


class IssueStateHandler(_GitHubHandler[IssueStateAction]):
    def check_issue(self, github: GitHubClient, issue: Issue) -> None:
        if issue.merged or issue.state == self.action.state:
            raise UserError(f"{self.action.issue} is {'merged' if issue.merged else issue.state} already.")

    def write(self, github: GitHubClient) -> None:
        reason = {"state_reason": self.action.reason} if self.action.state == "closed" and self.action.reason else {}
        github.write("PATCH", self.issue_path, {"state": self.action.state, **reason})

    def find_write(self, github: GitHubClient, issue: Issue) -> int | None:
        wanted = "closed" if self.action.state == "closed" else "reopened"
        last_event = latest_event(self.list_events(github), *STATE_EVENTS)
        return issue.number if _is_own_event(last_event, wanted, github.get_login()) else None


def _is_own_event(last: IssueEvent | None, wanted: str, own_login: str) -> bool:
    """Return whether the last event is the wanted one and is ours.

    The issue was not in that state before the claim, so such an event can only come from this action.
    """
    return last is not None and (last.event, last.actor.login) == (wanted, own_login)


HANDLERS: dict[str, type[ActionHandler[Any]]] = {
    "github_comment": IssueCommentHandler,
    "github_undo_comment": DeleteCommentHandler,
    **dict.fromkeys(("github_label", "github_undo_label"), LabelHandler),
    **dict.fromkeys(("github_close", "github_reopen", "github_undo_close", "github_undo_reopen"), IssueStateHandler),
}
