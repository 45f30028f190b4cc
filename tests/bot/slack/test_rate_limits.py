"""The Home tab and commands stay within Slack's limit of 50 channel listings a minute."""

import pytest

from bot.listeners import home
from shared.config import Config
from tests.support.gate import OWNER, SHOP
from tests.support.slack_ui import slack_ui_harness
from tests.support.system import visible_text


@pytest.fixture
def slack_ui(bot, monkeypatch):
    with slack_ui_harness(bot, monkeypatch) as slack_ui:
        bot.slack.rate_limit = True
        bot.slack.clock = lambda: bot.now.timestamp()
        yield slack_ui


def test_a_burst_of_home_tabs_is_never_rate_limited(slack_ui):
    slack_ui.import_watch({}, name="prices")
    for _ in range(55):
        home.publish_home_tab(slack_ui.bot.services, OWNER)
    assert "prices" in visible_text(slack_ui.slack.homes[OWNER])
    assert slack_ui.slack.refusals == []


def test_under_a_rate_limit_home_shows_the_users_own_watches_and_says_what_is_missing(slack_ui):
    slack_ui.import_watch({}, name="prices")
    slack_ui.slack.fail("users.conversations", "ratelimited", retry_after=30)
    home.publish_home_tab(slack_ui.bot.services, OWNER, retries=0)
    assert "prices" in visible_text(slack_ui.slack.homes[OWNER])
    assert "Slack is busy" in visible_text(slack_ui.slack.homes[OWNER])

    slack_ui.bot.wait(seconds=30)
    home.publish_home_tab(slack_ui.bot.services, OWNER)
    assert "Slack is busy" not in visible_text(slack_ui.slack.homes[OWNER])


def test_checking_twenty_approvers_lists_none_of_their_channels(slack_ui):
    approvers = [f"U5{number:02}" for number in range(20)]
    config = Config.model_validate({"connections": {"shop": SHOP | {"approvers": approvers}}})
    slack_ui.bot.services.config = slack_ui.bot.gate.store.config = config
    assert "Too few approvers" in slack_ui.command("example.com then call shop")
    assert [params["user"] for method, params in slack_ui.slack.calls if method == "users.conversations"] == [OWNER]


@pytest.mark.parametrize("typed", ["#new-room", "<#C05|new-room>"])
def test_in_a_burst_a_channel_that_was_just_joined_can_be_named(slack_ui, typed):
    for _ in range(25):
        slack_ui.bot.workspace.channels_of(OWNER)
    slack_ui.slack.add_channel("C05", "new-room", members=[OWNER])
    slack_ui.bot.command(f"example.com in {typed}")
    assert slack_ui.bot.services.gate.get_mandate(1).channel == "C05"
