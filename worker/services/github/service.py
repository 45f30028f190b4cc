"""One poll: where the repository is now, what changed there, and what a failure means."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache

from shared.actions import Action
from shared.changes import Change, Verdict
from shared.connections.github import RELEASES, REPOSITORY, address
from shared.errors import Problem
from shared.text import shorten
from shared.watches import BY_MODEL, Spec
from worker.clients.github.answers import Declined, GithubError, Moved
from worker.clients.github.client import Client
from worker.clients.github.objects import Issue, Label, Repository
from worker.clients.github.own import OwnWrites
from worker.failures import Missing, Refusal, Throttled, Unreadable
from worker.services.base import DEADLINE, Outdated, Poll, Service
from worker.services.github import rereading, suggesting
from worker.services.github.issues import Issues
from worker.services.github.kept import LABELS, Kept, KeptIssue, KeptRelease, Position
from worker.services.github.releases import Releases
from worker.services.github.telling import Teller, as_new
from worker.sources.base import Item

SMALL_PAGES_FOR = timedelta(days=1)  # after GitHub has timed out on full ones


class Github(Service):
    spacing = 0.1  # GitHub allows 900 reads a minute
    _login: str | None = None

    def poll(self, spec: Spec, position: str | None, seen: Callable[[], list[Item]], now: datetime) -> Poll:
        try:
            repository, number = address(spec)
        except Problem as problem:
            raise Unreadable(str(problem), hopeless=True) from None
        at = Position.model_validate_json(position) if position else Position(repository=repository, number=number)
        with self._client(spec, at) as github:
            if now - at.page_size_since < SMALL_PAGES_FOR:
                github.page_size = at.page_size
            try:
                return self._read(github, spec, at, cache(seen) if position else None, now)
            except Moved:
                github.follows = True
                moved = self._find(github, spec, at)
                poll = self._read(github, spec, moved, cache(seen) if position else None, now)
                return replace(poll, remark=_remark(spec, at, moved))

    def read_again(self, spec: Spec, position: str, change: Change, now: datetime) -> Change | Outdated:
        at = Position.model_validate_json(position)
        with self._client(spec, at) as github:
            return rereading.read_again(github, at, self._teller(github, spec, at, now), change)

    @staticmethod
    def as_change(item: Item) -> Change | None:
        if item.id == LABELS:
            return None
        if item.id.startswith("issue:"):
            return as_new(KeptIssue.model_validate_json(item.marks["kept"]))
        release = KeptRelease.model_validate_json(item.marks["kept"])
        return as_new(release) if release.watched else None

    @staticmethod
    def offer(spec: Spec, seen: Callable[[], list[Item]]) -> str:
        return suggesting.offer(spec, next((json.loads(item.text) for item in seen() if item.id == LABELS), []))

    @staticmethod
    def action(spec: Spec, change: Change, verdict: Verdict) -> Action | None:
        return suggesting.action(spec, change, verdict)

    @contextmanager
    def _client(self, spec: Spec, at: Position) -> Iterator[Client]:
        try:
            self.connection.check_target(spec.using, at.repository)
            with Client(self.connection.api_url, self.token(), DEADLINE, self.turn) as github:
                try:
                    yield github
                except Declined as error:
                    if error.status == 404:
                        raise self._not_found(github, error, spec, at) from None
                    raise
        except Problem as problem:
            raise Unreadable(str(problem), hopeless=True) from None
        except Declined as error:
            raise self._failure(error, spec, at) from None
        except GithubError as error:
            raise Unreadable(str(error)) from None

    def _read(
        self, github: Client, spec: Spec, at: Position, seen: Callable[[], list[Item]] | None, now: datetime
    ) -> Poll:
        teller = self._teller(github, spec, at, now)
        reader: Issues | Releases
        if spec.listing in RELEASES:
            reader = Releases(github, at, teller, seen or list, now)
        else:
            reader = Issues(github, at, teller, seen or list)
        kept: Sequence[Kept] | None = reader.check() if seen else reader.baseline()
        keep, changes = None if kept is None else [one.item() for one in kept], teller.changes
        if spec.then and spec.then.action == "update" and (changes or keep is not None):
            known = json.dumps([label.name for label in github.all(f"/repos/{at.repository}/labels", Label)])
            keep = [item for item in (seen() if keep is None and seen else keep or []) if item.id != LABELS]
            keep.append(Item(id=LABELS, text=known))
            changes = [change.model_copy(update={"facts": change.facts | {"known": known}}) for change in changes]
        position = reader.position
        if github.timed_out:
            position = position.but(page_size=github.page_size, page_size_since=now)
        return Poll(
            position=position.model_dump_json(exclude_defaults=True),
            summary=None if kept is None else _summary(spec, position, kept),
            changes=changes,
            filtered=teller.filtered,
            keep=keep,
            ended=position.ended if spec.until_closed else None,
        )

    def _teller(self, github: Client, spec: Spec, at: Position, now: datetime) -> Teller:
        written = self.written if self.connection.write_token_env else lambda _: ()
        own = OwnWrites(written, at.start, lambda: now - (github.began or now))
        return Teller(spec, bool(at.number), lambda: self._me(github), own)

    def _me(self, github: Client) -> str:
        """The account of a connection that can write, whose markers are trusted."""
        if self._login is None:
            both = self.connection.read_token_env and self.connection.write_token_env
            self._login = github.login() if both else ""
        return self._login

    def _find(self, github: Client, spec: Spec, at: Position) -> Position:
        """Where a renamed repository or a transferred issue is now."""
        answer, number = github.get(at.path), None
        if at.number:
            issue = answer.read(Issue)
            name, number = issue.repository_url.rpartition("/repos/")[2].lower(), issue.number
        else:
            name = answer.read(Repository).full_name.lower()
        if not re.fullmatch(REPOSITORY, name):
            raise GithubError("it has moved, and GitHub does not say where to.")
        try:
            self.connection.check_target(spec.using, name)
        except Problem as problem:
            raise Problem(f"{at.name} has moved. {problem}") from None
        return at.but(repository=name, number=number, probes=())

    def _not_found(self, github: Client, error: Declined, spec: Spec, at: Position) -> Unreadable:
        """GitHub answers 404 for what is absent, for what the token may not read, and at times by mistake."""
        if not error.from_api:
            return Unreadable(f"{error} That is not GitHub's API. Is the connection's api_url right?", hopeless=True)
        if github.find(f"/repos/{at.repository}", Repository) is None:
            token = self.connection.read_token_env
            access = f"the token in {token} may read it" if token else "the connection has a read_token_env"
            return Missing(f"GitHub has no {at.repository}. Check the spelling and, if it is private, that {access}.")
        if at.number and error.path.endswith(at.path):
            return Missing(f"{at.repository} has no #{at.number}, or the token may not read it.")
        return Unreadable(
            f"{at.repository} exists, but GitHub answered 404 for its {error.path.rpartition('/')[2]}. "
            f"That may pass. {_needed_access(spec, at)}"
        )

    def _failure(self, error: Declined, spec: Spec, at: Position) -> Unreadable:
        token = self.connection.read_token_env
        if error.wait is not None:
            advice = "" if token else " A read_token_env raises it from 60 to 5,000 requests an hour."
            return Throttled(f"GitHub's rate limit is reached.{advice}", wait=error.wait)
        match error.status:
            case 401:
                return Refusal(f"GitHub rejected the token in {token}." if token else "GitHub wants a read_token_env.")
            case 403:  # about this repository alone, so the connection's other watches go on
                return Unreadable(f"{error} {_needed_access(spec, at)}", hopeless=True)
            case 410:
                return Missing(f"{at.name} was deleted, or its repository has issues turned off. {error}")
        return Unreadable(str(error))


def _needed_access(spec: Spec, at: Position) -> str:
    pulls = " and Pull requests" if spec.listing == "pulls" else ""
    need = "Contents" if spec.listing in RELEASES else f"Issues{pulls}"
    return f"The token needs read access to {need} of {at.repository}."


def _remark(spec: Spec, at: Position, moved: Position) -> str | None:
    if moved.name == at.name:
        return None
    acts = spec.then and spec.then.action in BY_MODEL
    advice = " To act there, the watch has to be edited to name it." if acts else ""
    return f"{at.name} is now {moved.name}, and the watch follows it.{advice}"


def _summary(spec: Spec, at: Position, kept: Sequence[Kept]) -> str:
    if issues := [one for one in kept if isinstance(one, KeptIssue)]:
        issue = max(issues, key=lambda one: one.number)
        return shorten(f"{'' if at.number else 'Latest: '}{issue.heading} ({issue.standing})", 300)
    if releases := [one for one in kept if isinstance(one, KeptRelease) and one.watched]:
        return shorten(f"Latest: {max(releases, key=lambda one: one.published_at).title}", 300)
    what = "releases" if spec.listing in RELEASES else "pull requests" if spec.listing == "pulls" else "issues"
    return f"No recent {what}"
