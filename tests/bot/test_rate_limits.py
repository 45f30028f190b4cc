"""Home and commands stay within the 50 listings of a person's channels that Slack allows a minute."""

import pytest

from bot import home_view
from shared.config import Config
from tests.support import front_desk
from tests.support.desk import OWNER, SHOP
from tests.support.team import shown


@pytest.fixture
def front(office, monkeypatch):
    with front_desk.opened(office, monkeypatch) as front:
        office.slack.rate_limit, office.slack.clock = True, lambda: office.now.timestamp()
        yield front


def test_a_burst_of_home_tabs_is_never_rate_limited(front):
    front.imported({}, name="prices")
    for _ in range(55):
        home_view.publish(front.office.services, OWNER)
    assert "prices" in shown(front.slack.homes[OWNER])
    assert front.slack.refusals == []


def test_under_a_rate_limit_home_shows_ones_own_watches_and_says_what_is_missing(front):
    front.imported({}, name="prices")
    front.slack.fail("users.conversations", "ratelimited", retry_after=30)
    home_view.publish(front.office.services, OWNER, retries=0)
    assert "prices" in shown(front.slack.homes[OWNER])
    assert "Slack is busy" in shown(front.slack.homes[OWNER])

    front.office.wait(seconds=30)
    home_view.publish(front.office.services, OWNER)
    assert "Slack is busy" not in shown(front.slack.homes[OWNER])


def test_twenty_approvers_cost_no_listing_of_their_channels(front):
    approvers = [f"U5{number:02}" for number in range(20)]
    config = Config.model_validate({"connections": {"shop": SHOP | {"approvers": approvers}}})
    front.office.services.config = front.office.desk.gate.config = config
    assert "Too few approvers" in front.ask("example.com then call shop")
    assert [params["user"] for method, params in front.slack.calls if method == "users.conversations"] == [OWNER]


@pytest.mark.parametrize("typed", ["#new-room", "<#C05|new-room>"])
def test_in_a_burst_a_channel_that_was_just_joined_can_be_named(front, typed):
    for _ in range(25):
        front.office.workspace.channels_of(OWNER)
    front.slack.add_channel("C05", "new-room", members=[OWNER])
    front.office.ask(f"example.com in {typed}")
    assert front.office.services.gate.mandate(1).channel == "C05"
