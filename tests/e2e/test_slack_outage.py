"""A running Watchgate while Slack is unreachable."""

import pytest

from tests.support.gate import OWNER
from tests.support.system import configured_system, running_system, visible_text
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def test_up_waits_for_slack_and_then_holds_a_signed_in_page_until_its_owner_allows_it(tmp_path):
    with configured_system(tmp_path, socket_mode=True) as system:
        system.slack.outage = "drop"
        system.start()
        health = system.http("/healthz")
        assert health.status_code == 503
        assert health.json()["slack"] is False

        system.slack.outage = None
        eventually(system.is_healthy)
        slack_channel = system.new_channel()
        slack_channel.watch_price("using shop")
        system.slack.channels[slack_channel.id].pending_ext_shared = True
        slack_channel.change_price(95)
        [question] = eventually(lambda: system.slack.messages(OWNER))
        assert slack_channel.posted("alert") == []

        system.slack.press(OWNER, question, "audience:allow")
        assert "95" in visible_text(slack_channel.wait_for_post("alert"))
        assert "Traceback" not in system.log()


def test_a_dropped_socket_shows_in_healthz_and_a_refusal_is_delivered_after_the_outage(tmp_path):
    with running_system(tmp_path, socket_mode=True) as system:
        eventually(system.is_healthy)
        slack_channel = system.new_channel()
        system.slack.delay("users.info", 1)  # so that the outage starts between "Got it" and the answer
        assert slack_channel.send("example.com every blue moon")["text"].startswith("Got it")
        system.slack.outage = "drop"
        system.slack.cut_sockets()
        eventually(lambda: system.http("/healthz").status_code == 503)
        eventually(lambda: "response_url" in [method for method, _ in system.slack.calls])  # "I will keep trying"

        system.slack.outage = None
        eventually(lambda: "Nothing was set up" in visible_text(slack_channel.ephemerals(OWNER)))
        eventually(system.is_healthy)
        assert "no watches" in slack_channel.command("list")
