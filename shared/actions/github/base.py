"""What every action on an issue or pull request carries."""

from typing import Annotated

from pydantic import AwareDatetime, Field, StringConstraints

from shared.actions.base import BaseAction
from shared.connections.github import REPOSITORY_PATTERN, GithubConnection
from shared.errors import UserError
from shared.values import Value

GithubNumber = Annotated[int, Field(strict=True, ge=1, lt=2**53)]


class IssueSnapshot(Value):
    """What the issue was like when the action was thought of."""

    updated_at: AwareDatetime
    wording: Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{16}$")]  # a digest of its title and description
    comments: int = Field(ge=0)


class IssueAction(BaseAction):
    repository: Annotated[str, StringConstraints(pattern=f"^{REPOSITORY_PATTERN}$")]
    number: GithubNumber
    as_read: IssueSnapshot

    connection_kind = "github"

    @classmethod
    def effect(cls, connection: GithubConnection) -> str:
        return "record"

    @classmethod
    def check_connection(cls, connection: GithubConnection) -> None:
        if not connection.write_token_env:
            raise UserError("it names no write_token_env.")

    def check_parameters(self, connection: GithubConnection) -> None:
        if not connection.write_token_env:
            raise UserError(f"The connection “{self.connection}” names no write_token_env.")

    @property
    def target(self) -> str:
        return self.repository

    @property
    def exclusive_key(self) -> str:
        return f"github {self.issue.lower()}"

    @property
    def issue(self) -> str:
        return f"{self.repository}#{self.number}"

    def destination(self, connection: GithubConnection) -> str:
        return f"{self.issue} through {connection.api_url}"

    def _undo_fields(self, **changed: object) -> dict[str, object]:
        """The parameters of its undo."""
        return self.model_dump(exclude={"type"}) | changed
