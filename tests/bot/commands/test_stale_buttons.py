"""A button on an old message never undoes a later change."""

import pytest

from bot.commands import router
from bot.commands.inbox import Command
from shared.errors import UserError
from tests.support.gate import OWNER
from tests.support.system import visible_text

pytestmark = pytest.mark.slow_after_first_case


def press(bot, message, text):
    pressed = {"pressed": True, "message_at": float(message["ts"])}
    command = Command(key=f"p{next(bot.keys)}", user=OWNER, channel="C01", text=text, **pressed)
    reply = visible_text(router.handle_watch_command(bot.services, command).blocks)
    bot.wait(minutes=1)
    return reply


def post_alert(bot, clauses=""):
    bot.watch(clauses)
    [message] = bot.change_price(95)
    bot.wait(minutes=1)
    return message


@pytest.mark.parametrize("later_command", ["pause 1", "snooze 1 3 days"])
def test_snooze_neither_ends_a_pause_nor_shortens_a_snooze(bot, later_command):
    message = post_alert(bot)
    bot.command(later_command)
    until = bot.checker.watch_row.next_check_at
    with pytest.raises(UserError, match="If you do want that, type `/watch snooze 1 1h`"):
        press(bot, message, "snooze 1 1h")
    assert bot.checker.watch_row.next_check_at == until


def test_snooze_lengthens_a_snooze(bot):
    message = post_alert(bot)
    bot.command("snooze 1 10m")
    assert "Snoozed" in press(bot, message, "snooze 1 1h")


@pytest.mark.parametrize(
    ("button", "later_command"),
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
def test_a_button_is_refused_after_an_edit_that_it_would_undo(bot, button, later_command):
    message = post_alert(bot, "when below 100")
    bot.command(later_command)
    edited = bot.services.gate.get_mandate(1)
    with pytest.raises(UserError, match="was edited after this message was posted"):
        press(bot, message, button)
    assert bot.services.gate.get_mandate(1) == edited


def test_an_unrelated_edit_leaves_a_button_valid(bot):
    message = post_alert(bot, "when below 100")
    bot.command("edit 1 every 5m named Lamp")
    assert "Changed #1 Lamp" in press(bot, message, "edit 1 when drops below 100")
    with pytest.raises(UserError, match="already set up that way"):
        press(bot, message, "edit 1 when drops below 100")


def test_each_ignore_button_of_an_alert_works_until_its_rule_is_removed(bot):
    message = post_alert(bot)
    press(bot, message, 'edit 1 ignore "Updated *"')
    press(bot, message, 'edit 1 ignore "* views"')
    assert len(bot.checker.watch_row.spec.ignore) == 2
    bot.command("edit 1 no ignore")
    with pytest.raises(UserError, match="was edited after"):
        press(bot, message, 'edit 1 ignore "Updated *"')


def test_the_offer_of_a_digest_does_not_replace_one_that_was_set_since(bot):
    message = post_alert(bot)
    bot.command("digest fridays 16:00")
    with pytest.raises(UserError, match="already set up: every Friday at 16:00"):
        press(bot, message, "digest daily")


@pytest.mark.parametrize("button", ["snooze 1 1h", "delete 1"])
def test_a_button_from_before_a_restore_does_not_affect_a_new_watch_with_the_same_number(bot, button):
    message_of_the_lost_watch = {"ts": str(bot.now.timestamp())}
    bot.wait(minutes=10)
    post_alert(bot)
    with pytest.raises(UserError, match="about an earlier #1"):
        press(bot, message_of_the_lost_watch, button)
    assert bot.checker.watch_row.state == "active"
