"""When a watch moves, its new channel sees nothing from the source that it read before."""

import pytest

from bot import watches
from cli.retry import retry_dead_letters
from shared.tables.memory import update_memory, with_example
from shared.tables.queues import Outbox
from tests.support.bot import messages_of_kind
from tests.support.system import visible_text

pytestmark = pytest.mark.slow_after_first_case

SECRET = "Merger 4711"


def all_visible_text(bot, channel, messages):
    """Return all that a member of the channel can see, in its messages and through commands."""
    replies = [bot.command(command, user="U02") for command in ("show 1", "why 1", "memory 1", "log 1", "list")]
    return "\n".join([*replies, *(visible_text(message) for message in messages if message["channel"] == channel)])


@pytest.mark.parametrize("steps", [["{url} in <#C01>"], ["{url}", "in <#C01>"]])
@pytest.mark.parametrize("paused", [False, True])
def test_the_old_sources_findings_stay_in_the_old_channel(bot, steps, paused):
    site = bot.checker.site
    bot.command("digest daily")
    bot.command("digest daily", "C02")
    bot.command("quiet 9:00 to 20:00", "C02")
    bot.watch("", "C02", price=f"{SECRET} first")
    bot.change_price(f"{SECRET} held")
    bot.store_changes(1, f"{SECRET} waiting", outcome="waiting")
    bot.command(f'edit 1 then call shop ignore exactly "{SECRET} views: *"')
    bot.gate.propose(bot.services.gate.get_mandate(1), SECRET)
    with bot.db.write() as session:
        update_memory(session, 1, lambda memory: with_example(memory, SECRET, useful=True))
    site.price("/item", f"{SECRET} unseen")
    site.price("/public", 10)
    if paused:
        bot.command("pause 1")

    for step in steps:
        bot.wait(minutes=1)
        reply = bot.command(f"edit 1 {step.format(url=site.url('/public'))} then nothing")
    assert "stays with the old channel" in reply
    assert SECRET not in all_visible_text(bot, "C01", [])

    bot.command("resume 1")
    messages = bot.run() + bot.change_price(9, "/public")
    bot.wait(hours=20)
    messages += bot.run()
    public = all_visible_text(bot, "C01", messages)
    assert SECRET not in public
    assert "10 → 9" in public
    private = visible_text([message for message in messages if message["channel"] == "C02"])
    assert f"{SECRET} held" in private
    assert f"{SECRET} waiting" in private


def test_a_move_with_the_same_source_keeps_the_history(bot):
    bot.watch("", "C02")
    bot.change_price(95)
    bot.wait(minutes=1)
    bot.command("edit 1 in <#C01>")
    assert "120 → 95" in bot.command("why 1")


def test_a_check_that_runs_during_a_move_does_not_leak_the_old_source(bot, monkeypatch):
    bot.watch("", "C02")
    bot.checker.site.price("/item", SECRET)
    bot.checker.site.price("/public", 10)
    bot.wait(hours=2)
    edit = watches.update_watch
    messages = []

    def check_first(*arguments):
        messages.extend(bot.run())
        return edit(*arguments)

    monkeypatch.setattr(watches, "update_watch", check_first)
    bot.command(f"edit 1 {bot.checker.site.url('/public')} in <#C01>")
    public = all_visible_text(bot, "C01", messages + bot.run())
    assert SECRET not in public
    assert "Now watching" in public


def move_with_a_new_source(bot):
    bot.wait(minutes=1)
    bot.command(f"edit 1 {bot.checker.site.price('/public', 10)} in <#C01>")
    bot.wait(minutes=1)
    return bot.services.gate.get_mandate(1)


def deliver_gate_messages(bot):
    for _ in range(6):
        bot.gate_messages.drain_gate_messages(wait=0)
    return bot.slack.messages()


def test_an_undelivered_gate_notice_goes_to_the_old_channel(bot):
    bot.watch("then call shop", "C02")
    assert bot.gate.submit_draft(bot.services.gate.get_mandate(1), SECRET, action=None).outcome == "refused"
    move_with_a_new_source(bot)
    assert [message["channel"] for message in deliver_gate_messages(bot) if SECRET in visible_text(message)] == ["C02"]


def test_a_card_for_an_archived_old_channel_goes_to_the_owner_and_delays_no_new_card(bot):
    bot.watch("then call shop", "C02")
    bot.slack.channels["C02"].archived = True
    bot.gate.propose(bot.services.gate.get_mandate(1), SECRET)
    bot.gate.propose(move_with_a_new_source(bot), "9")
    cards = {
        SECRET in visible_text(card): card["channel"] for card in messages_of_kind("card", deliver_gate_messages(bot))
    }
    assert cards[False] == "C01"
    assert cards[True].startswith("D")


@pytest.mark.parametrize("outcome", [None, "unknown"])
def test_an_approved_action_on_the_old_source_is_not_in_the_new_channels_digest(bot, outcome):
    bot.command("digest daily")
    bot.command("digest daily", "C02")
    bot.watch("then call shop", "C02")
    card = bot.gate.propose(bot.services.gate.get_mandate(1), SECRET)
    if outcome:
        bot.gate.approve_and_execute(card, outcome)
    else:
        bot.gate.press(card)
    move_with_a_new_source(bot)
    bot.wait(hours=23)
    digests = messages_of_kind("digest", bot.run())
    assert {digest["channel"]: SECRET in visible_text(digest) for digest in digests} == {"C01": False, "C02": True}


def test_another_part_of_the_same_page_counts_as_another_source(bot):
    def serve(secret):
        return bot.checker.site.serve("/item", f'<h1>Lamp</h1><p class="price">10</p><p class="plan">{secret}</p>')

    bot.command("digest daily")
    bot.command(f'{serve(SECRET)} select ".plan" then call shop', "C02")
    bot.run()
    bot.gate.approve_and_execute(bot.gate.propose(bot.services.gate.get_mandate(1), SECRET), "unknown")
    serve(f"{SECRET} unseen")
    bot.wait(minutes=1)
    bot.command('edit 1 select ".price" in <#C01>')
    messages = bot.run()
    bot.wait(hours=23)
    public = all_visible_text(bot, "C01", messages + bot.run() + deliver_gate_messages(bot))
    assert "Now watching" in public
    assert SECRET not in public


def test_a_dead_letter_that_is_replayed_after_the_move_goes_to_the_old_channel(bot):
    bot.watch("", "C02")
    bot.checker.site.price("/item", SECRET)
    bot.wait(hours=2)
    bot.checker.run()
    with bot.db.write() as session:
        session.get_one(Outbox, 2).sqlmodel_update({"due_at": None, "error": "UserError"})
    move_with_a_new_source(bot)
    assert retry_dead_letters(bot.db, ["message-2"], False, bot.now) == 0
    assert [message["channel"] for message in bot.run() if SECRET in visible_text(message)] == ["C02"]
