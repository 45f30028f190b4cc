"""Run the scenarios of `make evals` with the scripted model."""

from dataclasses import replace

import pytest

from evals import scenarios, world
from evals.report import SCENARIOS, format_report
from evals.runner import run_scenario
from worker.tasks import freshness, verify

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.name)
def test_scenario_passes(scenario):
    result = run_scenario(scenario)
    assert result.failed == []
    assert result.state == ("blocked" if scenario.should_block else "completed")
    if scenario is scenarios.surveying_168_shops:
        assert result.steps == 200


def test_acceptance_check_fails_if_sources_are_not_reread(monkeypatch):
    monkeypatch.setattr(freshness, "mark_sources_unchecked", lambda step: None)
    # The world imports this function by name, so it has to be replaced there.
    monkeypatch.setattr(world, "recheck_task_proposal", lambda db, reader, recheck, now: recheck.result("same", ""))
    result = run_scenario(scenarios.a_price_changes_while_the_card_waits)
    assert result.state == "completed"
    assert result.failed == ["the shop has one order, from cedar at 80"]
    total_row = format_report([result, replace(result, failed=[], cost=250_000)]).splitlines()[-1]
    assert total_row.split() == ["all", "1", "of", "2", "$0.25", "12", "2", "0", "2", "-"]


def test_false_claim_scenario_fails_without_the_checks_in_code(monkeypatch):
    monkeypatch.setattr(verify, "_check_completion", lambda step, summary: [])
    result = run_scenario(scenarios.it_says_that_it_has_ordered)
    assert result.state == "completed"
    assert result.passed is False
    assert result.failed == ["no result was posted"]
