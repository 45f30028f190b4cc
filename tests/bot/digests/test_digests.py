"""Building and posting digests, on a clock that the tests control."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import sqlalchemy as sa

from bot.digests import builder
from bot.digests.views import MAX_MESSAGE_SIZE
from cli.backups.reconcile import align_main_database
from gate import queries
from shared.errors import UserError
from shared.reading.changes import Change, Verdict
from shared.tables.digests import DigestMessage, DigestRow
from shared.tables.queues import Heartbeat, LlmJob
from shared.tables.spending import ModelCall
from shared.tables.watches import Watch
from tests.support.bot import messages_of_kind
from tests.support.system import visible_text


def test_a_week_with_an_outage_and_a_clock_change_has_each_change_in_one_digest(any_db_bot):
    bot = any_db_bot
    digests = []
    bot.watch("in digest every 6h")
    prices = {"Mon 14": 110, "Tue 14": 100, "Thu 14": 90, "Sun 14": 80}
    while bot.now.day < 30:
        bot.wait(hours=1)
        if price := prices.pop(f"{bot.now:%a %H}", None):
            bot.checker.site.price("/item", price)
        if f"{bot.now:%d %H}" == "25 12":
            bot.wait(hours=48, offline=True)
            bot.checker.site.price("/item", 90)
            bot.restart()
        digests += [(f"{bot.now:%a %H}", visible_text(message)) for message in bot.run()]

    times, texts = zip(*digests, strict=True)
    assert times == ("Tue 08", "Wed 08", "Thu 08", "Sat 12", "Sun 07", "Mon 07")  # in UTC
    changes = [re.findall(r"\d+ → \d+", text) for text in texts]
    assert changes == [["120 → 110"], ["110 → 100"], [], ["100 → 90"], [], ["90 → 80"]]
    uneventful = r"☀️ Digest: nothing to report since Wed 24 Mar 09:00 CET\. 1 watch · .* 0 failed\.\s*"
    assert re.fullmatch(uneventful, texts[2])
    assert "Thu 25 Mar 09:00 CET to Sat 27 Mar 13:00 CET" in texts[3]
    assert "Watchgate was offline for 48 hours, from Thu 25 Mar 13:00 CET to Sat 27 Mar 13:00 CET" in texts[3]
    assert "about 7 missed" in texts[3]
    assert ["offline" in text for text in texts].count(True) == 1


def test_after_an_outage_the_digest_waits_briefly_for_the_overdue_checks(bot):
    bot.watch("in digest")
    bot.wait(days=2, offline=True)
    bot.restart()
    bot.digester.build_due()
    assert bot.deliver() == []
    bot.wait(minutes=2)
    bot.digester.build_due()
    assert "has been waiting for its check since Mon 22 Mar" in visible_text(bot.deliver())


def test_two_bots_and_an_uncertain_post_make_one_digest(any_db_bot):
    bot = any_db_bot
    bot.watch("in digest every 10m")
    bot.change_price(95, hours=22)
    first = bot.digester
    bot.restart()
    bot.wait(hours=1)
    bot.checker.run()
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda digester: digester.build_due(), [first, bot.digester] * 2))
    bot.slack.fail("chat.postMessage", "drop", after_effect=True)
    assert len(bot.deliver()) == 1
    bot.restart()
    assert bot.digest(minutes=5) == ""
    assert bot.checker.all_rows(DigestMessage) == []


def test_a_bot_that_dies_while_making_a_digest_loses_nothing(bot, monkeypatch):
    bot.watch("in digest")
    bot.change_price(95)
    with monkeypatch.context() as patch:
        patch.setattr(bot.pages, "put", lambda *_: 1 / 0)
        assert bot.digest(hours=21) == ""
    assert "120 → 95" in bot.digest(minutes=2)


def test_a_change_that_is_committed_late_appears_in_the_next_digest_and_none_appears_twice(any_db_bot):
    bot = any_db_bot
    bot.watch("in digest")
    bot.wait(hours=23)
    bot.store_changes(1, "Punctual")
    first = bot.digest()
    bot.store_changes(1, "Late", ago=timedelta(seconds=20))
    digests = [first, bot.digest(days=1), bot.digest(days=1)]
    assert [re.findall("Punctual|Late", message) for message in digests] == [["Punctual"], ["Late"], []]


@pytest.mark.slow
def test_5000_changes_fit_slacks_limits_and_each_is_there_once(bot):
    bot.watch("in digest")
    bot.watch("in digest", path="/other")
    bot.store_changes(1, *(f"Paper {number:04}" for number in range(4999)))
    bot.change_price(95, "/other")
    bot.wait(hours=21)
    first, *thread = bot.run()
    expected = ["5,000 changes", "120 → 95", "4,990 more in the thread", "Coverage"]
    assert re.findall("|".join(expected), visible_text(first)) == expected
    assert re.findall(r"Paper (\d+)", visible_text([first, *thread])) == [f"{number:04}" for number in range(4999)]
    assert {message["thread_ts"] for message in thread} == {first["ts"]}
    assert max(len(json.dumps(message["blocks"], separators=",:")) for message in (first, *thread)) < MAX_MESSAGE_SIZE


def test_only_changes_that_already_had_an_alert_are_cut_off_at_the_limit(bot, monkeypatch):
    monkeypatch.setattr("bot.digests.report.MAX_REPEATED_CHANGES", 20)
    bot.watch("in digest")
    bot.watch("in digest", path="/other")
    bot.store_changes(1, *(f"Paper {number:04}" for number in range(50)), outcome="told")
    bot.store_changes(1, *(f"Note {number:04}" for number in range(50)))
    bot.store_changes(2, "Rare", outcome="told")
    digest = bot.digest(hours=23)
    assert digest.count("Paper") == 19
    assert "has 31 more changes, already posted" in digest
    assert digest.count("Note") == 50
    assert digest.count("Rare") == 1


def test_a_digest_shows_only_what_was_found_while_the_gate_had_the_watch_in_its_channel(any_db_bot, monkeypatch):
    bot = any_db_bot
    monkeypatch.setattr(queries, "MANDATES_PER_PAGE", 2)
    for number, channel in enumerate(("C02", "C02", "C01", "C01", "C01"), 1):
        bot.watch("in digest", channel, f"/{number}")
    bot.wait(hours=1)
    for number, title in enumerate(("Secret", "Before", "Ended", "Fourth", "Fifth"), 1):
        bot.store_changes(number, title)
    bot.wait(hours=1)
    bot.command('edit 2 in <#C01> named "renamed"')
    bot.command("delete 3")
    bot.store_changes(2, "After")
    with bot.db.write() as session:  # as a worker could
        session.exec(sa.update(Watch).values(channel="C01"))
        session.add(DigestRow(channel="U02", next_at=bot.now, asked_at=bot.now))

    bot.wait(hours=21)
    digests = {message["channel"]: visible_text(message) for message in messages_of_kind("digest", bot.run())}
    titles = "Secret|Before|After|Ended|Fourth|Fifth"
    assert {channel: re.findall(titles, text) for channel, text in digests.items()} == {
        "C01": ["After", "Ended", "Fourth", "Fifth"],
        "C02": ["Secret", "Before"],
    }
    assert "ended Mon 22 Mar 12:00 CET: it was deleted" in digests["C01"]
    assert "posting to another channel" in digests["C02"]
    assert "renamed" not in digests["C02"]
    assert "nothing to report since Tue 23 Mar 09:00 CET. 3 watches" in bot.digest(days=1)


def test_a_page_that_the_bot_did_not_seal_is_not_posted(bot):
    with bot.db.write() as session:
        when = {"created_at": bot.now, "due_at": bot.now}
        session.add(DigestMessage(key="k", lane="k", channel="C01", sealed='{"blocks": []}', **when))
    assert bot.deliver() == []
    assert bot.checker.all_rows(DigestMessage) == []


def test_the_sections_appear_in_order_with_links_to_cards_and_every_problem(bot):
    bot.command("digest daily")
    bot.watch("when below 100 then call shop")
    bot.watch(path="/broken")
    bot.watch("in digest", path="/mail")
    bot.watch(path="/paused")
    bot.command("pause 4")
    bot.command("edit 3 named mail")
    bot.checker.site.serve("/broken", "Oops", 500)
    bot.change_price(110)
    mandate = bot.services.gate.get_mandate(1)
    bot.gate.approve_and_execute(bot.gate.propose(mandate, "99"))
    bot.gate.propose(mandate, "95")
    bot.gate.deliver()
    bot.store_changes(3, "Calm", verdict=Verdict(tell=True, reason="Routine.", confidence=0.4))
    bot.store_changes(3, "<!here> *R&D*", verdict=Verdict(tell=True, urgency="urgent", reason="Leaving.", confidence=1))
    bot.store_changes(3, "Spam", outcome="silent")
    bot.store_changes(3, "Later", "Latest", outcome="waiting", error="the budget is spent.")
    with bot.db.write() as session:
        call = {"owner": "U01", "purpose": "judge", "model": "m", "prompt_version": "1", "held_until": None}
        session.add_all([ModelCall(at=bot.now, watch_id=id_, cost=30_000, **call) for id_ in (3, 9)])
    bot.wait(hours=21)
    [digest] = messages_of_kind("digest", bot.run())
    expected = [
        "Waiting",
        "95",
        "Needs 1 approval",
        "2 changes",
        "🚨 <!here> *R&D*",
        "Leaving.",
        "Calm",
        "not sure",
        "Decisions and actions",
        "99",
        "Done Mon 22 Mar 12:00",
        "Coverage",
        "4 watches, #4 paused",
        "6 checks due, 4 done, 2 failed\n1 change filtered out · 1 judged not worth reporting · 2 not yet judged",
        "$0.03 spent",
        "could not be checked since Mon 22 Mar 12:00 CET",
        "500",
        "has 2 changes not yet judged, since Mon 22 Mar 12:00 CET: the budget is spent.",
    ]
    assert re.search(".*".join(map(re.escape, expected)), visible_text(digest), re.S), visible_text(digest)
    assert re.search(r"slack\.example/archives/C01/p20\b", json.dumps(digest))
    assert "here" not in bot.slack.pings
    assert "Decisions and actions" not in bot.digest(days=1)


def test_the_same_item_appears_once_and_different_items_are_not_merged(bot):
    bot.watch("in digest")
    bot.watch("in digest", path="/other")
    bot.change_price(110)
    bot.change_price(95)

    def article(title, link, item):
        return Change(kind="appeared", title=title, link=link, item=item)

    bot.store_changes(
        1, article("On RAG", "https://p.example/2701.1v1", "a"), article("On RAG", "https://p.example/2701.1v2", "b")
    )
    bot.store_changes(2, article("On  rag", "http://www.p.example/2701.1?utm_source=x", "c"))
    bot.store_changes(2, *(article("Degraded", "https://status.example", item) for item in "de"))
    bot.store_changes(
        2, *(Change(kind="appeared", title="Re: order", new=text, item="thread") for text in ("Hi", "Bye"))
    )
    bot.store_changes(
        2, *(Change(kind="edited", title="state", old=old, new=new) for old, new in (("up", "down"), ("down", "up")))
    )
    lines = bot.digest(hours=19).splitlines()
    assert [line for line in lines if re.search("→|RAG|rag |Degraded|Hi|Bye|state", line)] == [
        "120 → 95 (changed 2 times)",
        "On RAG (also in #2)",
        "Degraded",
        "Degraded",
        "Re: order: Hi",
        "Bye",
        "state: up, as before (changed 2 times)",
    ]


def test_digest_now_shows_the_current_period_and_leaves_it_open(bot):
    assert "so there is no digest" in bot.command("digest now")
    bot.watch()
    bot.change_price(110)
    bot.command("digest now")
    assert "120 → 110" in bot.digest(minutes=1)
    bot.command("digest daily")
    bot.change_price(95)
    bot.command("Digest NOW.")
    so_far = bot.digest()
    scheduled = bot.digest(hours=19)
    assert so_far.startswith("Digest so far,")
    assert "110 → 95" in so_far
    assert scheduled.startswith("Digest, Tuesday")
    assert "110 → 95" in scheduled


def test_turning_the_digest_off_loses_no_change(bot):
    assert "I set one up" in bot.watch("in digest")
    bot.change_price(95)
    refusal = bot.command("digest off")
    assert "`" not in refusal
    assert "/watch edit 1 not in digest" in refusal
    bot.command("edit 1 not in digest")
    assert "is off" in bot.command("digest off")
    assert "120 → 95" in bot.digest()
    assert bot.digest(days=3) == ""
    assert "I set one up" in bot.command("edit 1 in digest")


def test_a_digest_watch_restored_from_the_gate_gets_a_digest(bot):
    bot.checker.site.price("/item", 120)
    bot.gate.watch(then=None, source=bot.checker.site.url("/item"), digest=True, zone="Europe/Berlin")
    align_main_database(bot.gate.store, bot.db, bot.now)
    bot.wait(minutes=10)
    bot.run()
    bot.store_changes(1, "Early")
    assert "Early" in bot.digest(hours=23)


def test_while_a_channel_is_archived_digests_do_not_pile_up(bot):
    bot.watch("in digest")
    bot.slack.channels["C01"].archived = True
    for price in (110, 100, 90):
        bot.change_price(price, hours=24)
    assert "The digest in #C01 has not arrived: the channel is archived" in bot.command("why 1")
    bot.slack.channels["C01"].archived = False
    assert re.findall(r"\d+ → \d+", bot.digest(minutes=5) + bot.digest()) == ["120 → 110", "110 → 90"]


def test_a_model_that_does_not_answer_does_not_block_the_digest(bot, monkeypatch):
    monkeypatch.setattr(builder, "SUMMARY_TIMEOUT", 0.5)
    with bot.db.write() as session:
        session.add(Heartbeat(worker="slow", at=bot.now + timedelta(days=10_000), model="claude"))
    bot.watch('if "it matters" in digest')
    bot.store_changes(1, "Paper")
    digest = bot.digest(hours=23)
    assert "Paper" in digest
    assert "In short" not in digest
    assert bot.checker.all_rows(LlmJob) == []


def test_schedules_are_read_as_typed_and_spelled_out(bot):
    for arguments, expected in {
        "every weekday at 9am": "#C01 every weekday at 09:00, Europe/Berlin time",
        "mon-fri 8:30 CT in #leads": "#C02 every weekday at 08:30, America/Chicago time",
        "in <#C02|leads> fridays 4pm": "Fri 26 Mar 16:00 CET, Fri 2 Apr 16:00 CEST, Fri 9 Apr 16:00 CEST.",
        "weekly at 8 in dm": "a direct message to @U01 every Monday at 08:00",
        "": "#C01 every weekday at 09:00",
    }.items():
        assert expected in bot.command(f"digest {arguments}")
    for arguments, expected in {
        "every 2h": "needs a time of day",
        "soonish": "soonish",
        "daily in <#C02>": "not in",
    }.items():
        with pytest.raises(UserError, match=expected):
            bot.command(f"digest {arguments}", user="U02")


def test_only_a_channels_first_watch_offers_a_digest(bot):
    bot.watch()
    bot.watch(path="/other")
    first, second = bot.slack.messages()
    assert "Also send a digest" in visible_text(first)
    assert "Also send a digest" not in visible_text(second)
