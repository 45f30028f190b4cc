"""The page's server: what a person sees, and what they do.

The playground's workspace: the stand-in with its people and channels, and messages that outlast a restart.
"""

import json
import re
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

from playground import files
from playground.config import APPROVER, CHANNELS, USERS, Endpoints, example_commands
from playground.local_only import create_local_app
from playground.shop import Shop
from playground.slack import FakeSlack
from playground.slack.errors import InvalidUserAction, NotAcknowledged
from playground.slack.schema import Json
from shared.errors import UserError, describe_validation_error

MAX_SHOWN_MESSAGES = 300  # of a channel's messages
MAX_EPHEMERAL_MESSAGES = 200
SLACKBOT = "USLACKBOT"
HOME_TAB = "HOME"  # the page shows the Home tab like a conversation with one message


class History(BaseModel):
    posted: dict[str, Json] = {}
    whispered: dict[str, Json] = {}


class PlaygroundSlack(FakeSlack):
    def __init__(self, home: Path, wiring: Endpoints, manifest: Json) -> None:
        super().__init__(manifest["oauth_config"]["scopes"]["bot"], wiring.bot_token, wiring.signing_secret)
        self._commands = [one["command"] for one in manifest["features"]["slash_commands"]]
        self.team_url = f"{wiring.page_url}/"  # where the bot's links to its messages lead
        self._file = home / "messages.json"
        self._shop_url = wiring.shop_url
        poster = self.bots[self.add_bot(["chat:write", "channels:read", "channels:history"], wiring.poster_token)]
        self.add_user(self._bot.user, "Watchgate", is_bot=True)
        self.add_user(poster.user, "Announcer", is_bot=True)
        self.add_user(SLACKBOT, "Slackbot")
        for channel, name in CHANNELS.items():
            self.add_channel(channel, name, USERS)
        for person, name in USERS.items():
            self.add_user(person, name, tz="UTC", is_admin=person == APPROVER)
            self.resolve_channel(person)
        history = files.load_model(self._file, History)
        self.posted = history.posted
        self.ephemeral_messages = history.whispered

    def on_write(self) -> None:
        with self.lock:
            for ts in list(self.ephemeral_messages)[:-MAX_EPHEMERAL_MESSAGES]:
                del self.ephemeral_messages[ts]
            for record in (self.calls, self.pings):  # only tests read these
                record.clear()
            files.save_model(self._file, History(posted=self.posted, whispered=self.ephemeral_messages))

    def send_command(self, user: str, channel: str, line: str) -> None:
        """Unlike Slack, this shows people their own command, since many are sent by a click."""
        name = next(iter(line.split()), "")
        if name.lower() not in self._commands:
            known = " and ".join(self._commands)
            cause = f"{name[:40]} is not a valid command." if name.startswith("/") else "That is not a command."
            raise InvalidUserAction(f"{cause} The playground takes only {known}; try {self._commands[0]} help.")
        channel = self._require_channel(user).id if channel == HOME_TAB else channel
        self.add_ephemeral(user, user, channel, line.strip())
        self.command(user, channel, line.replace(name, name.lower(), 1))
        self.on_write()

    def add_ephemeral(self, author: str, recipient: str, channel: str, text: str) -> None:
        """An ephemeral message that does not come from the app."""
        with self.lock:
            ts = self.next_ts()
            self.ephemeral_messages[ts] = {
                "ts": ts,
                "channel": channel,
                "recipient": recipient,
                "user": author,
                "plain": text,
            }
            self.on_write()

    def visible_messages(self, user: str) -> list[Json]:
        """Oldest first."""
        with self.lock:
            public = [one for one in self.posted.values() if one["channel"] in self.visible_channels(user)]
            private = [
                {"user": self._bot.user} | one for one in self.ephemeral_messages.values() if one["recipient"] == user
            ]
            tab = {"channel": HOME_TAB, "ts": "0", "user": self._bot.user}
            home = [self.homes[user] | tab] if user in self.homes else []
            return sorted([*public, *private, *home], key=lambda message: message["ts"])

    def visible_channels(self, user: str) -> list[str]:
        with self.lock:
            return [channel.id for channel in self.channels.values() if user in channel.members] + [HOME_TAB]

    def page_state(self, user: str, channel: str) -> Json:
        """All that the page draws of the workspace. It shares its messages, so hold the lock while reading it."""
        seen = self.visible_messages(user)
        latest = {one["channel"]: one["ts"] for one in seen}
        return {
            "users": {id_: {"name": one["name"], "app": one["is_bot"]} for id_, one in self.users.items()},
            "channels": [
                {"id": id_, "name": CHANNELS.get(id_, "Watchgate"), "direct": id_ not in CHANNELS}
                | {"latest": latest.get(id_, "")}
                for id_ in self.visible_channels(user)
            ],
            "messages": [one for one in seen if one["channel"] == channel][-MAX_SHOWN_MESSAGES:],
            "modal": self.modal(user),
            "check": self._suggested_check(seen),
        }

    def _suggested_check(self, seen: list[Json]) -> str | None:
        """The command that the latest confirmation of a watch on the shop offers."""
        for message in reversed(seen):
            if message.get("metadata", {}).get("event_type") == "watchgate_notice":
                blocks = json.dumps(message.get("blocks"))
                if self._shop_url in blocks and (found := re.search(r"`(/watch check \d+)`", blocks)):
                    return found[1]
        return None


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
        channel = request.path_params["channel"]
        digits = request.path_params["digits"]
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
