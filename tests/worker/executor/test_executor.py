"""The real executor, with the real gate over HTTP and an endpoint on loopback."""

import string
from datetime import timedelta

import pytest

from gate.keys import Keyring
from shared.config import Config
from shared.grants import GRANT_JWT_TYPE, GrantClaims, SignatureError, verify_grant
from shared.integrations.http import writer
from shared.protocol.claims import GrantOffer
from shared.settings import Settings
from tests.support.gate import SHOP
from tests.support.servers import free_port
from worker.executor.execute import Executor


@pytest.fixture
def served_gate(sqlite_gate, site, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "s3cret")
    sqlite_gate.configure(url=site.url("/orders"), write_token_env="SHOP_TOKEN", headers={"X-Team": "buying"})
    with sqlite_gate.serving():
        yield sqlite_gate


def execute(gate, card, token=None, config=None, clock=None):
    executor = Executor(
        gate.client("executor"), config or gate.config, gate.settings.public_keys_path, clock or (lambda: gate.now)
    )
    executor.execute(GrantOffer(proposal=card.proposal.id, token=token or gate.grant(card)))
    return gate.card(card)


def test_a_call_has_the_documented_form(served_gate, site):
    card = served_gate.press(served_gate.propose())
    assert execute(served_gate, card).state == "done"
    [order] = site.orders()
    id_ = card.proposal.id
    assert order.json == {
        "version": 1,
        "id": id_,
        "payload": {"old": "120", "new": "95"},
        "grant": served_gate.grant(card),
    }
    assert order.headers["Idempotency-Key"] == id_
    assert order.headers["Authorization"] == "Bearer s3cret"
    assert order.headers["X-Team"] == "buying"
    assert order.headers["Content-Type"] == "application/json"


@pytest.mark.parametrize(
    ("state", "statuses"),
    [
        ("done", [200, 204]),
        ("not done", [400, 401, 402, 404, 409, 422, 423, 429]),
        ("unknown", [301, 302, 303, 307, 308, 408, 499, 503]),
    ],
)
def test_the_status_decides_the_outcome_and_nothing_is_retried_or_followed(served_gate, site, state, statuses):
    served_gate.configure(url=site.url("/orders"), policy={"cards_per_day": 100})
    for status in statuses:
        site.serve("/orders", status=status, headers={"Location": site.url("/other")})
        assert execute(served_gate, served_gate.press(served_gate.propose())).state == state, status
    assert len(site.requests) == len(statuses)


def test_no_response_after_sending_means_unknown(served_gate, site, monkeypatch):
    monkeypatch.setattr(writer, "ACTION_TIMEOUT", 0.5)
    site.hang("/orders")
    assert execute(served_gate, served_gate.press(served_gate.propose())).state == "unknown"
    site.route("/orders", lambda handler: None)
    assert execute(served_gate, served_gate.press(served_gate.propose())).state == "unknown"
    assert len(site.orders()) == 2


def test_a_200_whose_body_never_ends_is_done(served_gate, site):
    def respond(handler):
        handler.answer(200, {"Content-Length": 1000}, b"{")
        site.closing.wait(120)

    site.route("/orders", respond)
    assert execute(served_gate, served_gate.press(served_gate.propose())).state == "done"


def test_a_call_uses_no_proxy_from_the_environment(served_gate, site, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    monkeypatch.delenv("no_proxy", raising=False)
    monkeypatch.delenv("NO_PROXY", raising=False)
    assert execute(served_gate, served_gate.press(served_gate.propose())).state == "done"


def test_a_refused_connection_means_not_done(sqlite_gate):
    sqlite_gate.configure(url=f"http://127.0.0.1:{free_port()}/orders")
    with sqlite_gate.serving():
        assert execute(sqlite_gate, sqlite_gate.press(sqlite_gate.propose())).state == "not done"


def test_a_missing_credential_is_not_done_and_is_named(served_gate, site, monkeypatch):
    monkeypatch.delenv("SHOP_TOKEN")
    after = execute(served_gate, served_gate.press(served_gate.propose()))
    assert after.state == "not done"
    assert "SHOP_TOKEN" in after.cause
    assert site.requests == []


def test_a_grant_with_any_one_byte_changed_is_refused(sqlite_gate):
    token = sqlite_gate.grant(sqlite_gate.press(sqlite_gate.propose()))
    keys = sqlite_gate.store.keys.public_keys()
    changed = [
        token[:index] + ("A" if token[index] != "A" else "B") + token[index + 1 :] for index in range(len(token))
    ]
    changed += [token[:-1] + last for last in string.ascii_letters + string.digits if last != token[-1]]
    for forged in [*changed, token + "=", token + "\n", token.rpartition(".")[0] + ".", "é"]:
        with pytest.raises(SignatureError):
            verify_grant(forged, keys, sqlite_gate.now)


def test_a_signed_token_of_another_type_or_form_is_not_a_grant(sqlite_gate):
    token = sqlite_gate.grant(sqlite_gate.press(sqlite_gate.propose()))
    claims = verify_grant(token, sqlite_gate.store.keys.public_keys(), None).model_dump(mode="json", exclude={"token"})
    for kind, change in [
        ("watchgate-head+jwt", {}),
        (GRANT_JWT_TYPE, {"aud": "other"}),
        (GRANT_JWT_TYPE, {"version": 2}),
        (GRANT_JWT_TYPE, {"x": 1}),
    ]:
        with pytest.raises(SignatureError):
            verify_grant(
                sqlite_gate.store.keys.sign(kind, claims | change),
                sqlite_gate.store.keys.public_keys(),
                sqlite_gate.now,
            )


def test_a_grant_signed_with_the_wrong_key_is_refused_and_nothing_is_sent(served_gate, site, tmp_path):
    card = served_gate.press(served_gate.propose())
    other_keys = Keyring(Settings(home=tmp_path / "stranger"))
    other_keys.create_missing()
    claims = verify_grant(served_gate.grant(card), served_gate.store.keys.public_keys(), None).model_dump(
        mode="json", exclude={"token"}
    )
    after = execute(served_gate, card, other_keys.sign(GRANT_JWT_TYPE, claims))
    assert after.state == "not done"
    assert "not among the gate's public keys" in after.cause
    assert site.requests == []


def test_an_expired_grant_is_refused_and_nothing_is_sent(served_gate, site):
    after = execute(
        served_gate, served_gate.press(served_gate.propose()), clock=lambda: served_gate.now + timedelta(minutes=15)
    )
    assert after.state == "not done"
    assert "expired" in after.cause
    assert site.requests == []


def test_a_replayed_grant_sends_nothing_more(served_gate, site):
    card = served_gate.press(served_gate.propose())
    other = served_gate.press(served_gate.propose())
    assert [execute(served_gate, card).state for _ in range(2)] == ["done", "done"]
    assert execute(served_gate, other, served_gate.grant(card)).state == "not done"
    assert len(site.orders()) == 1


def test_an_executor_that_was_held_up_past_its_deadline_does_not_start(served_gate, site):
    after = execute(
        served_gate, served_gate.press(served_gate.propose()), clock=lambda: served_gate.now + timedelta(seconds=15)
    )
    assert after.state == "not done"
    assert "missed the deadline" in after.cause
    assert site.requests == []


def test_a_destination_other_than_the_cards_is_refused(served_gate, site):
    moved = Config.model_validate({"connections": {"shop": SHOP | {"url": site.url("/elsewhere")}}})
    after = execute(served_gate, served_gate.press(served_gate.propose()), config=moved)
    assert after.state == "not done"
    assert "no longer points to the destination" in after.cause
    assert site.requests == []


def test_a_handler_accepts_only_a_verified_grant(sqlite_gate):
    grant = verify_grant(
        sqlite_gate.grant(sqlite_gate.press(sqlite_gate.propose())), sqlite_gate.store.keys.public_keys(), None
    )
    with pytest.raises(TypeError):
        writer.HttpCallHandler(
            GrantClaims(**grant.model_dump(exclude={"token"})), sqlite_gate.config.connections["shop"]
        )
