"""Which webhooks are accepted, and which watches an event wakes."""

import json
from datetime import timedelta
from urllib.parse import urlencode

import pytest
import sqlalchemy as sa
from structlog.testing import capture_logs

from cli.environments import check_credentials, process_environment
from shared.config import Config
from shared.errors import UserError
from shared.tables.watches import ReceivedWebhook, Watch
from tests.support.storage import Storage
from tests.support.webhooks import (
    BOARD,
    CARD,
    CONFIG,
    ISSUE,
    OTHER,
    REPOSITORY,
    SECRETS,
    SITE,
    hex_signature,
    webhook_harness,
)

IN_BOARD = {"parent": {"id": BOARD, "type": "database", "data_source_id": "d" * 32}}
ON_GITHUB = ["proxy", "proxy pulls", "proxy releases", "proxy prereleases", "proxy#12", "proxy#13", "web issues"]


@pytest.fixture
def webhooks(tmp_path, monkeypatch):
    with webhook_harness(Storage(), tmp_path, monkeypatch) as webhooks:
        yield webhooks


def hooked_ids(webhooks):
    """Return the watches that an event has shown to be covered by the webhook."""
    return sorted(watch.id for watch in webhooks.rows(Watch) if watch.hooked_at)


@pytest.mark.parametrize(
    ("payload", "woken", "proves_coverage"),
    [
        (ISSUE, [1, 5], True),
        (urlencode({"payload": json.dumps(ISSUE)}).encode(), [1, 5], True),
        (REPOSITORY | {"issue": {"number": 13, "pull_request": {"url": "…"}}, "comment": {}}, [2, 6], True),
        (REPOSITORY | {"number": 14, "pull_request": {"number": 14}}, [2], True),
        (REPOSITORY | {"release": {"id": 12}}, [3, 4], True),
        (REPOSITORY | {"ref": "refs/heads/main"}, [1, 2, 3, 4, 5, 6], False),
        ({"organization": {"login": "acme"}}, [1, 2, 3, 4, 5, 6, 7], False),
        pytest.param(b"[" * 100_000, [1, 2, 3, 4, 5, 6, 7], False, id="unreadable"),
        (REPOSITORY | {"zen": "Be calm.", "hook_id": 1}, [], False),
    ],
)
def test_a_github_event_wakes_the_watches_it_concerns(webhooks, payload, woken, proves_coverage):
    for watch in ON_GITHUB:
        webhooks.watch(f"github:acme/{watch} using github")
    webhooks.watch("github:acme/proxy issues using github-2")
    assert webhooks.post_github(payload).status_code == 200
    assert webhooks.woken_ids() == woken
    assert hooked_ids(webhooks) == (woken if proves_coverage else [])


@pytest.mark.parametrize(
    ("event", "woken", "proves_coverage"),
    [
        (("page.properties_updated", CARD, IN_BOARD), [1, 2], True),
        (("data_source.schema_updated", "d" * 32, IN_BOARD), [1], True),
        (("database.deleted", OTHER, {"parent": {"id": "e" * 32, "type": "space"}}), [3], True),
        (("page.moved", CARD, IN_BOARD), [1, 2, 3], False),
        (("comment.created", "f" * 32, {"parent": {"id": CARD, "type": "page"}, "page_id": CARD}), [1, 2, 3], False),
        (("page.new_kind", CARD, []), [1, 2, 3], False),
    ],
)
def test_a_notion_event_wakes_the_watches_it_concerns(webhooks, event, woken, proves_coverage):
    for id_ in (BOARD, CARD, OTHER):
        webhooks.watch(f"https://www.notion.so/acme/Tasks-{id_.replace('-', '')}?v={'b' * 32} using notion")
    assert webhooks.post_notion(*event).status_code == 200
    assert webhooks.woken_ids() == woken
    assert hooked_ids(webhooks) == (woken if proves_coverage else [])


def test_signatures_made_by_others_are_accepted(webhooks):
    published = {"X-Hub-Signature-256": "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"}
    assert webhooks.post("GitHub/", b"Hello, World!", published).status_code == 200
    by_library = "v1,LLz9Y8ZY05vmKZfeMqfWsFiq0MwBepCi1+ngbl6f30o="
    headers = webhooks.signed_headers("deploy-7") | {"webhook-signature": f"v1a,b3RoZXI= v1,b2xk {by_library}"}
    assert webhooks.post("portal", '{"größe":1}'.encode(), headers).status_code == 200


def test_a_wrongly_signed_delivery_leaves_no_trace(webhooks):
    webhooks.watch()
    webhooks.watch("github:acme/proxy issues using github")
    body = json.dumps(ISSUE).encode()
    good = webhooks.signed_headers()
    with capture_logs() as logs:
        responses = [
            webhooks.post("github", body),
            webhooks.post("github", body, {"X-Hub-Signature-256": hex_signature("another", body)}),
            webhooks.post("github", body + b" ", {"X-Hub-Signature-256": hex_signature(SECRETS["HUB"], body)}),
            webhooks.post("github", body, {"X-Hub-Signature-256": "sha256=ü".encode()}),
            webhooks.post_notion("page.created", CARD, IN_BOARD, secret="another"),
            webhooks.post_notion("page.created", CARD, IN_BOARD, timestamp="2027-03-18T09:00:00.000Z"),
            webhooks.post("portal", b"{}"),
            webhooks.post("portal", b"{ }", good),
            webhooks.post("portal", b"{}", good | {"webhook-id": "m2"}),
            webhooks.post("portal", b"{}", good | {"webhook-timestamp": str(int(good["webhook-timestamp"]) + 1)}),
            webhooks.post("portal", b"{}", good | {"webhook-timestamp": "9" * 5000}),
            webhooks.post("portal", b"{}", good | {"webhook-signature": "v1,ü".encode()}),
            *(
                webhooks.post("portal", b"{}", webhooks.signed_headers(*arguments))
                for arguments in [("a.b",), ("m1", 301), ("m1", -301)]
            ),
        ]
    assert {response.status_code for response in responses} == {401}
    assert webhooks.woken_ids() == []
    assert webhooks.rows(ReceivedWebhook) == []
    assert "Check both clocks" in responses[-1].text
    assert [line["connection"] for line in logs] == ["github", "notion", "portal"]
    assert webhooks.post("portal", b"{}", webhooks.signed_headers("m1", -300)).status_code == 200


@pytest.mark.parametrize("secret", ["", "hunter2", "whsec_c2hvcnQ="])
def test_an_unknown_connection_one_without_webhooks_and_one_with_a_bad_secret_all_give_404(
    webhooks, monkeypatch, secret
):
    monkeypatch.setenv("ANY", secret)
    with capture_logs() as logs:
        webhooks.restart()
    responses = [webhooks.post_signed(name=name) for name in ("nothing", "plain", "portal")]
    assert {(response.status_code, response.text) for response in responses} == {
        (404, '{"detail":"There is no such hook."}')
    }
    assert [(line["connection"], line["variable"]) for line in logs] == [
        (name, "ANY") for name in ("support", "portal", "repo")
    ]
    assert not secret or secret not in str(logs)


def test_an_oversized_body_is_refused_though_it_is_signed(webhooks):
    assert webhooks.post_github(b" " * 1_000_001).status_code == 413
    assert webhooks.rows(ReceivedWebhook) == []


def test_a_delivery_that_cannot_be_stored_is_accepted_when_it_is_sent_again(webhooks):
    webhooks.watch()
    rename = "ALTER TABLE {} RENAME TO {}"
    with webhooks.db.write() as session:
        session.exec(sa.text(rename.format("watch_check", "away")))
    assert webhooks.post_signed().status_code == 503
    with webhooks.db.write() as session:
        session.exec(sa.text(rename.format("away", "watch_check")))
    assert webhooks.post_signed().json() == {"detail": "Received."}
    assert webhooks.woken_ids() == [1]


def test_notions_token_is_saved_for_the_operator_and_never_trusted(webhooks, monkeypatch):
    def offer(token):
        return webhooks.post("notion", json.dumps({"verification_token": token})).status_code

    monkeypatch.delenv("BOARDS")
    webhooks.restart()
    planted = "secret_" + "x" * 43
    real = SECRETS["BOARDS"]
    file = webhooks.home / "hooks/notion.txt"
    with capture_logs() as logs:
        assert offer(real) == 200
        webhooks.now += timedelta(seconds=1)
        assert offer(planted) == 200
        for malformed in (f"{planted}\n", f"$({planted})", 7):
            assert offer(malformed) == 404
    assert file.read_text() == f"2027-03-22T09:01:00Z {real}\n2027-03-22T09:01:01Z {planted}\n"
    assert file.stat().st_mode & 0o777 == 0o600
    assert logs[0]["file"] == str(file)
    assert "secret_" not in str(logs)
    assert webhooks.post_notion("page.created", CARD, IN_BOARD, secret=planted).status_code == 404
    assert {offer(f"{planted}{n}") for n in range(25)} == {200}
    assert len(file.read_text().splitlines()) == 20

    monkeypatch.setenv("BOARDS", real)
    webhooks.restart()
    assert offer(planted) == 401
    assert not file.exists()
    assert webhooks.post_notion("page.created", CARD, IN_BOARD).status_code == 200


def test_only_the_bot_holds_a_hooks_secret():
    processes = ("bot", "gate", "worker", "executor", "playground")
    secrets = {process: process_environment(process, SECRETS, CONFIG) for process in processes}
    assert {process: held for process, held in secrets.items() if held} == {"bot": SECRETS}


@pytest.mark.parametrize("variable", ["READ", "WRITE", "ANTHROPIC_API_KEY"])
def test_a_hooks_secret_cannot_be_another_credential_too(variable):
    site = SITE | {"read_token_env": "READ", "write_token_env": "WRITE", "hook_secret_env": variable}
    with pytest.raises(UserError, match=f"{variable} as a webhook's secret"):
        check_credentials({}, Config.model_validate({"connections": {"portal": site}}))


TOKEN = "a-long-enough-token"


@pytest.mark.parametrize(
    ("secret", "authorization", "status"),
    [
        (TOKEN, f"Bearer {TOKEN}", 200),
        (TOKEN, f"bearer  {TOKEN} ", 200),
        (SECRETS["ANY"], f"Bearer {SECRETS['ANY']}", 200),
        (SECRETS["ANY"], f"Bearer {TOKEN}", 401),
        (TOKEN, f"Bearer {TOKEN[:-1]}", 401),
        (TOKEN, f"Bearer {TOKEN}ä", 401),
        (TOKEN, f"Basic {TOKEN}", 401),
        (TOKEN, "Bearer", 401),
        (TOKEN, "", 401),
        ("too-short", "Bearer too-short", 404),
    ],
)
def test_a_bearer_token_must_be_the_whole_secret(webhooks, monkeypatch, secret, authorization, status):
    monkeypatch.setenv("ANY", secret)
    webhooks.restart()
    watch = webhooks.watch()
    response = webhooks.post("portal", b"{}", {"Authorization": authorization.encode()})
    assert response.status_code == status
    assert secret not in response.text
    assert webhooks.woken_ids() == ([watch] if status == 200 else [])


def test_a_signed_delivery_may_carry_a_proxys_bearer_token(webhooks):
    headers = webhooks.signed_headers() | {"Authorization": f"Bearer {TOKEN}"}
    assert webhooks.post("portal", b"{}", headers).status_code == 200
