"""What happened, as changes, sorted by the watch's filters. Decisions only: nothing here asks GitHub."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from shared.integrations.github.client.models import (
    LABEL_EVENTS,
    IssueComment,
    IssueEvent,
    LabelRef,
    User,
    latest_event,
)
from shared.integrations.github.client.own_writes import GitHubOwnWrites
from shared.integrations.github.reader.state import StoredEntry, StoredIssue, StoredRelease, clean_markdown, safe_link
from shared.reading.changes import Change
from shared.reading.matching import fold_text, has_any_phrase, is_ignored
from shared.text import shorten
from shared.watches import Spec

_TRUSTED_ASSOCIATIONS = ("OWNER", "MEMBER", "COLLABORATOR")
_LEGACY_BODY_LENGTH = 3000  # characters; the first release stored no more of a description


def appeared_change(kept: StoredIssue | StoredRelease, lead: str = "") -> Change:
    if isinstance(kept, StoredRelease):
        lead = lead or f"{'Pre-release' if kept.prerelease else 'Release'} by {kept.author.login}"
    else:
        labels = f", labelled {', '.join(kept.labels)}" if kept.labels else ""
        lead = f"{lead}{kept.noun.capitalize()} by {kept.author.login}{labels}"
    return _make_change(kept, kind="appeared", new=f"{lead}\n{kept.body}".strip(), robot=kept.author.is_bot)


@dataclass
class ChangeCollector:
    spec: Spec
    is_single_issue: bool
    own_login: Callable[[], str]  # the account that Watchgate acts as, if that is known
    own_writes: GitHubOwnWrites
    changes: list[Change] = field(default_factory=list)
    filtered: list[Change] = field(default_factory=list)

    def compare_release(self, before: StoredRelease | None, release: StoredRelease) -> None:
        if before is None:
            self._filter_and_add(release, appeared_change(release), release.author, release.watched)
        elif before.prerelease and not release.prerelease:
            self._filter_and_add(release, appeared_change(release, "Release, until now a pre-release"), release.author)
        elif release.watched and self.spec.edits:
            self._compare_text(before, release)

    def add_opened_issue(self, issue: StoredIssue) -> None:
        self._filter_and_add(issue, appeared_change(issue), issue.author)

    def add_unexplained_update(self, issue: StoredIssue) -> None:
        """For an update that left no event and no comment, of an issue whose earlier description is not known."""
        new = f"Updated, perhaps in its description\n{issue.body}".strip()
        self._filter_and_add(issue, _make_change(issue, kind="edited", new=new))

    def compare_issue(
        self, before: StoredIssue, issue: StoredIssue, events: Callable[[], list[IssueEvent]], closer: User | None
    ) -> None:
        detailed = self.is_single_issue or self.spec.edits
        gained = self._watched_labels(issue.labels) and not self._watched_labels(before.labels)
        if gained or (detailed and before.labels != issue.labels):
            moved = self._watched_labels(issue.labels) if gained else sorted({*before.labels} ^ {*issue.labels})
            kinds = {label: "labeled" if label in issue.labels else "unlabeled" for label in moved}
            theirs = [label for label, kind in kinds.items() if not self._is_own_write(issue, events, kind, label)]
            if others := [_actor(latest_event(events(), *LABEL_EVENTS, label=label)) for label in theirs]:
                old, new = (f"Labels: {', '.join(one.labels) or 'none'}" for one in (before, issue))
                if gained:  # a bot may have labelled it, but a person may have written it
                    self._filter_and_add(
                        issue, appeared_change(issue, f"Labelled {theirs[0]}{_by_user(others[0])}\n"), issue.author
                    )
                else:
                    change = _make_change(issue, kind="edited", old=old, new=f"{new} (changed{_by_user(others[0])})")
                    self._filter_and_add(issue, change, others[0], labels=before.labels)
        if detailed:
            self._compare_text(before, issue)
        if before.state != issue.state:
            reopened = issue.state == "open"
            kind = "reopened" if reopened else "closed"
            if issue.state == "merged" or not self._is_own_write(issue, events, kind):
                actor = (not reopened and closer) or _actor(latest_event(events(), kind))
                new = ("reopened" if reopened else issue.status_text) + _by_user(actor)
                change = _make_change(issue, kind="edited", old=before.state, new=new)
                if self.spec.until_closed and not reopened:  # what the watch waited for, whatever its filters
                    self.changes.append(change.model_copy(update={"robot": bool(actor and actor.is_bot)}))
                else:
                    self._filter_and_add(issue, change, actor, labels=before.labels)

    def add_comment(self, issue: StoredIssue, comment: IssueComment, edited: bool) -> None:
        user = comment.user
        # Anyone can copy a marker, so a stranger's hides nothing.
        ours = comment.has_marker and (
            comment.author_association in _TRUSTED_ASSOCIATIONS or user.is_bot or user.login == self.own_login()
        )
        if ours or (edited and not self.spec.edits):
            return
        lead = f"{'Edited comment' if edited else 'Comment'} by {user.login}"
        change = _make_change(
            issue, kind="edited" if edited else "appeared", new=f"{lead}\n{clean_markdown(comment.body)}".strip()
        )
        change = change.model_copy(update={"link": safe_link(comment.html_url), "robot": comment.has_marker})
        self._filter_and_add(issue, change, user, sender=user)

    def _compare_text(self, before: StoredEntry, after: StoredEntry) -> None:
        if before.title != after.title:
            self._filter_and_add(
                after, _make_change(after, kind="edited", old=f"Title: {before.title}", new=f"Title: {after.title}")
            )
        if not self.spec.edits:
            return
        if before.body == after.body:
            return
        if before.body == shorten(after.body, _LEGACY_BODY_LENGTH):
            if before.title == after.title and _content_hash(before) != _content_hash(after):
                new = f"Description edited, beyond the part that was kept\n{after.body}"
                self._filter_and_add(after, _make_change(after, kind="edited", new=new))
            return
        old = dict.fromkeys(before.body.splitlines())
        new_lines = dict.fromkeys(after.body.splitlines())
        gone = "\n".join(line for line in old if line not in new_lines)
        come = "\n".join(line for line in new_lines if line not in old)
        self._filter_and_add(
            after, _make_change(after, kind="edited", old=gone, new=f"Description edited\n{come}".strip())
        )

    def _filter_and_add(
        self,
        about: StoredEntry,
        change: Change,
        actor: User | None = None,
        wanted: bool = True,
        labels: tuple[str, ...] = (),
        sender: User | None = None,
    ) -> None:
        spec = self.spec
        sender = sender or (None if self.is_single_issue else about.author)
        passes = (
            wanted
            and not (spec.new_only and change.kind != "appeared")
            and not (spec.labels and not self._watched_labels((*labels, *getattr(about, "labels", ()))))
            and not (
                spec.senders and sender and _normalize_login(sender.login) not in map(_normalize_login, spec.senders)
            )
            and not (spec.subjects and not has_any_phrase(about.title, spec.subjects))
            and not is_ignored(change.new if self.is_single_issue else f"{change.title} {change.new}", spec.ignore)
        )
        if not passes:
            self.filtered.append(change)
            return
        robot = change.robot or bool(actor and actor.is_bot)
        self.changes.append(change.model_copy(update={"robot": robot}))

    def _watched_labels(self, labels: Iterable[str]) -> list[str]:
        return [label for label in labels if fold_text(label) in map(fold_text, self.spec.labels)]

    def _is_own_write(
        self, issue: StoredIssue, events: Callable[[], list[IssueEvent]], kind: str, label: str | None = None
    ) -> bool:
        name = f"{issue.repository}#{issue.number}"
        if not self.own_writes.has_written_to(name):
            return False
        event = latest_event(events(), kind, label=label)
        if event is None:  # GitHub lists it a moment after the issue shows its effect
            named = LabelRef(name=label) if label else None
            event = IssueEvent(id=0, event=kind, actor=User(), created_at=issue.as_read.updated_at, label=named)
        return self.own_writes.is_own_event(name, event, events(), self.own_login())


def _make_change(kept: StoredEntry, **fields: object) -> Change:
    title, facts = (kept.heading, kept.facts) if isinstance(kept, StoredIssue) else (kept.title, {})
    return Change.model_validate({"title": title, "link": kept.link, "item": kept.id, "facts": facts} | fields)


def _content_hash(kept: StoredEntry) -> str:
    return kept.as_read.wording if isinstance(kept, StoredIssue) else ""


def _actor(event: IssueEvent | None) -> User | None:
    return event.actor if event else None


def _by_user(user: User | None) -> str:
    return f" by {user.login}" if user else ""


def _normalize_login(name: str) -> str:
    return name.strip().lower().removeprefix("@").removesuffix("[bot]")
