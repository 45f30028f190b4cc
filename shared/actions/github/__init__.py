"""Actions on a GitHub issue or pull request."""

from shared.actions.base import BaseAction
from shared.actions.github.comments import DeleteGithubComment, GithubComment
from shared.actions.github.updates import CloseIssue, Relabel, ReopenIssue, UndoClose, UndoRelabel, UndoReopen

GITHUB_ACTIONS: tuple[type[BaseAction], ...] = (
    *(GithubComment, Relabel, CloseIssue, ReopenIssue),
    *(DeleteGithubComment, UndoRelabel, UndoClose, UndoReopen),
)

__all__ = ["GITHUB_ACTIONS", "CloseIssue", "GithubComment", "Relabel", "ReopenIssue"]
