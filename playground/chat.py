"""The playground's workspace: the stand-in with its people and channels, and messages that outlast a restart."""

import json
import re
from pathlib import Path

from pydantic import BaseModel

from playground import files
from playground.scene import APPROVER, CHANNELS, PEOPLE
from playground.slack import NotPossible, Slack
from playground.slack.shapes import Json
from playground.wiring import Wiring

MOST_SHOWN = 300  # of a channel's messages
MOST_EPHEMERAL = 200
SLACKBOT = "USLACKBOT"
HOME = "HOME"  # the page shows the Home tab like a conversation with one message


class History(BaseModel):
    posted: dict[str, Json] = {}
    whispered: dict[str, Json] = {}


class Chat(Slack):
    def __init__(self, home: Path, wiring: Wiring, manifest: Json) -> None:
        super().__init__(manifest["oauth_config"]["scopes"]["bot"], wiring.bot_token, wiring.signing_secret)
        self._commands = [one["command"] for one in manifest["features"]["slash_commands"]]
        self.team_url = f"{wiring.page_url}/"  # where the bot's links to its messages lead
        self._file, self._shop_url = home / "messages.json", wiring.shop_url
        poster = self.bots[self.add_bot(["chat:write", "channels:read", "channels:history"], wiring.poster_token)]
        self.add_user(self._bot.user, "Watchgate", is_bot=True)
        self.add_user(poster.user, "Announcer", is_bot=True)
        self.add_user(SLACKBOT, "Slackbot")
        for channel, name in CHANNELS.items():
            self.add_channel(channel, name, PEOPLE)
        for person, name in PEOPLE.items():
            self.add_user(person, name, tz="UTC", is_admin=person == APPROVER)
            self.place(person)
        history = files.load(self._file, History)
        self.posted, self.whispered = history.posted, history.whispered

    def written(self) -> None:
        with self.lock:
            for ts in list(self.whispered)[:-MOST_EPHEMERAL]:
                del self.whispered[ts]
            for record in (self.calls, self.pings):  # only tests read these
                record.clear()
            files.save(self._file, History(posted=self.posted, whispered=self.whispered))

    def send(self, user: str, channel: str, line: str) -> None:
        """Unlike Slack, this shows people their own command, since many are sent by a click."""
        name = next(iter(line.split()), "")
        if name.lower() not in self._commands:
            known = " and ".join(self._commands)
            cause = f"{name[:40]} is not a valid command." if name.startswith("/") else "That is not a command."
            raise NotPossible(f"{cause} The playground takes only {known}; try {self._commands[0]} help.")
        channel = self._place(user).id if channel == HOME else channel
        self.aside(user, user, channel, line.strip())
        self.command(user, channel, line.replace(name, name.lower(), 1))
        self.written()

    def aside(self, author: str, recipient: str, channel: str, text: str) -> None:
        """An ephemeral message that does not come from the app."""
        with self.lock:
            ts = self.next_ts()
            self.whispered[ts] = {"ts": ts, "channel": channel, "recipient": recipient, "user": author, "plain": text}
            self.written()

    def seen_by(self, user: str) -> list[Json]:
        """Oldest first."""
        with self.lock:
            public = [one for one in self.posted.values() if one["channel"] in self.places(user)]
            private = [{"user": self._bot.user} | one for one in self.whispered.values() if one["recipient"] == user]
            tab = {"channel": HOME, "ts": "0", "user": self._bot.user}
            home = [self.homes[user] | tab] if user in self.homes else []
            return sorted([*public, *private, *home], key=lambda message: message["ts"])

    def places(self, user: str) -> list[str]:
        with self.lock:
            return [channel.id for channel in self.channels.values() if user in channel.members] + [HOME]

    def view(self, user: str, channel: str) -> Json:
        """All that the page draws of the workspace. It shares its messages, so hold the lock while reading it."""
        seen = self.seen_by(user)
        latest = {one["channel"]: one["ts"] for one in seen}
        return {
            "users": {id_: {"name": one["name"], "app": one["is_bot"]} for id_, one in self.users.items()},
            "channels": [
                {"id": id_, "name": CHANNELS.get(id_, "Watchgate"), "direct": id_ not in CHANNELS}
                | {"latest": latest.get(id_, "")}
                for id_ in self.places(user)
            ],
            "messages": [one for one in seen if one["channel"] == channel][-MOST_SHOWN:],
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
