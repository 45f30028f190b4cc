"""The Home tab, over HTTP and in Socket Mode."""

from tests.e2e.users import new_user
from tests.support.gate import SECOND_APPROVER
from tests.support.system import visible_text
from tests.support.waiting import eventually


def wait_for_home(slack, user, text):
    eventually(lambda: text in visible_text(slack.homes.get(user, {})))
    return slack.homes[user]


def press(slack, user, view, action_id, value=None):
    slack.press(user, view, f"home:{action_id}", value)


def test_the_home_tab_shows_my_watches_and_pending_cards_and_its_buttons_work(any_db_system, monkeypatch):
    slack = any_db_system.slack
    owner = new_user(any_db_system)
    bystander = new_user(any_db_system)
    # Approvers are fixed in the configuration, so hide other tests' cards by taking this one out of their channels.
    approver = SECOND_APPROVER
    for channel in list(slack.channels.values()):
        monkeypatch.setattr(channel, "members", channel.members - {approver})
    slack_channel = any_db_system.new_channel(members=[owner, approver, bystander])
    failing = any_db_system.new_channel(members=[owner, approver, bystander])

    slack_channel.price(120)
    number = slack_channel.watch(f'{slack_channel.url} select ".price" when below 100 then call board', owner)
    slack_channel.price(95)
    slack_channel.command(f"check {number}", owner)
    card = slack_channel.card()
    failing.price(120)
    failing_number = failing.watch(failing.url, owner)
    any_db_system.site.serve(failing.path, status=503)
    failing.command(f"check {failing_number}", owner)
    undelivered = "SELECT 1 FROM parcel WHERE due_at IS NOT NULL AND mandate = :number"
    eventually(lambda: not any_db_system.sql(undelivered, gate=True, number=number))
    for user in (owner, approver, bystander):
        slack.open_home(user)

    bystander_view = wait_for_home(slack, bystander, "Spend")
    assert "No cards are waiting" in visible_text(bystander_view)
    assert slack_channel.id not in visible_text(bystander_view)
    approver_view = wait_for_home(slack, approver, "Call board")
    assert f"/archives/{slack_channel.id}/p{card['ts'].replace('.', '')}" in str(approver_view)
    assert "none yet" in visible_text(approver_view)
    owner_view = wait_for_home(slack, owner, "$0.00 of $3.00 today")
    listed = visible_text(owner_view).partition("Your watches")[2]
    assert listed.index("could not check since") < listed.index("🔔 condition met since")

    press(slack, owner, owner_view, "pause", f"watch pause {number}")
    press(slack, owner, wait_for_home(slack, owner, "⏸ paused"), "why", f"watch why {failing_number}")
    press(slack, owner, wait_for_home(slack, owner, "answered 503"), "new")
    slack.submit(owner, {"source": slack_channel.url})
    assert "by direct message" in visible_text(eventually(lambda: slack_channel.posted("notice", owner))[0])
