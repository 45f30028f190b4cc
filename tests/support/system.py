"""Watchgate's real processes, running against the stand-ins for Slack, a web site, Notion and the model."""

import itertools
import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil
import sqlalchemy as sa

from bot.slack.manifest import SCOPES
from playground.slack import FakeSlack
from shared.database import Database
from tests.support.gate import APPROVER, BYSTANDER, OWNER, SECOND_APPROVER
from tests.support.llm_server import ClaudeServer
from tests.support.notion import NotionServer
from tests.support.servers import free_port
from tests.support.site import Site
from tests.support.storage import Storage
from tests.support.waiting import eventually

WATCHGATE = str(Path(sys.executable).with_name("watchgate"))
EVERYONE = [OWNER, APPROVER, SECOND_APPROVER, BYSTANDER]

CONFIG = """
[policy]
cards_per_day = 1000

[connections.shop]
kind = "http"
url = "{site}/orders"
effect = "payment"
users = ["U01", "U02"]
approvers = ["U01", "U02", "U03"]
write_token_env = "SHOP_WRITE_TOKEN"
read_token_env = "SHOP_READ_TOKEN"

[connections.board]
kind = "http"
url = "{site}/orders"
effect = "payment"
users = "everyone"
approvers = ["U02", "U03"]
quorum = 2

[connections.log]
kind = "http"
url = "{site}/orders"
effect = "record"
users = "everyone"
approvers = ["U02"]
standing = {{ per_day = 1, days = 7 }}

[connections.chat]
kind = "slack"
api_url = "{slack}"
write_token_env = "CHAT_TOKEN"
users = "everyone"
approvers = ["U02"]
"""


def visible_text(node):
    """Return the text that a person would see in a message's blocks."""
    if isinstance(node, list):
        return "".join(map(visible_text, node))
    if "blocks" in node or "type" not in node or node["type"] == "message":
        return visible_text(node.get("blocks") or []) or node.get("text", "")
    if node["type"] in ("user", "channel", "usergroup"):
        sigil = "#" if node["type"] == "channel" else "@"
        return sigil + node[f"{node['type']}_id"]
    if "elements" in node:
        return visible_text(node["elements"]) + "\n"
    text = node.get("text", node.get("url", ""))
    return text if isinstance(text, str) else visible_text(text) + " "


def clean_environment():
    return {
        name: value for name, value in os.environ.items() if not name.startswith(("WATCHGATE_", "SLACK_", "ANTHROPIC_"))
    }


class System:
    def __init__(self, home, slack, site, storage, socket_mode, program):
        self.home = home
        self.slack = slack
        self.site = site
        self.program = program
        self.numbers = itertools.count(100)
        self.process = None
        self.port = free_port()
        for id_, name in zip(EVERYONE, ("owner", "approver", "second", "bystander"), strict=True):
            slack.add_user(id_, name, tz="Europe/Berlin")
        slack.rate_limit = False
        self.env = clean_environment() | storage.environment()
        self.env |= {
            "WATCHGATE_HOME": str(home),
            "WATCHGATE_PORT": str(self.port),
            "WATCHGATE_GATE_PORT": str(free_port()),
            "WATCHGATE_ALLOW_NETWORKS": "127.0.0.1/32",
            "SLACK_BOT_TOKEN": slack.bot_token,
            "SLACK_API_URL": slack.api_url,
            "SHOP_WRITE_TOKEN": "shop-write-secret",
            "SHOP_READ_TOKEN": "shop-read-secret",
            "CHAT_TOKEN": slack.add_bot(["chat:write", "channels:read", "channels:history"]),
        }
        if socket_mode:
            self.env["SLACK_APP_TOKEN"] = slack.app_token
        else:
            self.env["SLACK_SIGNING_SECRET"] = slack.signing_secret
            slack.request_url = f"http://127.0.0.1:{self.port}/slack/events"
        (home / "watchgate.toml").write_text(CONFIG.format(site=site.url(), slack=slack.api_url))

    def start(self):
        with (self.home / "log").open("a") as log:
            self.process = subprocess.Popen(
                [self.program, "up"], env=self.env, cwd=self.home, stdout=subprocess.PIPE, stderr=log, text=True
            )
        assert "Watchgate is ready" in self.process.stdout.readline(), self.log()

    def stop(self):
        if self.process:
            self.process.terminate()
            self.process.communicate(timeout=60)
            self.process = None

    def log(self):
        return (self.home / "log").read_text()

    def children(self):
        """Return the child processes by name, leaving out any that is just starting or exiting."""
        found = {}
        for child in psutil.Process(self.process.pid).children():
            try:
                if "--supervised" in (words := child.cmdline()):
                    found[words[-2]] = child
            except psutil.Error:
                continue
        return found

    def cli(self, *arguments):
        command = [self.program, *map(str, arguments)]
        return subprocess.run(command, env=self.env, cwd=self.home, capture_output=True, text=True, timeout=100)

    def check_json(self, *arguments):
        done = self.cli("check", *arguments, "--json")
        return done.returncode, [json.loads(line) for line in done.stdout.splitlines()]

    def http(self, path, **request):
        method = "POST" if request else "GET"
        return httpx.request(method, f"http://127.0.0.1:{self.port}{path}", trust_env=False, verify=False, **request)

    def is_healthy(self):
        try:
            gate = httpx.get(
                f"http://127.0.0.1:{self.env['WATCHGATE_GATE_PORT']}/healthz", trust_env=False, verify=False
            )
            return gate.is_success and all(self.http("/healthz").json().values())
        except httpx.TransportError:
            return False

    def database(self, gate=False):
        variable, file = (
            ("WATCHGATE_GATE_DATABASE_URL", "gate.db") if gate else ("WATCHGATE_DATABASE_URL", "watchgate.db")
        )
        return Database(self.env.get(variable, f"sqlite:///{self.home / file}"))

    def sql(self, statement, gate=False, **values):
        db = self.database(gate)
        with db.write() as session:
            result = session.connection().execute(sa.text(statement), values)
            rows = result.all() if result.returns_rows else None
        db.engine.dispose()
        return rows

    def new_channel(self, **options):
        number = next(self.numbers)
        self.slack.add_channel(f"C{number}", f"room-{number}", **{"members": EVERYONE} | options)
        return SlackChannel(self, f"C{number}")


class SlackChannel:
    """One channel, and a page on the site that belongs to it."""

    def __init__(self, system, id_):
        self.system = system
        self.slack = system.slack
        self.id = id_
        self.path = f"/{id_}"
        self.url = system.site.url(self.path)

    def price(self, price):
        self.system.site.price(self.path, price)

    def send(self, text, user=OWNER):
        return self.slack.command(user, self.id, f"/watch {text}")

    def command(self, text, user=OWNER):
        """Send a command and return the private reply."""
        return self.ephemeral_after(user, lambda: self.send(text, user))

    def ephemerals(self, user):
        messages = [message for message in self.slack.ephemerals(user) if message["channel"] == self.id]
        return [message for message in messages if not visible_text(message).startswith("Got it.")]

    def ephemeral_after(self, user, act):
        before = len(self.ephemerals(user))
        act()
        return visible_text(eventually(lambda: self.ephemerals(user)[before:])[0])

    def press(self, message, label, user=OWNER):
        """Press the button with this label and return the private reply."""
        elements = [item for block in message["blocks"] if block["type"] == "actions" for item in block["elements"]]
        [button] = [element for element in elements if element["text"]["text"].startswith(label)]
        return self.ephemeral_after(user, lambda: self.slack.press(user, message, button["action_id"]))

    def watch(self, sentence, user=OWNER):
        """Type a watch and wait for its confirmation. Return its number."""
        before = len(self.posted("notice"))
        self.send(sentence, user)
        self.confirmation = visible_text(self.wait_for_post("notice", before))
        assert "Watching #" in self.confirmation, self.confirmation
        return int(self.confirmation.partition("#")[2].split()[0])

    def watch_price(self, clauses="", price=120):
        self.price(price)
        self.number = self.watch(f'{self.url} select ".price" {clauses}')
        return self.number

    def change_price(self, price):
        self.price(price)
        return self.command(f"check {self.number}")

    def watch_until_proposed(self, then="call shop"):
        self.watch_price(f"when below 100 every 10m then {then}")
        self.change_price(95)
        return self.card()

    def posted(self, kind, channel=None):
        messages = self.slack.messages(channel or self.id)
        return [message for message in messages if message.get("metadata", {}).get("event_type") == f"watchgate_{kind}"]

    def wait_for_post(self, kind, index=0):
        return eventually(lambda: self.posted(kind)[index:])[0]

    def card(self, index=0, saying=""):
        return eventually(lambda: saying in visible_text(card := self.wait_for_post("card", index)) and card)

    def orders(self):
        return self.system.site.orders(self.url)


@contextmanager
def configured_system(home, storage=None, socket_mode=False, program=WATCHGATE):
    """Yield a System that is configured but not started."""
    slack = FakeSlack(scopes=SCOPES)
    with slack.serving(), Site() as site:
        system = System(home, slack, site, storage or Storage(), socket_mode, program)
        try:
            yield system
        finally:
            system.stop()
            print(system.log() if (home / "log").exists() else "")


@contextmanager
def running_system(*args, env=None, **options):
    with configured_system(*args, **options) as system:
        system.env |= env or {}
        if "WATCHGATE_DATABASE_URL" not in system.env:  # copying a template is quicker than migrating
            Storage().main_database(system.home)
            Storage().gate_database(system.home)
        system.start()
        yield system
        assert "Traceback" not in system.log()
        assert not [refusal for refusal in system.slack.refusals if "invalid" in refusal[1] or "scope" in refusal[1]]


@contextmanager
def notion_system(home):
    with NotionServer() as notion, ClaudeServer() as claude, configured_system(home) as system:
        system.env |= notion.environment | {"ANTHROPIC_API_KEY": claude.key, "ANTHROPIC_BASE_URL": claude.url}
        settings = [f"{name} = {json.dumps(value)}" for name, value in notion.connection(approvers=[APPROVER]).items()]
        with (home / "watchgate.toml").open("a") as file:
            file.write("\n".join(["", "[connections.notion]", *settings, ""]))
        system.start()
        yield system, notion, claude
        assert "Traceback" not in system.log()
        assert claude.rejected == []
        assert system.slack.refusals == []
