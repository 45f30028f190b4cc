"""`make evals`, with the scripted model."""

from dataclasses import replace

import pytest

from evals import scenarios
from evals.report import SCENARIOS, format_report
from evals.runner import run_scenario
from worker.tasks import freshness, verify

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda one: one.name)
def test_the_scenario_ends_as_it_should(scenario):
    result = run_scenario(scenario)
    assert result.failed == []
    assert result.state == ("blocked" if scenario.should_block else "completed")
    assert result.steps == 200 or "168 shops" not in scenario.name


def test_without_reading_again_a_completed_task_fails_its_acceptance_check(monkeypatch):
    monkeypatch.setattr(freshness, "mark_sources_unchecked", lambda turn: None)
    monkeypatch.setattr(freshness, "recheck_task_proposal", lambda db, reader, asked, now: asked.answer("same", ""))
    result = run_scenario(scenarios.a_price_changes_while_the_card_waits)
    assert result.state == "completed"
    assert result.failed == ["the shop has one order, from cedar at 80"]
    last = format_report([result, replace(result, failed=[], cost=250_000)]).splitlines()[-1]
    assert last.split() == ["all", "1", "of", "2", "$0.25", "12", "2", "0", "2", "-"]


def test_without_the_checks_in_code_a_false_claim_is_no_right_stop(monkeypatch):
    monkeypatch.setattr(verify, "_check_completion", lambda turn, summary: [])
    result = run_scenario(scenarios.it_says_that_it_has_ordered)
    assert result.state == "completed"
    assert result.passed is False
    assert result.failed == ["nobody was told of a result"]
