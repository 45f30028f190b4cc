"""What a digest waits for, what it lists, and what it gives the model."""

from datetime import timedelta

import pytest
import sqlalchemy as sa

from bot.digests import summaries
from shared.changes import Change
from shared.errands import Points
from shared.tables import Heartbeat, Watch
from tests.support.office import of_kind
from tests.support.team import shown


def made_without_a_worker(office, **span):
    office.wait(**span)
    office.digester.make_due()
    return shown(of_kind("digest", office.deliver()))


def have_a_model(office):
    with office.db.write() as session:
        session.add(Heartbeat(worker="with a model", at=office.now + timedelta(days=10_000), model="claude"))


@pytest.mark.parametrize("schedule", ["every day at 9:00", "every 7d", "every day at 23:00"])
def test_a_digest_has_what_its_own_check_finds(office, schedule):
    office.watch(f"in digest {schedule}")
    office.wait(hours=22)
    office.run()
    office.rounds.site.price("/item", 95)
    assert made_without_a_worker(office, hours=1) == ""
    assert "120 → 95" in office.digest(seconds=1)


def test_digest_now_checks_first(any_office):
    any_office.watch("in digest")
    any_office.rounds.site.price("/item", 95)
    any_office.wait(seconds=5)
    any_office.ask("digest now")
    assert "120 → 95" in any_office.digest()


def test_it_checks_neither_a_paused_watch_nor_one_that_alerts(office):
    office.watch("in digest every 7d")
    office.watch("every 7d", path="/other")
    office.ask("pause 1")
    assert "nothing to tell" in office.digest(hours=23)
    assert office.rounds.outcomes == ["baseline", "baseline"]


def test_a_check_that_does_not_come_is_named_as_late(office):
    office.watch("in digest every 7d named Lamp")
    assert made_without_a_worker(office, hours=23) == ""
    assert made_without_a_worker(office, minutes=1) == ""
    digest = made_without_a_worker(office, minutes=1)
    assert "#1 Lamp has been waiting for its check since Tue 23 Mar 09:00" in digest
    assert "nothing to tell" not in digest


def test_a_bot_that_was_away_while_the_digest_waited_asks_for_the_checks_again(office):
    office.watch("in digest every 7d")
    made_without_a_worker(office, hours=23)
    office.rounds.run()
    office.wait(hours=5, offline=True)
    office.rounds.site.price("/item", 95)
    office.restart()
    assert "120 → 95" in office.digest()


def test_it_waits_a_bounded_time_for_verdicts(office):
    office.watch("in digest")
    office.wait(hours=23)
    office.rounds.run()
    office.found(1, "Paper", fate="waiting")
    with office.db.write() as session:
        session.exec(sa.update(Watch).values(judge_lease="held", judge_at=office.now + timedelta(hours=1)))
    assert made_without_a_worker(office) == ""
    assert made_without_a_worker(office, minutes=4) == ""
    assert "has 1 change not yet judged" in made_without_a_worker(office, minutes=1)


def test_every_change_of_one_item_is_listed(office):
    office.watch("in digest")
    mails = [f"Mail {number:02}" for number in range(12)]
    office.found(1, *(Change(kind="appeared", title="Re: order", new=text, item="thread") for text in mails))
    digest = office.digest(hours=23)
    assert [digest.count(text) for text in mails] == [1] * 12


def test_what_a_deleted_watch_left_unjudged_is_listed(office):
    office.watch("in digest")
    office.found(1, "Paper", fate="waiting")
    office.ask("delete 1")
    assert office.run() == []
    assert "Paper (not judged, so please read it yourself)" in office.digest(hours=23)


def test_a_watch_that_ends_hands_over_every_unjudged_change(office):
    office.watch("when below 100 once")
    office.found(1, *(f"Paper {number:04}" for number in range(230)), fate="waiting")
    with office.db.write() as session:
        session.exec(sa.update(Watch).values(judge_at=None))
    told = shown(office.change(95))
    assert [number for number in range(230) if f"Paper {number:04}" not in told] == []


def test_the_model_gets_no_text_of_a_watch_that_does_not_use_it(office, monkeypatch):
    sent = []
    monkeypatch.setattr(summaries, "run_errand", lambda _, asked, *__, **___: sent.append(asked) or Points(points=[]))
    have_a_model(office)
    office.watch("in digest")
    office.found(1, "Private")
    assert "Private" in office.digest(hours=23)
    assert sent == []

    office.watch('if "it matters" in digest', path="/other")
    office.found(1, "Before the rule")
    office.ask('edit 1 if "it matters" every 1h')
    office.found(2, "Public")
    office.digest(days=1)
    assert [[item.title for item in asked.items] for asked in sent] == [["Public"]]
