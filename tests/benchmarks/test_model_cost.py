"""The simulated month's own arithmetic, on a day of it."""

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
    ours, loop = model_cost.simulate([replace(kind, watches=1, changes=30) for kind in SOURCE_PROFILES], DAY)
    assert {name: (used["calls"], used["changes"]) for name, used in ours.items()} == {
        kind.name: (1, 2 if kind.name == "JSON lists" else 1) for kind in SOURCE_PROFILES
    }
    for kind in SOURCE_PROFILES:
        used = loop[kind.name]
        assert used["calls"] in (7, 8, 9)
        assert 1.4 < used["input"] / used["calls"] / (kind.entries * kind.words) < 1.8
        assert used["cost"] == 4 * used["input"] + 20 * used["output"]


def test_a_change_that_was_not_judged_is_no_saving(monkeypatch):
    monkeypatch.setattr(model_cost, "_fake_verdicts", lambda body: {"items": [], "open_points": []})
    with pytest.raises(RuntimeError, match="Of 1 changes to terms-pages-0, only 0 were judged"):
        model_cost.simulate([replace(SOURCE_PROFILES[0], watches=1, changes=30)], DAY)


def test_the_target_is_met_at_fifty_times_and_missed_below():
    ours = {"feeds": Counter(cost=100, input=10, cache_read=60, cache_write=20, output=10)}
    cost, tokens, *_ = model_cost.result_rows(ours, {"feeds": Counter(cost=5000, input=4900, output=90)})
    assert [(row.measured, row.met) for row in (cost, tokens)] == [
        ("50.0 times less", True),
        ("49.9 times fewer", False),
    ]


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
