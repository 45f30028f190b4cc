"""Quiet hours, on a clock that the tests control."""

from datetime import UTC, datetime, time

import pytest

from bot.delivery.quiet_hours import quiet_hours_end
from shared.errors import UserError
from shared.jobs.outbox import Alert, AlertVerdict
from shared.reading.changes import Change
from shared.tables.digests import DailyHours
from tests.support.system import visible_text
from worker.checks.enqueue import enqueue_outgoing


def queue_judged_alert(bot, text, urgent):
    verdict = AlertVerdict(row=1, reason="Because.", urgent=urgent, unsure=False)
    with bot.db.write() as session:
        alert = Alert(changes=[Change(kind="appeared", new=text)], judged=[verdict])
        enqueue_outgoing(session, 1, text, [alert], [], bot.now)


def test_alerts_wait_for_the_morning_in_order_and_an_urgent_one_passes_them(any_db_bot):
    bot = any_db_bot
    bot.watch()
    bot.command("quiet 22:00 to 7:00")
    assert len(bot.change_price(110, hours=11)) == 1  # at 21:00
    assert bot.change_price(100) == []
    assert bot.change_price(90) == []
    queue_judged_alert(bot, "Fire", urgent=True)
    queue_judged_alert(bot, "Routine", urgent=False)
    [urgent] = bot.deliver()
    assert "Fire" in visible_text(urgent)

    bot.restart()
    morning = [visible_text(message) for message in bot.change_price(80, hours=6)]
    assert [text.splitlines()[1] for text in morning] == ["110 → 100", "100 → 90", "Routine", "90 → 80"]
    assert "From Mon 22 Mar 23:00 CET, and held back" in morning[0]
    assert "held back" not in morning[3]


def test_pings_outage_alerts_and_other_channels_are_not_held(bot):
    bot.command("quiet 9:00 to 17:00")
    for clauses, channel in (("", "C01"), ("ping <@U02>", "C01"), ('when not "120"', "C01"), ("", "C02")):
        bot.watch(clauses, channel)
    assert len(bot.slack.messages()) == 4  # the confirmations
    assert sorted(visible_text(message)[2:4] for message in bot.change_price(95)) == ["#2", "#3", "#4"]


def test_a_watch_ends_on_time_although_its_notice_is_held(bot):
    bot.watch("once")
    bot.command("quiet 9:00 to 17:00")
    assert bot.change_price(95) == []
    assert bot.services.gate.get_mandate(1).active is False
    bot.command("quiet 9:00 to 11:00")
    assert [visible_text(message)[0] for message in bot.deliver()] == ["🔔", "🏁"]


@pytest.mark.parametrize(
    ("end", "now", "until"),
    [
        (time(7), datetime(2027, 3, 27, 20, 59, tzinfo=UTC), None),
        (time(7), datetime(2027, 3, 27, 21, tzinfo=UTC), datetime(2027, 3, 28, 5, tzinfo=UTC)),
        (time(7), datetime(2027, 3, 28, 5, tzinfo=UTC), None),
        (time(2, 30), datetime(2027, 3, 28, 0, tzinfo=UTC), datetime(2027, 3, 28, 1, tzinfo=UTC)),  # 02:30 is skipped
        (time(2, 30), datetime(2027, 10, 31, 1, 15, tzinfo=UTC), None),  # the second 02:15
    ],
)
def test_quiet_hours_follow_daylight_saving_changes(end, now, until):
    assert quiet_hours_end(DailyHours(start=time(22), end=end, zone="Europe/Berlin"), now) == until


def test_hours_are_read_as_typed(bot):
    for arguments in ("22:00 to 7:00", "10pm-7am", "from 22 until 7", "hours 22:00 – 07:00.", "between 10 PM and 7 AM"):
        assert "Quiet hours in #C01 are from 22:00 to 07:00, Europe/Berlin time" in bot.command(f"quiet {arguments}")
    assert "Quiet hours in #C02 are from 22:00 to 07:00, Etc/GMT+5 time" in bot.command("quiet 22-7 UTC-5 in #leads")
    for arguments in ("22:00", "at night", "7 to 7", "22 to 25", "22 to 7 on weekends"):
        with pytest.raises(UserError):
            bot.command(f"quiet {arguments}")
    assert "from 22:00 to 07:00, Europe/Berlin" in bot.command("quiet")
