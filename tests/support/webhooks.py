"""A harness that sends signed webhooks to the bot's routes."""

import base64
import hmac
import itertools
import json
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa
from sqlmodel import select
from starlette.testclient import TestClient

from bot import watches
from bot.grammar.parser import parse_sentence
from bot.web import webhooks
from bot.web.app import create_web_app
from shared.config import Config
from shared.protocol.mandates import Mandate
from shared.tables import open_main_database
from shared.tables.watches import CheckRow, Watch
from shared.watches import Spec

START = datetime(2027, 3, 22, 9, 1, tzinfo=UTC)
KEY = b"watchgate tests its webhooks"
SECRETS = {
    "HUB": "It's a Secret to Everybody",
    "BOARDS": "secret_" + "n" * 43,
    "ANY": "whsec_" + base64.b64encode(KEY).decode(),
}
SITE = {"kind": "http", "url": "https://portal.example", "users": "everyone"}
MAIL = {"kind": "mail", "address": "a@b.example", "imap": "b.example", "read_password_env": "IMAP", "users": "everyone"}
CONFIG = Config.model_validate({"connections": {
    "github": {"kind": "github", "users": "everyone", "hook_secret_env": "HUB"},
    "notion": {"kind": "notion", "users": "everyone", "hook_secret_env": "BOARDS"},
    "support": MAIL | {"hook_secret_env": "ANY"},
    "portal": SITE | {"hook_secret_env": "ANY"},
    "plain": SITE,
    "repo": {"kind": "mcp", "url": "https://mcp.example/mcp", "users": "everyone", "hook_secret_env": "ANY"},
}})  # fmt: skip
BOARD, CARD, OTHER = (f"{digit * 8}-{digit * 4}-{digit * 4}-{digit * 4}-{digit * 12}" for digit in "abc")
REPOSITORY = {"repository": {"full_name": "Acme/Proxy"}}
ISSUE = REPOSITORY | {"action": "closed", "issue": {"number": 12, "title": "Größe + 100 % & more"}}


@dataclass
class WakeTimes:
    due: float | None
    wake: float | None = None
    hooked: float | None = None


def hex_signature(secret, body):
    return "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()


class WebhookHarness:
    """The bot's routes on a real database, with a clock that the test moves."""

    def __init__(self, database, home):
        self.db = open_main_database(database)
        self.home = home
        self.now = START
        self.ids = itertools.count(1)
        self.restart()

    def restart(self):
        self.receiver = webhooks.WebhookReceiver(self.db, CONFIG, self.home, lambda: self.now)
        self.client = TestClient(create_web_app(None, self.db, self.receiver, health=None), follow_redirects=False)

    def watch(self, sentence="portal.example using portal", ago=300, **state):
        """Create a watch that was checked `ago` seconds ago and is due in an hour. Return its id."""
        parsed = parse_sentence(sentence, self.now, "UTC", escaped=False)
        id_ = next(self.ids)
        spec = Spec(source=parsed.sources[0], **parsed.clauses)
        watches.create_watch(
            self.db, Mandate(id=id_, version=1, active=True, owner="U01", channel="C01", spec=spec), self.now
        )
        later = self.now + timedelta(hours=1)
        with self.db.write() as session:
            values = {"checks": 1, "due_at": later, "next_check_at": later} | state
            session.exec(sa.update(Watch).where(Watch.id == id_).values(values))
            session.add(CheckRow(watch_id=id_, number=1, at=self.now - timedelta(seconds=ago), outcome="baseline"))
        return id_

    def rows(self, table):
        with self.db.read() as session:
            return session.exec(select(table)).all()

    def wake_times(self, id_):
        """Return the watch's `due_at`, `wake_at` and `hooked_at`, in seconds from START."""
        watch = watches.load_watches(self.db, [id_])[id_]
        times = (watch.due_at, watch.wake_at, watch.hooked_at)
        return WakeTimes(*(at and (at - START).total_seconds() for at in times))

    def woken_ids(self):
        return sorted(watch.id for watch in self.rows(Watch) if watch.wake_at)

    def post(self, name, body, headers=None):
        return self.client.post(f"/hooks/{name}", content=body, headers=headers)

    def post_github(self, payload, delivery="1"):
        body = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
        headers = {"X-Hub-Signature-256": hex_signature(SECRETS["HUB"], body), "X-GitHub-Delivery": delivery}
        return self.post("github", body, headers)

    def post_notion(self, type_, entity, data, secret=SECRETS["BOARDS"], **fields):
        event = {"id": "e1", "timestamp": "2027-03-22T09:00:34.285Z", "type": type_, "attempt_number": 1}
        body = json.dumps(
            event | {"entity": {"id": entity, "type": type_.split(".")[0]}, "data": data} | fields
        ).encode()
        return self.post("notion", body, {"X-Notion-Signature": hex_signature(secret, body)})

    def signed_headers(self, id_="m1", skew=0, body=b"{}"):
        timestamp = str(int(self.now.timestamp()) + skew)
        signature = base64.b64encode(hmac.digest(KEY, f"{id_}.{timestamp}.".encode() + body, "sha256")).decode()
        return {"webhook-id": id_, "webhook-timestamp": timestamp, "webhook-signature": f"v1,{signature}"}

    def post_signed(self, id_="m1", name="portal"):
        return self.post(name, b"{}", self.signed_headers(id_))


@contextmanager
def webhook_harness(storage, home, monkeypatch):
    for name, value in SECRETS.items():
        monkeypatch.setenv(name, value)
    webhooks = WebhookHarness(storage.main_database(home), home)
    yield webhooks
    webhooks.db.engine.dispose()
