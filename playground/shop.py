"""The sample shop: one item with a price, a page, feed and JSON to watch, and an endpoint that takes orders."""

import json
import re
import threading
from datetime import datetime
from email.utils import format_datetime
from hashlib import sha256
from html import escape
from pathlib import Path

from pydantic import BaseModel, Field, JsonValue
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Route

from playground import files
from playground.pages import PACKAGE_DIR, has_token, read_form, render_template
from shared.errors import UserError
from shared.text import visible_json
from shared.values import utcnow

ITEM_NAME = "Espresso machine"
MAX_PRICE_LENGTH = 300
FEED_LENGTH = 20


def _now() -> str:
    return utcnow().isoformat(timespec="seconds")


class Price(BaseModel):
    number: int = 1
    text: str = "120"
    at: str = Field(default_factory=_now)

    @property
    def since(self) -> datetime:
        return datetime.fromisoformat(self.at)


class Order(BaseModel):
    key: str
    payload: str
    at: str = Field(default_factory=_now)


class ShopState(BaseModel):
    prices: list[Price] = Field(default_factory=lambda: [Price()], min_length=1)  # newest first
    orders: list[Order] = []  # oldest first


class Shop:
    def __init__(self, home: Path) -> None:
        self._file = home / "shop.json"
        self._lock = threading.Lock()
        self.state = files.load_model(self._file, ShopState)
        self._save()

    @property
    def price(self) -> Price:
        return self.state.prices[0]

    def set_price(self, typed: str) -> None:
        """Set the price. Any text is accepted, so that people can try a watch on “1.299,00 €” or “sold out”."""
        text = " ".join(typed.split())
        if not 0 < len(text) <= MAX_PRICE_LENGTH or any(char < " " or char in "\ufffe\uffff" for char in text):
            raise UserError(f"A price is text of 1 to {MAX_PRICE_LENGTH} characters, such as 95.")
        with self._lock:
            if text != self.price.text:
                self._save(prices=[Price(number=self.price.number + 1, text=text), *self.state.prices][:FEED_LENGTH])

    def place_order(self, key: str, payload: JsonValue) -> bool:
        """Record an order, and return whether it is new."""
        with self._lock:
            if any(order.key == key for order in self.state.orders):
                return False
            self._save(orders=[*self.state.orders, Order(key=key, payload=visible_json(payload))])
            return True

    def _save(self, **changes: object) -> None:
        state = self.state.model_copy(update=changes)
        files.save_model(self._file, state)
        self.state = state


def shop_routes(shop: Shop, url: str, token: str) -> list[BaseRoute]:
    async def home_page(_request: Request) -> Response:
        orders = "".join(
            f"<li>{escape(order.at)}<pre>{escape(order.payload)}</pre></li>" for order in shop.state.orders
        )
        order_list = f"<ol>{orders}</ol>" if orders else "<p>None yet.</p>"
        return Response(
            _render_template("office.html", price=escape(shop.price.text), orders=order_list), media_type="text/html"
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
        form = await read_form(request)
        try:
            shop.set_price(form.get("price", ""))
        except UserError as error:
            return PlainTextResponse(str(error), 400)
        return RedirectResponse("/", 303)

    async def order(request: Request) -> Response:
        if not has_token(request, token):
            return JSONResponse({"error": "An order needs the shop's token."}, 401, {"WWW-Authenticate": "Bearer"})
        try:
            key = request.headers["idempotency-key"]
            payload = (await request.json())["payload"]
        except (KeyError, TypeError, ValueError, RecursionError):
            return JSONResponse({"error": "An order needs an Idempotency-Key, and JSON with a payload."}, 400)
        return JSONResponse({"order": key}, 201 if shop.place_order(key, payload) else 200)

    return [
        Route("/", home_page),
        Route("/item", item),
        Route("/item.json", item_json),
        Route("/feed.xml", feed),
        Route("/price", set_price, methods=["POST"]),
        Route("/orders", order, methods=["POST"]),
        Route("/base.css", lambda _: FileResponse(PACKAGE_DIR / "static/base.css")),
        Route("/icon.svg", lambda _: FileResponse(PACKAGE_DIR / "static/icon.svg")),
    ]


def _render_template(name: str, **markup: str) -> str:
    return render_template(name, item=ITEM_NAME, **markup)


def _respond_with_etag(request: Request, body: str, media_type: str) -> Response:
    headers = {"ETag": f'"{sha256(body.encode()).hexdigest()[:16]}"'}
    if headers["ETag"] in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    return Response(body, headers=headers, media_type=media_type)
