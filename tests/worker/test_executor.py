"""The real executor against the real gate over HTTP, and a loopback endpoint."""

import string
from datetime import timedelta

import pytest

from gate.keys import Keyring
from shared.claims import Offer
from shared.config import Config
from shared.grants import GRANT, BadSignature, GrantClaims, verify
from shared.settings import Settings
from tests.support.desk import SHOP
from tests.support.servers import free_port
from worker.executor import call
from worker.executor.executing import Executor


@pytest.fixture
def shop(plain_desk, site, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "s3cret")
    plain_desk.configure(url=site.url("/orders"), write_token_env="SHOP_TOKEN", headers={"X-Team": "buying"})
    with plain_desk.served():
        yield plain_desk


def execute(desk, card, token=None, config=None, clock=None):
    executor = Executor(
        desk.client("executor"), config or desk.config, desk.settings.public_keys, clock or (lambda: desk.now)
    )
    executor.execute(Offer(proposal=card.proposal.id, token=token or desk.grant(card)))
    return desk.card(card)


def test_a_call_has_the_documented_form(shop, site):
    card = shop.press(shop.propose())
    assert execute(shop, card).state == "done"
    [order] = site.orders()
    id_ = card.proposal.id
    assert order.json == {"version": 1, "id": id_, "payload": {"old": "120", "new": "95"}, "grant": shop.grant(card)}
    sent = [order.headers[name] for name in ("Idempotency-Key", "Authorization", "X-Team", "Content-Type")]
    assert sent == [id_, "Bearer s3cret", "buying", "application/json"]


@pytest.mark.parametrize(
    ("state", "statuses"),
    [
        ("done", [200, 204]),
        ("not done", [400, 401, 402, 404, 409, 422, 423, 429]),
        ("unknown", [301, 302, 303, 307, 308, 408, 499, 503]),
    ],
)
def test_the_status_decides_the_outcome_and_nothing_is_retried_or_followed(shop, site, state, statuses):
    shop.configure(url=site.url("/orders"), policy={"cards_per_day": 100})
    for status in statuses:
        site.serve("/orders", status=status, headers={"Location": site.url("/other")})
        assert execute(shop, shop.press(shop.propose())).state == state, status
    assert len(site.requests) == len(statuses)


def test_silence_after_sending_is_unknown(shop, site, monkeypatch):
    monkeypatch.setattr(call, "TIMEOUT", 0.5)
    site.hang("/orders")
    assert execute(shop, shop.press(shop.propose())).state == "unknown"
    site.route("/orders", lambda handler: None)
    assert execute(shop, shop.press(shop.propose())).state == "unknown"
    assert len(site.orders()) == 2


def test_no_connection_is_not_done(plain_desk):
    plain_desk.configure(url=f"http://127.0.0.1:{free_port()}/orders")
    with plain_desk.served():
        assert execute(plain_desk, plain_desk.press(plain_desk.propose())).state == "not done"


def test_a_missing_credential_is_not_done_and_is_named(shop, site, monkeypatch):
    monkeypatch.delenv("SHOP_TOKEN")
    after = execute(shop, shop.press(shop.propose()))
    assert (after.state, "SHOP_TOKEN" in after.cause, site.requests) == ("not done", True, [])


def test_a_grant_with_any_one_byte_changed_is_refused(plain_desk):
    token, keys = plain_desk.grant(plain_desk.press(plain_desk.propose())), plain_desk.gate.keys.public()
    changed = [token[:at] + ("A" if token[at] != "A" else "B") + token[at + 1 :] for at in range(len(token))]
    changed += [token[:-1] + last for last in string.ascii_letters + string.digits if last != token[-1]]
    for forged in [*changed, token + "=", token + "\n", token.rpartition(".")[0] + ".", "é"]:
        with pytest.raises(BadSignature):
            verify(forged, keys, plain_desk.now)


def test_something_else_that_the_gate_signed_is_no_grant(plain_desk):
    token = plain_desk.grant(plain_desk.press(plain_desk.propose()))
    claims = verify(token, plain_desk.gate.keys.public(), None).model_dump(mode="json", exclude={"token"})
    for kind, change in [
        ("watchgate-head+jwt", {}),
        (GRANT, {"aud": "other"}),
        (GRANT, {"version": 2}),
        (GRANT, {"x": 1}),
    ]:
        with pytest.raises(BadSignature):
            verify(plain_desk.gate.keys.sign(kind, claims | change), plain_desk.gate.keys.public(), plain_desk.now)


def test_a_grant_signed_with_the_wrong_key_is_refused_and_nothing_is_sent(shop, site, tmp_path):
    card, stranger = shop.press(shop.propose()), Keyring(Settings(home=tmp_path / "stranger"))
    stranger.create_missing()
    claims = verify(shop.grant(card), shop.gate.keys.public(), None).model_dump(mode="json", exclude={"token"})
    after = execute(shop, card, stranger.sign(GRANT, claims))
    assert (after.state, "not among the gate's public keys" in after.cause, site.requests) == ("not done", True, [])


def test_an_expired_grant_is_refused_and_nothing_is_sent(shop, site):
    after = execute(shop, shop.press(shop.propose()), clock=lambda: shop.now + timedelta(minutes=15))
    assert (after.state, "expired" in after.cause, site.requests) == ("not done", True, [])


def test_a_replayed_grant_sends_nothing_more(shop, site):
    card, other = shop.press(shop.propose()), shop.press(shop.propose())
    assert [execute(shop, card).state for _ in range(2)] == ["done", "done"]
    assert execute(shop, other, shop.grant(card)).state == "not done"
    assert len(site.orders()) == 1


def test_an_executor_that_was_held_up_past_its_deadline_does_not_start(shop, site):
    after = execute(shop, shop.press(shop.propose()), clock=lambda: shop.now + timedelta(seconds=15))
    assert (after.state, "too late" in after.cause, site.requests) == ("not done", True, [])


def test_a_destination_other_than_the_cards_is_refused(shop, site):
    moved = Config.model_validate({"connections": {"shop": SHOP | {"url": site.url("/elsewhere")}}})
    after = execute(shop, shop.press(shop.propose()), config=moved)
    assert (after.state, "no longer leads where" in after.cause, site.requests) == ("not done", True, [])


def test_action_code_accepts_only_a_verified_grant(plain_desk):
    grant = verify(plain_desk.grant(plain_desk.press(plain_desk.propose())), plain_desk.gate.keys.public(), None)
    with pytest.raises(TypeError):
        call.Caller(GrantClaims(**grant.model_dump(exclude={"token"})), plain_desk.config.connections["shop"])
