"""Read tools are fetched, judged and cleaned of secrets, over HTTP and through a `ToolReader`."""

import json
import threading
from contextlib import closing
from datetime import timedelta

import pytest

from shared.interfaces.tool_reader import ToolReader
from shared.reading.errors import SourceAuthError, SourceError
from shared.registry import INTEGRATIONS
from shared.tables.watches import Watch
from shared.text.url_secrets import MASK
from shared.watches import Spec
from tests.support.checker import message_kinds
from tests.support.site import Site
from tests.support.tool_reads import TOKEN, tool_harness
from worker.checks.fetch import Fetcher
from worker.web.client import ListLayout
from worker.web.guard import AddressGuard


@pytest.fixture
def api(tmp_path, site, monkeypatch):
    with tool_harness(tmp_path, site, monkeypatch) as harness:
        yield harness


class ScriptedReader(ToolReader):
    def read(self, tool, arguments):
        answer = self.answers[tool]
        if isinstance(answer, Exception):
            raise answer
        return answer() if callable(answer) else answer

    def check_call(self, tool, arguments):
        return {}

    def close(self):
        self.answers["closed"] = True


@pytest.fixture
def answers(monkeypatch):
    """What each tool answers, when the connection is read through a `ToolReader`."""
    monkeypatch.setattr(type(INTEGRATIONS["http"]), "tool_reader", f"{__name__}:ScriptedReader")
    monkeypatch.setattr(ScriptedReader, "answers", {}, raising=False)
    return ScriptedReader.answers


def test_the_request_goes_out_as_built_and_the_answer_has_the_layout(api):
    request = {"method": "POST", "path": "/p/${name}?f[a]=1", "body": {"n": "${name}"}, "params": {"name": "string"}}
    api.define(list=request | {"items": "data", "id": "key", "show": ["title"]})
    api.answer("/p/a%2Fb%20%C3%A9?f[a]=1", '{"data": [{"key": 1.10}]}')
    document = api.fetch('tool:api/list(name="a/b é")')
    [sent] = api.site.requests
    assert (sent.method, sent.json) == ("POST", {"n": "a/b é"})
    assert sent.headers["Authorization"] == f"Bearer {TOKEN}"
    assert sent.headers["Content-Type"] == "application/json"
    assert document.body == b'{"data":[{"key":1.10}]}'
    assert document.layout == ListLayout("data", ("key",), ("title",))


def test_a_tool_may_have_a_private_address_but_a_url_may_not_reuse_its_connection(api):
    url = api.answer("/list", [1])
    with closing(Fetcher(api.db, AddressGuard(), api.config)) as fetcher:
        fetch = fetcher.fetch
        assert fetch(1, Spec(source="tool:api/list", using="api"), None, {}).result().body == b"[1]"
        with pytest.raises(SourceError, match="private address"):
            fetch(1, Spec(source=url), None, {}).result()


def test_a_tool_may_not_read_a_port_of_watchgate(api):
    guard = AddressGuard(own_ports=frozenset({api.site.server_port}))
    with closing(Fetcher(api.db, guard, api.config)) as fetcher, pytest.raises(SourceError, match="Watchgate's own"):
        fetcher.fetch(1, Spec(source="tool:api/list", using="api"), None, {}).result()
    assert api.paths == []


def test_a_redirect_to_another_origin_is_not_followed(api):
    with Site() as other:
        api.answer("/list", "", 307, Location=other.url("/orders"))
        with pytest.raises(SourceError, match="not the address of its connection"):
            api.fetch()
        assert other.requests == []


@pytest.mark.parametrize(("status", "method"), [(301, "POST"), (307, "POST"), (303, "GET")])
def test_a_redirect_keeps_the_question_unless_it_points_to_the_answer(api, status, method):
    api.define(list={"method": "POST", "body": {"q": 1}})
    api.answer("/list", "", status, Location="/moved")
    api.answer("/moved", [1])
    assert api.fetch_json() == [1]
    assert api.site.requests[1].method == method
    assert bool(api.site.requests[1].body) == (method == "POST")


def test_identical_reads_in_a_batch_share_a_request(api):
    api.answer("/list", {"a": 1})
    api.add_spec()
    api.add_spec(select="a")
    api.run()
    assert api.outcomes == ["baseline", "baseline"]
    assert api.paths == ["/list"]


@pytest.mark.parametrize(
    ("tool", "answer", "cause"),
    [
        ({}, {"data": [], "errors": [{"message": "No such team"}]}, "reported an error: “No such team”."),
        ({}, {"ok": False, "error": "not_in_channel"}, "reported an error: “not_in_channel”."),
        ({"ok": 'status is "success"'}, {"status": "error", "error": "bad query"}, '"success": “bad query”.'),
        ({"ok": 'status is "success"'}, {"status": "odd"}, '“{"status": "odd"}”'),
        ({}, '{"data": [', "cut off"),
        ({}, "[" * 5000, "nested"),
    ],
)
def test_an_answer_that_reports_an_error_fails_the_check(api, tool, answer, cause):
    api.define(list=tool)
    api.answer("/list", answer)
    with pytest.raises(SourceError) as failure:
        api.fetch()
    assert cause in str(failure.value)


def test_ok_replaces_the_default_test(api):
    api.define(list={"ok": "data exists"})
    api.answer("/list", {"data": [1], "errors": ["a warning"]})
    assert api.fetch_json()["data"] == [1]


def test_a_page_in_place_of_a_list_fails(api):
    api.define(list={"items": "data"})
    api.site.serve("/list", "<html><body><h1>Please sign in</h1></body></html>")
    with pytest.raises(SourceError, match=r"not JSON.*“Please sign in”"):
        api.fetch()


def test_secrets_are_removed_however_the_answer_spells_them(api, monkeypatch):
    monkeypatch.setenv("KEY", "a&b/c<d>e")
    monkeypatch.setenv("ACCOUNT", "12345678")
    api.define(list={"headers": {"X-Key": "${env.KEY}", "X-Account": "${env.ACCOUNT}"}})
    echo = rf'{{"{TOKEN}": "a\u0026b\/c\u003cd\u003ee", "account": 12345678, "text": "12345678", "n": 1.5}}'
    api.answer("/list", echo, Link=f"<?token={TOKEN}>; rel=self")
    document = api.fetch()
    assert json.loads(document.body) == {MASK: MASK, "account": MASK, "text": MASK, "n": 1.5}
    assert TOKEN not in repr(document)


@pytest.mark.parametrize("status", [400, 404, 422])
def test_a_request_that_the_service_refuses_ends_a_new_watch_with_its_message(api, status):
    api.answer("/list", {"errorMessages": [f"No project for {TOKEN}"]}, status)
    api.add_spec()
    [ended] = api.run()
    assert ended.started is False
    assert f"answered {status}" in ended.reason
    assert f"“No project for {MASK}”" in ended.reason


def start_two_watches(api):
    api.define(list={}, other={})
    for name in ("other", "list"):
        api.answer(f"/{name}", {"a": 1})
        api.add_spec(f"tool:api/{name}", schedule={"kind": "every", "seconds": 300})
    api.run()


def test_a_401_pauses_the_connection_and_is_told_once(api):
    start_two_watches(api)
    api.answer("/list", {"message": "Bad credentials"}, 401)
    [notice] = api.check()
    assert "401 Unauthorized: “Bad credentials”" in notice.cause
    assert api.check(after=15) == []
    assert api.paths.count("/other") == 1
    api.answer("/list", {"a": 1})
    assert [notice.cause for notice in api.check(after=15)] == [""]
    assert api.paths.count("/other") == 2


@pytest.mark.parametrize("status", [403, 404, 500])
def test_other_errors_fail_only_their_own_watch(api, status):
    start_two_watches(api)
    api.answer("/list", {"message": "No"}, status)
    assert api.check(after=5) == []
    assert [watch.failures for watch in api.all_rows(Watch)] == [0, 1]
    assert api.all_rows(Watch)[0].due_at - api.now <= timedelta(minutes=6)


@pytest.mark.parametrize("status", [429, 403])
def test_a_rate_limit_delays_the_whole_connection(api, status):
    start_two_watches(api)
    api.answer("/list", "", status, **{"Retry-After": "1200"})
    api.check()
    assert {watch.due_at - api.now for watch in api.all_rows(Watch)} == {timedelta(minutes=20)}


@pytest.mark.parametrize(
    ("tools", "cause"),
    [
        ({"lists": {}}, "has no tool “list”"),
        ({"list": {"effect": "record"}}, "cannot be watched"),
        ({"list": {"params": {"team": "string"}, "query": {"t": "${team}"}}}, "needs `team`"),
    ],
)
def test_changed_settings_are_named_as_the_cause(api, tools, cause):
    api.answer("/list", [1])
    api.add_spec()
    api.run()
    api.define(**tools)
    api.check()
    assert "no longer fits watchgate.toml" in api.last_cause
    assert cause in api.last_cause


@pytest.mark.parametrize(("answer", "status"), [({"message": "No disk"}, 503), ({"errors": ["No disk"]}, 200)])
def test_when_down(api, answer, status):
    api.answer("/list", {"ok": True})
    api.add_spec(condition={"test": "down"})
    api.run()
    api.answer("/list", answer, status)
    assert "alert" in message_kinds(api.check() + api.check(after=5))
    assert api.watch_row.reading.startswith("Down")
    assert "“No disk”" in api.watch_row.reading


@pytest.mark.parametrize(("answer", "status"), [({"message": "Not found"}, 404), ("", 204)])
def test_when_exists(api, answer, status):
    api.answer("/list", answer, status)
    api.add_spec(condition={"test": "exists"})
    api.run()
    api.answer("/list", {"name": "v2"})
    assert message_kinds(api.check()) == ["alert"]


def test_a_reader_s_json_is_a_json_document(api, answers):
    api.define(list={"id": "key"})
    answers["list"] = [{"key": "é", "by": TOKEN}]
    document = api.fetch()
    assert json.loads(document.body) == [{"key": "é", "by": MASK}]
    assert document.layout.id == ("key",)


@pytest.mark.parametrize("text", ["Error: none", "<html><p>a</p></html>", "a,b\n1,2", "[1, 2", "<rss><channel>"])
def test_a_reader_s_text_is_compared_as_lines_and_may_be_empty(api, answers, text):
    answers["list"] = ""
    api.add_spec()
    api.run()
    answers["list"] = text
    [alert] = api.check()
    assert [change.new for change in alert.changes] == [text]
    answers["list"] = ""
    assert message_kinds(api.check()) == ["alert"]


def test_a_reader_s_failures(api, answers):
    answers["list"] = {"ok": False}
    api.add_spec(condition={"test": "down"})
    api.run()
    assert api.watch_row.reading.startswith("Down")
    answers["list"] = SourceError(f"it died with {TOKEN}.")
    api.check()
    assert api.watch_row.reading == f"Down: it died with {MASK}."
    answers["list"] = SourceAuthError("the token was refused.")
    assert [notice.cause for notice in api.check()] == ["the token was refused."]


def test_a_reader_that_hangs_holds_up_no_other_source_and_is_closed(api, answers):
    release = threading.Event()
    answers["list"] = lambda: release.wait(10) and "late"
    fetcher = Fetcher(api.db, AddressGuard().allowing_private_addresses(), api.config)
    hanging = [fetcher.fetch(1, Spec(source="tool:api/list", using="api"), None, {}) for _ in range(6)]
    assert fetcher.fetch(1, Spec(source=api.site.url("/orders")), None, {}).result(5).status == 200
    release.set()
    assert {future.result(5).body for future in hanging} == {b"late"}
    fetcher.close()
    assert answers["closed"]
