"""The Web API over HTTP: tokens, encodings, response URLs and faults on demand."""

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

from playground.slack.chat import respond
from playground.slack.errors import RateLimited, Refusal
from playground.slack.methods import METHODS
from playground.slack.shapes import Json
from playground.slack.transport import Sockets
from playground.slack.workspace import Bot, Workspace

RESPONSE_USES, RESPONSE_LIFE = 5, 30 * 60
# Calls a minute, for each method and app: the least that Slack promises for tiers 3 and 4.
PER_MINUTE = dict.fromkeys(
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


class Droppable(H11Protocol):
    """ASGI has no way to hang up without an answer, so each request gets its connection's transport."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.app_state = self.app_state | {"transport": transport}


class Api:
    def __init__(self, workspace: Workspace, bot: Bot, app_token: str, sockets: Sockets) -> None:
        self._workspace, self._bot, self._app_token, self._sockets = workspace, bot, app_token, sockets
        self.faults: defaultdict[str, deque[Fault | None]] = defaultdict(deque)
        self.delays: defaultdict[str, deque[float]] = defaultdict(deque)
        self.routes: list[BaseRoute] = [
            Route("/api/{method}", self._method, methods=["GET", "POST"]),
            Route("/respond/{key}", self._respond, methods=["POST"]),
            WebSocketRoute("/link", sockets.serve),
        ]

    async def _method(self, request: Request) -> Response:
        method, body = request.path_params["method"], await request.body()
        await self._delay(method)
        with self._workspace.lock:
            try:
                token, params = _read(request, body)
                self._workspace.calls.append((method, params))
                fault = self._next_fault(method)
                answer = self._call(request, method, token, params) if not fault or fault.after_effect else {}
            except Refusal as refusal:
                self._workspace.refusals.append((method, refusal.error))
                return _refuse(refusal)
            if method.startswith("chat."):
                self._workspace.written()
        response = _fail(request, fault) if fault else _json({"ok": True} | answer)
        if bot := self._workspace.bots.get(token):
            response.headers["X-OAuth-Scopes"] = ",".join(sorted(bot.scopes))
        return response

    async def _delay(self, method: str) -> None:
        if self.delays.get(method):
            await asyncio.sleep(self.delays[method].popleft())

    def _count_call(self, method: str, token: str) -> None:
        if not self._workspace.rate_limit or method not in PER_MINUTE:
            return
        now, calls = self._workspace.clock(), self._workspace.recent_calls[token, method]
        while calls and calls[0] <= now - 60:
            calls.popleft()
        if len(calls) >= PER_MINUTE[method]:
            raise RateLimited(math.ceil(calls[0] + 60 - now))
        calls.append(now)

    def _next_fault(self, method: str) -> Fault | None:
        if self._workspace.outage:
            return Fault(self._workspace.outage, after_effect=False, retry_after=1)
        return self.faults[method].popleft() if self.faults.get(method) else None

    def _call(self, request: Request, method: str, token: str, params: Json) -> Json:
        connecting = method == "apps.connections.open"
        if method not in METHODS and not connecting:
            raise Refusal("unknown_method", req_method=method)
        if not token:
            raise Refusal("not_authed")
        if token != self._app_token and token not in self._workspace.bots:
            raise Refusal("invalid_auth")
        if connecting != (token == self._app_token):
            raise Refusal("not_allowed_token_type")
        self._count_call(method, token)
        if connecting:
            return {"url": f"ws://{request.url.netloc}/link?ticket={self._sockets.ticket()}"}
        return METHODS[method](self._workspace, self._workspace.bots[token], params)

    async def _respond(self, request: Request) -> Response:
        raw = await request.body()
        await self._delay("response_url")
        with self._workspace.lock:
            try:
                body = _object(raw)
                self._workspace.calls.append(("response_url", body))
                if fault := self._next_fault("response_url"):
                    return _fail(request, fault)
                origin = self._workspace.response_urls.get(request.path_params["key"])
                if not origin or self._workspace.clock() - origin.issued > RESPONSE_LIFE:
                    raise Refusal("expired_url")
                if origin.uses >= RESPONSE_USES:
                    raise Refusal("used_url")
                origin.uses += 1
                respond(self._workspace, self._bot, origin, body)
                self._workspace.written()
            except Refusal as refusal:
                self._workspace.refusals.append(("response_url", refusal.error))
                return PlainTextResponse(refusal.error, 404 if refusal.error.endswith("_url") else 400)
        return PlainTextResponse("ok")


def _read(request: Request, body: bytes) -> tuple[str, Json]:
    token = request.headers.get("authorization", "").removeprefix("Bearer ")
    if request.headers.get("content-type", "").startswith("application/json") and body:
        return token, dict(request.query_params) | _object(body)
    form = dict(parse_qsl(body.decode(errors="replace"), keep_blank_values=True))
    posted = form.pop("token", "")
    return token or posted, dict(request.query_params) | form


def _object(body: bytes) -> Json:
    try:
        value = json.loads(body)
    except ValueError:
        raise Refusal("invalid_json") from None
    if not isinstance(value, dict):
        raise Refusal("json_not_object")
    return value


def _json(answer: Json) -> Response:
    return Response(json.dumps(answer), media_type="application/json")


def _refuse(refusal: Refusal) -> Response:
    answer = {"ok": False, "error": refusal.error} | refusal.fields
    if isinstance(refusal, RateLimited):
        return JSONResponse(answer, 429, {"Retry-After": str(refusal.retry_after)})
    return _json(answer)


def _fail(request: Request, fault: Fault) -> Response:
    if fault.error == "drop":
        request.state.transport.abort()
    if fault.error == "http_504":
        return PlainTextResponse("Gateway Timeout", 504)
    if fault.error in ("drop", "http_500"):
        return PlainTextResponse("Internal Server Error", 500)
    return _refuse(RateLimited(fault.retry_after) if fault.error == "ratelimited" else Refusal(fault.error))
