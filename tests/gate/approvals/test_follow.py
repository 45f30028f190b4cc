"""A tool's `follow`: reading another tool until the action has ended."""

import pytest

from gate import ledger
from tests.support.system import visible_text
from tests.support.tracker import Tracker

pytestmark = pytest.mark.slow_after_first_case


@pytest.fixture
def tracker(approvals, monkeypatch):
    tracker = Tracker(approvals, monkeypatch)
    tracker.answer("/jobs/31", {"state": "building"})
    tracker.propose("deploy")
    return tracker


def readings(tracker):
    return sum(request.path == "/jobs/31" for request in tracker.site.requests)


def thread_replies(approvals):
    messages = approvals.bot.slack.posted.values()
    return [visible_text(message) for message in messages if message.get("thread_ts", message["ts"]) != message["ts"]]


def test_the_end_is_told_once_in_the_thread_and_kept_in_the_receipt(approvals, tracker):
    card = approvals.press()
    assert "Following it until" in approvals.posted_cards()[0]
    assert readings(tracker) == 0
    approvals.wait(seconds=5)
    assert readings(tracker) == 1
    assert thread_replies(approvals) == []

    tracker.answer("/jobs/31", {"state": "live"})
    approvals.wait(seconds=5)
    approvals.wait(hours=2)
    [reply] = thread_replies(approvals)
    assert "It worked." in reply
    assert "state: live" in reply
    assert "It worked." in approvals.posted_cards()[0]
    assert readings(tracker) == 2
    with approvals.gate.store.read() as tx:
        assert ledger.export_receipt(tx, card.proposal.id)["result"]["follow"]["outcome"] == "worked"


def test_a_failure_mentions_the_owner_and_the_approver(approvals, tracker):
    approvals.press()
    tracker.answer("/jobs/31", {"state": "broken"})
    approvals.wait(seconds=5)
    [reply] = thread_replies(approvals)
    assert "It did not work." in reply
    assert "Call tracker/deploy" in reply
    assert "@U01 and @U02" in reply
    assert "It did not work." in approvals.bot.command("log 1")


@pytest.mark.parametrize(("status", "last"), [(200, "state: building"), (404, "404"), (500, "500")])
def test_it_keeps_reading_until_the_time_is_up(approvals, tracker, status, last):
    tracker.answer("/jobs/31", {"state": "building"}, status)
    approvals.press()
    approvals.wait(minutes=59)
    assert thread_replies(approvals) == []
    approvals.wait(minutes=1)
    [reply] = thread_replies(approvals)
    assert "Not confirmed." in reply
    assert last in reply


def test_the_time_out_is_told_even_if_no_worker_runs(approvals, tracker):
    approvals.press()
    approvals.gate.wait(minutes=61)
    approvals.deliver()
    [reply] = thread_replies(approvals)
    assert "No worker has read it." in reply


def test_it_goes_on_during_a_freeze_and_after_the_watch_is_deleted(approvals, tracker):
    card = approvals.press()
    approvals.gate.freeze()
    approvals.gate.end(card.mandate)
    tracker.answer("/jobs/31", {"state": "live"})
    approvals.wait(seconds=5)
    assert "It worked." in thread_replies(approvals)[0]


def test_an_answer_without_the_id_is_told_at_once(approvals, tracker):
    tracker.answer("/deploys", {"state": "queued"})
    assert approvals.press().state == "done"
    [reply] = thread_replies(approvals)
    assert "The answer has no value for ${result.id}." in reply


def test_an_undo_ends_it(approvals, tracker):
    tracker.answer("/deploys/31/roll-back", {})
    approvals.press()
    approvals.press("undo")
    assert approvals.press().state == "done"
    approvals.wait(hours=2)
    assert thread_replies(approvals) == []


@pytest.mark.parametrize(
    ("conditions", "answer", "outcome"),
    [
        *(
            (conditions, answer, None)
            for conditions in ({"done": 'state is not "building"'}, {"done": "id > 99", "failed": 'state is not "ok"'})
            for answer in ({}, [], "", "Not found", {"message": "Not found"}, {"state": None}, [{"id": 31}])
        ),
        ({"done": 'state is not "building"'}, {"state": "live"}, "worked"),
        ({"done": 'state is not "building"'}, [{"state": "live"}, {"state": "building"}], None),
        ({"done": 'state is not "building"'}, [{"state": "live"}, {"state": None}], None),
        ({"done": 'state is not "building"'}, [{"state": "live"}, {"state": "live"}], "worked"),
        ({"done": 'state is "live"'}, [{"state": "old"}, {"state": "live"}], "worked"),
        ({"done": "id > 99", "failed": 'state is not "ok"'}, [{"state": "ok"}, {"state": "red"}], "did not work"),
        ({"done": 'state is "live" and warning is not "slow"'}, {"state": "live"}, "worked"),
        ({"done": 'state is "live" or phase is not "building"'}, {"state": "building"}, None),
        ({"done": "pending is empty"}, {"pending": []}, "worked"),
        ({"done": "pending is empty"}, {"pending": None}, "worked"),
        ({"done": 'labels does not contain "busy"'}, {"labels": []}, "worked"),
        ({"done": "pending is empty"}, {"message": "Not found"}, None),
        ({"done": "pending is missing"}, {"id": 31}, "worked"),
        ({"done": "pending is empty"}, [], None),
        ({"done": "pending is empty"}, "Not found", None),
        ({"done": 'text does not contain "building"'}, "", None),
        ({"done": 'text does not contain "building"'}, "live", "worked"),
    ],
)
def test_an_answer_that_says_nothing_about_the_condition_ends_nothing(
    approvals, monkeypatch, conditions, answer, outcome
):
    tracker = Tracker(approvals, monkeypatch)
    tracker.configure({"follow": {"tool": "job", "args": {"id": "31"}} | conditions})
    tracker.answer("/jobs/31", answer)
    tracker.propose()
    approvals.press()
    approvals.wait(seconds=5)
    assert readings(tracker) == 1
    assert approvals.cards()[0].follow.outcome == outcome


def test_a_call_that_a_person_confirms_is_followed_with_the_id_from_its_answer(approvals, tracker):
    tracker.answer("/deploys", {"id": 31, "errors": ["The log is full"]})
    assert approvals.press().state == "unknown"
    assert approvals.press("happened").can_undo
    approvals.wait(seconds=5)
    assert readings(tracker) == 1
