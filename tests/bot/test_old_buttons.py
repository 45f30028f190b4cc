"""A button on an old message undoes nothing that was done since."""

import pytest

from bot import commands
from bot.inbox import Command
from shared.errors import Problem
from tests.support.desk import OWNER
from tests.support.team import shown


def press(office, message, text):
    pressed = {"pressed": True, "message_at": float(message["ts"])}
    command = Command(key=f"p{next(office.keys)}", user=OWNER, channel="C01", text=text, **pressed)
    answer = shown(commands.handle(office.services, command).blocks)
    office.wait(minutes=1)
    return answer


def alert(office, clauses=""):
    office.watch(clauses)
    [message] = office.change(95)
    office.wait(minutes=1)
    return message


@pytest.mark.parametrize("later", ["pause 1", "snooze 1 3 days"])
def test_snooze_neither_ends_a_pause_nor_shortens_a_snooze(office, later):
    message = alert(office)
    office.ask(later)
    until = office.rounds.row.next_check_at
    with pytest.raises(Problem, match="If you do want that, type `/watch snooze 1 1h`"):
        press(office, message, "snooze 1 1h")
    assert office.rounds.row.next_check_at == until


def test_snooze_lengthens_a_snooze(office):
    message = alert(office)
    office.ask("snooze 1 10m")
    assert "Snoozed" in press(office, message, "snooze 1 1h")


@pytest.mark.parametrize(
    ("button", "later"),
    [
        ("edit 1 when drops below 100", "edit 1 to 50"),
        ("edit 1 when drops below 100", "edit 1 then call shop"),
        ("edit 1 https://a.example/feed", "edit 1 https://b.example"),
        ('edit 1 ignore "Updated *"', 'edit 1 select "h1"'),
        ("edit 1 when below 90 every 10m", "edit 1 every 5m"),
        ("anyway edit 1 in <#C01>", "edit 1 in dm"),
        ("delete 1", "edit 1 every 5m"),
    ],
)
def test_a_button_is_refused_after_an_edit_that_it_would_undo(office, button, later):
    message = alert(office, "when below 100")
    office.ask(later)
    edited = office.services.gate.mandate(1)
    with pytest.raises(Problem, match="was edited after this message was posted"):
        press(office, message, button)
    assert office.services.gate.mandate(1) == edited


def test_an_unrelated_edit_leaves_it_valid(office):
    message = alert(office, "when below 100")
    office.ask("edit 1 every 5m named Lamp")
    assert "Changed #1 Lamp" in press(office, message, "edit 1 when drops below 100")
    with pytest.raises(Problem, match="already set up that way"):
        press(office, message, "edit 1 when drops below 100")


def test_each_ignore_button_of_an_alert_works_until_its_rule_is_removed(office):
    message = alert(office)
    press(office, message, 'edit 1 ignore "Updated *"')
    press(office, message, 'edit 1 ignore "* views"')
    assert len(office.rounds.row.spec.ignore) == 2
    office.ask("edit 1 no ignore")
    with pytest.raises(Problem, match="was edited after"):
        press(office, message, 'edit 1 ignore "Updated *"')


def test_the_offer_of_a_digest_does_not_replace_one_that_was_set_since(office):
    message = alert(office)
    office.ask("digest fridays 16:00")
    with pytest.raises(Problem, match="already set up: every Friday at 16:00"):
        press(office, message, "digest daily")


@pytest.mark.parametrize("button", ["snooze 1 1h", "delete 1"])
def test_a_button_from_before_a_restore_does_not_reach_the_watch_that_got_its_number(office, button):
    message_of_the_lost_watch = {"ts": str(office.now.timestamp())}
    office.wait(minutes=10)
    alert(office)
    with pytest.raises(Problem, match="about an earlier #1"):
        press(office, message_of_the_lost_watch, button)
    assert office.rounds.row.state == "active"
