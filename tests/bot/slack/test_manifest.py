import json
import re
import time
from contextlib import suppress
from pathlib import Path

from slack_sdk import WebClient

from bot.slack.manifest import SCOPES
from bot.slack.sender import OutgoingMessage, SlackSender
from bot.slack.workspace import Workspace
from bot.views.blocks import render_text
from playground.slack.errors import InvalidUserAction, NotAcknowledged
from shared.errors import UserError
from tests.support.servers import free_port
from tests.support.slack import small_workspace

ROOT = Path(__file__).parents[3]


def test_there_is_a_manifest_for_each_mode(watchgate):
    socket = json.loads(watchgate("manifest").out)
    assert socket["settings"]["socket_mode_enabled"] is True
    assert "https:" not in json.dumps(socket)

    http = json.loads(watchgate("manifest", "--url", "https://bot.example.com/").out)
    [command, task] = http["features"]["slash_commands"]
    settings = http["settings"]
    assert command["command"] == "/watch"
    assert task["command"] == "/task"
    assert task["url"] == command["url"]
    assert command["url"] == settings["interactivity"]["request_url"] == "https://bot.example.com/slack/events"
    assert settings["socket_mode_enabled"] is False
    assert command["should_escape"] is True
    assert "must start with https://" in watchgate("manifest", "--url", "bot.example.com").err


def refusals_with(slack, scopes):
    """Return what Slack refuses when a bot with these scopes makes each of its calls in each kind of conversation."""
    slack.bots[slack.bot_token].scopes = set(scopes)
    slack.refusals[:] = []
    workspace = Workspace(slack.bot_token, slack.api_url)
    channel_lookups = [
        (lookup, id_) for lookup in (workspace.fetch_channel, workspace.members_of) for id_ in ("C01", "C02")
    ]
    for lookup, argument in [(workspace.fetch_profile, "U01"), *channel_lookups]:
        with suppress(UserError):
            lookup(argument)
    workspace.channels_of("U01")
    for channel in ("C01", "C02", "U01"):
        sender = SlackSender(workspace.client, "B01")
        since = time.time()
        workspace.send_ephemeral("U01", channel, None, render_text("Yes"))
        if place := sender.deliver(OutgoingMessage("a", "watchgate_card", channel, render_text("Card"), since)).place:
            sender.deliver(OutgoingMessage("a", "watchgate_card", channel, render_text("Done"), since, place=place))
            sender.deliver(
                OutgoingMessage(
                    "b", "watchgate_notice", channel, render_text("So"), since, unsure=True, thread=place.ts
                )
            )
    try:
        slack.command("U01", "C01", "/watch list")
    except InvalidUserAction:
        return [*slack.refusals, ("/watch", "missing_scope")]
    except NotAcknowledged:  # Slack sent it, though no app listens here
        return list(slack.refusals)


def test_the_scopes_are_enough_and_none_can_be_left_out():
    with small_workspace() as slack:
        slack.rate_limit = False
        slack.request_url = f"http://127.0.0.1:{free_port()}"
        assert refusals_with(slack, SCOPES) == []
        tried = {method.replace(".", "_") for method, _ in slack.calls}
        for scope in SCOPES:
            assert {error for _, error in refusals_with(slack, set(SCOPES) - {scope})} == {"missing_scope"}, scope

    source = "".join(file.read_text() for file in (*ROOT.glob("bot/**/*.py"), ROOT / "shared/slack.py"))
    methods = {name for name in dir(WebClient) if re.fullmatch("[a-z]+_.+", name)}
    used = methods & set(re.findall(r"\.(\w+)", source))
    assert used - tried == {"views_open", "views_publish", "apps_connections_open"}  # these need no bot scope
