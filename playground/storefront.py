"""The sample shop over HTTP: pages, a feed and JSON to watch, and an endpoint to call."""

import hmac
import json
import re
from email.utils import format_datetime
from hashlib import sha256
from html import escape
from pathlib import Path
from string import Template
from urllib.parse import parse_qs

from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from playground.local import create_local_app
from playground.shop import ITEM_NAME, Shop
from shared.errors import UserError

_PACKAGE_DIR = Path(__file__).parent


def create_shop_app(shop: Shop, url: str, token: str) -> ASGIApp:
    async def office(_request: Request) -> Response:
        orders = "".join(
            f"<li>{escape(order.at)}<pre>{escape(order.payload)}</pre></li>" for order in shop.state.orders
        )
        listed = f"<ol>{orders}</ol>" if orders else "<p>None yet.</p>"
        return Response(
            _render_template("office.html", price=escape(shop.price.text), orders=listed), media_type="text/html"
        )

    async def item(request: Request) -> Response:
        return _respond_with_etag(request, _render_template("item.html", price=escape(shop.price.text)), "text/html")

    async def item_json(request: Request) -> Response:
        text = shop.price.text
        price = json.loads(text) if re.fullmatch(r"(0|[1-9][0-9]{0,9})(\.[0-9]{1,2})?", text) else text
        return _respond_with_etag(request, json.dumps({"name": ITEM_NAME, "price": price}), "application/json")

    async def feed(request: Request) -> Response:
        entries = "".join(
            f"<item><title>{ITEM_NAME}: now {escape(price.text)}</title><link>{url}/item?price={price.number}</link>"
            f'<guid isPermaLink="false">price-{price.number}</guid>'
            f"<pubDate>{format_datetime(price.since)}</pubDate></item>\n"
            for price in shop.state.prices
        )
        return _respond_with_etag(
            request, _render_template("feed.xml", url=url, entries=entries), "application/rss+xml"
        )

    async def set_price(request: Request) -> Response:
        form = parse_qs((await request.body()).decode(errors="replace"))
        try:
            shop.set_price(form.get("price", [""])[0])
        except UserError as problem:
            return PlainTextResponse(str(problem), 400)
        return RedirectResponse("/", 303)

    async def order(request: Request) -> Response:
        if not hmac.compare_digest(request.headers.get("authorization", "").encode(), f"Bearer {token}".encode()):
            return JSONResponse({"error": "An order needs the shop's token."}, 401, {"WWW-Authenticate": "Bearer"})
        try:
            key, payload = request.headers["idempotency-key"], (await request.json())["payload"]
        except (KeyError, TypeError, ValueError, RecursionError):
            return JSONResponse({"error": "An order needs an Idempotency-Key, and JSON with a payload."}, 400)
        return JSONResponse({"order": key}, 201 if shop.place_order(key, payload) else 200)

    return create_local_app(
        [
            Route("/", office),
            Route("/item", item),
            Route("/item.json", item_json),
            Route("/feed.xml", feed),
            Route("/price", set_price, methods=["POST"]),
            Route("/orders", order, methods=["POST"]),
            Route("/base.css", lambda _: FileResponse(_PACKAGE_DIR / "static/base.css")),
            Route("/icon.svg", lambda _: FileResponse(_PACKAGE_DIR / "static/icon.svg")),
        ]
    )


def _render_template(name: str, **markup: str) -> str:
    return Template((_PACKAGE_DIR / "templates" / name).read_text("utf-8")).substitute(markup, item=ITEM_NAME)


def _respond_with_etag(request: Request, body: str, media_type: str) -> Response:
    headers = {"ETag": f'"{sha256(body.encode()).hexdigest()[:16]}"'}
    if headers["ETag"] in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    return Response(body, headers=headers, media_type=media_type)
