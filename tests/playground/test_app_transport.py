"""Commands, presses and forms reach a real Bolt app, over HTTP and in Socket Mode."""

import json
import threading
import time
from contextlib import contextmanager

import httpx
import pytest
from slack_bolt import App
from slack_bolt.adapter.starlette import SlackRequestHandler
from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError
from starlette.applications import Starlette
from starlette.routing import Route

from bot.commands import router
from bot.commands.tasks import router as task_commands
from bot.slack.socket_mode import SocketModeConnection
from playground.slack import FakeSlack
from playground.slack.errors import InvalidUserAction, NotAcknowledged
from shared.http_server import listen, serve_in_thread

pytestmark = pytest.mark.slow_after_first_case


def plain(text):
    return {"type": "plain_text", "text": text}


CARD = [{"type": "actions", "elements": [{"type": "button", "action_id": "go", "text": plain("Go"), "value": "1"}]}]
NOTE = {"type": "input", "block_id": "note", "label": plain("Note"), "element": {"type": "plain_text_input"}}
FORM = {"type": "modal", "callback_id": "form", "title": plain("Form"), "submit": plain("Save"), "blocks": [NOTE]}


@pytest.fixture
def slack():
    slack = FakeSlack(scopes=["commands", "chat:write"])
    slack.add_user("U01", "owner")
    slack.add_channel("C01", "general", members=["U01"])
    slack.add_channel("C02", "secret", members=["U01"], private=True)
    with slack.serving():
        yield slack


@pytest.fixture
def client(slack):
    return WebClient(slack.bot_token, slack.api_url, retry_handlers=[])


@pytest.fixture
def received():
    return []


@pytest.fixture
def app(slack, client, received):
    app = App(client=client, signing_secret=slack.signing_secret)

    @app.command("/watch")
    def command(ack, body):
        received.append(body)
        if body["text"] == "slowly":
            time.sleep(3.3)
        if body["text"] == "badly":
            ack(blocks=[{"type": "nonsense"}])
        else:
            ack("heard")

    @app.action("go")
    def press(ack, body):
        received.append(body)
        ack()

    @app.view("form")
    def submit(ack, view):
        (note,) = view["state"]["values"]["note"].values()
        if note["value"] == "wrong":
            ack(response_action="errors", errors={"note": "No."})
        else:
            ack()

    return app


@contextmanager
def over_http(slack, app):
    sock = listen("127.0.0.1", 0, "")
    slack.request_url = f"http://127.0.0.1:{sock.getsockname()[1]}/"
    with serve_in_thread(Starlette(routes=[Route("/", SlackRequestHandler(app).handle, methods=["POST"])]), sock):
        yield


@contextmanager
def over_socket(slack, app):
    stopping = threading.Event()
    SocketModeConnection(app, slack.app_token, stopping).start()
    yield
    stopping.set()


@pytest.fixture(params=[over_http, over_socket])
def any_transport(request, slack, app):
    with request.param(slack, app):
        yield


@pytest.fixture
def http(slack, app):
    with over_http(slack, app):
        yield


def test_a_command_a_press_and_a_form_arrive(slack, client, received, any_transport):
    assert slack.command("U01", "C01", "/watch list") == {"text": "heard"}
    assert [(message["channel"], message["text"]) for message in slack.ephemerals("U01")] == [("C01", "heard")]
    client.chat_postMessage(channel="C01", text="card", blocks=CARD)
    slack.press("U01", slack.messages()[0], "go", value="2")
    assert received[-1]["actions"][0]["value"] == "2"
    client.views_open(trigger_id=received[-1]["trigger_id"], view=FORM)
    assert slack.submit("U01", {"note": "wrong"})["errors"] == {"note": "No."}
    with pytest.raises(InvalidUserAction, match="required"):
        slack.submit("U01", {})
    assert slack.submit("U01", {"note": "right"}) == {}
    assert slack.modal("U01") is None


def test_a_late_acknowledgement_fails(slack, any_transport):
    with pytest.raises(NotAcknowledged):
        slack.command("U01", "C01", "/watch slowly")


def test_an_acknowledgement_with_bad_blocks_is_refused(slack, http):
    with pytest.raises(NotAcknowledged, match="invalid_blocks"):
        slack.command("U01", "C01", "/watch badly")


def test_the_app_refuses_another_secret(slack, http):
    slack.signing_secret = "another"
    with pytest.raises(NotAcknowledged, match="401"):
        slack.command("U01", "C01", "/watch list")


def test_the_app_is_reached_after_a_refresh(slack, app):
    with over_socket(slack, app):
        slack.command("U01", "C01", "/watch list")
        assert slack.socket_count == 1
        slack.refresh_sockets()
        assert slack.command("U01", "C01", "/watch list") == {"text": "heard"}
    assert [method for method, _ in slack.calls].count("apps.connections.open") >= 2


@pytest.mark.parametrize("acknowledge", [router.acknowledge_command, task_commands.acknowledge_task_command])
def test_the_help_fits_one_tls_record(acknowledge):
    """slack_sdk writes an acknowledgement with one `send`, which over TLS takes 16 KiB and drops the rest."""
    help_, _ = acknowledge("help")
    assert len(json.dumps({"text": help_.text, "blocks": help_.blocks})) < 16_000


def test_commands_are_escaped(slack, received, http):
    expected = {
        'https://a.example/x?a=1&b=2 select "p > .price"': '<https://a.example/x?a=1&amp;b=2> select "p &gt; .price"',
        "example.com/news, daily": "<http://example.com/news|example.com/news>, daily",
        "in #general #secret #nowhere": "in <#C01|general> <#C02|> #nowhere",
        "@owner @here a@b.example <!here>": "<@U01|owner> <!here> <mailto:a@b.example|a@b.example> &lt;!here&gt;",
    }
    for typed, escaped in expected.items():
        slack.command("U01", "C01", f"/watch {typed}")
        assert received[-1]["text"] == escaped


def test_a_trigger_works_once_and_for_three_seconds(slack, client, received, http):
    slack.clock = lambda: 0
    slack.command("U01", "C01", "/watch")
    slack.command("U01", "C01", "/watch")
    client.views_open(trigger_id=received[0]["trigger_id"], view=FORM)
    with pytest.raises(SlackApiError, match="exchanged_trigger_id"):
        client.views_open(trigger_id=received[0]["trigger_id"], view=FORM)
    with pytest.raises(SlackApiError, match="invalid_arguments"):
        client.views_open(trigger_id=received[1]["trigger_id"], view=FORM | {"title": plain("x" * 25)})
    slack.clock = lambda: 3.1
    with pytest.raises(SlackApiError, match="expired_trigger_id"):
        client.views_open(trigger_id=received[1]["trigger_id"], view=FORM)


def test_a_response_url_works_five_times_and_for_half_an_hour(slack, received, http):
    slack.clock = lambda: 0
    slack.command("U01", "C01", "/watch")
    slack.command("U01", "C01", "/watch")
    with httpx.Client(trust_env=False) as web:
        responses = [web.post(received[0]["response_url"], json={"text": "more"}).text for _ in range(6)]
        assert responses == ["ok"] * 5 + ["used_url"]
        slack.clock = lambda: 1801
        assert web.post(received[1]["response_url"], json={"text": "late"}).text == "expired_url"


def test_a_response_to_a_press_replaces_the_card_by_default(slack, client, received, http):
    client.chat_postMessage(channel="C01", text="card", blocks=CARD)
    slack.press("U01", slack.messages()[0], "go")
    httpx.post(received[0]["response_url"], json={"text": "aside", "replace_original": False}, trust_env=False)
    assert slack.messages()[0]["text"] == "card"
    httpx.post(received[0]["response_url"], json={"text": "gone"}, trust_env=False)
    assert slack.messages()[0]["text"] == "gone"
