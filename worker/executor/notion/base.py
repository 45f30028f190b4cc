"""Notion has neither conditional writes nor idempotency keys, so each action looks before it writes, and after."""

from abc import abstractmethod
from contextlib import suppress
from datetime import datetime
from typing import TypeVar

from shared.actions import notion as actions
from shared.claims import ActionResult
from shared.errors import UserError
from shared.notion.cells import Json
from shared.notion.ids import strip_dashes
from shared.settings import read_secret
from worker.clients.notion.api import NotionClient, NotionError
from worker.executor.base import ACTION_TIMEOUT, REJECTED_STATUSES, ActionHandler
from worker.executor.notion.checks import _check_page

A = TypeVar("A")
P = TypeVar("P", bound=actions.PageAction)


class _NotionHandler(ActionHandler[A]):
    def check_target(self) -> None:
        try:
            with self._new_client() as api:
                self.check(api)
        except NotionError as error:
            raise UserError(f"The target could not be checked first. {_explain_error(error)}") from None

    def act(self) -> ActionResult:
        try:
            with self._new_client() as api:  # a new connection: on a kept one, "not sent" may look like "no answer"
                return self._done_result(self.write(api))
        except NotionError as error:
            refused = error.status in REJECTED_STATUSES or not error.sent
            return ActionResult(outcome="not done" if refused else "unknown", cause=_explain_error(error))

    def find_marker(self) -> ActionResult | None:
        with self._new_client() as api:
            made = self.find_write(api, strip_dashes(api.get("users/me")["id"]))
        return self._done_result(made, "It was found in Notion.") if made else None

    @abstractmethod
    def check(self, api: NotionClient) -> None: ...

    @abstractmethod
    def write(self, api: NotionClient) -> Json:
        """One request, so that nothing is ever half done. Returns what it made or changed."""

    @abstractmethod
    def find_write(self, api: NotionClient, bot: str) -> Json | None:
        """What `write` would have returned, if `bot` has written it."""

    def reference(self, made: Json) -> str | None:
        return None

    def _done_result(self, made: Json, cause: str = "") -> ActionResult:
        with suppress(LookupError):  # Notion may answer with no more than an id
            return ActionResult(outcome="done", cause=cause, reference=self.reference(made))
        return ActionResult(outcome="done", cause=cause)

    def _is_own_write(self, thing: Json, bot: str, how: str = "created") -> bool:
        """Whether `bot` did that to it while this grant could be acted on."""
        at = datetime.fromisoformat(thing[f"{how}_time"]).timestamp()
        return (
            strip_dashes(thing[f"{how}_by"]["id"]) == bot
            and self.grant.iat // 60 * 60 <= at <= self.grant.exp + ACTION_TIMEOUT
        )

    def _new_client(self) -> NotionClient:
        if self.connection.write_token_env is None:
            raise UserError("The connection has no write_token_env.")
        return NotionClient(self.connection.api_url, read_secret(self.connection.write_token_env), ACTION_TIMEOUT)


class _PageHandler(_NotionHandler[P]):
    def check(self, api: NotionClient) -> None:
        _check_page(self.action, self._fetch_page(api))

    def _fetch_page(self, api: NotionClient) -> Json:
        return api.get(f"pages/{self.action.page}")


def _explain_error(error: NotionError) -> str:
    hints = {
        401: " It does not accept the write token.",
        403: " The integration that writes may lack a capability.",
        404: " The page is gone, or is not shared with the integration that writes (••• > Connections).",
    }
    return f"{error}{hints.get(error.status, '')}"
