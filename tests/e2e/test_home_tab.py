"""The Home tab, over HTTP and in Socket Mode."""

from tests.support.gate import APPROVER, BYSTANDER, OWNER
from tests.support.system import visible_text
from tests.support.waiting import eventually


def home(slack, user, saying):
    return eventually(lambda: saying in visible_text(view := slack.homes.get(user, {})) and view)


def press(slack, user, view, action_id, value=None):
    slack.press(user, view, f"home:{action_id}", value)


def test_it_shows_my_watches_and_the_cards_that_wait_for_me_and_its_buttons_work(any_db_system):
    slack = any_db_system.slack
    slack_channel = any_db_system.new_channel()
    failing = any_db_system.new_channel()
    card = slack_channel.watch_until_proposed()
    failing.watch_price()
    any_db_system.site.serve(failing.path, status=503)
    failing.command(f"check {failing.number}")
    eventually(lambda: not any_db_system.sql("SELECT 1 FROM parcel WHERE due_at IS NOT NULL", gate=True))
    for user in (OWNER, APPROVER, BYSTANDER):
        slack.open_home(user)

    assert "No card waits" in visible_text(view := home(slack, BYSTANDER, "Spend"))
    assert slack_channel.id not in visible_text(view)
    theirs = home(slack, APPROVER, "Call shop")
    assert f"/archives/{slack_channel.id}/p{card['ts'].replace('.', '')}" in str(theirs)
    assert "none yet" in visible_text(theirs)
    mine = home(slack, OWNER, "$0.00 of $3.00 today")
    listed = visible_text(mine).partition("Your watches")[2]
    assert listed.index("could not check since") < listed.index("🔔 condition met since")

    press(slack, OWNER, mine, "pause", f"watch pause {slack_channel.number}")
    press(slack, OWNER, home(slack, OWNER, "⏸ paused"), "why", f"watch why {failing.number}")
    press(slack, OWNER, home(slack, OWNER, "answered 503"), "new")
    slack.submit(OWNER, {"source": slack_channel.url})
    assert "by direct message" in visible_text(eventually(lambda: slack_channel.posted("notice", OWNER))[0])
