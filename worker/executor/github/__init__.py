"""Acting on a GitHub issue or pull request."""

from typing import Any

from worker.executor.base import ActionHandler
from worker.executor.github.comments import DeleteCommentHandler, IssueCommentHandler
from worker.executor.github.updates import IssueStateHandler, LabelHandler

GITHUB_HANDLERS: dict[str, type[ActionHandler[Any]]] = {
    "github_comment": IssueCommentHandler,
    "github_undo_comment": DeleteCommentHandler,
    **dict.fromkeys(("github_label", "github_undo_label"), LabelHandler),
    **dict.fromkeys(("github_close", "github_reopen", "github_undo_close", "github_undo_reopen"), IssueStateHandler),
}
