"""The Socket Mode client against the stand-in, with the real Bolt."""

import threading
from contextlib import contextmanager

import pytest
from slack_bolt import App

from bot.slack.socket_mode import SocketModeConnection
from shared.errors import UserError
from shared.slack import slack_client
from tests.support.slack import small_workspace
from tests.support.waiting import eventually


@pytest.fixture
def slack():
    with small_workspace() as slack:
        yield slack


@contextmanager
def socket_client(slack, token=None):
    bolt = App(client=slack_client(slack.bot_token, slack.api_url), signing_secret="unused")
    bolt.command("/watch")(lambda ack, command: ack(text=command["text"]))
    stopping = threading.Event()
    try:
        yield SocketModeConnection(bolt, token or slack.app_token, stopping)
    finally:
        stopping.set()


@pytest.mark.parametrize("end", ["cut_sockets", "refresh_sockets"])
def test_a_command_is_received_right_after_the_connection_has_ended(slack, end):
    with socket_client(slack) as client:
        client.start()
        eventually(lambda: slack.socket_count)
        getattr(slack, end)()
        assert slack.command("U01", "C01", "/watch hello")["text"] == "hello"


def test_the_client_notices_a_lost_connection_and_keeps_trying(slack):
    with socket_client(slack) as client:
        client.start()
        eventually(lambda: slack.socket_count)
        slack.outage = "drop"
        slack.cut_sockets()
        eventually(lambda: not client.is_connected(), seconds=4)  # sooner than a ping would show it
        slack.outage = None
        eventually(client.is_connected)


@pytest.mark.parametrize("error", ["drop", "ratelimited"])
def test_the_client_keeps_trying_if_slack_is_unreachable_at_startup(slack, error):
    slack.fail("apps.connections.open", error)
    with socket_client(slack) as client:
        client.start()
        eventually(client.is_connected)


def test_a_refused_token_fails_at_startup(slack):
    with socket_client(slack, "xapp-wrong") as client, pytest.raises(UserError, match="Slack refused SLACK_APP_TOKEN"):
        client.start()
