import json
import re
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from datetime import timedelta

import pytest

from bot.slack.manifest import SCOPES
from cli.doctor import probes
from playground.slack import FakeSlack
from shared.tables import open_main_database
from shared.tables.queues import Heartbeat
from shared.values import utcnow
from shared.watches import Spec
from tests.support import rows
from tests.support.github import GitHubServer
from tests.support.mail import ENVIRONMENT, MailServers
from tests.support.notion import NotionServer
from tests.support.servers import free_port, require_program
from tests.support.storage import Storage


@pytest.fixture
def doctor(watchgate, monkeypatch, tmp_path):
    """Return a function that runs the doctor with these tables and variables, and returns its lines by probe name."""
    monkeypatch.setenv("WATCHGATE_GATE_PORT", str(free_port()))
    monkeypatch.setattr("cli.doctor.configure_logs", lambda *_: None)  # logging is shared by all tests in this process

    def run(tables=None, **variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        if tables:
            lines = (
                f"[{name}]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in table.items())
                for name, table in tables.items()
            )
            (tmp_path / "watchgate.toml").write_text("".join(lines))
        result = watchgate("doctor")
        results = {
            name: f"{status}: {text}"
            for status, name, text in re.findall(r"(?m)^(ok|FAIL|skip) +(.+?)  +(.*)", result.out)
        }
        assert result.status == any(line.startswith("FAIL") for line in results.values())
        return results

    return run


def statuses(results, *names):
    return [results[name].partition(":")[0] for name in names]


def test_before_the_first_run_the_doctor_says_what_to_start_and_creates_nothing(doctor, tmp_path):
    results = doctor()
    assert all("`watchgate up`" in results[name] for name in ("main database", "gate database", "gate", "keys"))
    assert statuses(results, "main database", "worker", "slack", "ledger") == ["FAIL", "skip", "skip", "skip"]
    assert list(tmp_path.iterdir()) == []


def test_invalid_settings_are_reported_as_a_failed_probe(doctor):
    assert "Did you mean “budgets”" in doctor({"budget": {}})["settings"]
    assert doctor(WATCHGATE_PORT="high")["settings"].startswith("FAIL: WATCHGATE_PORT")


def test_read_tools_are_tried_and_a_faulty_one_is_named_by_its_line(doctor, site, tmp_path):
    items = [{"key": key, "team": "a", "fields": {"summary": "S"}, "assignee": None} for key in (1, 2)]
    site.serve("/list", json.dumps({"data": {"nodes": items}, "total": 2}), headers={})
    site.serve("/text", "one\ntwo", headers={})
    site.serve("/refused", '{"message": "No such team for read-secret"}', 400, headers={})
    nodes = 'path = "/list"\nitems = "data.nodes"\n'
    tools = {
        "good": nodes + 'id = "key"\nshow = ["fields.summary", "assignee.name"]',
        "whole": 'path = "/list"',
        "text": 'path = "/text"',
        "needy": 'path = "/p/${team}"\nparams.team = "string"',
        "unset": 'path = "/list"\nquery = { a = "${env.KEY_A}", b = "${env.KEY_B}" }',
        "items": 'path = "/list"\nitems = "data.node"',
        "number": 'path = "/list"\nitems = "total"',
        "id": nodes + 'id = "keey"',
        "twice": nodes + 'id = "team"',
        "show": nodes + 'show = ["key", "fields.sumary"]',
        "paged": nodes + 'next_page = "totl"',
        "refused": 'path = "/refused"',
    }
    text = f'[connections.API]\nkind = "http"\nurl = "{site.url()}"\nusers = "everyone"\nread_token_env = "READ"\n'
    text += 'tools.write = { effect = "record", method = "GET", path = "/orders" }\n'
    text += "".join(f'[connections.API.tools.{name}]\neffect = "read"\n{rest}\n' for name, rest in tools.items())
    (tmp_path / "watchgate.toml").write_text(text)
    results = doctor(READ="read-secret")
    assert results["api/good"] == "ok: it answers with 2 items"
    assert results["api/whole"] == "ok: it answers with JSON that has data and total"
    assert results["api/text"] == "ok: it answers with 2 lines of text/plain"
    assert results["api/needy"] == "skip: not tried, since it needs `team`"
    assert results["api/unset"] == "skip: not tried, since KEY_A is not set"
    for name, line, cause in [
        ("api (read)", "KEY_A", "KEY_A and KEY_B are not set."),
        ("api/items", '"data.node"', "the answer has no “data.node”. Did you mean “data.nodes”?"),
        ("api/number", '"total"', "“total” in the answer is not a list."),
        ("api/id", "keey", "no item has the field “keey”. Did you mean “key”?"),
        ("api/twice", '"team"\n[', "several items have the same team."),
        ("api/show", "sumary", "no item has the field “fields.sumary”. Did you mean “fields.summary”?"),
        ("api/paged", "totl", "the answer has no “totl”. Did you mean “total”?"),
        ("api/refused", "tools.refused", "the server answered 400 Bad Request: “No such team for …”."),
    ]:
        assert results[name].startswith("FAIL")
        assert f"line {len(text.partition(line)[0].splitlines())}: {cause}" in results[name]
    assert {request.path for request in site.requests} == {"/list", "/text", "/refused"}
    assert [path.name for path in tmp_path.iterdir()] == ["watchgate.toml"]


@pytest.mark.slow
def test_the_read_tools_of_a_real_mcp_server_are_tried(doctor, tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path / "app"], check=True)
    server = {"kind": "mcp", "users": "everyone", "command": [sys.executable, "-m", "mcp_server_git"]}
    tables = {"connections.repo": server, "connections.repo.fixed": {"repo_path": str(tmp_path / "app")}}
    tables |= {f"connections.repo.tools.{name}": {"effect": "read"} for name in ("git_status", "git_show", "git_lgo")}
    results = doctor(tables)
    assert results["repo/git_status"].startswith("ok: it answers with")
    assert results["repo/git_show"] == "skip: not tried, since on the server, repo/git_show needs `revision`"
    assert "line 11: the server has no tool “git_lgo”. Did you mean “git_log”?" in results["repo/git_lgo"]


def test_a_credential_that_reads_and_writes_is_named_by_its_line(doctor):
    shop = {"kind": "http", "url": "http://127.0.0.1:1", "users": "everyone"}
    results = doctor({"connections.shop": shop | {"read_token_env": "TOKEN", "write_token_env": "TOKEN"}})
    assert "line 5: watchgate.toml names TOKEN" in results["settings"]


def test_servers_are_probed_and_an_empty_database_is_not_migrated(doctor, postgres, redis):
    empty = postgres.new_database()
    unreachable = f"postgresql://me:hunter2-secret@127.0.0.1:{free_port()}/gate"
    for _ in range(2):
        results = doctor(
            WATCHGATE_DATABASE_URL=empty,
            WATCHGATE_GATE_DATABASE_URL=unreachable,
            WATCHGATE_REDIS_URL=redis.new_database(),
        )
        assert "has no tables yet" in results["main database"]
    assert "correct WATCHGATE_GATE_DATABASE_URL" in results["gate database"]
    assert results["redis"] == "ok: it answers"
    assert "hunter2" not in str(results)
    assert "Start Redis" in doctor(WATCHGATE_REDIS_URL=f"redis://127.0.0.1:{free_port()}")["redis"]


def test_the_gate_and_its_tokens_keys_and_ledger_are_probed(doctor, sqlite_gate, gate_client, tmp_path):
    gate = sqlite_gate
    keys = tmp_path / "keys"
    names = ("gate", "gate tokens", "keys", "file modes", "ledger")
    card = gate.press(gate.propose())
    ledger_before = gate.ledger()
    card_before = gate.card(card)
    results = doctor(WATCHGATE_GATE_URL=gate.url)
    assert statuses(results, *names) == ["ok"] * 5
    assert gate.ledger() == ledger_before
    assert gate.card(card) == card_before
    assert results["ledger"] == f"ok: its head is signed, at entry {len(ledger_before)}"

    (keys / "worker.token").write_text("another")
    (keys / "signing.pem").chmod(0o640)
    with closing(sqlite3.connect(tmp_path / "gate.db")) as db, db:
        db.execute("DELETE FROM ledger WHERE seq = (SELECT max(seq) FROM ledger)")
    results = doctor()
    assert "refuses keys/worker.token" in results["gate tokens"]
    assert results["file modes"].endswith(f"chmod 600 {keys / 'signing.pem'}")
    assert "ledger verify" in results["ledger"]


def test_a_separate_process_may_lack_the_secrets_of_the_others(doctor, sqlite_gate, gate_client, tmp_path, site):
    home = tmp_path / "separate"
    token = sqlite_gate.store.keys.tokens()["executor"]
    (home / "keys").mkdir(parents=True)
    (home / "keys/public.json").write_bytes(sqlite_gate.settings.public_keys_path.read_bytes())
    results = doctor(WATCHGATE_HOME=str(home), WATCHGATE_GATE_URL=sqlite_gate.url, WATCHGATE_GATE_TOKEN=token)
    assert results["gate tokens"] == "ok: accepted for: executor"
    assert "FAIL" not in str(results)
    sqlite_gate.store.keys.rotate()
    assert statuses(doctor(WATCHGATE_GATE_TOKEN="a wrong one"), "gate tokens", "keys") == ["FAIL", "FAIL"]


def test_the_worker_chromium_and_the_database_version_are_probed(doctor, tmp_path):
    require_program("chromium")
    db = open_main_database(Storage().main_database(tmp_path))
    assert statuses(doctor(), "main database", "worker", "chromium") == ["ok", "FAIL", "skip"]
    browser_watch = rows.watch(1, utcnow(), spec=Spec(source="https://app.example", browser=True))
    rows.store(db, browser_watch, Heartbeat(worker="one", at=utcnow()))
    assert statuses(doctor(), "worker", "chromium") == ["ok", "ok"]
    assert "apt install chromium" in doctor(PATH=str(tmp_path))["chromium"]
    with db.write() as session:
        session.connection().exec_driver_sql("UPDATE main_version SET version_num = '9999'")
    assert "newer Watchgate" in doctor()["main database"]


def test_slack_tokens_and_scopes_are_probed(doctor):
    with FakeSlack(scopes=SCOPES).serving() as slack:
        results = doctor(SLACK_API_URL=slack.api_url, SLACK_BOT_TOKEN=slack.bot_token, SLACK_APP_TOKEN=slack.app_token)
        assert statuses(results, "slack", "slack events") == ["ok", "ok"]
        assert slack.socket_count == 0
        results = doctor(SLACK_BOT_TOKEN=slack.add_bot(set(SCOPES) - {"users:read"}), SLACK_APP_TOKEN="xapp-old")
        assert results["slack"].startswith("FAIL: SLACK_BOT_TOKEN lacks users:read. Add")
        assert results["slack events"].startswith("FAIL: Slack refused SLACK_APP_TOKEN (invalid_auth)")


def test_models_are_probed_without_a_paid_request(doctor, claude):
    tables = {f"models.servers.{name}": {"url": claude.url, "model": name} for name in ("qwen3-8b", "llama")}
    results = doctor(tables, ANTHROPIC_API_KEY=claude.key, ANTHROPIC_BASE_URL=claude.url)
    assert statuses(results, "model claude-opus-5-5", "model qwen3-8b") == ["ok", "ok"]
    assert results["model llama"].endswith("to one that it has: qwen3-8b.")
    claude.chat_key = "wanted"
    results = doctor(ANTHROPIC_API_KEY="sk-ant-revoked")
    assert all("refused the key" in results[f"model {name}"] for name in ("claude-opus-5-5", "qwen3-8b"))
    assert claude.requests == []


def test_responses_over_the_size_limit_fail_their_probes(doctor, site, monkeypatch):
    site.serve("/healthz", json.dumps({"frozen": False}))
    site.serve("/v1/models", json.dumps({"data": [{"id": "small"}]}))
    tables = {"models": {"decide": "local"}, "models.servers.local": {"url": site.url("/v1"), "model": "small"}}
    assert statuses(doctor(tables, WATCHGATE_GATE_URL=site.url()), "gate", "model local") == ["ok", "ok"]
    monkeypatch.setattr("shared.http.MAX_RESPONSE_BYTES", 10)
    assert statuses(doctor(), "gate", "model local") == ["FAIL", "FAIL"]


def test_connection_credentials_are_probed_and_nothing_is_written(doctor, site):
    with (
        GitHubServer() as github_server,
        NotionServer(utcnow) as notion,
        MailServers() as mail,
        FakeSlack(scopes=SCOPES).serving() as slack,
    ):
        account = mail.account()
        permissions = {"users": "everyone", "approvers": "owner"}
        connections = {
            "shop": permissions
            | {"kind": "http", "url": site.url("/orders"), "write_token_env": "SHOP", "hook_secret_env": "HOOK"},
            "chat": permissions | {"kind": "slack", "api_url": slack.api_url, "write_token_env": "CHAT"},
            "github": github_server.connection(),
            "notion": notion.connection(),
            "mail": account.settings(),
        }
        credentials = (
            github_server.environment
            | notion.environment
            | ENVIRONMENT
            | {"CHAT": slack.add_bot(["chat:write", "groups:read", "groups:history"])}
        )
        tables = {f"connections.{name}": table for name, table in connections.items()}
        names = ["shop (write)", "shop (webhooks)", "chat (write)"]
        names += [f"{name} ({access})" for name in ("github", "notion", "mail") for access in ("read", "write")]
        results = doctor(tables, SHOP="shop-token", HOOK="whsec_" + "c2VjcmV0" * 4, **credentials)
        assert statuses(results, *names) == ["ok"] * 9, results

        assert (
            "CHAT lacks channels:read, channels:history" in doctor(CHAT=slack.add_bot(["chat:write"]))["chat (write)"]
        )

        results = doctor(SHOP="", HOOK="", **dict.fromkeys(credentials, "revoked-token"))
        assert statuses(results, *names) == ["FAIL"] * 9
        assert "revoked" not in str(results)
        assert "Check MAIL_WRITE_PASSWORD" in results["mail (write)"]
        assert site.requests == []
        assert github_server.writes == []
        assert notion.writes == []
        assert account.submitted == []

    tables["connections.shop"]["url"] = f"http://127.0.0.1:{free_port()}/orders"
    assert "Cannot connect" in doctor({"connections.shop": tables["connections.shop"]}, SHOP="token")["shop (write)"]


def test_probes_run_concurrently_and_a_hung_or_failing_one_blocks_no_other():
    barrier = threading.Barrier(2)
    never = threading.Event()
    together = ("together", lambda: str(barrier.wait() >= 0))
    results = probes.run_probes([together, together, ("breaks", lambda: 1 / 0), ("hangs", never.wait)], seconds=1)
    assert [result.status for result in results] == ["ok", "ok", "FAIL", "FAIL"]
    never.set()


def test_a_separate_gate_needs_no_main_database(doctor, sqlite_gate, gate_client):
    results = doctor(
        WATCHGATE_GATE_URL=sqlite_gate.url, WATCHGATE_PUBLIC_KEYS_FILE=str(sqlite_gate.settings.public_keys_path)
    )
    assert statuses(results, "main database", "gate database", "keys") == ["skip", "ok", "ok"]
    assert "FAIL" not in str(results)


def test_overdue_work_and_mismatched_databases_are_reported(doctor, sqlite_gate, tmp_path):
    sqlite_gate.watch()
    with open_main_database(Storage().main_database(tmp_path)) as db:
        assert "watchgate reconcile" in doctor()["pairing"]
        earlier = utcnow() - timedelta(minutes=7)
        rows.store(db, rows.watch(1, earlier, due_at=utcnow() + timedelta(minutes=1), lease="of a stuck worker"))
        results = doctor()
    assert results["pairing"].startswith("ok")
    assert results["backlog"].startswith("FAIL: Overdue: checks by 7 min")
