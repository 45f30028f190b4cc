"""Notion has neither conditional writes nor idempotency keys, so each action looks before it writes, and after."""

from abc import abstractmethod
from contextlib import suppress
from datetime import datetime
from typing import TypeVar

from shared.actions import notion as actions
from shared.claims import Result
from shared.errors import Problem
from shared.notion.cells import Json
from shared.notion.ids import bare
from shared.settings import secret
from worker.clients.notion.api import Api, NotionError
from worker.executor.base import REFUSALS, TIMEOUT, Performer
from worker.executor.notion.checks import check_page

A = TypeVar("A")
P = TypeVar("P", bound=actions.OnPage)


class InNotion(Performer[A]):
    def check_target(self) -> None:
        try:
            with self._api() as api:
                self.check(api)
        except NotionError as error:
            raise Problem(f"The target could not be checked first. {_cause(error)}") from None

    def act(self) -> Result:
        try:
            with self._api() as api:  # a new connection: on a kept one, "not sent" may look like "no answer"
                return self._done(self.write(api))
        except NotionError as error:
            refused = error.status in REFUSALS or not error.sent
            return Result(outcome="not done" if refused else "unknown", cause=_cause(error))

    def find_marker(self) -> Result | None:
        with self._api() as api:
            made = self.find(api, bare(api.get("users/me")["id"]))
        return self._done(made, "It was found in Notion.") if made else None

    @abstractmethod
    def check(self, api: Api) -> None: ...

    @abstractmethod
    def write(self, api: Api) -> Json:
        """One request, so that nothing is ever half done. Returns what it made or changed."""

    @abstractmethod
    def find(self, api: Api, bot: str) -> Json | None:
        """What `write` would have returned, if `bot` has written it."""

    def reference(self, made: Json) -> str | None:
        return None

    def _done(self, made: Json, cause: str = "") -> Result:
        with suppress(LookupError):  # Notion may answer with no more than an id
            return Result(outcome="done", cause=cause, reference=self.reference(made))
        return Result(outcome="done", cause=cause)

    def _ours(self, thing: Json, bot: str, how: str = "created") -> bool:
        """Whether `bot` did that to it while this grant could be acted on."""
        at = datetime.fromisoformat(thing[f"{how}_time"]).timestamp()
        return bare(thing[f"{how}_by"]["id"]) == bot and self.grant.iat // 60 * 60 <= at <= self.grant.exp + TIMEOUT

    def _api(self) -> Api:
        if self.connection.write_token_env is None:
            raise Problem("The connection has no write_token_env.")
        return Api(self.connection.api_url, secret(self.connection.write_token_env), TIMEOUT)


class OnPage(InNotion[P]):
    def check(self, api: Api) -> None:
        check_page(self.action, self._page(api))

    def _page(self, api: Api) -> Json:
        return api.get(f"pages/{self.action.page}")


def _cause(error: NotionError) -> str:
    hints = {
        401: " It does not accept the write token.",
        403: " The integration that writes may lack a capability.",
        404: " The page is gone, or is not shared with the integration that writes (••• > Connections).",
    }
    return f"{error}{hints.get(error.status, '')}"
