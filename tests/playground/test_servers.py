"""The page's server and the sample shop, without a browser."""

import json
from xml.etree import ElementTree

import pytest
from slack_sdk import WebClient

from playground.config import APPROVER, TEAMMATE
from shared.errors import UserError
from tests.support.playground import http, standalone_playground

SEAT = {"user": APPROVER, "channel": "C_GENERAL"}


@pytest.fixture(scope="module")
def wiring(tmp_path_factory):
    with standalone_playground(tmp_path_factory.mktemp("home")) as (_, wiring):
        yield wiring


def state(wiring, **seat):
    return http.get(f"{wiring.page_url}/state", params=SEAT | seat).json()


def set_price(wiring, price, server="shop", **headers):
    if server == "shop":
        return http.post(f"{wiring.shop_url}/price", data={"price": price}, headers=headers)
    return http.post(f"{wiring.page_url}/price", json=SEAT | {"price": price}, headers=headers)


def order(wiring, key, token=None):
    headers = {"Authorization": f"Bearer {token or wiring.shop_token}"} | ({"Idempotency-Key": key} if key else {})
    return http.post(f"{wiring.shop_url}/orders", json={"payload": {"new": "<b>95"}}, headers=headers).status_code


@pytest.mark.parametrize("server", ["page", "shop"])
def test_only_this_machines_own_names_are_answered(wiring, server):
    url = getattr(wiring, f"{server}_url")
    port = getattr(wiring, f"{server}_port")
    hosts = {"127.0.0.1": 200, "LOCALHOST": 200, "rebound.example": 403, "localhost.rebound.example": 403}
    assert {host: http.get(url, headers={"Host": f"{host}:{port}"}).status_code for host in hosts} == hosts
    assert "default-src 'none'" in http.get(url).headers["content-security-policy"]


@pytest.mark.parametrize(("server", "other"), [("page", "shop"), ("shop", "page")])
def test_another_site_changes_nothing(wiring, server, other):
    set_price(wiring, "120")
    for origin in ("https://other.example", "null", getattr(wiring, f"{other}_url")):
        assert set_price(wiring, "1", server, Origin=origin).status_code == 403
    assert state(wiring)["shop"]["price"] == "120"
    set_price(wiring, "2", server, Origin=getattr(wiring, f"{server}_url"))
    assert state(wiring)["shop"]["price"] == "2"


def test_page_feed_and_json_follow_the_price(wiring):
    set_price(wiring, "120")
    known = {"If-None-Match": http.get(f"{wiring.shop_url}/item").headers["etag"]}
    assert http.get(f"{wiring.shop_url}/item", headers=known).status_code == 304
    for typed, in_html, in_json in [(" 95.5 ", "95.5", 95.5), ("<i>5 € & $x", "&lt;i&gt;5 € &amp; $x", "<i>5 € & $x")]:
        set_price(wiring, typed)
        assert f'class="price">{in_html}<' in http.get(f"{wiring.shop_url}/item", headers=known).text
        assert f'value="{in_html}"' in http.get(wiring.shop_url).text
        assert http.get(f"{wiring.shop_url}/item.json").json()["price"] == in_json
        feed = ElementTree.fromstring(http.get(f"{wiring.shop_url}/feed.xml").content)
        assert feed.findtext("channel/item/title") == f"Espresso machine: now {typed.strip()}"


@pytest.mark.parametrize("price", ["", "  ", "9" * 301, "9\x005"])
def test_an_impossible_price_is_refused(wiring, price):
    before = state(wiring)["shop"]["price"]
    assert "such as 95" in set_price(wiring, price).text
    assert "such as 95" in set_price(wiring, price, "page").json()["error"]
    assert state(wiring)["shop"]["price"] == before


def test_an_order_needs_the_token_and_counts_once(wiring):
    assert order(wiring, "a", "wrong") == 401
    assert order(wiring, None) == 400
    assert order(wiring, "a") == 201
    assert order(wiring, "a") == 200
    assert [json.loads(one["payload"]) for one in state(wiring)["shop"]["orders"]] == [{"new": "<b>95"}]
    assert "&lt;b&gt;95" in http.get(wiring.shop_url).text


@pytest.mark.parametrize(
    ("path", "fields", "cause"),
    [
        ("send", {"text": "hello"}, "That is not a command."),
        ("send", {"text": "/wach help"}, "/wach is not a valid command."),
        ("send", {"text": "/watch help"}, "dispatch_failed"),
        ("press", {"ts": "1.0", "action_id": "approve"}, "That message is gone."),
    ],
)
def test_slackbot_tells_only_the_sender_what_went_wrong(wiring, path, fields, cause):
    http.post(f"{wiring.page_url}/{path}", json=SEAT | fields)
    last = state(wiring)["messages"][-1]
    assert last["user"] == "USLACKBOT"
    assert cause in last["plain"]
    assert state(wiring, user=TEAMMATE)["messages"] == []


@pytest.mark.parametrize("seat", [{"user": "UBOT01"}, {"channel": "D_TEAMMATE"}, {"user": None}])
def test_nobody_else_can_take_a_seat(wiring, seat):
    assert http.post(f"{wiring.page_url}/send", json=SEAT | seat | {"text": "/watch help"}).status_code == 400


def test_messages_price_and_orders_outlast_a_restart(tmp_path):
    with standalone_playground(tmp_path) as (_, wiring):
        slack = WebClient(wiring.bot_token, wiring.api_url)
        ts = slack.chat_postMessage(channel="C_GENERAL", text="pending")["ts"]
        assert ts in (tmp_path / "messages.json").read_text()  # already, in case the process is killed
        slack.chat_postMessage(channel=APPROVER, text="direct")
        set_price(wiring, "95")
        order(wiring, "a")
    with standalone_playground(tmp_path) as (_, again):
        assert again == wiring
        slack.chat_update(channel="C_GENERAL", ts=ts, text="done")
        assert [one["text"] for one in state(wiring)["messages"]] == ["done"]
        assert [one["text"] for one in state(wiring, channel="D_APPROVER")["messages"]] == ["direct"]
        assert state(wiring)["shop"]["price"] == "95"
        assert order(wiring, "a") == 200


@pytest.mark.parametrize("name", ["playground.json", "messages.json", "shop.json"])
def test_a_damaged_file_is_named_and_kept(tmp_path, name):
    (tmp_path / name).write_text('{"cut')
    with pytest.raises(UserError, match=f"{name} is damaged"), standalone_playground(tmp_path):
        pass
    assert (tmp_path / name).read_text() == '{"cut'
