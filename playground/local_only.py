"""Protect the playground's servers, which have no login, from requests by other websites."""

import re

from starlette.applications import Starlette
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from shared.http_server import BodyLimitMiddleware

_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?", re.IGNORECASE)  # any port, as through an SSH tunnel
_SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # with no-referrer, a form's own Origin would be "null"
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def create_local_app(routes: list[BaseRoute]) -> ASGIApp:
    app = BodyLimitMiddleware(Starlette(routes=routes), 200_000)

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SECURITY_HEADERS)
            await send(message)

        refusal = _rejection_reason(Headers(scope=scope))
        await (PlainTextResponse(refusal, 403) if refusal else app)(scope, receive, with_headers)

    return guarded


def _rejection_reason(headers: Headers) -> str | None:
    host = headers.get("host", "")
    if not _LOOPBACK.fullmatch(host):  # DNS rebinding: another site's name that resolves to this machine
        return "The playground answers only as 127.0.0.1 or localhost."
    if headers.get("origin", f"http://{host}") != f"http://{host}":  # browsers send Origin with every POST
        return "The playground takes no requests from other sites."
    return None
