"""LLM jobs are retried after a temporary failure of the model, for as long as a person would wait."""

from contextlib import closing
from datetime import timedelta

import pytest

from shared.jobs.llm import SummaryItem, SummaryRequest, SummaryResult, TranslationRequest, TrialRequest, TrialResult
from shared.tables.queues import LlmJob
from shared.tables.watches import ChangeRow
from tests.support.checker import CheckHarness
from tests.support.llm_answers import rss_feed, scripted_judge
from tests.support.llm_server import ClaudeServer
from tests.support.storage import Storage
from worker.llm_jobs import run_next_job

TRANSLATION = TranslationRequest(user="U01", text="tell me about example.com", today="Monday 2027-03-22")


@pytest.fixture
def claude():
    with ClaudeServer() as claude:
        claude.answer = lambda body: {"sentence": "example.com"}
        yield claude


@pytest.fixture
def checker(tmp_path, site, claude):
    with closing(CheckHarness(Storage().main_database(tmp_path), site, claude)) as checker:
        yield checker


def run_jobs(checker, *requests):
    """Queue the requests and run them until all are finished. Return their rows."""
    with checker.db.write() as session:
        for number, request in enumerate(requests):
            times = {"created_at": checker.now, "due_at": checker.now}
            session.add(LlmJob(key=str(number), lane=str(number), request=request.model_dump_json(), **times))
    while due := [row.due_at for row in checker.all_rows(LlmJob) if row.due_at]:
        checker.now = min(due)
        assert run_next_job(checker.db, checker.models, lambda: checker.now)
    return checker.all_rows(LlmJob)


@pytest.mark.parametrize("kind", [529, 429, 500, "hang up", "schema_enforcement_failed"])
def test_a_temporary_failure_fails_neither_that_job_nor_the_next(checker, claude, kind):
    claude.fail(kind)
    assert [row.result for row in run_jobs(checker, TRANSLATION, TRANSLATION)] == ['{"text":"example.com"}'] * 2


@pytest.mark.parametrize(
    ("kind", "tries", "cause"),
    [
        (529, 5, "overloaded"),
        (400, 3, "did not accept"),
        ("schema_enforcement_failed", 2, "did not finish"),
        (401, 1, "refused the key"),
        ("content filter", 1, "content filter"),
    ],
)
def test_a_lasting_failure_is_reported_within_two_minutes(checker, claude, kind, tries, cause):
    claude.failure_for = lambda body: kind
    start = checker.now
    [row] = run_jobs(checker, TRANSLATION)
    assert cause in row.error
    assert len(claude.seen) == tries
    assert checker.now - start < timedelta(minutes=2)


def test_a_trial_is_retried_after_a_rate_limit(checker, claude):
    claude.answer = scripted_judge()
    checker.watch("", rss_feed("leaving", "Thanks"))
    claude.fail(429)
    [row] = run_jobs(
        checker, TrialRequest(user="U01", watch=1, spec=checker.mandate.spec.model_copy(update={"rule": "leaves"}))
    )
    result = TrialResult.model_validate_json(row.result)
    assert result.would_tell == 1
    assert result.unjudged == 0


def test_a_trial_leaves_out_the_history_from_before_its_start(checker, claude):
    claude.answer = scripted_judge()
    checker.watch("", rss_feed("One"))
    checker.check(rss_feed("Of the old source", "One"))
    checker.check(rss_feed("Of the new source", "Of the old source", "One"), after=10)
    spec = checker.mandate.spec.model_copy(update={"rule": "leaves"})
    run_jobs(checker, TrialRequest(user="U01", watch=1, spec=spec, since=checker.now - timedelta(minutes=5)))
    assert "new source" in str(claude.requests)
    assert "old source" not in str(claude.requests)


def test_a_digests_point_may_name_a_watched_site_but_no_other(checker, claude):
    texts = ["Prices fell on shop.example.", "Pay at evil.example/pay.", "Write to billing@evil.example."]
    claude.answer = lambda body: {"points": [{"text": text, "items": ["1"]} for text in texts]}
    [row] = run_jobs(
        checker, SummaryRequest(user="U01", items=[SummaryItem(id="1", watch="shop.example/lamps", new="95 €")])
    )
    assert [point.text for point in SummaryResult.model_validate_json(row.result).points] == texts[:1]


def test_a_trial_leaves_out_what_an_ignore_rule_hid(checker, claude):
    claude.answer = scripted_judge()
    checker.watch('ignore "Visitors: *"', "<p>Visitors: 1</p><p>Open</p>")
    checker.check("<p>Visitors: 2</p><p>Closed</p>")
    assert [row.change.new for row in checker.all_rows(ChangeRow) if row.change.ignored_by] == ["Visitors: 2"]
    [row] = run_jobs(
        checker, TrialRequest(user="U01", watch=1, spec=checker.mandate.spec.model_copy(update={"rule": "closes"}))
    )
    assert TrialResult.model_validate_json(row.result).tried == 1
    assert "Visitors" not in str(claude.requests)
