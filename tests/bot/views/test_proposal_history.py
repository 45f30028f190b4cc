"""What `/watch log`, `/watch show` and the Home tab show of proposals, and how the watch form is read."""

import json

import pytest

from bot.commands.inbox import Command
from bot.grammar.parser import parse_sentence
from bot.listeners import dispatch, home
from bot.views import forms
from bot.views.cards import render_card
from shared.values import utcnow
from tests.support.gate import APPROVER, OWNER
from tests.support.system import visible_text
from tests.support.waiting import eventually


def test_the_log_lists_a_withdrawn_card(bot):
    mandate = bot.gate.watch()
    bot.gate.propose(mandate)
    bot.gate.withdraw(mandate)
    assert "Withdrawn" in bot.command("log 1")


def test_an_edited_proposal_shows_what_will_be_sent_and_who_edited_it(bot):
    bot.command("digest daily")
    card = bot.gate.propose(bot.gate.watch(), "95")
    bot.gate.press(card, APPROVER, "edit", json.dumps({"source": "x" * 500, "new": "80"}))
    bot.gate.deliver()
    home.publish_home_tab(bot.services, OWNER)
    waiting = bot.command("log").partition("Latest decisions")[0]
    for text in (waiting, bot.command("show 1"), visible_text(bot.slack.homes[OWNER]), bot.digest(hours=23)):
        assert 'edited by @U02 to {"new": "80"' in text
        assert " 95" not in text


def submitted_form(value):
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
    sentence = parse_sentence(forms.sentence_from_form(submitted_form(value), OWNER), utcnow(), "UTC")
    assert sentence.clauses["condition"].words == words


@pytest.mark.parametrize("value", ["sale or offer", '"a" "b"', '"a" and "b"'])
def test_the_form_refuses_ambiguous_phrases(value):
    with pytest.raises(forms.FormError) as raised:
        forms.sentence_from_form(submitted_form(value), OWNER)
    assert list(raised.value.errors) == ["value"]


@pytest.mark.parametrize(
    ("clauses", "status", "result"),
    [
        ("", 200, "✅ active"),
        ("", 503, "answered 503"),
        ('select "p["', 200, "I did not set up a watch on"),
        ("then call nowhere", 200, "Nothing was set up"),
    ],
)
def test_home_shows_the_result_of_its_form(bot, monkeypatch, clauses, status, result):
    for module in (home, dispatch):
        monkeypatch.setattr(module, "utcnow", bot.clock)
    bot.checker.serve("<p>Hello</p>", status)
    text = f"{bot.checker.url} {clauses}"
    dispatch.dispatch_command(bot.services, Command(key="form", user=OWNER, channel=OWNER, text=text, from_home=True))
    eventually(lambda: bot.slack.homes.get(OWNER))
    bot.run()
    eventually(lambda: result in visible_text(bot.slack.homes[OWNER]))

    bot.wait(hours=2)
    home.publish_home_tab(bot.services, OWNER)
    assert "I did not set up" not in visible_text(bot.slack.homes[OWNER])


def test_a_freeze_hides_the_text_of_actions_in_channels_that_the_admin_is_not_in(bot):
    bot.slack.add_user("U07", "admin", is_admin=True)
    hidden = bot.gate.watch(channel="C02", name="Payroll")
    cards = [bot.gate.propose(hidden, "Merger 4711"), bot.gate.propose(bot.gate.watch(), "95 euros")]
    for card in cards:
        bot.gate.press(card)
    listed = bot.command("freeze", user="U07")
    assert all(card.proposal.id in listed for card in cards)
    assert "95 euros" in listed
    assert "Merger" not in listed
    assert "Payroll" not in listed


def test_home_says_that_a_waiting_card_is_frozen(bot):
    bot.gate.propose()
    bot.gate.freeze()
    home.publish_home_tab(bot.services, OWNER)
    assert "Watchgate is frozen" in visible_text(bot.slack.homes[OWNER])


def test_a_card_hides_the_key_in_its_endpoints_url(sqlite_gate):
    url = "https://hooks.example/catch/q7ZxK2mPv9LwT4nRb8YcJ3hD?api_key=hunter2"
    sqlite_gate.configure(url=url, effect="record", standing={"per_day": 2, "days": 7})
    sqlite_gate.propose()
    cards = sqlite_gate.deliver()
    assert [card.proposal.action.type for card in cards] == ["allow", "call"]
    for card in cards:
        assert "POST https://hooks.example/catch/…?api_key=…" in visible_text(render_card(card).blocks)
        assert card.proposal.destination == f"POST {url}"


def test_a_cards_footer_labels_the_proposal_id_and_its_hash(sqlite_gate):
    card = sqlite_gate.propose()
    [footer] = render_card(card).blocks[-1]["elements"]
    assert footer["text"] == f"Proposal `{card.proposal.id}` · hash `{card.proposal.digest[:16]}`"
