"""What every action on GitHub does: check the issue, write once, and look for what it left."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from shared.actions.github.base import OnIssue
from shared.claims import Result
from shared.errors import Problem
from shared.settings import secret
from shared.text import shorten
from worker.clients.github.answers import Declined, GithubError, Moved, NotSent
from worker.clients.github.client import Client, since
from worker.clients.github.objects import LABELLING, SWITCHING, Event, Issue, IssueComment, User, latest
from worker.clients.github.own import OwnWrites
from worker.executor.base import REFUSALS, TIMEOUT, Performer

A = TypeVar("A", bound=OnIssue)


class OnGithub(Performer[A]):
    """No redirect is followed: the card named the repository."""

    wrote = False

    def check_target(self) -> None:
        with self._reading() as github:
            issue = github.get(self.path).read(Issue)
            if self.action.verb:  # an undo answers to what we did, whatever was said since
                self._check_as_read(github, issue)
            self.check(github, issue)

    def act(self) -> Result:
        # A new connection: on a kept one that the server has closed, "not sent" looks like "no answer".
        with self._client() as github:
            try:
                return Result(outcome="done", reference=str(self.write(github) or self.action.number))
            except GithubError as error:
                cause = shorten(str(error)[0].upper() + str(error)[1:], 400)
                if self.wrote:
                    return Result(outcome="unknown", cause=f"Only a part is known to be done. {cause}")
                refused = isinstance(error, NotSent) or (isinstance(error, Declined) and error.status in REFUSALS)
                return Result(outcome="not done" if refused else "unknown", cause=cause)

    def find_marker(self) -> Result | None:
        with self._reading() as github:
            reference = self.find(github, github.get(self.path).read(Issue))
        return Result(outcome="done", cause="GitHub shows it.", reference=str(reference)) if reference else None

    def check(self, github: Client, issue: Issue) -> None:
        """Raise a Problem if this cannot be done to the issue as it is now."""

    @abstractmethod
    def write(self, github: Client) -> int | None:
        """Returns the id of what it made, if anything."""

    @abstractmethod
    def find(self, github: Client, issue: Issue) -> int | None:
        """The reference, if it is plain that this was done."""

    @property
    def path(self) -> str:
        return f"/repos/{self.action.repository}/issues/{self.action.number}"

    def comments(self, github: Client) -> list[IssueComment]:
        return github.all(f"{self.path}/comments", IssueComment, since(self.action.as_read.updated_at))

    def events(self, github: Client) -> list[Event]:
        return github.all(f"{self.path}/events", Event)

    def _check_as_read(self, github: Client, issue: Issue) -> None:
        then, name, me = self.action.as_read, self.action.issue, github.login()
        if issue.wording != then.wording:
            raise Problem(f"{name} was edited after this was proposed.")
        comments = self.comments(github)
        ours = [one for one in comments if one.marked and is_us(one.user, me)]
        later = any(one.updated_at > then.updated_at for one in comments if one not in ours)
        if later or issue.comments - len(ours) > then.comments:  # the count shows one from the very same second
            raise Problem(f"{name} was commented on after this was proposed.")
        if issue.updated_at > then.updated_at:
            now, events = self.clock(), self.events(github)
            own = OwnWrites(self.written, then.updated_at, lambda: now - (github.began or now))
            others = [
                event
                for event in events
                if event.created_at > then.updated_at
                and not (event.actor.login == me and own.made(name, event, events, me))
            ]
            if event := latest(others, *SWITCHING, *LABELLING):
                what = "relabelled" if event.label else event.event
                raise Problem(f"{name} was {what} by {event.actor.login} after this was proposed.")

    def _client(self) -> Client:
        return Client(self.connection.api_url, secret(self.connection.write_token_env), TIMEOUT)

    @contextmanager
    def _reading(self) -> Iterator[Client]:
        try:
            with self._client() as github:
                yield github
        except Moved:
            raise Problem(f"{self.action.issue} has been renamed or moved. Edit the watch to name it anew.") from None
        except GithubError as error:
            raise Problem(f"{self.action.issue} could not be checked first: {error}") from None


def is_us(author: User, me: str) -> bool:
    """Anyone can copy a marker."""
    return author.login == me if me else author.bot
