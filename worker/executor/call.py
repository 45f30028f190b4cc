"""Calling an endpoint."""

import asyncio

import httpx

from shared.actions import Call
from shared.claims import Result
from shared.tls import authorities
from shared.values import canonical
from worker.executor.base import REFUSALS, TIMEOUT, Performer


class Caller(Performer[Call]):
    def check_target(self) -> None:
        self.connection.headers_for("write")

    def act(self) -> Result:
        try:
            status = asyncio.run(self._post())
        except (httpx.ConnectError, httpx.ConnectTimeout):
            return Result(outcome="not done", cause="No connection could be made to the endpoint.")
        except (httpx.HTTPError, TimeoutError):
            return Result(outcome="unknown", cause="The request was sent, but no answer came.")
        cause = f"The endpoint answered {status}."
        if 200 <= status < 300:
            return Result(outcome="done", cause=cause)
        if status in REFUSALS:
            return Result(outcome="not done", cause=cause)
        return Result(outcome="unknown", cause=cause)

    async def _post(self) -> int:
        """Asynchronous, because only that gives a deadline to the whole exchange and not to each read."""
        grant = self.grant
        body = canonical({"version": 1, "id": grant.jti, "payload": self.action.payload, "grant": grant.token})
        headers = httpx.Headers(self.connection.headers_for("write"))
        headers.update({"Content-Type": "application/json", "Idempotency-Key": grant.jti})
        # A new connection each time: on a kept one that the server has closed, "not sent" looks like "no answer".
        async with (
            asyncio.timeout(TIMEOUT),
            httpx.AsyncClient(verify=authorities(), trust_env=False, timeout=httpx.Timeout(None, connect=10)) as client,
            client.stream("POST", self.connection.url, content=body, headers=headers) as response,
        ):
            return response.status_code
