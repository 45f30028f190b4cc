"""What a webhook changes in the database, and when a woken watch is checked."""

import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pytest
import yaml
from sqlmodel import select

from shared.registry import rate_limit_key
from shared.tables.watches import ConnectionState, ReceivedWebhook, Watch
from shared.watches import Spec
from tests.support.programs import Alertmanager
from tests.support.servers import require_program
from tests.support.system import configured_system, visible_text
from tests.support.webhooks import BOARD, CARD, ISSUE, SECRETS, START, WakeTimes, webhook_harness
from worker.checks.state import Cursor

HOUR = 3600
PORTAL = "portal.example using portal"


@pytest.fixture
def webhooks(storage, tmp_path, monkeypatch):
    with webhook_harness(storage, tmp_path, monkeypatch) as webhooks:
        yield webhooks


def after(seconds):
    return START + timedelta(seconds=seconds)


def test_each_watch_is_woken_as_soon_as_it_may_be(webhooks):
    untouched = WakeTimes(due=HOUR)
    expected = {
        webhooks.watch(): WakeTimes(due=2, wake=2, hooked=0),
        webhooks.watch('https://PORTAL.example:443/a using "Portal" adaptive'): WakeTimes(due=2, wake=2, hooked=0),
        webhooks.watch(ago=5): WakeTimes(due=10, wake=10, hooked=0),
        webhooks.watch(f'{PORTAL} if "it matters"', ago=100): WakeTimes(due=500, wake=500, hooked=0),
        webhooks.watch(f'{PORTAL} if "it matters"', ago=700): WakeTimes(due=2, wake=2, hooked=0),
        webhooks.watch(due_at=after(1)): WakeTimes(due=1, wake=2, hooked=0),
        webhooks.watch(lease="held", due_at=after(90)): WakeTimes(due=90, wake=15, hooked=0),
        webhooks.watch(f'{PORTAL} if "it matters"', ago=700, lease="held", due_at=after(90)): WakeTimes(
            due=90, wake=600, hooked=0
        ),
        webhooks.watch(state="paused"): untouched,
        webhooks.watch(state="ended", due_at=None): WakeTimes(due=None),
        webhooks.watch(f"{PORTAL} every weekday at 9am"): untouched,
        webhooks.watch(failures=1): untouched,
        webhooks.watch("portal.example"): untouched,
        webhooks.watch("portal.example using plain"): untouched,
        webhooks.watch("mail:support using support"): untouched,
    }
    assert webhooks.post_signed().status_code == 200
    assert {id_: webhooks.wake_times(id_) for id_ in expected} == expected


def test_a_burst_neither_adds_checks_nor_postpones_one(webhooks):
    plain = webhooks.watch()
    judged = webhooks.watch(f'{PORTAL} if "it matters"', ago=0)
    for second in range(5):
        webhooks.now = after(second)
        webhooks.post_signed(f"m{second}")
    assert webhooks.wake_times(plain) == WakeTimes(due=2, wake=2, hooked=4)
    assert webhooks.wake_times(judged) == WakeTimes(due=600, wake=600, hooked=4)


def test_a_connection_that_must_wait_is_not_read_sooner(webhooks):
    site = webhooks.watch()
    mailbox = webhooks.watch("mail:support using support")
    with webhooks.db.write() as session:
        session.add(ConnectionState(name="portal", refused_at=START))
        session.add(ConnectionState(name="support", free_at=after(120)))
    webhooks.post_signed(name="portal")
    webhooks.post_signed(name="support")
    assert webhooks.wake_times(site) == WakeTimes(due=HOUR)
    assert webhooks.wake_times(mailbox) == WakeTimes(due=120, wake=120, hooked=0)


def test_a_replay_wakes_nothing_and_is_forgotten_after_a_week(webhooks):
    def send(attempt):
        event = "page.created", CARD, {"parent": {"id": BOARD, "type": "database"}}
        responses = (
            webhooks.post_github(ISSUE, str(attempt)),
            webhooks.post_notion(*event, attempt_number=attempt),
            webhooks.post_signed(),
        )
        return {response.json()["detail"] for response in responses}

    assert send(1) == {"Received."}
    webhooks.watch()
    webhooks.watch("github:acme/proxy issues using github")
    webhooks.watch(f"notion.so/{BOARD} using notion")
    webhooks.now += timedelta(days=1)
    webhooks.restart()
    webhooks.receiver.delete_expired()
    assert send(2) == {"Received before, and ignored."}
    assert webhooks.woken_ids() == []
    assert len(webhooks.rows(ReceivedWebhook)) == 3
    webhooks.now += timedelta(days=6, seconds=1)
    webhooks.receiver.delete_expired()
    assert webhooks.rows(ReceivedWebhook) == []


def test_only_one_of_several_concurrent_duplicates_counts(webhooks):
    def receive(number):
        return webhooks.receiver.receive("portal", webhooks.signed_headers(f"m{number % 2}"), b"{}")

    webhooks.watch()
    webhooks.watch()
    with ThreadPoolExecutor(8) as pool:
        responses = list(pool.map(receive, range(8)))
    assert sorted(responses) == [(200, "Received before, and ignored.")] * 6 + [(200, "Received.")] * 2
    assert webhooks.woken_ids() == [1, 2]


@pytest.mark.slow
def test_the_manuals_shell_example_wakes_a_watch(tmp_path):
    require_program("curl")
    require_program("openssl")
    manual = (Path(__file__).parents[3] / "docs/operate/webhooks.md").read_text("utf-8")
    example = re.search(r"(?s)```sh\n(.*?)```", manual)[1]
    with configured_system(tmp_path, socket_mode=True) as system:
        with (tmp_path / "watchgate.toml").open("a") as file:
            file.write(f'[connections.portal]\nkind = "http"\nurl = "{system.site.url()}"\nusers = "everyone"\n')
            file.write('hook_secret_env = "HOOK_SECRET"\n')
        system.env["HOOK_SECRET"] = SECRETS["ANY"]
        system.start()
        slack_channel = system.new_channel()
        slack_channel.watch_price("using portal every 6h")
        system.sql("UPDATE watch_check SET at = '2020-01-01 00:00:00'")  # so that the minimum gap has passed
        slack_channel.price(95)
        env = system.env | {"HOOK_URL": f"http://127.0.0.1:{system.port}/hooks/portal", "no_proxy": "*"}
        sent = subprocess.run(["sh", "-e", "-c", example], env=env, capture_output=True, text=True, timeout=30)
        assert sent.returncode == 0
        assert sent.stdout == '{"detail":"Received."}'
        assert sent.stderr == ""
        assert "95" in visible_text(slack_channel.wait_for_post("alert"))
        assert [name for name, child in system.children().items() if "HOOK_SECRET" in child.environ()] == ["bot"]
        assert SECRETS["ANY"] not in system.log()


def test_a_woken_watch_makes_an_unconditional_request(webhooks):
    webhooks.watch(cursor=Cursor(etag='"same"').model_dump_json())
    webhooks.post_signed()
    with webhooks.db.read() as session:
        assert not Cursor.model_validate_json(session.exec(select(Watch.cursor)).one()).is_conditional


def post_bearer(webhooks, name="portal"):
    return webhooks.post(name, b'{"status": "firing"}', {"Authorization": f"Bearer {SECRETS['ANY']}"})


def test_a_repeated_bearer_delivery_wakes_again_and_never_slows_polling(webhooks):
    watch = webhooks.watch()
    post_bearer(webhooks)
    assert webhooks.wake_times(watch) == WakeTimes(due=2, wake=2, hooked=None)
    later = webhooks.watch()
    assert post_bearer(webhooks).json() == {"detail": "Received."}
    assert webhooks.wake_times(later) == WakeTimes(due=2, wake=2, hooked=None)


def test_a_flood_of_bearer_deliveries_causes_one_check_and_stores_nothing(webhooks):
    watch = webhooks.watch(ago=0)
    for second in range(10):
        webhooks.now = after(second)
        post_bearer(webhooks)
    assert webhooks.wake_times(watch) == WakeTimes(due=15, wake=15)
    assert webhooks.rows(ReceivedWebhook) == []


def test_a_webhook_wakes_the_watches_on_the_connections_tools(webhooks):
    def watch_tool(connection):
        spec = Spec(source=f"tool:{connection}/alerts", using=connection)
        return webhooks.watch(spec=spec, host=rate_limit_key(spec))

    woken = [watch_tool("portal"), webhooks.watch()]
    watch_tool("portal2")
    on_mcp = watch_tool("repo")
    post_bearer(webhooks)
    assert webhooks.woken_ids() == woken
    post_bearer(webhooks, "repo")
    assert webhooks.woken_ids() == [*woken, on_mcp]


@pytest.mark.slow
def test_the_real_alertmanager_wakes_a_watch_with_the_manuals_settings(tmp_path):
    secret = "0123456789abcdef" * 2
    (tmp_path / "secret").write_text(f"{secret}\n")
    manual = (Path(__file__).parents[3] / "docs/operate/webhooks.md").read_text("utf-8")
    with configured_system(tmp_path, socket_mode=True) as system:
        with (tmp_path / "watchgate.toml").open("a") as file:
            file.write(f'[connections.prometheus]\nkind = "http"\nurl = "{system.site.url()}"\nusers = "everyone"\n')
            file.write('hook_secret_env = "HOOK_SECRET"\n')
        system.env["HOOK_SECRET"] = secret
        system.start()
        channel = system.new_channel()
        channel.watch_price("using prometheus every 6h")
        system.sql("UPDATE watch_check SET at = '2020-01-01 00:00:00'")  # so that the minimum gap has passed
        channel.price(95)
        receivers = re.search(r"(?s)```yaml\n(.*?)```", manual)[1]
        receivers = receivers.replace("https://YOUR-HOST", f"http://127.0.0.1:{system.port}")
        receivers = receivers.replace("/etc/alertmanager/watchgate-secret", str(tmp_path / "secret"))
        with Alertmanager(*yaml.safe_load(receivers)["receivers"][0]["webhook_configs"]) as alertmanager:
            alertmanager.request("POST", "/api/v2/alerts", json=[{"labels": {"alertname": "DiskFull"}}])
            assert "95" in visible_text(channel.wait_for_post("alert"))
        assert secret not in system.log()
