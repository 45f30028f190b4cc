"""A recovery is told once, in the thread of the alert that reported it."""

import json
from datetime import timedelta

import pytest

from shared.jobs import queue
from tests.support.bot import messages_of_kind
from tests.support.system import visible_text

pytestmark = pytest.mark.slow_after_first_case


def read(bot, body, *status, hours=2):
    """Serve this body at the next check, and return the new messages in Slack."""
    bot.checker.serve(body, *status)
    bot.wait(hours=hours)
    return bot.run()


def watch(bot, clauses, body):
    bot.checker.serve(body)
    bot.command(f"{bot.checker.url} {clauses}")
    bot.run()


def is_quiet_reply(message, parent):
    return message.get("thread_ts") == parent["ts"] and message.get("subtype") != "thread_broadcast"


@pytest.mark.parametrize(
    ("clauses", "false", "true", "reading"),
    [
        ("when load > 5", '{"load": 2}', '{"load": 9}', "2"),
        ("when load < 5", '{"load": 7}', '{"load": 1}', "7"),
        ('when state is "red"', '{"state": "green"}', '{"state": "red"}', "green"),
        ('when gone "sold out"', "<p>Lamp</p><p>Sold out</p>", "<p>Lamp</p><p>Buy</p>", "Sold out"),
        ('when contains "sale"', "<p>Lamp at full price</p>", "<p>Lamp at sale price</p>", "Lamp at full price"),
        ('select ".book" when exists', "<p>Soon</p>", '<p class="book">Book</p>', "Not there"),
    ],
)
def test_each_firing_is_a_new_alert_with_a_quiet_recovery_in_its_thread(bot, clauses, false, true, reading):
    watch(bot, f"{clauses} ping <@U02>", false)
    for _ in range(2):
        [alert] = read(bot, true)
        assert "thread_ts" not in alert
        [recovery] = read(bot, false, hours=5)
        assert is_quiet_reply(recovery, alert)
        heading, _, now_reads = visible_text(recovery).partition("It now reads:")
        assert "no longer meets its condition after 5 hours" in heading
        assert reading in now_reads
        assert "U02" not in str(recovery["blocks"])
    assert "recovery · ✅ arrived" in bot.command("why 1")
    assert "the condition stopped holding" in bot.command("why 1")


def alerts_json(**states):
    return json.dumps({"alerts": [{"id": id_, "state": state} for id_, state in states.items()]})


def test_an_item_of_a_fetched_list_goes_under_the_alert_of_each_firing(bot):
    watch(bot, 'where state is "firing" when added', alerts_json(old="firing"))
    [first] = read(bot, alerts_json(old="firing", disk="firing", cpu="firing"))
    [gone] = read(bot, alerts_json(disk="resolved", cpu="firing"))
    assert is_quiet_reply(gone, first)
    assert "This item no longer matches after 2 hours" in visible_text(gone)
    assert "disk · state: resolved" in visible_text(gone)
    [second] = read(bot, alerts_json(disk="firing", cpu="firing"))
    assert "thread_ts" not in second
    cpu, disk = sorted(read(bot, alerts_json()), key=lambda message: message["thread_ts"])
    assert is_quiet_reply(cpu, first)
    assert "This item is gone after 6 hours" in visible_text(cpu)
    assert is_quiet_reply(disk, second)


def test_a_recovery_tells_items_that_are_gone_from_those_that_no_longer_match(bot):
    watch(bot, 'where state is "firing" when added', alerts_json())
    read(bot, alerts_json(disk="firing", cpu="firing"))
    text = visible_text(read(bot, alerts_json(disk="ok")))
    assert "These 2 items are gone or no longer match" in text
    assert "No longer matches: disk · state: ok" in text
    assert "No longer matches: cpu" not in text


def test_under_where_alone_a_removal_is_in_its_items_thread_and_in_the_channel(bot):
    watch(bot, 'where state is "failed"', alerts_json(old="failed"))
    [first] = read(bot, alerts_json(old="failed", a="failed"))
    assert "a · state: failed" in visible_text(first)
    [second] = read(bot, alerts_json(old="failed", a="failed", b="failed", c="failed"))
    rest, a, b = read(bot, alerts_json(a="ok", c="failed", d="failed"))
    assert "thread_ts" not in rest
    assert "d · state: failed" in visible_text(rest)
    assert "old · state: failed" in visible_text(rest)
    assert (a["thread_ts"], a["subtype"]) == (first["ts"], "thread_broadcast")
    assert "1 item no longer matches" in visible_text(a)
    assert "a · state: failed → state: ok" in visible_text(a)
    assert (b["thread_ts"], b["subtype"]) == (second["ts"], "thread_broadcast")
    assert "1 item removed" in visible_text(b)
    [c] = read(bot, alerts_json(c="ok", d="failed"))
    assert (c["thread_ts"], c["subtype"]) == (second["ts"], "thread_broadcast")


def test_removals_from_many_threads_stay_in_one_alert(bot):
    watch(bot, 'where state is "failed"', alerts_json())
    for count in range(1, 7):
        read(bot, alerts_json(**dict.fromkeys("abcdef"[:count], "failed")))
    [alert] = read(bot, alerts_json())
    assert "thread_ts" not in alert
    assert "6 items removed" in visible_text(alert)


def test_the_end_of_an_outage_is_also_shown_in_the_channel(bot):
    watch(bot, "when down", "<p>Fine</p>")
    [alert] = read(bot, "Broken", 503)
    [recovery] = read(bot, "<p>Fine</p>")
    assert recovery["thread_ts"] == alert["ts"]
    assert not is_quiet_reply(recovery, alert)
    assert "is OK again after 2 hours" in visible_text(recovery)


@pytest.mark.parametrize(
    ("clauses", "loads"),
    [
        ("when load > 5", [9, 2]),
        ("when load != 2", [9, 2]),
        ("when load > 5 in digest", [2, 9, 2]),
        ("when load != 2 in digest", [2, 9, 2]),
        ("when load > 5 for at least 1d", [2, 9, 2]),
    ],
)
def test_what_had_no_alert_has_no_recovery(bot, clauses, loads):
    watch(bot, clauses, f'{{"load": {loads[0]}}}')
    assert [read(bot, f'{{"load": {load}}}') for load in loads[1:]] == [[]] * len(loads[1:])


def test_a_condition_that_an_edit_made_true_has_no_recovery_under_an_earlier_alert(bot):
    watch(bot, "when load > 5", '{"load": 2}')
    read(bot, '{"load": 9}')
    for limit in (20, 6):
        bot.command(f"edit 1 when load > {limit}")
        bot.run()
    assert read(bot, '{"load": 2}') == []


def test_a_watch_that_alerts_once_tells_no_recovery(bot):
    watch(bot, "when load > 5 once", '{"load": 2}')
    read(bot, '{"load": 9}')
    assert read(bot, '{"load": 2}') == []


def test_after_quiet_hours_the_recovery_follows_its_alert(bot):
    watch(bot, "when load > 5", '{"load": 2}')
    bot.command("quiet 11:00 to 20:00")
    assert read(bot, '{"load": 9}') + read(bot, '{"load": 2}') == []
    alert, recovery = read(bot, '{"load": 2}', hours=8)
    assert is_quiet_reply(recovery, alert)
    assert "after 2 hours" in visible_text(recovery)


@pytest.mark.parametrize(("condition", "channels"), [("load > 5", []), ("load != 2", ["C02"])])
def test_after_a_move_the_old_channel_hears_nothing_and_the_new_one_only_of_an_outage(bot, condition, channels):
    watch(bot, f"when {condition}", '{"load": 2}')
    read(bot, '{"load": 9}')
    bot.command("edit 1 in <#C02>")
    bot.run()
    assert [(message["channel"], message.get("thread_ts")) for message in read(bot, '{"load": 2}')] == [
        (channel, None) for channel in channels
    ]
    assert bot.command("why 1").count("recovery ·") == len(channels)


def test_flapping_replaces_recoveries_with_its_summary(bot):
    watch(bot, "when load > 5 every 1m", '{"load": 2}')
    texts = [visible_text(read(bot, f'{{"load": {load}}}', hours=0.05)) for load in [9, 2] * 4]
    assert ["no longer meets" in text for text in texts[1::2]] == [True, True, False, False]
    assert "has settled" in visible_text(read(bot, '{"load": 2}', hours=0.5))


def test_a_recovery_is_not_repeated_after_a_crash(bot, monkeypatch):
    watch(bot, "when load > 5", '{"load": 2}')
    [alert] = read(bot, '{"load": 9}')
    with monkeypatch.context() as crash:
        crash.setattr(bot.deliverer, "_store_outcomes", lambda _: None)
        [recovery] = read(bot, '{"load": 2}')
    bot.wait(seconds=(queue.LEASE_DURATION + timedelta(seconds=1)).seconds)
    assert bot.deliver() == []
    assert is_quiet_reply(recovery, alert)
    assert len(messages_of_kind("alert", bot.slack.messages())) == 1
    assert "recovery · ✅ arrived" in bot.command("why 1")


def test_with_where_alone_an_alert_says_that_an_item_was_removed(bot):
    watch(bot, 'where state is "firing"', alerts_json(disk="firing"))
    assert "1 item removed" in visible_text(read(bot, alerts_json()))


def digest_after(bot, clauses, first, *bodies):
    watch(bot, f"{clauses} in digest", first)
    for body in bodies:
        assert read(bot, body) == []
    bot.command("digest now")
    return " ".join(visible_text(bot.run()).split())


@pytest.mark.parametrize(
    ("condition", "words"), [("load > 5", "No longer meets its condition"), ("load != 2", "OK again")]
)
def test_a_digest_lists_the_recovery_after_the_change(bot, condition, words):
    digest = digest_after(bot, f"when {condition}", *(f'{{"load": {load}}}' for load in (2, 9, 2)))
    assert digest.index("2 → 9") < digest.index(words)
    assert digest.count(words) == 1


def test_a_digest_lists_the_going_only_of_items_that_it_was_given(bot):
    both = alerts_json(earlier="firing", disk="firing")
    digest = digest_after(bot, 'where state is "firing" when added', alerts_json(earlier="firing"), both, alerts_json())
    assert "disk · state: firing (gone)" in digest
    assert "earlier" not in digest
