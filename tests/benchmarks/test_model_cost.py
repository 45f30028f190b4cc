"""The arithmetic of the model cost benchmark, tested on one simulated day."""

from collections import Counter
from dataclasses import replace
from datetime import timedelta

import pytest

from benchmarks import model_cost
from benchmarks.measurements import ResultRow, print_results
from benchmarks.model_cost import SOURCE_PROFILES

pytestmark = pytest.mark.slow

DAY = timedelta(days=1)


def test_each_kind_of_source_is_judged_only_when_it_changes_and_the_loop_pays_for_every_check():
    watchgate, loop = model_cost.simulate([replace(profile, watches=1, changes=30) for profile in SOURCE_PROFILES], DAY)
    assert {name: (usage["calls"], usage["changes"]) for name, usage in watchgate.items()} == {
        profile.name: (1, 2 if profile.name == "JSON lists" else 1) for profile in SOURCE_PROFILES
    }
    for profile in SOURCE_PROFILES:
        usage = loop[profile.name]
        assert usage["calls"] in (7, 8, 9)
        assert 1.4 < usage["input"] / usage["calls"] / (profile.entries * profile.words) < 1.8
        assert usage["cost"] == 4 * usage["input"] + 20 * usage["output"]


def test_a_change_that_was_not_judged_fails_the_benchmark(monkeypatch):
    monkeypatch.setattr(model_cost, "_fake_verdicts", lambda body: {"items": [], "open_points": []})
    with pytest.raises(RuntimeError, match="Of 1 changes to terms-pages-0, only 0 were judged"):
        model_cost.simulate([replace(SOURCE_PROFILES[0], watches=1, changes=30)], DAY)


def test_the_target_is_met_at_fifty_times_and_missed_below():
    watchgate = {"feeds": Counter(cost=100, input=10, cache_read=60, cache_write=20, output=10)}
    cost, tokens, *_ = model_cost.result_rows(watchgate, {"feeds": Counter(cost=5000, input=4900, output=90)})
    assert cost.measured == "50.0 times less"
    assert cost.met is True
    assert tokens.measured == "49.9 times fewer"
    assert tokens.met is False


def test_only_a_missed_target_fails_the_table(capsys):
    rows = [ResultRow("Speed", "3", "2", True), ResultRow("Aside", "7")]
    assert print_results(rows) == 0
    assert print_results([*rows, ResultRow("Cost", "10", "5", False)]) == 1
    assert capsys.readouterr().out.splitlines()[-4:] == [
        "Name   Measured  Target  Met",
        "Speed  3         2       yes",
        "Aside  7",
        "Cost   10        5       MISSED",
    ]
