"""The state of a Slack workspace: its users, channels, bots and messages."""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass
from secrets import token_hex
from typing import Any

from playground.slack.errors import ApiRefusal
from playground.slack.schema import Json

TEAM_ID = "T01"
APP_ID = "A01"
DOMAIN = "playground"


@dataclass
class Channel:
    id: str
    name: str
    members: set[str]
    private: bool = False
    bot: bool = True  # whether the bot is a member
    archived: bool = False
    ext_shared: bool = False
    pending_ext_shared: bool = False
    partners: tuple[str, ...] = ()  # the other organisations' team ids
    read_only: bool = False
    thread_only: bool = False
    posters: set[str] | None = None  # if posting is restricted, who may post besides admins

    @property
    def direct(self) -> bool:
        return self.id.startswith("D")

    @property
    def group(self) -> bool:
        """Whether this is a group DM. Only the name distinguishes it from a private channel."""
        return self.name.startswith("mpdm-")

    def scope(self, access: str) -> str:
        if self.direct:
            return f"im:{access}"
        if self.group:
            return f"mpim:{access}"
        return f"groups:{access}" if self.private else f"channels:{access}"


@dataclass
class Bot:
    id: str
    user: str
    app: str
    scopes: set[str]

    def require_scope(self, scope: str) -> None:
        if scope not in self.scopes:
            raise ApiRefusal("missing_scope", needed=scope, provided=",".join(sorted(self.scopes)))


@dataclass
class Trigger:
    user: str
    channel: str
    issued_at: float
    used: bool = False


@dataclass
class ResponseUrl:
    user: str
    channel: str
    message_ts: str | None  # the ts of the message whose button was pressed
    issued_at: float
    uses: int = 0


class Workspace:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.clock = time.monotonic  # for expiry and rate limits
        self.team_url = f"https://{DOMAIN}.slack.example/"
        self.enterprise: str | None = None  # the Enterprise Grid that it belongs to
        self.users: dict[str, Json] = {}
        self.groups: dict[str, str] = {}  # user groups' ids by handle
        self.channels: dict[str, Channel] = {}
        self.bots: dict[str, Bot] = {}  # by token
        self.posted: dict[str, Json] = {}  # by ts, oldest first
        self.ephemeral_messages: dict[str, Json] = {}  # by ts, oldest first
        self.modals: dict[str, Json] = {}  # by user
        self.homes: dict[str, Json] = {}  # by user
        self.triggers: dict[str, Trigger] = {}
        self.response_urls: dict[str, ResponseUrl] = {}
        self.locked_threads: set[str] = set()  # threads that an admin has closed, by ts
        self.pings: list[str] = []
        self.calls: list[tuple[str, Json]] = []
        self.refusals: list[tuple[str, str]] = []
        self.rate_limit = True
        self.outage: str | None = None  # if set, the error that every request gets
        # By bot and channel: the number of posts left, and when that was computed.
        self.post_allowances: dict[tuple[str, str], tuple[float, float]] = {}
        self.recent_calls: dict[tuple[str, str], deque[float]] = defaultdict(deque)  # by token and method
        self._last_ts = 0

    def add_user(self, user: str, name: str, tz: str = "Europe/Berlin", **fields: Any) -> None:
        flags = ("deleted", "is_admin", "is_owner", "is_restricted", "is_ultra_restricted", "is_bot", "is_app_user")
        profile = {"display_name": name, "real_name": name}
        known = {"id": user, "team_id": TEAM_ID, "name": name, "real_name": name, "tz": tz, "profile": profile}
        with self.lock:
            self.users[user] = known | dict.fromkeys(flags, False) | fields

    def add_channel(
        self, channel: str, name: str, members: Iterable[str] = (), private: bool = False, bot: bool = True
    ) -> None:
        with self.lock:
            self.channels[channel] = Channel(channel, name, set(members), private, bot)

    def add_bot(self, scopes: Iterable[str], token: str | None = None) -> str:
        token = token or f"xoxb-{token_hex(16)}"
        with self.lock:
            number = f"{len(self.bots) + 1:02}"
            self.bots[token] = Bot(f"B{number}", f"UBOT{number}", f"A{number}", set(scopes))
            self.add_user(f"UBOT{number}", "watchgate" if number == "01" else f"app{number}", is_bot=True)
        return token

    def resolve_channel(self, target: str) -> Channel | None:
        """Return the channel with this id, or for a user id, that user's DM with the bot."""
        with self.lock:
            if target not in self.users:
                return self.channels.get(target)
            direct = f"D{target[1:]}"
            return self.channels.setdefault(direct, Channel(direct, "directmessage", {target}, private=True))

    def renumber(self, old: str, new: str) -> None:
        """Give a channel a new id. The old id stops working."""
        with self.lock:
            self.channels[new] = self.channels.pop(old)
            self.channels[new].id = new
            for message in (*self.posted.values(), *self.ephemeral_messages.values()):
                if message["channel"] == old:
                    message["channel"] = new

    def on_write(self) -> None:
        """A hook that runs under the lock after an app may have changed a message, before the app gets its response."""

    def next_ts(self) -> str:
        with self.lock:
            self._last_ts = max(self._last_ts + 1, time.time_ns() // 1000)
            return f"{self._last_ts // 10**6}.{self._last_ts % 10**6:06}"

    def find_message(self, channel: str, ts: Any) -> Json:
        message = self.posted.get(ts) if isinstance(ts, str) else None
        if not message or message["channel"] != channel:
            raise ApiRefusal("message_not_found")
        return message

    def messages(self, channel: str | None = None) -> list[Json]:
        with self.lock:
            channel_id = channel and self._channel_id(channel)
            return [deepcopy(message) for message in self.posted.values() if channel_id in (None, message["channel"])]

    def ephemerals(self, user: str) -> list[Json]:
        with self.lock:
            return [deepcopy(message) for message in self.ephemeral_messages.values() if message["recipient"] == user]

    def modal(self, user: str) -> Json | None:
        with self.lock:
            return deepcopy(self.modals.get(user))

    def dismiss(self, user: str) -> None:
        with self.lock:
            self.modals.pop(user, None)

    def edit(self, channel: str, ts: str, text: str) -> None:
        with self.lock:
            message = self.find_message(self._channel_id(channel), ts)
            message.pop("blocks", None)
            message.update(text=text, edited={"user": message["user"], "ts": self.next_ts()})

    def delete(self, channel: str, ts: str) -> None:
        with self.lock:
            message = self.posted.pop(self.find_message(self._channel_id(channel), ts)["ts"])
            if parent := self.posted.get(message.get("thread_ts", "")):
                parent["reply_count"] -= 1

    def _channel_id(self, target: str) -> str:
        channel = self.resolve_channel(target)
        return channel.id if channel else target
