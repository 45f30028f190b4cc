"""Settings for a Notion connection, which uses one Notion integration to read and another to write."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from shared.errors import UserError
from shared.integrations.notion.ids import extract_notion_id, notion_url
from shared.interfaces.connection import BaseConnection, EnvVarName, OneOrMany, StandingLimits, Url
from shared.values import Value
from shared.watches import LIST_TESTS, AllowedAction, Spec

SUPPORTED_TESTS = (None, "contains", "moves", "is", "overdue", *LIST_TESTS)


def _parse_notion_id(link: str) -> str:
    if found := extract_notion_id(link):
        return found
    raise ValueError("must be a link from Notion, or an id of 32 hex digits")


CandidateNames = Annotated[tuple[str, ...], OneOrMany]  # alternatives: the first that exists on the board is used


class NotionQueueSettings(Value):
    """Settings for `then run`: the names of the board's columns and options, where they differ from the defaults."""

    status: CandidateNames = ()
    todo: CandidateNames = ()
    in_progress: CandidateNames = ()
    complete: CandidateNames = ()
    failed: CandidateNames = ()
    priority: CandidateNames = ()
    claimed_by: CandidateNames = ()
    claimed_at: CandidateNames = ()
    claim_expires_at: CandidateNames = ()
    run_id: CandidateNames = ()
    retry_count: CandidateNames = ()
    last_error: CandidateNames = ()
    completed_at: CandidateNames = ()
    retries: int = Field(2, ge=0, le=20)


class NotionConnection(BaseConnection):
    kind: Literal["notion"]
    api_url: Url = "https://api.notion.com"
    read_token_env: EnvVarName | None = None
    only: Annotated[tuple[Annotated[str, AfterValidator(_parse_notion_id)], ...] | None, OneOrMany] = None
    queue: NotionQueueSettings = NotionQueueSettings()

    def check_can_read(self, name: str, spec: Spec) -> None:
        if self.read_token_env is None:
            raise UserError(
                f"The connection “{name}” has no read_token_env, so it cannot read. The operator can add it."
            )
        target = self.target_of(spec)
        if target is None:
            raise UserError("This link names no board or page. In Notion, choose ••• at the top right, then Copy link.")
        self.check_target(name, target)
        unsupported = {
            "with links": spec.links,
            "by": spec.by,
            "in browser": spec.browser,
            spec.listing: spec.listing,
            "from": spec.senders,
            "until closed": spec.until_closed,
            f"when {spec.test}": spec.test not in SUPPORTED_TESTS,
            "for at least": spec.condition and spec.condition.lasting,
        }
        if clause := next((clause for clause, used in unsupported.items() if used), None):
            raise UserError(
                f"“{clause}” has no meaning for Notion. Its conditions are “when moves to”, “when overdue”, "
                "“when added”, “when removed”, “when contains” and “if”."
            )
        if spec.new_only and spec.test in ("moves", "is", "overdue"):
            raise UserError(f"“new only” and “when {spec.test}” exclude each other. Leave one out.")
        alert_clauses = {
            "when": spec.condition,
            "where": spec.where,
            "show": spec.show,
            "if": spec.rule,
            "select": spec.select,
            "ignore": spec.ignore,
            "new only": spec.new_only,
            "once": spec.once,
            "in digest": spec.digest,
        }
        for clause, used in alert_clauses.items():
            if used and spec.runs_tasks:
                raise UserError(f"“{clause}” has no meaning with “then run”. Choose rows with “label” or “subject”.")

    def target_of(self, spec: Spec) -> str | None:
        return extract_notion_id(spec.source)

    def check_target(self, name: str, target: str) -> None:
        if self.only is not None and extract_notion_id(target) not in self.only:
            allowed = ", ".join(map(notion_url, self.only)) or "nothing"
            raise UserError(f"The connection “{name}” is limited to {allowed}, not {notion_url(target)}.")

    def standing_limits(self, then: AllowedAction) -> StandingLimits | None:
        """A task queue cannot work without a standing permission, so it has default limits."""
        return (self.standing or StandingLimits(per_day=500, days=90)) if then.action == "run" else None

    def standing_destination(self, target: str | None) -> str:
        return f"board {target} through {self.api_url}"
