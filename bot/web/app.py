"""The bot's HTTP routes."""

from collections.abc import Sequence

from slack_bolt import App, BoltRequest
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from bot.watchdog.health import HealthCheck
from bot.web.webhooks import WebhookReceiver
from shared.database import Database
from shared.http_server import BodyLimitMiddleware

BODY_LIMIT = 1_000_000


def create_web_app(
    bolt: App | None, db: Database, hooks: WebhookReceiver, health: HealthCheck, more: Sequence[Route] = ()
) -> Starlette:
    """With no `bolt`, as in Socket Mode, nothing from Slack is accepted over HTTP."""

    async def events(request: Request) -> Response:
        assert bolt
        if not request.headers.get("x-slack-request-timestamp", "").isdecimal():
            return Response(status_code=401)
        try:
            asked = BoltRequest(body=(await request.body()).decode(), headers=dict(request.headers))
        except (ValueError, AttributeError, TypeError):  # Bolt parses the body before it checks the signature
            return Response(status_code=400)
        answer = await run_in_threadpool(bolt.dispatch, asked)
        return Response(answer.body, answer.status, answer.first_headers_without_set_cookie())

    async def hook(request: Request) -> Response:
        name = request.path_params["connection"]
        body = await request.body()
        status, detail = await run_in_threadpool(hooks.receive, name, request.headers, body)
        return JSONResponse({"detail": detail}, status)

    def healthz(_request: Request) -> Response:
        parts = health.check_parts()  # the status is for the bot alone, so that it is not restarted for another's fault
        return JSONResponse(parts, 200 if parts["database"] and parts["slack"] else 503)

    routes = [Route("/healthz", healthz), *more]
    # Senders follow no redirect, so a slash at the end is served as well.
    routes += [Route(path, hook, methods=["POST"]) for path in ("/hooks/{connection}", "/hooks/{connection}/")]
    if bolt:
        routes.append(Route("/slack/events", events, methods=["POST"]))
    return Starlette(routes=routes, middleware=[Middleware(BodyLimitMiddleware, limit=BODY_LIMIT)])
