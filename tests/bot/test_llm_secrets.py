"""The bot sends the model no secrets from URLs, and nothing from a watch's earlier source."""

from datetime import timedelta

import pytest

from bot.commands import llm
from bot.commands.context import CommandContext
from bot.digests import report
from shared.errors import UserError
from shared.jobs.llm import SummaryResult, TrialResult
from shared.reading.changes import Change
from shared.tables.queues import Heartbeat
from tests.support.gate import APPROVER
from worker.judging.trials import run_trial

KEY = "q7ZxK2mPv9LwT4nRb8YcJ3hD"


@pytest.mark.parametrize(
    "url",
    [
        f"https://a.example/feed?api_key={KEY}&x=1",
        f"https://a.example/feed?{KEY}",
        f"a.example?{KEY}",
        f"https://a.example/#access_token={KEY}",
        f"https://a.example/private/{KEY}/feed?page=2",
        f"httpbin.example/private/{KEY}",
        f"ann:{KEY}@a.example",
        f"ann:{KEY}!@a.example/feed",
        f"(https://a.example/private/{KEY})",
        f"请看https://a.example/private/{KEY}",
        f"<https://a.example/private/{KEY}|a.example/private/{KEY}>",
    ],
)
def test_a_sentence_is_translated_without_the_secrets_and_gets_them_back(url):
    words = f"{url} jeden Tag, bitte"
    masked, originals = llm._mask_secrets(words)
    assert KEY not in masked
    assert masked.endswith(" jeden Tag, bitte")
    assert llm._PLACEHOLDER.sub(lambda match: originals[match[0]], masked) == words


def test_a_sentence_without_secrets_is_translated_as_it_was_typed():
    words = "Ist a.example/preise billiger? github:acme/shop, mail:support/Inbox, <mailto:a@b.example|a@b.example>"
    assert llm._mask_secrets(words) == (words, {})


def test_a_digests_items_are_summarised_without_secrets(bot, monkeypatch):
    sent = []

    def record_request(db, request, *args, **kwargs):
        sent.append(request)
        return SummaryResult(points=[])

    monkeypatch.setattr(report, "run_llm_job", record_request)
    with bot.db.write() as session:
        session.add(Heartbeat(worker="other", at=bot.now + timedelta(days=10_000), model="claude"))
    bot.watch('if "it matters" in digest', path=f"/item?api_key={KEY}")
    bot.store_changes(1, Change(kind="appeared", title=f"Key {KEY}", new="See https://b.example/r?token=0f9Xq27LmA"))
    bot.digest(hours=23)
    [[item]] = [request.items for request in sent]
    assert item.title == "Key …"
    assert item.new == "See https://b.example/r?token=…"
    assert KEY not in item.watch


def test_a_trial_after_a_move_shows_nothing_of_the_earlier_source(bot, monkeypatch):
    results: list[TrialResult] = []

    def run_job_inline(db, trial, _):
        results.append(run_trial(db, bot.checker.models, trial, bot.now))
        return results[-1]

    monkeypatch.setattr(llm, "run_llm_job", run_job_inline)
    monkeypatch.setattr(CommandContext, "reply_later", lambda _, work: work())
    bot.watch("", "C02", price="Merger first")
    bot.change_price("Merger second")
    bot.checker.site.price("/public", 10)
    bot.wait(minutes=1)
    bot.command(f"edit 1 {bot.checker.site.url('/public')} in <#C01>")
    bot.run()
    bot.change_price(9, "/public")
    bot.command('try 1 when contains "nothing"')
    [result] = results
    assert [difference.change.new for difference in result.differences] == ["9"]


def test_only_the_owner_can_send_what_was_read_with_a_key_to_a_model(bot):
    bot.watch(path=f"/item?api_key={KEY}")
    with pytest.raises(UserError, match="Only its owner"):
        bot.command('try 1 if "it is cheap"', user=APPROVER)
