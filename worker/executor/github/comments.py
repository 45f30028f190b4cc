"""Commenting, and deleting such a comment."""

from shared.actions.github.comments import DeleteGithubComment, GithubComment
from shared.errors import UserError
from worker.clients.github.client import GitHubClient
from worker.clients.github.objects import HasId, Issue, IssueComment, comment_marker
from worker.executor.github.base import _GitHubHandler, _is_own_account


class IssueCommentHandler(_GitHubHandler[GithubComment]):
    def write(self, github: GitHubClient) -> int:
        body = self.action.text + comment_marker(self.grant.jti)
        return github.write("POST", f"{self.issue_path}/comments", {"body": body}).parse(HasId).id

    def find_write(self, github: GitHubClient, issue: Issue) -> int | None:
        me, ending = github.get_login(), comment_marker(self.grant.jti).strip()
        ours = (one for one in self.list_comments(github) if _is_own_account(one.user, me))
        return next((one.id for one in ours if one.body.rstrip().endswith(ending)), None)


class DeleteCommentHandler(_GitHubHandler[DeleteGithubComment]):
    @property
    def comment_path(self) -> str:
        return f"/repos/{self.action.repository}/issues/comments/{self.action.comment}"

    def check_issue(self, github: GitHubClient, issue: Issue) -> None:
        if (comment := github.get_or_none(self.comment_path, IssueComment)) is None:
            raise UserError("The comment is gone already.")
        if not comment.has_marker or comment.body.rstrip().rpartition("\n")[0].split() != self.action.text.split():
            raise UserError("The comment was edited after it was posted, so it is not as the card showed it.")

    def write(self, github: GitHubClient) -> None:
        github.write("DELETE", self.comment_path)

    def find_write(self, github: GitHubClient, issue: Issue) -> int | None:
        return None if github.get_or_none(self.comment_path, HasId) else issue.number
