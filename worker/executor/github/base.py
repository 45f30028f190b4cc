"""What every action on GitHub does: check the issue, write once, and look for what it left."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from shared.actions.github.base import IssueAction
from shared.claims import ActionResult
from shared.errors import UserError
from shared.settings import read_secret
from shared.text import shorten
from worker.clients.github.answers import GitHubError, GitHubStatusError, MovedError, NotSentError
from worker.clients.github.client import GitHubClient, since_param
from worker.clients.github.objects import (
    LABEL_EVENTS,
    STATE_EVENTS,
    Issue,
    IssueComment,
    IssueEvent,
    User,
    latest_event,
)
from worker.clients.github.own import GitHubOwnWrites
from worker.executor.base import ACTION_TIMEOUT, REJECTED_STATUSES, ActionHandler

A = TypeVar("A", bound=IssueAction)


class _GitHubHandler(ActionHandler[A]):
    """No redirect is followed: the card named the repository."""

    partly_written = False

    def check_target(self) -> None:
        with self._read_client() as github:
            issue = github.get(self.issue_path).parse(Issue)
            if self.action.verb:  # an undo answers to what we did, whatever was said since
                self._check_unchanged(github, issue)
            self.check_issue(github, issue)

    def act(self) -> ActionResult:
        # A new connection: on a kept one that the server has closed, "not sent" looks like "no answer".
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
        return ActionResult(outcome="done", cause="GitHub shows it.", reference=str(reference)) if reference else None

    def check_issue(self, github: GitHubClient, issue: Issue) -> None:
        """Raise a Problem if this cannot be done to the issue as it is now."""

    @abstractmethod
    def write(self, github: GitHubClient) -> int | None:
        """Returns the id of what it made, if anything."""

    @abstractmethod
    def find_write(self, github: GitHubClient, issue: Issue) -> int | None:
        """The reference, if it is plain that this was done."""

    @property
    def issue_path(self) -> str:
        return f"/repos/{self.action.repository}/issues/{self.action.number}"

    def list_comments(self, github: GitHubClient) -> list[IssueComment]:
        return github.list_all(f"{self.issue_path}/comments", IssueComment, since_param(self.action.as_read.updated_at))

    def list_events(self, github: GitHubClient) -> list[IssueEvent]:
        return github.list_all(f"{self.issue_path}/events", IssueEvent)

    def _check_unchanged(self, github: GitHubClient, issue: Issue) -> None:
        then, name, me = self.action.as_read, self.action.issue, github.get_login()
        if issue.content_hash != then.wording:
            raise UserError(f"{name} was edited after this was proposed.")
        comments = self.list_comments(github)
        ours = [one for one in comments if one.has_marker and _is_own_account(one.user, me)]
        later = any(one.updated_at > then.updated_at for one in comments if one not in ours)
        if later or issue.comments - len(ours) > then.comments:  # the count shows one from the very same second
            raise UserError(f"{name} was commented on after this was proposed.")
        if issue.updated_at > then.updated_at:
            now, events = self.clock(), self.list_events(github)
            own = GitHubOwnWrites(self.own_writes, then.updated_at, lambda: now - (github.server_time or now))
            others = [
                event
                for event in events
                if event.created_at > then.updated_at
                and not (event.actor.login == me and own.is_own_event(name, event, events, me))
            ]
            if event := latest_event(others, *STATE_EVENTS, *LABEL_EVENTS):
                what = "relabelled" if event.label else event.event
                raise UserError(f"{name} was {what} by {event.actor.login} after this was proposed.")

    def _new_client(self) -> GitHubClient:
        return GitHubClient(self.connection.api_url, read_secret(self.connection.write_token_env), ACTION_TIMEOUT)

    @contextmanager
    def _read_client(self) -> Iterator[GitHubClient]:
        try:
            with self._new_client() as github:
                yield github
        except MovedError:
            raise UserError(f"{self.action.issue} has been renamed or moved. Edit the watch to name it anew.") from None
        except GitHubError as error:
            raise UserError(f"{self.action.issue} could not be checked first: {error}") from None


def _is_own_account(author: User, me: str) -> bool:
    """Anyone can copy a marker."""
    return author.login == me if me else author.is_bot
