"""The Web API's HTTP layer: tokens, encodings, rate limits, response URLs and injected faults."""

import asyncio
import json
import math
from collections import defaultdict, deque
from dataclasses import dataclass
from urllib.parse import parse_qsl

from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import BaseRoute, Route, WebSocketRoute
from uvicorn.protocols.http.h11_impl import H11Protocol

from playground.slack.errors import ApiRefusal, RateLimited
from playground.slack.methods import METHODS, apply_response
from playground.slack.schema import Json
from playground.slack.transport import SocketModeServer
from playground.slack.workspace import Bot, Workspace

MAX_RESPONSE_URL_USES = 5
RESPONSE_URL_TTL = 30 * 60
# Per method and app: the minimum that Slack guarantees for tiers 3 and 4.
CALLS_PER_MINUTE = dict.fromkeys(
    (
        "apps.connections.open",
        "chat.delete",
        "chat.update",
        "conversations.history",
        "conversations.info",
        "conversations.open",
        "conversations.replies",
        "users.conversations",
    ),
    50,
) | dict.fromkeys(("chat.postEphemeral", "conversations.members", "users.info", "views.open", "views.publish"), 100)


@dataclass(frozen=True)
class Fault:
    error: str
    after_effect: bool
    retry_after: int


class DroppableProtocol(H11Protocol):
    """Gives each request its connection's transport, since ASGI cannot close a connection without responding."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.app_state = self.app_state | {"transport": transport}


class WebApi:
    def __init__(self, workspace: Workspace, bot: Bot, app_token: str, sockets: SocketModeServer) -> None:
        self._workspace = workspace
        self._bot = bot
        self._app_token = app_token
        self._sockets = sockets
        self.faults: defaultdict[str, deque[Fault | None]] = defaultdict(deque)
        self.delays: defaultdict[str, deque[float]] = defaultdict(deque)
        self.routes: list[BaseRoute] = [
            Route("/api/{method}", self._handle_method, methods=["GET", "POST"]),
            Route("/respond/{key}", self._handle_response_url, methods=["POST"]),
            WebSocketRoute("/link", sockets.serve),
        ]

    async def _handle_method(self, request: Request) -> Response:
        method = request.path_params["method"]
        body = await request.body()
        await self._delay(method)
        with self._workspace.lock:
            try:
                token, params = _parse_request(request, body)
                self._workspace.calls.append((method, params))
                fault = self._next_fault(method)
                result = self._call(request, method, token, params) if not fault or fault.after_effect else {}
            except ApiRefusal as refusal:
                self._workspace.refusals.append((method, refusal.error))
                return _error_response(refusal)
            if method.startswith("chat."):
                self._workspace.on_write()
        response = _fault_response(request, fault) if fault else _json_response({"ok": True} | result)
        if bot := self._workspace.bots.get(token):
            response.headers["X-OAuth-Scopes"] = ",".join(sorted(bot.scopes))
        return response

    async def _delay(self, method: str) -> None:
        if self.delays.get(method):
            await asyncio.sleep(self.delays[method].popleft())

    def _enforce_rate_limit(self, method: str, token: str) -> None:
        if not self._workspace.rate_limit or method not in CALLS_PER_MINUTE:
            return
        now = self._workspace.clock()
        calls = self._workspace.recent_calls[token, method]
        while calls and calls[0] <= now - 60:
            calls.popleft()
        if len(calls) >= CALLS_PER_MINUTE[method]:
            raise RateLimited(math.ceil(calls[0] + 60 - now))
        calls.append(now)

    def _next_fault(self, method: str) -> Fault | None:
        if self._workspace.outage:
            return Fault(self._workspace.outage, after_effect=False, retry_after=1)
        return self.faults[method].popleft() if self.faults.get(method) else None

    def _call(self, request: Request, method: str, token: str, params: Json) -> Json:
        connecting = method == "apps.connections.open"
        if method not in METHODS and not connecting:
            raise ApiRefusal("unknown_method", req_method=method)
        if not token:
            raise ApiRefusal("not_authed")
        if token != self._app_token and token not in self._workspace.bots:
            raise ApiRefusal("invalid_auth")
        if connecting != (token == self._app_token):
            raise ApiRefusal("not_allowed_token_type")
        self._enforce_rate_limit(method, token)
        if connecting:
            return {"url": f"ws://{request.url.netloc}/link?ticket={self._sockets.issue_ticket()}"}
        return METHODS[method](self._workspace, self._workspace.bots[token], params)

    async def _handle_response_url(self, request: Request) -> Response:
        raw = await request.body()
        await self._delay("response_url")
        with self._workspace.lock:
            try:
                body = _parse_json_object(raw)
                self._workspace.calls.append(("response_url", body))
                if fault := self._next_fault("response_url"):
                    return _fault_response(request, fault)
                origin = self._workspace.response_urls.get(request.path_params["key"])
                if not origin or self._workspace.clock() - origin.issued_at > RESPONSE_URL_TTL:
                    raise ApiRefusal("expired_url")
                if origin.uses >= MAX_RESPONSE_URL_USES:
                    raise ApiRefusal("used_url")
                origin.uses += 1
                apply_response(self._workspace, self._bot, origin, body)
                self._workspace.on_write()
            except ApiRefusal as refusal:
                self._workspace.refusals.append(("response_url", refusal.error))
                return PlainTextResponse(refusal.error, 404 if refusal.error.endswith("_url") else 400)
        return PlainTextResponse("ok")


def _parse_request(request: Request, body: bytes) -> tuple[str, Json]:
    token = request.headers.get("authorization", "").removeprefix("Bearer ")
    if request.headers.get("content-type", "").startswith("application/json") and body:
        return token, dict(request.query_params) | _parse_json_object(body)
    form = dict(parse_qsl(body.decode(errors="replace"), keep_blank_values=True))
    form_token = form.pop("token", "")
    return token or form_token, dict(request.query_params) | form


def _parse_json_object(body: bytes) -> Json:
    try:
        value = json.loads(body)
    except ValueError:
        raise ApiRefusal("invalid_json") from None
    if not isinstance(value, dict):
        raise ApiRefusal("json_not_object")
    return value


def _json_response(result: Json) -> Response:
    return Response(json.dumps(result), media_type="application/json")


def _error_response(refusal: ApiRefusal) -> Response:
    result = {"ok": False, "error": refusal.error} | refusal.fields
    if isinstance(refusal, RateLimited):
        return JSONResponse(result, 429, {"Retry-After": str(refusal.retry_after)})
    return _json_response(result)


def _fault_response(request: Request, fault: Fault) -> Response:
    if fault.error == "drop":
        request.state.transport.abort()
    if fault.error == "http_504":
        return PlainTextResponse("Gateway Timeout", 504)
    if fault.error in ("drop", "http_500"):
        return PlainTextResponse("Internal Server Error", 500)
    return _error_response(RateLimited(fault.retry_after) if fault.error == "ratelimited" else ApiRefusal(fault.error))
