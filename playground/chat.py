"""The playground's chat: a Slack workspace whose messages survive a restart, and the web app that shows it."""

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
from playground.config import APPROVER, CHANNELS, TRACKER, USERS, Endpoints, example_commands
from playground.local_only import create_local_app
from playground.shop import Shop
from playground.slack import FakeSlack
from playground.slack.errors import InvalidUserAction, NotAcknowledged
from playground.slack.schema import Json
from shared.errors import UserError, describe_validation_error

MAX_SHOWN_MESSAGES = 300  # per channel
MAX_EPHEMERAL_MESSAGES = 200
SLACKBOT = "USLACKBOT"
HOME_TAB = "HOME"  # the page shows the Home tab like a conversation with one message


class History(BaseModel):
    """The messages that are saved across restarts, by ts."""

    posted: dict[str, Json] = {}
    whispered: dict[str, Json] = {}  # ephemeral messages; the name is stored in messages.json


class PlaygroundSlack(FakeSlack):
    def __init__(self, home: Path, endpoints: Endpoints, manifest: Json) -> None:
        super().__init__(manifest["oauth_config"]["scopes"]["bot"], endpoints.bot_token, endpoints.signing_secret)
        self._commands = [command["command"] for command in manifest["features"]["slash_commands"]]
        self.team_url = f"{endpoints.page_url}/"  # the base of the bot's links to its messages
        self._file = home / "messages.json"
        self._shop_url = endpoints.shop_url
        poster = self.bots[self.add_bot(["chat:write", "channels:read", "channels:history"], endpoints.poster_token)]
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
        """Send a slash command. Unlike Slack, also show it to the sender, since many come from a click."""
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
        """Add an ephemeral message that does not come from the app."""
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
        """Return the messages that this user can see, oldest first."""
        with self.lock:
            public = [message for message in self.posted.values() if message["channel"] in self.visible_channels(user)]
            private = [
                {"user": self._bot.user} | message
                for message in self.ephemeral_messages.values()
                if message["recipient"] == user
            ]
            tab = {"channel": HOME_TAB, "ts": "0", "user": self._bot.user}
            home = [self.homes[user] | tab] if user in self.homes else []
            return sorted([*public, *private, *home], key=lambda message: message["ts"])

    def visible_channels(self, user: str) -> list[str]:
        with self.lock:
            return [channel.id for channel in self.channels.values() if user in channel.members] + [HOME_TAB]

    def page_state(self, user: str, channel: str) -> Json:
        """Return what the page renders. The messages are not copied, so hold the lock while reading the result."""
        visible = self.visible_messages(user)
        latest = {message["channel"]: message["ts"] for message in visible}
        return {
            "users": {id_: {"name": profile["name"], "app": profile["is_bot"]} for id_, profile in self.users.items()},
            "channels": [
                {"id": id_, "name": CHANNELS.get(id_, "Watchgate"), "direct": id_ not in CHANNELS}
                | {"latest": latest.get(id_, "")}
                for id_ in self.visible_channels(user)
            ],
            "messages": [message for message in visible if message["channel"] == channel][-MAX_SHOWN_MESSAGES:],
            "modal": self.modal(user),
            "check": self._suggested_check(visible),
        }

    def _suggested_check(self, visible: list[Json]) -> str | None:
        """Return the `/watch check` command from the latest confirmation of a watch on the shop or the tracker."""
        for message in reversed(visible):
            if message.get("metadata", {}).get("event_type") == "watchgate_notice":
                blocks = json.dumps(message.get("blocks"))
                is_sample = self._shop_url in blocks or TRACKER in blocks
                if is_sample and (match := re.search(r"`(/watch check \d+)`", blocks)):
                    return match[1]
        return None


class PageRequest(BaseModel):
    """A request from the page, with the current user and channel."""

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
        """Return the page's state. An unknown user or channel, as on a first visit, defaults to the first one."""
        user = _known_or_first(list(USERS), request.query_params.get("user"))
        channel = _known_or_first(chat.visible_channels(user), request.query_params.get("channel"))
        orders = [order.model_dump() for order in shop.state.orders]
        context = {
            "seat": {"user": user, "channel": channel},
            "people": list(USERS),
            "examples": example_commands(shop_url),
            "shop": {"url": shop_url, "price": shop.price.text, "orders": orders},
        }
        with chat.lock:
            return Response(json.dumps(context | chat.page_state(user, channel)), media_type="application/json")

    def permalink(request: Request) -> Response:
        """Redirect a Slack-style message link to the page, as a user who can see the message."""
        channel = request.path_params["channel"]
        digits = request.path_params["digits"]
        user = next((person for person in USERS if channel in chat.visible_channels(person)), "")
        location = {"user": user, "channel": channel, "message": f"{digits[:-6]}.{digits[-6:]}"}
        return RedirectResponse(f"/#{urlencode(location)}")

    def send(request: SendRequest) -> None:
        chat.users[request.user]["tz"] = request.zone
        chat.send_command(request.user, request.channel, request.text)

    def press(request: PressRequest) -> None:
        message = next(
            (candidate for candidate in chat.visible_messages(request.user) if candidate["ts"] == request.ts), None
        )
        if message is None:
            raise InvalidUserAction("That message is gone.")
        if request.menu:
            chat.choose(request.user, message, request.action_id, request.value or "")
        else:
            chat.press(request.user, message, request.action_id, request.value)

    def submit(request: SubmitRequest) -> Json:
        if (chat.modal(request.user) or {}).get("id") != request.view:
            raise InvalidUserAction("This form is no longer open.")
        return {"errors": chat.submit(request.user, request.values).get("errors")}

    def action(
        path: str, model: type[RequestT], handler: Callable[[RequestT], Json | None], slackbot: bool = False
    ) -> Route:
        """Return a POST route for `handler`. With `slackbot`, its errors also appear as a message from Slackbot."""

        def handle(parsed: RequestT) -> Response:
            if parsed.user not in USERS or parsed.channel not in chat.visible_channels(parsed.user):
                return JSONResponse({"error": "There is no such person in such a channel."}, 400)
            try:
                return JSONResponse(handler(parsed) or {})
            except (NotAcknowledged, InvalidUserAction, UserError) as error:
                if slackbot:
                    chat.add_ephemeral(SLACKBOT, parsed.user, parsed.channel, str(error))
                return JSONResponse({"error": str(error), "shown": slackbot})

        async def endpoint(request: Request) -> Response:
            try:
                parsed = model.model_validate_json(await request.body())
            except ValidationError as error:
                return JSONResponse({"error": describe_validation_error(error)}, 400)
            return await run_in_threadpool(handle, parsed)

        return Route(path, endpoint, methods=["POST"])

    return create_local_app(
        [
            Route("/state", state),
            Route("/archives/{channel}/p{digits}", permalink),
            action("/send", SendRequest, send, slackbot=True),
            action("/press", PressRequest, press, slackbot=True),
            action("/submit", SubmitRequest, submit),
            action("/home", PageRequest, lambda request: chat.open_home(request.user)),
            action("/dismiss", PageRequest, lambda request: chat.dismiss(request.user)),
            action("/price", PriceRequest, lambda request: shop.set_price(request.price)),
            Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
        ]
    )


def _known_or_first(known: list[str], requested: str | None) -> str:
    return next((value for value in known if value == requested), known[0])
