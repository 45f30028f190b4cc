"""Carry out `then call`: POST the approved payload and its grant to the endpoint."""

import httpx

from shared.action_handler import ACTION_TIMEOUT, REJECTED_STATUSES, ActionHandler
from shared.http import DeadlineClient, NoResponseError
from shared.integrations.http.actions import HttpCall
from shared.protocol.claims import ActionResult
from shared.values import canonical_json


class HttpCallHandler(ActionHandler[HttpCall]):
    def check_target(self) -> None:
        self.connection.headers_for("write")  # raises UserError if a credential is missing

    def act(self) -> ActionResult:
        try:
            status = self._post()
        except NoResponseError as error:
            if error.sent:
                return ActionResult(outcome="unknown", cause="The request was sent, but there was no response.")
            return ActionResult(outcome="not done", cause="No connection could be made to the endpoint.")
        cause = f"The endpoint answered {status}."
        if 200 <= status < 300:
            return ActionResult(outcome="done", cause=cause)
        if status in REJECTED_STATUSES:
            return ActionResult(outcome="not done", cause=cause)
        return ActionResult(outcome="unknown", cause=cause)

    def _post(self) -> int:
        grant = self.grant
        body = canonical_json({"version": 1, "id": grant.jti, "payload": self.action.payload, "grant": grant.token})
        headers = httpx.Headers(self.connection.headers_for("write"))
        headers.update({"Content-Type": "application/json", "Idempotency-Key": grant.jti})
        # Always use a new connection. If the server had closed a reused one, we could not tell whether the request was
        # sent.
        client = DeadlineClient("The endpoint", ACTION_TIMEOUT, read_body=False)
        return client.request_once("POST", self.connection.url, content=body, headers=headers).status_code


HANDLERS = {"call": HttpCallHandler}
