"""Carry out `then call`: send a tool's request, or POST the approved payload and its grant to the endpoint."""

from collections.abc import Mapping
from typing import Literal

import httpx

from shared.action_handler import ACTION_TIMEOUT, REJECTED_STATUSES, ActionHandler
from shared.http import DeadlineClient, NoResponseError, ResponseTooLargeError
from shared.integrations.http.actions import HttpCall
from shared.integrations.http.config import HttpConnection
from shared.protocol.claims import ActionResult
from shared.tool_handler import ToolHandler
from shared.tools.answers import parse_answer
from shared.values import canonical_json


class _Sender:
    """Sends one request, with the connection's OAuth access token if it has one.

    Create it before the claim, so that an action for which no token can be had is not started.
    """

    def __init__(self, connection: HttpConnection) -> None:
        self._tokens = connection.oauth_tokens("write")
        self._token = self._tokens.get() if self._tokens else ""

    def send(
        self, client: DeadlineClient, method: str, url: str, headers: Mapping[str, str], content: bytes | None
    ) -> httpx.Response:
        all_headers = httpx.Headers(headers)
        if self._token:
            all_headers.setdefault("Authorization", f"Bearer {self._token}")
        response = client.request_once(method, url, headers=all_headers, content=content)
        if self._tokens and response.status_code == 401:  # the next action gets a new token; this one is not repeated
            self._tokens.discard(self._token)
        return response


class HttpCallHandler(ActionHandler[HttpCall]):
    def check_target(self) -> None:
        self._headers = self.connection.headers_for("write")  # raises UserError if a credential is missing
        self._sender = _Sender(self.connection)

    def act(self) -> ActionResult:
        try:
            status = self._post()
        except NoResponseError as error:
            return _result_without_response(error)
        cause = f"The endpoint answered {status}."
        return ActionResult(outcome="done" if 200 <= status < 300 else _outcome_of_error(status), cause=cause)

    def _post(self) -> int:
        grant = self.grant
        body = canonical_json({"version": 1, "id": grant.jti, "payload": self.action.payload, "grant": grant.token})
        headers = httpx.Headers(self._headers)
        headers.update({"Content-Type": "application/json", "Idempotency-Key": grant.jti})
        # Always use a new connection. If the server had closed a reused one, we could not tell whether the request was
        # sent.
        client = DeadlineClient("The endpoint", ACTION_TIMEOUT, read_body=False)
        return self._sender.send(client, "POST", self.connection.url, headers, body).status_code


class HttpToolHandler(ToolHandler):
    def check_target(self) -> None:
        """Build the request before the claim, since a credential may be missing."""
        tool, values, undo = self.action.resolve(self.connection)
        self._request = self.connection.build_request(tool, values, undo=undo)
        self._sender = _Sender(self.connection)

    def act(self) -> ActionResult:
        request = self._request
        client = DeadlineClient("The service", ACTION_TIMEOUT)  # a new connection, as for any call
        content = None if request.body is None else request.body.encode()
        try:
            response = self._sender.send(client, request.method, request.url, request.headers, content)
        except ResponseTooLargeError as error:
            cause = f"The service answered {error.status}, with more than can be read."
            return ActionResult(outcome=_outcome_of_error(error.status), cause=cause)
        except NoResponseError as error:
            return _result_without_response(error)
        status = f"The service answered {response.status_code}."
        answer = parse_answer(response.text)
        if response.is_success:
            return self.judge_answer(status, answer)
        return self.failure(_outcome_of_error(response.status_code), status, answer)


def _outcome_of_error(status: int) -> Literal["not done", "unknown"]:
    return "not done" if status in REJECTED_STATUSES else "unknown"


def _result_without_response(error: NoResponseError) -> ActionResult:
    if error.sent:
        return ActionResult(outcome="unknown", cause="The request was sent, but there was no response.")
    return ActionResult(outcome="not done", cause="No connection could be made to the endpoint.")


HANDLERS = {"call": HttpCallHandler, "tool": HttpToolHandler}
