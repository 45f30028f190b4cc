"""OAuth for HTTP connections: reads in the worker, and writes in the executor."""

import json
from base64 import b64encode
from urllib.parse import parse_qsl

import pytest
from structlog.testing import capture_logs

from shared import oauth
from shared.reading.errors import SourceError, SourceRateLimitError
from tests.support.gate import APPROVER

pytestmark = pytest.mark.slow_after_first_case

JSON = {"Content-Type": "application/json"}
SECRETS = {"READ_SECRET": "secret-for-reading", "WRITE_SECRET": "secret-for-writing"}


class Provider:
    """Adds a token endpoint to a site, and a `/page` and `/tickets` that repeat the token they were given."""

    def __init__(self, site):
        self.site = site
        self.valid = set()
        self.lifetime = 3600
        self.needs_basic = False
        site.route("/token", self.issue)
        for path in ("/page", "/tickets", *(f"/page?{number}" for number in range(10))):
            site.route(path, self.answer)

    def connection(self, **settings):
        clients = {
            "client_id": "bot",
            "read_client_secret_env": "READ_SECRET",
            "write_client_secret_env": "WRITE_SECRET",
        }
        return {
            "kind": "http",
            "url": self.site.url(),
            "users": "everyone",
            "approvers": [APPROVER],
            "oauth": {"token_url": self.site.url("/token")} | clients | settings,
        }

    def requests(self, path="/token"):
        return [request for request in self.site.requests if request.path == path]

    def issue(self, handler):
        if self.needs_basic and "Authorization" not in handler.headers:
            return handler.answer(401, JSON, b'{"error": "invalid_client"}')
        self.valid.add(token := f"access-{len(self.requests())}")
        return handler.answer(200, JSON, json.dumps({"access_token": token, "expires_in": self.lifetime}).encode())

    def answer(self, handler):
        token = handler.headers.get("Authorization", "").removeprefix("Bearer ")
        handler.answer(200 if token in self.valid else 401, JSON, json.dumps({"you": token}).encode())


@pytest.fixture(autouse=True)
def _secrets(monkeypatch):
    monkeypatch.setattr(oauth, "_tokens", {})
    for name, value in SECRETS.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def provider(worker, site):
    provider = Provider(site)
    worker.connect(provider.connection())
    return provider


def test_one_token_serves_all_reads_and_is_never_stored(worker, provider):
    worker.connect(provider.connection(scope="all", read_scope=["a", "b"], audience="https://api.example"))
    assert {future.result().body.decode() for future in worker.read_at_once(10)} == {'{"you": "…"}'}
    [request] = provider.requests()
    assert dict(parse_qsl(request.body.decode())) == {
        "grant_type": "client_credentials",
        "client_id": "bot",
        "client_secret": "secret-for-reading",
        "scope": "a b",
        "audience": "https://api.example",
    }


@pytest.mark.parametrize(("lifetime", "tokens"), [(0, 2), (60, 1), ("3599", 1), (None, 1)])
def test_a_token_is_kept_until_it_expires(worker, provider, lifetime, tokens):
    provider.lifetime = lifetime
    worker.read()
    worker.read()
    assert len(provider.requests()) == tokens


def test_a_read_tool_renews_a_revoked_token_once(worker, provider):
    worker.connect(provider.connection() | {"tools": {"me": {"effect": "read", "path": "/page"}}})
    worker.read("tool:portal/me")
    provider.valid.clear()
    assert worker.start_fetch("tool:portal/me").result().status == 200
    provider.site.serve("/page", "{}", 401, JSON)
    assert worker.start_fetch("tool:portal/me").result().status == 401
    assert len(provider.requests()) == 3


def test_the_secret_moves_to_a_basic_header_if_the_server_wants_it_there(worker, provider):
    provider.needs_basic = True
    provider.lifetime = 0
    worker.read()
    worker.read()
    basic = f"Basic {b64encode(b'bot:secret-for-reading').decode()}"
    assert [request.headers["Authorization"] for request in provider.requests()] == [None, basic, basic]
    assert b"secret" not in provider.requests()[-1].body


def test_a_refusal_pauses_the_connection_and_does_not_reveal_the_secret(worker, provider):
    refusal = {"error": "invalid_grant", "error_description": "secret-for-reading was revoked"}
    provider.site.serve("/token", json.dumps(refusal), 400, JSON)
    worker.add("using portal", url=provider.site.url("/page"), confirm=False)
    [notice] = worker.check()
    assert notice.kind == "connection"
    assert "invalid_grant: … was revoked" in notice.cause
    assert worker.check(after=60) == []
    assert len(provider.requests()) == 1


@pytest.mark.parametrize(("status", "error"), [(500, SourceError), (200, SourceError), (429, SourceRateLimitError)])
def test_an_outage_of_the_token_endpoint_is_no_refusal(worker, provider, status, error):
    provider.site.serve("/token", "<h1>Oops</h1>", status)
    assert type(worker.start_fetch().exception()) is error
    provider.site.route("/token", provider.issue)
    assert worker.start_fetch().result().status == 200


@pytest.fixture(params=["call api", 'call api/create(title="x")'])
def writer(request, approvals, site):
    """A provider, with a watch whose card is waiting."""
    provider = Provider(site)
    tools = {"create": {"effect": "record", "params": {"title": {"type": "string"}}, "body": {"title": "${title}"}}}
    settings = provider.connection() | {"url": site.url("/tickets")}
    approvals.add_connection("api", **settings, tools=tools if "/" in request.param else {})
    approvals.watch_price(f"when below 100 then {request.param}")
    approvals.check(95)
    return provider


def test_a_write_uses_the_write_secret_and_shows_no_token(approvals, writer):
    assert writer.requests() == []
    with capture_logs() as logs:
        assert approvals.press().state == "done"
    [request] = writer.requests()
    assert b"secret-for-writing" in request.body
    assert "access-1" not in str([approvals.posted_cards(), approvals.gate.ledger(), logs])
    if approvals.cards()[0].proposal.action.type == "tool":
        assert "Authorization: Bearer (OAuth access token)" in approvals.posted_cards()[0]


def test_a_write_is_not_repeated_after_a_401_and_the_next_gets_a_new_token(approvals, writer):
    writer.site.serve("/tickets", "{}", 401, JSON)
    assert approvals.press().state == "not done"
    assert len(writer.requests("/tickets")) == 1
    writer.site.route("/tickets", writer.answer)
    approvals.check(120)
    approvals.check(90)
    assert approvals.press().state == "done"
    assert writer.requests("/tickets")[-1].headers["Authorization"] == "Bearer access-2"


def test_without_a_token_a_write_is_not_even_claimed(approvals, writer):
    writer.site.serve("/token", '{"error": "invalid_client"}', 401, JSON)
    assert approvals.press().state == "not done"
    assert "invalid_client" in approvals.posted_cards()[0]
    assert "claimed" not in [entry["kind"] for entry in approvals.gate.ledger()]
    assert writer.requests("/tickets") == []
