"""Labelling, closing and reopening. These carry no marker, so the issue's events stand in for one."""

from urllib.parse import quote

from shared.actions.github.updates import IssueStateAction, LabelAction
from shared.errors import UserError
from worker.clients.github.client import GitHubClient
from worker.clients.github.objects import LABEL_EVENTS, STATE_EVENTS, HasId, Issue, IssueEvent, latest_event
from worker.executor.github.base import _GitHubHandler


class LabelHandler(_GitHubHandler[LabelAction]):
    def check_issue(self, github: GitHubClient, issue: Issue) -> None:
        has = {label.name.casefold() for label in issue.labels}
        for label in self.action.add:
            if label.casefold() in has:
                raise UserError(f"{self.action.issue} has the label “{label}” already.")
            if not github.get_or_none(f"/repos/{self.action.repository}/labels/{quote(label, safe='')}", HasId):
                raise UserError(f"{self.action.repository} has no label “{label}”.")  # GitHub would create it
        for label in self.action.remove:
            if label.casefold() not in has:
                raise UserError(f"{self.action.issue} does not have the label “{label}”.")

    def write(self, github: GitHubClient) -> None:
        """Setting them all in one request would take off a label that someone has just put on."""
        if self.action.add:
            github.write("POST", f"{self.issue_path}/labels", {"labels": list(self.action.add)})
            self.partly_written = True
        for label in self.action.remove:
            github.write("DELETE", f"{self.issue_path}/labels/{quote(label, safe='')}")
            self.partly_written = True

    def find_write(self, github: GitHubClient, issue: Issue) -> int | None:
        events, me = self.list_events(github), github.get_login()
        wanted = dict.fromkeys(self.action.add, "labeled") | dict.fromkeys(self.action.remove, "unlabeled")
        done = all(
            _is_own_event(latest_event(events, *LABEL_EVENTS, label=label), kind, me) for label, kind in wanted.items()
        )
        return issue.number if done else None


class IssueStateHandler(_GitHubHandler[IssueStateAction]):
    def check_issue(self, github: GitHubClient, issue: Issue) -> None:
        if issue.merged or issue.state == self.action.state:
            raise UserError(f"{self.action.issue} is {'merged' if issue.merged else issue.state} already.")

    def write(self, github: GitHubClient) -> None:
        why = {"state_reason": self.action.reason} if self.action.state == "closed" and self.action.reason else {}
        github.write("PATCH", self.issue_path, {"state": self.action.state, **why})

    def find_write(self, github: GitHubClient, issue: Issue) -> int | None:
        wanted = "closed" if self.action.state == "closed" else "reopened"
        return (
            issue.number
            if _is_own_event(latest_event(self.list_events(github), *STATE_EVENTS), wanted, github.get_login())
            else None
        )


def _is_own_event(last: IssueEvent | None, wanted: str, me: str) -> bool:
    """It was not so before the claim, so the last such event, if it is ours, is this action's."""
    return last is not None and (last.event, last.actor.login) == (wanted, me)
