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
    bolt: App | None, db: Database, webhooks: WebhookReceiver, health: HealthCheck, extra_routes: Sequence[Route] = ()
) -> Starlette:
    """Create the web app. Without `bolt`, as in Socket Mode, nothing from Slack is accepted over HTTP."""

    async def slack_events(request: Request) -> Response:
        assert bolt
        if not request.headers.get("x-slack-request-timestamp", "").isdecimal():
            return Response(status_code=401)
        try:
            bolt_request = BoltRequest(body=(await request.body()).decode(), headers=dict(request.headers))
        except (ValueError, AttributeError, TypeError):  # Bolt parses the body before it checks the signature
            return Response(status_code=400)
        response = await run_in_threadpool(bolt.dispatch, bolt_request)
        return Response(response.body, response.status, response.first_headers_without_set_cookie())

    async def webhook(request: Request) -> Response:
        name = request.path_params["connection"]
        body = await request.body()
        status, detail = await run_in_threadpool(webhooks.receive, name, request.headers, body)
        return JSONResponse({"detail": detail}, status)

    def healthz(_request: Request) -> Response:
        # The status code covers only what the bot needs, so that it is not restarted for another process's fault.
        parts = health.check_parts()
        return JSONResponse(parts, 200 if parts["database"] and parts["slack"] else 503)

    routes = [Route("/healthz", healthz), *extra_routes]
    # Webhook senders do not follow redirects, so the path is also served with a trailing slash.
    routes += [Route(path, webhook, methods=["POST"]) for path in ("/hooks/{connection}", "/hooks/{connection}/")]
    if bolt:
        routes.append(Route("/slack/events", slack_events, methods=["POST"]))
    return Starlette(routes=routes, middleware=[Middleware(BodyLimitMiddleware, limit=BODY_LIMIT)])
