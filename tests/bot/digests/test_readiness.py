"""What a digest waits for, what it lists, and what it sends to the model."""

from datetime import timedelta

import pytest
import sqlalchemy as sa

from bot.digests import report
from shared.jobs.llm import SummaryResult
from shared.reading.changes import Change
from shared.tables.queues import Heartbeat
from shared.tables.watches import Watch
from tests.support.bot import messages_of_kind
from tests.support.system import visible_text


def digest_without_a_worker(bot, **duration):
    bot.wait(**duration)
    bot.digester.build_due()
    return visible_text(messages_of_kind("digest", bot.deliver()))


def add_worker_with_model(bot):
    with bot.db.write() as session:
        session.add(Heartbeat(worker="with a model", at=bot.now + timedelta(days=10_000), model="claude"))


@pytest.mark.parametrize("schedule", ["every day at 9:00", "every 7d", "every day at 23:00"])
def test_a_digest_includes_what_its_own_check_finds(bot, schedule):
    bot.watch(f"in digest {schedule}")
    bot.wait(hours=22)
    bot.run()
    bot.checker.site.price("/item", 95)
    assert digest_without_a_worker(bot, hours=1) == ""
    assert "120 → 95" in bot.digest(seconds=1)


def test_digest_now_checks_first(any_db_bot):
    any_db_bot.watch("in digest")
    any_db_bot.checker.site.price("/item", 95)
    any_db_bot.wait(seconds=5)
    any_db_bot.command("digest now")
    assert "120 → 95" in any_db_bot.digest()


def test_a_digest_checks_neither_a_paused_watch_nor_one_that_alerts(bot):
    bot.watch("in digest every 7d")
    bot.watch("every 7d", path="/other")
    bot.command("pause 1")
    assert "nothing to report" in bot.digest(hours=23)
    assert bot.checker.outcomes == ["baseline", "baseline"]


def test_a_check_that_does_not_run_is_listed_as_overdue(bot):
    bot.watch("in digest every 7d named Lamp")
    assert digest_without_a_worker(bot, hours=23) == ""
    assert digest_without_a_worker(bot, minutes=1) == ""
    digest = digest_without_a_worker(bot, minutes=1)
    assert "#1 Lamp has been waiting for its check since Tue 23 Mar 09:00" in digest
    assert "nothing to report" not in digest


def test_a_bot_that_was_down_while_the_digest_waited_requests_the_checks_again(bot):
    bot.watch("in digest every 7d")
    digest_without_a_worker(bot, hours=23)
    bot.checker.run()
    bot.wait(hours=5, offline=True)
    bot.checker.site.price("/item", 95)
    bot.restart()
    assert "120 → 95" in bot.digest()


def test_a_digest_waits_a_limited_time_for_verdicts(bot):
    bot.watch("in digest")
    bot.wait(hours=23)
    bot.checker.run()
    bot.store_changes(1, "Paper", outcome="waiting")
    with bot.db.write() as session:
        session.exec(sa.update(Watch).values(judge_lease="held", judge_at=bot.now + timedelta(hours=1)))
    assert digest_without_a_worker(bot) == ""
    assert digest_without_a_worker(bot, minutes=4) == ""
    assert "has 1 change not yet judged" in digest_without_a_worker(bot, minutes=1)


def test_every_change_of_one_item_is_listed(bot):
    bot.watch("in digest")
    mails = [f"Mail {number:02}" for number in range(12)]
    bot.store_changes(1, *(Change(kind="appeared", title="Re: order", new=text, item="thread") for text in mails))
    digest = bot.digest(hours=23)
    assert [digest.count(text) for text in mails] == [1] * 12


def test_unjudged_changes_of_a_deleted_watch_are_listed(bot):
    bot.watch("in digest")
    bot.store_changes(1, "Paper", outcome="waiting")
    bot.command("delete 1")
    assert bot.run() == []
    assert "Paper (not judged, so please read it yourself)" in bot.digest(hours=23)


def test_a_watch_that_ends_posts_every_unjudged_change(bot):
    bot.watch("when below 100 once")
    bot.store_changes(1, *(f"Paper {number:04}" for number in range(230)), outcome="waiting")
    with bot.db.write() as session:
        session.exec(sa.update(Watch).values(judge_at=None))
    posted = visible_text(bot.change_price(95))
    assert [number for number in range(230) if f"Paper {number:04}" not in posted] == []


def test_the_model_gets_no_text_of_a_watch_that_does_not_use_it(bot, monkeypatch):
    sent = []

    def record_request(_db, request, *_args, **_kwargs):
        sent.append(request)
        return SummaryResult(points=[])

    monkeypatch.setattr(report, "run_llm_job", record_request)
    add_worker_with_model(bot)
    bot.watch("in digest")
    bot.store_changes(1, "Private")
    assert "Private" in bot.digest(hours=23)
    assert sent == []

    bot.watch('if "it matters" in digest', path="/other")
    bot.store_changes(1, "Before the rule")
    bot.command('edit 1 if "it matters" every 1h')
    bot.store_changes(2, "Public")
    bot.digest(days=1)
    assert [[item.title for item in request.items] for request in sent] == [["Public"]]
