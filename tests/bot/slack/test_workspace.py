"""Slack lookups and ephemeral messages, through the real client and Bolt."""

import ssl
from contextlib import contextmanager
from types import SimpleNamespace

import httpx
import pytest

from bot.commands.context import Services
from bot.listeners.app import create_bolt_app
from bot.slack.workspace import Channel, SlackUnavailable, Workspace
from bot.views.blocks import button_row, command_button, paragraph, render, render_text
from bot.web.app import create_web_app
from playground.slack.transport import send_signed_request
from shared.errors import UserError
from shared.http_server import listen, serve_in_thread
from shared.slack import slack_client
from shared.tls import shared_ssl_context
from tests.support.slack import small_workspace


@pytest.fixture
def slack():
    with small_workspace() as slack:
        yield slack


@pytest.fixture
def workspace(slack):
    return Workspace(slack.bot_token, slack.api_url)


@contextmanager
def listening(slack, workspace):
    """Serve the bot's listeners, and yield the list of commands that they store."""
    stored = []
    sock = listen("127.0.0.1", 0, "")
    bolt = create_bolt_app(
        Services(None, None, workspace, None), SimpleNamespace(put=stored.append), slack.signing_secret
    )
    slack.request_url = f"http://127.0.0.1:{sock.getsockname()[1]}/slack/events"
    with serve_in_thread(create_web_app(bolt, None, None, None), sock):
        yield stored


def test_slack_can_verify_the_request_url(slack, workspace):
    event = {"type": "url_verification", "token": "t", "challenge": "3eZbrw1a"}
    with listening(slack, workspace), httpx.Client(trust_env=False) as client:
        response = send_signed_request(client, slack.request_url, slack.signing_secret, "events_api", event)
    assert response == {"challenge": "3eZbrw1a"}


def test_commands_and_presses_in_a_group_message_count_as_direct_messages(slack, workspace):
    with listening(slack, workspace) as stored:
        for channel in ("C04", "C02"):
            slack.command("U01", channel, "/watch example.com")
            slack.command("U01", channel, "/task compare the suppliers")
            button = command_button("Do it anyway", "anyway example.com")
            slack.press("U01", slack.ephemerals("U01")[-1] | {"blocks": [button_row(button)]}, button["action_id"])
    assert [command.channel for command in stored] == ["U01"] * 3 + ["C02"] * 3


@pytest.mark.parametrize(("typed_in", "shown_in"), [("C01", "C01"), ("C03", "D01"), ("D99", "D01"), ("U01", "D01")])
def test_a_reply_arrives_after_its_response_url_has_expired(slack, workspace, typed_in, shown_in):
    assert workspace.send_ephemeral("U01", typed_in, f"{slack.url}/respond/old", render_text("Invite me."))
    [reply] = slack.ephemerals("U01")
    assert reply["channel"] == shown_in
    assert reply["text"] == "Invite me."


def test_a_reply_with_invalid_blocks_arrives_as_text(slack, workspace):
    assert workspace.send_ephemeral("U01", "C01", None, render(*[paragraph("line")] * 51))
    [reply] = slack.ephemerals("U01")
    assert reply["text"].count("line") == 51
    assert reply["blocks"] == []


def test_a_channel_counts_as_not_joined_only_if_slack_says_so(slack, workspace):
    assert workspace.fetch_channel("C01").joined is True
    assert workspace.fetch_channel("C02").joined is True
    assert workspace.fetch_channel("C03").joined is False
    assert workspace.fetch_channel("C04").joined is False
    slack.fail("conversations.info", "team_added_to_org")
    with pytest.raises(SlackUnavailable):
        workspace.fetch_channel("C01")
    slack.bots[slack.bot_token].scopes.remove("groups:read")
    with pytest.raises(UserError, match=r"\(missing_scope\). Tell the operator"):
        workspace.fetch_channel("C02")


@pytest.mark.parametrize("state", ["ext_shared", "pending_ext_shared"])
def test_a_channel_is_external_from_the_invitation_on(slack, workspace, state):
    setattr(slack.channels["C02"], state, True)
    assert workspace.fetch_channel("C02") == Channel(joined=True, external=True, private=True)


@pytest.mark.parametrize(
    ("grid", "fields", "kind"),
    [
        ("E01", {"team_id": "T02", "enterprise_user": {"enterprise_id": "E01"}}, "member"),
        ("E01", {"team_id": "E01", "enterprise_user": {"enterprise_id": "E01"}, "is_restricted": True}, "guest"),
        ("E01", {"team_id": "T02", "enterprise_user": {"enterprise_id": "E02"}}, "external"),
        ("E01", {"team_id": "T02"}, "external"),
        (None, {"team_id": "T02"}, "external"),
    ],
)
def test_in_an_enterprise_grid_only_its_own_people_are_members(slack, grid, fields, kind):
    slack.enterprise = grid
    slack.add_user("W02", "colleague", **fields)
    assert Workspace(slack.bot_token, slack.api_url).fetch_profile("W02", fields["team_id"]).person.kind == kind


def test_slacks_certificate_can_be_verified_without_system_ca_certificates(monkeypatch):
    monkeypatch.setattr(ssl.SSLContext, "set_default_verify_paths", lambda _: None)
    for variable in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setattr("shared.slack.shared_ssl_context", shared_ssl_context.__wrapped__)
    context = slack_client("xoxb-unused", "https://slack.example/api/").ssl
    assert ssl.create_default_context().get_ca_certs() == []
    assert len(context.get_ca_certs()) > 50
    assert context.verify_mode == ssl.CERT_REQUIRED
    assert context.check_hostname is True


@pytest.fixture
def clock(slack):
    clock = SimpleNamespace(now=0)
    slack.clock = lambda: clock.now
    return clock


def count_listings(slack):
    return [method for method, _ in slack.calls].count("users.conversations")


def test_a_burst_of_listings_stays_within_slacks_limit_and_is_stale_for_a_minute_at_most(slack, clock):
    workspace = Workspace(slack.bot_token, slack.api_url, slack.clock)
    assert all("C02" in workspace.channels_of("U01") for _ in range(100))
    assert slack.refusals == []
    slack.channels["C02"].members.clear()
    clock.now = 60
    assert "C02" not in workspace.channels_of("U01")


def test_outside_a_burst_leaving_a_channel_counts_at_once(slack, workspace):
    assert "C02" in workspace.channels_of("U01")
    slack.channels["C02"].members.clear()
    assert "C02" not in workspace.channels_of("U01")


def test_no_listing_is_requested_before_retry_after(slack, clock):
    workspace = Workspace(slack.bot_token, slack.api_url, slack.clock)
    for number in range(52):
        slack.add_user(f"U1{number}", "somebody")
    for number in range(50):
        workspace.channels_of(f"U1{number}")
    for seconds, user in ((10, "U150"), (59, "U151")):
        clock.now = seconds
        with pytest.raises(SlackUnavailable) as limited:
            workspace.channels_of(user)
        assert limited.value.wait == 60 - clock.now
    assert count_listings(slack) == 51
    clock.now = 60
    assert workspace.channels_of("U150") == {}
