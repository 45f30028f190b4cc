"""Errands outlast a passing failure of the model, while somebody waits for them."""

from contextlib import closing
from datetime import timedelta

import pytest

from shared.errands import Gist, Points, Summarising, Translation, Trial, TrialResult
from shared.tables import ChangeRow, Errand
from tests.support.models import Claude
from tests.support.rounds import Rounds
from tests.support.verdicts import feed, judging
from worker.errands import run_next

TRANSLATION = Translation(user="U01", text="tell me about example.com", today="Monday 2027-03-22")


@pytest.fixture
def claude():
    with Claude() as claude:
        claude.answer = lambda body: {"sentence": "example.com"}
        yield claude


@pytest.fixture
def rounds(tmp_path, site, claude):
    with closing(Rounds(f"sqlite:///{tmp_path}/test.db", site, claude)) as rounds:
        yield rounds


def run(rounds, *requests):
    """Returns their rows once all are finished."""
    with rounds.db.write() as session:
        for number, request in enumerate(requests):
            times = {"created_at": rounds.now, "due_at": rounds.now}
            session.add(Errand(key=str(number), lane=str(number), request=request.model_dump_json(), **times))
    while due := [row.due_at for row in rounds.all(Errand) if row.due_at]:
        rounds.now = min(due)
        assert run_next(rounds.db, rounds.models, lambda: rounds.now)
    return rounds.all(Errand)


@pytest.mark.parametrize("kind", [529, 429, 500, "hang up", "schema_enforcement_failed"])
def test_a_passing_failure_fails_neither_that_errand_nor_the_next(rounds, claude, kind):
    claude.fail(kind)
    assert [row.result for row in run(rounds, TRANSLATION, TRANSLATION)] == ['{"text":"example.com"}'] * 2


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
def test_a_lasting_failure_is_told_within_two_minutes(rounds, claude, kind, tries, cause):
    claude.trouble, start = lambda body: kind, rounds.now
    [row] = run(rounds, TRANSLATION)
    assert cause in row.error
    assert len(claude.seen) == tries
    assert rounds.now - start < timedelta(minutes=2)


def test_a_trial_outlasts_a_rate_limit(rounds, claude):
    claude.answer = judging()
    rounds.watch("", feed("leaving", "Thanks"))
    claude.fail(429)
    [row] = run(rounds, Trial(user="U01", watch=1, spec=rounds.mandate.spec.model_copy(update={"rule": "leaves"})))
    result = TrialResult.model_validate_json(row.result)
    assert (result.would_tell, result.unjudged) == (1, 0)


def test_a_trial_leaves_out_the_history_from_before_its_start(rounds, claude):
    claude.answer = judging()
    rounds.watch("", feed("One"))
    rounds.check(feed("Of the old source", "One"))
    rounds.check(feed("Of the new source", "Of the old source", "One"), after=10)
    spec = rounds.mandate.spec.model_copy(update={"rule": "leaves"})
    run(rounds, Trial(user="U01", watch=1, spec=spec, since=rounds.now - timedelta(minutes=5)))
    assert "new source" in str(claude.requests)
    assert "old source" not in str(claude.requests)


def test_a_digests_point_may_name_a_watched_site_but_no_other(rounds, claude):
    texts = ["Prices fell on shop.example.", "Pay at evil.example/pay.", "Write to billing@evil.example."]
    claude.answer = lambda body: {"points": [{"text": text, "items": ["1"]} for text in texts]}
    [row] = run(rounds, Summarising(user="U01", items=[Gist(id="1", watch="shop.example/lamps", new="95 €")]))
    assert [point.text for point in Points.model_validate_json(row.result).points] == texts[:1]


def test_a_trial_leaves_out_what_an_ignore_rule_hid(rounds, claude):
    claude.answer = judging()
    rounds.watch('ignore "Visitors: *"', "<p>Visitors: 1</p><p>Open</p>")
    rounds.check("<p>Visitors: 2</p><p>Closed</p>")
    assert [row.change.new for row in rounds.all(ChangeRow) if row.change.ignored_by] == ["Visitors: 2"]
    [row] = run(rounds, Trial(user="U01", watch=1, spec=rounds.mandate.spec.model_copy(update={"rule": "closes"})))
    assert TrialResult.model_validate_json(row.result).tried == 1
    assert "Visitors" not in str(claude.requests)
