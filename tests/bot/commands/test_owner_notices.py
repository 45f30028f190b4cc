"""Owners are notified when somebody else changes their watches or their channel's settings."""

import pytest

from bot.commands import router
from bot.commands.inbox import Command
from shared.errors import UserError
from shared.tables.watches import Watch
from tests.support.gate import APPROVER, OWNER
from tests.support.system import visible_text

pytestmark = pytest.mark.slow_after_first_case


def first_lines(messages, channel="C01"):
    return [visible_text(message).splitlines()[0] for message in messages if message["channel"] == channel]


@pytest.mark.parametrize(
    ("command", "notice"),
    [
        ("pause 1", "@U01: @U02 paused your watch #1 Lamp."),
        ("snooze 1 2h", "@U01: @U02 snoozed your watch #1 Lamp until Mon 22 Mar 12:00 CET."),
        ("delete 1", "@U01: @U02 deleted your watch #1 Lamp."),
        ("edit 1 when below 5", "@U01: @U02 edited your watch #1 Lamp."),
        ("edit 1 in dm", "@U01: @U02 moved your watch #1 Lamp to a direct message to @U01."),
        ("give 1 to me", "@U01: @U02 gave your watch #1 Lamp to @U02."),
        ("memory 1 clear", "@U01: @U02 cleared the memory of your watch #1 Lamp."),
        ("digest daily", "@U01: @U02 set this channel's digest to every day at 09:00, America/Chicago time."),
        ("quiet 0:00 to 23:00", "to 00:00–23:00, America/Chicago time."),
    ],
)
def test_a_teammates_command_is_announced_in_the_channel(bot, command, notice):
    bot.watch("named Lamp")
    bot.command(command, user=APPROVER)
    assert [text for text in first_lines(bot.run()) if text.endswith(notice)]


def test_undoing_is_announced_but_a_command_that_changes_nothing_is_not(bot):
    bot.watch("named Lamp")
    for command in ("pause 1", "digest daily", "quiet 22:00 to 7:00"):
        bot.command(command)
    assert bot.run() == []

    for command in ("resume 1", "digest off", "quiet off") * 2:
        bot.command(command, user=APPROVER)
    assert sorted(text.partition("@U02 ")[2] for text in first_lines(bot.run())) == [
        "resumed your watch #1 Lamp.",
        "turned off this channel's digest.",
        "turned off this channel's quiet hours.",
    ]


def test_several_watches_and_a_repeated_command_make_one_notice(any_db_bot):
    for name in ("Lamp", "Desk"):
        any_db_bot.watch(f"named {name}")
    for _ in range(2):
        router.handle_watch_command(
            any_db_bot.services, Command(key="same", user=APPROVER, channel="C01", text="pause 1, 2")
        )
    assert first_lines(any_db_bot.run()) == ["⏸ @U01: @U02 paused your watches #1 Lamp, #2."]


def test_an_owner_who_left_the_channel_gets_a_direct_message(bot):
    bot.watch("named Lamp")
    bot.slack.channels["C01"].members.remove(OWNER)
    bot.command("delete 1", user=APPROVER)
    [direct] = [message for message in bot.run() if message["channel"] != "C01"]
    assert "@U02 deleted your watch #1 Lamp" in visible_text(direct)


def test_a_notice_for_an_archived_channel_goes_to_the_owner(bot):
    bot.watch("named Lamp")
    bot.command("pause 1", user=APPROVER)
    bot.slack.channels["C01"].archived = True
    assert bot.run() == []
    bot.wait(minutes=1)
    [direct] = bot.run()
    assert direct["channel"].startswith("D")


@pytest.mark.parametrize(
    ("command", "hint"),
    [
        ("snooze 1 2", "`/watch snooze 1 2m` for 2 minutes, or `/watch snooze 1, 2` for watch #2 too"),
        ("pause 1 2", "Is 2 a time or a watch?"),
        ("snooze 1 2 30m", "`/watch snooze 1, 2 30m`"),
        ("snooze 1, 2 hours", "did not understand"),
        ("edit 1 2", "2"),
        ("give 1 2", "Say who gets it"),
    ],
)
def test_an_ambiguous_number_changes_nothing(bot, command, hint):
    bot.watch()
    bot.watch(path="/other")
    with pytest.raises(UserError) as refusal:
        bot.command(command)
    assert hint in str(refusal.value)
    assert [(watch.state, watch.version) for watch in bot.checker.all_rows(Watch)] == [("active", 1)] * 2


@pytest.mark.parametrize(
    ("command", "states"),
    [
        ("snooze 1, 2", ["paused", "paused"]),
        ("snooze #1 #2 30m", ["paused", "paused"]),
        ("snooze 1 2 hours", ["paused", "active"]),
        ("snooze 1, 2:30pm", ["paused", "active"]),
        ("delete 1 2", ["ended", "ended"]),
    ],
)
def test_unambiguous_numbers_are_accepted(bot, command, states):
    bot.watch()
    bot.watch(path="/other")
    bot.command(command)
    assert [watch.state for watch in bot.checker.all_rows(Watch)] == states
