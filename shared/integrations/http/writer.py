"""Calling an endpoint."""

import asyncio

import httpx

from shared.action_handler import ACTION_TIMEOUT, REJECTED_STATUSES, ActionHandler
from shared.integrations.http.actions import HttpCall
from shared.protocol.claims import ActionResult
from shared.tls import shared_ssl_context
from shared.values import canonical_json


class HttpCallHandler(ActionHandler[HttpCall]):
    def check_target(self) -> None:
        self.connection.headers_for("write")

    def act(self) -> ActionResult:
        try:
            status = asyncio.run(self._post())
        except (httpx.ConnectError, httpx.ConnectTimeout):
            return ActionResult(outcome="not done", cause="No connection could be made to the endpoint.")
        except (httpx.HTTPError, TimeoutError):
            return ActionResult(outcome="unknown", cause="The request was sent, but no answer came.")
        cause = f"The endpoint answered {status}."
        if 200 <= status < 300:
            return ActionResult(outcome="done", cause=cause)
        if status in REJECTED_STATUSES:
            return ActionResult(outcome="not done", cause=cause)
        return ActionResult(outcome="unknown", cause=cause)

    async def _post(self) -> int:
        """Asynchronous, because only that gives a deadline to the whole exchange and not to each read."""
        grant = self.grant
        body = canonical_json({"version": 1, "id": grant.jti, "payload": self.action.payload, "grant": grant.token})
        headers = httpx.Headers(self.connection.headers_for("write"))
        headers.update({"Content-Type": "application/json", "Idempotency-Key": grant.jti})
        # A new connection each time: on a kept one that the server has closed, "not sent" looks like "no answer".
        async with (
            asyncio.timeout(ACTION_TIMEOUT),
            httpx.AsyncClient(
                verify=shared_ssl_context(), trust_env=False, timeout=httpx.Timeout(None, connect=10)
            ) as client,
            client.stream("POST", self.connection.url, content=body, headers=headers) as response,
        ):
            return response.status_code


HANDLERS = {"call": HttpCallHandler}
