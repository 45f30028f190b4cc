"""The page's server: what a person sees, and what they do."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlencode

from pydantic import BaseModel, Field, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from playground.chat import SLACKBOT, Chat
from playground.local import local_app
from playground.scene import PEOPLE, examples
from playground.shop import Shop
from playground.slack import NotAcknowledged, NotPossible
from playground.slack.shapes import Json
from shared.errors import Problem, explain


class Seat(BaseModel):
    """Who is at the page, and where."""

    user: str
    channel: str


class Typed(Seat):
    text: str
    zone: str = Field("UTC", max_length=100)


class Pressed(Seat):
    ts: str
    action_id: str
    value: str | None = None
    menu: bool = False


class Submitted(Seat):
    view: str
    values: dict[str, str | list[str]]


class Priced(Seat):
    price: str


S = TypeVar("S", bound=Seat)


def create_page(chat: Chat, shop: Shop, shop_url: str) -> ASGIApp:
    def state(request: Request) -> Response:
        """Where the seat is not known, as on a first visit, it is the first person's in the first channel."""
        user = _one_of(list(PEOPLE), request.query_params.get("user"))
        channel = _one_of(chat.places(user), request.query_params.get("channel"))
        orders = [order.model_dump() for order in shop.books.orders]
        around = {
            "seat": {"user": user, "channel": channel},
            "people": list(PEOPLE),
            "examples": examples(shop_url),
            "shop": {"url": shop_url, "price": shop.price.text, "orders": orders},
        }
        with chat.lock:
            return Response(json.dumps(around | chat.view(user, channel)), media_type="application/json")

    def permalink(request: Request) -> Response:
        """Slack's form of a link to a message, opened as somebody who can see it."""
        channel, digits = request.path_params["channel"], request.path_params["digits"]
        user = next((person for person in PEOPLE if channel in chat.places(person)), "")
        place = {"user": user, "channel": channel, "message": f"{digits[:-6]}.{digits[-6:]}"}
        return RedirectResponse(f"/#{urlencode(place)}")

    def send(typed: Typed) -> None:
        chat.users[typed.user]["tz"] = typed.zone
        chat.send(typed.user, typed.channel, typed.text)

    def press(pressed: Pressed) -> None:
        message = next((one for one in chat.seen_by(pressed.user) if one["ts"] == pressed.ts), None)
        if message is None:
            raise NotPossible("That message is gone.")
        if pressed.menu:
            chat.choose(pressed.user, message, pressed.action_id, pressed.value or "")
        else:
            chat.press(pressed.user, message, pressed.action_id, pressed.value)

    def submit(submitted: Submitted) -> Json:
        if (chat.modal(submitted.user) or {}).get("id") != submitted.view:
            raise NotPossible("This form is no longer open.")
        return {"errors": chat.submit(submitted.user, submitted.values).get("errors")}

    def action(path: str, model: type[S], act: Callable[[S], Json | None], slackbot: bool = False) -> Route:
        def attempt(asked: S) -> Response:
            if asked.user not in PEOPLE or asked.channel not in chat.places(asked.user):
                return JSONResponse({"error": "There is no such person in such a channel."}, 400)
            try:
                return JSONResponse(act(asked) or {})
            except (NotAcknowledged, NotPossible, Problem) as error:
                if slackbot:
                    chat.aside(SLACKBOT, asked.user, asked.channel, str(error))
                return JSONResponse({"error": str(error), "shown": slackbot})

        async def endpoint(request: Request) -> Response:
            try:
                asked = model.model_validate_json(await request.body())
            except ValidationError as error:
                return JSONResponse({"error": explain(error)}, 400)
            return await run_in_threadpool(attempt, asked)

        return Route(path, endpoint, methods=["POST"])

    return local_app(
        [
            Route("/state", state),
            Route("/archives/{channel}/p{digits}", permalink),
            action("/send", Typed, send, slackbot=True),
            action("/press", Pressed, press, slackbot=True),
            action("/submit", Submitted, submit),
            action("/home", Seat, lambda seat: chat.open_home(seat.user)),
            action("/dismiss", Seat, lambda seat: chat.dismiss(seat.user)),
            action("/price", Priced, lambda priced: shop.set_price(priced.price)),
            Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
        ]
    )


def _one_of(known: list[str], wanted: str | None) -> str:
    return next((one for one in known if one == wanted), known[0])
