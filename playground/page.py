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

from playground.chat import SLACKBOT, PlaygroundSlack
from playground.local import create_local_app
from playground.scene import USERS, example_commands
from playground.shop import Shop
from playground.slack import InvalidUserAction, NotAcknowledged
from playground.slack.shapes import Json
from shared.errors import UserError, describe_validation_error


class PageRequest(BaseModel):
    """Who is at the page, and where."""

    user: str
    channel: str


class SendRequest(PageRequest):
    text: str
    zone: str = Field("UTC", max_length=100)


class PressRequest(PageRequest):
    ts: str
    action_id: str
    value: str | None = None
    menu: bool = False


class SubmitRequest(PageRequest):
    view: str
    values: dict[str, str | list[str]]


class PriceRequest(PageRequest):
    price: str


RequestT = TypeVar("RequestT", bound=PageRequest)


def create_chat_app(chat: PlaygroundSlack, shop: Shop, shop_url: str) -> ASGIApp:
    def state(request: Request) -> Response:
        """Where the seat is not known, as on a first visit, it is the first person's in the first channel."""
        user = _known_or_first(list(USERS), request.query_params.get("user"))
        channel = _known_or_first(chat.visible_channels(user), request.query_params.get("channel"))
        orders = [order.model_dump() for order in shop.state.orders]
        around = {
            "seat": {"user": user, "channel": channel},
            "people": list(USERS),
            "examples": example_commands(shop_url),
            "shop": {"url": shop_url, "price": shop.price.text, "orders": orders},
        }
        with chat.lock:
            return Response(json.dumps(around | chat.page_state(user, channel)), media_type="application/json")

    def permalink(request: Request) -> Response:
        """Slack's form of a link to a message, opened as somebody who can see it."""
        channel, digits = request.path_params["channel"], request.path_params["digits"]
        user = next((person for person in USERS if channel in chat.visible_channels(person)), "")
        place = {"user": user, "channel": channel, "message": f"{digits[:-6]}.{digits[-6:]}"}
        return RedirectResponse(f"/#{urlencode(place)}")

    def send(typed: SendRequest) -> None:
        chat.users[typed.user]["tz"] = typed.zone
        chat.send_command(typed.user, typed.channel, typed.text)

    def press(pressed: PressRequest) -> None:
        message = next((one for one in chat.visible_messages(pressed.user) if one["ts"] == pressed.ts), None)
        if message is None:
            raise InvalidUserAction("That message is gone.")
        if pressed.menu:
            chat.choose(pressed.user, message, pressed.action_id, pressed.value or "")
        else:
            chat.press(pressed.user, message, pressed.action_id, pressed.value)

    def submit(submitted: SubmitRequest) -> Json:
        if (chat.modal(submitted.user) or {}).get("id") != submitted.view:
            raise InvalidUserAction("This form is no longer open.")
        return {"errors": chat.submit(submitted.user, submitted.values).get("errors")}

    def action(
        path: str, model: type[RequestT], act: Callable[[RequestT], Json | None], slackbot: bool = False
    ) -> Route:
        def attempt(asked: RequestT) -> Response:
            if asked.user not in USERS or asked.channel not in chat.visible_channels(asked.user):
                return JSONResponse({"error": "There is no such person in such a channel."}, 400)
            try:
                return JSONResponse(act(asked) or {})
            except (NotAcknowledged, InvalidUserAction, UserError) as error:
                if slackbot:
                    chat.add_ephemeral(SLACKBOT, asked.user, asked.channel, str(error))
                return JSONResponse({"error": str(error), "shown": slackbot})

        async def endpoint(request: Request) -> Response:
            try:
                asked = model.model_validate_json(await request.body())
            except ValidationError as error:
                return JSONResponse({"error": describe_validation_error(error)}, 400)
            return await run_in_threadpool(attempt, asked)

        return Route(path, endpoint, methods=["POST"])

    return create_local_app(
        [
            Route("/state", state),
            Route("/archives/{channel}/p{digits}", permalink),
            action("/send", SendRequest, send, slackbot=True),
            action("/press", PressRequest, press, slackbot=True),
            action("/submit", SubmitRequest, submit),
            action("/home", PageRequest, lambda seat: chat.open_home(seat.user)),
            action("/dismiss", PageRequest, lambda seat: chat.dismiss(seat.user)),
            action("/price", PriceRequest, lambda priced: shop.set_price(priced.price)),
            Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
        ]
    )


def _known_or_first(known: list[str], wanted: str | None) -> str:
    return next((one for one in known if one == wanted), known[0])
