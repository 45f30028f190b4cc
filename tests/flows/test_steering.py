"""Forms, names, edits, buttons and threads, through the real processes."""

import pytest

from tests.support.desk import APPROVER, BYSTANDER, OWNER
from tests.support.team import shown
from tests.support.waiting import eventually

RSS = {"Content-Type": "application/rss+xml"}


@pytest.fixture
def room(plain_team):
    return plain_team.room()


def feed(*items):
    entries = "".join(
        f"<item><guid>{id_}</guid><title>Item {id_}</title><link>https://news.example/{id_}</link>"
        f"<description>{text}</description></item>"
        for id_, text in items
    )
    return f"<rss><channel><title>News</title>{entries}</channel></rss>"


def test_the_form_names_the_field_at_fault_and_then_makes_the_watch(room):
    room.price("1.349,00 €")
    room.send("")
    values = {"source": room.url, "when": "below", "value": "1.299,00 €", "select": "body > .price"}
    assert list(room.slack.submit(OWNER, values | {"value": ""})["errors"]) == ["value"]
    assert "minute" in room.slack.submit(OWNER, values | {"schedule": "every 5s"})["errors"]["schedule"]
    assert room.slack.submit(OWNER, values | {"more": "once"}) == {}
    confirmation = shown(room.nth("notice"))
    for fact in ("1.349,00 €", "body > .price", "when below 1299.00 EUR", "after the first time"):
        assert fact in confirmation


def test_several_addresses_get_one_summary_that_names_those_that_failed(plain_team, room):
    urls = [plain_team.site.price(f"{room.path}/{number}", 120) for number in range(22)]
    room.send("\n".join([*urls, *(f"{room.url}/gone{number}" for number in range(3))]) + " every 2h")
    summary = shown(room.nth("notice"))
    assert ("Watching 25 sources" in summary, summary.count("answered 404"), "/gone2" in summary) == (True, 3, True)
    assert len(room.slack.messages(room.id)) == 1


def test_a_watch_is_steered_by_name_and_an_edit_keeps_its_history(room):
    number = room.watch_price('when below 100 named "Big Plotter"')
    assert f"Changed #{number}" in room.ask("Edit big plotter when below 110 every 5m")
    assert "when below 110" in shown(room.nth("notice", 1))
    room.change(105)
    assert "120 → 105" in shown(room.nth("alert"))
    assert "baseline" in room.ask("show plotter")
    assert 'when below 110 every 5 minutes Europe/Berlin named "Big Plotter"' in room.ask(f"edit {number}")
    assert "Did you mean “big plotter”" in room.ask('delete "big ploter"')
    assert "did not understand “tomorrow”" in room.ask(f"delete {number} tomorrow")
    assert "Changed" in room.ask(f"{number} until 03.02.2099")
    assert "Tue 3 February 2099" in shown(room.nth("notice", 2))


def test_an_alerts_buttons_ignore_a_noisy_line_and_snooze(plain_team, room):
    def page(viewers, state):
        plain_team.site.serve(room.path, f"<p>{viewers} people are viewing this</p><hr><p>Lamp</p><p>{state}</p>")

    page(3, "In stock")
    number = room.watch(room.url)
    page(12, "In stock")
    room.ask(f"check {number}")
    assert "Changed" in room.press(room.nth("alert"), "Ignore “* people are viewing this”", BYSTANDER)
    room.nth("notice", 1)
    page(7, "In stock")
    assert "unchanged" in room.ask(f"check {number}")

    assert "Snoozed" in room.press(room.nth("alert"), "Snooze")
    assert "snoozed until" in room.ask(f"show {number}")
    page(8, "Sold out")
    room.ask(f"resume {number}")
    assert ("Sold out" in (alert := shown(room.nth("alert", 1))), "viewing" in alert) == (True, False)


def test_an_outsider_in_a_shared_channel_steers_nothing(room, monkeypatch):
    room.watch_price()
    room.change(110)
    monkeypatch.setitem(room.slack.users[BYSTANDER], "team_id", "T99")
    assert "Only the members" in room.press(room.nth("alert"), "Snooze", BYSTANDER)
    assert "active" in room.ask(f"show {room.number}")


def test_a_page_offers_its_feed_whose_many_items_come_as_one_message_and_a_thread(plain_team, room):
    url = plain_team.site.serve(f"{room.path}.xml", feed((0, "Old")), headers=RSS)
    plain_team.site.serve(room.path, f'<link rel="alternate" type="application/rss+xml" href="{url}"><p>Our blog</p>')
    number = room.watch(room.url)
    room.press(room.nth("notice"), "Watch the feed")
    assert f"{room.path}.xml" in shown(room.nth("notice", 1))

    plain_team.site.serve(f"{room.path}.xml", feed(*((id_, "New") for id_ in range(1, 29))), headers=RSS)
    room.ask(f"check {number}")
    first, rest = room.nth("alert"), room.nth("alert", 1)
    assert ("28 new items" in shown(first), rest["thread_ts"]) == (True, first["ts"])
    assert [shown(message).count("https://news.example/") for message in (first, rest)] == [10, 18]


def test_an_incidents_updates_share_a_thread(plain_team, room):
    plain_team.site.serve(room.path, feed((0, "Old")), headers=RSS)
    number = room.watch(f"{room.url} with edits")
    for state in ("Investigating", "Monitoring", "Resolved"):
        plain_team.site.serve(room.path, feed((1, state), (0, "Old")), headers=RSS)
        room.ask(f"check {number}")
    room.nth("alert", 2)
    first, *updates = room.posted("alert")
    assert [update["thread_ts"] for update in updates] == [first["ts"]] * 2


def test_an_outage_pings_in_another_channel_and_its_end_is_told_in_the_thread(plain_team, room):
    incidents, closed = plain_team.room(), plain_team.room(bot=False)
    room.price(1)
    assert "/invite @Watchgate" in room.ask(f"{room.url} when down in #room-{closed.id[1:]}")
    room.send(f"{room.url} when down → #room-{incidents.id[1:]} ping @here")
    number = shown(incidents.nth("notice")).partition("#")[2].split()[0]
    assert "here" not in room.slack.pings
    plain_team.site.serve(room.path, status=503)
    room.ask(f"check {number}")
    alert = incidents.nth("alert")
    assert ("is down" in shown(alert), room.slack.pings.count("here")) == (True, 1)
    room.price(1)
    room.ask(f"check {number}")
    assert incidents.nth("notice", 1)["thread_ts"] == alert["ts"]


def test_a_watch_is_given_only_to_someone_who_could_have_made_it(room):
    number = room.watch_price("then call shop")
    assert "“shop” is not open to U09" in room.ask(f"give {number} to @bystander")
    assert f"@{APPROVER} now owns #{number}" in room.ask(f"give {number} to @approver")
    assert f"for @{APPROVER}" in shown(room.nth("notice", 1))


def test_deleting_everything_asks_first(plain_team, room):
    room.price(120)
    first, second = (room.watch(room.url, BYSTANDER) for _ in range(2))
    assert f"/watch delete {first}, {second}" in room.ask("delete all", BYSTANDER)
    assert "Snoozed" in room.ask("pause all until tues", BYSTANDER)
    assert "Deleted" in room.ask(f"delete {first}, {second}", BYSTANDER)
    assert "no watches of your own" in room.ask("resume all", BYSTANDER)


def test_a_watch_whose_time_is_up_says_so_and_stops(plain_team, room):
    number = room.watch_price("for 3 days")
    plain_team.sql(f"UPDATE mandate SET ends_at = '2020-01-01 00:00:00.000000' WHERE id = {number}", gate=True)
    assert "has ended: its time is up" in shown(room.nth("notice", 1))
    assert eventually(lambda: plain_team.sql(f"SELECT state FROM watch WHERE id = {number}")) == [("ended",)]


def test_using_is_for_a_connections_users_and_its_own_origin(plain_team, room):
    room.price(120)
    assert "not open to U09" in room.ask(f"{room.url} using shop", BYSTANDER)
    assert "its credentials go nowhere else" in room.ask("https://elsewhere.example/ using shop")
    room.watch(f"{room.url} using shop")
    [seen] = [seen for seen in plain_team.site.requests if seen.path == room.path]
    assert seen.headers["Authorization"] == "Bearer shop-read-secret"
