"""Collect the changes of a watch that uses fields: in `where`, `when added`, `when removed`, `show` or `${item.…}`."""

from collections.abc import Callable
from dataclasses import dataclass, field

from shared.integrations.github.client.models import IssueComment, IssueEvent, User
from shared.integrations.github.reader.changes import ChangeCollector, appeared_change, passes_filters
from shared.integrations.github.reader.state import StoredIssue, StoredRelease
from shared.item_lists import ListItem, apply_list_clauses, where_reads
from shared.watches import Spec

Entry = StoredIssue | StoredRelease


def list_item(spec: Spec, entry: Entry, is_single_issue: bool) -> ListItem:
    """For `when added` and `when removed`, the list has only open issues, unless `where` asks about their state."""
    if isinstance(entry, StoredRelease):
        is_listed = entry.watched
    else:
        is_listed = entry.state == "open" or not spec.tests_items or where_reads(spec, "state")
    change = appeared_change(entry)
    return ListItem(change, entry.fields, is_listed and passes_filters(spec, is_single_issue, entry, change))


@dataclass
class ListCollector(ChangeCollector):
    """Lets a plain collector find each item's changes, and applies the list clauses to them."""

    just_opened: set[str] = field(default_factory=set)

    def add_release(self, release: StoredRelease) -> None:
        plain = self.plain()
        plain.add_release(release)
        self._add(None, release, plain)

    def compare_release(self, before: StoredRelease, release: StoredRelease) -> None:
        plain = self.plain()
        plain.compare_release(before, release)
        is_new = before.deleted or any(change.kind == "appeared" for change in plain.changes)
        self._add(None if is_new else before, release, plain)

    def add_opened_issue(self, issue: StoredIssue) -> None:
        self.just_opened.add(issue.id)
        plain = self.plain()
        plain.add_opened_issue(issue)
        self._add(None, issue, plain)

    def add_unexplained_update(self, issue: StoredIssue) -> None:
        plain = self.plain()
        plain.add_unexplained_update(issue)
        self._add(issue, issue, plain)

    def compare_issue(
        self, before: StoredIssue, issue: StoredIssue, events: Callable[[], list[IssueEvent]], closer: User | None
    ) -> None:
        plain = self.plain()
        if not self.spec.tests_items:  # they would be dropped, and finding their authors costs a request
            plain.compare_issue(before, issue, events, closer)
        earlier = issue if issue.id in self.just_opened else before
        self._add(earlier, issue, plain, lambda: self.to_item(self._without_own_writes(before, issue, events)))

    def add_comment(self, issue: StoredIssue, comment: IssueComment, edited: bool, before: str | None = None) -> None:
        plain = self.plain()
        plain.add_comment(issue, comment, edited, before)
        self._add(issue, issue, plain)

    def add_deleted(self, entry: Entry) -> None:
        if self.spec.tests_items:
            self._add(entry, None, self.plain())

    def to_item(self, entry: Entry) -> ListItem:
        return list_item(self.spec, entry, self.is_single_issue)

    def plain(self) -> ChangeCollector:
        return ChangeCollector(self.spec, self.is_single_issue, self.own_login, self.own_writes)

    def _add(
        self,
        before: Entry | None,
        after: Entry | None,
        plain: ChangeCollector,
        without_own_writes: Callable[[], ListItem] | None = None,
    ) -> None:
        found = [(change, True) for change in plain.changes] + [(change, False) for change in plain.filtered]
        old, new = (self.to_item(entry) if entry else None for entry in (before, after))
        for change, wanted in apply_list_clauses(self.spec, old, new, found, without_own_writes):
            (self.changes if wanted else self.filtered).append(change)

    def _without_own_writes(
        self, before: StoredIssue, issue: StoredIssue, events: Callable[[], list[IssueEvent]]
    ) -> StoredIssue:
        labels = set(issue.labels)
        for label in labels ^ set(before.labels):
            if self._is_own_write(issue, events, "labeled" if label in issue.labels else "unlabeled", label):
                labels ^= {label}
        state = issue.state
        if state not in (before.state, "merged"):
            is_own = self._is_own_write(issue, events, "reopened" if state == "open" else "closed")
            state = before.state if is_own else state
        return issue.model_copy(update={"labels": tuple(sorted(labels)), "state": state})
