"""The model-written cases in tests/cases, each after a fault reported in another tool, through the real processes."""

import json
from collections import defaultdict
from pathlib import Path

import pytest

from tests.support.system import visible_text
from tests.support.waiting import eventually

CASES = json.loads((Path(__file__).parents[1] / "cases/changes.json").read_text())


@pytest.fixture(scope="module")
def case_results(system):
    """Each case's steps as the check's outcome and the alerts that followed. All cases go in step, to save time."""
    rooms = {case["name"]: system.new_channel() for case in CASES}
    steps = defaultdict(list)
    for index in range(max(len(case["steps"]) for case in CASES)):
        playing = [(case, rooms[case["name"]]) for case in CASES if index < len(case["steps"])]
        for case, slack_channel in playing:
            step = case["steps"][index]
            body = step["body"].encode(step["encoding"])
            url = system.site.serve(slack_channel.path + case["path"], body, step["status"], step["headers"])
            slack_channel.told = len(slack_channel.posted("alert"))
            if index == 0:
                slack_channel.number = slack_channel.watch(f"{url} {case['clauses']}")
        if index:
            system.cli("check", *(slack_channel.number for _, slack_channel in playing))
        eventually(lambda: not system.sql("SELECT 1 FROM outbox WHERE due_at IS NOT NULL"))
        outcomes = dict(
            system.sql("SELECT watch_id, outcome FROM watch_check WHERE number = :number", number=index + 1)
        )
        for case, slack_channel in playing:
            steps[case["name"]].append(
                (outcomes[slack_channel.number], slack_channel.posted("alert")[slack_channel.told :])
            )
    return steps


@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
def test_case(system, case_results, case):
    for step, (outcome, alerts) in zip(case["steps"], case_results[case["name"]], strict=True):
        assert (outcome == "failed") == step["fails"], (outcome, step["body"])
        assert len(alerts) == int(step["alert"]), (outcome, step["body"])
        for text in map(visible_text, alerts):
            assert [words for words in step["contains"] if words not in text] == [], text
            assert [words for words in step["lacks"] if words in text] == [], text
