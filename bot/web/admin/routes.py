"""The operator's routes: `/metrics`, the overview at `/admin`, and each list in full at `/admin/NAME`."""

import hashlib
import hmac
import math
import os
import re
import secrets
from base64 import b64decode, b64encode
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from bot.web import metrics
from bot.web.admin import charts
from bot.web.admin.lists import LISTS
from shared.config import Config
from shared.database import Database
from shared.jobs.check_requests import is_worker_alive
from shared.logs import log
from shared.protocol.client import GateClient
from shared.settings import Settings
from shared.tables.spending import budget_filters, format_dollars, total_spending
from shared.text import reveal_invisible, shorten
from shared.values import utcnow

if TYPE_CHECKING:
    from jinja2 import Environment

PREVIEW_ROWS = 5
PAGE_SIZE = 50
MAX_CELL_LENGTH = 200  # characters

_TEMPLATE_DIR = Path(__file__).parent / "templates"
_STYLE = (_TEMPLATE_DIR / "style.css").read_text()
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    f"style-src 'sha256-{b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()}'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_AUTH_CHALLENGE = {"WWW-Authenticate": 'Basic realm="Watchgate", charset="UTF-8"'}
_DENIED = "Give the admin token as the password, with any user name. It is WATCHGATE_ADMIN_TOKEN, or in admin.token."
_WARNINGS = {
    "database": "The main database cannot be written.",
    "worker": "No worker is running, or its work is overdue.",
    "gate": "The gate is unreachable, or cannot write its database.",
    "executor": "No executor is polling for work.",
    "queue": "Redis is unreachable. Checks continue, but the workers cannot share them.",
}


def load_admin_token(settings: Settings) -> str:
    """Return the admin token, creating its file if necessary. Return "", which admits nobody, if that fails."""
    if settings.admin_token:
        return settings.admin_token.get_secret_value()
    file = settings.admin_token_file
    try:
        with (
            suppress(FileExistsError),
            os.fdopen(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as new_file,
        ):
            new_file.write(secrets.token_urlsafe(32))
        return file.read_text(encoding="utf-8-sig").strip()
    except (OSError, ValueError) as error:
        log.warning("/admin is closed; set WATCHGATE_ADMIN_TOKEN", file=str(file), error=type(error).__name__)
        return ""


def is_authorised(token: str, authorization: str) -> bool:
    """Whether the header has the token, either as a bearer token or as the Basic password of any user."""
    scheme, _, credential = authorization.partition(" ")
    supplied = credential.strip().encode("latin-1")
    if scheme.lower() == "basic":
        try:
            supplied = b64decode(supplied).partition(b":")[2].strip()
        except ValueError:
            return False
    return bool(token) and scheme.lower() in ("basic", "bearer") and hmac.compare_digest(supplied, token.encode())


class AdminPages:
    def __init__(
        self, db: Database, gate: GateClient, config: Config, token: str, clock: Callable[[], datetime] = utcnow
    ) -> None:
        self._db = db
        self._gate = gate
        self._config = config
        self._token = token
        self._clock = clock

    def serve(self, request: Request) -> Response:
        if not is_authorised(self._token, request.headers.get("authorization", "")):
            return PlainTextResponse(_DENIED, 401, _HEADERS | _AUTH_CHALLENGE)
        name = request.path_params.get("name", "")
        page = request.query_params.get("page", "1")
        if name and name not in LISTS:
            return PlainTextResponse("There is no such list.", 404, _HEADERS)
        if not re.fullmatch("[1-9][0-9]{0,8}", page):
            return PlainTextResponse("The page must be a number, starting at 1.", 400, _HEADERS)
        now = self._clock()
        if name:
            template = "list.html"
            context = self._list_context(name, int(page), now)
        else:
            template = "overview.html"
            context = self._overview_context(now)
        return HTMLResponse(_templates().get_template(template).render(context, now=now), headers=_HEADERS)

    def _overview_context(self, now: datetime) -> dict[str, Any]:
        snapshot = metrics.collect_metrics(self._db, self._gate, now)
        worker_alive = is_worker_alive(self._db, now)
        warnings = [_WARNINGS[part] for part, healthy in snapshot.healthy.items() if not healthy]
        with self._db.read() as session:
            return {
                "metrics": snapshot,
                "worker_alive": worker_alive,
                "warnings": warnings,
                "spent": total_spending(session, budget_filters("", None)["workspace"], "month", now).cost,
                "budget": self._config.budgets.workspace_per_month,
                "charts": [charts.checks_chart(session, now), charts.spend_chart(session, now)],
                "lists": LISTS,
                "counts": {name: listing.count(session, now) for name, listing in LISTS.items()},
                "rows": {name: listing.page(session, now, 0, PREVIEW_ROWS) for name, listing in LISTS.items()},
            }

    def _list_context(self, name: str, page: int, now: datetime) -> dict[str, Any]:
        with self._db.read() as session:
            count = LISTS[name].count(session, now)
            pages = max(math.ceil(count / PAGE_SIZE), 1)
            page = min(page, pages)
            rows = LISTS[name].page(session, now, (page - 1) * PAGE_SIZE, PAGE_SIZE)
        return {"name": name, "listing": LISTS[name], "count": count, "rows": rows, "page": page, "pages": pages}


@cache
def _templates() -> "Environment":
    # Imported lazily, which saves 2 MB in a bot whose admin pages are never opened.
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    environment = Environment(
        loader=FileSystemLoader(_TEMPLATE_DIR), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters |= {"plain": _format_cell, "duration": _format_seconds, "dollars": format_dollars}
    environment.globals |= {"style": _STYLE, "UTC": UTC}
    return environment


def _format_cell(text: str) -> str:
    return reveal_invisible(shorten(" ".join(text.split()), MAX_CELL_LENGTH))


def _format_seconds(seconds: float) -> str:
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60)):
        if abs(seconds) >= 2 * size:
            return f"{abs(seconds) // size:,.0f} {unit}"
    return f"{abs(seconds):.0f} s"


def operator_routes(db: Database, gate: GateClient, config: Config, settings: Settings) -> list[Route]:
    admin = AdminPages(db, gate, config, load_admin_token(settings))

    def serve(request: Request) -> Response:
        try:
            if request.url.path == "/metrics":
                return Response(metrics.render_metrics(db, gate, utcnow()), media_type=metrics.CONTENT_TYPE)
            return admin.serve(request)
        except sa.exc.DBAPIError:
            return PlainTextResponse("The main database is unreachable. Run `watchgate doctor`.", 503)

    return [Route(path, serve) for path in ("/metrics", "/admin", "/admin/{name:path}")]
