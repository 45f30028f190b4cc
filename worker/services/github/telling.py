"""What happened, as changes, sorted by the watch's filters. Decisions only: nothing here asks GitHub."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from shared.changes import Change
from shared.text import shorten
from shared.watches import Spec
from worker.clients.github.objects import LABELLING, Event, IssueComment, Named, User, latest
from worker.clients.github.own import OwnWrites
from worker.matching import folded, has_any, is_ignored
from worker.services.github.kept import Kept, KeptIssue, KeptRelease, plain, web

TRUSTED = ("OWNER", "MEMBER", "COLLABORATOR")
ONCE_KEPT = 3000  # characters; the first release stored no more of a description


def as_new(kept: KeptIssue | KeptRelease, lead: str = "") -> Change:
    if isinstance(kept, KeptRelease):
        lead = lead or f"{'Pre-release' if kept.prerelease else 'Release'} by {kept.author.login}"
    else:
        labels = f", labelled {', '.join(kept.labels)}" if kept.labels else ""
        lead = f"{lead}{kept.noun.capitalize()} by {kept.author.login}{labels}"
    return _change(kept, kind="appeared", new=f"{lead}\n{kept.body}".strip(), robot=kept.author.bot)


@dataclass
class Teller:
    spec: Spec
    single: bool
    me: Callable[[], str]  # the account that Watchgate acts as, if that is known
    own: OwnWrites
    changes: list[Change] = field(default_factory=list)
    filtered: list[Change] = field(default_factory=list)

    def release(self, before: KeptRelease | None, release: KeptRelease) -> None:
        if before is None:
            self._add(release, as_new(release), release.author, release.watched)
        elif before.prerelease and not release.prerelease:
            self._add(release, as_new(release, "Release, until now a pre-release"), release.author)
        elif release.watched and self.spec.edits:
            self._wording(before, release)

    def opened(self, issue: KeptIssue) -> None:
        self._add(issue, as_new(issue), issue.author)

    def unexplained(self, issue: KeptIssue) -> None:
        """For an update that left no event and no comment, of an issue whose earlier description is not known."""
        new = f"Updated, perhaps in its description\n{issue.body}".strip()
        self._add(issue, _change(issue, kind="edited", new=new))

    def issue(
        self, before: KeptIssue, issue: KeptIssue, events: Callable[[], list[Event]], closer: User | None
    ) -> None:
        detailed = self.single or self.spec.edits
        gained = self._wanted(issue.labels) and not self._wanted(before.labels)
        if gained or (detailed and before.labels != issue.labels):
            moved = self._wanted(issue.labels) if gained else sorted({*before.labels} ^ {*issue.labels})
            kinds = {label: "labeled" if label in issue.labels else "unlabeled" for label in moved}
            theirs = [label for label, kind in kinds.items() if not self._is_ours(issue, events, kind, label)]
            if others := [_actor(latest(events(), *LABELLING, label=label)) for label in theirs]:
                old, new = (f"Labels: {', '.join(one.labels) or 'none'}" for one in (before, issue))
                if gained:  # a bot may have labelled it, but a person may have written it
                    self._add(issue, as_new(issue, f"Labelled {theirs[0]}{_by(others[0])}\n"), issue.author)
                else:
                    change = _change(issue, kind="edited", old=old, new=f"{new} (changed{_by(others[0])})")
                    self._add(issue, change, others[0], labels=before.labels)
        if detailed:
            self._wording(before, issue)
        if before.state != issue.state:
            reopened = issue.state == "open"
            kind = "reopened" if reopened else "closed"
            if issue.state == "merged" or not self._is_ours(issue, events, kind):
                actor = (not reopened and closer) or _actor(latest(events(), kind))
                new = ("reopened" if reopened else issue.standing) + _by(actor)
                change = _change(issue, kind="edited", old=before.state, new=new)
                if self.spec.until_closed and not reopened:  # what the watch waited for, whatever its filters
                    self.changes.append(change.model_copy(update={"robot": bool(actor and actor.bot)}))
                else:
                    self._add(issue, change, actor, labels=before.labels)

    def comment(self, issue: KeptIssue, comment: IssueComment, edited: bool) -> None:
        user = comment.user
        # Anyone can copy a marker, so a stranger's hides nothing.
        ours = comment.marked and (comment.author_association in TRUSTED or user.bot or user.login == self.me())
        if ours or (edited and not self.spec.edits):
            return
        lead = f"{'Edited comment' if edited else 'Comment'} by {user.login}"
        change = _change(issue, kind="edited" if edited else "appeared", new=f"{lead}\n{plain(comment.body)}".strip())
        change = change.model_copy(update={"link": web(comment.html_url), "robot": comment.marked})
        self._add(issue, change, user, sender=user)

    def _wording(self, before: Kept, after: Kept) -> None:
        if before.title != after.title:
            self._add(after, _change(after, kind="edited", old=f"Title: {before.title}", new=f"Title: {after.title}"))
        if not self.spec.edits:
            return
        if before.body == after.body:
            return
        if before.body == shorten(after.body, ONCE_KEPT):
            if before.title == after.title and _digest(before) != _digest(after):
                new = f"Description edited, beyond the part that was kept\n{after.body}"
                self._add(after, _change(after, kind="edited", new=new))
            return
        old, new_lines = dict.fromkeys(before.body.splitlines()), dict.fromkeys(after.body.splitlines())
        gone = "\n".join(line for line in old if line not in new_lines)
        come = "\n".join(line for line in new_lines if line not in old)
        self._add(after, _change(after, kind="edited", old=gone, new=f"Description edited\n{come}".strip()))

    def _add(
        self,
        about: Kept,
        change: Change,
        actor: User | None = None,
        wanted: bool = True,
        labels: tuple[str, ...] = (),
        sender: User | None = None,
    ) -> None:
        spec = self.spec
        sender = sender or (None if self.single else about.author)
        passes = (
            wanted
            and not (spec.new_only and change.kind != "appeared")
            and not (spec.labels and not self._wanted((*labels, *getattr(about, "labels", ()))))
            and not (spec.senders and sender and _login(sender.login) not in map(_login, spec.senders))
            and not (spec.subjects and not has_any(about.title, spec.subjects))
            and not is_ignored(change.new if self.single else f"{change.title} {change.new}", spec.ignore)
        )
        if not passes:
            self.filtered.append(change)
            return
        robot = change.robot or bool(actor and actor.bot)
        self.changes.append(change.model_copy(update={"robot": robot}))

    def _wanted(self, labels: Iterable[str]) -> list[str]:
        return [label for label in labels if folded(label) in map(folded, self.spec.labels)]

    def _is_ours(
        self, issue: KeptIssue, events: Callable[[], list[Event]], kind: str, label: str | None = None
    ) -> bool:
        name = f"{issue.repository}#{issue.number}"
        if not self.own.touched(name):
            return False
        event = latest(events(), kind, label=label)
        if event is None:  # GitHub lists it a moment after the issue shows its effect
            named = Named(name=label) if label else None
            event = Event(id=0, event=kind, actor=User(), created_at=issue.as_read.updated_at, label=named)
        return self.own.made(name, event, events(), self.me())


def _change(kept: Kept, **fields: object) -> Change:
    title, facts = (kept.heading, kept.facts) if isinstance(kept, KeptIssue) else (kept.title, {})
    return Change.model_validate({"title": title, "link": kept.link, "item": kept.id, "facts": facts} | fields)


def _digest(kept: Kept) -> str:
    return kept.as_read.wording if isinstance(kept, KeptIssue) else ""


def _actor(event: Event | None) -> User | None:
    return event.actor if event else None


def _by(user: User | None) -> str:
    return f" by {user.login}" if user else ""


def _login(name: str) -> str:
    return name.strip().lower().removeprefix("@").removesuffix("[bot]")
