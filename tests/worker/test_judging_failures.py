"""No single change stalls its watch or another, and a verdict on a part says so."""

from contextlib import closing
from datetime import timedelta

import pytest

from shared.changes import Change, Memory
from shared.tables import ChangeRow
from shared.tables.calls import ModelCall
from shared.tables.digests import Digest
from shared.text import SHORTENED
from tests.support.models import Claude
from tests.support.rounds import Rounds, kinds
from tests.support.verdicts import asked, feed, judging
from worker.judging import judge as judging_module
from worker.judging.judge import Judge
from worker.models import Payer
from worker.sources.merging import counted

RULE = 'if "the customer may leave"'
LONG_TEXT = f"<description>{'слово ' * 4000}</description>"


@pytest.fixture
def claude():
    with Claude() as claude:
        claude.answer = judging()
        yield claude


@pytest.fixture
def rounds(request, tmp_path, site, claude):
    with closing(Rounds(f"sqlite:///{tmp_path}/test.db", site, claude, **getattr(request, "param", {}))) as rounds:
        yield rounds


def fates(rounds):
    return {row.change.title: row.fate for row in rounds.all(ChangeRow)}


def finish(rounds, within):
    """Hold each sitting when it is due, for so many minutes. Returns what is told."""
    told, end = [], rounds.now + timedelta(minutes=within)
    while rounds.row.judge_at and rounds.row.judge_at <= end:
        rounds.now = rounds.row.judge_at
        told += rounds.run()
    return told


def poisoned_by(kind):
    return lambda body: kind if "Poison" in str(asked(body)["changes"]) else None


@pytest.mark.parametrize("kind", ["content filter", "refusal", "max_tokens", "openrouter flagged", 400, 500, 504])
def test_a_change_that_always_fails_is_shown_and_its_neighbours_are_judged(rounds, claude, kind):
    claude.trouble = poisoned_by(kind)
    rounds.watch(RULE, feed("One"))
    told = rounds.check(feed("Poison", "leaving", "A", "B", "C", "Thanks", "One")) + finish(rounds, within=45)
    assert fates(rounds) == {"Poison": "abandoned", "leaving": "told"} | dict.fromkeys([*"ABC", "Thanks"], "silent")
    assert [change.title for notice in told if notice.kind == "unjudged" for change in notice.changes] == ["Poison"]
    assert rounds.row.judge_at is None
    assert [call.outcome for call in rounds.all(ModelCall)].count("unknown") <= 4


@pytest.mark.parametrize("kind", [500, 504])
def test_a_newer_change_does_not_wait_for_one_that_fails(rounds, claude, kind):
    claude.trouble = poisoned_by(kind)
    rounds.watch(RULE, feed("One"))
    rounds.check(feed("Poison", "One"))
    assert kinds(rounds.check(feed("leaving", "Poison", "One"))) == ["alert"]


def test_a_change_that_every_model_refuses_is_shown_at_once_with_the_category(rounds, claude):
    claude.trouble = poisoned_by("refusal")
    rounds.watch(RULE, feed("One"))
    [notice] = rounds.check(feed("Poison", "One"))
    assert notice.cause == "the model declined to answer (category: cyber)."
    assert [change.title for change in notice.changes] == ["Poison"]
    assert len(claude.requests) == 3


@pytest.mark.parametrize("kind", ["content filter", "refusal"])
def test_a_change_that_fails_in_a_batch_is_tried_directly_before_the_digest(rounds, claude, kind):
    claude.trouble = lambda body: poisoned_by(kind)(body) if body["model"] == "claude-opus-5-5" else None
    with rounds.db.write() as session:
        session.merge(Digest(channel="C01", next_at=rounds.now + timedelta(hours=8)))
    rounds.watch(f"{RULE} in digest", feed("One"))
    rounds.check(feed("Poison", "leaving", "One"))
    claude.end_batches()
    finish(rounds, within=30)
    assert fates(rounds) == {"Poison": "silent" if kind == "refusal" else "abandoned", "leaving": "kept"}
    assert len(claude.batches) == 1


def test_a_model_too_slow_for_groups_judges_a_flood_one_by_one_after_two_time_outs(rounds, claude):
    claude.trouble = lambda body: 504 if len(asked(body)["changes"]) > 1 else None
    rounds.watch(RULE, feed("One"))
    rounds.check(feed(*(f"Ticket {number}" for number in range(25)), "One"))
    assert finish(rounds, within=5) == []
    assert set(fates(rounds).values()) == {"silent"}
    assert [call.outcome for call in rounds.all(ModelCall)].count("unknown") == 2


@pytest.mark.parametrize(("kind", "minutes"), [(500, 600), ("hang up", 30), (504, 10)])
def test_nothing_is_given_up_in_an_outage(rounds, claude, kind, minutes):
    claude.trouble = lambda body: kind
    rounds.watch(RULE, feed("One"))
    rounds.check(feed("leaving", "One"))
    [notice] = finish(rounds, within=minutes)
    assert (notice.kind, notice.changes) == ("unjudged", [])
    claude.trouble = lambda body: None
    assert kinds(finish(rounds, within=30)) == ["alert"]


@pytest.mark.parametrize("rounds", [{"budgets": {"watch_per_day": 0.2}}], indirect=True)
def test_a_group_that_no_days_budget_covers_is_halved(rounds):
    rounds.watch(f"{RULE} then call shop", feed("One"))
    assert rounds.check(feed(*(f"Ticket {number}" for number in range(20)), "One")) == []
    assert set(fates(rounds).values()) == {"silent"}


def test_a_fault_of_our_own_ends_with_the_change_being_shown(rounds, monkeypatch):
    monkeypatch.setattr(judging_module, "read_answer", lambda *_: 1 / 0)
    rounds.watch(RULE, feed("One"))
    rounds.check(feed("leaving", "One"))
    [notice] = finish(rounds, within=30)
    assert [change.title for change in notice.changes] == ["leaving"]


def judged(rounds, *texts):
    rounds.add(RULE)
    judge = Judge(rounds.db, rounds.models, rounds.mandate.spec, "", Memory(), Payer("U01", 1), rounds.now)
    judge.judge([Change(kind="appeared", new=one) if isinstance(one, str) else one for one in texts])
    return list(judge.verdicts.values())


def test_a_verdict_on_a_cut_text_says_so_also_where_something_follows_the_cut(rounds):
    no, yes, whole = judged(rounds, f"Hello{SHORTENED}\nAttached: a.pdf", f"leaving{SHORTENED}", "Hello")
    assert [verdict.unsure for verdict in (no, yes, whole)] == [True, False, False]
    assert ["only a part" in verdict.reason for verdict in (no, yes, whole)] == [True, True, False]


def test_a_no_on_changes_that_were_only_counted_is_not_sure(rounds):
    [verdict] = judged(rounds, counted(5000))
    assert verdict.unsure


@pytest.mark.parametrize("rounds", [{"models": {"condense": "claude-haiku-5-5"}}], indirect=True)
@pytest.mark.parametrize(("summary", "noted"), [("Nothing new.", True), ("", False), ("long " * 1300, False)])
def test_a_verdict_on_a_summary_says_so_and_a_summary_is_never_cut(rounds, claude, summary, noted):
    claude.answer = lambda body: {"summary": summary} if "haiku" in body["model"] else judging()(body)
    [verdict] = judged(rounds, "word " * 2000)
    assert ("a summary" in verdict.reason) == noted
    assert ("word word" in str(claude.requests[-1])) != noted


@pytest.mark.parametrize("rounds", [{"budgets": {"watch_per_day": 0.15}}], indirect=True)
def test_a_change_too_long_for_a_whole_days_budget_is_shown_and_does_not_wait_for_ever(rounds):
    rounds.watch(RULE, feed("One"))
    rounds.check(feed("Long", "leaving", "One").replace("Long</title>", f"Long</title>{LONG_TEXT}"))
    assert fates(rounds) == {"Long": "abandoned", "leaving": "told"}
    [cause] = [row.error for row in rounds.all(ChangeRow) if row.error]
    assert cause == "the text is too long to be judged within the watch's budget of $0.15 a day."


def test_a_long_retry_after_of_the_provider_is_told_at_once_and_only_once(rounds, claude):
    claude.trouble, claude.retry_after = lambda _: 429, 3600
    rounds.watch(RULE, feed("One"))
    assert kinds(rounds.check(feed("leaving", "One"))) == ["unjudged"]
    assert finish(rounds, within=240) == []
    assert len(rounds.all(ModelCall)) > 3
