"""Turn differences in issues, comments and releases into changes, and apply the watch's filters.

This module makes no requests itself. The pollers pass in callbacks for the data that it needs only sometimes.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from shared.integrations.github.client.models import (
    DRAFT_EVENTS,
    LABEL_EVENTS,
    IssueComment,
    IssueEvent,
    LabelRef,
    User,
    latest_event,
)
from shared.integrations.github.client.own_writes import GitHubOwnWrites
from shared.integrations.github.reader.state import StoredEntry, StoredIssue, StoredRelease, clean_markdown, safe_link
from shared.integrations.github.reader.text_diff import changed_lines, rule_hiding_edit
from shared.integrations.github.reader.versions import has_same_name, is_new_version
from shared.reading.changes import Change, as_noise
from shared.reading.matching import fold_text, has_any_phrase, is_ignored
from shared.text import shorten
from shared.values import hash_of
from shared.watches import Spec

_TRUSTED_ASSOCIATIONS = ("OWNER", "MEMBER", "COLLABORATOR")
_LEGACY_BODY_LENGTH = 3000  # the first release stored only this many characters of a description


def appeared_change(entry: StoredIssue | StoredRelease, lead: str = "") -> Change:
    """Describe an issue or release as new. `lead` starts the first line of the change's text."""
    if isinstance(entry, StoredRelease):
        lead = lead or _release_lead(entry)
    else:
        labels = f", labelled {', '.join(entry.labels)}" if entry.labels else ""
        noun = f"draft {entry.noun}" if entry.draft else entry.noun
        lead = f"{lead}{noun.capitalize()} by {entry.author.login}{labels}"
    return _make_change(entry, kind="appeared", new=f"{lead}\n{entry.body}".strip(), robot=entry.author.is_bot)


def passes_filters(
    spec: Spec,
    is_single_issue: bool,
    entry: StoredEntry,
    change: Change,
    labels: tuple[str, ...] = (),
    sender: User | None = None,
) -> bool:
    """`labels` are those that the issue had before, which also count for the label filter."""
    sender = sender or (None if is_single_issue else entry.author)
    return (
        not (spec.new_only and change.kind != "appeared")
        and not (spec.labels and not _watched_labels(spec, (*labels, *getattr(entry, "labels", ()))))
        and not (spec.senders and sender and _normalize_login(sender.login) not in map(_normalize_login, spec.senders))
        and not (spec.subjects and not has_any_phrase(entry.title, spec.subjects))
        and not _is_ignored(spec, is_single_issue, entry, change)
    )


@dataclass
class ChangeCollector:
    """Collects the changes of one poll: in `changes` if they pass the watch's filters, and otherwise in `filtered`."""

    spec: Spec
    is_single_issue: bool
    own_login: Callable[[], str]  # returns the account that Watchgate acts as, or "" if that is unknown
    own_writes: GitHubOwnWrites
    changes: list[Change] = field(default_factory=list)
    filtered: list[Change] = field(default_factory=list)

    def add_release(self, release: StoredRelease) -> None:
        self._filter_and_add(release, appeared_change(release), release.author, release.watched)

    def compare_release(self, before: StoredRelease, release: StoredRelease) -> None:
        """Compare a release with its stored copy, or with the deleted release that had its tag."""
        if before.prerelease and not release.prerelease:
            if before.last_final and self._repeats(before.last_final, release):
                self._add_repeated_release(before.last_final, release)
            else:
                change = appeared_change(release, "Release, until now a pre-release")
                self._filter_and_add(release, change, release.author)
        elif is_new_version(before, release):
            change = appeared_change(release, f"{_release_lead(release)}, replacing {before.heading}")
            change = change.model_copy(update={"whole": appeared_change(release).new})
            self._filter_and_add(release, change, release.author, release.watched)
        elif before.id == release.id:
            if release.watched and self.spec.edits:
                self._compare_title(before, release)
                self._compare_body(before, release)
        elif not self._repeats(before, release):
            self._filter_and_add(release, self._changed_notes(before, release), release.author, release.watched)
        elif release.watched:
            self._add_repeated_release(before, release)

    def add_opened_issue(self, issue: StoredIssue) -> None:
        self._filter_and_add(issue, appeared_change(issue), issue.author)

    def add_unexplained_update(self, issue: StoredIssue) -> None:
        """Report an update that left no event or comment, on an issue whose earlier description is not stored."""
        new = f"Updated, perhaps in its description\n{issue.body}".strip()
        self._filter_and_add(issue, _make_change(issue, kind="edited", new=new))

    def compare_issue(
        self, before: StoredIssue, issue: StoredIssue, events: Callable[[], list[IssueEvent]], closer: User | None
    ) -> None:
        """Report the differences between two versions of an issue, except those that Watchgate made."""
        detailed = self.is_single_issue or self.spec.edits
        gained_watched_label = bool(
            _watched_labels(self.spec, issue.labels) and not _watched_labels(self.spec, before.labels)
        )
        if gained_watched_label or (detailed and before.labels != issue.labels):
            self._add_label_change(before, issue, events, gained_watched_label)
        if detailed:
            self._compare_title(before, issue)
        if self.spec.edits:
            self._compare_body(before, issue)
        if before.state != issue.state:
            self._add_state_change(before, issue, events, closer)
        if before.draft not in (None, issue.draft) and issue.state == "open" and (before.draft or detailed):
            self._add_draft_change(issue, events)

    def add_comment(self, issue: StoredIssue, comment: IssueComment, edited: bool, before: str | None = None) -> None:
        """Report a new or edited comment. `before` is its earlier text, if that is stored."""
        text = clean_markdown(comment.body)
        user = comment.user
        # Anyone can copy a marker, so it hides a comment only if the author is trusted.
        is_ours = comment.has_marker and (
            comment.author_association in _TRUSTED_ASSOCIATIONS or user.is_bot or user.login == self.own_login()
        )
        if is_ours or (edited and not self.spec.edits) or text == before:
            return
        lead = f"{'Edited comment' if edited else 'Comment'} by {user.login}"
        change = _make_change(issue, kind="edited" if edited else "appeared", new=f"{lead}\n{text}".strip())
        change = change.model_copy(update={"link": safe_link(comment.html_url), "robot": comment.has_marker})
        if before is None or not self._hide_ignored_edit(change, before, text):
            self._filter_and_add(issue, change, user, sender=user)

    def add_deleted(self, entry: StoredIssue | StoredRelease) -> None:
        """A deletion is reported only to a watch with `when added` or `when removed`."""

    def _repeats(self, before: StoredRelease, release: StoredRelease) -> bool:
        """Return whether a release has the version and notes of an earlier one, as a nightly build does."""
        return not is_new_version(before, release) and (
            before.body in (release.body, shorten(release.body, _LEGACY_BODY_LENGTH))
            or rule_hiding_edit(before.body, release.body, self.spec.ignore) is not None
        )

    def _add_repeated_release(self, before: StoredRelease, release: StoredRelease) -> None:
        change = appeared_change(release, "Published again")
        if not self._hide_ignored_edit(change, before.body, release.body):
            self.filtered.append(as_noise(change, "repeat"))
        if self.spec.edits and not has_same_name(before, release):
            self._compare_title(before, release)

    def _changed_notes(self, before: StoredRelease, release: StoredRelease) -> Change:
        """Describe a release that was made again by what differs. Conditions and calls still get all of its notes."""
        removed, added = changed_lines(before.body, release.body, self.spec.ignore)
        if removed == before.body and "\n" in removed and added:  # they were rewritten, so only the new ones matter
            removed = ""
        lead = f"{_release_lead(release)}, replacing {before.heading} with changed notes"
        update = {
            "old": removed,
            "new": f"{lead}\n{added}".strip(),
            "whole": appeared_change(release).new,
            "uncut": ("", appeared_change(release, lead).new),
            "facts": {"notes": hash_of(release.body)},
        }
        return appeared_change(release).model_copy(update=update)

    def _hide_ignored_edit(self, change: Change, old: str, new: str) -> bool:
        """Record the change as ignored and return True, if `ignore part` hides all that differs between the texts."""
        rule = rule_hiding_edit(old, new, self.spec.ignore)
        if rule:
            removed, added = changed_lines(old, new, ())
            self.filtered.append(change.model_copy(update={"old": removed, "new": added, "ignored_by": rule}))
        return rule is not None

    def _with_description(self, issue: StoredIssue, change: Change) -> Change:
        """Let `when contains` search an issue that needs attention again as it searches a new one."""
        if self.is_single_issue:
            return change
        return change.model_copy(update={"whole": f"{change.new}\n{appeared_change(issue).new}"})

    def _add_label_change(
        self,
        before: StoredIssue,
        issue: StoredIssue,
        events: Callable[[], list[IssueEvent]],
        gained_watched_label: bool,
    ) -> None:
        if gained_watched_label:
            changed_labels = _watched_labels(self.spec, issue.labels)
        else:
            changed_labels = sorted(set(before.labels) ^ set(issue.labels))
        kinds = {label: "labeled" if label in issue.labels else "unlabeled" for label in changed_labels}
        changed_by_others = [
            label for label, kind in kinds.items() if not self._is_own_write(issue, events, kind, label)
        ]
        if not changed_by_others:
            return
        label = changed_by_others[0]
        actor = _actor(latest_event(events(), *LABEL_EVENTS, label=label))
        if gained_watched_label:
            # The author decides whether this counts as a bot's change, since bots often label people's issues.
            self._filter_and_add(issue, appeared_change(issue, f"Labelled {label}{_by_user(actor)}\n"), issue.author)
        else:
            old, new = (f"Labels: {', '.join(version.labels) or 'none'}" for version in (before, issue))
            change = _make_change(issue, kind="edited", old=old, new=f"{new} (changed{_by_user(actor)})")
            self._filter_and_add(issue, change, actor, labels=before.labels)

    def _add_draft_change(self, issue: StoredIssue, events: Callable[[], list[IssueEvent]]) -> None:
        actor = _actor(latest_event(events(), *DRAFT_EVENTS))
        old, new = ("ready for review", "made a draft") if issue.draft else ("draft", "marked ready for review")
        change = _make_change(issue, kind="edited", old=old, new=new + _by_user(actor))
        self._filter_and_add(issue, change if issue.draft else self._with_description(issue, change), actor)

    def _add_state_change(
        self, before: StoredIssue, issue: StoredIssue, events: Callable[[], list[IssueEvent]], closer: User | None
    ) -> None:
        reopened = issue.state == "open"
        kind = "reopened" if reopened else "closed"
        if issue.state != "merged" and self._is_own_write(issue, events, kind):
            return
        actor = closer if closer and not reopened else _actor(latest_event(events(), kind))
        new = ("reopened" if reopened else issue.status_text) + _by_user(actor)
        change = _make_change(issue, kind="edited", old=before.state, new=new)
        if reopened:
            change = self._with_description(issue, change)
        if self.spec.until_closed and not reopened:
            # This is what the watch was waiting for, so its filters do not apply.
            self.changes.append(change.model_copy(update={"robot": bool(actor and actor.is_bot)}))
        else:
            self._filter_and_add(issue, change, actor, labels=before.labels)

    def _compare_title(self, before: StoredEntry, after: StoredEntry) -> None:
        if before.title == after.title:
            return
        old, new = (entry.heading if isinstance(entry, StoredRelease) else entry.title for entry in (before, after))
        change = _make_change(after, kind="edited", old=f"Title: {old}", new=f"Title: {new}")
        if not self._hide_ignored_edit(change, before.title, after.title):
            self._filter_and_add(after, change)

    def _compare_body(self, before: StoredEntry, after: StoredEntry) -> None:
        if before.body == after.body:
            return
        if before.body == shorten(after.body, _LEGACY_BODY_LENGTH):
            if before.title == after.title and _content_hash(before) != _content_hash(after):
                new = f"Description edited, beyond the part that was kept\n{after.body}"
                self._filter_and_add(after, _make_change(after, kind="edited", new=new))
            return
        removed, added = changed_lines(before.body, after.body, self.spec.ignore)
        lead = "Release notes edited" if isinstance(after, StoredRelease) else "Description edited"
        change = _make_change(after, kind="edited", old=removed, new=f"{lead}\n{added}".strip())
        if not self._hide_ignored_edit(change, before.body, after.body):
            self._filter_and_add(after, change)

    def _filter_and_add(
        self,
        entry: StoredEntry,
        change: Change,
        actor: User | None = None,
        wanted: bool = True,
        labels: tuple[str, ...] = (),
        sender: User | None = None,
    ) -> None:
        if not (wanted and passes_filters(self.spec, self.is_single_issue, entry, change, labels, sender)):
            self.filtered.append(change)
            return
        robot = change.robot or bool(actor and actor.is_bot)
        self.changes.append(change.model_copy(update={"robot": robot}))

    def _is_own_write(
        self, issue: StoredIssue, events: Callable[[], list[IssueEvent]], kind: str, label: str | None = None
    ) -> bool:
        name = f"{issue.repository}#{issue.number}"
        if not self.own_writes.has_written_to(name):
            return False
        event = latest_event(events(), kind, label=label)
        if event is None:  # GitHub lists an event shortly after the issue shows its effect
            label_ref = LabelRef(name=label) if label else None
            event = IssueEvent(id=0, event=kind, actor=User(), created_at=issue.as_read.updated_at, label=label_ref)
        return self.own_writes.is_own_event(name, event, events(), self.own_login())


def _is_ignored(spec: Spec, is_single_issue: bool, entry: StoredEntry, change: Change) -> bool:
    if isinstance(entry, StoredRelease):  # a rule may quote its tag and name with or without the dash
        texts = [f"{title} {change.whole or change.new}" for title in {entry.heading, entry.title}]
    else:
        texts = [change.new if is_single_issue else f"{change.title} {change.new}"]
    return any(is_ignored(text, spec.ignore) for text in texts)


def _watched_labels(spec: Spec, labels: Iterable[str]) -> list[str]:
    return [label for label in labels if fold_text(label) in map(fold_text, spec.labels)]


def _make_change(entry: StoredEntry, **fields: object) -> Change:
    facts = entry.facts if isinstance(entry, StoredIssue) else {}
    common = {"title": entry.heading, "link": entry.link, "item": entry.id, "facts": facts}
    return Change.model_validate(common | fields)


def _release_lead(release: StoredRelease) -> str:
    return f"{'Pre-release' if release.prerelease else 'Release'} by {release.author.login}"


def _content_hash(entry: StoredEntry) -> str:
    return entry.as_read.wording if isinstance(entry, StoredIssue) else ""


def _actor(event: IssueEvent | None) -> User | None:
    return event.actor if event else None


def _by_user(user: User | None) -> str:
    return f" by {user.login}" if user else ""


def _normalize_login(name: str) -> str:
    return name.strip().lower().removeprefix("@").removesuffix("[bot]")
