import json
import re
import sqlite3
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
    """Runs it with these variables and tables, and returns each line by its name."""
    monkeypatch.setenv("WATCHGATE_GATE_PORT", str(free_port()))
    monkeypatch.setattr("cli.doctor.configure_logs", lambda *_: None)  # this process's log belongs to all tests

    def run(tables=None, **variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        if tables:
            lines = (
                f"[{name}]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in t.items()) for name, t in tables.items()
            )
            (tmp_path / "watchgate.toml").write_text("".join(lines))
        ran = watchgate("doctor")
        found = {
            name: f"{verdict}: {text}"
            for verdict, name, text in re.findall(r"(?m)^(ok|FAIL|skip) +(.+?)  +(.*)", ran.out)
        }
        assert ran.status == any(line.startswith("FAIL") for line in found.values())
        return found

    return run


def verdicts(found, *names):
    return [found[name].partition(":")[0] for name in names]


def test_before_the_first_run_it_says_what_to_start_and_makes_nothing(doctor, tmp_path):
    found = doctor()
    assert all("`watchgate up`" in found[name] for name in ("main database", "gate database", "gate", "keys"))
    assert verdicts(found, "main database", "worker", "slack", "ledger") == ["FAIL", "skip", "skip", "skip"]
    assert list(tmp_path.iterdir()) == []


def test_bad_settings_are_a_line_like_any_other(doctor):
    assert "Did you mean “budgets”" in doctor({"budget": {}})["settings"]
    assert doctor(WATCHGATE_PORT="high")["settings"].startswith("FAIL: WATCHGATE_PORT")


def test_servers_are_tried_and_an_empty_database_is_not_migrated(doctor, postgres, redis):
    empty = postgres.new_database()
    gone = f"postgresql://me:hunter2-secret@127.0.0.1:{free_port()}/gate"
    for _ in range(2):
        found = doctor(
            WATCHGATE_DATABASE_URL=empty, WATCHGATE_GATE_DATABASE_URL=gone, WATCHGATE_REDIS_URL=redis.new_database()
        )
        assert "has no tables yet" in found["main database"]
    assert "correct WATCHGATE_GATE_DATABASE_URL" in found["gate database"]
    assert found["redis"] == "ok: it answers"
    assert "hunter2" not in str(found)
    assert "Start Redis" in doctor(WATCHGATE_REDIS_URL=f"redis://127.0.0.1:{free_port()}")["redis"]


def test_the_gate_its_tokens_keys_and_ledger_are_tried(doctor, sqlite_gate, gate_client, tmp_path):
    gate = sqlite_gate
    keys = tmp_path / "keys"
    names = ("gate", "gate tokens", "keys", "file modes", "ledger")
    card = gate.press(gate.propose())
    before = gate.ledger(), gate.card(card)
    found = doctor(WATCHGATE_GATE_URL=gate.url)
    assert verdicts(found, *names) == ["ok"] * 5
    assert (gate.ledger(), gate.card(card)) == before
    assert found["ledger"] == f"ok: its head is signed, at entry {len(before[0])}"

    (keys / "worker.token").write_text("another")
    (keys / "signing.pem").chmod(0o640)
    with closing(sqlite3.connect(tmp_path / "gate.db")) as db, db:
        db.execute("DELETE FROM ledger WHERE seq = (SELECT max(seq) FROM ledger)")
    found = doctor()
    assert "refuses keys/worker.token" in found["gate tokens"]
    assert found["file modes"].endswith(f"chmod 600 {keys / 'signing.pem'}")
    assert "ledger verify" in found["ledger"]


def test_a_process_that_runs_apart_is_not_blamed_for_what_the_others_hold(
    doctor, sqlite_gate, gate_client, tmp_path, site
):
    home = tmp_path / "apart"
    token = sqlite_gate.store.keys.tokens()["executor"]
    (home / "keys").mkdir(parents=True)
    (home / "keys/public.json").write_bytes(sqlite_gate.settings.public_keys_path.read_bytes())
    found = doctor(WATCHGATE_HOME=str(home), WATCHGATE_GATE_URL=sqlite_gate.url, WATCHGATE_GATE_TOKEN=token)
    assert found["gate tokens"] == "ok: accepted for: executor"
    assert "FAIL" not in str(found)
    sqlite_gate.store.keys.rotate()
    assert verdicts(doctor(WATCHGATE_GATE_TOKEN="a wrong one"), "gate tokens", "keys") == ["FAIL", "FAIL"]


def test_a_worker_must_live_chromium_start_and_the_version_be_known(doctor, tmp_path):
    require_program("chromium")
    db = open_main_database(Storage().main_database(tmp_path))
    assert verdicts(doctor(), "main database", "worker", "chromium") == ["ok", "FAIL", "skip"]
    needy = rows.watch(1, utcnow(), spec=Spec(source="https://app.example", browser=True))
    rows.store(db, needy, Heartbeat(worker="one", at=utcnow()))
    assert verdicts(doctor(), "worker", "chromium") == ["ok", "ok"]
    assert "apt install chromium" in doctor(PATH=str(tmp_path))["chromium"]
    with db.write() as session:
        session.connection().exec_driver_sql("UPDATE main_version SET version_num = '9999'")
    assert "newer Watchgate" in doctor()["main database"]


def test_slacks_tokens_and_scopes_are_tried(doctor):
    with FakeSlack(scopes=SCOPES).serving() as slack:
        found = doctor(SLACK_API_URL=slack.api_url, SLACK_BOT_TOKEN=slack.bot_token, SLACK_APP_TOKEN=slack.app_token)
        assert verdicts(found, "slack", "slack events") == ["ok", "ok"]
        assert slack.socket_count == 0
        found = doctor(SLACK_BOT_TOKEN=slack.add_bot(set(SCOPES) - {"users:read"}), SLACK_APP_TOKEN="xapp-old")
        assert found["slack"].startswith("FAIL: SLACK_BOT_TOKEN lacks users:read. Add")
        assert found["slack events"].startswith("FAIL: Slack refused SLACK_APP_TOKEN (invalid_auth)")


def test_models_are_tried_without_being_asked_anything(doctor, claude):
    tables = {f"models.servers.{name}": {"url": claude.url, "model": name} for name in ("qwen3-8b", "llama")}
    found = doctor(tables, ANTHROPIC_API_KEY=claude.key, ANTHROPIC_BASE_URL=claude.url)
    assert verdicts(found, "model claude-opus-5-5", "model qwen3-8b") == ["ok", "ok"]
    assert found["model llama"].endswith("to one that it has: qwen3-8b.")
    claude.chat_key = "wanted"
    found = doctor(ANTHROPIC_API_KEY="sk-ant-revoked")
    assert all("refused the key" in found[f"model {name}"] for name in ("claude-opus-5-5", "qwen3-8b"))
    assert claude.requests == []


def test_answers_over_the_size_limit_fail_their_probes(doctor, site, monkeypatch):
    site.serve("/healthz", json.dumps({"frozen": False}))
    site.serve("/v1/models", json.dumps({"data": [{"id": "small"}]}))
    tables = {"models": {"decide": "local"}, "models.servers.local": {"url": site.url("/v1"), "model": "small"}}
    assert verdicts(doctor(tables, WATCHGATE_GATE_URL=site.url()), "gate", "model local") == ["ok", "ok"]
    monkeypatch.setattr("shared.http.MAX_RESPONSE_BYTES", 10)
    assert verdicts(doctor(), "gate", "model local") == ["FAIL", "FAIL"]


def test_each_connections_credentials_are_tried_and_nothing_is_written(doctor, site):
    with (
        GitHubServer() as github_server,
        NotionServer(utcnow) as notion,
        MailServers() as mail,
        FakeSlack(scopes=SCOPES).serving() as slack,
    ):
        account = mail.account()
        usual = {"users": "everyone", "approvers": "owner"}
        connections = {
            "shop": usual
            | {"kind": "http", "url": site.url("/orders"), "write_token_env": "SHOP", "hook_secret_env": "HOOK"},
            "chat": usual | {"kind": "slack", "api_url": slack.api_url, "write_token_env": "CHAT"},
            "hub": github_server.connection(),
            "notion": notion.connection(),
            "mail": account.settings(),
        }
        right = (
            github_server.environment
            | notion.environment
            | ENVIRONMENT
            | {"CHAT": slack.add_bot(["chat:write", "groups:read", "groups:history"])}
        )
        tables = {f"connections.{name}": table for name, table in connections.items()}
        names = ["shop (write)", "shop (webhooks)", "chat (write)"]
        names += [f"{name} ({access})" for name in ("hub", "notion", "mail") for access in ("read", "write")]
        found = doctor(tables, SHOP="shop-token", HOOK="whsec_" + "c2VjcmV0" * 4, **right)
        assert verdicts(found, *names) == ["ok"] * 9, found

        assert (
            "CHAT lacks channels:read, channels:history" in doctor(CHAT=slack.add_bot(["chat:write"]))["chat (write)"]
        )

        found = doctor(SHOP="", HOOK="", **dict.fromkeys(right, "revoked-token"))
        assert verdicts(found, *names) == ["FAIL"] * 9
        assert "revoked" not in str(found)
        assert "Check MAIL_WRITE_PASSWORD" in found["mail (write)"]
        assert site.requests == []
        assert github_server.writes == []
        assert notion.writes == []
        assert account.submitted == []

    tables["connections.shop"]["url"] = f"http://127.0.0.1:{free_port()}/orders"
    assert "Cannot connect" in doctor({"connections.shop": tables["connections.shop"]}, SHOP="token")["shop (write)"]


def test_probes_run_at_once_and_one_that_hangs_or_breaks_holds_up_no_other():
    both = threading.Barrier(2)
    never = threading.Event()
    together = ("together", lambda: str(both.wait() >= 0))
    found = probes.run_probes([together, together, ("breaks", lambda: 1 / 0), ("hangs", never.wait)], seconds=1)
    assert [one.status for one in found] == ["ok", "ok", "FAIL", "FAIL"]
    never.set()


def test_a_gate_that_runs_apart_needs_no_main_database(doctor, sqlite_gate, gate_client):
    found = doctor(
        WATCHGATE_GATE_URL=sqlite_gate.url, WATCHGATE_PUBLIC_KEYS_FILE=str(sqlite_gate.settings.public_keys_path)
    )
    assert verdicts(found, "main database", "gate database", "keys") == ["skip", "ok", "ok"]
    assert "FAIL" not in str(found)


def test_overdue_work_and_a_mismatch_are_named(doctor, sqlite_gate, tmp_path):
    sqlite_gate.watch()
    with open_main_database(Storage().main_database(tmp_path)) as db:
        assert "watchgate reconcile" in doctor()["pairing"]
        earlier = utcnow() - timedelta(minutes=7)
        rows.store(db, rows.watch(1, earlier, due_at=utcnow() + timedelta(minutes=1), lease="of a stuck worker"))
        found = doctor()
    assert found["pairing"].startswith("ok")
    assert found["backlog"].startswith("FAIL: Overdue: checks by 7 min")
