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
def client_of(slack, token=None):
    bolt = App(client=slack_client(slack.bot_token, slack.api_url), signing_secret="unused")
    bolt.command("/watch")(lambda ack, command: ack(text=command["text"]))
    stopping = threading.Event()
    try:
        yield SocketModeConnection(bolt, token or slack.app_token, stopping)
    finally:
        stopping.set()


@pytest.mark.parametrize("end", ["cut_sockets", "refresh_sockets"])
def test_a_command_is_heard_right_after_the_connection_has_ended(slack, end):
    with client_of(slack) as client:
        client.start()
        eventually(lambda: slack.socket_count)
        getattr(slack, end)()
        assert slack.command("U01", "C01", "/watch hello")["text"] == "hello"


def test_it_knows_when_it_is_not_connected_and_keeps_trying(slack):
    with client_of(slack) as client:
        client.start()
        eventually(lambda: slack.socket_count)
        slack.outage = "drop"
        slack.cut_sockets()
        eventually(lambda: not client.is_connected(), seconds=4)  # sooner than a ping would show it
        slack.outage = None
        eventually(client.is_connected)


@pytest.mark.parametrize("error", ["drop", "ratelimited"])
def test_slack_being_away_at_the_start_is_waited_out(slack, error):
    slack.fail("apps.connections.open", error)
    with client_of(slack) as client:
        client.start()
        eventually(client.is_connected)


def test_a_refused_token_is_not_waited_out(slack):
    with client_of(slack, "xapp-wrong") as client, pytest.raises(UserError, match="Slack refused SLACK_APP_TOKEN"):
        client.start()
