"""A running Watchgate that starts while Slack is away."""

from tests.support.desk import OWNER
from tests.support.team import assembled, shown
from tests.support.waiting import eventually


def test_up_waits_for_slack_and_then_holds_a_signed_in_page_until_its_owner_allows_it(tmp_path):
    with assembled(tmp_path, socket_mode=True) as team:
        team.slack.outage = "drop"
        team.start()
        health = team.http("/healthz")
        assert health.status_code == 503
        assert health.json()["slack"] is False

        team.slack.outage = None
        eventually(team.healthy)
        room = team.room()
        room.watch_price("using shop")
        team.slack.channels[room.id].pending_ext_shared = True
        room.change(95)
        [question] = eventually(lambda: team.slack.messages(OWNER))
        assert room.posted("alert") == []

        team.slack.press(OWNER, question, "audience:allow")
        assert "95" in shown(room.nth("alert"))
        assert "Traceback" not in team.log()
