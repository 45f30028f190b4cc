"""Serving the overview at `/admin`, and each list in full at `/admin/NAME`."""

import hashlib
import re
from base64 import b64encode
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response

from bot import metrics
from bot.admin import charts
from bot.admin.access import is_authorised
from bot.admin.lists import LISTS
from shared.checks import is_worker_alive
from shared.config import Config
from shared.database import Database
from shared.gate_client import GateClient
from shared.spending import budget_filters, format_dollars, total_spending
from shared.text import reveal_invisible, shorten
from shared.values import utcnow

if TYPE_CHECKING:
    from jinja2 import Environment

PREVIEW_ROWS, PAGE_SIZE = 5, 50  # rows
MAX_CELL_LENGTH = 200  # characters in a cell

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
    "gate": "The gate does not answer, or cannot write its database.",
    "executor": "No executor asks for work.",
    "queue": "Redis is away. Checks go on, but the workers cannot share them.",
}


class AdminPages:
    def __init__(
        self, db: Database, gate: GateClient, config: Config, token: str, clock: Callable[[], datetime] = utcnow
    ) -> None:
        self._db, self._gate, self._config, self._token, self._clock = db, gate, config, token, clock

    def serve(self, request: Request) -> Response:
        if not is_authorised(self._token, request.headers.get("authorization", "")):
            return PlainTextResponse(_DENIED, 401, _HEADERS | _AUTH_CHALLENGE)
        name, page = request.path_params.get("name", ""), request.query_params.get("page", "1")
        if name and name not in LISTS:
            return PlainTextResponse("There is no such list.", 404, _HEADERS)
        if not re.fullmatch("[1-9][0-9]{0,8}", page):
            return PlainTextResponse("A page's number starts at 1.", 400, _HEADERS)
        now = self._clock()
        template, values = (
            ("list", self._list_context(name, int(page), now)) if name else ("overview", self._overview_context(now))
        )
        return HTMLResponse(_templates().get_template(f"{template}.html").render(values, now=now), headers=_HEADERS)

    def _overview_context(self, now: datetime) -> dict[str, Any]:
        readings, worker = metrics.collect_metrics(self._db, self._gate, now), is_worker_alive(self._db, now)
        warnings = [_WARNINGS[part] for part, healthy in readings.healthy.items() if not healthy]
        with self._db.read() as session:
            return {
                "readings": readings,
                "worker": worker,
                "warnings": warnings,
                "spent": total_spending(session, budget_filters("", None)["workspace"], "month", now).cost,
                "budget": self._config.budgets.workspace_per_month,
                "charts": [charts.checks_chart(session, now), charts.spend_chart(session, now)],
                "lists": LISTS,
                "counts": {name: one.count(session, now) for name, one in LISTS.items()},
                "rows": {name: one.page(session, now, 0, PREVIEW_ROWS) for name, one in LISTS.items()},
            }

    def _list_context(self, name: str, page: int, now: datetime) -> dict[str, Any]:
        with self._db.read() as session:
            count = LISTS[name].count(session, now)
            page = min(page, pages := max(-(-count // PAGE_SIZE), 1))
            rows = LISTS[name].page(session, now, (page - 1) * PAGE_SIZE, PAGE_SIZE)
        return {"name": name, "listing": LISTS[name], "count": count, "rows": rows, "page": page, "pages": pages}


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, FileSystemLoader, StrictUndefined  # 2 MB, which a bot without visitors is spared

    found = Environment(
        loader=FileSystemLoader(_TEMPLATE_DIR), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    found.filters |= {"plain": _format_cell, "span": _format_seconds, "dollars": format_dollars}
    found.globals |= {"style": _STYLE, "UTC": UTC}
    return found


def _format_cell(text: str) -> str:
    return reveal_invisible(shorten(" ".join(text.split()), MAX_CELL_LENGTH))


def _format_seconds(seconds: float) -> str:
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60)):
        if abs(seconds) >= 2 * size:
            return f"{abs(seconds) // size:,.0f} {unit}"
    return f"{abs(seconds):.0f} s"
