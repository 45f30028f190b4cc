"""The operator's routes."""

import sqlalchemy as sa
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from bot import metrics
from bot.admin.access import load_admin_token
from bot.admin.page import AdminPages
from shared.config import Config
from shared.database import Database
from shared.gate_client import GateClient
from shared.settings import Settings
from shared.values import utcnow


def operator_routes(db: Database, gate: GateClient, config: Config, settings: Settings) -> list[Route]:
    admin = AdminPages(db, gate, config, load_admin_token(settings))

    def serve(request: Request) -> Response:
        try:
            if request.url.path == "/metrics":
                return Response(metrics.render_metrics(db, gate, utcnow()), media_type=metrics.CONTENT_TYPE)
            return admin.serve(request)
        except sa.exc.DBAPIError:
            return PlainTextResponse("The main database does not answer. Run `watchgate doctor`.", 503)

    return [Route(path, serve) for path in ("/metrics", "/admin", "/admin/{name:path}")]
