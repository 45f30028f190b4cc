"""Reading one issue, comment or release again. Polling shows no deletion, and without `with edits` no edit."""

import re
from contextlib import suppress

from shared.actions.github.base import AsRead
from shared.changes import Change
from worker.clients.github.answers import Moved
from worker.clients.github.client import Client
from worker.clients.github.objects import Issue, IssueComment, Release
from worker.services.base import Outdated
from worker.services.github.kept import KeptIssue, KeptRelease, Position
from worker.services.github.telling import Teller


def read_again(github: Client, at: Position, teller: Teller, change: Change) -> Change | Outdated:
    """`teller` is a new one. It describes and filters the item as it would if the item had just appeared."""
    kind, _, id_ = change.item.partition(":")
    comment = re.search(r"#issuecomment-([0-9]+)$", change.link or "")
    root = f"/repos/{at.repository}/{kind}s"
    found = False
    with suppress(Moved):  # the poll before this has followed a renamed repository, so the issue was transferred
        if kind == "release":
            found = _tell_release(github, f"{root}/{id_}", teller)
        elif at.number in (None, int(id_)) and (issue := github.find(f"{root}/{id_}", Issue)):
            kept = KeptIssue.of(issue, at.repository)
            if comment:
                found = _tell_comment(github, f"{root}/comments/{comment[1]}", kept, teller)
            elif change.kind == "edited":  # polling shows what has happened to its state or labels since
                return change
            else:
                teller.opened(kept)
                found = True
    if not found:
        github.get(f"{root}?per_page=1")  # raises if the 404 was for a token that has lost its access
        return Outdated(f"Gone: {'a comment on ' if comment else ''}{change.title}")
    if kind == "release" and change.kind == "edited":
        return change
    if teller.filtered:
        return Outdated(f"{change.title} no longer passes the watch's filters.")
    return next(
        (now for now in teller.changes if _wording(now, bool(comment)) != _wording(change, bool(comment))), change
    )


def _tell_release(github: Client, path: str, teller: Teller) -> bool:
    release = github.find(path, Release)
    if release is None or release.draft:
        return False
    teller.release(None, KeptRelease.of(release, teller.spec.listing == "prereleases"))
    return True


def _tell_comment(github: Client, path: str, issue: KeptIssue, teller: Teller) -> bool:
    comment = github.find(path, IssueComment)
    if comment:
        teller.comment(issue, comment, edited=False)
    return comment is not None


def _wording(change: Change, is_comment: bool) -> object:
    """The title and text, without the lines that say who wrote or labelled it."""
    if "as_read" in change.facts and not is_comment:
        return AsRead.model_validate_json(change.facts["as_read"]).wording
    return change.title, change.new.partition("\n")[2]
