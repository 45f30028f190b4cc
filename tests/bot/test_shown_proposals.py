"""`/watch log`, `show`, Home and the form show what happened."""

import json

import pytest

from bot import handling, home_view, watch_form
from bot.drawing.cards import draw_card
from bot.inbox import Command
from bot.sentences.parser import parse
from shared.values import utcnow
from tests.support.desk import APPROVER, OWNER
from tests.support.team import shown
from tests.support.waiting import eventually


def test_the_log_lists_a_withdrawn_card(office):
    mandate = office.desk.watch()
    office.desk.propose(mandate)
    office.desk.withdraw(mandate)
    assert "Withdrawn" in office.ask("log 1")


def test_an_edited_proposal_shows_what_will_be_sent_and_who_edited_it(office):
    office.ask("digest daily")
    card = office.desk.propose(office.desk.watch(), "95")
    office.desk.press(card, APPROVER, "edit", json.dumps({"source": "x" * 500, "new": "80"}))
    office.desk.deliver()
    home_view.publish(office.services, OWNER)
    waiting = office.ask("log").partition("Latest decisions")[0]
    for text in (waiting, office.ask("show 1"), shown(office.slack.homes[OWNER]), office.digest(hours=23)):
        assert 'edited by @U02 to {"new": "80"' in text
        assert " 95" not in text


def filled_in(value):
    typed = {"source": "a.example", "value": value, "schedule": "every hour", "select": "", "more": ""}
    values = {name: {name: {"value": text}} for name, text in typed.items()}
    return {"state": {"values": values | {"when": {"when": {"selected_option": {"value": "contains"}}}}}}


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ('"sale" or "85"', ("sale", "85")),
        ("“sale”, “R&D <b>”", ("sale", "R&D <b>")),
        ('"sold out" or sale', ("sold out", "sale")),
        ('"sale"', ("sale",)),
        ('"this or that"', ("this or that",)),
        ("sold out once", ("sold out once",)),
        ('27" monitor', ('27" monitor',)),
        ('the "best" offer', ('the "best" offer',)),
        ("it's Joe's, really", ("it's Joe's, really",)),
    ],
)
def test_the_form_reads_quoted_phrases_as_a_sentence_does(value, words):
    sentence = parse(watch_form.sentence(filled_in(value), OWNER), utcnow(), "UTC")
    assert sentence.clauses["condition"].words == words


@pytest.mark.parametrize("value", ["sale or offer", '"a" "b"', '"a" and "b"'])
def test_the_form_asks_again_where_the_words_could_mean_two_things(value):
    with pytest.raises(watch_form.Mistake) as mistake:
        watch_form.sentence(filled_in(value), OWNER)
    assert list(mistake.value.errors) == ["value"]


@pytest.mark.parametrize(
    ("clauses", "status", "result"),
    [
        ("", 200, "✅ active"),
        ("", 503, "answered 503"),
        ('select "p["', 200, "I did not set up a watch on"),
        ("then call nowhere", 200, "Nothing was set up"),
    ],
)
def test_home_shows_what_became_of_its_form(office, monkeypatch, clauses, status, result):
    for module in (home_view, handling):
        monkeypatch.setattr(module, "utcnow", office.clock)
    office.rounds.serve("<p>Hello</p>", status)
    text = f"{office.rounds.url} {clauses}"
    handling.handle(office.services, Command(key="form", user=OWNER, channel=OWNER, text=text, from_home=True))
    eventually(lambda: office.slack.homes.get(OWNER))
    office.run()
    eventually(lambda: result in shown(office.slack.homes[OWNER]))

    office.wait(hours=2)
    home_view.publish(office.services, OWNER)
    assert "I did not set up" not in shown(office.slack.homes[OWNER])


def test_a_freeze_lists_an_action_of_a_channel_that_the_admin_is_not_in_without_its_text(office):
    office.slack.add_user("U07", "admin", is_admin=True)
    hidden = office.desk.watch(channel="C02", name="Payroll")
    cards = [office.desk.propose(hidden, "Merger 4711"), office.desk.propose(office.desk.watch(), "95 euros")]
    for card in cards:
        office.desk.press(card)
    listed = office.ask("freeze", user="U07")
    assert all(card.proposal.id in listed for card in cards)
    assert "95 euros" in listed
    assert "Merger" not in listed
    assert "Payroll" not in listed


def test_home_says_that_a_waiting_card_is_frozen(office):
    office.desk.propose()
    office.desk.freeze()
    home_view.publish(office.services, OWNER)
    assert "Watchgate is frozen" in shown(office.slack.homes[OWNER])


def test_a_card_hides_the_key_in_its_endpoints_address(plain_desk):
    url = "https://hooks.example/catch/q7ZxK2mPv9LwT4nRb8YcJ3hD?api_key=hunter2"
    plain_desk.configure(url=url, effect="record", standing={"per_day": 2, "days": 7})
    plain_desk.propose()
    cards = plain_desk.deliver()
    assert [card.proposal.action.type for card in cards] == ["allow", "call"]
    for card in cards:
        assert "POST https://hooks.example/catch/…?api_key=…" in shown(draw_card(card).blocks)
        assert card.proposal.destination == f"POST {url}"
