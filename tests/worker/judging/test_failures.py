"""No single change stalls its own watch or another, and a verdict on partial text says so."""

from contextlib import closing
from datetime import timedelta

import pytest

from shared.reading.changes import Change, WatchMemory
from shared.tables.digests import DigestRow
from shared.tables.spending import ModelCall
from shared.tables.watches import ChangeRow
from shared.text import SHORTENED_SUFFIX
from tests.support.checker import CheckHarness, message_kinds
from tests.support.llm_answers import request_data, rss_feed, scripted_judge
from tests.support.llm_server import ClaudeServer
from tests.support.storage import Storage
from worker.judging import judge as judging_module
from worker.judging.judge import Judge
from worker.llm.types import Payer
from worker.sources.collector import overflow_change

pytestmark = pytest.mark.slow_after_first_case

RULE = 'if "the customer may leave"'
LONG_TEXT = f"<description>{'слово ' * 4000}</description>"


@pytest.fixture
def claude():
    with ClaudeServer() as claude:
        claude.answer = scripted_judge()
        yield claude


@pytest.fixture
def checker(request, tmp_path, site, claude):
    with closing(
        CheckHarness(Storage().main_database(tmp_path), site, claude, **getattr(request, "param", {}))
    ) as checker:
        yield checker


def outcomes(checker):
    return {row.change.title: row.fate for row in checker.all_rows(ChangeRow)}


def run_judging(checker, within):
    """Run each judging run that is due in the next `within` minutes. Return the messages that they queue."""
    messages = []
    end = checker.now + timedelta(minutes=within)
    while checker.watch_row.judge_at and checker.watch_row.judge_at <= end:
        checker.now = checker.watch_row.judge_at
        messages += checker.run()
    return messages


def poisoned_by(kind):
    return lambda body: kind if "Poison" in str(request_data(body)["changes"]) else None


@pytest.mark.parametrize("kind", ["content filter", "refusal", "max_tokens", "openrouter flagged", 400, 500, 504])
def test_a_change_that_always_fails_is_shown_and_its_neighbours_are_judged(checker, claude, kind):
    claude.failure_for = poisoned_by(kind)
    checker.watch(RULE, rss_feed("One"))
    messages = checker.check(rss_feed("Poison", "leaving", "A", "B", "C", "Thanks", "One")) + run_judging(
        checker, within=45
    )
    assert outcomes(checker) == {"Poison": "abandoned", "leaving": "told"} | dict.fromkeys([*"ABC", "Thanks"], "silent")
    assert [change.title for notice in messages if notice.kind == "unjudged" for change in notice.changes] == ["Poison"]
    assert checker.watch_row.judge_at is None
    assert [call.outcome for call in checker.all_rows(ModelCall)].count("unknown") <= 4


@pytest.mark.parametrize("kind", [500, 504])
def test_a_newer_change_does_not_wait_for_one_that_fails(checker, claude, kind):
    claude.failure_for = poisoned_by(kind)
    checker.watch(RULE, rss_feed("One"))
    checker.check(rss_feed("Poison", "One"))
    assert message_kinds(checker.check(rss_feed("leaving", "Poison", "One"))) == ["alert"]


def test_a_change_that_every_model_refuses_is_shown_at_once_with_the_category(checker, claude):
    claude.failure_for = poisoned_by("refusal")
    checker.watch(RULE, rss_feed("One"))
    [notice] = checker.check(rss_feed("Poison", "One"))
    assert notice.cause == "the model declined to answer (category: cyber)."
    assert [change.title for change in notice.changes] == ["Poison"]
    assert len(claude.requests) == 3


@pytest.mark.parametrize("kind", ["content filter", "refusal"])
def test_a_change_that_fails_in_a_batch_is_tried_directly_before_the_digest(checker, claude, kind):
    claude.failure_for = lambda body: poisoned_by(kind)(body) if body["model"] == "claude-opus-5-5" else None
    with checker.db.write() as session:
        session.merge(DigestRow(channel="C01", next_at=checker.now + timedelta(hours=8)))
    checker.watch(f"{RULE} in digest", rss_feed("One"))
    checker.check(rss_feed("Poison", "leaving", "One"))
    claude.end_batches()
    run_judging(checker, within=30)
    assert outcomes(checker) == {"Poison": "silent" if kind == "refusal" else "abandoned", "leaving": "kept"}
    assert len(claude.batches) == 1


def test_a_model_too_slow_for_groups_judges_changes_one_by_one_after_two_timeouts(checker, claude):
    claude.failure_for = lambda body: 504 if len(request_data(body)["changes"]) > 1 else None
    checker.watch(RULE, rss_feed("One"))
    checker.check(rss_feed(*(f"Ticket {number}" for number in range(25)), "One"))
    assert run_judging(checker, within=5) == []
    assert set(outcomes(checker).values()) == {"silent"}
    assert [call.outcome for call in checker.all_rows(ModelCall)].count("unknown") == 2


@pytest.mark.parametrize(("kind", "minutes"), [(500, 600), ("hang up", 30), (504, 10)])
def test_no_change_is_abandoned_during_an_outage(checker, claude, kind, minutes):
    claude.failure_for = lambda body: kind
    checker.watch(RULE, rss_feed("One"))
    checker.check(rss_feed("leaving", "One"))
    [notice] = run_judging(checker, within=minutes)
    assert notice.kind == "unjudged"
    assert notice.changes == []
    claude.failure_for = lambda body: None
    assert message_kinds(run_judging(checker, within=30)) == ["alert"]


@pytest.mark.parametrize("checker", [{"budgets": {"watch_per_day": 0.2}}], indirect=True)
def test_a_group_that_exceeds_the_daily_budget_is_halved(checker):
    checker.watch(f"{RULE} then call shop", rss_feed("One"))
    assert checker.check(rss_feed(*(f"Ticket {number}" for number in range(20)), "One")) == []
    assert set(outcomes(checker).values()) == {"silent"}


def test_an_internal_error_ends_with_the_change_being_shown(checker, monkeypatch):
    monkeypatch.setattr(judging_module, "parse_answer", lambda *_: 1 / 0)
    checker.watch(RULE, rss_feed("One"))
    checker.check(rss_feed("leaving", "One"))
    [notice] = run_judging(checker, within=30)
    assert [change.title for change in notice.changes] == ["leaving"]


def judge_texts(checker, *texts):
    checker.add(RULE)
    judge = Judge(checker.db, checker.models, checker.mandate.spec, "", WatchMemory(), Payer("U01", 1), checker.now)
    judge.judge([Change(kind="appeared", new=text) if isinstance(text, str) else text for text in texts])
    return list(judge.verdicts.values())


def test_a_verdict_on_truncated_text_says_so_even_if_more_text_follows_the_cut(checker):
    no, yes, whole = judge_texts(
        checker, f"Hello{SHORTENED_SUFFIX}\nAttached: a.pdf", f"leaving{SHORTENED_SUFFIX}", "Hello"
    )
    assert no.is_unsure
    assert not yes.is_unsure
    assert not whole.is_unsure
    assert "only a part" in no.reason
    assert "only a part" in yes.reason
    assert "only a part" not in whole.reason


def test_a_negative_verdict_on_changes_that_were_only_counted_is_unsure(checker):
    [verdict] = judge_texts(checker, overflow_change(5000))
    assert verdict.is_unsure


@pytest.mark.parametrize("checker", [{"models": {"condense": "claude-haiku-5-5"}}], indirect=True)
@pytest.mark.parametrize(("summary", "noted"), [("Nothing new.", True), ("", False), ("long " * 1300, False)])
def test_a_verdict_on_a_summary_says_so_and_a_summary_is_never_cut(checker, claude, summary, noted):
    claude.answer = lambda body: {"summary": summary} if "haiku" in body["model"] else scripted_judge()(body)
    [verdict] = judge_texts(checker, "word " * 2000)
    assert ("a summary" in verdict.reason) == noted
    assert ("word word" in str(claude.requests[-1])) != noted


@pytest.mark.parametrize("checker", [{"budgets": {"watch_per_day": 0.15}}], indirect=True)
def test_a_change_too_long_for_the_whole_daily_budget_is_shown_instead_of_waiting(checker):
    checker.watch(RULE, rss_feed("One"))
    checker.check(rss_feed("Long", "leaving", "One").replace("Long</title>", f"Long</title>{LONG_TEXT}"))
    assert outcomes(checker) == {"Long": "abandoned", "leaving": "told"}
    [cause] = [row.error for row in checker.all_rows(ChangeRow) if row.error]
    assert cause == "the text is too long to be judged within the watch's budget of $0.15 a day."


def test_a_long_retry_after_from_the_provider_is_reported_immediately_and_only_once(checker, claude):
    claude.failure_for = lambda _: 429
    claude.retry_after = 3600
    checker.watch(RULE, rss_feed("One"))
    assert message_kinds(checker.check(rss_feed("leaving", "One"))) == ["unjudged"]
    assert run_judging(checker, within=240) == []
    assert len(checker.all_rows(ModelCall)) > 3
