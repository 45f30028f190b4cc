"""The playground's workspace: the stand-in with its people and channels, and messages that outlast a restart."""

import json
import re
from pathlib import Path

from pydantic import BaseModel

from playground import files
from playground.scene import APPROVER, CHANNELS, USERS
from playground.slack import FakeSlack, InvalidUserAction
from playground.slack.shapes import Json
from playground.wiring import Endpoints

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
        self._file, self._shop_url = home / "messages.json", wiring.shop_url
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
        self.posted, self.ephemeral_messages = history.posted, history.whispered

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
