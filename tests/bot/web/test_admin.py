import re
from base64 import b64encode
from datetime import timedelta

import pytest
from playwright.sync_api import expect
from selectolax.lexbor import LexborHTMLParser
from starlette.applications import Starlette
from starlette.testclient import TestClient

from bot.web.admin.lists import LISTS
from bot.web.admin.routes import operator_routes
from shared.config import Config
from shared.database import Database, insert_new
from shared.http_server import listen, serve_in_thread
from shared.protocol.client import GateClient
from shared.settings import Settings
from shared.tables import counters
from shared.tables.monitoring import Outage
from shared.tables.watches import CheckRow, ConnectionState
from shared.tasks import TaskState, TaskStatus
from shared.values import utcnow
from tests.support import rows
from tests.support.playground import chromium
from tests.support.servers import free_port

TOKEN = "correct-horse"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
MARKUP = '<img src=x onerror="alert(1)"></td><b>{{ 7 * 7 }}'


def app(db, gate_client, home, token=TOKEN):
    return Starlette(routes=operator_routes(db, gate_client, Config(), Settings(home=home, admin_token=token)))


def basic(credentials):
    return {"Authorization": f"Basic {b64encode(credentials.encode()).decode()}"}


def cells(html, name):
    return [[cell.text() for cell in row.css("td")] for row in LexborHTMLParser(html).css(f"#{name} tbody tr")]


def fill_lists(db, text):
    """Store rows that belong in each list, and similar rows that do not."""
    now = utcnow()
    past = now - timedelta(hours=3, minutes=5)
    soon = now + timedelta(minutes=30, seconds=50)
    rows.store(
        db,
        rows.watch(1, past, name=text, reading=text, checks=3, failures=3, due_at=soon, next_check_at=soon),
        rows.watch(2, past, state="ended", checks=1),
        CheckRow(watch_id=1, number=1, at=now - timedelta(days=2), outcome="failed", detail="long ago"),
        CheckRow(watch_id=1, number=3, at=past, outcome="failed", detail=text),
        CheckRow(watch_id=2, number=1, at=past, outcome="baseline"),
        rows.change(1, past, "abandoned", error=text),
        rows.change(2, past, "abandoned", error="of an ended watch"),
        rows.message(1, past),
        rows.message(1, past, due_at=soon, failures=9, error="is_archived"),
        rows.message(1, past, due_at=soon, failures=1, error="only once"),
        rows.model_call(1, past, cost=2000),
        rows.model_call(None, past, cost=90_000, input_tokens=1200, output_tokens=80),
        rows.task(5, past, TaskState.BLOCKED, status=TaskStatus(title=text, doing=text)),
        rows.task(6, past, TaskState.WAITING, due_at=soon),
        rows.assignment(7, past, "closing", soon, text),
        rows.assignment(8, past, "running", soon),
        rows.assignment(9, past, "ended", past),
        ConnectionState(name="github", refused_at=past),
        ConnectionState(name="well", spared_until=past),
    )
    with db.write() as session:
        counters.add_counts(session, past, polls_succeeded=1200, polls_failed=3, llm_cost=92_000)


def test_nothing_is_shown_without_the_token(checker, gate_client, tmp_path):
    client = TestClient(app(checker.db, gate_client, tmp_path))
    wrong = [
        {},
        basic(f"{TOKEN}:"),
        basic("admin:é"),
        {"Authorization": "Basic %"},
        {"Authorization": f"Token {TOKEN}"},
    ]
    for path in ("/admin", "/admin/", "/admin/watches", "/admin/no/such", f"/admin?token={TOKEN}"):
        for headers in (*wrong, {"Authorization": f"Bearer {TOKEN}x"}):
            response = client.get(path, headers=headers)
            assert response.status_code == 401, (path, headers)
            assert response.headers["WWW-Authenticate"].startswith("Basic"), (path, headers)
    assert client.get("/admin", headers=BEARER).status_code == 200
    assert client.get("/admin", headers=basic(f"anyone:{TOKEN}")).status_code == 200
    assert client.post("/admin", headers=BEARER).status_code == 405
    assert client.get("/metrics").status_code == 200


def test_a_token_is_made_once_in_the_home_and_an_empty_one_admits_nobody(checker, gate_client, tmp_path):
    def status(home, token):
        client = TestClient(app(checker.db, gate_client, home, token=None))
        return client.get("/admin", headers=basic(f"admin:{token}")).status_code

    file = tmp_path / "admin.token"
    assert status(tmp_path, "") == 401
    assert status(tmp_path, file.read_text()) == 200
    assert file.stat().st_mode & 0o777 == 0o600
    file.write_text("\ufeffmine\r\n")
    assert status(tmp_path, "mine") == 200
    file.write_text("")
    assert status(tmp_path, "") == 401
    assert status(tmp_path / "missing", "") == 401


def test_each_list_has_what_belongs_in_it(any_db_checker, gate_client, tmp_path):
    fill_lists(any_db_checker.db, "Lamp")
    html = TestClient(app(any_db_checker.db, gate_client, tmp_path)).get("/admin", headers=BEARER).text
    assert {name: cells(html, name) for name in LISTS} == {
        "dead-letters": [["change-1", "#1 Lamp", "Lamp", "3 h ago"]],
        "tasks": [["#5 Lamp", "blocked", "Lamp", "3 h ago"]],
        "claims": [["#7.1 Lamp", "notion", "closing", "0", "3 h ago", "in 30 min"]],
        "connections": [["github", "Its credential was refused. Fix it, and restart.", "3 h ago", ""]],
        "retried": [
            ["message", "#1 Lamp", "is_archived", "9", "in 30 min"],
            ["check", "#1 Lamp", "Lamp", "3", "in 30 min"],
        ],
        "failures": [["#1 Lamp", "Lamp", "3", "3 h ago"]],
        "dearest": [
            ["$0.09", "no watch", "judge", "claude-opus-5-5", "1,200", "80", "3 h ago"],
            ["$0.0020", "#1 Lamp", "judge", "claude-opus-5-5", "0", "0", "3 h ago"],
        ],
        "watches": [["#1 Lamp", "Lamp", "U01", "failed", "3 h ago", "in 30 min"]],
    }
    assert re.findall(r'aria-label="(.*?)"', html) == [
        "Checks by hour: 1,200 succeeded and 3 failed in 48 hours",
        "Spend by day: $0.09 in 30 days",
    ]


@pytest.mark.parametrize(("path", "status"), [("watches?page=0", 400), ("watches?page=²", 400), ("nothing", 404)])
def test_an_invalid_url_is_refused(checker, gate_client, tmp_path, path, status):
    client = TestClient(app(checker.db, gate_client, tmp_path))
    assert client.get(f"/admin/{path}", headers=BEARER).status_code == status


def test_the_page_says_when_the_gate_or_the_database_is_unreachable(checker, tmp_path):
    unreachable_gate = GateClient(f"http://127.0.0.1:{free_port()}", "token")
    assert (
        "it is not responding"
        in TestClient(app(checker.db, unreachable_gate, tmp_path)).get("/admin", headers=BEARER).text
    )
    client = TestClient(app(Database(f"postgresql://test@127.0.0.1:{free_port()}/gone"), unreachable_gate, tmp_path))
    assert client.get("/admin", headers=BEARER).status_code == 503
    assert client.get("/metrics", headers=BEARER).status_code == 503


@pytest.mark.slow
def test_in_chromium_source_text_stays_text_nothing_else_is_loaded_and_lists_are_paged(checker, gate_client, tmp_path):
    fill_lists(checker.db, MARKUP + "\u202e")
    with checker.db.write() as session:
        insert_new(session, *(rows.watch(id_, checker.now) for id_ in range(10, 129)))
    sock = listen("127.0.0.1", 0, "")
    console_messages = []
    requested_urls = []
    url = f"http://127.0.0.1:{sock.getsockname()[1]}/admin"
    with serve_in_thread(app(checker.db, gate_client, tmp_path), sock), chromium() as browser:
        page = browser.new_page(http_credentials={"username": "me", "password": TOKEN})
        page.on("console", lambda entry: console_messages.append(entry.text))
        page.on("request", lambda request: requested_urls.append(request.url))
        assert page.goto(url).headers["content-security-policy"].startswith("default-src 'none'")
        expect(page.locator("#failures td").nth(1)).to_have_text(MARKUP + "⟨U+202E⟩")
        expect(page.locator("img, b, script")).to_have_count(0)
        expect(page.locator("header")).to_have_css("background-color", "rgb(31, 58, 95)")
        good, bad = (page.locator(f"g:has(.bad) rect >> nth={n}").bounding_box()["height"] for n in (0, 1))
        assert good > 10 * bad > 0
        assert requested_urls == [url]
        assert console_messages == []

        page.get_by_role("link", name="All 120").click()
        expect(page.locator("tbody tr")).to_have_count(50)
        for _ in range(2):
            page.get_by_role("link", name="Next").click()
        expect(page.locator("nav > *")).to_have_text(["Previous", "Page 3 of 3"])
        expect(page.locator("tbody tr")).to_have_count(20)


def test_no_list_shows_a_secret_in_a_url_that_a_row_quotes(checker, gate_client, tmp_path):
    fill_lists(checker.db, "Read https://shop.example/item?api_key=hunter2hunter2 now")
    client = TestClient(app(checker.db, gate_client, tmp_path))
    pages = "".join(client.get(f"/admin/{name}", headers=BEARER).text for name in ("", *LISTS))
    assert "https://shop.example/item?api_key=…" in pages
    assert "hunter2" not in pages


def test_a_part_that_does_not_work_is_named_at_the_top_and_in_the_metrics(checker, gate_client, tmp_path):
    client = TestClient(app(checker.db, gate_client, tmp_path))
    assert "Redis" not in client.get("/admin", headers=BEARER).text
    rows.store(checker.db, Outage(service="redis", seen_at=utcnow()))
    page = LexborHTMLParser(client.get("/admin", headers=BEARER).text)
    assert "Redis is unreachable" in page.css_first(".warning").text()
    assert 'watchgate_healthy{part="queue"} 0.0' in client.get("/metrics").text
