"""Digests on a passed-in clock."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import sqlalchemy as sa

from bot import watches
from bot.digests import making
from bot.digests.drawing.paging import ROOM
from gate import periods
from shared.changes import Change, Verdict
from shared.errors import Problem
from shared.tables import Errand, Heartbeat, Watch
from shared.tables.calls import ModelCall
from shared.tables.digests import Digest, DigestPage
from tests.support.office import of_kind
from tests.support.team import shown


def test_a_week_with_an_outage_and_a_clock_change_has_each_change_in_one_digest(any_office):
    office, digests = any_office, []
    office.watch("in digest every 6h")
    prices = {"Mon 14": 110, "Tue 14": 100, "Thu 14": 90, "Sun 14": 80}
    while office.now.day < 30:
        office.wait(hours=1)
        if price := prices.pop(f"{office.now:%a %H}", None):
            office.rounds.site.price("/item", price)
        if f"{office.now:%d %H}" == "25 12":
            office.wait(hours=48, offline=True)
            office.rounds.site.price("/item", 90)
            office.restart()
        digests += [(f"{office.now:%a %H}", shown(one)) for one in office.run()]

    times, texts = zip(*digests, strict=True)
    assert times == ("Tue 08", "Wed 08", "Thu 08", "Sat 12", "Sun 07", "Mon 07")  # in UTC
    assert [re.findall(r"\d+ → \d+", text) for text in texts] == [
        *(["120 → 110"], ["110 → 100"], [], ["100 → 90"], [], ["90 → 80"])
    ]
    assert re.fullmatch(r"☀️ Digest: nothing to tell since Wed 24 Mar 09:00 CET\. 1 watch · .* 0 failed\.\s*", texts[2])
    assert "Thu 25 Mar 09:00 CET to Sat 27 Mar 13:00 CET" in texts[3]
    assert "Watchgate was offline for 48 hours, from Thu 25 Mar 13:00 CET to Sat 27 Mar 13:00 CET" in texts[3]
    assert "about 7 missed" in texts[3]
    assert ["offline" in text for text in texts].count(True) == 1


def test_after_an_outage_the_digest_waits_a_little_for_the_checks_that_make_up_for_it(office):
    office.watch("in digest")
    office.wait(days=2, offline=True)
    office.restart()
    office.digester.make_due()
    assert office.deliver() == []
    office.wait(minutes=2)
    office.digester.make_due()
    assert "has been waiting for its check since Mon 22 Mar" in shown(office.deliver())


def test_two_bots_and_an_uncertain_post_make_one_digest(any_office):
    office = any_office
    office.watch("in digest every 10m")
    office.change(95, hours=22)
    first = office.digester
    office.restart()
    office.wait(hours=1)
    office.rounds.run()
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda bot: bot.make_due(), [first, office.digester] * 2))
    office.slack.fail("chat.postMessage", "drop", after_effect=True)
    assert len(office.deliver()) == 1
    office.restart()
    assert (office.digest(minutes=5), office.rounds.all(DigestPage)) == ("", [])


def test_a_bot_that_dies_while_making_a_digest_loses_nothing(office, monkeypatch):
    office.watch("in digest")
    office.change(95)
    with monkeypatch.context() as patch:
        patch.setattr(office.pages, "put", lambda *_: 1 / 0)
        assert office.digest(hours=21) == ""
    assert "120 → 95" in office.digest(minutes=2)


def test_a_change_that_is_committed_late_stands_in_the_next_digest_and_no_other_twice(any_office):
    office = any_office
    office.watch("in digest")
    office.wait(hours=23)
    office.found(1, "Punctual")
    first = office.digest()
    office.found(1, "Late", ago=timedelta(seconds=20))
    digests = [first, office.digest(days=1), office.digest(days=1)]
    assert [re.findall("Punctual|Late", one) for one in digests] == [["Punctual"], ["Late"], []]


def test_5000_changes_fit_slacks_limits_and_each_is_there_once(office):
    office.watch("in digest")
    office.watch("in digest", path="/other")
    office.found(1, *(f"Paper {number:04}" for number in range(4999)))
    office.change(95, "/other")
    office.wait(hours=21)
    first, *thread = office.run()
    assert re.findall(r"5,000 changes|120 → 95|4,990 more in the thread|Coverage", shown(first)) == [
        *("5,000 changes", "120 → 95", "4,990 more in the thread", "Coverage")
    ]
    assert re.findall(r"Paper (\d+)", shown([first, *thread])) == [f"{number:04}" for number in range(4999)]
    assert {one["thread_ts"] for one in thread} == {first["ts"]}
    assert max(len(json.dumps(one["blocks"], separators=",:")) for one in (first, *thread)) < ROOM


def test_past_the_limit_only_changes_that_had_an_alert_are_counted(office, monkeypatch):
    monkeypatch.setattr("bot.digests.gathering.MOST_REPEATED", 20)
    office.watch("in digest")
    office.watch("in digest", path="/other")
    office.found(1, *(f"Paper {number:04}" for number in range(50)), fate="told")
    office.found(1, *(f"Note {number:04}" for number in range(50)))
    office.found(2, "Rare", fate="told")
    digest = office.digest(hours=23)
    assert digest.count("Paper") == 19
    assert "has 31 more changes, already posted" in digest
    assert digest.count("Note") == 50
    assert digest.count("Rare") == 1


def test_a_digest_shows_only_what_was_found_while_the_gate_had_the_watch_in_its_channel(any_office, monkeypatch):
    office = any_office
    monkeypatch.setattr(periods, "PAGE", 2)
    for number, channel in enumerate(("C02", "C02", "C01", "C01", "C01"), 1):
        office.watch("in digest", channel, f"/{number}")
    office.wait(hours=1)
    for number, title in enumerate(("Secret", "Before", "Ended", "Fourth", "Fifth"), 1):
        office.found(number, title)
    office.wait(hours=1)
    office.ask('edit 2 in <#C01> named "renamed"')
    office.ask("delete 3")
    office.found(2, "After")
    with office.db.write() as session:  # as a worker could
        session.exec(sa.update(Watch).values(channel="C01"))
        session.add(Digest(channel="U02", next_at=office.now, asked_at=office.now))

    office.wait(hours=21)
    digests = {one["channel"]: shown(one) for one in of_kind("digest", office.run())}
    titles = "Secret|Before|After|Ended|Fourth|Fifth"
    assert {channel: re.findall(titles, text) for channel, text in digests.items()} == {
        "C01": ["After", "Ended", "Fourth", "Fifth"],
        "C02": ["Secret", "Before"],
    }
    assert "ended Mon 22 Mar 12:00 CET: it was deleted" in digests["C01"]
    assert ("telling elsewhere" in digests["C02"], "renamed" in digests["C02"]) == (True, False)
    assert "nothing to tell since Tue 23 Mar 09:00 CET. 3 watches" in office.digest(days=1)


def test_a_page_that_the_bot_did_not_seal_is_not_posted(office):
    with office.db.write() as session:
        when = {"created_at": office.now, "due_at": office.now}
        session.add(DigestPage(key="k", lane="k", channel="C01", sealed='{"blocks": []}', **when))
    assert (office.deliver(), office.rounds.all(DigestPage)) == ([], [])


def test_the_sections_come_in_order_with_links_to_cards_and_all_that_is_amiss(office):
    office.ask("digest daily")
    office.watch("when below 100 then call shop")
    office.watch(path="/broken")
    office.watch("in digest", path="/mail")
    office.watch(path="/paused")
    office.ask("pause 4")
    office.ask("edit 3 named mail")
    office.rounds.site.serve("/broken", "Oops", 500)
    office.change(110)
    mandate = office.services.gate.mandate(1)
    office.desk.carry_out(office.desk.propose(mandate, "99"))
    office.desk.propose(mandate, "95")
    office.desk.deliver()
    office.found(3, "Calm", verdict=Verdict(tell=True, reason="Routine.", confidence=0.4))
    office.found(3, "<!here> *R&D*", verdict=Verdict(tell=True, urgency="urgent", reason="Leaving.", confidence=1))
    office.found(3, "Spam", fate="silent")
    office.found(3, "Later", "Latest", fate="waiting", error="the budget is spent.")
    with office.db.write() as session:
        call = {"owner": "U01", "purpose": "judge", "model": "m", "prompt_version": "1", "held_until": None}
        session.add_all([ModelCall(at=office.now, watch_id=id_, cost=30_000, **call) for id_ in (3, 9)])
    office.wait(hours=21)
    [digest] = of_kind("digest", office.run())
    expected = [
        *("Waiting", "95", "Needs 1 approval", "2 changes", "🚨 <!here> *R&D*", "Leaving.", "Calm", "not sure"),
        *("Decided and done", "99", "Done Mon 22 Mar 12:00", "Coverage", "4 watches, #4 paused"),
        "6 checks due, 4 done, 2 failed\n1 change filtered out · 1 judged not worth telling · 2 not yet judged",
        *("$0.03 spent", "could not be checked since Mon 22 Mar 12:00 CET", "500"),
        "has 2 changes not yet judged, since Mon 22 Mar 12:00 CET: the budget is spent.",
    ]
    assert re.search(".*".join(map(re.escape, expected)), shown(digest), re.S), shown(digest)
    assert re.search(r"slack\.example/archives/C01/p20\b", json.dumps(digest))
    assert "here" not in office.slack.pings
    assert "Decided and done" not in office.digest(days=1)


def test_the_same_item_stands_once_and_different_ones_are_not_merged(office):
    office.watch("in digest")
    office.watch("in digest", path="/other")
    office.change(110), office.change(95)

    def article(title, link, item):
        return Change(kind="appeared", title=title, link=link, item=item)

    office.found(
        1, article("On RAG", "https://p.example/2701.1v1", "a"), article("On RAG", "https://p.example/2701.1v2", "b")
    )
    office.found(2, article("On  rag", "http://www.p.example/2701.1?utm_source=x", "c"))
    office.found(2, *(article("Degraded", "https://status.example", item) for item in "de"))
    office.found(2, *(Change(kind="appeared", title="Re: order", new=text, item="thread") for text in ("Hi", "Bye")))
    office.found(
        2, *(Change(kind="edited", title="state", old=old, new=new) for old, new in (("up", "down"), ("down", "up")))
    )
    lines = office.digest(hours=19).splitlines()
    assert [line for line in lines if re.search("→|RAG|rag |Degraded|Hi|Bye|state", line)] == [
        "120 → 95 (changed 2 times)",
        "On RAG (also in #2)",
        *("Degraded", "Degraded", "Re: order: Hi", "Bye", "state: up, as before (changed 2 times)"),
    ]


def test_now_shows_the_running_period_and_leaves_it_open(office):
    assert "nothing to sum up" in office.ask("digest now")
    office.watch()
    office.change(110)
    office.ask("digest now")
    assert "120 → 110" in office.digest(minutes=1)
    office.ask("digest daily")
    office.change(95)
    office.ask("Digest NOW.")
    so_far, scheduled = office.digest(), office.digest(hours=19)
    assert (so_far[:14], "110 → 95" in so_far) == ("Digest so far,", True)
    assert (scheduled[:15], "110 → 95" in scheduled) == ("Digest, Tuesday", True)


def test_turning_it_off_strands_no_change(office):
    assert "I set one up" in office.watch("in digest")
    office.change(95)
    assert "`" not in (refusal := office.ask("digest off"))
    assert "/watch edit 1 not in digest" in refusal
    office.ask("edit 1 not in digest")
    assert "is off" in office.ask("digest off")
    assert ["120 → 95" in office.digest(), office.digest(days=3)] == [True, ""]
    assert "I set one up" in office.ask("edit 1 in digest")


def test_an_imported_watch_in_digest_gets_one_too(office):
    office.rounds.site.price("/item", 120)
    mandate = office.desk.watch(then=None, source=office.rounds.site.url("/item"), digest=True, zone="Europe/Berlin")
    watches.start(office.db, mandate, office.now, confirm=False)
    office.found(1, "Early")
    office.wait(minutes=10)
    office.digester.provide_missing()
    assert "Early" in office.digest(hours=23)


def test_while_a_channel_is_archived_digests_do_not_pile_up(office):
    office.watch("in digest")
    office.slack.channels["C01"].archived = True
    for price in (110, 100, 90):
        office.change(price, hours=24)
    assert "The digest in #C01 has not arrived: the channel is archived" in office.ask("why 1")
    office.slack.channels["C01"].archived = False
    assert re.findall(r"\d+ → \d+", office.digest(minutes=5) + office.digest()) == ["120 → 110", "110 → 90"]


def test_a_model_that_does_not_answer_holds_up_no_digest(office, monkeypatch):
    monkeypatch.setattr(making, "PATIENCE", 0.5)
    with office.db.write() as session:
        session.add(Heartbeat(worker="slow", at=office.now + timedelta(days=10_000), model="claude"))
    office.watch('if "it matters" in digest')
    office.found(1, "Paper")
    digest = office.digest(hours=23)
    assert "Paper" in digest
    assert "In short" not in digest
    assert office.rounds.all(Errand) == []


def test_schedules_are_read_as_typed_and_spelled_out(office):
    for words, said in {
        "every weekday at 9am": "#C01 every weekday at 09:00, Europe/Berlin time",
        "mon-fri 8:30 CT in #leads": "#C02 every weekday at 08:30, America/Chicago time",
        "in <#C02|leads> fridays 4pm": "Fri 26 Mar 16:00 CET, Fri 2 Apr 16:00 CEST, Fri 9 Apr 16:00 CEST.",
        "weekly at 8 in dm": "a direct message to @U01 every Monday at 08:00",
        "": "#C01 every weekday at 09:00",
    }.items():
        assert said in office.ask(f"digest {words}")
    for words, said in {"every 2h": "at a time of day", "soonish": "soonish", "daily in <#C02>": "not in"}.items():
        with pytest.raises(Problem, match=said):
            office.ask(f"digest {words}", user="U02")


def test_only_a_channels_first_watch_offers_a_digest(office):
    office.watch()
    office.watch(path="/other")
    assert ["Also send a digest" in shown(one) for one in office.slack.messages()] == [True, False]
