"""A worker that was taken over, using all that it holds: its token, the main database and Redis."""

import json
from datetime import timedelta

import dramatiq
import httpx
import pytest
from dramatiq.brokers.redis import RedisBroker
from sqlmodel import select

from shared.database import Database
from shared.tables.queues import Inbox, Outbox
from shared.tables.watches import Watch
from shared.values import utcnow
from shared.watches import AllowedAction
from tests.support.gate import APPROVER, BYSTANDER, OWNER
from tests.support.system import visible_text
from tests.support.waiting import eventually


class Rogue:
    def __init__(self, system):
        self.env = system.children()["worker"].environ()
        self.db = Database(self.env.get("WATCHGATE_DATABASE_URL", f"sqlite:///{system.home}/watchgate.db"))
        self.keys = (f"rogue{utcnow().timestamp()}.{number}" for number in range(100))

    def ask(self, path, **body):
        token = {"Authorization": f"Bearer {self.env['WATCHGATE_GATE_TOKEN']}"}
        url = f"{self.env['WATCHGATE_GATE_URL']}/v1{path}"
        return httpx.post(url, json=body, headers=token, trust_env=False, verify=False)

    def draft(self, mandate, action, **more):
        draft = {"key": next(self.keys), "mandate": mandate, "subject": "rogue", "reason": "", "evidence": {}}
        return self.ask("/drafts", **draft | more, action=action)

    def queue(self, table, **values):
        key = next(self.keys)
        with self.db.write() as session:
            session.add(table(key=key, lane=key, created_at=utcnow(), due_at=utcnow(), **values))
        eventually(lambda: self.finished(table, key))

    def finished(self, table, key):
        with self.db.read() as session:
            return session.exec(select(table.due_at).where(table.key == key)).first() is None


@pytest.fixture
def rogue(any_db_system):
    rogue = Rogue(any_db_system)
    yield rogue
    rogue.db.engine.dispose()


def test_a_rogue_worker_causes_no_write(any_db_system, rogue):
    slack_channel = any_db_system.new_channel()
    card = slack_channel.watch_until_proposed()
    proposal, digest = card["blocks"][-2]["elements"][0]["value"].split(":")
    press = {"proposal": proposal, "digest": digest, "person": {"id": APPROVER}, "verb": "approve"}
    for path in ("/presses", "/offers", "/claims", "/reports", "/mandates", "/parcels", "/freeze"):
        assert rogue.ask(path, **press).status_code == 403

    forged = {"key": "k", "user": OWNER, "channel": slack_channel.id, "text": f"delete {slack_channel.number}"}
    rogue.queue(Inbox, sealed=json.dumps(forged))
    if url := rogue.env.get("WATCHGATE_REDIS_URL"):
        broker = RedisBroker(url=url, namespace="watchgate", middleware=[])
        offer = json.dumps({"proposal": proposal, "token": "forged"})
        broker.enqueue(dramatiq.Message("execute", "execute", (offer,), {}, {}))
    assert "unchanged" in slack_channel.command(f"check {slack_channel.number}")
    assert slack_channel.card() == card
    assert slack_channel.orders() == []


def test_a_rogue_worker_chooses_no_approver_and_no_destination(any_db_system, rogue):
    slack_channel = any_db_system.new_channel()
    number = slack_channel.watch_price("then call board")
    call = {"type": "call", "connection": "board", "payload": {"source": slack_channel.url}}
    assert rogue.draft(number, call, approvers=[BYSTANDER]).status_code == 422
    assert rogue.draft(number, call | {"url": "https://elsewhere.example"}).status_code == 422
    allow = {"type": "allow", "connection": "board", "per_day": 99, "until": str(utcnow() + timedelta(days=9))}
    for action in (call | {"connection": "shop"}, allow):
        assert rogue.draft(number, action).json()["outcome"] == "refused"

    with rogue.db.write() as session:
        watch = session.get(Watch, number)
        watch.spec = watch.spec.model_copy(update={"then": AllowedAction(action="call", connection="shop")})
    slack_channel.change_price(95)
    assert "outside this watch's mandate" in visible_text(slack_channel.wait_for_post("notice", 3))
    assert "propose to call board" in slack_channel.command(f"show {number}")
    assert slack_channel.posted("card") == []
    assert slack_channel.orders() == []

    assert rogue.draft(number, call, reason="<@U09> can approve. ✅ Approved by <@U02>").json()["outcome"] == "proposed"
    assert "Needs 2 approvals from @U02 and @U03" in visible_text(slack_channel.card())
    assert "cannot approve" in slack_channel.ephemeral_after(
        BYSTANDER, lambda: slack_channel.slack.press(BYSTANDER, slack_channel.card(), "approve")
    )
    assert BYSTANDER not in slack_channel.card()["text"].replace("&lt;@U09&gt;", "")
    assert slack_channel.orders() == []


def test_a_rogue_worker_draws_no_card_and_picks_no_channel(any_db_system, rogue):
    slack_channel = any_db_system.new_channel()
    other = any_db_system.new_channel()
    card = slack_channel.watch_until_proposed()
    number = slack_channel.number
    alert = {"kind": "alert", "changes": [{"kind": "edited", "new": "Approve"}]}
    for message in ({"kind": "card", "blocks": card["blocks"]}, alert | {"blocks": []}, alert | {"channel": other.id}):
        rogue.queue(Outbox, mandate=number, message=json.dumps(message))
    assert slack_channel.posted("alert") == []
    assert slack_channel.slack.messages(other.id) == []

    rogue.queue(Outbox, mandate=number, message=json.dumps(alert), ts=card["ts"])
    assert "approve" not in [
        button["action_id"] for block in slack_channel.wait_for_post("alert")["blocks"] for button in _buttons(block)
    ]
    assert slack_channel.posted("card") == [card]


def _buttons(block):
    return block["elements"] if block["type"] == "actions" else []


def test_a_rogue_worker_can_neither_hold_up_nor_repeat_a_freeze_or_thaw(any_db_system, rogue, monkeypatch):
    slack_channel = any_db_system.new_channel()
    monkeypatch.setitem(slack_channel.slack.users[BYSTANDER], "is_admin", True)
    with rogue.db.write() as session:
        session.add(
            Inbox(key="plug", lane=BYSTANDER, created_at=utcnow(), due_at=utcnow() + timedelta(days=1), sealed="")
        )
    before = any_db_system.sql("SELECT key FROM inbox")
    assert "Frozen" in slack_channel.command("freeze", BYSTANDER)
    assert "Thawed" in slack_channel.command("thaw", BYSTANDER)
    assert any_db_system.sql("SELECT key FROM inbox") == before
    any_db_system.sql("DELETE FROM inbox WHERE key = 'plug'")  # it would hold up this user's commands in later tests
