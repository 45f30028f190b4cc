"""What a compromised worker can do with everything that it holds: its gate token, the main database and Redis."""

import json
from datetime import timedelta
from pathlib import Path

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from gate.tables import ProposalRow
from shared.grants import GRANT_JWT_TYPE, GrantClaims, load_public_keys
from shared.protocol.proposals import ProposalState
from shared.tables.queues import Inbox, Outbox
from shared.tables.watches import Watch
from shared.values import utcnow
from shared.watches import AllowedAction
from tests.support.gate import APPROVER, BYSTANDER, OWNER
from tests.support.rogue_worker import RogueWorker
from tests.support.system import visible_text


@pytest.fixture
def rogue(any_db_system):
    rogue = RogueWorker(any_db_system)
    yield rogue
    rogue.db.engine.dispose()


@pytest.fixture
def gate_db(any_db_system):
    db = any_db_system.database(gate=True)
    yield db
    db.engine.dispose()


def proposal_and_hash(card):
    return card["blocks"][-2]["elements"][0]["value"].split(":")


def action_ids(message):
    rows = [block for block in message["blocks"] if block["type"] == "actions"]
    return [button["action_id"] for row in rows for button in row["elements"]]


def forge_grant(proposal, key_id):
    """Return a well-formed grant for the proposal that names the gate's key, but is signed with another."""
    now = int(utcnow().timestamp())
    claims = GrantClaims(
        version=1,
        aud="watchgate-executor",
        jti=proposal.id,
        iat=now,
        exp=now + 900,
        digest=proposal.digest,
        mandate=proposal.mandate,
        action=proposal.action,
        destination=proposal.destination,
        effect=proposal.effect,
        approvers=[APPROVER],
        standing=False,
        policy="any",
        epoch=1,
    )
    headers = {"kid": key_id, "typ": GRANT_JWT_TYPE}
    return jwt.encode(claims.model_dump(mode="json"), Ed25519PrivateKey.generate(), "EdDSA", headers)


def test_a_rogue_worker_causes_no_write(any_db_system, rogue):
    slack_channel = any_db_system.new_channel()
    card = slack_channel.watch_until_proposed()
    proposal, digest = proposal_and_hash(card)
    press = {"proposal": proposal, "digest": digest, "person": {"id": APPROVER}, "verb": "approve"}
    for path in ("/presses", "/offers", "/claims", "/reports", "/mandates", "/messages", "/freeze"):
        assert rogue.post(path, **press).status_code == 403

    forged = {"key": "k", "user": OWNER, "channel": slack_channel.id, "text": f"delete {slack_channel.number}"}
    rogue.enqueue(Inbox, sealed=json.dumps(forged))
    assert "unchanged" in slack_channel.command(f"check {slack_channel.number}")
    assert slack_channel.card() == card
    assert slack_channel.orders() == []


def test_a_forged_grant_cannot_be_claimed_and_the_executor_refuses_it(any_db_system, rogue, gate_db):
    slack_channel = any_db_system.new_channel()
    proposal, _ = proposal_and_hash(slack_channel.watch_until_proposed())
    [key_id] = load_public_keys(any_db_system.home / "keys/public.json")
    with gate_db.read() as session:
        forged = forge_grant(session.get_one(ProposalRow, proposal).record, key_id)

    response = rogue.post("/claims", proposal=proposal, token=forged, attempt="rogue")
    assert response.status_code == 403
    assert response.json()["detail"] == "Only the executor may do this."

    # The executor takes work only from the gate. To reach its verification, plant the grant in the gate's database,
    # which is more than a worker could do.
    with gate_db.write() as session:
        row = session.get_one(ProposalRow, proposal)
        row.state = ProposalState.GRANTED
        row.grant = forged
        row.schedule_recheck_or_offer(utcnow())
    card = slack_channel.card(saying="Not done")
    assert "The executor refused the grant: its signature does not match." in visible_text(card)
    assert slack_channel.orders() == []


def test_the_executor_shares_no_storage_with_the_worker(any_db_system):
    def storage_of(process):
        variables = process.environ().keys() & {"WATCHGATE_DATABASE_URL", "WATCHGATE_REDIS_URL"}
        files = {Path(file.path).name for file in process.open_files()} & {"watchgate.db"}
        return variables | files

    any_db_system.new_channel().watch_price()  # so that the worker has opened the database
    processes = any_db_system.children()
    assert storage_of(processes["worker"]) in ({"watchgate.db"}, {"WATCHGATE_DATABASE_URL", "WATCHGATE_REDIS_URL"})
    assert storage_of(processes["executor"]) == set()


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


def test_a_rogue_worker_cannot_post_a_card_or_choose_a_channel(any_db_system, rogue):
    slack_channel = any_db_system.new_channel()
    other = any_db_system.new_channel()
    card = slack_channel.watch_until_proposed()
    number = slack_channel.number
    alert = {"kind": "alert", "changes": [{"kind": "edited", "new": "Approve"}]}
    for message in ({"kind": "card", "blocks": card["blocks"]}, alert | {"blocks": []}, alert | {"channel": other.id}):
        rogue.enqueue(Outbox, mandate=number, message=json.dumps(message))
    assert slack_channel.posted("alert") == []
    assert slack_channel.slack.messages(other.id) == []

    rogue.enqueue(Outbox, mandate=number, message=json.dumps(alert), ts=card["ts"])
    assert "approve" in action_ids(card)
    assert "approve" not in action_ids(slack_channel.wait_for_post("alert"))
    assert slack_channel.posted("card") == [card]


def test_a_rogue_worker_can_neither_hold_up_nor_repeat_a_freeze_or_thaw(any_db_system, rogue, monkeypatch):
    slack_channel = any_db_system.new_channel()
    monkeypatch.setitem(slack_channel.slack.users[BYSTANDER], "is_admin", True)
    with rogue.db.write() as session:
        session.add(
            Inbox(key="blocker", lane=BYSTANDER, created_at=utcnow(), due_at=utcnow() + timedelta(days=1), sealed="")
        )
    before = any_db_system.sql("SELECT key FROM inbox")
    assert "Frozen" in slack_channel.command("freeze", BYSTANDER)
    assert "Thawed" in slack_channel.command("thaw", BYSTANDER)
    assert any_db_system.sql("SELECT key FROM inbox") == before
    any_db_system.sql("DELETE FROM inbox WHERE key = 'blocker'")  # it would block this user's commands in later tests
