"""Forms, names, edits, buttons and threads, through the real processes."""

import pytest

from tests.support.gate import APPROVER, BYSTANDER, OWNER
from tests.support.system import visible_text
from tests.support.waiting import eventually

RSS = {"Content-Type": "application/rss+xml"}


@pytest.fixture
def slack_channel(system):
    return system.new_channel()


def feed(*items):
    entries = "".join(
        f"<item><guid>{id_}</guid><title>Item {id_}</title><link>https://news.example/{id_}</link>"
        f"<description>{text}</description></item>"
        for id_, text in items
    )
    return f"<rss><channel><title>News</title>{entries}</channel></rss>"


def test_the_form_marks_the_invalid_field_and_then_creates_the_watch(slack_channel):
    slack_channel.price("1.349,00 €")
    slack_channel.send("")
    values = {"source": slack_channel.url, "when": "below", "value": "1.299,00 €", "select": "body > .price"}
    assert list(slack_channel.slack.submit(OWNER, values | {"value": ""})["errors"]) == ["value"]
    assert "minute" in slack_channel.slack.submit(OWNER, values | {"schedule": "every 5s"})["errors"]["schedule"]
    assert slack_channel.slack.submit(OWNER, values | {"more": "once"}) == {}
    confirmation = visible_text(slack_channel.wait_for_post("notice"))
    for fact in ("1.349,00 €", "body > .price", "when below 1299.00 EUR", "after the first time"):
        assert fact in confirmation


def test_several_urls_get_one_summary_that_names_those_that_failed(system, slack_channel):
    urls = [system.site.price(f"{slack_channel.path}/{number}", 120) for number in range(22)]
    slack_channel.send("\n".join([*urls, *(f"{slack_channel.url}/gone{number}" for number in range(3))]) + " every 2h")
    summary = visible_text(slack_channel.wait_for_post("notice"))
    assert "Watching 25 sources" in summary
    assert summary.count("answered 404") == 3
    assert "/gone2" in summary
    assert len(slack_channel.slack.messages(slack_channel.id)) == 1


def test_a_watch_is_controlled_by_name_and_an_edit_keeps_its_history(slack_channel):
    number = slack_channel.watch_price('when below 100 named "Big Plotter"')
    assert f"Changed #{number}" in slack_channel.command("Edit big plotter when below 110 every 5m")
    assert "when below 110" in visible_text(slack_channel.wait_for_post("notice", 1))
    slack_channel.change_price(105)
    assert "120 → 105" in visible_text(slack_channel.wait_for_post("alert"))
    assert "baseline" in slack_channel.command("show plotter")
    assert 'when below 110 every 5 minutes Europe/Berlin named "Big Plotter"' in slack_channel.command(f"edit {number}")
    assert "Did you mean “big plotter”" in slack_channel.command('delete "big ploter"')
    assert "did not understand “tomorrow”" in slack_channel.command(f"delete {number} tomorrow")
    assert "Changed" in slack_channel.command(f"{number} until 03.02.2099")
    assert "Tue 3 February 2099" in visible_text(slack_channel.wait_for_post("notice", 2))


def test_an_alerts_buttons_ignore_a_noisy_line_and_snooze(system, slack_channel):
    def page(viewers, state):
        system.site.serve(slack_channel.path, f"<p>{viewers} people are viewing this</p><hr><p>Lamp</p><p>{state}</p>")

    page(3, "In stock")
    number = slack_channel.watch(slack_channel.url)
    page(12, "In stock")
    slack_channel.command(f"check {number}")
    assert "Changed" in slack_channel.press(
        slack_channel.wait_for_post("alert"), "Ignore “* people are viewing this”", BYSTANDER
    )
    slack_channel.wait_for_post("notice", 1)
    page(7, "In stock")
    assert "unchanged" in slack_channel.command(f"check {number}")

    assert "Snoozed" in slack_channel.press(slack_channel.wait_for_post("alert"), "Snooze")
    assert "snoozed until" in slack_channel.command(f"show {number}")
    page(8, "Sold out")
    slack_channel.command(f"resume {number}")
    alert = visible_text(slack_channel.wait_for_post("alert", 1))
    assert "Sold out" in alert
    assert "viewing" not in alert


def test_an_outsider_in_a_shared_channel_cannot_control_a_watch(slack_channel, monkeypatch):
    slack_channel.watch_price()
    slack_channel.change_price(110)
    monkeypatch.setitem(slack_channel.slack.users[BYSTANDER], "team_id", "T99")
    assert "Only the members" in slack_channel.press(slack_channel.wait_for_post("alert"), "Snooze", BYSTANDER)
    assert "active" in slack_channel.command(f"show {slack_channel.number}")


def test_a_page_offers_its_feed_whose_many_items_come_as_one_message_and_a_thread(system, slack_channel):
    url = system.site.serve(f"{slack_channel.path}.xml", feed((0, "Old")), headers=RSS)
    system.site.serve(
        slack_channel.path, f'<link rel="alternate" type="application/rss+xml" href="{url}"><p>Our blog</p>'
    )
    number = slack_channel.watch(slack_channel.url)
    slack_channel.press(slack_channel.wait_for_post("notice"), "Watch the feed")
    assert f"{slack_channel.path}.xml" in visible_text(slack_channel.wait_for_post("notice", 1))

    system.site.serve(f"{slack_channel.path}.xml", feed(*((id_, "New") for id_ in range(1, 29))), headers=RSS)
    slack_channel.command(f"check {number}")
    first = slack_channel.wait_for_post("alert")
    rest = slack_channel.wait_for_post("alert", 1)
    assert "28 new items" in visible_text(first)
    assert rest["thread_ts"] == first["ts"]
    assert [visible_text(message).count("https://news.example/") for message in (first, rest)] == [10, 18]


def test_an_incidents_updates_share_a_thread(system, slack_channel):
    system.site.serve(slack_channel.path, feed((0, "Old")), headers=RSS)
    number = slack_channel.watch(f"{slack_channel.url} with edits")
    for state in ("Investigating", "Monitoring", "Resolved"):
        system.site.serve(slack_channel.path, feed((1, state), (0, "Old")), headers=RSS)
        slack_channel.command(f"check {number}")
    slack_channel.wait_for_post("alert", 2)
    first, *updates = slack_channel.posted("alert")
    assert [update["thread_ts"] for update in updates] == [first["ts"]] * 2


def test_an_outage_pings_in_another_channel_and_the_recovery_is_posted_in_the_thread(system, slack_channel):
    incidents = system.new_channel()
    closed = system.new_channel(bot=False)
    slack_channel.price(1)
    assert "/invite @Watchgate" in slack_channel.command(f"{slack_channel.url} when down in #room-{closed.id[1:]}")
    slack_channel.send(f"{slack_channel.url} when down → #room-{incidents.id[1:]} ping @here")
    number = visible_text(incidents.wait_for_post("notice")).partition("#")[2].split()[0]
    assert "here" not in slack_channel.slack.pings
    system.site.serve(slack_channel.path, status=503)
    slack_channel.command(f"check {number}")
    alert = incidents.wait_for_post("alert")
    assert "is down" in visible_text(alert)
    assert slack_channel.slack.pings.count("here") == 1
    slack_channel.price(1)
    slack_channel.command(f"check {number}")
    assert incidents.wait_for_post("notice", 1)["thread_ts"] == alert["ts"]


def test_a_watch_is_given_only_to_someone_who_could_have_made_it(slack_channel):
    number = slack_channel.watch_price("then call shop")
    assert "“shop” is not available to U09" in slack_channel.command(f"give {number} to @bystander")
    assert f"@{APPROVER} now owns #{number}" in slack_channel.command(f"give {number} to @approver")
    assert f"for @{APPROVER}" in visible_text(slack_channel.wait_for_post("notice", 1))


def test_deleting_everything_asks_first(system, slack_channel):
    slack_channel.price(120)
    first, second = (slack_channel.watch(slack_channel.url, BYSTANDER) for _ in range(2))
    assert f"/watch delete {first}, {second}" in slack_channel.command("delete all", BYSTANDER)
    assert "Snoozed" in slack_channel.command("pause all until tues", BYSTANDER)
    assert "Deleted" in slack_channel.command(f"delete {first}, {second}", BYSTANDER)
    assert "no watches of your own" in slack_channel.command("resume all", BYSTANDER)


def test_an_expired_watch_ends_with_a_notice(system, slack_channel):
    number = slack_channel.watch_price("for 3 days")
    system.sql(f"UPDATE mandate SET ends_at = '2020-01-01 00:00:00.000000' WHERE id = {number}", gate=True)
    assert "has ended: its time is up" in visible_text(slack_channel.wait_for_post("notice", 1))
    assert eventually(lambda: system.sql(f"SELECT state FROM watch WHERE id = {number}")) == [("ended",)]


def test_using_a_connection_is_limited_to_its_users_and_its_origin(system, slack_channel):
    slack_channel.price(120)
    assert "not available to U09" in slack_channel.command(f"{slack_channel.url} using shop", BYSTANDER)
    assert "its credentials are never sent elsewhere" in slack_channel.command("https://elsewhere.example/ using shop")
    slack_channel.watch(f"{slack_channel.url} using shop")
    [request] = [request for request in system.site.requests if request.path == slack_channel.path]
    assert request.headers["Authorization"] == "Bearer shop-read-secret"
