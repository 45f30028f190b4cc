import socket

import httpx
import pytest
from joserfc import jws, jwt
from joserfc.jwk import KeySet

from gate.api import MAX_BODY_BYTES

ROUTES = {
    "bot": [
        "/mandates",
        "/mandates/1",
        "/mandates/1/end",
        "/mandates/1/revisions",
        "/search/mandates",
        "/search/numbers",
        "/search/cards",
        "/search/waiting",
        "/search/periods",
        "/presses",
        "/previews",
        "/freeze",
        "/health",
        "/pairing/bot",
        "/pairing/stamp",
        "/statistics",
        "/messages",
        "/messages/1",
    ],
    "worker": [
        "/drafts",
        "/mandate-status",
        "/pairing/worker",
        "/writes",
        "/withdrawals",
        "/rechecks",
        "/recheck-results",
    ],
    "executor": ["/offers", "/executor/writes", "/claims", "/reports"],
}


@pytest.fixture
def api(sqlite_gate):
    with sqlite_gate.serving(), httpx.Client(base_url=sqlite_gate.url, trust_env=False, verify=False) as client:
        yield client


def bearer(gate, role):
    return {"Authorization": f"Bearer {gate.store.keys.tokens()[role]}"}


def test_each_route_is_open_to_one_role_only(sqlite_gate, api):
    described = {path.replace("{number}", "1") for path in api.get("/openapi.json").json()["paths"] if "/v1/" in path}
    assert described == {f"/v1{path}" for paths in ROUTES.values() for path in paths}
    for allowed_role, paths in ROUTES.items():
        for path in paths:
            assert api.post(f"/v1{path}", json={}).status_code == 401
            assert api.post(f"/v1{path}", json={}, headers={"Authorization": "Bearer guess"}).status_code == 401
            for role in ROUTES:
                status = api.post(f"/v1{path}", json={}, headers=bearer(sqlite_gate, role)).status_code
                assert (status == 403) == (role != allowed_role), (role, path, status)


@pytest.mark.parametrize("change", [{"destination": "https://elsewhere.example"}, {"type": "transfer"}])
def test_an_action_with_an_unknown_field_or_type_is_refused(sqlite_gate, api, change):
    draft = sqlite_gate.build_draft(sqlite_gate.watch()).model_dump(mode="json")
    draft["action"] |= change
    response = api.post("/v1/drafts", json=draft, headers=bearer(sqlite_gate, "worker"))
    assert response.status_code == 422
    assert sqlite_gate.deliver() == []


def test_a_body_declared_too_large_is_refused_before_it_is_sent(sqlite_gate, api):
    with socket.create_connection(("127.0.0.1", api.base_url.port), timeout=10) as sock:
        sock.sendall(f"POST /v1/drafts HTTP/1.1\r\nHost: gate\r\nContent-Length: {MAX_BODY_BYTES + 1}\r\n\r\n".encode())
        assert sock.recv(100).startswith(b"HTTP/1.1 413")


def test_a_chunked_body_is_refused_once_it_passes_the_limit(sqlite_gate, api):
    chunks = (b" " * 1024 for _ in range(MAX_BODY_BYTES // 1024 + 1))
    assert api.post("/v1/drafts", content=chunks, headers=bearer(sqlite_gate, "worker")).status_code == 413


@pytest.mark.filterwarnings("ignore:EdDSA is deprecated")
def test_another_jose_library_verifies_a_grant_with_the_published_keys(sqlite_gate, api):
    card = sqlite_gate.press(sqlite_gate.propose())
    published = api.get("/.well-known/jwks.json").json()
    assert all("d" not in key for key in published["keys"])

    registry = jws.JWSRegistry(algorithms=["EdDSA"])
    claims = jwt.decode(sqlite_gate.grant(card), KeySet.import_key_set(published), registry=registry).claims
    assert claims["version"] == 1
    assert claims["jti"] == card.proposal.id
    assert claims["aud"] == "watchgate-executor"
    assert claims["action"] == {"type": "call", "connection": "shop", "payload": {"old": "120", "new": "95"}}
