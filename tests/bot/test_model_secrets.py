"""What the bot hands to the model has no secret of an address, and nothing of a watch's earlier source."""

from datetime import timedelta

import pytest

from bot.commands import judging
from bot.commands.context import Context
from bot.digests import summaries
from shared.changes import Change
from shared.errands import Points, TrialResult
from shared.errors import Problem
from shared.tables import Heartbeat
from tests.support.desk import APPROVER
from worker.judging.trials import try_out

KEY = "q7ZxK2mPv9LwT4nRb8YcJ3hD"


@pytest.mark.parametrize(
    "address",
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
def test_a_sentence_is_translated_without_the_secrets_and_gets_them_back(address):
    words = f"{address} jeden Tag, bitte"
    masked, hidden = judging._without_keys(words)
    assert KEY not in masked
    assert masked.endswith(" jeden Tag, bitte")
    assert judging._PLACEHOLDER.sub(lambda found: hidden[found[0]], masked) == words


def test_a_sentence_without_secrets_is_translated_as_it_was_typed():
    words = "Ist a.example/preise billiger? github:acme/shop, mail:support/Inbox, <mailto:a@b.example|a@b.example>"
    assert judging._without_keys(words) == (words, {})


def test_a_digests_items_are_summarised_without_secrets(office, monkeypatch):
    sent = []
    monkeypatch.setattr(summaries, "run_errand", lambda _, asked, *__, **___: sent.append(asked) or Points(points=[]))
    with office.db.write() as session:
        session.add(Heartbeat(worker="other", at=office.now + timedelta(days=10_000), model="claude"))
    office.watch('if "it matters" in digest', path=f"/item?api_key={KEY}")
    office.found(1, Change(kind="appeared", title=f"Key {KEY}", new="See https://b.example/r?token=0f9Xq27LmA"))
    office.digest(hours=23)
    [[item]] = [asked.items for asked in sent]
    assert (item.title, item.new) == ("Key …", "See https://b.example/r?token=…")
    assert KEY not in item.watch


def test_a_trial_after_a_move_shows_nothing_of_the_earlier_source(office, monkeypatch):
    results: list[TrialResult] = []

    def run_errand(db, trial, _):
        results.append(try_out(db, office.rounds.models, trial, office.now))
        return results[-1]

    monkeypatch.setattr(judging, "run_errand", run_errand)
    monkeypatch.setattr(Context, "answer_later", lambda _, work: work())
    office.watch("", "C02", price="Merger first")
    office.change("Merger second")
    office.rounds.site.price("/public", 10)
    office.wait(minutes=1)
    office.ask(f"edit 1 {office.rounds.site.url('/public')} in <#C01>")
    office.run()
    office.change(9, "/public")
    office.ask('try 1 when contains "nothing"')
    [result] = results
    assert [difference.change.new for difference in result.differences] == ["9"]


def test_only_the_owner_can_send_what_was_read_with_a_key_to_a_model(office):
    office.watch(path=f"/item?api_key={KEY}")
    with pytest.raises(Problem, match="Only its owner"):
        office.ask('try 1 if "it is cheap"', user=APPROVER)
