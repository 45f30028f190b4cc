"""A running Watchgate while Slack is away."""

from tests.support.desk import OWNER
from tests.support.team import assembled, running, shown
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


def test_a_cut_socket_shows_in_healthz_and_a_refusal_outlasts_the_outage(tmp_path):
    with running(tmp_path, socket_mode=True) as team:
        eventually(team.healthy)
        room = team.room()
        team.slack.delay("users.info", 1)  # so that the outage starts between "Got it" and the answer
        assert room.send("example.com every blue moon")["text"].startswith("Got it")
        team.slack.outage = "drop"
        team.slack.cut_sockets()
        eventually(lambda: team.http("/healthz").status_code == 503)
        eventually(lambda: "response_url" in [method for method, _ in team.slack.calls])  # "I will keep trying"

        team.slack.outage = None
        eventually(lambda: "Nothing was set up" in shown(room.answers(OWNER)))
        eventually(team.healthy)
        assert "no watches" in room.ask("list")
