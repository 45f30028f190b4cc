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
def endpoints(tmp_path_factory):
    with standalone_playground(tmp_path_factory.mktemp("home")) as (_, endpoints):
        yield endpoints


def state(endpoints, **seat):
    return http.get(f"{endpoints.page_url}/state", params=SEAT | seat).json()


def set_price(endpoints, price, server="shop", **headers):
    if server == "shop":
        return http.post(f"{endpoints.shop_url}/price", data={"price": price}, headers=headers)
    return http.post(f"{endpoints.page_url}/price", json=SEAT | {"price": price}, headers=headers)


def order(endpoints, key, token=None):
    headers = {"Authorization": f"Bearer {token or endpoints.shop_token}"} | ({"Idempotency-Key": key} if key else {})
    return http.post(f"{endpoints.shop_url}/orders", json={"payload": {"new": "<b>95"}}, headers=headers).status_code


@pytest.mark.parametrize("server", ["page", "shop"])
def test_only_loopback_host_names_are_accepted(endpoints, server):
    url = getattr(endpoints, f"{server}_url")
    port = getattr(endpoints, f"{server}_port")
    hosts = {"127.0.0.1": 200, "LOCALHOST": 200, "rebound.example": 403, "localhost.rebound.example": 403}
    assert {host: http.get(url, headers={"Host": f"{host}:{port}"}).status_code for host in hosts} == hosts
    assert "default-src 'none'" in http.get(url).headers["content-security-policy"]


@pytest.mark.parametrize(("server", "other"), [("page", "shop"), ("shop", "page")])
def test_cross_origin_requests_change_nothing(endpoints, server, other):
    set_price(endpoints, "120")
    for origin in ("https://other.example", "null", getattr(endpoints, f"{other}_url")):
        assert set_price(endpoints, "1", server, Origin=origin).status_code == 403
    assert state(endpoints)["shop"]["price"] == "120"
    set_price(endpoints, "2", server, Origin=getattr(endpoints, f"{server}_url"))
    assert state(endpoints)["shop"]["price"] == "2"


def test_page_feed_and_json_follow_the_price(endpoints):
    set_price(endpoints, "120")
    known = {"If-None-Match": http.get(f"{endpoints.shop_url}/item").headers["etag"]}
    assert http.get(f"{endpoints.shop_url}/item", headers=known).status_code == 304
    for typed, in_html, in_json in [(" 95.5 ", "95.5", 95.5), ("<i>5 € & $x", "&lt;i&gt;5 € &amp; $x", "<i>5 € & $x")]:
        set_price(endpoints, typed)
        assert f'class="price">{in_html}<' in http.get(f"{endpoints.shop_url}/item", headers=known).text
        assert f'value="{in_html}"' in http.get(endpoints.shop_url).text
        assert http.get(f"{endpoints.shop_url}/item.json").json()["price"] == in_json
        feed = ElementTree.fromstring(http.get(f"{endpoints.shop_url}/feed.xml").content)
        assert feed.findtext("channel/item/title") == f"Espresso machine: now {typed.strip()}"


@pytest.mark.parametrize("price", ["", "  ", "9" * 301, "9\x005"])
def test_an_invalid_price_is_refused(endpoints, price):
    before = state(endpoints)["shop"]["price"]
    assert "such as 95" in set_price(endpoints, price).text
    assert "such as 95" in set_price(endpoints, price, "page").json()["error"]
    assert state(endpoints)["shop"]["price"] == before


def test_an_order_needs_the_token_and_counts_once(endpoints):
    assert order(endpoints, "a", "wrong") == 401
    assert order(endpoints, None) == 400
    assert order(endpoints, "a") == 201
    assert order(endpoints, "a") == 200
    assert [json.loads(placed["payload"]) for placed in state(endpoints)["shop"]["orders"]] == [{"new": "<b>95"}]
    assert "&lt;b&gt;95" in http.get(endpoints.shop_url).text


@pytest.mark.parametrize(
    ("path", "fields", "cause"),
    [
        ("send", {"text": "hello"}, "That is not a command."),
        ("send", {"text": "/wach help"}, "/wach is not a valid command."),
        ("send", {"text": "/watch help"}, "dispatch_failed"),
        ("press", {"ts": "1.0", "action_id": "approve"}, "That message is gone."),
    ],
)
def test_slackbot_shows_errors_only_to_the_sender(endpoints, path, fields, cause):
    http.post(f"{endpoints.page_url}/{path}", json=SEAT | fields)
    last = state(endpoints)["messages"][-1]
    assert last["user"] == "USLACKBOT"
    assert cause in last["plain"]
    assert state(endpoints, user=TEAMMATE)["messages"] == []


@pytest.mark.parametrize("seat", [{"user": "UBOT01"}, {"channel": "D_TEAMMATE"}, {"user": None}])
def test_unknown_users_and_channels_are_refused(endpoints, seat):
    assert http.post(f"{endpoints.page_url}/send", json=SEAT | seat | {"text": "/watch help"}).status_code == 400


def test_messages_price_and_orders_survive_a_restart(tmp_path):
    with standalone_playground(tmp_path) as (_, endpoints):
        slack = WebClient(endpoints.bot_token, endpoints.api_url)
        ts = slack.chat_postMessage(channel="C_GENERAL", text="pending")["ts"]
        assert ts in (tmp_path / "messages.json").read_text()  # saved at once, in case the process is killed
        slack.chat_postMessage(channel=APPROVER, text="direct")
        set_price(endpoints, "95")
        order(endpoints, "a")
    with standalone_playground(tmp_path) as (_, again):
        assert again == endpoints
        slack.chat_update(channel="C_GENERAL", ts=ts, text="done")
        assert [message["text"] for message in state(endpoints)["messages"]] == ["done"]
        assert [message["text"] for message in state(endpoints, channel="D_APPROVER")["messages"]] == ["direct"]
        assert state(endpoints)["shop"]["price"] == "95"
        assert order(endpoints, "a") == 200


@pytest.mark.parametrize("name", ["playground.json", "messages.json", "shop.json"])
def test_a_damaged_file_is_reported_and_kept(tmp_path, name):
    (tmp_path / name).write_text('{"cut')
    with pytest.raises(UserError, match=f"{name} is damaged"), standalone_playground(tmp_path):
        pass
    assert (tmp_path / name).read_text() == '{"cut'


def tracker_api(endpoints, method, path="/tickets", access="write", **body):
    headers = {"Authorization": f"Bearer {getattr(endpoints, f'tracker_{access}_token')}"}
    return http.request(method, f"{endpoints.tracker_url}/api{path}", headers=headers, json=body or None)


def open_tickets(endpoints):
    return {ticket["id"]: ticket["title"] for ticket in tracker_api(endpoints, "GET", access="read").json()["tickets"]}


def test_the_trackers_page_and_api_share_tickets_that_survive_a_restart(tmp_path):
    with standalone_playground(tmp_path) as (_, endpoints):
        http.post(f"{endpoints.tracker_url}/tickets", data={"title": " <b>Leak $rows ", "priority": "High"})
        created = tracker_api(endpoints, "POST", title="Noise").json()
        assert created["url"] == f"{endpoints.tracker_url}/#ticket-3"
        http.post(f"{endpoints.tracker_url}/tickets/1", data={"status": "closed"})
        tracker_api(endpoints, "PATCH", "/tickets/3", status="closed")
    with standalone_playground(tmp_path) as (_, endpoints):
        assert open_tickets(endpoints) == {2: "<b>Leak $rows"}
        page = http.get(endpoints.tracker_url, follow_redirects=True).text
        assert "&lt;b&gt;Leak $rows" in page
        assert page.count("Reopen") == 2


def test_the_tracker_refuses_bad_requests_and_changes_nothing(endpoints):
    before = open_tickets(endpoints)
    assert http.get(f"{endpoints.tracker_url}/api/tickets").status_code == 401
    assert tracker_api(endpoints, "POST", access="read", title="Leak").status_code == 401
    assert "priority" in tracker_api(endpoints, "POST", title="Leak", priority="Urgent").text
    assert tracker_api(endpoints, "POST").status_code == 400
    assert tracker_api(endpoints, "PATCH", "/tickets/99", status="closed").status_code == 404
    assert http.post(f"{endpoints.tracker_url}/tickets", data={"title": "  "}).status_code == 400
    assert open_tickets(endpoints) == before
