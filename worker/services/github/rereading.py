"""Reading one issue, comment or release again. Polling shows no deletion, and without `with edits` no edit."""

import re
from contextlib import suppress

from shared.actions.github.base import IssueSnapshot
from shared.changes import Change
from worker.clients.github.answers import MovedError
from worker.clients.github.client import GitHubClient
from worker.clients.github.objects import Issue, IssueComment, Release
from worker.services.base import OutdatedChange
from worker.services.github.kept import GitHubPosition, StoredIssue, StoredRelease
from worker.services.github.telling import ChangeCollector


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
