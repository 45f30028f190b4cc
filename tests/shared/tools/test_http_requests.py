"""The request that an HTTP tool's settings and arguments lead to."""

import json
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from shared.errors import UserError
from shared.integrations.http.config import HttpConnection
from shared.tools.action import ToolCall

SOURCE_TEXT = st.lists(
    st.sampled_from(
        ["/", "..", "?", "#", "&", "=", "%2F", '"', "\\", "@", "${env.KEY}", "\r\n", "é", "\u202e", "a", " "]
    ),
    min_size=1,
).map("".join)


def connection(url="https://tracker.example", settings=None, **tool):
    tool = {"effect": "record", "params": {"x": {"type": "string"}}} | tool
    values = {"kind": "http", "url": url, "users": "everyone", "tools": {"t": tool}} | (settings or {})
    return HttpConnection.model_validate(values)


def shown(connection, **arguments):
    return ToolCall(connection="c", tool="t", arguments=arguments).prepare(connection).display_text()


@pytest.mark.parametrize(
    ("url", "path", "expected"),
    [
        ("https://a.example", "/items/${x}", "https://a.example/items/1"),
        ("https://a.example/api/", "items/${x}/", "https://a.example/api/items/1/"),
        ("https://a.example/api?v=2", "/items?id=${x}", "https://a.example/api/items?v=2&id=1"),
        ("https://a.example/graphql", "?id=${x}", "https://a.example/graphql?id=1"),
        ("https://a.example", "/größe/${x}.json", "https://a.example/gr%C3%B6%C3%9Fe/1.json"),
    ],
)
def test_the_path_is_added_to_the_url_of_the_connection(url, path, expected):
    assert connection(url, path=path).build_request("t", {"x": "1"}).url == expected


TRACKER = connection(path="/items/${x}/notes", query={"q": "${x}", "n": 1}, body={"a": {"b": "<${x}>"}, "c": "${x}"})
FORM = connection(form={"q": "${x}", "n": 1})


@given(SOURCE_TEXT)
def test_a_value_never_changes_the_structure_of_a_request(text):
    assert parse_qsl(FORM.build_request("t", {"x": text}).body) == [("q", text), ("n", "1")]
    if ".." in text.replace("\\", "/").split("/"):
        with pytest.raises(UserError, match="`x` is part of the address"):
            TRACKER.build_request("t", {"x": text})
        return
    request = TRACKER.build_request("t", {"x": text})
    url = urlsplit(request.url)
    assert url.netloc == "tracker.example"
    assert list(map(unquote, url.path.split("/"))) == ["", "items", text, "notes"]
    assert parse_qsl(url.query) == [("q", text), ("n", "1")]
    assert json.loads(request.body) == {"a": {"b": f"<{text}>"}, "c": text}
    assert shown(TRACKER, x=text) == f"POST {request.url}\nContent-Type: application/json\n\n{request.body}"


@pytest.mark.parametrize("value", ["", ".", "..", "../admin", "a/..;/b", "a\\..\\b"])
def test_a_value_that_would_lead_to_another_path_is_refused(value):
    with pytest.raises(UserError, match="`x` is part of the address"):
        shown(TRACKER, x=value)


def test_a_value_cannot_add_a_header():
    with pytest.raises(UserError, match="The header X-Note would hold a line break"):
        shown(connection(headers={"X-Note": "${x}"}), x="a\r\nX-Admin: 1")


def test_a_secret_is_shown_as_its_variable_and_sent_as_its_value(monkeypatch):
    monkeypatch.setenv("KEY", 'pä&ss"word')
    monkeypatch.setenv("WRITE", "token-value")
    tracker = connection(
        "https://tracker.example/hooks/9f8e7d6c5b4a39281706f5e4d3c2b1a0",
        {"write_token_env": "WRITE", "headers": {"X-Api-Key": "typed-into-the-file", "Accept": "text/plain"}},
        query={"key": "${env.KEY}"},
        body={"key": "${env.KEY}", "text": "${x}"},
    )
    assert shown(tracker, x="${env.WRITE}").splitlines() == [
        "POST https://tracker.example/hooks/…?key=${env.KEY}",
        "X-Api-Key: …",
        "Accept: text/plain",
        "Authorization: Bearer ${env.WRITE}",
        "Content-Type: application/json",
        "",
        "{",
        '  "key": "${env.KEY}",',
        '  "text": "${env.WRITE}"',
        "}",
    ]
    request = tracker.build_request("t", {"x": "${env.WRITE}"})
    assert request.url.endswith("b1a0?key=p%C3%A4%26ss%22word")
    assert json.loads(request.body) == {"key": 'pä&ss"word', "text": "${env.WRITE}"}
    assert request.headers["Authorization"] == "Bearer token-value"


def test_each_secret_goes_only_to_the_process_that_uses_it():
    tools = {
        "list": {"effect": "read", "query": {"key": "${env.READ_KEY}"}},
        "add": {"effect": "record", "query": {"key": "${env.ADD_KEY}"}, "undo": {"path": "/${env.UNDO_KEY}"}},
    }
    tracker = connection(settings={"tools": tools})
    assert tracker.credential_variables("read") == ["READ_KEY"]
    assert tracker.credential_variables("write") == ["ADD_KEY", "UNDO_KEY"]


def test_an_optional_argument_is_left_out_and_a_list_repeats_its_name():
    params = {"x": {"type": "array"}, "note": {"type": "string", "optional": True}}
    tracker = connection(params=params, query={"x": "${x}", "note": "${note}"}, body={"note": "${note}", "on": True})
    assert shown(tracker, x=[1, True]).splitlines()[0] == "POST https://tracker.example/?x=1&x=true"
    assert shown(tracker, x=[]).endswith('{\n  "on": true\n}')


def test_a_fixed_argument_is_sent_and_cannot_be_given():
    tracker = connection(settings={"fixed": {"team": "ops"}}, path="/${team}/${x}", fixed={"x": "7"})
    assert shown(tracker) == "POST https://tracker.example/ops/7"
    for name in ("x", "team", "TEAM"):
        with pytest.raises(UserError, match=f"The operator has fixed `{name}`"):
            shown(tracker, **{name: "other"})


@pytest.mark.parametrize(
    ("tool", "cause"),
    [
        ({"path": "https://elsewhere.example/${x}"}, "must be a path"),
        ({"path": "//elsewhere.example/${x}"}, "must be a path"),
        ({"body": {"${x}": 1}}, "only be a value"),
        ({"body": '{"a": "${x}"}'}, "TOML table"),
        ({"headers": {"Host": "${x}"}}, "cannot set Host"),
        ({"body": {"query": 'mutation { add(title: "${x}") { id } }'}}, "Pass it in variables"),
        ({"path": "/${x}/${y}"}, "not one of its params"),
        ({"path": "/${x}/${result.id}"}, "only in result, undo and follow"),
        ({"path": "/${x}", "effect": "read", "method": "DELETE"}, "without approval"),
        ({"path": "/${x}", "fixed": {"y": "1"}}, "fixed has y, which no request uses"),
        ({"path": "/${x}", "settings": {"fixed": {"y": "1"}}}, "fixed has y, which no request uses"),
        ({"path": "/${x}", "ok": '${result.state} is "open"'}, "Name a field of the answer"),
        ({"path": "/items"}, "never uses the param x"),
        ({"path": "/${x}", "result": "${env.KEY}"}, "not one of its params"),
        ({"path": "/${x}", "fixed": {"x": "${env.KEY}"}}, "cannot use a placeholder"),
        ({"path": "/${x}", "follow": {"tool": "t", "done": "a is 1"}}, "needs a tool that can read"),
    ],
)
def test_a_definition_that_is_unsafe_or_cannot_work_is_refused(tool, cause):
    with pytest.raises(ValidationError, match=cause):
        connection(**tool)
